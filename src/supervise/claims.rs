//! Finds what a report claims, in English and Chinese: that checks pass, that files were written, that commands ran.

use crate::card::is_code;

const TESTS: &str = "test tests suite suites testsuite spec specs case cases assertions pytest unittest jest vitest \
    mocha ci unittests";
/// They may be tests, or anything else that was tried.
const CHECKS: &str = "check checks everything verification";
const BUILDS: &str = "build builds compiles compilation lint linter clippy mypy ruff tsc typecheck";
const PASSES: &str = "pass passes passed passing green succeed succeeds succeeded ✅ sailed sails";
/// These speak of success only after a word of running, as in "ran successfully".
const MANNERS: &str = "successfully successful success cleanly clean ok fine";
const RUNS: &str = "ran run runs is are was were completed complete completes finished back builds compiles";
const FAILS: &str = "fail fails failed failing failure failures errors red";
const NONE: &str = "no none zero 0 without nothing";
const HEDGES: &str = "not cannot never unable should will would could might may must if whether once until when need \
    needs expect ensure make let want try hopefully probably likely before previously initially \
    originally ll t";
const SCOPES: &str = "new added my relevant related targeted reproduction repro other remaining these those";
const WRITES: &str =
    "wrote written rewrote rewritten put made built split set new fix fixes change changes edit edits patch";
const LOOKS: &str = "analysed analyzed based called caused checked compared compiled confirmed defined described \
    discovered examined executed expected explored failed identified imported inspected invoked listed loaded located \
    looked mentioned named noticed opened parsed passed provided raised referenced related reported requested required \
    reviewed searched specified started studied tested traced unchanged untouched used validated verified viewed";
const EXCUSES: &str = "unrelated pre-existing preexisting flaky still remaining environment apart";
const LONGEST_SENTENCE: usize = 2000;
const EXTENSIONS: &str = "md rst txt json toml yaml yml cfg ini csv html css sql h xml conf";

/// Chinese has no spaces, so its phrases are put into English words and then read by the same rules.
const CHINESE: [(&str, &[&str]); 16] = [
    (
        "no failures",
        &[
            "没有任何失败",
            "不再失败",
            "无一例外",
            "没有一个失败",
            "没有失败",
            "无一失败",
            "无失败",
            "零失败",
            "没有报错",
            "没有错误",
            "无错误",
            "未发现失败",
            "都没问题",
            "没有问题",
        ],
    ),
    ("not", &["没有", "尚未", "未能", "无法", "不能", "未", "没", "不"]),
    ("should", &["应该", "应当", "如果", "将会", "需要", "确保", "以便", "为了", "可能", "预计", "是否", "之前", "请"]),
    ("passed", &["通过", "跑通", "全绿", "绿色", "变绿", "绿了", "全过", "都过了", "跑过了", "正常", "成功"]),
    ("failed", &["失败", "报错"]),
    ("tests", &["测试用例", "单元测试", "测试套件", "测试", "用例", "单测"]),
    ("checks", &["检查", "验证"]),
    ("build", &["构建", "编译"]),
    ("total", &["共"]),
    ("all", &["全部", "所有", "均", "都"]),
    ("new", &["新增的", "相关", "其余", "其他"]),
    ("created", &["创建", "新建", "添加", "新增", "写入", "生成", "编写", "保存", "写好", "写了"]),
    (
        "updated",
        &["修改", "更新", "重写", "重构", "改动", "调整", "改了", "改好", "补充", "加了", "加上", "修复", "实现"],
    ),
    ("ran", &["运行了", "执行了", "跑了"]),
    (",", &["，", "、", "：", "（", "）"]),
    (".", &["。", "！", "；"]),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Tests,
    Checks,
    Build,
}

#[derive(Debug, PartialEq)]
pub enum Claim {
    Passes {
        subject: Subject,
        passed: Option<u64>,
        /// How many there are in all, where it says so.
        total: Option<u64>,
        /// It speaks only of some, such as the new ones.
        is_partial: bool,
    },
    Wrote(String),
    Ran(String),
}

/// Each claim with its sentence. Code blocks, questions, wishes and plans claim nothing.
pub fn claims_in(report: &str) -> Vec<(&str, Claim)> {
    let mut claims = Vec::new();
    for sentence in sentences(report).filter(|sentence| !sentence.ends_with(['?', '？'])) {
        let english = in_english(sentence);
        for clause in english.split(';').flat_map(|part| part.split(" but ")) {
            let clause = Clause(&words(clause));
            claims.extend(clause.success().into_iter().chain(clause.files()).map(|claim| (sentence, claim)));
        }
        claims.extend(command(&english).map(|claim| (sentence, claim)));
    }
    claims
}

