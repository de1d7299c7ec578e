//! What a caller gets back: the provider's answer, or the proxy's own refusal.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Body;
use ritmo_client::Error;
use ritmo_core::{Invalid, Provider, bounds};
use ritmo_proto::Outcome;
use ritmo_send::{AnswerBody, Failure};

use crate::{KeyRefusal, call, replay::ReplyBody};

/// The limit on a provider's answer, which is streamed and never held.
const ANSWER_BYTES: usize = 128 * 1024 * 1024;

/// How long the body of a refusal that is held back may take.
const REFUSAL_WITHIN: Duration = Duration::from_secs(1);

pub(crate) type MarkedAnswer = (Response<ReplyBody>, Mark);

/// The value of `Ritmo-Outcome`: what a caller needs to know before trying again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    Sent,
    NotSent,
    Unknown,
}

impl Mark {
    pub fn word(self) -> &'static str {
        match self {
            Self::Sent => "sent",
            Self::NotSent => "not-sent",
            Self::Unknown => "unknown",
        }
    }
}

/// An answer of the proxy's own. It repeats nothing from the request.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub status: StatusCode,
    pub code: &'static str,
    message: String,
    retry_after: Option<Duration>,
    mark: Mark,
}

impl Refusal {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self { status, code, message: message.to_string(), retry_after: None, mark: Mark::NotSent }
    }

    /// A fault that will pass.
    pub fn busy(code: &'static str, message: impl ToString) -> Self {
        let retry_after = Some(Duration::from_secs(1));
        Self { retry_after, ..Self::new(StatusCode::SERVICE_UNAVAILABLE, code, message) }
    }

    pub fn marked(self, mark: Mark) -> Self {
        Self { mark, ..self }
    }

    pub fn reply(self, provider: Option<&Provider>) -> MarkedAnswer {
        let message = format!("ritmo: {}", self.message);
        let body = match provider.filter(|_| self.status == StatusCode::TOO_MANY_REQUESTS) {
            Some(provider) => provider.throttled_body(&message),
            None => serde_json::json!({ "error": { "code": self.code, "message": message } })
                .to_string(),
        };
        let mut response = Response::new(Bytes::from(body).into());
        *response.status_mut() = self.status;
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert("ritmo-error", HeaderValue::from_static(self.code));
        if let Some(wait) = self.retry_after {
            headers.insert(header::RETRY_AFTER, (wait.as_secs_f64().ceil().max(1.0) as u64).into());
        }
        (response, self.mark)
    }
}

/// The provider's answer as it came, but for hop-by-hop headers.
pub(crate) fn relay(mut response: Response<AnswerBody>, provider: &Provider) -> MarkedAnswer {
    let mark = match response.body().outcome() {
        Outcome::Sent => Mark::Sent,
        Outcome::Unknown => Mark::Unknown,
        _ => Mark::NotSent,
    };
    if response.body().size_hint().lower() > ANSWER_BYTES as u64 {
        let status = response.status().as_u16();
        let message = format!("the provider's {status} answer is over {} MiB", ANSWER_BYTES >> 20);
        let refusal = Refusal::new(StatusCode::BAD_GATEWAY, "answer_too_large", message);
        return refusal.marked(mark).reply(None);
    }
    call::strip(response.headers_mut());
    *response.version_mut() = http::Version::HTTP_11;
    let body = |body: AnswerBody| Limited::new(body.allow_silence(provider.timeout), ANSWER_BYTES);
    (response.map(body).map(ReplyBody::streaming), mark)
}

/// Reads an answer into memory, which frees its connection. A long or slow body is left out.
pub(crate) async fn hold(response: Response<ReplyBody>) -> Response<ReplyBody> {
    let (mut head, body) = response.into_parts();
    let whole = Limited::new(body, bounds::REPLAY_ANSWER_BYTES).collect();
    let whole = tokio::time::timeout(REFUSAL_WITHIN, whole).await.ok().and_then(Result::ok);
    if whole.is_none() {
        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.remove(header::CONTENT_ENCODING);
    }
    Response::from_parts(head, whole.map(|whole| whole.to_bytes()).unwrap_or_default().into())
}

impl From<Invalid> for Refusal {
    fn from(fault: Invalid) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", fault)
    }
}

impl From<KeyRefusal> for Refusal {
    fn from(KeyRefusal { status, message }: KeyRefusal) -> Self {
        if status.is_server_error() {
            return Self::busy("unavailable", format_args!("no coordinator answers: {message}"));
        }
        Self::new(status, "bad_key", format_args!("Ritmo-Key: {message}"))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused { retry_after, .. } => Self {
                retry_after: Some(retry_after),
                ..Self::new(StatusCode::TOO_MANY_REQUESTS, "wait_too_long", error)
            },
            Error::Invalid(fault) => fault.into(),
            _ => Self::busy("unavailable", format_args!("no coordinator gives permits: {error}")),
        }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let Failure::Unanswered { word, .. } = failure else {
            let message = "the provider could not be reached in time";
            return Self::new(StatusCode::BAD_GATEWAY, failure.word(), message);
        };
        let status = match word {
            Failure::TIMEOUT => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::BAD_GATEWAY,
        };
        let message = "the provider did not answer, and may have carried out the request";
        Self::new(status, word, message).marked(Mark::Unknown)
    }
}
