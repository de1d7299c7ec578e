//! Finds the primaries.
//!
//! The redis crate's Cluster and Sentinel clients re-send commands after an error, follow `ASK` into
//! a slot that is half moved, and keep a demoted primary. So the store asks where the primaries are,
//! and talks to each over plain connections.

use std::{collections::HashMap, ops::RangeInclusive, time::Duration};

use futures_util::future::select_ok;
use redis::{Client, ConnectionAddr, ConnectionInfo, Value, aio::MultiplexedConnection};
use tokio::time::{sleep, timeout};

use super::{info::Info, node::SILENCE};
use crate::{
    StoreError,
    config::{Address, Topology},
    keys,
};

/// How long the first node has to answer before all the others are asked too.
const HEAD_START: Duration = Duration::from_millis(100);

/// One primary, and what it holds.
#[derive(Clone)]
pub(super) struct Shard {
    pub server: ConnectionInfo,
    pub slots: Vec<RangeInclusive<u16>>,
    /// How many replicas could be promoted, when Sentinel or the Cluster says so.
    pub promotable: usize,
    /// In a Cluster, the ids of its nodes, the primary's first.
    pub members: Vec<String>,
}

pub(super) struct Layout {
    pub is_cluster: bool,
    pub shards: Vec<Shard>,
    /// Every node of a Cluster, since the seeds may all be gone one day.
    nodes: Vec<ConnectionInfo>,
}

/// A server that can say where the primaries are.
struct Informant {
    server: ConnectionInfo,
    connection: Option<MultiplexedConnection>,
}

/// Asks Sentinels or Cluster nodes, starting with the last one that answered.
pub(super) struct Finder<'a> {
    address: &'a Address,
    informants: Vec<Informant>,
}

impl Shard {
    pub fn address(&self) -> String {
        self.server.addr().to_string()
    }

    pub fn holds(&self, key: &str) -> bool {
        let slot = keys::slot(key);
        self.slots.iter().any(|slots| slots.contains(&slot))
    }
}

impl Layout {
    pub fn whole(server: ConnectionInfo, promotable: usize) -> Self {
        let shard =
            Shard { server, slots: vec![0..=keys::SLOTS - 1], promotable, members: Vec::new() };
        Self { is_cluster: false, shards: vec![shard], nodes: Vec::new() }
    }

    fn is_whole(&self) -> bool {
        let slots = self.shards.iter().flat_map(|shard| &shard.slots);
        slots.map(|slots| slots.len()).sum::<usize>() == usize::from(keys::SLOTS)
    }
}

impl<'a> Finder<'a> {
    pub fn new(address: &'a Address) -> Self {
        let mut finder = Self { address, informants: Vec::new() };
        finder.meet(&[]);
        fastrand::shuffle(&mut finder.informants);
        finder
    }

    /// Starts the next search with another, since this one may be behind, or cut off from the rest.
    pub fn distrust(&mut self) {
        self.informants.rotate_left(1);
    }

    pub async fn find(&mut self) -> Result<Layout, StoreError> {
        let address = self.address;
        let ask = |(place, informant): (usize, _)| {
            Box::pin(async move {
                if place > 0 {
                    sleep(HEAD_START).await;
                }
                Informant::ask(informant, address).await.map(|layout| (place, layout))
            })
        };
        let (place, layout) = select_ok(self.informants.iter_mut().enumerate().map(ask)).await?.0;
        self.informants.rotate_left(place);
        self.meet(&layout.nodes);
        // A node that has just joined knows only some of the slots.
        if !layout.is_whole() {
            self.distrust();
        }
        Ok(layout)
    }

    /// Makes the seeds and `nodes` the informants. There is always a seed.
    fn meet(&mut self, nodes: &[ConnectionInfo]) {
        let servers = || self.address.seeds.iter().chain(nodes);
        self.informants.retain(|known| servers().any(|it| it.addr() == known.server.addr()));
        for server in servers() {
            if self.informants.iter().all(|known| known.server.addr() != server.addr()) {
                self.informants.push(Informant { server: server.clone(), connection: None });
            }
        }
    }
}

async fn in_time<T>(call: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    let late = |_| StoreError::unavailable(format!("no answer within {SILENCE:?}"));
    timeout(SILENCE, call).await.map_err(late)?
}

impl Informant {
    async fn ask(&mut self, address: &Address) -> Result<Layout, StoreError> {
        let layout = async {
            let mut connection = match self.connection.clone() {
                Some(connection) => connection,
                None => in_time(connect(&self.server, address)).await?,
            };
            self.connection = Some(connection.clone());
            in_time(ask_any(&mut connection, &self.server, address)).await
        };
        layout.await.map_err(|error| {
            self.connection = None;
            error.at(self.server.addr())
        })
    }
}

