//! One request through the proxy: wait for a permit, send, report, and wait again after a 429.

use std::time::Instant;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header, request::Parts};
use hyper::body::Incoming;
use ritmo_client::{Cause, Permit, trace};
use ritmo_core::access::Role;
use ritmo_send::{AnswerBody, Ending, Failure, ProviderSender};
use tracing::{Instrument, field::Empty};

use crate::{
    Forwarder,
    call::{self, PermitOptions},
    reply::{self, Mark, Refusal, ReplyBody},
};

/// Permits that may go stale once the wait is used up. The first leaves a connection for the next.
const LATE_TRIES: u32 = 3;

type MarkedAnswer = (Response<ReplyBody>, Mark);

impl Forwarder {
    /// Dropping this, as hyper does when the caller hangs up, cancels the wait and sends nothing.
    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
        admitted: bool,
    ) -> Response<ReplyBody> {
        let (head, body) = request.into_parts();
        let sender = self.senders.get(call::split(&head).0);
        let provider = sender.map(ProviderSender::provider);
        let name = provider.map_or("", |provider| &provider.name);
        let method = known(&head.method);
        let span = tracing::info_span!(
            "proxy",
            otel.name = %format_args!("{method} /{name}"),
            otel.kind = "server",
            otel.status_code = Empty,
            http.request.method = method,
            http.response.status_code = Empty,
            "error.type" = Empty,
            ritmo.outcome = Empty,
        );
        let parent = head.headers.get(trace::HEADER).and_then(|value| value.to_str().ok());
        trace::set_parent(&span, parent.unwrap_or_default());

        let reply = match admitted {
            true => self.forward(head, body, sender).instrument(span.clone()).await,
            false => Err(Refusal::busy("proxy_full", "the proxy has too many connections")),
        };
        let (mut response, mark) = reply.unwrap_or_else(|refusal| {
            span.record("error.type", refusal.code);
            span.in_scope(|| tracing::debug!(provider = name, code = refusal.code, "refused"));
            refusal.reply(provider)
        });
        response.headers_mut().insert("ritmo-outcome", HeaderValue::from_static(mark.word()));
        span.record("http.response.status_code", i64::from(response.status().as_u16()));
        span.record("ritmo.outcome", mark.word());
        if response.status().is_server_error() {
            span.record("otel.status_code", "ERROR");
        }
        let labels = [("provider", name.into()), ("outcome", mark.word().into())];
        self.requests.get_or_create(&labels).inc();
        response
    }

    async fn forward(
        &self,
        mut head: Parts,
        body: Incoming,
        sender: Option<&ProviderSender>,
    ) -> Result<MarkedAnswer, Refusal> {
        let key = head.headers.get("ritmo-key").map(HeaderValue::as_bytes);
        self.settings.keys.allow(key, Role::Permits)?;
        let sender = sender.ok_or_else(|| self.no_such_provider())?;
        let chunked = head.headers.contains_key(header::TRANSFER_ENCODING);
        let call = PermitOptions::read(&mut head, sender, self.settings.max_wait)?;
        let body = self.until_closing(self.bodies.read(body)).await?;
        if chunked {
            head.headers.insert(header::CONTENT_LENGTH, body.len().into());
        }
        let request = Request::from_parts(head, body);

        let (give_up, mut late_tries) = (Instant::now() + call.max_wait, 0);
        let late = || Instant::now() >= give_up;
        loop {
            let permit = self.until_closing(self.permit(&call, give_up)).await?;
            let span = sender.span(known(request.method()), None);
            match self.send(sender, request.clone(), permit).instrument(span).await {
                Ok(response) => {
                    let statuses = &sender.provider().plan.throttle_statuses;
                    if late() || !statuses.contains(&response.status().as_u16()) {
                        return reply::relay(response, sender.provider());
                    }
                    // Read to its end, it leaves its connection for the next try.
                    tokio::spawn(response.into_body().read());
                }
                Err(Failure::Stale) if late_tries < LATE_TRIES => {
                    late_tries += u32::from(late());
                }
                Err(failure) => return Err(failure.into()),
            }
        }
    }

    async fn permit(&self, call: &PermitOptions, give_up: Instant) -> Result<Permit, Refusal> {
        let span = tracing::info_span!("wait for permit", ritmo.cause = Empty);
        let acquire = self.client.acquire(&call.budget).priority(call.priority);
        let permit = self.crowd.acquire(acquire, give_up).instrument(span.clone()).await?;
        if permit.cause() != Cause::Unspecified {
            span.record("ritmo.cause", permit.cause().word());
        }
        Ok(permit)
    }

    async fn send(
        &self,
        sender: &ProviderSender,
        request: Request<Bytes>,
        permit: Permit,
    ) -> Result<Response<AnswerBody>, Failure> {
        let conclude = |permit: Permit, Ending { answer, fate }| {
            permit.report(fate);
            answer
        };
        let connected = match sender.connect(permit.deadline()).await {
            Ok(connected) => connected,
            Err(failure) => return conclude(permit, failure.into()),
        };
        // From here on a caller that hangs up stops nothing: the fleet needs the answer's report.
        let written = Instant::now();
        let send = async move { conclude(permit, connected.send(request).await) };
        let ended = self.tasks.spawn(send.in_current_span()).await;
        ended.unwrap_or(Err(Failure::Unanswered { written, word: "internal" }))
    }

    async fn until_closing<T>(
        &self,
        work: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let done = self.closing.run_until_cancelled(work).await;
        done.unwrap_or_else(|| Err(Refusal::busy("stopping", "the proxy is stopping")))
    }

    fn no_such_provider(&self) -> Refusal {
        let mut paths: Vec<_> = self.senders.keys().map(|name| format!("/{name}/")).collect();
        paths.sort();
        let message = format!("the path must start with one of {}", paths.join(", "));
        Refusal::new(StatusCode::NOT_FOUND, "unknown_provider", message)
    }
}

/// A method as it may be recorded. Any other word is the caller's own text.
fn known(method: &Method) -> &'static str {
    let all = ["POST", "GET", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
    all.into_iter().find(|known| method == known).unwrap_or("_OTHER")
}
