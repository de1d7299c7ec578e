//! Moves a Cluster's slot to another shard, in the steps that `redis-cli --cluster reshard` takes.

use super::RedisSet;
use crate::{Redis, block_until};

/// A slot that is on its way.
pub struct SlotMove<'a> {
    set: &'a RedisSet,
    slot: String,
    pub from: &'a Redis,
    pub to: &'a Redis,
}

fn id(node: &Redis) -> String {
    node.query(&["CLUSTER", "MYID"]).unwrap()
}

/// The id of the node that `node` takes for the owner of `slot`.
fn owner_known_to(node: &Redis, slot: &str) -> Option<String> {
    let slot: u16 = slot.parse().unwrap();
    let holds = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().is_ok_and(|first| (first..=last.parse().unwrap()).contains(&slot))
    };
    let view: String = node.query(&["CLUSTER", "NODES"]).ok()?;
    let line = view.lines().find(|line| line.split(' ').skip(8).any(holds))?;
    line.split(' ').next().map(String::from)
}

impl RedisSet {
    fn slot_of(&self, key: &str) -> String {
        self.nodes[0].query::<u16>(&["CLUSTER", "KEYSLOT", key]).unwrap().to_string()
    }

    /// The primary of a Cluster that holds `key`.
    pub fn owner_of(&self, key: &str) -> &Redis {
        let slot = self.slot_of(key);
        self.nodes.iter().find(|node| owner_known_to(node, &slot) == Some(id(node))).unwrap()
    }

    /// Starts to move the slot of `key` to the next primary.
    pub fn start_move(&self, key: &str) -> SlotMove<'_> {
        let (slot, from, primaries) = (self.slot_of(key), self.owner_of(key), self.primaries());
        let place = primaries.iter().position(|node| node.address() == from.address()).unwrap();
        let to = primaries[(place + 1) % primaries.len()];
        to.query::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(from)]).unwrap();
        from.query::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(to)]).unwrap();
        SlotMove { set: self, slot, from, to }
    }
}

impl SlotMove<'_> {
    /// Moves up to `most` keys, and says whether there were any.
    pub fn carry(&self, most: usize) -> bool {
        let list = ["CLUSTER", "GETKEYSINSLOT", &self.slot, &most.to_string()];
        let keys: Vec<String> = self.from.query(&list).unwrap();
        if keys.is_empty() {
            return false;
        }
        let port = self.to.address().port().to_string();
        let mut words = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "60000", "KEYS"];
        words.extend(keys.iter().map(String::as_str));
        // Without REPLACE this fails if anyone has written to the target's half of the slot.
        self.from.query::<()>(&words).unwrap();
        true
    }

    /// Moves the other keys, and waits until every node knows the new owner.
    pub fn finish(self) {
        while self.carry(100) {}
        let owner = id(self.to);
        for node in [self.to, self.from].into_iter().chain(self.set.primaries()) {
            node.query::<()>(&["CLUSTER", "SETSLOT", &self.slot, "NODE", &owner]).unwrap();
        }
        let knows = |node| owner_known_to(node, &self.slot).as_ref() == Some(&owner);
        block_until("all nodes know the slot's new owner", || self.set.nodes.iter().all(knows));
    }
}
