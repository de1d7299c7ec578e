//! Finds the primaries.
//!
//! The redis crate's Cluster and Sentinel clients re-send commands after an error and keep a
//! demoted primary, and `WAIT` must follow a write on the very same connection. So the store asks
//! where the primaries are, and talks to each over plain connections.

use std::{collections::HashMap, ops::RangeInclusive};

use futures_util::future::select_ok;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, Value,
    aio::MultiplexedConnection,
};

use crate::{
    StoreError,
    config::{Address, Topology},
};

#[derive(Clone)]
pub(super) struct Primary {
    pub info: ConnectionInfo,
    pub slots: Vec<RangeInclusive<u16>>,
    /// How many replicas could be promoted, when Sentinel or the Cluster says so.
    pub heirs: usize,
}

/// Asks Sentinels or Cluster nodes, and keeps its connection to the last one that answered.
#[derive(Default)]
pub(super) struct Finder {
    asked: Option<(ConnectionInfo, MultiplexedConnection)>,
    /// Cluster nodes seen before, since the seeds may all be gone.
    known: Vec<ConnectionInfo>,
}

impl Finder {
    /// Makes the next search start afresh, since the one asked so far may be cut off from the rest.
    pub fn distrust(&mut self) {
        self.asked = None;
    }

    pub async fn find(&mut self, address: &Address) -> Result<Vec<Primary>, StoreError> {
        if address.topology == Topology::Single {
            return Ok(address.seeds.iter().map(|info| whole(info.clone(), 0)).collect());
        }
        let (info, mut connection) = match self.asked.take() {
            Some(asked) => asked,
            None => {
                let mut candidates: Vec<_> = address.seeds.iter().chain(&self.known).collect();
                fastrand::shuffle(&mut candidates);
                select_ok(candidates.into_iter().map(|info| Box::pin(connect(info)))).await?.0
            }
        };
        let primaries = match &address.topology {
            Topology::Sentinel { master } => {
                vec![ask_sentinel(&mut connection, master, address).await?]
            }
            _ => ask_cluster(&mut connection, info.addr(), address).await?,
        };
        if address.topology == Topology::Cluster {
            self.known = primaries.iter().map(|primary| primary.info.clone()).collect();
        }
        // A node that has just joined knows only some of the slots, so next time ask another.
        let slots: usize =
            primaries.iter().flat_map(|primary| &primary.slots).map(|range| range.len()).sum();
        self.asked = (slots == 16384).then_some((info, connection));
        Ok(primaries)
    }
}

fn whole(info: ConnectionInfo, heirs: usize) -> Primary {
    Primary { info, slots: vec![0..=16383], heirs }
}

async fn connect(
    info: &ConnectionInfo,
) -> Result<(ConnectionInfo, MultiplexedConnection), StoreError> {
    let config = AsyncConnectionConfig::new().set_response_timeout(Some(super::node::TIMEOUT / 2));
    let connection =
        Client::open(info.clone())?.get_multiplexed_async_connection_with_config(&config).await;
    Ok((
        info.clone(),
        connection.map_err(|error| StoreError::unavailable(format!("{}: {error}", info.addr())))?,
    ))
}

async fn ask_sentinel(
    sentinel: &mut MultiplexedConnection,
    master: &str,
    address: &Address,
) -> Result<Primary, StoreError> {
    let mut questions = redis::pipe();
    questions.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(master);
    questions.cmd("SENTINEL").arg("REPLICAS").arg(master);
    let ((host, port), replicas): ((String, u16), Vec<HashMap<String, String>>) =
        questions.query_async(sentinel).await.map_err(|error| {
            StoreError::unavailable(format!("asking Sentinel for `{master}`: {error}"))
        })?;
    // Even with none, since a primary that is cut off may have been replaced already.
    Ok(whole(address.at(host, port), replicas.iter().filter(|it| is_heir(it)).count().max(1)))
}

/// Any node that this Sentinel has heard from and does not call down may be promoted, or may have
/// been already: only the Sentinel that leads a failover knows which. Such a node confirms nothing
/// more, which is what stops the old primary from taking jobs that the new one will not have.
fn is_heir(replica: &HashMap<String, String>) -> bool {
    let field = |name: &str| replica.get(name).map_or("", String::as_str);
    !field("runid").is_empty() && !field("flags").contains("s_down")
}

async fn ask_cluster(
    node: &mut MultiplexedConnection,
    asked: &ConnectionAddr,
    address: &Address,
) -> Result<Vec<Primary>, StoreError> {
    let ranges: Vec<Vec<Value>> = redis::cmd("CLUSTER")
        .arg("SLOTS")
        .query_async(node)
        .await
        .map_err(StoreError::unavailable)?;
    let mut primaries: Vec<Primary> = Vec::new();
    for range in ranges {
        let [Value::Int(first), Value::Int(last), Value::Array(primary), replicas @ ..] =
            &range[..]
        else {
            return Err(StoreError::malformed());
        };
        let [host, Value::Int(port), ..] = &primary[..] else {
            return Err(StoreError::malformed());
        };
        // A node that does not know its own address is the one that was asked.
        let host = match (redis::from_redis_value_ref::<String>(host), asked) {
            (Ok(host), _) if !host.is_empty() => host,
            (_, ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. }) => host.clone(),
            _ => return Err(StoreError::malformed()),
        };
        let (info, slots) = (address.at(host, *port as u16), *first as u16..=*last as u16);
        match primaries.iter_mut().find(|known| known.info.addr() == info.addr()) {
            Some(known) => known.slots.push(slots),
            None => primaries.push(Primary { info, slots: vec![slots], heirs: replicas.len() }),
        }
    }
    if primaries.is_empty() {
        return Err(StoreError::unavailable("the Cluster has no slots assigned"));
    }
    Ok(primaries)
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
            assert_eq!(is_heir(&replica), expected, "{fields:?}");
        }
    }
}
