//! Works out which programs and project scripts a check executes, following it into shell scripts, `make` and `npm`.
//!
//! This is a reading of the command, not a shell. What it misses is still held by the comparison of test counts.

use std::collections::{BTreeSet, HashSet};

use super::makefile;
use crate::card::{Card, is_code, is_named_like_a_test, join, split};
use crate::workspace::{Folder, Patch, Workspace};

/// How many scripts deep a check is followed.
const MOST_DEPTH: usize = 4;
/// The same with `sh -c`, which adds no depth.
const MOST_NESTING: usize = 32;
const MOST_LINES: usize = 2000;
const SEPARATORS: [char; 6] = [';', '&', '|', '(', ')', '`'];

/// Words that come before the real program.
const WRAPPERS: [&str; 24] = [
    "env",
    "time",
    "timeout",
    "exec",
    "nice",
    "command",
    "xvfb-run",
    "uv",
    "poetry",
    "pipenv",
    "pdm",
    "hatch",
    "bundle",
    "npx",
    "run",
    "cargo",
    "if",
    "then",
    "else",
    "do",
    "while",
    "!",
    "{",
    "cross-env",
];
const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "source", "."];
const INTERPRETERS: [&str; 8] = ["python", "node", "ruby", "perl", "php", "deno", "bun", "tsx"];

#[derive(Default)]
pub struct Reach {
    /// Programs found on the `PATH`, and modules run with `python -m`.
    pub programs: BTreeSet<String>,
    /// Scripts that do the checking, from the root.
    pub scripts: BTreeSet<String>,
    /// Scripts that are executed, but are themselves the work.
    pub subjects: BTreeSet<String>,
    /// Whether it goes through the `scripts` of a package.json.
    uses_package_scripts: bool,
    /// The words of the scripts, for the files that they reach in ways that we cannot follow.
    mentions: BTreeSet<String>,
}

struct Reader<'a> {
    reach: Reach,
    read: &'a dyn Fn(&str) -> Option<String>,
    is_asked_for: &'a dyn Fn(&str) -> bool,
    /// Each step with its folder and depth. Scripts that call each other would otherwise take exponential time.
    seen: HashSet<(String, String, usize)>,
    nesting: usize,
}

impl Reach {
    /// Reads scripts as the base and `patch` have them.
    pub fn of(command: &str, card: &Card, workspace: &Workspace, patch: &Patch) -> Self {
        let read = |path: &str| workspace.text_with(patch, path);
        let is_asked_for = |path: &str| asks_to_change(card, workspace, path);
        let mut reader = Reader::new(&read, &is_asked_for);
        let Folder { root, dir, .. } = &workspace.folder;
        let up = "../".repeat(std::path::Path::new(dir).iter().count());
        reader.shell(&command.replace(&format!("{root}/"), &format!("./{up}")), dir, 0);
        reader.reach
    }

    /// Whether a file does the checking: a script that we followed, or a helper that one of them names.
    pub fn checks_with(&self, path: &str) -> bool {
        let (dir, name) = split(path);
        let is_helper = name.ends_with(".mk")
            || [name, split(dir).1].iter().any(|part| words(part).next().is_some_and(|word| is_check_word(&word)));
        self.scripts.contains(path) || is_helper && (is_code(name) || name.ends_with(".mk")) && self.is_mentioned(path)
    }

    /// Whether a file that is the work may also be executed.
    pub fn may_run(&self, path: &str) -> bool {
        self.subjects.contains(path) || (path.ends_with(".sh") || sounds_like_a_check(path)) && self.is_mentioned(path)
    }

    fn is_mentioned(&self, path: &str) -> bool {
        let (dir, name) = split(path);
        let stem = name.split('.').next().unwrap_or(name);
        [name, stem, &format!("{dir}/")].iter().any(|word| self.mentions.contains(*word))
    }

    pub fn has_script(&self, workspace: &Workspace) -> bool {
        let base = workspace.base();
        self.uses_package_scripts || self.scripts.iter().any(|script| base.files.contains_key(script))
    }
}

