//! The lists of values in a rule.

use std::{fmt, ops::RangeInclusive};

use serde::{Deserialize, Deserializer, de};

/// Texts, whole numbers or flags, all as text, since APIs write one code as `1` and as `"1"`. One
/// value needs no brackets, and is never split at its commas as config's other lists are.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Literals(pub Vec<String>);

impl Literals {
    /// The one that is this value, in any ASCII letter case.
    pub(crate) fn find(&self, value: &str) -> Option<&str> {
        self.0.iter().map(|it| it.trim()).find(|listed| listed.eq_ignore_ascii_case(value.trim()))
    }
}

impl<'de> Deserialize<'de> for Literals {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LiteralsVisitor).map(Self)
    }
}

struct LiteralsVisitor;

impl<'de> de::Visitor<'de> for LiteralsVisitor {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text in quotes, a whole number, true or false, or a list of these")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(vec![text.into()])
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(vec![number.to_string()])
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(vec![number.to_string()])
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Self::Value, E> {
        Ok(vec![flag.to_string()])
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut all = Vec::new();
        while let Some(Literals(values)) = items.next_element()? {
            all.extend(values);
        }
        Ok(all)
    }
}

/// Statuses, and classes such as `4xx`. None at all means any.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "Literals")]
pub struct Statuses(pub Vec<RangeInclusive<u16>>);

impl TryFrom<Literals> for Statuses {
    type Error = &'static str;

    fn try_from(Literals(all): Literals) -> Result<Self, Self::Error> {
        let range = |text: &String| {
            let text = text.trim().to_ascii_lowercase();
            match text.strip_suffix("xx").map(str::parse::<u16>) {
                Some(Ok(class @ 2..=5)) => Some(100 * class..=100 * class + 99),
                _ => text.parse().ok().filter(|one| (200..600).contains(one)).map(|one| one..=one),
            }
        };
        let ranges = all.iter().map(range).collect::<Option<_>>();
        ranges.map(Self).ok_or(r#"takes statuses from 200 to 599, and classes such as "4xx""#)
    }
}
