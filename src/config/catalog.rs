//! Sources and models: the built-in data with the user's changes on top.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::prices::find_built_in_model;
use super::{DUAL, PIPELINE, RELAY};
use super::{Mistake, ModelSpec, Source};
use crate::cost::Price;
use crate::error::{Error, Result};
use crate::input::suggest;
use crate::redact::{Secrets, has_secret_name};

const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/// `SOURCE[:MODEL[:EFFORT]]`
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkerSpec {
    pub source: String,
    pub model: Option<String>,
    pub effort: Option<String>,
}

impl From<&str> for WorkerSpec {
    fn from(worker: &str) -> Self {
        let (source, rest) = worker.split_once(':').unwrap_or((worker, ""));
        let (model, effort) = match rest.rsplit_once(':') {
            Some((model, effort)) if EFFORTS.contains(&effort) => (model, Some(effort.to_owned())),
            _ => (rest, None),
        };
        Self { source: source.to_owned(), model: (!model.is_empty()).then(|| model.to_owned()), effort }
    }
}

impl std::fmt::Display for WorkerSpec {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.source)?;
        self.model.iter().chain(&self.effort).try_for_each(|part| write!(formatter, ":{part}"))
    }
}

/// Where a worker's model comes from, which tells whether another is independent of it.
pub struct Lineage {
    pub name: String,
    /// The same whatever the effort, and whoever serves it.
    model: String,
    family: Option<String>,
}

impl Lineage {
    pub fn family(&self) -> Option<&str> {
        self.family.as_deref()
    }

    pub fn is_same_model(&self, other: &Self) -> bool {
        self.model == other.model
    }

    /// `None` when a family is not known.
    pub fn is_same_family(&self, other: &Self) -> Option<bool> {
        let by_family = self.family.as_ref().zip(other.family.as_ref()).map(|(own, other)| own == other);
        by_family.or(self.is_same_model(other).then_some(true))
    }
}

#[derive(Deserialize)]
pub struct Catalog {
    /// The order in which sources are tried when there is no team.
    pub preference: Vec<String>,
    pub sources: BTreeMap<String, Source>,
    /// The built-in sources that a user's table with a `kind` replaces instead of changing.
    redefinable: Vec<String>,
    /// The models that the user's config describes.
    #[serde(skip)]
    models: BTreeMap<String, ModelSpec>,
    /// The words in a model's name that tell its family.
    families: BTreeMap<String, Vec<String>>,
    /// The variables that hold the keys of the search and of actions.
    #[serde(skip)]
    pub(super) other_keys: Vec<String>,
}

impl Catalog {
    pub(super) fn new(sources: BTreeMap<String, Source>, models: BTreeMap<String, ModelSpec>) -> Result<Self, Mistake> {
        let mut catalog: Self = toml::from_str(include_str!("../../data/models.toml")).expect("built-in data is valid");
        for (name, source) in sources {
            let is_redefined = source.kind.is_some() && catalog.redefinable.contains(&name);
            let built_in = catalog.sources.remove(&name).filter(|_| !is_redefined);
            catalog.preference.retain(|preferred| !is_redefined || *preferred != name);
            let source = source.over_built_in(built_in.unwrap_or_default());
            source.validate(&name).map_err(|error| (format!("sources.{name}"), error))?;
            catalog.sources.insert(name, source);
        }
        for (name, model) in models {
            catalog.validate_model(&name, &model).map_err(|error| (name.clone(), error))?;
            catalog.models.insert(name, model);
        }
        Ok(catalog)
    }

    fn validate_model(&self, name: &str, model: &ModelSpec) -> Result<()> {
        let worker = self.parse(name)?;
        if worker.model.is_none() || worker.effort.is_some() {
            let error = Error::usage(format!("`{name}` is not the name of a model"));
            return Err(error.hint("Write `[models.\"SOURCE:MODEL\"]`."));
        }
        if let Some(effort) = model.efforts.iter().flatten().find(|effort| !EFFORTS.contains(&effort.as_str())) {
            let error = Error::usage(format!("`{effort}` in the `efforts` of `{name}` is not an effort"));
            return Err(error.hint(suggest(effort, EFFORTS)));
        }
        model.validate(name)
    }

