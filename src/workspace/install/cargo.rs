use std::collections::BTreeSet;

use super::{Ecosystem, Plan, Stage, files, in_each};
use crate::card::split;
use crate::error::Result;
use crate::home::expand;

pub const ECOSYSTEM: Ecosystem = Ecosystem { declared, locks: &["Cargo.lock"], also_sees: &[], plan };

fn declared(path: &str, text: &str) -> Option<BTreeSet<String>> {
    (split(path).1 == "Cargo.toml").then(|| {
        let manifest: toml::Table = toml::from_str(text).unwrap_or_default();
        let is_about_packages =
            |key: &str| key.ends_with("dependencies") || ["target", "workspace", "patch"].contains(&key);
        let tables = manifest.iter().filter(|(key, _)| is_about_packages(key));
        let entries = tables.filter_map(|(key, table)| Some((key, table.as_table()?)));
        entries
            .flat_map(|(key, table)| table.iter().map(move |(name, value)| format!("{key} {name} {value}")))
            .collect()
    })
}

fn plan(stage: &Stage) -> Result<Plan> {
    // Cargo reads no manifest whose targets are missing, so each source file is there, and empty.
    for path in stage.tree.keys().filter(|path| path.ends_with(".rs")) {
        files::make_parents(stage.project, path)?;
        files::create(&stage.project.join(path), b"", Some(0o644))?;
    }
    let tops = stage.tops(|dir| dir.join("Cargo.lock").exists());
    let own_config = expand("$CARGO_HOME/config.toml").or_else(|| expand("~/.cargo/config.toml")).unwrap_or_default();
    // The user's own cache serves when it can, which also keeps the build warm.
    let fetch = format!(
        "{{ cargo fetch --offline 2>/dev/null || {{ mkdir -p \"$PRIVATE/cargo\"; ln -sf {} \"$PRIVATE/cargo\"; \
         CARGO_HOME=\"$PRIVATE/cargo\" cargo fetch; }}; }}",
        super::quote(&own_config.to_string_lossy())
    );
    Ok(Plan {
        download: in_each(tops.clone(), |_| fetch.clone()),
        user_command: in_each(tops, |_| "cargo fetch".to_owned()),
        variables: vec![("CARGO_HOME", stage.private.join("cargo"))],
        ..Plan::default()
    })
}
