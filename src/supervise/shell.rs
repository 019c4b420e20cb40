//! Reads a command line well enough to tell what it runs and writes. It is no shell.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::card::split;

/// Programs that neither test nor change what is in a file.
const LOOKERS: [&str; 26] = [
    "cat", "cd", "diff", "echo", "export", "file", "find", "git", "grep", "head", "less", "ls", "mkdir", "nl",
    "printf", "pwd", "rg", "rm", "sed", "sleep", "sort", "stat", "tail", "tree", "wc", "which",
];
const GIT_LOOKS: [&str; 7] = ["status", "log", "diff", "show", "blame", "grep", "ls-files"];
const PREFIXES: [&str; 5] = ["sudo", "time", "env", "do", "then"];

/// The command without the text of its here-documents.
pub fn outline(command: &str) -> Cow<'_, str> {
    if !command.contains("<<") {
        return command.into();
    }
    let last_place: HashMap<_, _> = command.lines().map(str::trim).zip(0..).collect();
    let mut outline = String::new();
    let mut end = None;
    for (place, line) in command.split_inclusive('\n').enumerate() {
        match end {
            Some(word) if word == line.trim() => end = None,
            Some(_) => {}
            None => {
                outline += line;
                // With no line to end it, it is a shift as in `1 << n`, or its text is already gone.
                end = delimiter(line).filter(|word| last_place.get(word).is_some_and(|last| *last > place));
            }
        }
    }
    outline.into()
}

/// The word that ends the here-document that `line` opens.
fn delimiter(line: &str) -> Option<&str> {
    let rest = line.split_once("<<")?.1.trim_start_matches(['-', ' ', '\t', '\'', '"', '\\']);
    let word = rest.split(|c: char| c.is_whitespace() || "'\";|&<>)".contains(c)).next()?;
    word.starts_with(|c: char| c.is_alphabetic() || c == '_').then_some(word)
}

/// The words of each simple command, from its program on. Quoted text is one word, and keeps its quotes.
fn steps(outline: &str) -> Vec<Vec<&str>> {
    let mut steps = Vec::new();
    let mut step = Vec::new();
    let mut rest = outline;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            ' ' | '\t' => 1,
            '\\' if rest.starts_with("\\\n") => 2,
            '#' => rest.find('\n').unwrap_or(rest.len()),
            _ if ends_a_word(first) => {
                steps.push(std::mem::take(&mut step));
                1
            }
            _ => {
                let word = first_word(rest);
                let is_a_prefix = step.is_empty() && (word.contains('=') || PREFIXES.contains(&word));
                if !is_a_prefix {
                    step.push(word);
                }
                word.len()
            }
        };
        rest = &rest[length..];
    }
    steps.push(step);
    // `2>&1` leaves a step that starts with a digit.
    steps.retain(|step| step.first().is_some_and(|program| !program.starts_with(|c: char| c.is_ascii_digit())));
    steps
}

fn ends_a_word(c: char) -> bool {
    c.is_ascii_whitespace() || ";|&()".contains(c)
}

fn first_word(text: &str) -> &str {
    let mut quote = None;
    let mut characters = text.char_indices();
    while let Some((index, c)) = characters.next() {
        match (c, quote) {
            ('\\', None) if text[index..].starts_with("\\\n") => return &text[..index],
            ('\\', None | Some('"')) => _ = characters.next(),
            ('\'' | '"', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            (_, None) if ends_a_word(c) => return &text[..index],
            _ => {}
        }
    }
    text
}

/// The paths that it plainly writes.
pub fn written_by(command: &str) -> Vec<String> {
    let outline = outline(command);
    let mut paths = Vec::new();
    for step in steps(&outline) {
        paths.extend(step.windows(2).filter(|pair| [">", ">>"].contains(&pair[0])).map(|pair| pair[1]));
        paths.extend(step.iter().filter(|word| word.starts_with('>')).map(|word| word.trim_start_matches('>')));
        if writes_its_last_operand(&step) {
            let operands = step[1..].iter().take_while(|word| !word.contains(['>', '<']) || word.contains(' '));
            paths.extend(operands.last());
        }
    }
    let bare = paths.into_iter().map(|path| path.trim_matches(['\'', '"']));
    bare.filter(|path| !path.is_empty() && !path.starts_with("/dev/")).map(str::to_owned).collect()
}

fn writes_its_last_operand(step: &[&str]) -> bool {
    match step[0] {
        "sed" | "perl" => step.iter().any(|word| word.starts_with("-i") || word.starts_with("-pi")),
        program => ["tee", "cp", "mv", "touch"].contains(&program),
    }
}

/// The steps that run a program which might test or change something, in lower case.
pub fn programs(command: &str) -> Vec<String> {
    let outline = outline(command);
    let running = steps(&outline).into_iter().filter(|step| !LOOKERS.contains(&split(step[0]).1) && step[0] != "pip");
    running.map(|step| step.join(" ").to_lowercase()).collect()
}

/// Whether it does more than read files and call piecework.
pub fn is_more_than_a_look(command: &str) -> bool {
    let is_ours = |step: &String| {
        let program = step.split(' ').next().unwrap_or_default();
        split(program).1 == "piecework" && !step.contains(" sum ")
    };
    let changes_the_tree = |step: &Vec<&str>| match step[0] {
        "git" => !step.iter().any(|word| GIT_LOOKS.contains(word)),
        program => program == "rm" || program == "mkdir",
    };
    !programs(command).iter().all(is_ours) || steps(&outline(command)).iter().any(changes_the_tree)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const COMMAND: &str = "cd a && cat > b.py <<'EOF'\nif x > y: pass\nEOF\nsed -i 's/a;b/c > d/' c.py; grep '>' d.py 2>&1 >/dev/null | tee e.log";

    #[test]
    fn a_command_s_writes_are_told_from_its_text_and_its_reads() {
        assert_eq!(written_by(COMMAND), ["b.py", "c.py", "e.log"]);
        assert_eq!(written_by("cp a.py \\\n  b.py"), ["b.py"]);
        assert_eq!(programs("cat test_a.py; A=1 python -m pytest | tail"), ["python -m pytest"]);
    }

    #[test]
    fn nothing_swallows_the_steps_after_it() {
        for first in ["# Let's see", "echo 'a\\'", "echo \"a\\\\\"", "echo \"1 << n\"", "cat <<EOF>a\nit's\nEOF"] {
            let command = format!("{first}\npytest");
            assert_eq!(programs(&command), ["pytest"], "{first}");
            assert_eq!(programs(&outline(&command)), ["pytest"], "{first}");
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn what_is_found_stands_in_the_command(command in crate::fuzz::mangled(&[COMMAND, "# it's\nA=1 cp \"a b\" \\\n c >>d"])) {
            let outline = outline(&command);
            prop_assert!(outline.lines().all(|line| command.contains(line)));
            prop_assert!(written_by(&command).iter().all(|path| !path.is_empty() && outline.contains(path)));
            prop_assert_eq!(&programs(&format!("pytest\n{command}"))[0], "pytest");
        }
    }
}
