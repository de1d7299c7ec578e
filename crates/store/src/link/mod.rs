//! Sends scripts to the primary that holds their keys, and makes their writes durable.

mod health;
mod node;
mod supervisor;
mod topology;

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use health::{Durability, Health, finding};
use node::Node;
use redis::{Cmd, FromRedisValue, Value, aio::MultiplexedConnection};
use ritmo_proto::{Finding, Severity};
use supervisor::{Map, Supervisor};
use tokio::sync::{broadcast, watch};

use crate::{
    RedisConfig, StoreError,
    config::{Address, Topology},
    keys,
    script::Script,
};

/// Something that another coordinator may have changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hint {
    /// This account has jobs to claim, or an earlier deadline.
    Outbox(String),
    /// Accounts or their tokens.
    Registry,
    /// Hints may have been lost.
    Everything,
}

type Observer = Box<dyn Fn(&'static str, Duration, bool) + Send + Sync>;

/// How long `WAIT` and `WAITAOF` may block. It is inside the timeout of a call.
const DURABLE_WITHIN_MS: u32 = 1800;

pub(crate) struct Link {
    pub is_cluster: bool,
    allow_job_loss: bool,
    /// Started on first use, since a store may be made outside a runtime.
    supervisor: Mutex<Option<Supervisor>>,
    map: watch::Receiver<Map>,
    hints: broadcast::Sender<Hint>,
    observer: OnceLock<Observer>,
    /// Stands in for Redis's clock: see `lua/clock.lua`.
    clock: Option<fn() -> f64>,
}

impl Link {
    pub fn new(config: &RedisConfig, clock: Option<fn() -> f64>) -> Result<Self, StoreError> {
        let address = Address::new(config)?;
        let (publisher, map) = watch::channel(None);
        let hints = broadcast::Sender::new(4096);
        Ok(Self {
            is_cluster: address.topology == Topology::Cluster,
            allow_job_loss: config.allow_job_loss,
            supervisor: Mutex::new(Some(Supervisor::new(address, publisher, hints.clone()))),
            map,
            hints,
            observer: OnceLock::new(),
            clock,
        })
    }

    pub fn hints(&self) -> broadcast::Receiver<Hint> {
        self.hints.subscribe()
    }

    pub fn observe(&self, observer: Observer) {
        let _ = self.observer.set(observer);
    }

    async fn until(&self, condition: impl FnMut(&Map) -> bool) {
        if let Some(supervisor) = self.supervisor.lock().ok().and_then(|mut slot| slot.take()) {
            tokio::spawn(supervisor.run());
        }
        let _ = self.map.clone().wait_for(condition).await;
    }

    pub async fn until_ready_is(&self, ready: bool) {
        let is_ready = |map: &Map| matches!(map, Some(Ok(shards)) if shards.iter().any(|shard| shard.state.is_ok()));
        self.until(|map| is_ready(map) == ready).await;
    }

    pub async fn check(&self) -> Vec<Finding> {
        self.until(Option::is_some).await;
        let fault = |error: &StoreError| vec![finding("redis", Severity::Error, error.to_string())];
        match &*self.map.borrow() {
            Some(Ok(shards)) => shards
                .iter()
                .flat_map(|shard| match &shard.state {
                    Ok((_, health)) => health.findings(&shard.address, self.allow_job_loss),
                    Err(error) => fault(error),
                })
                .collect(),
            Some(Err(error)) => fault(error),
            None => Vec::new(),
        }
    }

    /// A line to the primary of `key`. Fails at once while that is away.
    pub async fn to(&self, key: &str) -> Result<Line<'_>, StoreError> {
        if self.map.borrow().is_none() {
            self.until(Option::is_some).await;
        }
        let slot = if self.is_cluster { keys::slot(key) } else { 0 };
        let map = self.map.borrow();
        let shards = map
            .as_ref()
            .ok_or_else(|| StoreError::unavailable("shutting down"))?
            .as_ref()
            .map_err(Clone::clone)?;
        let shard =
            shards.iter().find(|shard| shard.slots.iter().any(|slots| slots.contains(&slot)));
        let shard = shard
            .ok_or_else(|| StoreError::unavailable(format!("no primary holds slot {slot}")))?;
        let (node, health) = shard.state.as_ref().map_err(Clone::clone)?;
        if node.is_broken() {
            return Err(StoreError::unavailable(format!("{}: reconnecting", shard.address)));
        }
        Ok(Line {
            link: self,
            connection: node.held.clone(),
            node: node.clone(),
            health: health.clone(),
            confirmation: None,
            _checkout: None,
        })
    }
}