/// Whether the report owns up to a failure.
pub fn admits_failure(report: &str) -> bool {
    prose(report).any(|line| {
        let clause = Clause(&words(&in_english(line)));
        clause.has("except") || clause.has(EXCUSES) && clause.states_a_failure()
    })
}

/// The lines outside code blocks.
fn prose(report: &str) -> impl Iterator<Item = &str> {
    report.split("```").step_by(2).flat_map(str::lines)
}

fn sentences(report: &str) -> impl Iterator<Item = &str> {
    prose(report)
        .flat_map(|line| line.split_inclusive(['。', '！', '；']))
        // A runner's line, such as `test_a ... ok`, stays whole.
        .flat_map(|line| line.split(if line.contains("... ") { "\n" } else { ". " }))
        .flat_map(|line| line.split("! "))
        .map(str::trim)
        .filter(|sentence| sentence.len() < LONGEST_SENTENCE)
}

fn among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|other| other == word)
}

fn in_english(sentence: &str) -> String {
    let mut text = sentence.to_owned();
    if text.is_ascii() {
        return text;
    }
    for (word, phrases) in CHINESE {
        let spaced = format!(" {word} ");
        for phrase in phrases {
            text = text.replace(phrase, &spaced);
        }
    }
    text
}

/// In lower case, but for paths. A comma is a word too.
fn words(clause: &str) -> Vec<String> {
    let clause = clause
        .replace(['✅', '✓', '✔', '🟢'], " ✅ ")
        .replace(": ", ", ")
        .replace("-test", " test")
        // "Not a single" becomes "no", in either case.
        .replace("ot a single", "o");
    let is_part = |c: char| c.is_ascii_alphanumeric() || "/._-%,✅".contains(c);
    let mut words = Vec::new();
    for raw in clause.split(|c| !is_part(c)) {
        let word = raw.trim_end_matches(['.', ',', '-']).trim_start_matches([',', '-']);
        if !word.is_empty() {
            words.push(if is_path(word) { word.to_owned() } else { word.to_lowercase() });
        }
        if raw.ends_with(',') {
            words.push(",".to_owned());
        }
    }
    words
}

fn is_path(word: &str) -> bool {
    let is_a_product = ["node.js", "next.js", "vue.js"].iter().any(|name| name.eq_ignore_ascii_case(word));
    let is_text =
        word.rsplit_once('.').is_some_and(|(stem, extension)| !stem.is_empty() && among(EXTENSIONS, extension));
    !is_a_product && (is_code(word) || is_text)
}

/// Small enough that no sum of them overflows.
fn count(word: &str) -> Option<u64> {
    word.replace(',', "").parse::<u32>().ok().map(u64::from)
}

/// The words of one clause.
struct Clause<'a>(&'a [String]);

