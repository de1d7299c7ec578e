//! Keeps the map up to date, and a monitor running for each primary on it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    LinkState,
    map::Map,
    monitor::Monitor,
    topology::{Finder, Layout, Shard},
};
use crate::config::Topology;

const BETWEEN_SEARCHES: Duration = Duration::from_secs(1);
/// The same, while a primary may have been replaced or a slot has moved.
const BETWEEN_URGENT_SEARCHES: Duration = Duration::from_millis(50);

/// By address. Each monitor is a task of its own, so no primary waits for another.
type Monitors = HashMap<String, (watch::Sender<Shard>, AbortOnDropHandle<()>)>;

/// Empties the map when the store is dropped, as its nodes would keep it alive.
struct MapGuard(Arc<LinkState>);

impl Drop for MapGuard {
    fn drop(&mut self) {
        self.0.map.send_replace(Map::default());
    }
}

pub(super) async fn run(shared: Arc<LinkState>) {
    let _guard = MapGuard(shared.clone());
    let address = &shared.address;
    let (mut finder, mut monitors, mut last_fault) = (Finder::new(address), Monitors::new(), None);
    loop {
        match (finder.find().await, &address.topology, address.seeds.first()) {
            (Ok(layout), ..) => apply(&shared, layout, &mut monitors),
            // Without Sentinel there is no failover either, so the last primary still stands.
            (Err(error), ..) if !monitors.is_empty() => tracing::debug!(%error, "topology unknown"),
            (Err(error), Topology::Single, Some(server)) => {
                apply(&shared, Layout::whole(server.clone(), 0), &mut monitors);
                // Its monitor would take as long again to say so.
                shared.map.send_modify(|map| map.set_state(&server.addr().to_string(), Err(error)));
            }
            (Err(error), ..) => {
                if last_fault.replace(error.clone()).as_ref() != Some(&error) {
                    tracing::warn!(%error, "redis away");
                }
                shared.map.send_modify(|map| map.set_lost(error));
            }
        }
        sleep(BETWEEN_URGENT_SEARCHES).await;
        let is_urgent = monitors.is_empty() || shared.map.borrow().any_in_doubt();
        let pause = if is_urgent { BETWEEN_URGENT_SEARCHES } else { BETWEEN_SEARCHES };
        if timeout(pause, shared.alarm.notified()).await.is_ok() || is_urgent {
            finder.distrust();
        }
    }
}

fn apply(shared: &Arc<LinkState>, layout: Layout, monitors: &mut Monitors) {
    shared.map.send_modify(|map| map.lay_out(&layout));
    monitors.retain(|address, _| layout.shards.iter().any(|shard| shard.address() == *address));
    for shard in layout.shards {
        let (current, _) = monitors.entry(shard.address()).or_insert_with(|| {
            let (current, watched) = watch::channel(shard.clone());
            let monitor = Monitor::new(shared.clone(), watched);
            (current, AbortOnDropHandle::new(tokio::spawn(monitor.run())))
        });
        current.send_if_modified(|current| {
            let before = std::mem::replace(current, shard);
            (&before.slots, before.promotable, &before.members)
                != (&current.slots, current.promotable, &current.members)
        });
    }
}
