//! One test of an answer: its status, and one of its values.

use std::borrow::Cow;

use http::HeaderName;
use serde::Deserialize;

use super::{
    Literals, Statuses,
    fields::{AnswerFields, fold},
};
use crate::{
    Invalid, headers,
    provider::{check_pointer, header_name},
};

/// The keys of a rule that test an answer, and each entry of its `also` and `unless`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConditionConfig {
    pub status: Statuses,
    pub pointer: Option<String>,
    pub header: Option<String>,
    pub field: Option<AnswerField>,
    pub equals: Option<Literals>,
    pub contains: Option<Literals>,
    pub starts_with: Option<Literals>,
}

/// A part of an answer that Ritmo finds by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnswerField {
    Code,
    Message,
    /// A well-formed `Retry-After`.
    RetryAfter,
}

#[derive(Debug, Clone)]
enum Subject {
    Pointer(String),
    Header(HeaderName),
    Field(AnswerField),
    Body,
}

#[derive(Debug, Clone)]
enum Comparison {
    IsThere,
    Equals(Literals),
    Contains(Vec<String>),
    StartsWith(Vec<String>),
}

#[derive(Debug, Clone)]
pub(super) struct Condition {
    statuses: Statuses,
    value: Option<(Subject, Comparison)>,
}

impl Condition {
    pub fn new(config: ConditionConfig) -> Result<Self, Invalid> {
        check_pointer("pointer", &config.pointer)?;
        let subject = match (config.pointer, config.header, config.field) {
            (None, None, None) => None,
            (Some(pointer), None, None) => Some(Subject::Pointer(pointer)),
            (None, Some(name), None) => Some(Subject::Header(header_name("header", &name)?)),
            (None, None, Some(field)) => Some(Subject::Field(field)),
            _ => return Err(only_one("pointer", "pointer, header and field")),
        };
        let comparison = match (config.equals, config.contains, config.starts_with) {
            (None, None, None) => None,
            (Some(values), None, None) => Some(Comparison::Equals(listed("equals", values)?)),
            (None, Some(values), None) => Some(Comparison::Contains(phrases("contains", values)?)),
            (None, None, Some(values)) => {
                Some(Comparison::StartsWith(phrases("starts_with", values)?))
            }
            _ => return Err(only_one("equals", "equals, contains and starts_with")),
        };
        let value = (subject.is_some() || comparison.is_some())
            .then(|| (subject.unwrap_or(Subject::Body), comparison.unwrap_or(Comparison::IsThere)));
        if value.is_none() && config.status.0.is_empty() {
            return Err(Invalid::new("status", "is missing, and nothing else is tested"));
        }
        Ok(Self { statuses: config.status, value })
    }

    pub fn takes(&self, status: u16) -> bool {
        self.statuses.0.is_empty() || self.statuses.0.iter().any(|range| range.contains(&status))
    }

    pub fn is_of_status_alone(&self) -> bool {
        self.value.is_none()
    }

    pub fn is_of_free_text(&self) -> bool {
        matches!(self.value, Some((Subject::Field(AnswerField::Message) | Subject::Body, _)))
    }

    pub fn reads_body(&self) -> bool {
        self.value.as_ref().is_some_and(|(subject, _)| {
            !matches!(subject, Subject::Header(_) | Subject::Field(AnswerField::RetryAfter))
        })
    }

    pub fn holds(&self, fields: &AnswerFields) -> bool {
        self.takes(fields.answer.status)
            && self.value.as_ref().is_none_or(|(subject, comparison)| {
                subject.of(fields).is_some_and(|value| comparison.holds(&value))
            })
    }

    /// The listed value that the answer has. It comes from config, so it is no text of a provider's.
    pub fn equalled(&self, fields: &AnswerFields) -> Option<&str> {
        let Some((subject, Comparison::Equals(values))) = &self.value else { return None };
        values.find(&subject.of(fields)?)
    }
}

impl Subject {
    fn of<'a>(&self, fields: &'a AnswerFields) -> Option<Cow<'a, str>> {
        let answer = fields.answer;
        let header = |name| Some(String::from_utf8_lossy(answer.headers.get(name)?.as_bytes()));
        match self {
            Self::Pointer(pointer) => fields.at(pointer),
            Self::Header(name) => header(name.as_str()),
            Self::Field(AnswerField::Code) => fields.code(),
            Self::Field(AnswerField::Message) => fields.message(),
            Self::Field(AnswerField::RetryAfter) => {
                header("retry-after").filter(|_| headers::has_retry_after(answer.headers))
            }
            // JSON may write any character as an escape.
            Self::Body => fields.at("").or_else(|| Some(String::from_utf8_lossy(answer.body))),
        }
    }
}

impl Comparison {
    fn holds(&self, value: &str) -> bool {
        let any = |phrases: &[String], test: fn(&str, &str) -> bool| {
            let folded = fold(value);
            phrases.iter().any(|phrase| test(&folded, phrase))
        };
        match self {
            Self::IsThere => true,
            Self::Equals(values) => values.find(value).is_some(),
            Self::Contains(phrases) => any(phrases, |text, phrase| text.contains(phrase)),
            Self::StartsWith(phrases) => any(phrases, |text, phrase| text.starts_with(phrase)),
        }
    }
}

fn listed(key: &str, all: Literals) -> Result<Literals, Invalid> {
    if all.0.is_empty() {
        return Err(Invalid::new(key, "needs at least one value"));
    }
    Ok(all)
}

fn phrases(key: &str, all: Literals) -> Result<Vec<String>, Invalid> {
    let folded = Vec::from_iter(listed(key, all)?.0.iter().map(|phrase| fold(phrase)));
    // An empty phrase is in every text.
    if folded.iter().any(String::is_empty) {
        return Err(Invalid::new(key, "needs a letter or a digit in each phrase"));
    }
    Ok(folded)
}

fn only_one(key: &str, keys: &str) -> Invalid {
    Invalid::new(key, format!("only one of {keys} can be given; put a second test in `also`"))
}
