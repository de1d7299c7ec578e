//! Says which requests are the same, in words that mean nothing without the caller's token.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use http::{HeaderMap, Request, header};
use memchr::memmem;
use ring::{digest, hmac};
use ritmo_client::proto::ReplayStep;
use ritmo_core::{Invalid, bounds};

/// A header whose name holds one of these tells of one try or its way here, and not of the message.
/// Any other may choose the sender or the content, as `X-Instance-ID` does.
const OF_ONE_TRY: [&str; 31] = [
    "attempt",
    "-b3-",
    "baggage",
    "-cf-",
    "content-length",
    "cookie",
    "correlation",
    "datadog",
    "-date-",
    "deadline",
    "envoy",
    "forwarded",
    "idempotency",
    "invocation",
    "l5d-",
    "newrelic",
    "nonce",
    "real-ip",
    "request-id",
    "request-start",
    "request_id",
    "requestid",
    "retry",
    "sdk-request",
    "signature",
    "telemetry",
    "timeout",
    "timestamp",
    "trace",
    "user-agent",
    "-via-",
];
/// A larger body is hashed on another thread, so that nobody's permit goes stale meanwhile.
const INLINE_BYTES: usize = 256 * 1024;

/// A request that must not be written twice.
pub(crate) struct SendIdentity {
    /// What all steps on its record have in common.
    pub(super) step: ReplayStep,
    pub(super) arrived: Instant,
    /// The key of its kept answer.
    pub(super) seal: hmac::Tag,
}

impl SendIdentity {
    /// `owner` is the provider's name and the caller's secrets. A request has no identity if HTTP
    /// calls its method safe to repeat and it has no `Idempotency-Key`.
    pub async fn of(
        request: &Request<Bytes>,
        owner: &[&[u8]],
        arrived: Instant,
    ) -> Result<Option<Arc<Self>>, Invalid> {
        let key = request.headers().get("idempotency-key").filter(|key| !key.is_empty());
        if key.is_some_and(|key| key.len() > bounds::KEY_BYTES) {
            let problem = format!("is longer than {} bytes", bounds::KEY_BYTES);
            return Err(Invalid::new("Idempotency-Key", problem));
        }
        if key.is_none() && request.method().is_idempotent() {
            return Ok(None);
        }
        let content = if request.body().len() <= INLINE_BYTES {
            content(request)
        } else {
            let request = request.clone();
            let hashed = tokio::task::spawn_blocking(move || content(&request)).await;
            hashed.map_err(|_| Invalid::new("body", "could not be read"))?
        };
        // Not the token's plain SHA-256, which coordinators know.
        let secret = hash([b"ritmo replays".as_slice()].into_iter().chain(owner.iter().copied()));
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret.as_ref());
        let derive = |purpose: &[u8], from: &[u8]| hmac::sign(&secret, &[purpose, from].concat());
        let short = |purpose, from, bytes: usize| derive(purpose, from).as_ref()[..bytes].to_vec();
        let request = short(b"request:", content.as_ref(), 16);
        let (name, content_name) = match key {
            Some(key) => (short(b"key:", key.as_bytes(), 16), request),
            None => (request, Vec::new()),
        };
        let token = short(b"token:", b"", 8);
        let step = ReplayStep { token, name, content: content_name, ..ReplayStep::default() };
        Ok(Some(Arc::new(Self { step, arrived, seal: derive(b"seal:", content.as_ref()) })))
    }

    pub(super) fn has_key(&self) -> bool {
        !self.step.content.is_empty()
    }
}

fn content(request: &Request<Bytes>) -> digest::Digest {
    let (headers, body) = (request.headers(), &request.body()[..]);
    let boundary = boundary(headers);
    let mut lines = Vec::from_iter(headers.iter().filter(|(name, _)| {
        let is_left_out =
            *name == header::HOST || (*name == header::CONTENT_TYPE && boundary.is_some());
        let name = ["-", name.as_str(), "-"].concat();
        !is_left_out && !OF_ONE_TRY.iter().any(|word| name.contains(word))
    }));
    lines.sort_by_key(|(name, _)| name.as_str());
    let lines = lines.iter().flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
    let target = request.uri().path_and_query().map_or("", |target| target.as_str());
    let head =
        hash([request.method().as_str(), target].map(str::as_bytes).into_iter().chain(lines));

    // Clients draw a form's boundary anew for each try.
    let (mut from, length) = (0, boundary.map_or(0, <[u8]>::len));
    let ends = boundary.into_iter().flat_map(|boundary| memmem::find_iter(body, boundary));
    let parts =
        ends.chain([body.len()]).map(|end| &body[std::mem::replace(&mut from, end + length)..end]);
    hash([head.as_ref()].into_iter().chain(parts))
}

fn boundary(headers: &HeaderMap) -> Option<&[u8]> {
    let (_, rest) = headers.get(header::CONTENT_TYPE)?.to_str().ok()?.split_once("boundary=")?;
    Some(rest.split(';').next()?.trim_matches(['"', ' ']).as_bytes()).filter(|it| !it.is_empty())
}

fn hash<'a>(parts: impl Iterator<Item = &'a [u8]>) -> digest::Digest {
    let mut hash = digest::Context::new(&digest::SHA256);
    for part in parts {
        hash.update(&(part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hash.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn name(token: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Vec<u8> {
        let head = headers
            .iter()
            .fold(Request::post(path), |head, (name, value)| head.header(*name, *value));
        let request = head.body(Bytes::from(body.to_owned())).unwrap();
        let identity =
            SendIdentity::of(&request, &[b"acme", token.as_bytes()], Instant::now()).await;
        identity.unwrap().unwrap().step.name.clone()
    }

    #[tokio::test]
    async fn only_what_belongs_to_the_message_tells_two_requests_apart() {
        let first = name("t", "/send", &[("x-instance-id", "a"), ("accept", "*/*")], "hi").await;
        for of_one_try in ["x-stainless-retry-count", "traceparent", "x-request-id", "host"] {
            let headers = [("accept", "*/*"), (of_one_try, "2"), ("x-instance-id", "a")];
            assert_eq!(name("t", "/send", &headers, "hi").await, first, "{of_one_try}");
        }
        for (token, path, instance, body) in [
            ("u", "/send", "a", "hi"),
            ("t", "/send?again", "a", "hi"),
            ("t", "/send", "b", "hi"),
            ("t", "/send", "a", "ho"),
        ] {
            let headers = [("x-instance-id", instance), ("accept", "*/*")];
            assert_ne!(name(token, path, &headers, body).await, first);
        }
    }

    #[tokio::test]
    async fn a_form_is_the_same_under_another_boundary() {
        let form = async |boundary: &str, last: &str| {
            let kind = format!("multipart/form-data; boundary={boundary}");
            let file = "x".repeat(INLINE_BYTES);
            let body = format!("--{boundary}\r\n\r\n{file}{last}\r\n--{boundary}--");
            name("t", "/", &[("content-type", &kind)], &body).await
        };
        assert_eq!(form("1f3a", "a").await, form("77c0de", "a").await);
        assert_ne!(form("1f3a", "a").await, form("1f3a", "b").await);
    }
}
