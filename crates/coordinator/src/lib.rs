//! Ritmo's gRPC services, waiters and dispatch.
//!
//! A coordinator keeps nothing that matters: any number can share a Redis, and any can serve any call.

mod access;
mod accounts;
mod admin;
mod batch_list;
mod campaigns;
mod directory;
mod dispatch;
mod events;
mod fault;
mod metrics;
mod outbox;
mod permits;
mod receipts;
mod replays;
mod server;
mod streams;
mod trace;
mod waiting;

use std::{collections::BTreeMap, ops::Deref, sync::Arc, time::Duration};

use access::{Caller, Keyring};
use directory::Directory;
use metrics::Metrics;
use prometheus_client::registry::Registry;
use ritmo_core::{Providers, access::Keys};
use ritmo_store::Store;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tonic::transport::ServerTlsConfig;
use waiting::Waiting;

pub struct Settings {
    pub providers: Providers,
    /// The provider of each account, by name. Workers add their own accounts as they connect.
    pub accounts: BTreeMap<String, String>,
    pub keys: Keys,
    /// The keys of the other parts of this process. They do not close a fleet that has no others.
    pub own_keys: Keys,
    pub tls: Option<ServerTlsConfig>,
    /// How long sent, cancelled and expired jobs are kept.
    pub retention: Duration,
    /// The most queued jobs in one account.
    pub max_backlog: u64,
    pub max_waiters: usize,
    /// How long after its start it leaves data of an older format to the coordinators that serve it.
    pub upgrade_after: Duration,
    /// Writes the body of a webhook's post.
    pub event_json: events::EventJson,
}

#[derive(Clone)]
pub struct Coordinator(Arc<Parts>);

/// What a coordinator's services share.
pub struct Parts {
    store: Store,
    waiting: Waiting,
    directory: Directory,
    admissions: accounts::Admissions,
    dispatchers: dispatch::Dispatchers,
    stored_streams: dispatch::StoredStreams,
    readers: events::Readers,
    history: admin::HistoryCopy,
    reused: admin::Reused,
    metrics: Metrics,
    keyring: Keyring,
    tls: Option<ServerTlsConfig>,
    retention: Duration,
    max_backlog: u64,
    upgrade_after: Duration,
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
        let Settings {
            providers,
            accounts,
            keys,
            own_keys,
            tls,
            retention,
            max_backlog,
            max_waiters,
            upgrade_after,
            event_json,
        } = settings;
        let metrics = Metrics::new(registry);
        store.observe(metrics.script_call());
        let directory = Directory::new(store.clone(), providers, accounts, &metrics);
        Self(Arc::new(Parts {
            waiting: Waiting::new(max_waiters),
            keyring: Keyring::new(keys, own_keys, directory.clone()),
            admissions: accounts::Admissions::default(),
            dispatchers: dispatch::Dispatchers::default(),
            stored_streams: dispatch::StoredStreams::default(),
            readers: events::Readers::new(event_json),
            history: admin::HistoryCopy::default(),
            reused: admin::Reused::default(),
            streams: Arc::new(Semaphore::new(streams::MOST_STREAMS)),
            ready: watch::Sender::new(false),
            stopping: CancellationToken::new(),
            store,
            directory,
            metrics,
            tls,
            retention,
            max_backlog,
            upgrade_after,
        }))
    }

    /// True while it serves and can reach Redis.
    pub fn ready(&self) -> watch::Receiver<bool> {
        self.ready.subscribe()
    }

    /// Reads the fleet-wide gauges from Redis. Call it before each scrape.
    pub async fn refresh_metrics(&self) {
        self.metrics.waiters.set(self.waiting.waiters() as i64);
        let statuses = admin::status::of_all(&Caller::of_process(self), 0, false).await;
        self.metrics.show(&statuses.unwrap_or_default().0);
    }
}
