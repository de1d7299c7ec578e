//! Ritmo's gRPC services, waiters and dispatch.
//!
//! A coordinator keeps nothing that matters: any number can share a Redis, and any can serve any call.

mod admin;
mod directory;
mod dispatch;
mod fault;
mod metrics;
mod outbox;
mod permits;
mod replays;
mod server;
mod streams;
mod trace;
mod waiting;

use std::{collections::BTreeMap, ops::Deref, sync::Arc, time::Duration};

use directory::Directory;
use fault::Fault;
use metrics::Metrics;
use prometheus_client::registry::Registry;
use ritmo_core::{
    Providers,
    access::{Keys, Role},
};
use ritmo_store::Store;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Request, Response, Status, metadata::MetadataMap, transport::ServerTlsConfig};
use tracing::Instrument;
use waiting::Waiting;

pub struct Settings {
    pub providers: Providers,
    /// The provider of each account, by name. Workers add their own accounts as they connect.
    pub accounts: BTreeMap<String, String>,
    pub keys: Keys,
    pub tls: Option<ServerTlsConfig>,
    /// How long sent, cancelled and expired jobs are kept.
    pub retention: Duration,
    /// The most queued jobs in one account.
    pub max_backlog: u64,
    pub max_waiters: usize,
}

#[derive(Clone)]
pub struct Coordinator(Arc<Parts>);

/// What a coordinator's services share.
pub struct Parts {
    store: Store,
    waiting: Waiting,
    directory: Directory,
    dispatchers: dispatch::Dispatchers,
    metrics: Metrics,
    keys: Keys,
    tls: Option<ServerTlsConfig>,
    retention: Duration,
    max_backlog: u64,
    streams: Arc<Semaphore>,
    ready: watch::Sender<bool>,
    stopping: CancellationToken,
}

impl Deref for Coordinator {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Coordinator {
    pub fn new(store: Store, settings: Settings, registry: &mut Registry) -> Self {
        let Settings { providers, accounts, keys, tls, retention, max_backlog, max_waiters } =
            settings;
        let metrics = Metrics::new(registry);
        store.observe(metrics.script_call());
        Self(Arc::new(Parts {
            waiting: Waiting::new(max_waiters),
            directory: Directory::new(store.clone(), providers, accounts, &metrics),
            dispatchers: dispatch::Dispatchers::default(),
            streams: Arc::new(Semaphore::new(streams::MOST_STREAMS)),
            ready: watch::Sender::new(false),
            stopping: CancellationToken::new(),
            store,
            metrics,
            keys,
            tls,
            retention,
            max_backlog,
        }))
    }

    /// True while it serves and can reach Redis.
    pub fn ready(&self) -> watch::Receiver<bool> {
        self.ready.subscribe()
    }

    /// Reads the fleet-wide gauges from Redis. Call it before each scrape.
    pub async fn refresh_metrics(&self) {
        self.metrics.waiters.set(self.waiting.waiters() as i64);
        self.metrics.show(&admin::status::of_accounts(self, None).await.unwrap_or_default());
    }

    fn allow(&self, metadata: &MetadataMap, role: Role) -> Result<(), Fault> {
        let header =
            metadata.get("authorization").and_then(|value| value.as_bytes().split_at_checked(7));
        let key = header
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
            .map(|(_, key)| key);
        if self.keys.is_empty() && metadata.contains_key(ritmo_proto::KEY_REQUIRED) {
            return Err(ritmo_core::access::Denied::UnknownKey.into());
        }
        Ok(self.keys.allow(key, role)?)
    }

    /// Checks the key of a unary call, and runs it in its span.
    async fn call<In, Out, F>(
        &self,
        (service, method): (&str, &str),
        role: Role,
        request: Request<In>,
        handle: impl FnOnce(In) -> F,
    ) -> Result<Response<Out>, Status>
    where
        F: Future<Output = Result<Out, Fault>>,
    {
        self.allow(request.metadata(), role)?;
        let span = trace::rpc(service, method, request.metadata());
        let mut end = trace::RpcEnd { span: &span, code: Code::Cancelled };
        let result =
            handle(request.into_inner()).instrument(span.clone()).await.map_err(Status::from);
        end.code = result.as_ref().map_or_else(Status::code, |_| Code::Ok);
        result.map(Response::new)
    }
}