/// Naming a file asks for it to change, unless it sounds like a check, as in "make check.sh pass".
pub fn asks_to_change(card: &Card, workspace: &Workspace, path: &str) -> bool {
    const VERBS: [&str; 10] = ["fix", "change", "update", "edit", "rewrite", "repair", "extend", "in", "to", "of"];
    let name = split(path).1;
    let means = |word: &str| word == name || workspace.folder.relative(word).is_some_and(|named| named == path);
    // Code can live in a folder named `test`, as django/test/utils.py does. Data there is the test's own.
    if !sounds_like_a_check(if is_code(name) { name } else { path }) {
        let stem = name.split('.').next().unwrap_or(name);
        let by_stem =
            [" script", " program", " command"].iter().any(|noun| card.goal.contains(&format!("{stem}{noun}")));
        return by_stem || card.named_paths().any(means);
    }
    let words: Vec<_> =
        crate::output::path_words(&card.goal).filter(|word| !["the", "script"].contains(word)).collect();
    let is_object = words.windows(2).any(|pair| VERBS.contains(&&*pair[0].to_lowercase()) && means(pair[1]));
    is_object && !is_named_like_a_test(name) && !words.iter().any(|word| word.starts_with("pass"))
}

fn sounds_like_a_check(path: &str) -> bool {
    words(path).any(|word| is_check_word(&word))
}

fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn is_check_word(word: &str) -> bool {
    [
        "test",
        "runtest",
        "selftest",
        "check",
        "verify",
        "spec",
        "smoke",
        "ci",
        "expected",
        "golden",
        "testdata",
        "accept",
        "acceptance",
    ]
    .contains(&word.trim_end_matches('s'))
}

