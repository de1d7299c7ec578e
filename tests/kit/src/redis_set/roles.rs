//! Changes which nodes are primaries, and waits until all agree.

use std::time::Instant;

use super::{GROUP, RedisSet, SHARDS, Topology};
use crate::{Link, PATIENCE, Redis, block_until};

impl RedisSet {
    /// Starts a planned failover, of the given shard in a Cluster. Behind one address the old
    /// primary stays up and keeps its connections, until [`Self::reunite`].
    pub fn fail_over(&self, shard: usize) {
        if let Some(front) = &self.front {
            let replica = 1 - self.behind(front);
            self.nodes[replica].promote();
            return front.redirect(self.address(replica));
        }
        block_until("a failover starts", || match self.sentinels.first() {
            Some(sentinel) => sentinel.query::<()>(&["SENTINEL", "FAILOVER", GROUP]).is_ok(),
            None => (self.nodes.iter().skip(shard).step_by(SHARDS.len()))
                .any(|node| node.query::<()>(&["CLUSTER", "FAILOVER"]).is_ok()),
        });
    }

    /// Behind one address, makes the other node a replica of the one that the address leads to.
    pub fn reunite(&self) {
        if let Some(primary) = self.front.as_ref().map(|front| self.behind(front)) {
            self.nodes[1 - primary].follow(self.address(primary));
            // So that each keeps its role through a restart.
            self.nodes.iter().for_each(|node| node.query(&["CONFIG", "REWRITE"]).unwrap());
        }
    }

    fn behind(&self, front: &Link) -> usize {
        usize::from(front.server() != self.address(0))
    }

    /// Has a replica take over from a dead primary now, as its peers would after tsuccessor wait.
    pub fn replace(&self, dead: &Redis) {
        let index = self.nodes.iter().position(|node| node.address() == dead.address()).unwrap();
        let successor = &self.nodes[(index + SHARDS.len()) % self.nodes.len()];
        let shards = if self.sentinels.is_empty() { SHARDS.len() } else { 1 };
        block_until("a replica takes over", || {
            let done = self.primaries().len() == shards;
            if !done {
                let _ = match self.sentinels.first() {
                    Some(sentinel) => sentinel.query::<()>(&["SENTINEL", "FAILOVER", GROUP]),
                    None => successor.query::<()>(&["CLUSTER", "FAILOVER", "TAKEOVER"]),
                };
            }
            done
        });
    }

    /// Waits until every node runs, has its role, and is known to its peers.
    pub fn await_health(&self) {
        let start = Instant::now();
        block_until("the Redis nodes agree on tsuccessor roles", || {
            let healthy = self.is_healthy();
            if !healthy && start.elapsed() >= PATIENCE {
                self.nodes.iter().chain(&self.sentinels).for_each(Redis::print_log);
            }
            healthy
        });
    }

    /// Waits until every replica has what its primary has now. A link that has gone silent still
    /// reads as up for a while.
    pub fn await_replication(&self) {
        let position = |node: &Redis| {
            let info: redis::InfoDict = node.query(&["INFO", "replication"]).ok()?;
            info.get::<String>("master_replid").zip(info.get::<u64>("master_repl_offset"))
        };
        for (id, reached) in self.primaries().into_iter().filter_map(position) {
            let has_it = |node| position(node).is_some_and(|it| it.0 != id || it.1 >= reached);
            block_until("the replicas catch up", || self.nodes.iter().all(has_it));
        }
    }

    fn is_healthy(&self) -> bool {
        let count = |part| self.nodes.iter().filter(|node| node.says(&["INFO"], part)).count();
        let (primaries, synced) = (count("role:master"), count("master_link_status:up"));
        let agreed = match self.topology {
            Topology::Single => true,
            Topology::OneAddress => primaries == 1,
            Topology::Sentinel => {
                primaries == 1 && self.sentinels.iter().all(|one| self.sees_all(one))
            }
            _ => self.nodes.iter().all(|node| {
                let view = node.query::<String>(&["CLUSTER", "NODES"]).unwrap_or_default();
                node.says(&["CLUSTER", "INFO"], "cluster_state:ok")
                    && node.says(&["CLUSTER", "INFO"], "cluster_slots_ok:16384")
                    && view.matches("master").count() == SHARDS.len()
                    && view.matches("slave").count() == self.nodes.len() - SHARDS.len()
                    && !view.contains("fail")
            }),
        };
        let info = |node: &Redis| node.query::<String>(&["INFO"]).unwrap_or_default();
        let online: usize = self.nodes.iter().map(|it| info(it).matches("=online").count()).sum();
        agreed && primaries + synced == self.nodes.len() && online == synced
    }

    fn sees_all(&self, sentinel: &Redis) -> bool {
        let primary = self.nodes.iter().position(|node| node.is_primary());
        let address = self.address(primary.unwrap_or(0));
        let replicas = sentinel.query::<Vec<Vec<String>>>(&["SENTINEL", "REPLICAS", GROUP]);
        let replicas = replicas.unwrap_or_default().concat();
        let well = replicas.windows(2).filter(|pair| pair[0] == "flags" && pair[1] == "slave");
        well.count() == 2
            && sentinel.says(&["INFO"], &format!("ok,address={address},slaves=2,sentinels=3"))
    }
}
