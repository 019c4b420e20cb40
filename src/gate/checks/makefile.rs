//! Finds the commands that a call of `make` runs.

struct Rule<'a> {
    targets: Vec<&'a str>,
    needs: &'a str,
    recipe: String,
}

/// Among the arguments of `make`. The value of an option is none.
pub fn targets<'a>(arguments: &[&'a str]) -> Vec<&'a str> {
    let mut targets = Vec::new();
    let mut words = arguments.iter().copied();
    while let Some(word) = words.next() {
        if word == "-C" || word == "-f" {
            words.next();
        } else if !word.starts_with('-') && !word.contains('=') && word.parse::<u32>().is_err() {
            targets.push(word);
        }
    }
    targets
}

/// The commands of a Makefile's `targets` and of what they depend on. With no target, of the first.
pub fn recipes<'a>(makefile: &'a str, mut targets: Vec<&'a str>) -> String {
    let mut rules: Vec<Rule> = Vec::new();
    for line in makefile.lines() {
        if let Some(command) = line.strip_prefix('\t')
            && let Some(rule) = rules.last_mut()
        {
            rule.recipe.extend([command, "\n"]);
        } else if let Some((names, needs)) = line.split_once(':')
            && !line.starts_with(['.', '#'])
            && !line.contains('=')
        {
            rules.push(Rule { targets: names.split_whitespace().collect(), needs, recipe: String::new() });
        }
    }
    if targets.is_empty() {
        targets.extend(rules.first().and_then(|rule| rule.targets.first()));
    }
    let mut commands = String::new();
    while let Some(target) = targets.pop() {
        for rule in rules.extract_if(.., |rule| rule.targets.contains(&target)) {
            targets.extend(rule.needs.split_whitespace());
            commands += &rule.recipe;
        }
    }
    commands
}
