//! Changes one entry of a settings file, and leaves every other key, comment and space as it is.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstRootNode};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};
use yaml_rust2::{Yaml, YamlLoader};

/// Ends our line in a YAML file.
const YAML_MARK: &str = " # piecework";

#[derive(Clone)]
pub enum Edit {
    /// Keys that the user has added to the value stay. `None` takes it all out.
    Set(Vec<String>, Option<Value>),
    /// Our item in the list at that path, which is the one that holds the sign. `None` takes it out.
    Item {
        at: Vec<String>,
        sign: String,
        value: Option<Value>,
    },
    Whole(Option<String>),
}

impl Edit {
    pub fn reversed(&self) -> Self {
        match self.clone() {
            Self::Set(at, _) => Self::Set(at, None),
            Self::Item { at, sign, .. } => Self::Item { at, sign, value: None },
            Self::Whole(_) => Self::Whole(None),
        }
    }

    /// `None` stands for no file. The error says why `text` cannot be read.
    pub fn apply(&self, name: &str, text: Option<&str>) -> Result<Option<String>, String> {
        let is_removal = matches!(self, Self::Set(_, None) | Self::Item { value: None, .. });
        let original = text.unwrap_or_default();
        let (bom, body) = original.split_at(if original.starts_with('\u{feff}') { 3 } else { 0 });
        // The TOML library cannot keep line ends that are mixed.
        let has_crlf = body.contains("\r\n")
            && (name.ends_with(".toml") || body.matches("\r\n").count() == body.matches('\n').count());
        let body = if has_crlf { body.replace("\r\n", "\n") } else { body.to_owned() };

        let changed = match self {
            Self::Whole(whole) => return Ok(whole.clone()),
            _ if is_removal && text.is_none() => return Ok(None),
            Self::Set(at, value) if name.ends_with(".toml") => toml(&body, at, value.as_ref())?,
            Self::Item { value, .. } if name.ends_with(".yml") => yaml(&body, value.as_ref())?,
            _ => json(&body, self, is_removal)?,
        };
        Ok(Some(format!("{bom}{}", if has_crlf { changed.replace('\n', "\r\n") } else { changed })))
    }
}

fn json(text: &str, edit: &Edit, is_removal: bool) -> Result<String, String> {
    let strict = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    let root = CstRootNode::parse(text, &strict).map_err(|error| error.to_string())?;
    change_json(&root.object_value_or_create().ok_or("it is no JSON object")?, edit, 0, is_removal)?;
    Ok(root.to_string())
}

/// A table that a removal has left empty goes too.
fn change_json(object: &CstObject, edit: &Edit, depth: usize, is_removal: bool) -> Result<(), String> {
    let (Edit::Set(at, value) | Edit::Item { at, value, .. }) = edit else { return Ok(()) };
    let key = &at[depth];
    let present = object.get(key);
    if is_removal && present.is_none() {
        return Ok(());
    }

    let is_left_empty = if depth + 1 < at.len() {
        let inner = object.object_value_or_create(key).ok_or_else(|| format!("`{key}` is no object"))?;
        let had_any = !inner.properties().is_empty();
        change_json(&inner, edit, depth + 1, is_removal)?;
        had_any && inner.properties().is_empty()
    } else if let Edit::Item { sign, .. } = edit {
        let list = object.array_value_or_create(key).ok_or_else(|| format!("`{key}` is no list"))?;
        let had_any = !list.elements().is_empty();
        change_item(&list, sign, value.as_ref());
        had_any && list.elements().is_empty()
    } else if let Some(value) = value {
        set_property(object, key, value);
        false
    } else {
        true
    };
    if is_left_empty && let Some(present) = present {
        present.remove();
    }
    Ok(())
}

/// Ours keeps its place, by which Codex knows a hook.
fn change_item(list: &CstArray, sign: &str, value: Option<&Value>) {
    let ours = list.elements().into_iter().find(|item| item.to_string().contains(sign));
    if ours.as_ref().and_then(|item| item.to_serde_value()).as_ref() == value {
        return;
    }
    let place = ours.as_ref().and_then(|item| item.element_index()).unwrap_or(list.elements().len());
    if let Some(ours) = ours {
        ours.remove();
    }
    if let Some(value) = value {
        list.insert(place, input(value));
    }
}

fn set_property(object: &CstObject, key: &str, value: &Value) {
    let Some(present) = object.get(key) else {
        object.append(key, input(value));
        return;
    };
    let old = present.to_serde_value();
    let new = over(old.as_ref(), value);
    if old.as_ref() != Some(&new) {
        present.set_value(input(&new));
    }
}

fn over(present: Option<&Value>, ours: &Value) -> Value {
    let mut value = present.cloned().unwrap_or_default();
    crate::model::merge(&mut value, ours);
    value
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

/// `value` is a table.
fn toml(text: &str, at: &[String], value: Option<&Value>) -> Result<String, String> {
    let mut document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| error.message().to_owned())?;
    let whole: Value = toml::from_str(text).map_err(|error| error.message().to_owned())?;
    let present = at.iter().try_fold(&whole, |table, key| table.get(key));
    let value = value.map(|value| over(present, value));
    if present == value.as_ref() {
        return Ok(text.to_owned());
    }

    let (last, above) = at.split_last().expect("a path has a key");
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in above {
        let mut unwritten = Table::new();
        unwritten.set_implicit(true);
        table = table
            .entry(key)
            .or_insert(Item::Table(unwritten))
            .as_table_like_mut()
            .ok_or(format!("`{key}` is no table"))?;
    }
    match value.map(|value| toml_edit::ser::to_document(&value).map_err(|error| error.to_string())).transpose()? {
        Some(ours) => table.insert(last, Item::Table(ours.into_table().into_iter().collect())),
        None => table.remove(last),
    };
    Ok(document.to_string())
}

