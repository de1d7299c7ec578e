//! What the answer to a probe says of a halted account.

use ritmo_proto::Outcome;
use serde_json::Value;

use super::{
    HttpAnswer, Meaning, body,
    fields::{find, fold},
};
use crate::provider::Instance;

const STATES: &[&str] = &["/status", "/state"];
const NOT_CONNECTED: &[&str] = &["notconnected", "disconnected", "offline"];

/// A 2xx looks well unless it clearly says otherwise: a list may be paged and a state may be new to
/// us, and the trial send that follows will tell.
pub fn of_probe(instance: &Instance, answer: HttpAnswer) -> Meaning {
    let meaning = instance.provider().answers.read(answer);
    match (answer.status, meaning.outcome) {
        // A probe has no message or recipient to be blamed instead.
        (403 | 404, Outcome::Refused) => Meaning { outcome: Outcome::BadAccount, ..meaning },
        // A rule for a 2xx that lacks what a send's would hold fits a probe's too.
        (200..300, Outcome::Throttled | Outcome::BadToken | Outcome::BadAccount) => meaning,
        (200..300, _) if is_not_connected(instance, &body::parse(answer.body)) == Some(true) => {
            Meaning::new(Outcome::BadAccount, "not_connected")
        }
        (200..300, _) => Meaning::new(Outcome::Sent, ""),
        _ => meaning,
    }
}

fn is_not_connected(instance: &Instance, json: &Value) -> Option<bool> {
    let probe = instance.provider().probe.as_ref()?;
    let is_ours = |one: &&Value| find(one, None, &["/id"]).is_some_and(|id| id == instance.id());
    let described = match json.get("data").unwrap_or(json) {
        Value::Array(all) => all.iter().find(is_ours)?,
        one => one,
    };
    let pointer = probe.state.as_deref();
    let state = find(json, pointer, &[]).or_else(|| find(described, pointer, STATES))?;
    let listed = probe.not_connected.iter().any(|word| word.eq_ignore_ascii_case(&state));
    Some(listed || NOT_CONNECTED.contains(&fold(&state).as_str()))
}
