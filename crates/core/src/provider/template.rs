//! JSON bodies with placeholders.
//!
//! A placeholder is a whole JSON string, such as `"{text}"`. Values are put into the parsed tree,
//! so a user's text is never read as JSON or as another placeholder.

use serde_json::{Map, Value};

use crate::Invalid;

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

    /// A key whose placeholder has an empty value is left out.
    pub fn fill(&self, values: &[(&str, &str)]) -> Value {
        fill(&self.0, values).unwrap_or_default()
    }

    /// Lays `extra` over a filled body, except where this names the recipient or the instance.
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
            Value::Object(fields.iter().filter_map(filled).collect())
        }
        _ => template.clone(),
    })
}

fn merge(template: &Value, body: &mut Value, extra: Map<String, Value>) {
    let Value::Object(body) = body else { return };
    for (key, value) in extra {
        // Some servers match keys in any letter case.
        let addresses = template.as_object().into_iter().flatten().any(|(known, field)| {
            known.eq_ignore_ascii_case(&key)
                && any_text(field, &|text| matches!(text, "{to}" | "{instance}"))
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