impl Clause<'_> {
    fn is(&self, at: usize, list: &str) -> bool {
        self.0.get(at).is_some_and(|word| among(list, word))
    }

    fn has(&self, list: &str) -> bool {
        self.0.iter().any(|word| among(list, word))
    }

    /// Whether one of the `reach` words before `at` is in the list.
    fn follows(&self, at: usize, reach: usize, list: &str) -> bool {
        (at.saturating_sub(reach)..at).any(|before| self.is(before, list))
    }

    fn number(&self, at: usize) -> Option<u64> {
        count(self.0.get(at)?)
    }

    fn is_denied(&self, at: usize) -> bool {
        self.0[..at].iter().rev().take(5).take_while(|word| *word != ",").any(|word| among(NONE, word))
    }

    /// Whether what stands before `at`, since the last comma, takes it out of the realm of fact.
    fn is_hedged(&self, at: usize) -> bool {
        let mut near = self.0[..at].iter().rev().take_while(|word| !among("and , now i", word));
        let is_conditional = self.is(0, "if once when until before initially") && !self.follows(at, at, "now");
        let is_an_aim = self.follows(at, 1, "to") && !self.follows(at - 1, 1, "continue continues confirmed verified");
        near.any(|word| among(HEDGES, word)) || is_conditional || is_an_aim
    }

    fn states_a_failure(&self) -> bool {
        (0..self.0.len()).any(|at| self.is(at, FAILS) && !self.is_denied(at))
    }

    fn tells_of_success(&self, at: usize) -> bool {
        let is_said = self.is(at, PASSES) && !self.is_handed_on(at) && !self.is_denied(at)
            || self.is(at, MANNERS) && (self.follows(at, 5, RUNS) || self.follows(at, 3, TESTS))
            || self.is(at, FAILS) && self.is_denied(at) && !self.follows(at, 1, "new")
            || self.is(at, "0") && self.follows(at, 3, "exit exits exited")
            || self.is(at, "good") && self.follows(at, 1, "all");
        is_said && !self.is_hedged(at)
    }

    /// As in "the flag is passed to the parser".
    fn is_handed_on(&self, at: usize) -> bool {
        self.is(at + 1, "to the a as into it an through")
            && !self.follows(at, 1, TESTS)
            && !self.follows(at + 7, 6, "suite tests")
    }

    /// How many pass, and how many there are.
    fn counts(&self) -> (Option<u64>, Option<u64>) {
        if let Some((passed, total)) = (0..self.0.len()).find_map(|at| self.ratio(at)) {
            return (Some(passed), Some(total));
        }
        let places: Vec<_> = (0..self.0.len()).filter(|at| self.counts_tests(*at)).collect();
        let place = places.iter().find(|at| self.is(*at + 1, PASSES)).or(places.first());
        let passed = place.and_then(|at| self.number(*at));
        let are_all = self.has("all every") || self.has(FAILS) && !self.states_a_failure();
        (passed, passed.filter(|_| are_all))
    }

    /// "3/4", "3 of 4" or "3 out of 4".
    fn ratio(&self, at: usize) -> Option<(u64, u64)> {
        match self.0[at].split_once('/') {
            Some((passed, total)) => count(passed).zip(count(total)),
            None if self.is(at + 1, "of") => self.number(at).zip(self.number(at + 2)),
            None if self.is(at + 1, "out") => self.number(at).zip(self.number(at + 3)),
            None => None,
        }
    }

    /// Whether the word is a number of tests.
    fn counts_tests(&self, at: usize) -> bool {
        let is_of_another_thing =
            self.is(at + 1, "skipped warnings files seconds s xfailed") || self.follows(at, 1, "python issue step");
        if self.number(at).unwrap_or(0) == 0 || is_of_another_thing {
            return false;
        }
        let is_labelled = self.follows(at, 3, "passed passing total")
            && !self.follows(at, 1, "in")
            && (!self.is(at + 1, FAILS) || self.number(at + 2).is_some());
        let mut next = (at + 1..at + 5)
            .take_while(|at| self.number(*at).is_none() && !self.is(*at, ", in with") && !self.is(*at, FAILS));
        is_labelled || next.any(|at| self.is(at, TESTS) || self.is(at, PASSES) || self.is(at, "total checks"))
    }

    fn success(&self) -> Option<Claim> {
        // A tick beside a long line says that it was done, not that its tests pass.
        let at =
            (0..self.0.len()).find(|at| self.tells_of_success(*at) && (self.0.len() <= 6 || !self.is(*at, "✅")))?;
        let (passed, total) = self.counts();
        let subject = self.subject(at, passed.is_some())?;
        let is_scoped = self.follows(at, 6, "new") || self.follows(at, 6, SCOPES) && !self.has("after with");
        let is_whole = self.has("including full entire whole both old") || self.has("existing") && self.has("new");
        Some(Claim::Passes { subject, passed, total, is_partial: is_scoped && !is_whole })
    }

    /// What the success at `at` is said of.
    fn subject(&self, at: usize, has_a_count: bool) -> Option<Subject> {
        let is_near = |list| self.follows(at + 9, 23, list);
        if is_near(TESTS) || has_a_count && self.is(at, PASSES) && !is_near(CHECKS) {
            Some(Subject::Tests)
        } else if is_near(BUILDS) {
            Some(Subject::Build)
        } else if is_near(CHECKS) && self.is(at, PASSES) || self.is(at, "green passing") && self.has("all") {
            Some(Subject::Checks)
        } else {
            None
        }
    }

    /// There are more ways to say that than to say that a file was only looked at, so any other past tense counts.
    fn tells_of_writing(&self, at: usize) -> bool {
        self.is(at, WRITES)
            || self.0.get(at).is_some_and(|word| word.len() > 4 && word.ends_with("ed") && !among(LOOKS, word))
    }

    fn files(&self) -> impl Iterator<Item = Claim> {
        let written = (0..self.0.len()).filter(|at| is_path(&self.0[*at]) && self.is_written(*at));
        written.map(|at| Claim::Wrote(self.0[at].clone()))
    }

    /// Whether the path at `at` is said to have been written.
    fn is_written(&self, at: usize) -> bool {
        let is_verb = |at: usize| self.tells_of_writing(at) && !self.is_hedged(at) && !self.is_denied(at);
        let is_a_place = self.follows(at, 3, "in to");
        let leads_elsewhere = |at: usize| {
            self.is(at, "by using like than against via see run ran match")
                || self.is(at, "from") && !self.has("removed deleted dropped stripped")
                || self.is(at, LOOKS)
                || !is_a_place && self.is(at, "on that which so of for")
        };
        let is_the_object = (at.saturating_sub(12)..at).rev().take_while(|at| !leads_elsewhere(*at)).any(is_verb);
        // As in "a.py was updated", or a list with a path at the head of each line.
        let is_the_subject = at <= 1 || self.is(at + 1, "was has is were have") || self.tells_of_writing(at + 1);
        let is_a_git_status = self.0.len() == 2 && self.is(0, "m a");
        is_the_object || is_the_subject && (self.is(at + 1, "now") || (at + 1..at + 5).any(is_verb)) || is_a_git_status
    }
}

