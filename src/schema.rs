//! JSON Schemas: made from our types, and held against values.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::output::clip;

const MOST_MISFITS: usize = 10;

/// With no `$ref`, which some providers cannot follow.
pub fn of<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::default();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Nothing is ever fetched or read for a `$ref`.
pub fn compile(schema: &Value) -> Result<jsonschema::Validator, String> {
    jsonschema::validator_for(schema).map_err(|error| clip(&error.to_string(), 300))
}

/// The error says where `value` does not fit, in words for whoever wrote it.
pub fn check(schema: &Value, value: &Value) -> Result<(), String> {
    let validator = compile(schema)?;
    let mut misfits = Vec::new();
    for error in validator.iter_errors(value).take(MOST_MISFITS) {
        let place = error.instance_path().to_string();
        let shown = clip(&error.instance().to_string(), 60);
        let problem = clip(&error.masked_with(shown).to_string(), 300);
        misfits.push(if place.is_empty() { problem } else { format!("at {place}: {problem}") });
    }
    if misfits.is_empty() { Ok(()) } else { Err(misfits.join("; ")) }
}

/// A schema in the part of JSON Schema that providers enforce. `None` for one that leaves a value's shape open.
pub fn closed(schema: &Value) -> Option<Value> {
    narrowed(schema, false)
}

/// The same with every property required. `None` also where an optional one may not be null.
pub fn strict(schema: &Value) -> Option<Value> {
    narrowed(schema, true)
}

fn narrowed(schema: &Value, requires_all: bool) -> Option<Value> {
    let closed = |schema| narrowed(schema, requires_all);
    let mut kept = json!({});
    for (key, value) in schema.as_object()? {
        match key.as_str() {
            "type" | "enum" | "const" | "required" | "description" => kept[key] = value.clone(),
            "items" => kept[key] = closed(value)?,
            "anyOf" | "oneOf" => kept["anyOf"] = value.as_array()?.iter().map(closed).collect::<Option<_>>()?,
            "properties" => {
                let properties = value.as_object()?.iter().map(|(name, schema)| Some((name, closed(schema)?)));
                kept[key] = properties.collect::<Option<_>>()?;
                kept["additionalProperties"] = json!(false);
            }
            _ => {}
        }
    }
    if let Some(properties) = schema["properties"].as_object().filter(|_| requires_all) {
        let is_required =
            |name: &String| schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name));
        if !properties.iter().all(|(name, schema)| is_required(name) || check(schema, &Value::Null).is_ok()) {
            return None;
        }
        kept["required"] = properties.keys().cloned().collect();
    }
    let has_shape = ["type", "enum", "const", "anyOf"].iter().any(|key| kept.get(key).is_some());
    let is_open_object = kept["type"].to_string().contains("object") && kept["properties"].is_null();
    (has_shape && !is_open_object).then_some(kept)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    #[test]
    fn a_strict_schema_makes_no_model_invent_an_optional_value() {
        let with = |kind: Value| strict(&json!({"type": "object", "properties": {"note": {"type": kind}}}));
        assert_eq!(with(json!("string")), None);
        assert_eq!(with(json!(["string", "null"])).unwrap()["required"], json!(["note"]));
    }

    const SAMPLE: &str = r#"{"type": "object", "required": ["tags"], "properties": {
        "tags": {"type": "array", "items": {"oneOf": [{"const": "名"}, {"type": "integer", "minimum": 3}]}},
        "note": {"type": ["string", "null"], "description": "Anything else that the reader should know"}}}"#;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_closed_schema_is_closed_already(text in mangled(&[SAMPLE])) {
            let schema = serde_json::from_str(&text).unwrap_or_default();
            for once in [closed(&schema), strict(&schema)].into_iter().flatten() {
                prop_assert_eq!(closed(&once), Some(once));
            }
        }
    }
}
