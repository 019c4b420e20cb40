//! The repository's own rules: layers, and generated docs that must not drift.

use std::path::Path;

use serde_json::Value;

use crate::support::*;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Compares a file with what it should hold. With `UPDATE=1`, writes it instead.
pub fn assert_generated(path: &str, expected: &str) {
    let path = repository().join(path);
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == expected,
        "{} is stale; run the tests with UPDATE=1",
        path.display()
    );
}

fn schema(of: &str) -> Ran {
    World::bare(&[]).piecework(&["schema", of]).exits(0)
}

#[test]
fn the_published_schemas_are_the_program_s() {
    for of in ["card", "receipt", "config", "project-config"] {
        assert_generated(&format!("docs/reference/{of}.schema.json"), &schema(of).stdout);
    }
    let receipt = World::calc(&[]).checked([fix(), say("Done.")]).json;
    jsonschema::validate(&schema("receipt").json, &receipt).unwrap();
}

/// A table of the keys in one TOML table, and then the tables below it.
fn keys_of(table: &Value, path: &str) -> String {
    let mut rows = String::new();
    let mut below = String::new();
    for (key, schema) in table["properties"].as_object().unwrap() {
        let name = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        let about = schema["description"].as_str().unwrap_or_default();
        let about = about.replace('\n', " ");
        let inner = [(schema, name.clone()), (&schema["additionalProperties"], format!("{name}.NAME"))];
        match inner.into_iter().find(|(schema, _)| schema["properties"].is_object()) {
            Some((inner, name)) => below += &format!("\n### `[{name}]`\n\n{about}\n{}", keys_of(inner, &name)),
            None => rows += &format!("| `{key}` | {} | {} |\n", form_of(schema), about.replace('|', "\\|")),
        }
    }
    format!("\n| Key | Value | Meaning |\n|---|---|---|\n{rows}{below}")
}

fn form_of(schema: &Value) -> String {
    let either = |forms: Vec<String>| forms.join(" or ");
    if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        either(choices.iter().map(form_of).collect())
    } else if let Some(values) = schema["enum"].as_array() {
        either(values.iter().map(|value| format!("`{value}`")).collect())
    } else if let Some(value) = schema.get("const") {
        format!("`{value}`")
    } else if schema["type"] == "array" {
        format!("array of {}", form_of(&schema["items"]))
    } else {
        schema["type"].as_str().unwrap_or("object").replace("object", "table")
    }
}

#[test]
fn the_config_reference_is_the_schema_s() {
    let [user, project] = ["config", "project-config"].map(|of| keys_of(&schema(of).json, ""));
    let start =
        "# Config keys\n\nGenerated from `piecework schema`. [Config](../config.md) explains them, with examples.";
    assert_generated(
        "docs/reference/config.md",
        &format!("{start}\n\n## Your config\n{user}\n## A project's config\n{project}"),
    );
}

/// A section for each command under `parent`, and for those under that.
fn help_of(world: &World, parent: &[&str]) -> String {
    let help = |words: &[&str]| world.piecework(&[words, &["-h"]].concat()).exits(0).stdout;
    let overview = help(parent);
    let is_a_title = |line: &&str| ["Work:", "Commands:"].contains(line);
    let is_another_part = |line: &&str| ["Start with:", "Options:"].contains(line);
    let listed = overview.lines().skip_while(|line| !is_a_title(line)).take_while(|line| !is_another_part(line));
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let section = |words: Vec<&str>| {
        let level = "#".repeat(words.len() + 1);
        format!("\n{level} {}\n\n```text\n{}```\n{}", words.join(" "), help(&words), help_of(world, &words))
    };
    names.map(|name| section([parent, &[name]].concat())).collect()
}

#[test]
fn the_command_reference_is_the_help() {
    let sections = help_of(&World::bare(&[]), &[]);
    assert_generated(
        "docs/reference/commands.md",
        &format!("# Commands\n\nGenerated from `piecework --help`.\n{sections}"),
    );
}

#[test]
fn imports_only_go_down_the_layers() {
    let library = std::fs::read_to_string(repository().join("src/lib.rs")).unwrap();
    let declared = |group: &str| {
        group.lines().filter_map(|line| Some(line.split_once("mod ")?.1.strip_suffix(';')?.to_owned())).collect()
    };
    let layers: Vec<Vec<String>> = library.split("\n\n").map(declared).collect();
    let layer_of = |module: &str| layers.iter().position(|layer| layer.iter().any(|name| name == module));
    let files = ignore::Walk::new(repository().join("src")).flatten().map(ignore::DirEntry::into_path);
    let mut imports = 0;
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "rs")) {
        let top = file.strip_prefix(repository().join("src")).unwrap().iter().next().unwrap();
        let own = layer_of(top.to_str().unwrap().trim_end_matches(".rs"));
        for import in std::fs::read_to_string(&file).unwrap().split("crate::").skip(1) {
            let module = import.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            assert!(layer_of(module).is_none_or(|layer| Some(layer) >= own), "{} imports {module}", file.display());
            imports += 1;
        }
    }
    assert!(imports > 100);
}
