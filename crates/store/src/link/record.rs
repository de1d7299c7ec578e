//! What Ritmo stores about a primary, on that primary: how many replicas it has had, and the format
//! of its data.

use std::{ops::RangeInclusive, sync::LazyLock, time::Duration};

use redis::Cmd;

use super::{info::Info, node::Node};
use crate::{
    StoreError, keys,
    script::{Script, WhenFull},
};

pub(super) static REMEMBER: LazyLock<Script> =
    LazyLock::new(|| Script::new("remember", "link.remember", WhenFull::Runs));

/// How long an address may go on leading to a primary that has been replaced: twice the 30 s for
/// which Kubernetes caches DNS.
pub(super) const FAILOVER_TAKES: Duration = Duration::from_secs(60);
/// A Cluster's shard keeps copies, since the slot of any one may be on the move.
const CLUSTER_COPIES: usize = 3;
/// Enough numbered keys for every slot to have one.
pub(super) const NUMBERS: u32 = 1 << 18;

/// The record's keys: the first numbered ones that lie in `slots`, so every coordinator finds the same.
pub(super) fn keys_in(slots: &[RangeInclusive<u16>]) -> Vec<String> {
    let count: usize = slots.iter().map(|slots| slots.len()).sum();
    let is_held = |key: &String| {
        let slot = keys::slot(key);
        slots.iter().any(|slots| slots.contains(&slot))
    };
    let copies = if count == usize::from(keys::SLOTS) { 1 } else { CLUSTER_COPIES.min(count) };
    (0..NUMBERS).map(keys::primary).filter(is_held).take(copies).collect()
}

/// Whether Ritmo has found the data to be in `format` before.
pub(super) async fn has_format(node: &Node, keys: &[String], format: &str) -> bool {
    for key in keys {
        let stored = node.command::<String>(redis::cmd("HGET").arg(key).arg("format")).await;
        if stored.is_ok_and(|stored| stored == format) {
            return true;
        }
    }
    false
}

/// Notes the replicas in `info`, and returns how many the primary must have. `before` is the last
/// answer, which outlives a record that is wiped or moved. `members` are as in a shard.
pub(super) async fn remember(
    node: &Node,
    keys: &[String],
    members: &[String],
    info: &Info,
    format: &str,
    before: usize,
) -> Result<usize, StoreError> {
    let present = info.followers().iter().filter(|it| it.is_replica && it.offset > 0).count();
    let configured = node.shared.config.replicas;
    let mut most = None;
    for key in keys {
        let complete = |command: &mut Cmd| {
            command.arg(1).arg(key).arg(present).arg(configured.unwrap_or(before.min(1)));
            command.arg(configured.is_some()).arg(info.replication_id()).arg(info.predecessor());
            command.arg(FAILOVER_TAKES.as_millis() as u64).arg(format);
            command.arg(members.first().map_or("", String::as_str)).arg(members.join(" ")).arg("");
        };
        match node.run(&REMEMBER, &complete).await {
            Err(StoreError::Moving) => {}
            replicas => most = most.max(Some(replicas?)),
        }
    }
    Ok(most.unwrap_or(before.max(present)))
}
