//! The `local` team: Ollama's models alone, each in the role that its size suits.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Hirer;
use crate::config::{Api, CODE, Team, WorkerSpec};
use crate::error::{Error, Result};
use crate::model::{installed_models, runs_in_the_cloud};

/// The share of the memory that one model's weights may take. Its context and everything else need the rest.
const SHARE: f64 = 0.5;

#[derive(Deserialize)]
struct Shortlist {
    dispatcher: Vec<String>,
    code: Vec<String>,
    rest: Vec<String>,
    verifier: Vec<String>,
    gigabytes: BTreeMap<String, f64>,
}

static SHORTLIST: LazyLock<Shortlist> =
    LazyLock::new(|| toml::from_str(include_str!("../../data/ollama.toml")).expect("built-in data is valid"));

/// A model that is proposed for a role.
#[derive(serde::Serialize)]
pub struct Proposal {
    pub role: &'static str,
    pub model: &'static str,
    pub gigabytes: f64,
}

impl Shortlist {
    fn roles(&self) -> [(&'static str, &[String]); 4] {
        [
            ("dispatcher", &self.dispatcher),
            ("code", &self.code),
            ("other specialists", &self.rest),
            ("verifier", &self.verifier),
        ]
    }
}

/// For each role, the best model that fits, or else the smallest.
pub fn propose(memory_gigabytes: f64) -> [Proposal; 4] {
    SHORTLIST.roles().map(|(role, models)| {
        let fits = |model: &&String| SHORTLIST.gigabytes[*model] <= memory_gigabytes * SHARE;
        let model = models.iter().find(fits).or(models.last()).expect("every role has models");
        Proposal { role, model, gigabytes: SHORTLIST.gigabytes[model] }
    })
}

/// What `usual` has of Ollama's models stays in its role, and the rest is filled from those that are installed.
pub(super) async fn team(usual: Team, hirer: Hirer<'_>) -> Result<Team> {
    let catalog = &hirer.config.catalog;
    let is_local = |name: &String| {
        let WorkerSpec { source, model, .. } = WorkerSpec::from(name.as_str());
        catalog.sources[&source].kind == Some(Api::Ollama) && !model.is_some_and(|model| runs_in_the_cloud(&model))
    };
    let workers: Vec<_> = usual.workers.iter().filter(|name| is_local(name)).cloned().collect();
    let installed: Vec<_> = if workers.is_empty() {
        installed_models(&catalog.sources["ollama"]).await.iter().map(|model| format!("ollama:{model}")).collect()
    } else {
        hirer.hire(&workers).await?.into_iter().map(|worker| worker.model.name).collect()
    };
    let (Some(smallest), Some(largest)) = (installed.first(), installed.last()) else {
        return Err(Error::usage("the `local` team needs Ollama with a model, and none answers")
            .hint("Start Ollama, and run `piecework setup ollama`."));
    };

    // A role takes the best of its listed models that is installed, or else one of a fitting size.
    let pick = |listed: &[String], otherwise: Option<&String>| {
        let find = |model: &String| installed.iter().find(|name| name.ends_with(&format!(":{model}")));
        listed.iter().find_map(find).or(otherwise).unwrap_or(largest).clone()
    };
    let is_for_code = |name: &&String| name.to_lowercase().contains("code");
    let dispatcher = pick(&SHORTLIST.dispatcher, Some(smallest));
    let code = pick(&SHORTLIST.code, installed.iter().rfind(is_for_code));
    let rest = pick(&SHORTLIST.rest, installed.iter().rfind(|name| !is_for_code(name)));
    let verifier = pick(&SHORTLIST.verifier, installed.get(installed.len() / 2));

    let specialist = |kind: &String| {
        let own = usual.specialists.get(kind).filter(|name| is_local(name));
        (kind.clone(), own.unwrap_or(if kind == CODE { &code } else { &rest }).clone())
    };
    Ok(Team {
        specialists: hirer.config.specialists.keys().map(specialist).collect(),
        dispatcher: usual.dispatcher.filter(is_local).or(Some(dispatcher)),
        delivery: usual.delivery.filter(is_local).or(Some(verifier)),
        workers: vec![rest],
        mode: usual.mode,
        ..Team::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn smaller_machines_get_smaller_models() {
        let models = |memory| propose(memory).map(|proposal| proposal.model);
        assert_eq!(models(16.0), ["qwen3.5:2b", "qwen2.5-coder:7b", "qwen3.5:9b", "qwen3.5:4b"]);
        assert_eq!(models(8.0), ["qwen3.5:2b", "qwen2.5-coder:3b", "qwen3.5:4b", "qwen3.5:4b"]);
        assert_eq!(models(1.0), ["qwen3.5:0.8b", "qwen2.5-coder:1.5b", "qwen3.5:0.8b", "qwen3.5:0.8b"]);
    }
}
