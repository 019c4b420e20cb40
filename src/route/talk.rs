//! Who is asked for a second opinion, and who takes part in a discussion.

use serde::{Deserialize, Serialize};

use super::hiring::{Hirer, drop_resting, rank_by_price, too_small};
use crate::config::Team;
use crate::error::{Error, Result};
use crate::worker::Worker;

pub const DEFAULT_ROUNDS: u32 = 2;
const MOST_PANELISTS: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Talk {
    /// With the family of whoever asks, if that is known.
    Ask {
        caller: Option<String>,
    },
    Discuss {
        with: Vec<String>,
        rounds: u32,
    },
}

impl Talk {
    /// Weakest first. `is_made_up` says that no config has ranked `team`.
    pub(super) async fn cast(
        &self,
        hirer: Hirer<'_>,
        team: &Team,
        to: Option<&String>,
        is_made_up: bool,
    ) -> Result<Vec<Worker>> {
        if let Self::Discuss { with, .. } = self
            && !with.is_empty()
        {
            return named_panel(hirer, with).await;
        }
        let mut names = hirer.narrow(&Vec::from_iter(team.members().cloned()), to)?;
        let has_keys = |name: &String| hirer.sources_with_keys().any(|other| other == name);
        if is_made_up && to.is_none() && names.iter().all(has_keys) {
            names = hirer.sources_with_keys().cloned().collect();
        }
        let mut workers = hirer.real_workers(&names).await?;
        if is_made_up && names.len() > 1 {
            rank_by_price(&mut workers);
        }
        match self {
            _ if workers.is_empty() => Err(too_small("give an opinion")),
            Self::Ask { .. } => {
                drop_resting(&mut workers);
                if to.is_none() && workers.iter().any(|worker| !self.is_the_callers(worker)) {
                    workers.retain(|worker| !self.is_the_callers(worker));
                }
                Ok(workers)
            }
            Self::Discuss { .. } => panel(workers),
        }
    }

    pub fn is_the_callers(&self, worker: &Worker) -> bool {
        matches!(self, Self::Ask { caller: Some(caller) } if worker.model.lineage.family() == Some(caller))
    }
}

/// The strongest of each family. A model of no known family stands for its source.
fn panel(mut workers: Vec<Worker>) -> Result<Vec<Worker>> {
    workers.sort_by_key(|worker| worker.rest().is_none());
    let vendor = |worker: &Worker| worker.model.lineage.family().unwrap_or(worker.model.source_name()).to_owned();
    let mut panel = Vec::new();
    for worker in workers.into_iter().rev() {
        if panel.len() < MOST_PANELISTS && panel.iter().all(|other| vendor(other) != vendor(&worker)) {
            panel.insert(0, worker);
        }
    }
    if let [alone] = &panel[..] {
        let problem = format!("a discussion needs two vendors, and the team has only that of {}", alone.model.name);
        let hint = "Name two or three with `--with WORKER`. `piecework agents` lists who there is.";
        return Err(Error::usage(problem).hint(hint));
    }
    Ok(panel)
}

async fn named_panel(hirer: Hirer<'_>, names: &[String]) -> Result<Vec<Worker>> {
    let mut panel: Vec<Worker> = Vec::new();
    for name in names {
        let strongest = hirer.supervisor(Some(name)).await?;
        let worker = strongest.ok_or_else(|| too_small("give an opinion"))?;
        panel.retain(|other| other.model.name != worker.model.name);
        panel.push(worker);
    }
    if !(2..=MOST_PANELISTS).contains(&panel.len()) {
        return Err(
            Error::usage("a discussion takes two or three different workers").hint("Give `--with` once for each.")
        );
    }
    Ok(panel)
}
