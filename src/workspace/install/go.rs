use std::collections::BTreeSet;

use super::{Ecosystem, Plan, Stage, in_each};
use crate::card::split;
use crate::error::Result;

pub const ECOSYSTEM: Ecosystem = Ecosystem { declared, locks: &["go.sum"], also_sees: &["go.work"], plan };

fn declared(path: &str, text: &str) -> Option<BTreeSet<String>> {
    let names_a_version = |line: &&str| line.contains(" v") && !line.starts_with("module ");
    (split(path).1 == "go.mod")
        .then(|| text.lines().map(str::trim).filter(names_a_version).map(str::to_owned).collect())
}

fn plan(stage: &Stage) -> Result<Plan> {
    let tops = stage.tops(|dir| dir.join("go.mod").exists());
    let download = "GOPATH=\"$PRIVATE/go\" GOMODCACHE=\"$PRIVATE/modules\" go mod download -modcacherw all";
    Ok(Plan {
        download: in_each(tops.clone(), |_| download.to_owned()),
        required_locks: tops.iter().filter_map(|dir| crate::card::join(dir, "go.sum")).collect(),
        user_command: in_each(tops, |_| "go mod download".to_owned()),
        variables: vec![("GOMODCACHE", stage.private.join("modules"))],
        ..Plan::default()
    })
}