/// A connection for a few calls on one primary.
pub(crate) struct Line<'a> {
    link: &'a Link,
    node: Arc<Node>,
    connection: MultiplexedConnection,
    health: Arc<Health>,
    /// The command that waits for this line's writes, and how many copies it must report.
    confirmation: Option<(Cmd, usize)>,
    _checkout: Option<deadpool_redis::Connection>,
}

/// How long a caller can wait for durability.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    /// A permit is going stale, so not for a once-a-second fsync.
    Brief,
    Full,
}

impl Line<'_> {
    /// Refuses a primary that could lose jobs.
    pub fn safe_for_jobs(self) -> Result<Self, StoreError> {
        let danger = self.health.danger().filter(|_| !self.link.allow_job_loss);
        danger.map_or(Ok(self), |danger| Err(StoreError::NotDurable(danger)))
    }

    /// Prepares for [`Self::confirm`], which blocks its connection and so needs one of its own.
    pub async fn durable(mut self, patience: Patience) -> Result<Self, StoreError> {
        let (mut command, copies) = match self.health.durability {
            Durability::Replicas(count) => (redis::cmd("WAIT").arg(count).take(), count),
            Durability::LateFsync { can_wait: true } if patience == Patience::Full => {
                (redis::cmd("WAITAOF").arg(1).arg(0).take(), 1)
            }
            _ => return Ok(self),
        };
        let checkout = self.node.check_out().await?;
        self.confirmation = Some((command.arg(DURABLE_WITHIN_MS).take(), copies));
        self.connection = MultiplexedConnection::clone(&checkout);
        self._checkout = Some(checkout);
        Ok(self)
    }

    /// Waits until all that this line wrote is durable.
    pub async fn confirm(mut self) -> Result<(), StoreError> {
        let Some((command, wanted)) = &self.confirmation else { return Ok(()) };
        let reply: Value = self.node.ask(&mut self.connection, command).await?;
        // WAIT gives one count. WAITAOF gives two, the local one first.
        let copies = reply.as_sequence().map_or(Some(&reply), <[_]>::first);
        if matches!(copies, Some(Value::Int(copies)) if *copies >= *wanted as i64) {
            return Ok(());
        }
        self.node.doubt();
        Err(StoreError::unavailable(match self.health.durability {
            Durability::Replicas(_) => format!("fewer than {wanted} replica(s) confirmed a write"),
            _ => "a write was not fsynced in time".into(),
        }))
    }

    /// Runs `script`. `fill` adds the number of keys, the keys and the arguments.
    pub async fn run<T: FromRedisValue + Send>(
        &mut self,
        script: &Script,
        fill: impl Fn(&mut Cmd) + Sync,
    ) -> Result<T, StoreError> {
        let call = |verb: &str, subject: &str| {
            let mut command = redis::cmd(verb);
            fill(command.arg(subject));
            match &self.link.clock {
                Some(clock) => command.arg(clock()),
                None => command.arg(""),
            };
            command
        };
        let started = Instant::now();
        let result = self.node.run(&mut self.connection, script, call).await;
        if let Some(observer) = self.link.observer.get() {
            observer(script.name, started.elapsed(), result.is_ok());
        }
        result
    }

    pub async fn command<T: FromRedisValue + Send>(&self, command: &Cmd) -> Result<T, StoreError> {
        self.node.command(command).await
    }
}
