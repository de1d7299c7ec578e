//! What a provider's answer means for a job and its account.
//!
//! A provider's free text is searched for a few phrases and never kept, since it can repeat a
//! number or a message.

use http::HeaderMap;
use ritmo_proto::Outcome;
use serde_json::Value;

use crate::{headers, provider::Instance};

#[cfg(test)]
mod tests;

const MESSAGE_IDS: &[&str] = &["/message_id", "/data/message_id", "/data/jobId", "/jobId", "/id"];
const CODES: &[&str] = &["/errors/0/code", "/error/code", "/code"];
const MESSAGES: &[&str] = &["/errors/0/message", "/error/message", "/message", "/error"];
const STATES: &[&str] = &["/status", "/state"];

// Codes and free text are compared as lower-case letters only.
const SENDERS: &[&str] = &["instance", "session", "device"];
const NOT_CONNECTED: &[&str] = &["notconnected", "disconnected", "offline"];
const PLAN_LIMITS: &[&str] = &["planlimit", "paymentrequired", "subscription"];
const RECIPIENTS: &[&str] = &["recipient", "phone", "number", "jid", "chatid"];
const RECIPIENT_PHRASES: &[&str] =
    &["recipient", "phonenumber", "invalidnumber", "onwhatsapp", "destinat"];
const WRONG_SHAPE: &[&str] = &["required", "missing", "string", "shouldnot", "obrigat"];

/// What the end of an attempt means.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Meaning {
    pub outcome: Outcome,
    /// The provider's error code, or Ritmo's own word. Safe to log.
    pub code: String,
    /// The provider's id for the message, which can hold a number.
    pub message_id: String,
}

impl Meaning {
    pub fn new(outcome: Outcome, code: impl Into<String>) -> Self {
        Self { outcome, code: code.into(), message_id: String::new() }
    }
}

/// Judges the answer to a send. The body may be anything, or cut short.
pub fn of_send(instance: &Instance, status: u16, headers: &HeaderMap, body: &[u8]) -> Meaning {
    let body = serde_json::from_slice(body).unwrap_or_default();
    if !(200..300).contains(&status) {
        return of_error(instance, status, headers, &body);
    }
    let id = find(&body, &instance.config().message_id, MESSAGE_IDS);
    let id = id.filter(|id| id.len() <= 256 && id.bytes().all(|byte| byte.is_ascii_graphic()));
    Meaning { message_id: id.unwrap_or_default(), ..Meaning::new(Outcome::Sent, "") }
}

/// Judges the answer to a probe. A 2xx looks well unless it clearly says otherwise: a list may be
/// paged and a state may be new to us, and the trial send that follows will tell.
pub fn of_probe(instance: &Instance, status: u16, headers: &HeaderMap, body: &[u8]) -> Meaning {
    let body = serde_json::from_slice(body).unwrap_or_default();
    if !(200..300).contains(&status) {
        return of_error(instance, status, headers, &body);
    }
    let not_connected = || {
        let probe = instance.provider().probe.as_ref()?;
        let described = match body.get("data").unwrap_or(&body) {
            Value::Array(all) => all
                .iter()
                .find(|one| find(one, &None, &["/id"]).is_some_and(|id| id == instance.id()))?,
            one => one,
        };
        let state =
            find(&body, &probe.state, &[]).or_else(|| find(described, &probe.state, STATES))?;
        let listed = probe.not_connected.iter().any(|word| word.eq_ignore_ascii_case(&state));
        Some(listed || NOT_CONNECTED.contains(&letters(&state).as_str()))
    };
    match not_connected() {
        Some(true) => Meaning::new(Outcome::BadAccount, "not_connected"),
        _ => Meaning::new(Outcome::Sent, ""),
    }
}

fn of_error(instance: &Instance, status: u16, headers: &HeaderMap, body: &Value) -> Meaning {
    let code = find(body, &instance.config().error_code, CODES).filter(|code| is_safe(code));
    let word = letters(code.as_deref().unwrap_or_default());
    let text = letters(&find(body, &None, MESSAGES).unwrap_or_default());
    let meaning = |outcome| Meaning::new(outcome, code.clone().unwrap_or(format!("http_{status}")));
    if instance.provider().plan.throttles(status, headers::has_retry_after(headers)) {
        return meaning(Outcome::Throttled);
    }
    let about_sender = holds(&word, SENDERS);
    let disconnected = holds(&word, NOT_CONNECTED) && !word.contains("recipient");
    match status {
        300..400 => Meaning::new(Outcome::Unknown, "redirect"),
        401 => meaning(Outcome::BadToken),
        402 | 403 => meaning(Outcome::BadAccount),
        400..500 if disconnected || holds(&word, PLAN_LIMITS) => meaning(Outcome::BadAccount),
        400..500 if about_sender && word.contains("notfound") => meaning(Outcome::BadAccount),
        400..500 if says_not_connected(&text) => Meaning::new(Outcome::BadAccount, "not_connected"),
        400..500 if blames_recipient(&word, &text) => meaning(Outcome::BadRecipient),
        // A 404 that names something else, such as a quoted message, is one job's fault.
        404 if matches!(word.as_str(), "" | "notfound") => meaning(Outcome::BadAccount),
        400..500 => meaning(Outcome::Rejected),
        // The job will be sent again, so only a code that rules out a delivery will do:
        // "disconnected" may have happened midway.
        500..600 if about_sender && word.ends_with("notconnected") => meaning(Outcome::BadAccount),
        _ => meaning(Outcome::Unknown),
    }
}

/// Such failures never halt an account, so a fault that every message would meet must not pass for
/// one: a body of the wrong shape names the recipient's field too.
fn blames_recipient(word: &str, text: &str) -> bool {
    let of_every_message = holds(text, WRONG_SHAPE) || holds(text, NOT_CONNECTED);
    !of_every_message && (holds(word, RECIPIENTS) || holds(text, RECIPIENT_PHRASES))
}

/// Only at the start of the text, which further on may quote the user's own message.
fn says_not_connected(text: &str) -> bool {
    let text = ["the", "whatsapp"].iter().fold(text, |text, word| text.trim_start_matches(word));
    let mut subjects = SENDERS.iter().chain(&["instncia", "phoneis"]);
    subjects.any(|subject| text.starts_with(subject))
        && (holds(text, NOT_CONNECTED) || holds(text, &["desconectada", "noestconectada"]))
}

/// Whether a code is one short word, with too few digits to be a phone number.
fn is_safe(code: &str) -> bool {
    (1..=64).contains(&code.len())
        && code.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        && code.bytes().filter(u8::is_ascii_digit).count() <= 6
}

/// The first plain value at the configured pointer or at one of the usual ones.
fn find(body: &Value, configured: &Option<String>, usual: &[&str]) -> Option<String> {
    let mut pointers = configured.as_deref().into_iter().chain(usual.iter().copied());
    pointers.find_map(|pointer| match body.pointer(pointer)? {
        Value::String(text) => Some(text.clone()),
        plain @ (Value::Number(_) | Value::Bool(_)) => Some(plain.to_string()),
        _ => None,
    })
}

fn letters(text: &str) -> String {
    text.chars()
        .filter(char::is_ascii_alphabetic)
        .map(|letter| letter.to_ascii_lowercase())
        .collect()
}

fn holds(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}
