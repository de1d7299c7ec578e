//! The proxy: paces any HTTP client that points its base URL at `/PROVIDER`.

use std::{collections::HashMap, convert::Infallible, future::poll_fn, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use ritmo_client::Client;
use ritmo_core::{Invalid, Providers, bounds};
use ritmo_listener::{Accepted, Acceptor, Silence};
use ritmo_send::{ProviderSender, SendMetrics};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpListener,
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker, task_tracker::TaskTrackerToken},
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
use replay::{Caller, Notes};

/// Callers' connections served at once. One more is told so, and closed.
const CONNECTIONS: usize = 20_000;
/// The limit on the head of a request.
const HEAD_BYTES: usize = 64 * 1024;
/// How long a connection may be idle. Clients close sooner, so their requests never cross our close.
const IDLE: Duration = Duration::from_secs(120);
const HANDSHAKE: Duration = Duration::from_secs(10);
/// How long a refused upload is read and dropped. Closing on unread bytes resets the connection,
/// and the caller would lose the refusal.
const LINGER: Duration = Duration::from_secs(10);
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
    connections: Semaphore,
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
            connections: Semaphore::new(CONNECTIONS),
            notes,
            requests,
            replays,
            tasks,
            closing: CancellationToken::new(),
        };
        let carrier = AbortOnDropHandle::new(tokio::spawn(carrier));
        Ok(Self { forwarder: forwarder.into(), ready: watch::Sender::new(false), carrier })
    }

    /// Follows whether it is serving and some coordinator is too.
    pub fn ready(&self) -> watch::Receiver<bool> {
        self.ready.subscribe()
    }

    /// Serves until `stop`, then finishes the requests under way and delivers their reports.
    pub async fn serve(self, listener: TcpListener, stop: CancellationToken) {
        let Self { forwarder, ready, carrier: _carrier } = self;
        let mut listener = Acceptor::new(listener, "proxy", Silence::at_first(IDLE));
        let mut coordinators = forwarder.client.ready();
        coordinators.mark_changed();
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Ok(()) = coordinators.changed() => drop(ready.send_replace(*coordinators.borrow())),
                socket = listener.accept() => {
                    let busy = forwarder.tasks.token();
                    tokio::spawn(forwarder.clone().accept(socket, stop.child_token(), busy));
                }
            }
        }
        ready.send_replace(false);
        drop(listener);
        forwarder.tasks.close();
        if timeout(GRACE, forwarder.tasks.wait()).await.is_err() {
            forwarder.closing.cancel();
            forwarder.tasks.wait().await;
        }
        forwarder.client.flush().await;
    }
}

impl Forwarder {
    async fn accept(
        self: Arc<Self>,
        socket: Accepted,
        stop: CancellationToken,
        busy: TaskTrackerToken,
    ) {
        let Some(tls) = self.settings.tls.clone() else {
            return self.converse(socket, |plain| plain, stop, busy).await;
        };
        // Boxed, so that plain connections do not carry the size of TLS.
        Box::pin(async move {
            let handshake = timeout(HANDSHAKE, TlsAcceptor::from(tls).accept(socket));
            match stop.run_until_cancelled(handshake).await {
                Some(Ok(Ok(secured))) => {
                    self.converse(secured, |tls| tls.get_ref().0, stop, busy).await
                }
                Some(Ok(Err(error))) => tracing::debug!(%error, "handshake failed"),
                Some(Err(_)) | None => {}
            }
        })
        .await;
    }

    async fn converse<S: AsyncRead + AsyncWrite + Unpin>(
        self: Arc<Self>,
        mut socket: S,
        tcp: fn(&S) -> &Accepted,
        stop: CancellationToken,
        busy: TaskTrackerToken,
    ) {
        let place = self.connections.try_acquire();
        let admitted = place.is_ok();
        let caller = Caller::default();
        let service = service_fn(|request| {
            Box::pin(async { Ok::<_, Infallible>(self.answer(request, &caller, admitted).await) })
        });
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(if admitted { IDLE } else { HANDSHAKE })
            .keep_alive(admitted)
            .max_buf_size(HEAD_BYTES)
            .max_header_size(HEAD_BYTES)
            .serve_connection(TokioIo::new(&mut socket), service);
        // A caller's broken connection is no fault of ours, and hyper has answered what it could.
        let served = poll_fn(|context| connection.poll_without_shutdown(context));
        if stop.run_until_cancelled(served).await.is_none() {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            let _ = poll_fn(|context| connection.poll_without_shutdown(context)).await;
        }
        drop((connection, busy));
        caller.has_left(tcp(&socket)).await;
        let linger = async {
            socket.shutdown().await?;
            tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
        };
        let _ = timeout(LINGER, linger).await;
    }
}