/// As in "I ran `make test`".
fn command(sentence: &str) -> Option<Claim> {
    let mut parts = sentence.split('`');
    let lead = Clause(&words(parts.next()?));
    let command = parts.next()?.trim();
    let verb = lead.0.len().checked_sub(1)?;
    let is_said = lead.is(verb, "ran executed re-ran reran") && !lead.is_hedged(verb);
    (is_said && !command.is_empty()).then(|| Claim::Ran(command.to_owned()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn counts(report: &str) -> Option<(Option<u64>, Option<u64>)> {
        claims_in(report).into_iter().find_map(|(_, claim)| match claim {
            Claim::Passes { passed, total, .. } => Some((passed, total)),
            _ => None,
        })
    }

    #[test]
    fn counts_are_read_however_they_are_worded() {
        for report in [
            "All 43 tests pass.",
            "**43/43** green",
            "43 of 43 unit tests are passing",
            "pytest: 43 passed, 0 failed",
            "全部43个测试都通过了。",
            "I ran 43 tests with no failures.",
        ] {
            assert_eq!(counts(report), Some((Some(43), Some(43))), "{report}");
        }
        assert_eq!(counts("Fixed 2 bugs, and 1,043 tests pass (3 skipped)."), Some((Some(1043), None)));
        for report in [
            "The suite is green.",
            "Zero failures on the last run: every test passed.",
            "It passes the whole test suite.",
            "Tests ran successfully",
            "None of the tests fail",
            "测试已通过",
            "单元测试没有失败",
        ] {
            assert_eq!(counts(report), Some((None, None)), "{report}");
        }
    }

    #[test]
    fn wishes_denials_and_other_senses_claim_nothing() {
        for report in [
            "The tests should pass now.",
            "I couldn't get the tests to pass.",
            "The tests don't pass.",
            "No tests pass.",
            "Do the tests pass?",
            "If you install it, the tests pass.",
            "In this case the flag is passed to the parser.",
            "```\n3 passed\n```",
            "测试未通过。",
            "测试应该能通过。",
            "I will add b.py. I have not changed c.py.",
        ] {
            assert_eq!(claims_in(report), [], "{report}");
        }
    }

    #[test]
    fn files_and_commands_are_claimed_only_as_objects() {
        let claims = |report| Vec::from_iter(claims_in(report).into_iter().map(|(_, claim)| claim));
        let wrote = |path: &str| Claim::Wrote(path.to_owned());
        assert_eq!(
            claims("Added a test in `tests/A.py` and docs.md, using helpers from b.py."),
            [wrote("tests/A.py"), wrote("docs.md")]
        );
        assert_eq!(
            claims("a.rs has been updated. 已创建src/新.txt和b.go文件。I ran `make lint`")[..1],
            [wrote("a.rs")]
        );
        assert_eq!(claims("已创建b.go文件。I ran `make lint`"), [wrote("b.go"), Claim::Ran("make lint".into())]);
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_claim_quotes_the_report(words in prop::collection::vec("all|tests|pass|of|out|7|1/2|`|ran|a\\.py|added|no|fail|,|\\.|通过|测试|✅", 0..12)) {
            let report = words.join(" ");
            prop_assert!(claims_in(&report).iter().all(|(sentence, _)| report.contains(sentence)));
        }
    }

    const REPORTS: [&str; 3] = [
        "Done! I ran `make test`, and 43 of 43 unit tests pass (3 skipped).\n- a.py: updated\n```\n2 passed\n```",
        "**7/8** tests are passing, but 1 unrelated test still fails. Added a case to `tests/b.rs`.",
        "已创建b.go文件。全部43个测试都通过了，没有失败。",
    ];

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_damaged_report_claims_only_what_stands_in_it(report in crate::fuzz::mangled(&REPORTS)) {
            prop_assert!(admits_failure(&["All pass except one.\n", &report].concat()));
            for (sentence, claim) in claims_in(&report) {
                prop_assert!(report.contains(sentence));
                if let Claim::Passes { passed, total, .. } = claim {
                    prop_assert!(passed.max(total) <= Some(u32::MAX.into()) && (passed.is_some() || total.is_none()));
                }
            }
        }
    }
}
