//! Reads paths, queries and bodies strictly. A fault names its field, and never repeats a value.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use http::{HeaderMap, request::Parts};
use http_body_util::BodyExt;
use ritmo_core::{Invalid, bounds};
use serde::{Deserializer, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::{sync::Semaphore, time::timeout};

use crate::{members, problem::Problem};

pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
/// How long an upload may stall.
pub const SILENCE: Duration = Duration::from_secs(30);
/// The bytes of all the bodies that are being read. No key has been checked by then.
static UPLOADS: Semaphore = Semaphore::const_new(256 << 20);

/// The parameters in a route's path.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, Problem> {
        let read = axum::extract::Path::from_request_parts(head, state).await;
        Ok(Self(read.map_err(|_| Invalid::new("path", "is not percent-encoded UTF-8"))?.0))
    }
}

/// A query string. An empty value is refused, since `batch=$UNSET` would match every batch.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = || form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        if let Some((name, _)) = pairs().find(|(_, value)| value.is_empty()) {
            return Err(Invalid::new(name, "is empty").into());
        }
        Ok(Self(read("query", serde_urlencoded::Deserializer::new(pairs()))?))
    }
}

/// A JSON object, whatever the `Content-Type` says. No body counts as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let bytes = bytes(request.into_body(), bounds::GRPC_BYTES).await?;
        let text: &[u8] = if bytes.is_empty() { b"{}" } else { &bytes };
        let Value::Object(given) = json(text)? else {
            return Err(Invalid::new("body", "must be a JSON object").into());
        };
        members::refuse_repeats(without_mark(text))?;
        Ok(Self(object(given)?))
    }
}

pub fn json(body: &[u8]) -> Result<Value, Invalid> {
    // A syntax error gives a place, and never the text there.
    serde_json::from_slice(without_mark(body))
        .map_err(|error| Invalid::new("body", format!("is not JSON: {error}")))
}

fn without_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// A whole body of up to `most` bytes.
pub async fn bytes(mut body: axum::body::Body, most: usize) -> Result<Vec<u8>, Problem> {
    if hyper::body::Body::size_hint(&body).lower() > most as u64 {
        return Err(Problem::too_large(most));
    }
    let busy = || Problem::unavailable("too many uploads are under way");
    let (mut bytes, mut room) = (Vec::new(), UPLOADS.try_acquire().map_err(|_| busy())?);
    while let Some(frame) = timeout(SILENCE, body.frame()).await.map_err(|_| Problem::stalled())? {
        let frame = frame.map_err(|_| Invalid::new("body", "was cut short"))?;
        let data = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > most {
            return Err(Problem::too_large(most));
        }
        room.merge(UPLOADS.try_acquire_many(data.len() as u32).map_err(|_| busy())?);
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

/// Reads the members of an object. From a list, serde would fill a struct's fields in order.
pub fn object<T: DeserializeOwned>(members: Map<String, Value>) -> Result<T, Invalid> {
    read("body", Value::Object(members))
}

/// Reads `limit`. Without one it gives 0, which leaves the size to the coordinator.
pub fn page_size(limit: Option<u32>) -> Result<u32, Invalid> {
    if limit.is_some_and(|limit| !(1..=bounds::PAGE).contains(&(limit as usize))) {
        return Err(Invalid::new("limit", format!("must be from 1 to {}", bounds::PAGE)));
    }
    Ok(limit.unwrap_or_default())
}

pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>, Invalid> {
    let Some(value) = headers.get(IDEMPOTENCY_KEY) else { return Ok(None) };
    let key = str::from_utf8(value.as_bytes());
    let key = key.map_err(|_| Invalid::new(IDEMPOTENCY_KEY, "is not UTF-8"))?;
    bounds::name(IDEMPOTENCY_KEY, key).map(|()| Some(key))
}

fn read<'de, T: DeserializeOwned>(whole: &str, from: impl Deserializer<'de>) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(from).map_err(|error| {
        let field = error.path().iter().next().map(|_| error.path().to_string());
        let said = error.into_inner().to_string();
        let named = |start| said.strip_prefix(start).map(|name: &str| name.trim_matches('`'));
        match (named("missing field "), named("duplicate field ")) {
            (Some(name), _) => {
                let missing = Invalid::new(name, "is missing");
                field.into_iter().fold(missing, |missing, parent| missing.within(&parent))
            }
            (_, Some(name)) => Invalid::new(name, "is given twice"),
            _ => Invalid::new(field.unwrap_or_else(|| whole.into()), without_the_value(&said)),
        }
    })
}

/// serde quotes what it found, which may be a number or a text, and then says what it expected.
fn without_the_value(said: &str) -> String {
    let expected = said.rsplit_once(", expected ").map(|(_, expected)| expected);
    match expected {
        _ if said.starts_with("unknown field") => match expected {
            Some(known) => format!("is not a known field; expected {known}"),
            None => "is not a known field".into(),
        },
        Some("a sequence") => "must be a list".into(),
        Some("a map") => "must be a JSON object".into(),
        Some("u32" | "u64") => "must be a whole number".into(),
        Some("f64") => "must be a number".into(),
        Some(expected) => format!("must be {expected}"),
        // This is how a query's `limit` fails.
        None if said.starts_with("invalid ") || said.starts_with("number too") => {
            format!("must be a whole number, such as {}", bounds::PAGE)
        }
        None => said.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::documents::messages::NewMessage;

    #[test]
    fn a_fault_names_its_field_and_repeats_no_value() {
        for (body, field, problem) in [
            (json!({ "to": 5511999999999_u64 }), "to", "must be a string"),
            (json!({ "text": "canary" }), "to", "is missing"),
            (json!({ "to": "1", "txt": "canary" }), "txt", "is not a known field; expected one"),
            (json!({ "to": "1", "priority": "canary" }), "priority", "must be one of urgent, "),
            (json!({ "to": "1", "expires_at": "canary" }), "expires_at", "is not a time"),
            (
                json!({ "to": "1", "not_before": "2027-03-04T09:00" }),
                "not_before",
                "has no time zone",
            ),
            (json!({ "to": "1", "extra_json": ["canary"] }), "extra_json", "must be a JSON object"),
        ] {
            let fault = object::<NewMessage>(body.as_object().unwrap().clone()).err().unwrap();
            assert_eq!(fault.field, field);
            assert!(fault.problem.starts_with(problem), "{fault}");
            assert!(
                !fault.problem.contains("canary") && !fault.problem.contains("5511"),
                "{fault}"
            );
        }
    }
}
