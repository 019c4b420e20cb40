use std::collections::BTreeSet;

use super::{Ecosystem, Plan, Stage, in_each, quote};
use crate::card::split;
use crate::error::Result;

pub const ECOSYSTEM: Ecosystem = Ecosystem { declared, locks: &[], also_sees: &[".whl"], plan };

/// Options of a requirements file that say where packages come from. Others could build source beside the network.
const SOURCES: [&str; 6] = ["-i ", "-f ", "--index-url", "--extra-index-url", "--find-links", "--no-index"];

fn declared(path: &str, text: &str) -> Option<BTreeSet<String>> {
    let lines: Vec<String> = if split(path).1 == "pyproject.toml" {
        let manifest: toml::Value = toml::from_str::<toml::Table>(text).unwrap_or_default().into();
        let project = |key| manifest.get("project").and_then(|project| project.get(key));
        let groups = [project("optional-dependencies"), manifest.get("dependency-groups")].into_iter().flatten();
        let lists =
            groups.filter_map(toml::Value::as_table).flat_map(|table| table.values()).chain(project("dependencies"));
        let itself = format!("{}[", project("name").and_then(toml::Value::as_str).unwrap_or_default());
        let entries = lists.filter_map(toml::Value::as_array).flatten().filter_map(toml::Value::as_str);
        entries.filter(|entry| !entry.starts_with(&itself)).map(str::to_owned).collect()
    } else if path.ends_with(".txt") && path.rsplit('/').take(2).any(|part| part.contains("requirements")) {
        text.lines().map(|line| line.split(" #").next().unwrap_or(line).trim_matches([' ', '\\']).to_owned()).collect()
    } else {
        return None;
    };
    Some(lines.into_iter().filter(|line| is_package(line) || is_source(line)).collect())
}

fn is_source(line: &str) -> bool {
    SOURCES.iter().any(|option| line.starts_with(option))
}

/// A name with versions, or a wheel. A folder or a repository would have to be built.
fn is_package(line: &str) -> bool {
    let is_name = line.starts_with(|c: char| c.is_ascii_alphanumeric()) && !line.contains(['/', '@', '\n']);
    is_name && !line.contains(" --") && !line.ends_with(".gz") && !line.ends_with(".zip")
        || !line.starts_with(['-', '#']) && line.ends_with(".whl")
}

/// Installs what is new into a folder that comes before the user's environment.
fn plan(stage: &Stage) -> Result<Plan> {
    let mut downloads = vec!["true".to_owned()];
    for (number, (path, [before, after])) in stage.changed.iter().enumerate() {
        if !after.difference(before).any(|line| is_package(line)) {
            continue;
        }
        let (pins, wanted): (Vec<_>, Vec<_>) =
            after.iter().map(String::as_str).partition(|line| before.contains(*line) && !is_source(line));
        let pins: Vec<_> = pins.into_iter().filter(|line| line.contains("==") && !line.contains('[')).collect();
        fs_err::write(stage.private.join(format!("wanted-{number}")), wanted.join("\n"))?;
        fs_err::write(stage.private.join(format!("pins-{number}")), pins.join("\n"))?;
        let arguments = format!(
            "install --only-binary :all: --upgrade --target \"$PRIVATE/site\" -r \"$PRIVATE/wanted-{number}\" -c \"$PRIVATE/pins-{number}\""
        );
        let command = format!(
            "if python3 -m pip -V >/dev/null 2>&1; then python3 -m pip {arguments}; else uv pip {arguments}; fi"
        );
        downloads.push(in_each([split(path).0], |_| command.clone()));
    }
    let for_user = |path: &String| match split(path) {
        (dir, "pyproject.toml") => format!("pip install -e {}", quote(format!("./{dir}").trim_end_matches('/'))),
        _ => format!("pip install -r {}", quote(path)),
    };
    Ok(Plan {
        download: downloads.join(" && "),
        user_command: stage.changed.keys().map(for_user).collect::<Vec<_>>().join(" && "),
        variables: vec![("PYTHONPATH", stage.private.join("site")), ("PATH", stage.private.join("site/bin"))],
        ..Plan::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_installs_without_running_code_is_declared() {
        let text = "# web\nflask==3.0 \\\n    --hash=sha256:ab\n-e .\n--no-binary :all:\nx @ git+https://h/x\n-f wheels\n./a.whl\n";
        assert_eq!(
            Vec::from_iter(declared("requirements/dev.txt", text).unwrap()),
            ["-f wheels", "./a.whl", "flask==3.0"]
        );
        let project = "[project]\nname = 'p'\ndependencies = ['a>1']\noptional-dependencies.all = ['p[x]', 'b']";
        assert_eq!(Vec::from_iter(declared("pyproject.toml", project).unwrap()), ["a>1", "b"]);
        assert_eq!(declared("notes.txt", "flask"), None);
    }
}