    pub fn parse(&self, worker: &str) -> Result<WorkerSpec> {
        let spec = WorkerSpec::from(worker);
        if !self.sources.contains_key(&spec.source) {
            let hint = if [DUAL, PIPELINE, RELAY].contains(&worker) {
                format!("That is a team. Use `--team {worker}`.")
            } else {
                suggest(&spec.source, self.sources.keys().map(String::as_str))
            };
            return Err(Error::usage(format!("unknown source `{}`", spec.source)).hint(hint));
        }
        Ok(spec)
    }

    /// What is known of a model; nothing, for most.
    pub fn model(&self, source: &str, model: &str) -> ModelSpec {
        let tables = self.list_table_names(source, model);
        let specs = tables.iter().flat_map(|name| [self.models.get(name).cloned(), find_built_in_model(name)]);
        let mut spec = specs.flatten().reduce(ModelSpec::over).unwrap_or_default();
        if let Some(factor) = self.sources.get(source).and_then(|source| source.price_multiplier) {
            spec.price = spec.price.map(|price| price.scale(factor));
        }
        spec
    }

    /// Whether a metered model's price comes from the built-in list, which ages.
    pub fn has_built_in_price(&self, source: &str, model: &str) -> bool {
        let is_overridden = |name: &String| self.models.get(name).is_some_and(|spec| spec.price.is_some());
        self.model(source, model).price.is_some() && !self.list_table_names(source, model).iter().any(is_overridden)
    }

    /// The `SOURCE:MODEL` names that describe a model, in order of precedence.
    fn list_table_names(&self, source: &str, model: &str) -> Vec<String> {
        let mut names = vec![format!("{source}:{model}")];
        let vendor = self.sources.get(source).and_then(|found| found.priced_as.as_deref());
        let full_name = self.full_name(source, model);
        names.extend(vendor.map(|vendor| format!("{vendor}:{full_name}")));
        // A dated snapshot, or a cloud's name for the model.
        let bare_name = bare_name(full_name);
        names.extend((bare_name != full_name).then(|| format!("{}:{bare_name}", vendor.unwrap_or(source))));
        names
    }

    /// For a model as an agent's log names it: perhaps with a provider before, and a date or a size after.
    pub fn logged_price(&self, agent: &str, model: &str) -> Option<Price> {
        // Another source's multiplier says nothing of what this agent pays.
        let at_list_price = self.sources.iter().filter(|(_, source)| source.price_multiplier.is_none());
        let mut sources = [agent].into_iter().chain(at_list_price.map(|(name, _)| name.as_str()));
        let bare = bare_name(model);
        let find_price = |source| self.model(source, model).price.or_else(|| self.model(source, &bare).price);
        let find_list_price =
            || self.sources.keys().find_map(|source| find_built_in_model(&format!("{source}:{bare}"))?.price);
        sources.find_map(find_price).or_else(find_list_price)
    }

    pub fn full_name<'a>(&'a self, source: &str, model: &'a str) -> &'a str {
        self.sources.get(source).and_then(|source| source.aliases.as_ref()?.get(model)).map_or(model, String::as_str)
    }

    /// `worker` may be of a source that the config has since lost.
    pub fn lineage(&self, worker: &str) -> Lineage {
        let spec = WorkerSpec::from(worker);
        let model = spec.model.as_deref().map_or(&*spec.source, |model| self.full_name(&spec.source, model));
        let named = self.model(&spec.source, spec.model.as_deref().unwrap_or_default()).family;
        let known = self.family_in(named.as_deref().unwrap_or(model));
        Lineage {
            name: worker.to_owned(),
            family: known.cloned().or(named.map(|family| family.to_lowercase())),
            model: model.rsplit('/').next().unwrap_or_default().to_lowercase(),
        }
    }

    /// The family of the first word in `name` that tells one.
    fn family_in(&self, name: &str) -> Option<&String> {
        for word in name.split(|c: char| !c.is_ascii_alphabetic()) {
            for (family, signs) in &self.families {
                if signs.iter().any(|sign| sign.eq_ignore_ascii_case(word)) {
                    return Some(family);
                }
            }
        }
        None
    }

    /// The source's ladder, or else the models that are described for it, cheapest first.
    pub fn known_workers(&self, source: &str) -> Vec<WorkerSpec> {
        let prefix = format!("{source}:");
        if let Some(ladder) = &self.sources[source].ladder {
            return ladder.iter().map(|step| WorkerSpec::from(&*format!("{prefix}{step}"))).collect();
        }
        let mut models: Vec<_> = self.models.iter().filter(|(name, _)| name.starts_with(&prefix)).collect();
        models.sort_by(|a, b| a.1.output_price().total_cmp(&b.1.output_price()));
        models.into_iter().map(|(name, _)| WorkerSpec::from(name.as_str())).collect()
    }

