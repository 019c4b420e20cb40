//! A specialist's own tools for one card, and what it must know to use them.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::tools::{self, Deeds, Tool};
use super::{Outcome, Site};
use crate::card::Card;
use crate::config::{Config, Specialist};
use crate::error::{Error, Result};
use crate::output::{path_words, pattern};
use crate::progress::Update;
use crate::prompt::fence;
use crate::receipt::DeedState;
use crate::tables::{Format, Source, Spelling, Tables};
use crate::workspace::Workspace;

const MOST_FILES: usize = 20;

pub struct Kit<'a> {
    /// With only those of its tools that the card allows.
    pub specialist: Specialist,
    /// For the receipt.
    pub notes: Vec<String>,
    tables: Option<Rc<Tables>>,
    /// Those of the tables, and any others that the card lists.
    files: Vec<String>,
    config: &'a Config,
}

impl<'a> Kit<'a> {
    /// `said` is all that the user has said of the card.
    pub async fn pack(
        mut specialist: Specialist,
        card: &Card,
        said: &str,
        config: &'a Config,
        site: Site<'_>,
    ) -> Result<Self> {
        specialist.tools.retain(|tool| card.tools.is_empty() || card.tools.contains(tool));
        let mut kit = Self { specialist, notes: Vec::new(), tables: None, files: card.files.clone(), config };
        if kit.specialist.has("sql") || kit.specialist.has("python") {
            (site.progress)(Update::Stage("loading the tables".to_owned()));
            kit.load_tables(card, said, site.workspace).await?;
        }
        if kit.specialist.has("search") {
            kit.notes.extend(tools::search::Search(&config.search).lack());
        }
        Ok(kit)
    }

    async fn load_tables(&mut self, card: &Card, said: &str, workspace: &Workspace<'_>) -> Result<()> {
        let sources = sources(card, said, workspace)?;
        if sources.is_empty() && self.specialist.has("sql") {
            return Err(Error::needs_user(
                "There is no table to look at. Which CSV, TSV, JSON, XLSX or SQLite file of this folder is meant?",
            ));
        }
        self.files.extend(sources.iter().map(|source| source.name.clone()));

        let told = Spelling::told_in(said);
        let place = workspace.shelf();
        let loading = tokio::task::spawn_blocking(move || Tables::load(&sources, told, &place));
        let tables = loading.await.map_err(Error::fault)??;
        self.notes = tables.notes();
        self.tables = Some(Rc::new(tables));
        Ok(())
    }

    /// What goes with the card.
    pub fn briefing(&self) -> Option<String> {
        let tables = self.tables.as_ref().map(|tables| tables.describe()).filter(|tables| !tables.is_empty())?;
        Some(format!("The tables:\n{}", fence("sql", &tables)))
    }

    /// Beyond those that work on the project.
    pub fn tools(&self, deeds: Deeds<'a>) -> Vec<Box<dyn Tool + 'a>> {
        let tool = |name: &String| -> Option<Box<dyn Tool + 'a>> {
            Some(match name.as_str() {
                "sql" => Box::new(tools::sql::Sql(self.tables.clone()?)),
                "python" => Box::new(tools::python::Python(self.tables.clone()?, self.files.clone())),
                "search" => Box::new(tools::search::Search(&self.config.search)),
                "fetch" => Box::new(tools::fetch::Fetch::default()),
                _ => Box::new(deeds.tool(self.config.actions.get_key_value(name)?)),
            })
        };
        self.specialist.tools.iter().filter_map(tool).collect()
    }

    /// Runs exactly what the user has approved, which a model would word anew. Returns the news of it.
    pub async fn run_approved(&self, deeds: Deeds<'_>, workspace: &Workspace<'_>) -> Result<String> {
        let mut news = String::new();
        for deed in deeds.of_this_card()?.into_iter().filter(|deed| deed.state == DeedState::Approved) {
            let Some(action) = self.config.actions.get_key_value(&deed.name) else { continue };
            let call = deed.call();
            let outcome = deeds.tool(action).perform(deed, workspace).await?;
            if let Outcome::Done(output) | Outcome::Failed(output) = outcome {
                let result = fence("", &output);
                news +=
                    &format!("The user approved {call}, so we ran it. Do not run it again. Its result:\n{result}\n\n");
            }
        }
        Ok(news)
    }
}

/// The card's data files; or else those that the user's words name; or else all that the folder has, if those are few.
fn sources(card: &Card, said: &str, workspace: &Workspace) -> Result<Vec<Source>> {
    let names_a_table = path_words(said).any(|word| Format::of(word).is_some());
    if !names_a_table && let Some(name) = unreadable(card, said) {
        return Err(Error::needs_user(format!(
            "{name} is in a format that cannot be read. Save it as XLSX or CSV, and name that file."
        )));
    }

    let mut listed = Vec::new();
    for name in card.files.iter().filter(|name| Format::of(name).is_some()) {
        let missing =
            || Error::usage(format!("there is no file {name}")).hint("Paths start from the folder where you stand.");
        listed.push(source(name, workspace)?.ok_or_else(missing)?);
    }
    if !listed.is_empty() {
        return Ok(listed);
    }

    let mut all = workspace.visible_files()?;
    all.retain(|name| Format::of(name).is_some());
    let mut names: BTreeSet<_> = path_words(said).collect();
    names.extend(all.iter().map(String::as_str).filter(|name| name.contains(' ') && said.contains(name)));
    let named: Vec<_> = names.into_iter().filter_map(|name| source(name, workspace).ok()?).collect();

    // Most JSON in a project is no table.
    all.retain(|name| !name.to_lowercase().ends_with(".json"));
    if !named.is_empty() || names_a_table || all.len() > MOST_FILES {
        return Ok(named);
    }
    let guessed = all.iter().filter_map(|name| source(name, workspace).ok()?);
    Ok(guessed.map(|source| Source { is_a_guess: true, ..source }).collect())
}

/// A table in a format that we do not read.
fn unreadable<'a>(card: &'a Card, said: &'a str) -> Option<&'a str> {
    let is_unreadable = |name: &&str| pattern!(r"(?i)\.(xls|xlsb|ods|numbers|parquet)$").is_match(name);
    if card.files.is_empty() {
        path_words(said).find(is_unreadable)
    } else {
        card.files.iter().map(String::as_str).find(is_unreadable)
    }
}

fn source(name: &str, workspace: &Workspace) -> Result<Option<Source>> {
    let Some(format) = Format::of(name) else { return Ok(None) };
    let path = workspace.resolve(name)?.real;
    Ok(path.is_file().then(|| Source { name: name.to_owned(), path, format, is_a_guess: false }))
}
