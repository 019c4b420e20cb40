//! The gate where a model reviews the result. An opinion is only a note: a finding blocks when we can confirm it.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::checks::Runner;
use super::{Gate, Rejection, Submission, Verdict};
use crate::card::{Card, Mode};
use crate::config::Lineage;
use crate::error::Result;
use crate::output::{clip, list, shorten};
use crate::progress::Update;
use crate::prompt::fence;
use crate::receipt::Evidence;
use crate::role::Role;
use crate::worker::{Form, Site, Worker};

const MOST_FINDINGS: usize = 12;
const MOST_DIFF_BYTES: usize = 200_000;
/// A shorter quote is in almost any patch.
const SHORTEST_QUOTE: usize = 3;

#[derive(Deserialize, JsonSchema)]
struct Findings {
    findings: Vec<Finding>,
}

#[derive(Deserialize, JsonSchema)]
struct Finding {
    path: Option<String>,
    problem: String,
    repro: Option<String>,
    constraint: Option<usize>,
    quote: Option<String>,
}

impl Finding {
    /// In one line.
    fn describe(&self) -> String {
        let problem = clip(&self.problem.replace('\n', " "), 600);
        match self.path.as_deref() {
            None | Some("") => problem,
            Some(path) => format!("{}: {problem}", clip(path, 200)),
        }
    }
}

pub struct Review<'a> {
    pub site: Site<'a>,
    pub card: &'a Card,
    /// What the user has said since the card.
    pub news: &'a str,
    pub author: &'a Lineage,
    pub reviewer: Option<&'a Worker>,
}

/// How a finding was confirmed.
enum Proof {
    /// With what it printed.
    Repro(String, String),
    Quote(String),
}

impl Review<'_> {
    async fn findings(&self, reviewer: &Worker, submission: &Submission, result: &str) -> Result<Vec<Finding>> {
        let shown = shorten(result, MOST_DIFF_BYTES.min(reviewer.model.prompt_room() as usize * 3 / 2));
        let shown = if submission.own.is_empty() {
            format!("No file changed. The result is this answer:\n{}", fence("", &shown))
        } else {
            format!("The result changes {}:\n{}", list(submission.own.changes.keys()), fence("diff", &shown))
        };
        let card = Card { mode: Some(Mode::Read), ..self.card.clone() };
        let news = format!("{}\n\n{shown}", self.news);

        self.site.workspace.begin_work(submission.patch.clone()).await?;
        let tidy =
            |value: serde_json::Value| if value.is_array() { serde_json::json!({"findings": value}) } else { value };
        let form = Form { schema: crate::schema::of::<Findings>(), tidy };
        let accept = async |value| Ok(serde_json::from_value::<Findings>(value).map_err(|error| error.to_string()));
        let assignment = self.site.assignment(Role::Reviewer, &card, news.trim());
        let answer = reviewer.answer(self.site, assignment, &form, accept).await?;
        let answer = answer
            .map_err(|problem| super::unusable("reviewer", &reviewer.model.name, &problem, self.site.meter.job))?;
        Ok(answer.findings)
    }

    /// The inner error says why the finding stays an opinion.
    async fn confirm(
        &self,
        finding: &Finding,
        submission: &Submission,
        result: &str,
    ) -> Result<Result<Proof, &'static str>> {
        let is_tied = finding.constraint.is_some_and(|number| number <= self.card.rules().count());
        let mut doubt = "no command shows it, and it quotes no breach of a constraint";
        if let Some(repro) = finding.repro.as_ref().filter(|repro| !repro.trim().is_empty()) {
            let mut runner = Runner::new(self.site.workspace, self.site.meter, self.site.progress);
            match runner.reproduce(repro, submission, is_tied, self.card).await? {
                // In read mode nothing can change, so a repro could never pass.
                Ok(_) if self.card.mode() == Mode::Read => doubt = "a command cannot judge an answer",
                Ok(output) => return Ok(Ok(Proof::Repro(repro.clone(), output))),
                Err(reason) => doubt = reason,
            }
        }
        let rule = finding.constraint.and_then(|number| Some((number, self.card.rules().nth(number.checked_sub(1)?)?)));
        Ok(match (rule, &finding.quote) {
            (Some((number, rule)), Some(quote)) if is_quoted(quote, result, !submission.own.is_empty()) => {
                Ok(Proof::Quote(format!("`{}` breaks constraint {number}: {rule}", clip(quote, 200))))
            }
            (Some(_), Some(_)) => Err("its quote is not in the change"),
            _ => Err(doubt),
        })
    }

    /// Also says whether the review is worth a grade.
    fn independence(&self, reviewer: &Worker) -> (Option<String>, bool) {
        let name = &reviewer.model.name;
        let author = &self.author.name;
        match reviewer.model.lineage.is_same_family(self.author) {
            Some(false) => (None, true),
            Some(true) => {
                (Some(format!("The review is not independent: {name} is of the same family as {author}.")), false)
            }
            None => {
                let doubt = format!(
                    "The review may not be independent: set the `family` of {name} and {author} in the config."
                );
                (Some(doubt), true)
            }
        }
    }
}