    /// The keys in the environment, and those that stand in the config.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::from_environment(&self.key_names());
        for source in self.sources.values() {
            for (name, value) in source.env.iter().flatten() {
                if has_secret_name(name) && !value.contains('{') {
                    secrets.add(name, value);
                }
            }
            for (name, value) in source.headers.iter().flatten().filter(|(name, _)| has_secret_name(name)) {
                // A scheme such as `Bearer` may come first.
                secrets.add(name, value.rsplit(' ').next().unwrap_or_default());
            }
        }
        secrets
    }

    pub fn key_names(&self) -> Vec<&str> {
        let of_sources = self.sources.values().filter_map(|source| source.key_env.as_ref());
        of_sources.chain(&self.other_keys).map(String::as_str).collect()
    }
}

/// A model's name without a provider before it, or a date, a version or a size after it.
fn bare_name(model: &str) -> String {
    let name = model.rsplit_once('/').map_or(model, |(_, name)| name);
    let name = name.rsplit_once("anthropic.").map_or(name, |(_, name)| name);
    let name = name.split_once(['[', '@']).map_or(name, |(name, _)| name);
    let is_a_version = |part: &&str| part.len() == 8 && part.starts_with("20") || *part == "v1:0";
    Vec::from_iter(name.split('-').filter(|part| !is_a_version(part))).join("-")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    fn catalog() -> Catalog {
        Catalog::new(BTreeMap::new(), BTreeMap::new()).unwrap()
    }

    #[test]
    fn a_model_name_may_hold_colons() {
        let parse = |name| catalog().parse(name).map(|spec| (spec.model.unwrap(), spec.effort)).unwrap();
        assert_eq!(parse("ollama:qwen2.5-coder:7b"), ("qwen2.5-coder:7b".into(), None));
        assert_eq!(parse("ollama:gpt-oss:20b:low"), ("gpt-oss:20b".into(), Some("low".into())));
    }

    #[test]
    fn a_name_gives_away_its_family_whoever_serves_it() {
        let family = |name| catalog().lineage(&format!("openrouter:{name}")).family;
        let names = ["anthropic/claude-x", "Qwen2.5-Coder:7b", "gpt-oss:20b", "codellama", "small"];
        assert_eq!(
            names.map(family).each_ref().map(Option::as_deref),
            [Some("claude"), Some("qwen"), Some("gpt"), Some("llama"), None]
        );
    }

    #[test]
    fn every_built_in_ladder_is_priced_and_rises() {
        let catalog = catalog();
        for (name, source) in
            catalog.sources.iter().filter(|(name, source)| source.ladder.is_some() && *name != "local")
        {
            source.validate(name).unwrap();
            let prices: Vec<_> = catalog
                .known_workers(name)
                .into_iter()
                .map(|spec| catalog.model(name, &spec.model.unwrap()).price.unwrap())
                .collect();
            assert!(!prices.is_empty() && prices.is_sorted_by_key(|price| price.output), "{name}");
        }
        for (name, model) in &super::super::prices::PRICE_LIST.models {
            catalog.validate_model(name, model).unwrap();
        }
    }

    #[test]
    fn an_older_model_keeps_its_price_under_the_user_s_changes() {
        let logged = catalog().logged_price("claude", "us.anthropic.claude-opus-4-1-20250805-v1:0");
        assert_eq!(logged.unwrap().output, 75.0);

        let own = ModelSpec { context: Some(1000), ..ModelSpec::default() };
        let changed = Catalog::new(BTreeMap::new(), [("openai:gpt-5".to_owned(), own)].into()).unwrap();
        assert_eq!(changed.model("codex", "gpt-5").output_price(), 10.0);
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_worker_with_a_model_is_written_as_it_was_read(name in mangled(&["ollama:hf.co/qwen2.5-coder:7b:high"])) {
            let spec = WorkerSpec::from(name.as_str());
            prop_assert!(spec.model.is_none() || spec.to_string() == name);
            prop_assert!(bare_name(&name).len() <= name.len());
        }
    }
}
