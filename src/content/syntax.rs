//! Finds a change that breaks the syntax of a data file, which often no check reads.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{get_extension, is_binary};
use crate::card::is_test_file;
use crate::output::{clip, pattern};

const BROKEN_FIXTURE_WORDS: [&str; 4] = ["invalid", "malformed", "broken", "corrupt"];

type Parser = fn(&str) -> Result<(), String>;

/// `before` is `None` for a new file. A file that did not parse before the change is not held to its format.
pub fn find_syntax_error(path: &str, before: Option<&[u8]>, after: &[u8]) -> Option<String> {
    let (format, parsers) = select_parsers(path)?;
    let decode = |bytes| encoding_rs::UTF_8.decode(bytes).0;
    let parse = match before.filter(|bytes| !bytes.is_empty()).map(decode) {
        Some(old_text) => parsers.iter().find(|parse| parse(&old_text).is_ok())?,
        None if is_test_file(path) || path.ends_with(".lock") || is_binary(after) || after.is_empty() => return None,
        // A new file may have comments, since many tools allow them under names that are not listed.
        None => parsers.get(1).or(parsers.first())?,
    };
    let text = decode(after);
    let error = parse(&text).err()?;
    // A line of its own with a template's tag breaks YAML, and `${NAME}` does not.
    let is_template =
        || pattern!(r"(?m)^\s*(\{\{|\{%|<%)|:\s\{\{").is_match(&text) && (before.is_none() || format == "YAML");
    let is_meant_to_fail =
        || path.split(|character: char| !character.is_alphabetic()).any(|word| BROKEN_FIXTURE_WORDS.contains(&word));
    (!is_template() && !is_meant_to_fail()).then(|| format!("is not valid {format}: {}", clip(&error, 150)))
}

/// The name of the file's format, and its parsers from the strictest on.
fn select_parsers(path: &str) -> Option<(&'static str, &'static [Parser])> {
    Some(match &*get_extension(path) {
        "json" if allows_comments(path) => ("JSON", &[parse_jsonc]),
        "json" | "geojson" | "webmanifest" => ("JSON", &[parse_json, parse_json_with_comments, parse_jsonc]),
        "lock" => ("as a lock file", &[parse_json, parse_toml]),
        "jsonc" => ("JSON", &[parse_jsonc]),
        "jsonl" | "ndjson" => ("JSON Lines", &[parse_json_lines]),
        "ipynb" => ("as a notebook", &[parse_notebook]),
        "toml" => ("TOML", &[parse_toml]),
        "yaml" | "yml" => ("YAML", &[parse_yaml]),
        "xml" | "svg" | "xsd" | "csproj" | "plist" | "xaml" | "resx" => ("XML", &[parse_xml]),
        _ => return None,
    })
}

fn allows_comments(path: &str) -> bool {
    const NAMES: [&str; 7] = ["tsconfig", "jsconfig", ".vscode/", "devcontainer", ".eslintrc", "appsettings", "deno."];
    NAMES.iter().any(|name| path.contains(name))
}

fn parse_json(text: &str) -> Result<(), String> {
    serde_json::from_str::<IgnoredAny>(text).map(drop).map_err(|error| error.to_string())
}

fn parse_json_with_comments(text: &str) -> Result<(), String> {
    parse_extended_json(text, false)
}

fn parse_jsonc(text: &str) -> Result<(), String> {
    parse_extended_json(text, true)
}

fn parse_extended_json(text: &str, allow_trailing_commas: bool) -> Result<(), String> {
    let options = jsonc_parser::ParseOptions {
        allow_trailing_commas,
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        allow_single_quoted_strings: false,
        ..Default::default()
    };
    parse_json(text)
        .or_else(|_| jsonc_parser::parse_to_value(text, &options).map(drop).map_err(|error| error.to_string()))
}

fn parse_json_lines(text: &str) -> Result<(), String> {
    let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines.try_for_each(|(number, line)| parse_json(line).map_err(|_| format!("line {number} is not JSON")))
}

