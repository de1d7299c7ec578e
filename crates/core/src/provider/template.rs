//! JSON bodies with placeholders.
//!
//! A placeholder is a whole JSON string, such as `"{text}"`. Values are put into the parsed tree,
//! so a user's text is never read as JSON or as another placeholder.

use serde_json::{Map, Value};

use crate::Invalid;

/// The placeholders whose keys `extra_json` cannot set.
const KEPT: [&str; 4] = ["{to}", "{to_id}", "{instance}", "{reference}"];

#[derive(Debug, Clone)]
pub(super) struct Template(Value);

impl Template {
    pub fn new(field: &str, json: &str, placeholders: &[&str]) -> Result<Self, Invalid> {
        let object: Map<String, Value> = serde_json::from_str(json)
            .map_err(|error| Invalid::new(field, format!("must be a JSON object: {error}")))?;
        let root = Value::Object(object);
        if any_text(&root, &|text| text.contains('{') && !placeholders.contains(&text)) {
            let known = placeholders.join(", ");
            return Err(Invalid::new(
                field,
                format!("takes only these, as whole strings: {known}"),
            ));
        }
        Ok(Self(root))
    }

    pub fn holds(&self, placeholder: &str) -> bool {
        any_text(&self.0, &|text| text == placeholder)
    }

    /// What a body of this shape has in a placeholder's place.
    pub fn find(&self, body: &Value, placeholder: &str) -> Option<String> {
        find(&self.0, body, placeholder)
    }

    /// A key whose placeholder has an empty value is left out, and so is an object that this empties.
    pub fn fill(&self, values: &[(&str, &str)]) -> Value {
        fill(&self.0, values).unwrap_or_default()
    }

    /// Lays `extra` over a filled body, except where this says who sends which job to whom.
    pub fn merge(&self, body: &mut Value, extra: Map<String, Value>) {
        merge(&self.0, body, extra);
    }
}

fn any_text(value: &Value, test: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => test(text),
        Value::Array(items) => items.iter().any(|item| any_text(item, test)),
        Value::Object(fields) => fields.values().any(|field| any_text(field, test)),
        _ => false,
    }
}

fn find(template: &Value, body: &Value, placeholder: &str) -> Option<String> {
    match (template, body) {
        (Value::String(text), Value::String(value)) if text == placeholder => Some(value.clone()),
        (Value::String(text), Value::Number(id)) if text == placeholder => Some(id.to_string()),
        (Value::Array(items), Value::Array(values)) => {
            items.iter().zip(values).find_map(|(item, value)| find(item, value, placeholder))
        }
        (Value::Object(fields), _) => {
            fields.iter().find_map(|(key, field)| find(field, body.get(key)?, placeholder))
        }
        _ => None,
    }
}

fn fill(template: &Value, values: &[(&str, &str)]) -> Option<Value> {
    Some(match template {
        Value::String(text) => match values.iter().find(|(placeholder, _)| placeholder == text) {
            Some((_, "")) => return None,
            Some((_, value)) => (*value).into(),
            None => template.clone(),
        },
        Value::Array(items) => items.iter().filter_map(|item| fill(item, values)).collect(),
        Value::Object(fields) => {
            let filled = |(key, field): (&String, _)| Some((key.clone(), fill(field, values)?));
            let filled = Map::from_iter(fields.iter().filter_map(filled));
            (fields.is_empty() || !filled.is_empty()).then_some(Value::Object(filled))?
        }
        _ => template.clone(),
    })
}

fn merge(template: &Value, body: &mut Value, extra: Map<String, Value>) {
    let Value::Object(body) = body else { return };
    for (key, value) in extra {
        // Some servers match keys in any letter case.
        let addresses = template.as_object().into_iter().flatten().any(|(known, field)| {
            known.eq_ignore_ascii_case(&key) && any_text(field, &|text| KEPT.contains(&text))
        });
        match (body.get_mut(&key), value) {
            (Some(inner @ Value::Object(_)), Value::Object(extra)) => {
                merge(&template[&key], inner, extra);
            }
            _ if addresses => {}
            (_, value) => drop(body.insert(key, value)),
        }
    }
}
