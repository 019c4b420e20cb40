//! Has a model write a card's tests, before any worker starts.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::card::{Card, Scope};
use crate::error::Result;
use crate::gate::{Checks, Gate, ScopeGate, Submission, Verdict, is_import};
use crate::output::list;
use crate::role::Role;
use crate::worker::{Answer, Form, Site, Worker};
use crate::workspace::Patch;

#[derive(Deserialize, JsonSchema)]
struct Commands {
    acceptance_tests: Vec<String>,
}

/// No commands means that the examiner saw nothing to test.
#[derive(Default)]
pub struct Tests {
    pub commands: Vec<String>,
    pub files: Patch,
}

impl Tests {
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.commands == other.commands && self.files.changes == other.files.changes
    }
}

pub struct Examination<'a> {
    pub site: Site<'a>,
    pub card: &'a Card,
    pub news: &'a str,
    /// The work of earlier cards.
    pub before: &'a Patch,
    /// The examiner's own tests, when it takes a second look.
    pub draft: &'a Patch,
    /// What the card lets a worker change. Beyond that, the examiner may only add files.
    pub allowed: &'a Scope,
}

impl Examination<'_> {
    /// The workspace must be confined to the examiner's scope.
    pub async fn run(&self, examiner: &Worker, checks: &mut Checks<'_>) -> Result<Answer<Tests>> {
        let workspace = self.site.workspace;
        let accept = async |value| {
            let commands = serde_json::from_value::<Commands>(value)?.acceptance_tests;
            let commands: Vec<_> = commands.into_iter().filter(|command| !command.trim().is_empty()).collect();
            if commands.is_empty() {
                return Ok(Ok(Tests::default()));
            }
            let (files, put_back) = self.files().await?;
            let task = format!("{}\n{}", self.card.brief(), self.news);
            let problem = checks.vet(&commands, &files, self.before, &task).await?;
            workspace.begin_work(self.before.clone().under(&files)).await?;
            Ok(match problem {
                None => Ok(Tests { commands, files }),
                Some(problem) if put_back.is_empty() => Err(problem),
                Some(problem) => {
                    Err(format!("{problem}\n\nYou may only add tests, so these are as they were: {}.", list(put_back)))
                }
            })
        };
        workspace.begin_work(self.before.clone().under(self.draft)).await?;
        let card = Card { allow: Vec::new(), ..self.card.clone() };
        let assignment = self.site.assignment(Role::Examiner, &card, self.news);
        examiner.answer(self.site, assignment, &Form::of(crate::schema::of::<Commands>()), accept).await
    }

    /// What the examiner changed and had a right to, and the paths of the rest.
    async fn files(&self) -> Result<(Patch, Vec<String>)> {
        let workspace = self.site.workspace;
        let submission = Submission::new(workspace.work()?, self.before);
        let mut put_back = match ScopeGate(workspace).judge(&submission, &mut Vec::new()).await? {
            Verdict::Failed(rejection) => rejection.put_back,
            _ => Vec::new(),
        };
        for (path, change) in submission.own.changes.iter().filter(|(_, change)| change.before.is_some()) {
            let old = workspace.store.text(change.before)?;
            let new = workspace.store.text(change.after)?;
            let may_change = self.card.may_change_tests || only_adds(&old, &new);
            if !may_change || self.allowed.refusal(path).is_some() {
                put_back.push(path.clone());
            }
        }
        put_back.sort();
        put_back.dedup();
        Ok((submission.own.without(&put_back), put_back))
    }
}

/// Whether every old line is still there, in order. Imports may change, to take in what is new.
fn only_adds(old: &str, new: &str) -> bool {
    let mut new = new.lines();
    old.lines().filter(|line| !line.trim().is_empty() && !is_import(line)).all(|line| new.any(|other| other == line))
}