/// Our item in a list that is the whole file, as one line.
fn yaml(text: &str, value: Option<&Value>) -> Result<String, String> {
    check_list(text)?;
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    let ours = lines.iter().position(|line| line.trim_end().ends_with(YAML_MARK));
    if let Some(place) = ours {
        lines.remove(place);
    }
    let Some(value) = value else { return Ok(lines.concat()) };
    let item = value.to_string().replace("\"!!js ", "!!js \"");

    let is_content =
        |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#') && line.trim() != "---";
    let first = lines.iter().position(is_content).unwrap_or(lines.len());
    let opening = lines.get(first).copied().unwrap_or_default();
    let (indent, opening) = opening.split_at(opening.len() - opening.trim_start().len());
    let changed = if let Some(rest) = opening.strip_prefix('[') {
        let before = lines[..first].concat();
        let after = rest.trim_start_matches('\n').to_owned() + &lines[first + 1..].concat();
        format!("{before}{indent}[\n  {item},{YAML_MARK}\n{after}")
    } else {
        let (before, after) = lines.split_at(ours.unwrap_or(lines.len()));
        let line_end = if before.last().is_none_or(|line| line.ends_with('\n')) { "" } else { "\n" };
        format!("{}{line_end}{indent}- {item}{YAML_MARK}\n{}", before.concat(), after.concat())
    };
    check_list(&changed)?;
    Ok(changed)
}

fn check_list(text: &str) -> Result<(), String> {
    match YamlLoader::load_from_str(text).map_err(|error| error.to_string())?[..] {
        [] | [Yaml::Array(_)] => Ok(()),
        _ => Err("it is no list".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::fuzz::mangled;

    fn path(keys: &[&str]) -> Vec<String> {
        keys.iter().map(|key| (*key).to_owned()).collect()
    }

    #[test]
    fn our_yaml_line_is_found_without_its_line_end() {
        assert_eq!(yaml("- a\n- 1 # piecework", Some(&json!(2))).unwrap(), "- a\n- 2 # piecework\n");
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn any_file_is_refused_or_gets_our_entry((name, text) in prop_oneof![
            (Just("a.json"), mangled(&["{\n  // 函\n  \"servers\": {\"a\": [1]}\n}\n"])),
            (Just("a.toml"), mangled(&["a = 1 # 函\n[servers.a]\nb = 'c'\n"])),
            (Just("a.yml"), mangled(&["# 函\n- id: a\n  on: [1]\n"])),
        ]) {
            let value = Some(json!({"run": "ours"}));
            let edit = match name {
                "a.yml" => Edit::Item { at: Vec::new(), sign: "ours".into(), value },
                _ => Edit::Set(path(&["servers", "piecework"]), value),
            };
            if let Ok(changed) = edit.apply(name, Some(&text)) {
                prop_assert!(changed.as_ref().unwrap().contains("ours"));
                prop_assert!(edit.apply(name, changed.as_deref()).is_ok(), "{changed:?}");
            }
        }

        #[test]
        fn an_edit_keeps_the_rest_can_be_repeated_and_can_be_reversed(
            kind in 0..5usize, word in "[a-z函]{1,6}", indent in "( {2}| {4}|\t)", has_bom: bool, has_crlf: bool,
        ) {
            let set = Edit::Set(path(&["servers", "piecework"]), Some(json!({"command": "/a \"b\"/piecework", "args": ["mcp"]})));
            let item = |at| Edit::Item { at: path(at), sign: "piecework".into(), value: Some(json!({"run": "piecework hook"})) };
            let (name, edit, text) = [
                ("a.json", set.clone(), format!("{{\n{indent}// {word}\n{indent}\"servers\": {{\n{indent}{indent}\"{word}\": 1.50\n{indent}}}\n}}\n")),
                ("a.json", item(&["hooks", "Stop"]), format!("{{\n{indent}/* {word} */ \"a\": [1,2]\n}}\n")),
                ("a.toml", set, format!("# {word}\nmodel   = 'x' # why\n\n[servers.other]\ncommand = \"{word}\"\n")),
                ("a.yml", item(&[]), format!("# {word}\n- id: a\n  on: !!js process.env.A\n")),
                ("a.yml", item(&[]), format!("[\n  {{\"id\": \"{word}\"}}\n]\n")),
            ][kind].clone();
            let text = format!("{}{}", if has_bom { "\u{feff}" } else { "" }, if has_crlf { text.replace('\n', "\r\n") } else { text });
            let changed = edit.apply(name, Some(&text)).unwrap().unwrap();
            prop_assert!(changed.contains("piecework") && changed.contains(&word));
            prop_assert_eq!(edit.apply(name, Some(&changed)).unwrap().unwrap(), &*changed);
            prop_assert_eq!(edit.reversed().apply(name, Some(&changed)).unwrap().unwrap(), text);
        }
    }
}
