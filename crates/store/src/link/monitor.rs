//! Looks after one primary: keeps a connection to it, and examines it every second.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    Hint, LinkState,
    health::{Durability, Facts, Health, cannot_wait},
    info::Info,
    map::Reached,
    node::{Node, PATIENCE, SILENCE},
    record,
    topology::Shard,
    trial,
};
use crate::{StoreError, format, keys};

const BETWEEN_EXAMS: Duration = Duration::from_secs(1);
/// The same, while something is wrong that may soon be right.
const BETWEEN_REPAIRS: Duration = Duration::from_millis(200);
/// How often a primary in doubt is dialled afresh, which may cost a TLS handshake.
const BETWEEN_DIALS: Duration = Duration::from_millis(500);

pub(super) struct Monitor {
    shared: Arc<LinkState>,
    shard: watch::Receiver<Shard>,
    address: String,
    /// The keys of the primary's record.
    keys: Vec<String>,
    /// How many replicas it has had.
    remembered: usize,
    /// What the log last said was wrong.
    fault: Option<StoreError>,
}

/// Fails the calls on a node whose monitor is stopped, as nothing else would.
struct Watched(Arc<Node>);

impl Drop for Watched {
    fn drop(&mut self) {
        self.0.end(StoreError::unavailable("it is no longer a primary"));
    }
}

impl Monitor {
    pub fn new(shared: Arc<LinkState>, mut shard: watch::Receiver<Shard>) -> Self {
        let (address, keys) = {
            let shard = shard.borrow_and_update();
            (shard.address(), record::keys_in(&shard.slots))
        };
        Self { shared, shard, address, keys, remembered: 0, fault: None }
    }

    pub async fn run(mut self) {
        let mut allowed_silence = SILENCE;
        loop {
            let Watched(node) = &Watched(self.connect().await);
            let mut has_served = false;
            let cause = tokio::select! {
                cause = node.until_ended() => cause,
                cause = node.until_silent(&mut allowed_silence) => cause,
                cause = node.barrier.run(node.health.subscribe(), &node.identity) => cause,
                Err(cause) = self.attend(node, &mut has_served) => cause,
            };
            node.end(cause.clone());
            self.shared.alarm.notify_one();
            // A connection that is replaced at once is no outage.
            if !has_served {
                self.publish(Err(cause));
                sleep(BETWEEN_REPAIRS).await;
            }
        }
    }

    /// Attempts overlap: one that hangs delays no other, and a slow one may still succeed.
    async fn connect(&mut self) -> Arc<Node> {
        let mut attempts = FuturesUnordered::new();
        loop {
            let (shared, server) = (self.shared.clone(), self.shard.borrow().server.clone());
            attempts.push(timeout(PATIENCE, async move { Node::connect(shared, &server).await }));
            let error = match timeout(SILENCE, attempts.next()).await {
                Ok(Some(Ok(Ok(node)))) => return Arc::new(node),
                Ok(Some(Ok(Err(error)))) => error,
                _ => StoreError::unavailable(format!("no answer within {SILENCE:?}")),
            };
            self.publish(Err(error));
            sleep(BETWEEN_REPAIRS / 2).await;
        }
    }

    fn publish(&mut self, reached: Reached) {
        let reached = reached.map_err(|error| error.at(&self.address));
        let fault =
            reached.as_ref().map_or_else(|it| Some(it.clone()), |it| it.can_confirm().err());
        self.shared.map.send_modify(|map| map.set_state(&self.address, reached.clone()));
        match (&fault, reached) {
            _ if fault == self.fault => {}
            (Some(error), Ok(_)) => tracing::warn!(%error, redis = self.address, "jobs refused"),
            (Some(error), Err(_)) => tracing::warn!(%error, "redis away"),
            (None, _) => {
                tracing::info!(redis = self.address, "redis back");
                let _ = self.shared.hints.send(Hint::Everything);
            }
        }
        self.fault = fault;
    }

    /// Returns only when the node can no longer be used.
    async fn attend(&mut self, node: &Arc<Node>, has_served: &mut bool) -> Result<(), StoreError> {
        self.examine(node).await?;
        let key = node.health.borrow().barrier_key(0);
        trial::try_scripts(node, &key).await?;
        // If this is not in time, jobs are refused until it has passed.
        let _ = node.barrier.pass(node.health.subscribe(), SILENCE).await;
        let mut dialled = Instant::now();
        loop {
            self.examine(node).await?;
            self.publish(Ok(node.clone()));
            if !std::mem::replace(has_served, true) {
                let _ = self.shared.hints.send(Hint::Everything);
            }
            if node.is_in_doubt() {
                self.shared.alarm.notify_one();
                if dialled.elapsed() >= BETWEEN_DIALS {
                    self.try_address(node).await?;
                    dialled = Instant::now();
                }
            }
            let is_upgrading = matches!(self.shared.map.borrow().format, Some(Err(_)));
            let pause =
                if node.is_in_doubt() || is_upgrading { BETWEEN_REPAIRS } else { BETWEEN_EXAMS };
            let mut shard = self.shard.clone();
            let _ = timeout(pause, shard.changed()).await;
        }
    }

