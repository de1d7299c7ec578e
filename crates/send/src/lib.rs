//! The one way in which Ritmo calls a provider.
//!
//! A request goes out once, on a connection that is already open, and only while its permit is
//! fresh. Nothing here follows a redirect or tries again, since that would be a send without a
//! permit.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use http::{
    Request, Response,
    header::{ACCEPT_ENCODING, HOST},
};
use prometheus_client::metrics::histogram::Histogram;
use ritmo_client::report::Fate;
use ritmo_core::{Invalid, Provider, provider::BaseUrl};
use tokio::time::timeout_at;
use tracing::{Span, field::Empty};

mod answer;
mod connection;
mod connector;
mod meaning;
mod metrics;
mod pool;
#[cfg(test)]
mod tests;

pub use answer::AnswerBody;
use connection::Connection;
use connector::Connector;
pub use metrics::SendMetrics;
use pool::Pool;

/// Why a request got no answer. Each word is Ritmo's own, and safe to record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// The permit ran out first. Nothing was written.
    Stale,
    /// No connection could be had. Nothing was written.
    Unreachable(&'static str),
    /// The request was written, or may have been.
    Unanswered { written: Instant, word: &'static str },
}

impl Failure {
    pub const TIMEOUT: &str = "timeout";

    pub fn word(self) -> &'static str {
        match self {
            Self::Stale => "stale_permit",
            Self::Unreachable(word) | Self::Unanswered { word, .. } => word,
        }
    }
}

/// How a send ended, for its caller and for its permit's report.
pub struct Ending {
    pub answer: Result<Response<AnswerBody>, Failure>,
    pub fate: Fate,
}

impl From<Failure> for Ending {
    fn from(failure: Failure) -> Self {
        let span = Span::current();
        span.record("error.type", failure.word());
        if failure != Failure::Stale {
            span.record("otel.status_code", "ERROR");
        }
        let fate = match failure {
            Failure::Stale | Failure::Unreachable(_) => Fate::Unused,
            Failure::Unanswered { written, .. } => Fate::no_answer(Some(written)),
        };
        Self { answer: Err(failure), fate }
    }
}

/// Sends to one provider. Clones share their connections.
#[derive(Clone)]
pub struct ProviderSender(Arc<SenderParts>);

struct SenderParts {
    provider: Arc<Provider>,
    base_url: BaseUrl,
    pool: Arc<Pool>,
    seconds: Histogram,
}

/// An open connection for one permit.
pub struct Connected {
    sender: ProviderSender,
    connection: Connection,
    stale_at: Instant,
    give_up: tokio::time::Instant,
}

impl ProviderSender {
    pub fn new(provider: &Arc<Provider>, metrics: &SendMetrics) -> Result<Self, Invalid> {
        let within = |fault: Invalid| fault.within(&format!("providers.{}", provider.name));
        let missing = || within(Invalid::new("base_url", "is missing"));
        let base_url = provider.base_url.clone().ok_or_else(missing)?;
        let pool = Pool::new(Connector::new(provider, &base_url).map_err(within)?);
        let seconds = metrics.seconds(&provider.name);
        Ok(Self(Arc::new(SenderParts { provider: provider.clone(), base_url, pool, seconds })))
    }

    pub fn provider(&self) -> &Provider {
        &self.0.provider
    }

    pub fn base_url(&self) -> &BaseUrl {
        &self.0.base_url
    }

    /// The span to send in. Both arguments are recorded, so neither may come from a caller.
    pub fn span(&self, method: &str, route: Option<&str>) -> Span {
        tracing::info_span!(
            "send",
            otel.name = %format_args!("{method} {}", self.provider().name),
            otel.kind = "client",
            otel.status_code = Empty,
            http.request.method = method,
            http.response.status_code = Empty,
            server.address = self.base_url().host,
            server.port = i64::from(self.base_url().port),
            url.template = route,
            "error.type" = Empty,
            ritmo.job = Empty,
            ritmo.outcome = Empty,
            ritmo.code = Empty,
        )
    }

    /// Writes a request before `stale_at` or not at all, and waits for the head of its answer.
    pub async fn send(&self, request: Request<Bytes>, stale_at: Instant) -> Ending {
        match self.connect(stale_at).await {
            Ok(connected) => connected.send(request).await,
            Err(failure) => failure.into(),
        }
    }

    /// The first half of [`send`](Self::send), which writes no request and is safe to cancel.
    pub async fn connect(&self, stale_at: Instant) -> Result<Connected, Failure> {
        let now = Instant::now();
        if now >= stale_at {
            return Err(Failure::Stale);
        }
        let connection = self.0.pool.get().await.map_err(Failure::Unreachable)?;
        let give_up = (now + self.provider().timeout).into();
        Ok(Connected { sender: self.clone(), connection, stale_at, give_up })
    }
}

impl Connected {
    /// The second half of [`ProviderSender::send`].
    pub async fn send(self, mut request: Request<Bytes>) -> Ending {
        let Self { sender: ProviderSender(parts), mut connection, stale_at, give_up } = self;
        if Instant::now() >= stale_at.min(give_up.into_std()) {
            parts.pool.keep_warm(connection);
            return Failure::Stale.into();
        }
        parts.pool.note_use();
        request.headers_mut().insert(HOST, parts.base_url.authority.clone());
        if parts.provider.answers.has_own_body_rules() {
            // The proxy's callers ask for compression, through which no rule can read.
            request.headers_mut().remove(ACCEPT_ENCODING);
        }
        let head = timeout_at(give_up, connection.exchange(request, stale_at)).await;
        let Some(written) = connection.written() else {
            let stale = Instant::now() >= stale_at;
            return if stale { Failure::Stale } else { Failure::Unreachable("closed") }.into();
        };
        parts.seconds.observe(written.elapsed().as_secs_f64());
        let response = match head {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => {
                let word = if error.is_parse() { "bad_answer" } else { "connection_lost" };
                return Failure::Unanswered { written, word }.into();
            }
            Err(_) => return Failure::Unanswered { written, word: Failure::TIMEOUT }.into(),
        };
        let status = response.status();
        let mut fate = Fate::answered(Some(written), status, response.headers());
        let span = Span::current();
        span.record("http.response.status_code", i64::from(status.as_u16()));
        if status.as_u16() >= 400 {
            span.record("error.type", status.as_str()).record("otel.status_code", "ERROR");
        }
        connection.heed_keep_alive(response.headers());
        let body = |body| AnswerBody::new(body, connection, parts.pool.clone(), give_up);
        let mut response = response.map(body);
        fate.rule(meaning::read(&parts.provider.answers, &mut response).await.ruling());
        Ending { answer: Ok(response), fate }
    }
}
