//! Keeps a live connection to every primary, and a map of them for callers.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{Notify, broadcast, watch};

use super::{
    Hint,
    health::Health,
    node::Node,
    topology::{Finder, Primary},
};
use crate::{StoreError, config::Address, keys};

const BETWEEN_ROUNDS: Duration = Duration::from_secs(1);
const BETWEEN_REPAIRS: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Shard {
    pub address: String,
    pub slots: Vec<RangeInclusive<u16>>,
    pub state: Result<(Arc<Node>, Arc<Health>), StoreError>,
}

/// `None` until the first round has ended.
pub(super) type Map = Option<Result<Vec<Shard>, StoreError>>;

pub(super) struct Supervisor {
    address: Address,
    map: watch::Sender<Map>,
    hints: broadcast::Sender<Hint>,
    alarm: Arc<Notify>,
    finder: Finder,
    primaries: Vec<Primary>,
    shards: Vec<Shard>,
    /// The last verdict stands while the shard that holds the format is away.
    format: Result<(), StoreError>,
}

impl Supervisor {
    pub fn new(address: Address, map: watch::Sender<Map>, hints: broadcast::Sender<Hint>) -> Self {
        let format = Err(StoreError::unavailable("the primary that holds the data format is away"));
        let (alarm, finder) = (Arc::default(), Finder::default());
        Self {
            address,
            map,
            hints,
            alarm,
            finder,
            primaries: Vec::new(),
            shards: Vec::new(),
            format,
        }
    }

    /// Runs until the store is dropped.
    pub async fn run(mut self) {
        let mut last_fault = None;
        while !self.map.is_closed() {
            let fault = self.round().await.err();
            match &fault {
                Some(error) if fault != last_fault => tracing::warn!(%error, "redis away"),
                None if last_fault.is_some() => tracing::info!("redis back"),
                _ => {}
            }
            if fault.is_none() {
                let _ = tokio::time::timeout(BETWEEN_ROUNDS, self.alarm.notified()).await;
            } else {
                self.finder.distrust();
                tokio::time::sleep(BETWEEN_REPAIRS).await;
            }
            last_fault = fault;
        }
    }

    async fn round(&mut self) -> Result<(), StoreError> {
        match self.finder.find(&self.address).await {
            Ok(primaries) => self.primaries = primaries,
            Err(error) if self.primaries.is_empty() => return self.publish(Err(error)),
            // Without Sentinel there is no failover either, so the last primary still stands.
            Err(error) => tracing::debug!(%error, "topology unknown"),
        }
        let (mut shards, mut renewed, mut format) = (Vec::new(), false, self.format.clone());
        let mut visits: FuturesUnordered<_> =
            self.primaries.iter().map(|primary| self.visit(primary)).collect();
        while let Some((shard, is_new, verdict)) = visits.next().await {
            shards.push(shard);
            renewed |= is_new;
            format = verdict.unwrap_or(format);
        }
        drop(visits);
        shards.sort_by(|a, b| a.address.cmp(&b.address));
        let fault = shards.iter().find_map(|shard| shard.state.as_ref().err()).cloned();
        (self.shards, self.format) = (shards.clone(), format.clone());
        let published = self.publish(match (format, &fault) {
            (Err(StoreError::Unavailable(_)), Some(fault)) => Err(fault.clone()),
            (format, _) => format.map(|()| shards),
        });
        if renewed {
            let _ = self.hints.send(Hint::Everything);
        }
        fault.map_or(published, Err)
    }

    fn publish(&self, map: Result<Vec<Shard>, StoreError>) -> Result<(), StoreError> {
        let outcome = map.as_ref().map(|_| ()).map_err(Clone::clone);
        self.map.send_replace(Some(map));
        outcome
    }

    /// Returns the shard, whether its connection is new, and the format's verdict if it holds that.
    async fn visit(&self, primary: &Primary) -> (Shard, bool, Option<Result<(), StoreError>>) {
        let address = primary.info.addr().to_string();
        let kept = self.shards.iter().filter_map(|shard| shard.state.as_ref().ok());
        let kept = kept
            .map(|(node, _)| node)
            .find(|node| node.info.addr() == primary.info.addr() && !node.is_broken());
        let mut format = None;
        let state = async {
            let node = match kept {
                Some(node) => node.clone(),
                None => Arc::new(
                    Node::connect(primary.info.clone(), self.hints.clone(), self.alarm.clone())
                        .await?,
                ),
            };
            let health = node.examine(primary.heirs).await?;
            if primary.slots.iter().any(|slots| slots.contains(&keys::slot(keys::FORMAT))) {
                format = match node.check_format().await {
                    verdict @ (Ok(()) | Err(StoreError::NewerFormat(_))) => Some(verdict),
                    Err(error) => return Err(error),
                };
            }
            Ok((node, Arc::new(health)))
        };
        let state = state.await.map_err(|error| match error {
            StoreError::Unavailable(cause) | StoreError::Script(cause) => {
                StoreError::Unavailable(format!("{address}: {cause}"))
            }
            other => other,
        });
        let is_new = kept.is_none() && state.is_ok();
        (Shard { address, slots: primary.slots.clone(), state }, is_new, format)
    }
}