    /// A host fails over by pointing the address elsewhere, and may leave old connections open.
    async fn try_address(&self, node: &Node) -> Result<(), StoreError> {
        let server = self.shard.borrow().server.clone();
        match timeout(SILENCE, Node::connect(self.shared.clone(), &server)).await {
            Ok(Ok(other)) if other.identity != node.identity => {
                Err(StoreError::unavailable("the address now leads to another server"))
            }
            _ => Ok(()),
        }
    }

    async fn examine(&mut self, node: &Node) -> Result<(), StoreError> {
        let has_changed = self.shard.has_changed().unwrap_or_default();
        let shard = self.shard.borrow_and_update().clone();
        if has_changed {
            self.keys = record::keys_in(&shard.slots);
        }
        let (get_info, mut get_settings) = (redis::cmd("INFO"), redis::cmd("CONFIG"));
        get_settings.arg("GET").arg("*appendfsync*");
        let (info, settings) =
            tokio::join!(node.command::<Info>(&get_info), node.command(&get_settings));
        let (info, settings) = (info?, unless_refused(settings)?.unwrap_or_else(HashMap::new));
        is_usable(node, &info)?;

        let format = self.check_format(node, &shard).await?;
        let remembered =
            record::remember(node, &self.keys, &shard.members, &info, format, self.remembered)
                .await;
        self.remembered = remembered.map_err(trial::explain)?;
        let facts = Facts {
            info,
            settings,
            configured: self.shared.config.replicas,
            promotable: shard.promotable,
            remembered: self.remembered,
        };
        let mut health = Health::new(&facts, self.keys.clone());
        if let Some(durability) = health.durability.clone().ok().filter(Durability::waits)
            && unless_refused(node.command::<()>(&durability.trial_command()).await)?.is_none()
        {
            // A primary that has just been demoted refuses it too.
            is_usable(node, &node.command(&get_info).await?)?;
            health.durability = Err(cannot_wait(durability));
        }
        node.health.send_if_modified(|last| std::mem::replace(last, health) != *last);
        Ok(())
    }

    /// Returns the format to note in the primary's record, by which it can be used while the shard
    /// that holds the format is away. Nothing may be written before this has passed.
    async fn check_format(&self, node: &Node, shard: &Shard) -> Result<&'static str, StoreError> {
        if shard.holds(keys::FORMAT) {
            match read_format(node).await {
                Err(StoreError::Moving) => {}
                stored => {
                    let verdict = Some(format::judge(&stored?));
                    self.shared.map.send_modify(|map| map.format = verdict);
                }
            }
        }
        let mut map = self.shared.map.subscribe();
        if map.borrow().format.is_none() {
            if record::has_format(node, &self.keys, format::CURRENT).await {
                return Ok(format::CURRENT);
            }
            let _ = timeout(
                PATIENCE,
                map.wait_for(|map| map.format.is_some() || map.is_away(keys::FORMAT)),
            )
            .await;
        }
        let verdict = map.borrow().format.clone();
        match verdict {
            Some(Ok(())) => Ok(format::CURRENT),
            Some(Err(StoreError::OlderFormat)) => Ok(""),
            Some(Err(error)) => Err(error),
            None => {
                Err(StoreError::unavailable("the primary that holds the data's format is away"))
            }
        }
    }
}

/// Marks an empty Redis with our format.
async fn read_format(node: &Node) -> Result<String, StoreError> {
    if let Some(stored) = node.command(redis::cmd("GET").arg(keys::FORMAT)).await? {
        return Ok(stored);
    }
    match node.command(redis::cmd("SETNX").arg(keys::FORMAT).arg(format::CURRENT)).await {
        Ok(()) | Err(StoreError::Full) => Ok(format::CURRENT.into()),
        Err(error) => Err(error),
    }
}

fn is_usable(node: &Node, info: &Info) -> Result<(), StoreError> {
    let version = info.text("redis_version").unwrap_or_default();
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    Err(StoreError::Unavailable(if major.is_some_and(|major| major < 7) {
        format!("Ritmo needs Redis 7 or later, and this is {version}")
    } else if info.is_replica() {
        "it is a replica, and Ritmo needs the primary".into()
    } else if info.number("loading") == Some(1) {
        "it is loading its data".into()
    } else if !info.is_still(&node.identity) {
        "another primary has taken its place".into()
    } else {
        return Ok(());
    }))
}

/// `None` if Redis does not have the command, or does not allow it.
fn unless_refused<T>(answer: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
    match answer {
        Err(StoreError::Script(_)) => Ok(None),
        answer => answer.map(Some),
    }
}
