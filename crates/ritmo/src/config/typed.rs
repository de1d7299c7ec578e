//! Turns the tree of settings into types, with errors that never repeat a value.
//!
//! The `config` crate's own deserializer quotes the value in an error, which may be a secret. It
//! also rounds `1.5` to a count and cannot read a list from a variable.

use std::fmt::Display;

use config::{Value, ValueKind};
use ritmo_core::Invalid;
use serde::de::{
    self, DeserializeOwned, Deserializer, Error as _, Expected, IntoDeserializer, Unexpected,
    Visitor,
    value::{MapDeserializer, SeqDeserializer},
};

pub fn read<T: DeserializeOwned>(tree: Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(ConfigNode(tree.kind)).map_err(|error| {
        let key = error.path().to_string();
        match error.into_inner() {
            Fault::Missing(field) => Invalid::new(field, "is missing").within(&key),
            fault => Invalid::new(key, fault.to_string()),
        }
    })
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0} is missing")]
    Missing(&'static str),
    #[error("{0}")]
    Other(String),
}

impl de::Error for Fault {
    fn custom<T: Display>(problem: T) -> Self {
        Self::Other(problem.to_string())
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        let plain = match expected.as_str() {
            "a sequence" => "a list",
            "a string" | "path string" => "text in quotes",
            "a boolean" => "true or false",
            "a duration" => r#"a duration with its unit, such as "30s" or "7d""#,
            "u16" => "a whole number from 0 to 65535",
            "u32" => "a whole number from 0 to 4294967295",
            "u64" | "usize" => "a whole number",
            other if other == "a map" || other.starts_with("struct ") => "a table of keys",
            other => other,
        };
        Self::Other(format!("must be {plain}"))
    }

    fn invalid_value(value: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(value, expected)
    }

    fn unknown_variant(_: &str, words: &'static [&'static str]) -> Self {
        Self::Other(format!("must be one of {}", words.join(", ")))
    }

    fn unknown_field(_: &str, keys: &'static [&'static str]) -> Self {
        Self::Other(format!("is not a known key; the keys here are {}", keys.join(", ")))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }
}

/// Every variable is text, and becomes a number, a flag or a list only where one is asked for.
/// So an instance such as `00123` stays as it was written.
struct ConfigNode(ValueKind);

macro_rules! parsed_from_text {
    ($($method:ident $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            match &self.0 {
                ValueKind::String(text) if let Ok(value) = text.trim().to_lowercase().parse() => {
                    visitor.$visit(value)
                }
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for ConfigNode {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.0 {
            ValueKind::String(text) => visitor.visit_string(text),
            ValueKind::Boolean(flag) => visitor.visit_bool(flag),
            ValueKind::I64(number) => visitor.visit_i64(number),
            ValueKind::Array(items) => {
                let items = items.into_iter().map(|item| ConfigNode(item.kind));
                visitor.visit_seq(SeqDeserializer::new(items))
            }
            ValueKind::Table(table) => {
                // In order, so that the same config always gives the same first fault.
                let mut entries = Vec::from_iter(table);
                entries.sort_by(|(one, _), (other, _)| one.cmp(other));
                let entries = entries.into_iter().map(|(key, value)| (key, ConfigNode(value.kind)));
                visitor.visit_map(MapDeserializer::new(entries))
            }
            _ => Err(Fault::invalid_type(Unexpected::Unit, &visitor)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let ValueKind::String(text) = &self.0 else { return self.deserialize_any(visitor) };
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        visitor.visit_seq(SeqDeserializer::new(items.map(|item| ConfigNode(item.into()))))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.0 {
            // serde would fill the fields from a list, in order.
            ValueKind::Array(_) => Err(Fault::invalid_type(Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        words: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.0 {
            ValueKind::String(word) => visitor.visit_enum(word.to_lowercase().into_deserializer()),
            _ => Err(Fault::unknown_variant("", words)),
        }
    }

    parsed_from_text!(
        deserialize_bool visit_bool, deserialize_u16 visit_u64, deserialize_u32 visit_u64,
        deserialize_u64 visit_u64
    );

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct
        tuple tuple_struct map identifier ignored_any
    }
}

impl IntoDeserializer<'_, Fault> for ConfigNode {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
