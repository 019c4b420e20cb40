//! Adds piecework to the agents that a user talks to, and takes it out again.

mod change;
mod document;
mod probe;
mod recipe;

use clap::ValueEnum;
use serde_json::{Value, json};

pub use self::change::Change;
use self::document::Edit;
use self::recipe::{Ourselves, Recipe};
use super::{Lead, in_full};
use crate::config::{Config, RELAY};
use crate::error::{Error, Result};
use crate::job::Desk;
use crate::route::{Choice, Team};
use crate::worker::Vendor;

pub struct Setup<'a> {
    desk: &'a Desk,
    config: Config,
    ourselves: Ourselves,
    /// Each with its program, or why that was not found.
    leads: Vec<(Lead, Result<Vendor>)>,
    supervises: bool,
    pub changes: Vec<Change>,
    pub warnings: Vec<String>,
}

impl<'a> Setup<'a> {
    /// For the named lead, or for all that are found. Nothing is written yet.
    pub async fn plan(desk: &'a Desk, named: Option<Lead>, supervises: bool, is_removal: bool) -> Result<Self> {
        let config = Config::load(&desk.home)?;
        let mut leads = Vec::new();
        for &lead in Lead::value_variants() {
            let vendor = Vendor::find(lead.name(), &config.catalog.sources[lead.name()], 0.0, &desk.ledger);
            if named.map_or(vendor.is_ok() || is_removal, |named| named == lead) {
                leads.push((lead, vendor));
            }
        }
        if leads.is_empty() {
            return Err(Error::usage("no coding agent was found")
                .hint("`piecework agents` says how to install one. Or name yours, as in `piecework setup claude`."));
        }

        let ourselves = Ourselves::find(&config.catalog.key_names())?;
        let mut changes = Vec::new();
        for &(lead, _) in &leads {
            let own = Recipe::of(lead).changes(lead, &ourselves, supervises || is_removal)?;
            changes.extend(own.into_iter().map(|(_, change)| change));
        }

        let mut setup = Self { desk, config, ourselves, leads, supervises, changes, warnings: Vec::new() };
        if is_removal {
            // A folder can go only after the later files that we put in it.
            setup.changes.reverse();
            setup.withdraw_trust()?;
        } else {
            setup.warn_of_leads();
            setup.warn_of_team();
            setup.propose_team().await?;
        }
        Ok(setup)
    }

    /// Asks each lead whether it would see us. Returns why not, for each that would not.
    pub async fn verify(&self) -> Vec<(Lead, Option<String>)> {
        let probes = self.leads.iter().map(async |(lead, _)| {
            (*lead, self.probe(*lead).await.map_or_else(|error| Some(format!("{error}.")), |found| found.problem))
        });
        futures_util::future::join_all(probes).await
    }

    /// The change that makes Codex trust our hooks, unless it does. It skips an untrusted hook without a word.
    pub async fn trust(&mut self) -> Result<Option<Change>> {
        if !self.leads.iter().any(|(lead, vendor)| *lead == Lead::Codex && vendor.is_ok()) {
            return Ok(None);
        }
        let hooks = self.probe(Lead::Codex).await.unwrap_or_default().hooks;
        if hooks.is_empty() {
            self.warnings
                .push("Codex lists none of piecework's hooks. See that `features.hooks` is not off.".to_owned());
        }

        let recipe = Recipe::of(Lead::Codex);
        let file = recipe.path("hooks")?;
        let edit = |(key, hash): (String, String)| {
            Edit::Set(trust_key(format!("{}{key}", file.display())), Some(json!({"trusted_hash": hash})))
        };
        let change = Change {
            path: recipe.path("servers")?,
            reasons: vec!["tells Codex that you trust piecework's hooks"],
            edits: hooks.into_iter().map(edit).collect(),
        };
        let is_trusted = change.versions(&self.desk.home, false)?.diff().is_empty();
        Ok((!is_trusted).then_some(change))
    }

    async fn probe(&self, lead: Lead) -> Result<probe::Finding> {
        let (_, vendor) = self.leads.iter().find(|(other, _)| *other == lead).expect("it is one of ours");
        let vendor = vendor.as_ref().map_err(Clone::clone)?;
        probe::probe(self.desk, &self.config, lead, vendor, &self.ourselves, self.supervises).await
    }

