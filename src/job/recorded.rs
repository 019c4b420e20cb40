//! The delivery judge over a run that was recorded elsewhere. It is metered like any other call.

use super::Desk;
use crate::card::{Card, Mode};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::ledger::Meter;
use crate::output::shorten;
use crate::progress::Update;
use crate::receipt::Spend;
use crate::role::{Commands, Role};
use crate::route::{Choice, Team};
use crate::supervise::{Audit, Dossier, Judgement};
use crate::worker::Session;

impl Desk {
    /// The run's folder may be anywhere or gone, so the judge has no tools.
    pub async fn judge_recorded(&self, audit: &Audit, mut choice: Choice) -> Result<(Judgement, Spend)> {
        let config = Config::load(&self.home)?;
        let team = Team::assemble(&mut choice, self.hirer(&config)).await?;
        let judge = team.judge.as_ref().or(team.strongest()).ok_or_else(|| {
            Error::usage("the embedded model is too small to judge").hint("`piecework agents` says how to get another.")
        })?;
        (self.progress)(Update::Say(format!("Judge: {}", crate::route::with_payers(&[judge]))));
        let room = config.limits.judge_tokens.min(judge.model.prompt_room() * 3 / 4) as usize * 3;
        let request = shorten(&audit.request, room / 4);
        let dossier = Dossier { audit, diff: None, checks: None }.write((room - request.len()).saturating_sub(2000));
        let prompt =
            format!("{request}\n\nThis run was recorded elsewhere, so you cannot look at its files.\n\n{dossier}");

        let id = format!("audit-{}", super::record::new_id());
        let meter = Meter { role: Role::Delivery.name(), ..self.account(&id, &config) };
        let answer = if judge.vendor.is_some() {
            // An agent cannot be started without a folder.
            let store = self.empty_store()?;
            let card = Card { mode: Some(Mode::Read), ..Card::from_goal(&prompt) };
            let workspace = &self.empty_workspace(&config, &store)?;
            let site = self.site(workspace, &config, &id);
            judge
                .answer(site, site.assignment(Role::Delivery, &card, ""), &Judgement::form(), Judgement::accept)
                .await?
        } else {
            let redactor = &config.catalog.secrets().for_text();
            let mut session =
                Session { meter, events: Vec::new(), temperature: None, redactor, progress: &self.progress };
            let system = config.prompts.system(Role::Delivery, Mode::Read, Commands::default());
            judge.answer_unseen(&mut session, &system, &prompt, &Judgement::form(), Judgement::accept).await?
        };
        let judgement = answer.map_err(|problem| {
            Error::fault(format!("the judge {} gave no usable answer: {problem}", judge.model.name))
                .hint("Try again, or leave out `--judge`.")
        })?;
        Ok((judgement, self.ledger.spend(&id)?))
    }
}