#[async_trait(?Send)]
impl Gate for Review<'_> {
    fn name(&self) -> &'static str {
        "review"
    }

    async fn judge(&mut self, submission: &Submission, notes: &mut Vec<String>) -> Result<Verdict> {
        let Some(reviewer) = self.reviewer else {
            notes.push(format!(
                "Not reviewed: no model of another family than {} is available. Name one as the team's `reviewer`.",
                self.author.name
            ));
            return Ok(Verdict::Idle);
        };
        (self.site.progress)(Update::Stage(format!("review: {}", reviewer.model.name)));
        let result = if submission.own.is_empty() {
            submission.summary.clone()
        } else {
            submission.diff(self.site.workspace)?
        };
        let mut findings = self.findings(reviewer, submission, &result).await?;
        let (caveat, earns_a_grade) = self.independence(reviewer);
        notes.extend(caveat);
        if findings.len() > MOST_FINDINGS {
            notes.push(format!("Only {MOST_FINDINGS} of the reviewer's {} findings were looked at.", findings.len()));
            findings.sort_by_key(|finding| finding.repro.is_none() && finding.quote.is_none());
        }

        let mut repros = Vec::new();
        let mut confirmed = Vec::new();
        let mut explained = Vec::new();
        for finding in findings.iter().take(MOST_FINDINGS) {
            let problem = finding.describe();
            match self.confirm(finding, submission, &result).await? {
                Ok(Proof::Repro(repro, output)) => {
                    explained.push(format!("{problem}\nThis must now pass: {repro}\n{}", shorten(&output, 1500)));
                    confirmed.push(format!("{problem} (`{}` fails)", clip(&repro, 200)));
                    repros.push(repro);
                }
                Ok(Proof::Quote(breach)) => confirmed.push(format!("{problem} ({breach})")),
                Err(doubt) => notes.push(format!("The reviewer says, unconfirmed since {doubt}: {problem}")),
            }
        }
        if !confirmed.is_empty() {
            let detail = format!("{} found: {}", reviewer.model.name, confirmed.join("; "));
            return Ok(Verdict::Failed(Rejection {
                repros,
                ..Rejection::with_output(detail, &explained.join("\n\n"))
            }));
        }
        Ok(Verdict::Passed {
            detail: format!("reviewed by {}: no confirmed fault", reviewer.model.name),
            evidence: if earns_a_grade { submission.reviewed(self.card) } else { Evidence::None },
        })
    }
}

/// Whether every line of `quote` is in `text`, whatever its spacing. In a diff, one of them must have changed.
fn is_quoted(quote: &str, text: &str, is_diff: bool) -> bool {
    let squeezed = |line: &str| line.split_whitespace().collect::<String>();
    let content = |marks: &[char]| {
        let hunks = text.split("\ndiff --git ").filter_map(|file| Some(file.split_once("\n@@")?.1));
        Vec::from_iter(hunks.flat_map(str::lines).filter(|line| line.starts_with(marks)).map(squeezed))
    };
    let all = if is_diff { content(&['+', '-', ' ']) } else { vec![squeezed(text)] };
    let changed = if is_diff { content(&['+', '-']) } else { all.clone() };
    let is_in = |lines: &[String], part: &String| lines.iter().any(|line| line.contains(part));
    let parts: Vec<_> = quote.lines().map(squeezed).filter(|part| !part.is_empty()).take(200).collect();
    parts.iter().all(|part| is_in(&all, part))
        && parts.iter().any(|part| part.chars().count() >= SHORTEST_QUOTE && is_in(&changed, part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_must_hold_changed_text() {
        let diff = "diff --git a/shop.py b/shop.py\n--- a/shop.py\n+++ b/shop.py\n@@ -1,2 +1,2 @@\n def price():\n-    return 0\n+    return product.price\n";
        for quote in ["product.price", "+    return  product.price", "def price():\n  return product.price", "return 0"]
        {
            assert!(is_quoted(quote, diff, true), "{quote}");
        }
        for quote in ["", " ", "p", "shop.py", "def price():", "variant.price", "return product.price\nimport os"] {
            assert!(!is_quoted(quote, diff, true), "{quote}");
        }
    }
}
