//! The gate where a model doubts "done": is all of the request there, and do the worker's claims hold?

use async_trait::async_trait;

use super::{Gate, Rejection, Submission, Verdict};
use crate::card::{Card, Mode};
use crate::config::Sight;
use crate::error::{Error, Result};
use crate::progress::Update;
use crate::role::Role;
use crate::supervise::{Audit, Dossier, Judgement, Ruling};
use crate::transcript::Use;
use crate::worker::{Assignment, Post, Site, Worker};

/// What the judge's own prompt and tools take of its budget.
const FIXED_BYTES: usize = 3000;
const LEAST_ROOM: usize = 3000;

pub struct Delivery<'a> {
    pub site: Site<'a>,
    pub card: &'a Card,
    /// What the user has said since the card.
    pub news: &'a str,
    pub judge: &'a Worker,
    pub audit: &'a Audit,
    /// What the gates before it found.
    pub checks: &'a str,
    pub tokens: u64,
    /// Of the worker. With no sight of the project, what its tools returned is all that there is to see.
    pub sight: Sight,
    pub uses: &'a [Use<'a>],
}

impl Delivery<'_> {
    /// The evidence, within the judge's budget.
    fn dossier(&self, submission: &Submission, card: &Card) -> Result<String> {
        let budget = self.tokens.min(self.judge.model.prompt_room() / 2) as usize * 3;
        let room = budget.saturating_sub(FIXED_BYTES + card.brief().len() + self.news.len()).max(LEAST_ROOM);
        let diff = if submission.own.is_empty() {
            "No file changed.".to_owned()
        } else {
            submission.diff(self.site.workspace)?
        };
        let checks = (!self.checks.is_empty()).then_some(self.checks);
        let dossier = Dossier { audit: self.audit, diff: Some(&diff), checks };
        Ok(if self.sight == Sight::Nothing { dossier.write_returned(self.uses, room) } else { dossier.write(room) })
    }

    /// For a judge that has no project to look at.
    fn verifier_prompt(&self) -> String {
        let own = self.site.prompts.0.get(&Role::Delivery);
        let prompt = own.map_or(include_str!("../../prompts/verifier.md"), String::as_str);
        format!("{}\n\n{}", prompt.trim(), include_str!("../../prompts/delivery-answer.md"))
    }
}

#[async_trait(?Send)]
impl Gate for Delivery<'_> {
    fn name(&self) -> &'static str {
        super::DELIVERY
    }

    async fn judge(&mut self, submission: &Submission, _: &mut Vec<String>) -> Result<Verdict> {
        let site = self.site;
        let name = &self.judge.model.name;
        (site.progress)(Update::Stage(format!("judging: {name}")));
        let card = Card { mode: Some(Mode::Read), ..self.card.clone() };
        let news = format!("{}\n\n{}", self.news, self.dossier(submission, &card)?);
        let verifier = self.verifier_prompt();
        let post = match self.sight {
            Sight::Nothing => {
                Post { prompt: Some(&verifier), sight: Sight::Nothing, temperature: Some(0.0), ..Post::default() }
            }
            _ => Post::default(),
        };

        site.workspace.begin_work(submission.patch.clone()).await?;
        let assignment = Assignment { post, ..site.assignment(Role::Delivery, &card, news.trim()) };
        let answer = self.judge.answer(site, assignment, &Judgement::form(), Judgement::accept).await?;
        let judgement = answer.map_err(|problem| super::unusable("judge", name, &problem, site.meter.job))?;
        let said = judgement.explain();
        match judgement.verdict {
            Ruling::Complete => Ok(Verdict::Passed {
                detail: format!("{name}: complete. {said}").trim().to_owned(),
                evidence: submission.reviewed(if self.sight == Sight::Project { self.card } else { &card }),
            }),
            Ruling::Continue => Ok(Verdict::Failed(Rejection { is_follow_up: true, ..Rejection::new(said) })),
            Ruling::NeedsUser => Err(Error::needs_user(said)),
        }
    }
}
