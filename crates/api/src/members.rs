//! Finds a member that a JSON object has twice. Parsers keep one of the two, and not all the same one.

use std::{collections::HashSet, fmt};

use ritmo_core::Invalid;
use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};

/// `json` must be well-formed.
pub fn refuse_repeats(json: &[u8]) -> Result<(), Invalid> {
    let read = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json));
    read.map(|Distinct| ()).map_err(|at| Invalid::new(at.path().to_string(), "is given twice"))
}

/// Any value in which no object repeats a name.
struct Distinct;

/// The value of a repeated name. It fails, so that the error's path ends in that name.
enum Repeat {}

impl<'de> Deserialize<'de> for Distinct {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl<'de> Deserialize<'de> for Repeat {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Distinct)?;
        Err(D::Error::custom("a repeat"))
    }
}

macro_rules! scalars {
    ($($visit:ident($($kind:ty)?)),*) => {$(
        fn $visit<E: Error>(self $(, _: $kind)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Distinct {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_unit(), visit_bool(bool), visit_str(&str));
    scalars!(visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        while list.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self, A::Error> {
        let mut names = HashSet::new();
        while let Some(name) = object.next_key::<String>()? {
            if !names.insert(name) {
                return object.next_value::<Repeat>().map(|never| match never {});
            }
            object.next_value::<Self>()?;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_is_named_at_any_depth_and_in_any_spelling() {
        let field = |json: &str| refuse_repeats(json.as_bytes()).err().map(|it| it.field);
        assert_eq!(field(r#"{"a": {"a": [1, -1, 0.5, null, true]}, "b": [{"a": ""}]}"#), None);
        assert_eq!(field(r#"{"to": "1", "t\u006f": "2"}"#).unwrap(), "to");
        assert_eq!(field(r#"{"messages": [{}, {"to": 1, "to": {}}]}"#).unwrap(), "messages[1].to");
    }
}
