//! One request through the proxy: wait for a permit, send, report, and wait again after a 429.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header, request::Parts};
use hyper::body::Incoming;
use ritmo_client::{Cause, Permit, trace};
use ritmo_core::access::Need;
use ritmo_send::{Ending, Failure, ProviderSender};
use tracing::{Instrument, field::Empty};

use crate::{
    Forwarder,
    call::{self, PermitOptions},
    entrance::Entrance,
    replay::{Caller, Clearance, Note, Recording, ReplyBody, SendIdentity},
    reply::{self, Mark, MarkedAnswer, Refusal},
};

/// Permits that may go stale once the wait is used up. The first leaves a connection for the next.
const LATE_TRIES: u32 = 3;

/// How one try on one permit ended.
enum TryEnd {
    Answer(MarkedAnswer),
    /// The provider asks for a wait.
    Throttled(Response<ReplyBody>),
    Stale,
}

impl Forwarder {
    /// Dropping this, as hyper does when the caller hangs up, cancels the wait and sends nothing.
    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
        caller: &Caller,
        admitted: bool,
    ) -> Response<ReplyBody> {
        caller.asks_again();
        let (mut head, body) = request.into_parts();
        let entrance = Entrance::read(&mut head, self.settings.tls.is_some());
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
        let (mut response, mark) = reply.unwrap_or_else(|refusal| refusal.reply(provider));
        if let Some(Ok(code)) = response.headers().get("ritmo-error").map(HeaderValue::to_str) {
            span.record("error.type", code);
            span.in_scope(|| tracing::debug!(provider = name, code, "refused"));
        } else if let Some(sender) = sender {
            entrance.lead_back(response.headers_mut(), name, sender.base_url());
        }
        if response.headers().contains_key("ritmo-replayed") {
            self.replays.inc();
        }
        response.body_mut().goes_to(caller);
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
        let (arrived, api_key) = (Instant::now(), head.headers.get("ritmo-key").cloned());
        let key = api_key.as_ref().map(HeaderValue::as_bytes);
        let is_confined = self.settings.keys.allow(key, Need::Permits).await?;
        let sender = sender.ok_or_else(|| self.no_such_provider())?;
        let chunked = head.headers.contains_key(header::TRANSFER_ENCODING);
        let mut call = PermitOptions::read(&mut head, sender, self.settings.max_wait)?;
        let body = self.until_closing(self.bodies.read(body)).await?;
        if chunked {
            head.headers.insert(header::CONTENT_LENGTH, body.len().into());
        }
        let request = Request::from_parts(head, body);
        call.narrow(&request, sender).await;
        if is_confined {
            self.settings.keys.allow_budget(key, &call.budget).await?;
        }

        let identity = identify(&request, sender, key, arrived).await?;

        let (give_up, mut late_tries) = (Instant::now() + call.max_wait, 0);
        let late = || Instant::now() >= give_up;
        let mut throttled = None;
        loop {
            let cleared = self.until_closing(self.clear(&call, identity.as_ref(), give_up)).await;
            let (permit, note) = match cleared {
                Ok(Clearance::Send(permit, note)) => (permit, note),
                Ok(Clearance::Replay(answer)) => return Ok(answer),
                // The provider's own words may show that no wait will help.
                Err(refusal) => return throttled.map(|it| (it, Mark::NotSent)).ok_or(refusal),
            };
            let span = sender.span(known(request.method()), None);
            match self.send(sender, request.clone(), permit, note).instrument(span).await? {
                TryEnd::Answer(answer) => return Ok(answer),
                TryEnd::Throttled(response) if late() => return Ok((response, Mark::NotSent)),
                TryEnd::Throttled(response) => throttled = Some(reply::hold(response).await),
                TryEnd::Stale if late_tries < LATE_TRIES => late_tries += u32::from(late()),
                TryEnd::Stale => return Err(Failure::Stale.into()),
            }
        }
    }

    async fn clear(
        &self,
        call: &PermitOptions,
        identity: Option<&Arc<SendIdentity>>,
        give_up: Instant,
    ) -> Result<Clearance, Refusal> {
        match identity {
            Some(send) => self.notes.clear(send, || self.permit(call, give_up)).await,
            None => Ok(Clearance::Send(self.permit(call, give_up).await?, None)),
        }
    }

    async fn permit(&self, call: &PermitOptions, give_up: Instant) -> Result<Permit, Refusal> {
        let span = tracing::info_span!("wait for permit", ritmo.cause = Empty);
        let acquire = self.client.acquire(&call.budget).priority(call.priority);
        let acquire = call.scopes.iter().fold(acquire, |it, (name, key)| it.scope(name, key));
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
        mut note: Option<Note>,
    ) -> Result<TryEnd, Refusal> {
        let connected = match sender.connect(permit.deadline()).await {
            Ok(connected) => connected,
            Err(failure) => return Ok(conclude(sender, permit, note, failure.into())),
        };
        // From here on a caller that hangs up stops nothing: the fleet needs the answer's report,
        // and the caller's retry needs the answer.
        let (written, sender) = (Instant::now(), sender.clone());
        note.iter_mut().for_each(Note::writing);
        let send = async move { conclude(&sender, permit, note, connected.send(request).await) };
        let ended = self.tasks.spawn(send.in_current_span()).await;
        ended.map_err(|_| Failure::Unanswered { written, word: "internal" }.into())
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

/// Callers that show no token are told apart by their API key and their cookies.
async fn identify(
    request: &Request<Bytes>,
    sender: &ProviderSender,
    api_key: Option<&[u8]>,
    arrived: Instant,
) -> Result<Option<Arc<SendIdentity>>, Refusal> {
    let (provider, headers) = (sender.provider(), request.headers());
    let cookies = headers.get(header::COOKIE).map(HeaderValue::as_bytes);
    let target = request.uri().path_and_query().map_or("", |target| target.as_str());
    let route = target.strip_prefix(&sender.base_url().path).unwrap_or(target);
    let token = provider.token(route, headers);
    let owner = match token.as_deref() {
        Some(token) => vec![provider.name.as_bytes(), token],
        None => {
            vec![provider.name.as_bytes(), api_key.unwrap_or_default(), cookies.unwrap_or_default()]
        }
    };
    Ok(SendIdentity::of(request, &owner, arrived).await?)
}

/// Reports a try, and leaves its note to whatever becomes of the answer.
fn conclude(sender: &ProviderSender, permit: Permit, note: Option<Note>, ending: Ending) -> TryEnd {
    permit.report(ending.fate);
    let provider = sender.provider();
    let end = match ending.answer {
        Ok(response) if response.body().may_be_repeated() => {
            TryEnd::Throttled(reply::relay(response, provider).0)
        }
        Ok(response) => TryEnd::Answer(reply::relay(response, provider)),
        Err(Failure::Stale) => TryEnd::Stale,
        Err(failure) => TryEnd::Answer(Refusal::from(failure).reply(None)),
    };
    match (end, note) {
        (TryEnd::Answer(answer), Some(note)) => TryEnd::Answer(Recording::start(answer, note)),
        (end, note) => {
            note.into_iter().for_each(Note::release);
            end
        }
    }
}

/// A method as it may be recorded. Any other word is the caller's own text.
fn known(method: &Method) -> &'static str {
    let all = ["POST", "GET", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
    all.into_iter().find(|known| method == known).unwrap_or("_OTHER")
}
