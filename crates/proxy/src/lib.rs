//! The proxy: paces any HTTP client that points its base URL at `/PROVIDER`.

use std::{collections::HashMap, sync::Arc, time::Duration};

use hyper::{Request, Response, body::Incoming};
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use ritmo_client::Client;
use ritmo_core::{Invalid, Providers, bounds};
use ritmo_listener::{Accepted, HttpServer, Responder};
use ritmo_send::{ProviderSender, SendMetrics};
use tokio::{net::TcpListener, sync::watch, time::timeout};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

mod bodies;
mod call;
mod crowd;
mod entrance;
mod fields;
mod forward;
mod key_check;
mod replay;
mod reply;

use bodies::Bodies;
use crowd::CrowdGate;
pub use key_check::{KeyCheck, KeyRefusal};
use replay::{Caller, Notes, ReplyBody};

/// How long waiters may still get their permit after `stop`. With a send, it fits the drain.
const GRACE: Duration = Duration::from_secs(5);

/// The `[proxy]` table.
pub struct ProxySettings {
    /// For the key that callers show as `Ritmo-Key`.
    pub keys: KeyCheck,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// The longest wait for a permit, for callers that name none.
    pub max_wait: Duration,
}

/// Takes a permit for each caller's own token, forwards the request and reports its answer.
pub struct Proxy {
    forwarder: Arc<Forwarder>,
    ready: watch::Sender<bool>,
    /// Carries the notes to the coordinators.
    carrier: AbortOnDropHandle<()>,
}

struct Forwarder {
    client: Client,
    senders: HashMap<String, ProviderSender>,
    settings: ProxySettings,
    bodies: Bodies,
    crowd: CrowdGate,
    notes: Notes,
    requests: Family<[(&'static str, String); 2], Counter>,
    replays: Counter,
    /// Connections, sends and their notes, which a drain waits for.
    tasks: TaskTracker,
    /// Ends every wait for a permit.
    closing: CancellationToken,
}

impl Proxy {
    /// Serves every provider that has a `base_url`. Call it inside a tokio runtime.
    pub fn new(
        client: Client,
        providers: &Providers,
        settings: ProxySettings,
        metrics: &SendMetrics,
        registry: &mut Registry,
    ) -> Result<Self, Invalid> {
        bounds::seconds("proxy.max_wait", settings.max_wait.as_secs_f64(), bounds::LONGEST_WAIT)?;
        let senders = providers
            .iter()
            .filter(|provider| provider.base_url.is_some())
            .map(|provider| Ok((provider.name.clone(), ProviderSender::new(provider, metrics)?)))
            .collect::<Result<_, Invalid>>()?;
        let requests = Family::default();
        let help = "Requests through the proxy, by their Ritmo-Outcome";
        registry.register("ritmo_proxy_requests", help, requests.clone());
        let replays = Counter::default();
        let help = "Retries that got an earlier try's answer, and were not sent";
        registry.register("ritmo_proxy_replays", help, replays.clone());
        let tasks = TaskTracker::new();
        let (notes, carrier) = Notes::new(client.clone(), tasks.clone());
        let forwarder = Forwarder {
            client,
            senders,
            settings,
            bodies: Bodies::default(),
            crowd: CrowdGate::default(),
            notes,
            requests,
            replays,
            tasks,
            closing: CancellationToken::new(),
        };
        let carrier = AbortOnDropHandle::new(tokio::spawn(carrier));
        Ok(Self { forwarder: forwarder.into(), ready: watch::Sender::new(false), carrier })
    }

    /// Follows whether it is serving, and so is some coordinator that can keep its notes.
    pub fn ready(&self) -> watch::Receiver<bool> {
        self.ready.subscribe()
    }

    /// Serves until `stop`, then finishes the requests under way and delivers their reports.
    pub async fn serve(self, listener: TcpListener, stop: CancellationToken) {
        let Self { forwarder, ready, carrier: _carrier } = self;
        let server = HttpServer::new(listener, "proxy", forwarder.settings.tls.clone());
        let responder = || ProxyResponder(forwarder.clone(), Caller::default());
        let follow_coordinators = async {
            let mut coordinators = forwarder.client.ready();
            replay::until_supported(&forwarder.client).await;
            coordinators.mark_changed();
            while coordinators.changed().await.is_ok() {
                ready.send_replace(*coordinators.borrow());
            }
        };
        tokio::join!(
            server.serve(responder, &forwarder.tasks, &stop),
            stop.run_until_cancelled(follow_coordinators)
        );
        ready.send_replace(false);
        forwarder.tasks.close();
        if timeout(GRACE, forwarder.tasks.wait()).await.is_err() {
            forwarder.closing.cancel();
            forwarder.tasks.wait().await;
        }
        forwarder.client.flush().await;
    }
}

struct ProxyResponder(Arc<Forwarder>, Caller);

impl Responder for ProxyResponder {
    type Body = ReplyBody;

    async fn respond(&self, request: Request<Incoming>, admitted: bool) -> Response<ReplyBody> {
        self.0.answer(request, &self.1, admitted).await
    }

    async fn after_last(&self, socket: &Accepted) {
        self.1.has_left(socket).await;
    }
}