    /// Codex knows a hook by its place in the file.
    fn withdraw_trust(&mut self) -> Result<()> {
        let file = Recipe::of(Lead::Codex).path("hooks")?;
        let config = Recipe::of(Lead::Codex).path("servers")?;
        let Some(change) = self.changes.iter_mut().find(|change| change.path == config) else { return Ok(()) };
        let hooks: Value = serde_json::from_slice(&std::fs::read(&file).unwrap_or_default()).unwrap_or_default();
        let sign = Ourselves::sign(Lead::Codex);

        for (event, groups) in hooks["hooks"].as_object().into_iter().flatten() {
            let Some(groups) = groups.as_array() else { continue };
            let Some(place) = groups.iter().position(|group| group.to_string().contains(&sign)) else { continue };
            if place + 1 < groups.len() {
                self.warnings
                    .push(format!("Codex will want you to trust your later {event} hooks again, with /hooks."));
            }
            let hook = format!("{}:{}:{place}:0", file.display(), snake_case(event));
            change.edits.push(Edit::Set(trust_key(hook), None));
        }
        Ok(())
    }

    fn warn_of_leads(&mut self) {
        for (lead, vendor) in &self.leads {
            if let Err(error) = vendor.as_ref().map_err(Clone::clone).and_then(Vendor::check_login) {
                self.warnings.push(in_full(&error));
            }
            let lacks = Recipe::of(*lead).missing_roles();
            if self.supervises && !lacks.is_empty() {
                self.warnings.push(format!("the hooks of {} allow no {}.", lead.name(), lacks.join(" or ")));
            }
            if *lead == Lead::Claude {
                self.warnings.extend(why_claude_runs_no_hook());
            }
        }
    }

    fn warn_of_team(&mut self) {
        let Ok(Some(team)) = self.config.team(Some(RELAY)) else { return };
        let file = self.desk.home.config_file();
        for (key, is_missing) in [("advisors", team.advisors.is_empty()), ("delivery", team.delivery.is_none())] {
            if self.supervises && is_missing {
                let warning =
                    format!("your team has no `{key}`, so that role is not played. Add it in {}.", file.display());
                self.warnings.push(warning);
            }
        }
    }

    /// The team that would be made up, written down so that the user can see and change it.
    async fn propose_team(&mut self) -> Result<()> {
        if self.config.team(None)?.is_some() {
            return Ok(());
        }
        let team = Team::assemble(&mut Choice::default(), self.desk.hirer(&self.config)).await?;
        let strongest = team.strongest().filter(|worker| worker.vendor.iter().all(Vendor::may_be_logged_in));
        let Some(strongest) = strongest.map(|worker| &worker.model.name) else {
            self.warnings
                .push("there is no real worker to delegate to yet. `piecework agents` says how to get one.".to_owned());
            return Ok(());
        };

        let mut table = json!({"workers": Vec::from_iter(team.workers.iter().map(|worker| &worker.model.name))});
        if team.workers.len() > 1 {
            table["examiner"] = json!(strongest);
        }
        if self.supervises {
            table["advisors"] = json!([strongest]);
            table["delivery"] = json!(strongest);
        }
        let edits = vec![Edit::Set(vec!["team".to_owned()], Some(table))];
        self.changes.push(Change {
            path: self.desk.home.config_file(),
            reasons: vec!["names the team that was found here, weakest first"],
            edits,
        });
        Ok(())
    }
}

fn trust_key(hook: String) -> Vec<String> {
    vec!["hooks".to_owned(), "state".to_owned(), hook]
}

fn snake_case(event: &str) -> String {
    let mut name = String::new();
    for letter in event.chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.extend(letter.to_lowercase());
    }
    name
}

fn why_claude_runs_no_hook() -> Option<String> {
    let file = Recipe::of(Lead::Claude).path("settings").ok()?;
    let text = std::fs::read_to_string(&file).ok()?;
    let are_off = match serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')) {
        Ok(settings) => settings["disableAllHooks"] == true,
        Err(_) => !text.trim().is_empty(),
    };
    let file = file.display();
    are_off.then(|| format!("Claude Code runs no hook while {file} has comments, stray commas or `disableAllHooks`."))
}
