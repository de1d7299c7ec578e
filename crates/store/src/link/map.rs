//! Which primary holds which keys, and how each is doing.

use std::{ops::RangeInclusive, sync::Arc};

use super::{node::Node, topology::Layout};
use crate::{StoreError, keys};

/// The connection to a primary, or why there is none.
pub(super) type Reached = Result<Arc<Node>, StoreError>;

/// Where a method returns `None`, the first attempt to find out has not ended yet.
#[derive(Default)]
pub(super) struct Map {
    /// Whether Ritmo may work on the data. The last verdict stands while the format's shard is away.
    pub format: Option<Result<(), StoreError>>,
    /// Why no primary was ever found.
    lost: Option<StoreError>,
    is_one_server: bool,
    /// Each primary's address and state.
    shards: Vec<(String, Option<Reached>)>,
    /// Places in `shards`, in the order of their slots.
    owners: Vec<(RangeInclusive<u16>, usize)>,
}

impl Map {
    /// A primary that stays keeps its state, whatever slots it gains or loses.
    pub fn lay_out(&mut self, layout: &Layout) {
        let before = std::mem::take(&mut self.shards);
        self.owners.clear();
        for (place, shard) in layout.shards.iter().enumerate() {
            let address = shard.address();
            let state = before.iter().find(|(known, _)| *known == address);
            self.shards.push((address, state.and_then(|(_, state)| state.clone())));
            self.owners.extend(shard.slots.iter().map(|slots| (slots.clone(), place)));
        }
        self.owners.sort_by_key(|(slots, _)| *slots.start());
        (self.is_one_server, self.lost) = (!layout.is_cluster, None);
    }

    pub fn set_lost(&mut self, error: StoreError) {
        self.lost = Some(error);
    }

    pub fn set_state(&mut self, address: &str, reached: Reached) {
        if let Some((_, state)) = self.shards.iter_mut().find(|(known, _)| known == address) {
            *state = Some(reached);
        }
    }

    pub fn is_cluster(&self) -> bool {
        !self.is_one_server
    }

    pub fn node_of(&self, key: &str) -> Option<Reached> {
        if self.shards.is_empty() {
            return self.lost.clone().map(Err);
        }
        let slot = if self.is_cluster() { keys::slot(key) } else { 0 };
        let next = self.owners.partition_point(|(slots, _)| *slots.end() < slot);
        match self.owners.get(next).filter(|(slots, _)| slots.contains(&slot)) {
            Some((_, place)) => self.shards.get(*place)?.1.clone(),
            None => Some(Err(StoreError::unavailable(format!("no primary holds slot {slot}")))),
        }
    }

    pub fn is_away(&self, key: &str) -> bool {
        matches!(self.node_of(key), Some(Err(_)))
    }

    pub fn nodes(&self) -> Option<Vec<Reached>> {
        if self.shards.is_empty() {
            return self.lost.clone().map(|error| vec![Err(error)]);
        }
        self.shards.iter().map(|(_, state)| state.clone()).collect()
    }

    pub fn any_answers(&self) -> bool {
        self.shards.iter().any(|(_, state)| matches!(state, Some(Ok(_))))
    }

    /// Whether a primary is away or has lost its replicas, and so may have been replaced.
    pub fn any_in_doubt(&self) -> bool {
        let mut states = self.shards.iter().filter_map(|(_, state)| state.as_ref());
        states.any(|state| !state.as_ref().is_ok_and(|node| !node.is_in_doubt()))
    }
}
