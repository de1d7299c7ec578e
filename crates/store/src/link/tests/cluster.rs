//! Slots that move, and shards that are away.

use ritmo_testkit::{RedisSet, Topology};

use super::*;
use crate::keys;

/// A key on the same shard as `other`, or on another one.
fn key_beside(set: &RedisSet, other: &str, same_shard: bool) -> String {
    let shard = set.owner_of(other).address();
    let mut keys = (0..).map(|n| format!("ritmo:{{key {n}}}"));
    keys.find(|key| (set.owner_of(key).address() == shard) == same_shard).unwrap()
}

#[tokio::test]
async fn a_slot_on_the_move_is_left_alone_and_harms_no_other() {
    let set = RedisSet::start(Topology::ReplicatedCluster);
    let (link, neighbour) = (link(set.plain_url()), key_beside(&set, KEY, true));
    await_service(&link, KEY).await;
    let primary = link.primary(KEY).await.unwrap();
    let before = count(&primary, KEY).await.unwrap();
    // The barrier's own key is on the move too.
    let records: Vec<String> = set.owner_of(KEY).query(&["KEYS", "ritmo:primary:*"]).unwrap();
    let number =
        |key: &&String| key.trim_matches(|c: char| !c.is_numeric()).parse::<u32>().unwrap();
    let record = set.start_move(records.iter().min_by_key(number).unwrap());
    record.carry(10);

    let moving = set.start_move(KEY);
    for _ in ["before its key has gone", "and after"] {
        assert_eq!(count(&primary, KEY).await, Err(StoreError::Moving));
        count_durably(&link, &neighbour).await.unwrap();
        moving.carry(10);
    }
    moving.finish();
    record.finish();

    assert_eq!(count(&primary, KEY).await, Err(StoreError::Moving));
    let after = link.on_primary(KEY, async |primary| count(&primary, KEY).await).await;
    assert_eq!(after, Ok(before + 1));
    count(&primary, &neighbour).await.unwrap();
}

#[tokio::test]
async fn a_shard_that_is_silent_from_the_start_delays_no_other_though_it_holds_the_format() {
    let set = RedisSet::builder(Topology::Cluster).linked().start();
    let elsewhere = key_beside(&set, keys::FORMAT, false);
    await_service(&link(set.url()), &elsewhere).await;
    let silent = set.owner_of(keys::FORMAT).address();
    set.links.iter().filter(|it| it.server() == silent).for_each(ritmo_testkit::Link::black_hole);

    let link = link(set.url());
    tokio::select! {
        _ = link.primary(keys::FORMAT) => panic!("the other shard waited for the silent one"),
        written = count_durably(&link, &elsewhere) => assert!(written.is_ok(), "{written:?}"),
    }

    assert!(matches!(link.primary(keys::FORMAT).await, Err(StoreError::Unavailable(_))));
    count_durably(&link, &elsewhere).await.unwrap();
}

#[tokio::test]
async fn a_shard_remembers_its_replica_though_the_cluster_has_forgotten_it() {
    let set = RedisSet::start(Topology::ReplicatedCluster);
    let (first, old) = (link(set.url()), set.owner_of(KEY));
    eventually("the replica is remembered", async || {
        let _ = count_durably(&first, KEY).await;
        let records: Vec<String> = old.query(&["KEYS", "ritmo:primary:*"]).unwrap();
        records.iter().any(|key| old.says(&["HGET", key, "replicas"], "1"))
    })
    .await;
    await_service(&first, KEY).await;
    drop(first);

    old.kill();
    set.replace(old);

    let link = link(set.url());
    await_refusal(&link, "only 0 of its 1").await;
    old.restart();
    await_service(&link, KEY).await;
}

#[tokio::test]
async fn a_record_that_comes_with_a_slot_says_nothing_of_its_new_shard() {
    let (set, record) = (RedisSet::start(Topology::Cluster), keys::primary(0));
    await_service(&link(set.url()), &record.replace("primary", "test")).await;
    set.owner_of(&record).query::<()>(&["HSET", &record, "replicas", "1"]).unwrap();

    set.start_move(&record).finish();

    await_service(&link(set.url()), &record.replace("primary", "test")).await;
}

#[tokio::test]
async fn nodes_that_announce_addresses_are_checked_against_the_server_name() {
    let set = RedisSet::builder(Topology::Cluster).secured_as("redis.test").start();
    let named = |name: Option<&str>| {
        let (ca_file, tls_server_name) = (set.ca_file().map(Into::into), name.map(Into::into));
        let config = RedisConfig { ca_file, tls_server_name, ..config(set.plain_url()) };
        Link::new(&config, None).unwrap()
    };

    await_refusal(&named(None), "certificate").await;
    await_refusal(&named(Some("other.test")), "certificate").await;
    let link = named(Some("redis.test"));
    await_service(&link, KEY).await;
    await_service(&link, &key_beside(&set, KEY, false)).await;
}

#[test]
fn a_shard_of_any_one_slot_has_a_key_for_its_record() {
    let slots = (0..super::super::record::NUMBERS).map(|n| keys::slot(&keys::primary(n)));
    assert_eq!(slots.collect::<std::collections::HashSet<_>>().len(), usize::from(keys::SLOTS));
}