async fn connect(
    server: &ConnectionInfo,
    address: &Address,
) -> Result<MultiplexedConnection, StoreError> {
    let (target, config) = address.dial(server);
    Ok(Client::open(target)?.get_multiplexed_async_connection_with_config(&config).await?)
}

async fn ask_any(
    connection: &mut MultiplexedConnection,
    server: &ConnectionInfo,
    address: &Address,
) -> Result<Layout, StoreError> {
    match &address.topology {
        Topology::Sentinel { master } => return ask_sentinel(connection, master, address).await,
        Topology::Cluster => {}
        // Hosts sell Clusters behind one plain address.
        Topology::Single => {
            let info: Info = redis::cmd("INFO").arg("cluster").query_async(connection).await?;
            if info.number("cluster_enabled") != Some(1) {
                return Ok(Layout::whole(server.clone(), 0));
            }
        }
    }
    ask_cluster(connection, server.addr(), address).await
}

async fn ask_sentinel(
    sentinel: &mut MultiplexedConnection,
    master: &str,
    address: &Address,
) -> Result<Layout, StoreError> {
    let mut questions = redis::pipe();
    questions.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(master);
    questions.cmd("SENTINEL").arg("REPLICAS").arg(master);
    let ((host, port), replicas): ((String, u16), Vec<HashMap<String, String>>) =
        questions.query_async(sentinel).await.map_err(|error| {
            StoreError::unavailable(format!("asking Sentinel for `{master}`: {error}"))
        })?;
    // Even with none, since a primary that is cut off may have been replaced already.
    let promotable = replicas.iter().filter(|it| is_promotable(it)).count().max(1);
    Ok(Layout::whole(address.at(host, port), promotable))
}

/// Any node that this Sentinel has heard from and does not call down may be promoted, or may have
/// been already: only the Sentinel that leads a failover knows which. Such a node confirms nothing
/// more, which is what stops the old primary from taking jobs that the new one will not have.
fn is_promotable(replica: &HashMap<String, String>) -> bool {
    let field = |name: &str| replica.get(name).map_or("", String::as_str);
    !field("runid").is_empty() && !field("flags").contains("s_down")
}

async fn ask_cluster(
    connection: &mut MultiplexedConnection,
    asked: &ConnectionAddr,
    address: &Address,
) -> Result<Layout, StoreError> {
    let server = |node: &Value| {
        let [host, Value::Int(port), ..] = node.as_sequence()? else { return None };
        // A node that does not know its own address is the one that was asked.
        let host = match (redis::from_redis_value_ref::<String>(host), asked) {
            (Ok(host), _) if !host.is_empty() => host,
            (_, ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. }) => host.clone(),
            _ => return None,
        };
        Some(address.at(host, u16::try_from(*port).ok()?))
    };
    let id = |node: &Value| redis::from_redis_value_ref(node.as_sequence()?.get(2)?).ok();
    let ranges: Vec<Vec<Value>> =
        redis::cmd("CLUSTER").arg("SLOTS").query_async(connection).await?;
    let mut layout = Layout { is_cluster: true, shards: Vec::new(), nodes: Vec::new() };
    for range in ranges {
        let [Value::Int(first), Value::Int(last), primary, replicas @ ..] = &range[..] else {
            return Err(StoreError::malformed());
        };
        let (primary, slots) =
            (server(primary).ok_or_else(StoreError::malformed)?, *first as u16..=*last as u16);
        match layout.shards.iter_mut().find(|known| known.server.addr() == primary.addr()) {
            Some(known) => known.slots.push(slots),
            None => {
                layout.nodes.extend(replicas.iter().filter_map(server).chain([primary.clone()]));
                let (promotable, members) = (replicas.len(), range.iter().filter_map(id).collect());
                layout.shards.push(Shard {
                    server: primary,
                    slots: vec![slots],
                    promotable,
                    members,
                });
            }
        }
    }
    if layout.shards.is_empty() {
        return Err(StoreError::unavailable("the Cluster has no slots assigned"));
    }
    layout.shards.sort_by_key(Shard::address);
    Ok(layout)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_that_another_sentinel_has_promoted_must_still_confirm() {
        for (runid, flags, role, link, expected) in [
            ("a1", "slave", "slave", "ok", true),
            ("a1", "slave,disconnected", "master", "err", true),
            ("a1", "slave", "slave", "err", true),
            ("a1", "s_down,slave", "slave", "ok", false),
            ("", "slave,disconnected", "slave", "err", false),
        ] {
            let fields = [
                ("runid", runid),
                ("flags", flags),
                ("role-reported", role),
                ("master-link-status", link),
            ];
            let replica = fields.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
            assert_eq!(is_promotable(&replica), expected, "{fields:?}");
        }
    }
}
