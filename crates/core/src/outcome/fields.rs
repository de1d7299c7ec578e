//! The parts of an answer that rules look at. Each is worked out at most once, and only if asked for.

use std::{borrow::Cow, cell::OnceCell};

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::{HttpAnswer, body};

const MESSAGE_IDS: &[&str] =
    &["/message_id", "/data/message_id", "/data/jobId", "/jobId", "/id", "/key/id"];
const CODES: &[&str] = &["/errors/0/code", "/error/code", "/code"];
const MESSAGES: &[&str] =
    &["/errors/0/message", "/errors/0/messages", "/error/message", "/message", "/error"];

pub(super) struct AnswerFields<'a> {
    pub answer: HttpAnswer<'a>,
    code_pointer: Option<&'a str>,
    json: OnceCell<Value>,
}

impl<'a> AnswerFields<'a> {
    pub fn new(answer: HttpAnswer<'a>, code_pointer: Option<&'a str>) -> Self {
        Self { answer, code_pointer, json: OnceCell::new() }
    }

    pub fn json(&self) -> &Value {
        self.json.get_or_init(|| body::parse(self.answer.body))
    }

    /// The provider's error code, if it is safe to keep.
    pub fn code(&self) -> Option<Cow<'_, str>> {
        find(self.json(), self.code_pointer, CODES).filter(|code| is_safe(code))
    }

    /// The provider's words for the error.
    pub fn message(&self) -> Option<Cow<'_, str>> {
        find(self.json(), None, MESSAGES)
    }

    pub fn message_id(&self, pointer: Option<&str>) -> String {
        let id = find(self.json(), pointer, MESSAGE_IDS);
        let id = id.filter(|id| id.len() <= 256 && id.bytes().all(|byte| byte.is_ascii_graphic()));
        id.unwrap_or_default().into()
    }

    /// The value at a pointer. A list or an object is given as its JSON, and null as nothing.
    pub fn at(&self, pointer: &str) -> Option<Cow<'_, str>> {
        let value = self.json().pointer(pointer).filter(|value| !value.is_null())?;
        Some(plain(value).unwrap_or_else(|| value.to_string().into()))
    }
}

/// Whether a code is one short word, with too few digits to be a phone number.
pub(super) fn is_safe(code: &str) -> bool {
    (1..=64).contains(&code.len())
        && code.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        && code.bytes().filter(u8::is_ascii_digit).count() <= 6
}

/// The first plain value at the configured pointer or at one of the usual ones.
pub(super) fn find<'a>(
    json: &'a Value,
    configured: Option<&str>,
    usual: &[&str],
) -> Option<Cow<'a, str>> {
    let mut pointers = configured.into_iter().chain(usual.iter().copied());
    pointers.find_map(|pointer| plain(json.pointer(pointer)?))
}

/// A text, a number or a flag as text, since providers write one thing now in this way and now in that.
pub(crate) fn plain(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        // JSON does not tell 1.0 from 1.
        Value::Number(number) if number.is_f64() => Some(number.as_f64()?.to_string().into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

/// Lower-case letters and digits only, without accents, so that `not connected` is found in `NOT_CONNECTED`.
pub(super) fn fold(text: &str) -> String {
    text.nfkd().filter(|sign| sign.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
