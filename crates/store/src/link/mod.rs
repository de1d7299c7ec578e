//! Sends scripts to the primary that holds their keys, and makes their writes durable.
//!
//! The supervisor finds the primaries and starts a monitor for each. A monitor keeps its primary's
//! connection, judges its health and runs its barrier. Callers get a [`Primary`] from their map.

mod barrier;
mod health;
mod info;
mod map;
mod monitor;
mod node;
mod primary;
mod record;
mod supervisor;
#[cfg(test)]
mod tests;
mod topology;
mod trial;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use health::finding;
use map::Map;
pub(crate) use primary::Primary;
use ritmo_proto::{Finding, Severity};
use tokio::{
    sync::{Notify, broadcast, watch},
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{RedisConfig, StoreError, config::Address};

/// Something that another coordinator may have changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hint {
    /// What an outbox has published, unread.
    Outbox(Vec<u8>),
    /// Accounts or their tokens.
    Registry,
    /// Hints may have been lost.
    Everything,
}

type Observer = Box<dyn Fn(&'static str, Duration, bool) + Send + Sync>;

/// How long [`Link::on_primary`] waits for a slot that is being moved.
const MOVE_TAKES: Duration = Duration::from_secs(5);
const WHILE_MOVING: Duration = Duration::from_millis(50);

/// What callers and the link's tasks share.
struct LinkState {
    config: RedisConfig,
    address: Address,
    map: watch::Sender<Map>,
    hints: broadcast::Sender<Hint>,
    /// Has the primaries looked for again.
    alarm: Notify,
    observer: OnceLock<Observer>,
    /// Stands in for Redis's clock: see `lua/clock.lua`.
    clock: Option<fn() -> f64>,
}

#[derive(Clone)]
pub(crate) struct Link {
    shared: Arc<LinkState>,
    /// Started on first use, since a store may be made outside a runtime.
    supervisor: Arc<OnceLock<AbortOnDropHandle<()>>>,
    takes_older_format: bool,
}

impl Link {
    pub fn new(config: &RedisConfig, clock: Option<fn() -> f64>) -> Result<Self, StoreError> {
        let shared = LinkState {
            address: Address::new(config)?,
            config: config.clone(),
            map: watch::Sender::default(),
            hints: broadcast::Sender::new(4096),
            alarm: Notify::new(),
            observer: OnceLock::new(),
            clock,
        };
        Ok(Self { shared: shared.into(), supervisor: Arc::default(), takes_older_format: false })
    }

    /// The same connections, open to data in an older format.
    pub fn for_upgrade(&self) -> Self {
        Self { takes_older_format: true, ..self.clone() }
    }

    pub fn hints(&self) -> broadcast::Receiver<Hint> {
        self.shared.hints.subscribe()
    }

    pub fn observe(&self, observer: Observer) {
        let _ = self.shared.observer.set(observer);
    }

    /// Whether the keys of one call must share a slot. Any URL may lead to a Cluster, so this is
    /// true until Redis has been asked.
    pub fn is_cluster(&self) -> bool {
        self.shared.map.borrow().is_cluster()
    }

    /// Waits until `read` finds its answer in the map.
    async fn read<T>(&self, read: impl Fn(&Map) -> Option<T>) -> T {
        let start = || AbortOnDropHandle::new(tokio::spawn(supervisor::run(self.shared.clone())));
        self.supervisor.get_or_init(start);
        let mut map = self.shared.map.subscribe();
        loop {
            if let Some(answer) = read(&map.borrow_and_update()) {
                return answer;
            }
            // This link holds the sender, so the channel stays open.
            let _ = map.changed().await;
        }
    }

    fn format(&self, map: &Map) -> Result<(), StoreError> {
        match &map.format {
            Some(Err(StoreError::OlderFormat)) if self.takes_older_format => Ok(()),
            verdict => verdict.clone().unwrap_or(Ok(())),
        }
    }

    /// Whoever runs Redis may know more than that it does not answer.
    fn explain(&self, error: StoreError) -> StoreError {
        let why = self.shared.config.why_away.as_ref().and_then(|why| why.borrow().clone());
        match (error, why) {
            (StoreError::Unavailable(_), Some(why)) => StoreError::Unavailable(why),
            (error, _) => error,
        }
    }

    pub async fn until_ready_is(&self, ready: bool) {
        let is_ready = |map: &Map| self.format(map).is_ok() && map.any_answers();
        self.read(|map| (is_ready(map) == ready).then_some(())).await;
    }

    pub async fn check(&self) -> Vec<Finding> {
        let (nodes, format) = self.read(|map| Some((map.nodes()?, self.format(map)))).await;
        let fault = |error| {
            let severity = match error {
                StoreError::OlderFormat => Severity::Warning,
                _ => Severity::Error,
            };
            finding("redis", severity, self.explain(error).to_string())
        };
        let mut findings = Vec::from_iter(format.err().map(fault));
        for node in nodes {
            match node.and_then(|node| node.findings()) {
                Ok(found) => findings.extend(found),
                Err(error) => findings.push(fault(error)),
            }
        }
        findings.dedup();
        findings
    }

    /// The primary that holds `key`. Fails at once while that is away.
    pub async fn primary(&self, key: &str) -> Result<Primary, StoreError> {
        let found = self.read(|map| {
            let node = map.node_of(key)?;
            Some(self.format(map).and(node).and_then(|node| Primary::new(node, map.is_cluster())))
        });
        found.await.map_err(|error| self.explain(error))
    }

    /// Every primary. Fails if one is away.
    pub async fn primaries(&self) -> Result<Vec<Primary>, StoreError> {
        let found = self.read(|map| {
            let each = map.nodes()?.into_iter().map(|node| Primary::new(node?, map.is_cluster()));
            Some(self.format(map).and_then(|()| each.collect()))
        });
        found.await.map_err(|error| self.explain(error))
    }

    /// Does `work` on the primary of `key`, and starts it again while that key's slot is being moved.
    pub async fn on_primary<T, F: Future<Output = Result<T, StoreError>>>(
        &self,
        key: &str,
        mut work: impl FnMut(Primary) -> F,
    ) -> Result<T, StoreError> {
        let started = Instant::now();
        loop {
            match work(self.primary(key).await?).await {
                Err(StoreError::Moving) if started.elapsed() < MOVE_TAKES => {}
                result => return result,
            }
            sleep(WHILE_MOVING).await;
        }
    }
}
