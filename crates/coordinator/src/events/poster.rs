//! Posts an account's events to its webhook, signed as Standard Webhooks describes.
//!
//! Coordinators take turns, which Redis gives out. Nothing here shares a queue with the sending of jobs.

use std::{
    error::Error,
    mem,
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use futures_util::{StreamExt, stream};
use http::{
    Request,
    header::{CONTENT_TYPE, USER_AGENT},
};
use http_body_util::{BodyExt, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use ritmo_proto::Event;
use ritmo_store::{
    StoreError,
    outbox::{After, Outbox, Posted, Progress, Receiver, Turn, WEBHOOK_LEASE},
};
use rustls::{ClientConfig, RootCertStore};
use secrecy::ExposeSecret;
use standardwebhooks::{HEADER_WEBHOOK_ID, HEADER_WEBHOOK_SIGNATURE, HEADER_WEBHOOK_TIMESTAMP};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::tasks::Mailbox;
use crate::{Coordinator, metrics::Metrics};

/// The least that Standard Webhooks recommends.
const TIMEOUT: Duration = Duration::from_secs(15);
/// A post that starts within this much of a turn ends well within the turn.
const STARTS_WITHIN: Duration = WEBHOOK_LEASE.saturating_sub(TIMEOUT).saturating_sub(RETRY);
const EVENTS_IN_A_TURN: usize = 200;
const POSTS_OF_AN_ACCOUNT: usize = 16;
/// Each account has one place of its own for a post, which no other's receiver can fill. Its further
/// posts share these, since receivers that hang must leave descriptors for workers and callers.
const SHARED_PLACES: usize = 512;
/// An answer up to this size is read, so that its connection can be used again.
const ANSWER_BYTES: usize = 64 * 1024;
/// Under the 5 s after which Node's server closes an idle connection.
const IDLE: Duration = Duration::from_secs(4);
/// The pause after Redis has failed.
const RETRY: Duration = Duration::from_secs(1);

/// Writes an event in the JSON form of the HTTP API, on which a coordinator does not depend.
pub type EventJson = fn(&Event) -> String;

pub struct Courier {
    http: LazyLock<Client<HttpsConnector<HttpConnector>, String>>,
    shared_places: Semaphore,
    event_json: EventJson,
}

pub async fn run(coordinator: Coordinator, outbox: Outbox, mut mailbox: Mailbox<()>) {
    let mut last = Posted::default();
    loop {
        while mailbox.messages.try_recv().is_ok() {}
        match outbox.webhook_turn(mem::take(&mut last)).await {
            Ok(Turn::Given(receiver, progress)) => {
                let (courier, metrics) = (&coordinator.readers.courier, &coordinator.metrics);
                match courier.take_turn(&outbox, &receiver, progress, metrics).await {
                    Ok(posted) => last = posted,
                    Err(_) => sleep(RETRY).await,
                }
            }
            Ok(Turn::Wait(wait)) => _ = timeout(wait, mailbox.messages.recv()).await,
            Ok(Turn::Idle) if mailbox.close() => return,
            Ok(Turn::Idle) => {}
            Err(_) => sleep(RETRY).await,
        }
    }
}

impl Courier {
    pub fn new(event_json: EventJson) -> Self {
        let shared_places = Semaphore::new(SHARED_PLACES);
        Self { http: LazyLock::new(client), shared_places, event_json }
    }

    async fn take_turn(
        &self,
        outbox: &Outbox,
        receiver: &Receiver,
        progress: Progress,
        metrics: &Metrics,
    ) -> Result<Posted, StoreError> {
        let (account, until) = (outbox.account(), Instant::now() + STARTS_WITHIN);
        // Whatever goes beside an event that fails must go again.
        let was_failing = progress.problem.is_some();
        let most = if was_failing { 1 } else { EVENTS_IN_A_TURN };
        let page = outbox.events(After::Position(progress.taken), most).await?;
        let own_place = &Semaphore::new(1);
        let post = |(position, event)| async move {
            let _place = tokio::select! {
                biased;
                own = own_place.acquire() => own,
                shared = self.shared_places.acquire() => shared,
            };
            (Instant::now() < until).then_some(())?;
            Some((position, self.post(receiver, event).await))
        };
        let mut posts = stream::iter(page.events).map(post).buffered(POSTS_OF_AN_ACCOUNT);
        let mut posted = Posted::default();
        while let Some(Some((position, result))) = posts.next().await {
            metrics.webhook_post(account, result.is_ok());
            match result {
                Ok(()) => posted.taken = Some(position),
                Err(problem) => {
                    posted.problem = Some(problem);
                    break;
                }
            }
        }
        match &posted.problem {
            Some(problem) if !was_failing => tracing::warn!(account, problem, "webhook failing"),
            None if was_failing => tracing::info!(account, "webhook back"),
            _ => {}
        }
        Ok(posted)
    }

    /// A failure is told in words that hold nothing of the event or of the answer's body.
    async fn post(&self, receiver: &Receiver, event: Event) -> Result<(), String> {
        let request = signed(receiver, &event.cursor, (self.event_json)(&event));
        let request = request.map_err(|error| format!("no request can be made: {error}"))?;
        let deadline = Instant::now() + TIMEOUT;
        let answer = timeout_at(deadline, self.http.request(request)).await;
        let answer = answer.map_err(|_| format!("no answer within {TIMEOUT:?}"))?;
        let (head, body) = answer.map_err(|error| root_cause(&error))?.into_parts();
        let _ = timeout_at(deadline, Limited::new(body, ANSWER_BYTES).collect()).await;
        if head.status.is_success() {
            Ok(())
        } else {
            Err(format!("HTTP {}", head.status.as_u16()))
        }
    }
}

fn signed(
    receiver: &Receiver,
    id: &str,
    body: String,
) -> Result<Request<String>, Box<dyn Error + Send + Sync>> {
    let now = i64::try_from(SystemTime::UNIX_EPOCH.elapsed()?.as_secs())?;
    let secrets = [&receiver.secret].into_iter().chain(&receiver.old_secret);
    let signatures = secrets.map(|secret| {
        standardwebhooks::Webhook::new(secret.expose_secret())?.sign(id, now, body.as_bytes())
    });
    let head = Request::post(&receiver.url)
        .header(CONTENT_TYPE, "application/json")
        .header(USER_AGENT, concat!("ritmo/", env!("CARGO_PKG_VERSION")))
        .header(HEADER_WEBHOOK_ID, id)
        .header(HEADER_WEBHOOK_TIMESTAMP, now)
        .header(HEADER_WEBHOOK_SIGNATURE, signatures.collect::<Result<Vec<_>, _>>()?.join(" "));
    Ok(head.body(body)?)
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// It follows no redirect, and trusts the system's roots.
fn client() -> Client<HttpsConnector<HttpConnector>, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds without cmake")]
    let tls = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(TIMEOUT));
    let connector =
        HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
    let mut client = Client::builder(TokioExecutor::new());
    client
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE)
        .build(connector.wrap_connector(tcp))
}