fn parse_notebook(text: &str) -> Result<(), String> {
    let notebook: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let cells = notebook["cells"].as_array().ok_or("it has no list of `cells`")?;
    let is_valid =
        |cell: &Value| cell["cell_type"].is_string() && (cell["source"].is_string() || cell["source"].is_array());
    let invalid_index = cells.iter().position(|cell| !is_valid(cell));
    invalid_index.map_or(Ok(()), |index| Err(format!("cell {} lacks its `cell_type` or its `source`", index + 1)))
}

fn parse_toml(text: &str) -> Result<(), String> {
    toml::de::DeTable::parse(text).map(drop).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        format!("{} at line {}", error.message(), count_lines(text, offset))
    })
}

/// Only events are read, so aliases are not expanded.
fn parse_yaml(text: &str) -> Result<(), String> {
    // The parser wrongly rejects a tab after a key.
    let text = text.replace(":\t", ": ");
    let mut parser = yaml_rust2::parser::Parser::new_from_str(&text);
    while parser.next_token().map_err(|error| error.to_string())?.0 != yaml_rust2::Event::StreamEnd {}
    Ok(())
}

fn parse_xml(text: &str) -> Result<(), String> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    match roxmltree::Document::parse_with_options(text, options) {
        // An external DTD, which is not loaded, can define it.
        Err(roxmltree::Error::UnknownEntityReference(..)) if text.contains("<!DOCTYPE") => Ok(()),
        document => document.map(drop).map_err(|error| error.to_string()),
    }
}

fn count_lines(text: &str, end_offset: usize) -> usize {
    text.bytes().take(end_offset).filter(|byte| *byte == b'\n').count() + 1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    const CASES: [(&str, &str, &str); 9] = [
        ("a.json", "\u{feff}{\"a\": 1}\r\n", "{\"a\": 1,}"),
        ("a.json", "// a comment\n{\"a\": 1,}", "// a comment\n{\"a\": 1 \"b\": 2}"),
        ("a.jsonl", "{}\n\n{}\n", "{}\n{\n"),
        ("a.ipynb", r#"{"cells": [{"cell_type": "code", "source": []}]}"#, r#"{"cells": [{"source": []}]}"#),
        ("a.ipynb", r#"{"cells": []}"#, "print(1)"),
        ("a.toml", "a = 1\n", "a = 1\na = 2\n"),
        ("a.yml", "a: !Ref b\n---\nc: [1]\n", "a: [${A}\nb: ${{ c }}\n"),
        ("a.xml", "<a><b c='1'/></a>", "<a><b></a>"),
        ("a.svg", "<a/>", "<a>"),
    ];

    #[test]
    fn a_file_that_parsed_must_still_parse() {
        for (path, valid, broken) in CASES {
            let find_error =
                |before: &str, after: &str| find_syntax_error(path, Some(before.as_bytes()), after.as_bytes());
            assert!(find_error(valid, broken).is_some(), "{path}: {broken}");
            assert_eq!([find_error(valid, valid), find_error("[{<", broken)], [None, None], "{path}");
        }
    }

    #[test]
    fn a_new_file_must_parse_unless_it_is_a_template_or_test_data() {
        let has_error = |path: &str, text: &str| find_syntax_error(path, None, text.as_bytes()).is_some();
        assert!(has_error("cache_invalidation.json", "{\"a\": 1,}"));
        assert!(!has_error("a.yml", "a:\t1\n"));
        assert!(!has_error("tests/truncated.json", "{\"a\": "));
        assert!(!has_error("chart/service.yaml", "{{- if .Values.a }}\na: [\n"));
        assert_eq!(find_syntax_error("tsconfig.json", Some(b"{}"), b"{/* strict */}"), None);
    }

    #[test]
    fn deep_nesting_is_an_error_and_no_crash() {
        for (path, opening) in
            [("a.json", "["), ("a.jsonc", "["), ("a.ipynb", "["), ("a.yml", "["), ("a.xml", "<a>"), ("a.toml", "a=[")]
        {
            assert!(find_syntax_error(path, None, opening.repeat(200_000).as_bytes()).is_some(), "{path}");
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn an_unchanged_file_has_no_new_error(text in mangled(&[CASES[1].1, CASES[3].1, CASES[6].1, CASES[7].1]), case in prop::sample::select(CASES.to_vec())) {
            prop_assert_eq!(find_syntax_error(case.0, Some(text.as_bytes()), text.as_bytes()), None);
        }
    }
}
