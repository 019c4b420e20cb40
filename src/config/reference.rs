//! JSON Schemas of the config files, for editors and the reference page.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

/// Each table is spelled out in place. Only a price refers to `definitions`, since it may hold another.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(fit_to_toml));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// TOML has no null. The descriptions give the defaults, since Rust's own are not in the form that users write.
fn fit_to_toml(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if let Some(Value::Array(choices)) = keywords.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [Value::Object(only)] = &choices[..] {
            let only = only.clone();
            keywords.shift_remove("anyOf");
            for (keyword, value) in only {
                keywords.entry(keyword).or_insert(value);
            }
        }
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(types)) = keywords.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            keywords["type"] = only.clone();
        }
    }
    keywords.shift_remove("default");
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::tests::SAMPLE;
    use crate::config::{project_schema, schema};
    use crate::schema::check;

    #[test]
    fn the_schemas_take_what_the_config_takes() {
        let sample: Value = toml::from_str(SAMPLE).unwrap();
        assert_eq!(check(&schema(), &sample), Ok(()));
        assert_eq!(check(&project_schema(), &json!({"checks": [], "protect": ["gen/"]})), Ok(()));

        let wrong = [json!({"limit": {}}), json!({"limits": {"timeout": 5}}), json!({"prompts": {"boss": "a.md"}})];
        for config in wrong {
            assert!(check(&schema(), &config).is_err(), "{config}");
        }
        assert!(!schema().to_string().contains("null"));
    }

    #[test]
    fn every_key_has_a_description_of_one_line() {
        let mut pending = vec![schema(), project_schema()];
        while let Some(schema) = pending.pop() {
            for (key, value) in schema["properties"].as_object().into_iter().flatten() {
                let description = value["description"].as_str().unwrap_or_default();
                assert_eq!(description.lines().count(), 1, "{key}");
                // Its keys are the roles.
                if key != "prompts" {
                    pending.push(value.clone());
                }
            }
            pending.extend(["additionalProperties", "items"].iter().filter_map(|key| schema.get(key)).cloned());
            pending.extend(schema["anyOf"].as_array().into_iter().flatten().cloned());
        }
    }
}