fn is_prelude(word: &str) -> bool {
    WRAPPERS.contains(&word) || word.contains('=') || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

impl<'a> Reader<'a> {
    fn new(read: &'a dyn Fn(&str) -> Option<String>, is_asked_for: &'a dyn Fn(&str) -> bool) -> Self {
        Self { reach: Reach::default(), read, is_asked_for, seen: HashSet::new(), nesting: 0 }
    }

    fn shell(&mut self, script: &str, dir: &str, depth: usize) {
        if depth > MOST_DEPTH || self.nesting > MOST_NESTING {
            return;
        }
        self.nesting += 1;
        let has_an_or = script.contains("||");
        let mut dir = dir.to_owned();
        let mut previous = "";
        let lines = script.lines().filter(|line| !line.trim_start().starts_with('#')).take(MOST_LINES);
        for piece in lines.flat_map(|line| line.split_inclusive(SEPARATORS)) {
            // A program whose output is examined is what is being checked.
            let is_examined = previous.ends_with("$(") || piece.ends_with('|') && !has_an_or;
            previous = piece;
            self.step(piece.trim_end_matches(SEPARATORS), &mut dir, depth + usize::from(is_examined));
        }
        self.nesting -= 1;
    }

    /// One simple command.
    fn step(&mut self, step: &str, dir: &mut String, depth: usize) {
        self.mention(step.split_whitespace().filter(|word| word.contains('*')));
        let words: Vec<_> =
            step.split_whitespace().map(|word| word.trim_matches(['"', '\'']).trim_start_matches('@')).collect();
        let (prelude, words) = words.split_at(words.iter().take_while(|word| is_prelude(word)).count());
        let wrappers = prelude.iter().filter(|word| WRAPPERS.contains(word));
        self.reach.programs.extend(wrappers.map(|word| (*word).to_owned()));

        let [program, arguments @ ..] = words else { return };
        if let ["cd", target, ..] = words {
            if let Some(inner) = join(dir, target) {
                *dir = inner;
            }
        } else if self.seen.insert((step.to_owned(), dir.clone(), depth)) {
            self.command(program, arguments, dir, depth);
        }
    }

    fn command(&mut self, program: &str, arguments: &[&str], dir: &str, depth: usize) {
        let is_installed = !program.contains('/')
            || program.starts_with('/')
            || program.contains("venv/")
            || program.contains(".bin/");
        if !is_installed {
            return self.script(program, dir, depth);
        }
        let name = split(program).1;
        self.reach.programs.extend([program, name].map(str::to_owned));
        let is_interpreter = INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
        match name {
            "make" | "gmake" => self.make(arguments, dir, depth),
            "just" => join(dir, "justfile").into_iter().for_each(|path| self.note(path, true)),
            "npm" | "pnpm" | "yarn" => self.package_script(arguments, dir, depth),
            _ if is_interpreter || SHELLS.contains(&name) => self.interpreter(name, arguments, dir, depth),
            _ => {}
        }
    }

    fn make(&mut self, arguments: &[&str], dir: &str, depth: usize) {
        let after = |flag: &str| arguments.iter().skip_while(|word| **word != flag).nth(1).copied();
        let dir = after("-C").and_then(|inner| join(dir, inner)).unwrap_or_else(|| dir.to_owned());
        let names = after("-f").map_or(vec!["GNUmakefile", "makefile", "Makefile"], |file| vec![file]);
        let targets = makefile::targets(arguments);
        for path in names.into_iter().filter_map(|name| join(&dir, name)) {
            let recipes = makefile::recipes(&(self.read)(&path).unwrap_or_default(), targets.clone());
            self.note(path, true);
            self.shell(&recipes, &dir, depth + 1);
        }
    }

    fn package_script(&mut self, arguments: &[&str], dir: &str, depth: usize) {
        let Some(manifest) = join(dir, "package.json").and_then(|path| (self.read)(&path)) else { return };
        self.reach.uses_package_scripts = true;
        let manifest: serde_json::Value = serde_json::from_str(&manifest).unwrap_or_default();
        let is_the_script = |word: &&str| !word.starts_with('-') && !word.contains('=') && !word.starts_with("run");
        let script = arguments.iter().copied().find(is_the_script).unwrap_or_default();
        for key in [format!("pre{script}"), script.to_owned(), format!("post{script}")] {
            self.shell(manifest["scripts"][key].as_str().unwrap_or_default(), dir, depth + 1);
        }
    }

    fn has_file(&self, dir: &str, name: &str) -> bool {
        join(dir, name).is_some_and(|path| (self.read)(&path).is_some())
    }

    /// Only the words before the script are the interpreter's own, and some of its options take a value.
    fn interpreter(&mut self, name: &str, arguments: &[&str], dir: &str, depth: usize) {
        let is_shell = SHELLS.contains(&name);
        for (index, &word) in arguments.iter().enumerate() {
            let rest = &arguments[index + 1..];
            if is_shell && word.starts_with('-') && word.ends_with('c') {
                return self.shell(&rest.join(" "), dir, depth);
            } else if !is_shell && ["-m", "-c", "-e", "-p", "--test"].contains(&word) {
                if let ("-m", Some(module)) = (word, rest.first()) {
                    self.module(module, dir);
                }
                return;
            } else if name == "node" && !self.has_file(dir, word) && self.has_file(dir, &format!("{word}.js")) {
                return self.script(&format!("{word}.js"), dir, depth);
            } else if !word.starts_with('-') && (word.contains(['.', '/']) || self.has_file(dir, word)) {
                self.script(word, dir, depth);
                // What `node -r` preloads is not yet the script.
                if index == 0 || !["-r", "--require", "--import"].contains(&arguments[index - 1]) {
                    return;
                }
            }
        }
    }

    /// `python -m` runs an installed program, or a file of the project.
    fn module(&mut self, module: &str, dir: &str) {
        self.reach.programs.insert(module.to_owned());
        let path = module.replace('.', "/");
        let files =
            ["", "src/"].into_iter().flat_map(|top| [format!("{top}{path}.py"), format!("{top}{path}/__main__.py")]);
        for file in files.filter_map(|file| join(dir, &file)).filter(|file| (self.read)(file).is_some()) {
            self.note(file, sounds_like_a_check(module));
        }
    }

    fn script(&mut self, word: &str, dir: &str, depth: usize) {
        let Some(path) = join(dir, word).filter(|_| !word.starts_with('/')) else { return };
        let text = (self.read)(&path).unwrap_or_default();
        let is_shell = path.ends_with(".sh")
            || text.lines().next().is_some_and(|line| line.starts_with("#!") && line.ends_with("sh"));
        // What a check's own script runs is more often the program under test than more of the check.
        self.note(path.clone(), depth == 0 || sounds_like_a_check(&path));
        if is_shell && self.reach.scripts.contains(&path) {
            self.shell(&text, dir, depth + 1);
        }
    }

    fn mention<'t>(&mut self, texts: impl Iterator<Item = &'t str>) {
        let paths = texts.flat_map(crate::output::path_words);
        self.reach.mentions.extend(paths.flat_map(|path| [path, split(path).1]).map(str::to_owned));
    }

    fn note(&mut self, path: String, checks: bool) {
        // What a test names is the code under test.
        if checks && !is_named_like_a_test(split(&path).1) && !self.reach.scripts.contains(&path) {
            self.mention((self.read)(&path).unwrap_or_default().split_whitespace());
        }
        if checks && !(self.is_asked_for)(&path) {
            self.reach.scripts.insert(path);
        } else {
            self.reach.subjects.insert(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn reach(command: &str) -> Reach {
        let read = |path: &str| {
            Some(
                match path {
                    "Makefile" => "all:\n\tpython gen.py\ntest: lint\n\t@sh ci/run_tests.sh\nlint:\n\truff .\n",
                    "ci/run_tests.sh" => "# sh old.sh\nX=1 python3 app.py | grep ok\nsh ci/run_tests.sh\n",
                    "ci/Makefile" => "test check:\n\tpython3 verify.py\n",
                    "check.sh" => return Some("sh check.sh\n".repeat(500)),
                    "verify.py" => "import check_helpers, calc",
                    "web/package.json" => r#"{"scripts": {"pretest": "node tools/check.js", "test": "jest --ci"}}"#,
                    _ => return None,
                }
                .to_owned(),
            )
        };
        let mut reader = Reader::new(&read, &|path| path == "report.py");
        reader.shell(command, "", 0);
        reader.reach
    }

    #[test]
    fn make_is_followed_through_the_target_alone() {
        let reach = reach("timeout 60 make test");
        assert_eq!(Vec::from_iter(reach.scripts), ["GNUmakefile", "Makefile", "ci/run_tests.sh", "makefile"]);
        assert_eq!(Vec::from_iter(reach.subjects), ["app.py"]);
        assert!(reach.programs.contains("ruff"));
    }

    #[test]
    fn npm_is_followed_from_the_folder_that_cd_names() {
        let reach = reach("cd web && npm run test");
        assert!(reach.scripts.contains("web/tools/check.js") && reach.programs.contains("jest"));
    }

    #[test]
    fn options_do_not_hide_the_script() {
        let commands = [
            "python3 -W error verify.py",
            "python3 verify.py -p 1 -m x",
            "python3 -m verify",
            "bash -euo pipefail verify.py",
            "bash -ec 'node -r ./a.js verify.py'",
        ];
        commands.iter().for_each(|command| assert!(reach(command).scripts.contains("verify.py"), "{command}"));
    }

    #[test]
    fn helpers_of_a_check_are_known_by_their_names() {
        assert!(
            reach("python3 verify.py").checks_with("check_helpers.py")
                && !reach("python3 verify.py").checks_with("calc.py")
        );
        assert!(reach("for f in checks/*.sh; do sh $f; done").checks_with("checks/a.sh"));
    }

    #[test]
    fn a_program_whose_output_is_examined_is_the_work() {
        for command in ["test \"$(python3 calc.py)\" = 5", "python3 calc.py | grep 5"] {
            assert!(!reach(command).checks_with("calc.py") && reach(command).may_run("calc.py"), "{command}");
        }
    }

    #[test]
    fn a_file_that_is_only_read_is_no_script() {
        let reach = reach("grep -q x a.sh && python3 -m pytest b.py && python3 report.py c.py");
        assert_eq!((reach.scripts.len(), Vec::from_iter(reach.subjects)), (0, vec!["report.py".to_owned()]));
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_script_is_found_whatever_comes_before_it(noise in "((sh|-c|make|npm|python|-m|函|'|\\(|\\./x) ){0,8}") {
            let command = noise + "; ./verify";
            prop_assert!(reach(&command).scripts.contains("verify"));
        }
    }

    #[test]
    fn make_s_options_and_shared_rules_hide_no_script() {
        for command in ["make -C ci", "make -j 4 -C ci check"] {
            assert!(reach(command).scripts.contains("ci/verify.py"), "{command}");
        }
    }

    #[test]
    fn a_script_that_calls_itself_is_followed_only_so_far() {
        assert_eq!(Vec::from_iter(reach("sh check.sh").scripts), ["check.sh"]);
        assert!(reach(&"sh -c ".repeat(10_000)).programs.contains("sh"));
    }

    const COMMANDS: [&str; 2] =
        ["cd web && CI=1 npm run test | tee log", "timeout 60 make -C ci test; bash -ec 'node -r ./a.js ../verify.py'"];

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn no_script_is_outside_the_project(command in crate::fuzz::mangled(&COMMANDS)) {
            let reach = reach(&format!("./verify\n{command}"));
            prop_assert!(reach.scripts.contains("verify"));
            for path in reach.scripts.iter().chain(&reach.subjects) {
                prop_assert!(!path.starts_with('/') && !path.split('/').any(|part| part == ".."));
            }
        }
    }
}
