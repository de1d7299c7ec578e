//! Redis as clouds sell it: it fails over behind one address, reshards, fsyncs late, and refuses commands.

use std::time::Duration;

use futures_util::future::join_all;
use ritmo_testkit::{Link, Redis, RedisSet, Topology};
use tokio::time::{sleep, timeout};
use tonic::Code;

use crate::harness::{ACCOUNT, Fleet, ask, code, eventually, messages};

const ALWAYS: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];
const EVERYSEC: &[&str] = &["--appendonly", "yes", "--appendfsync", "everysec"];

/// The host promotes the replica and points the address at it. The old primary keeps its connections.
async fn fail_over_behind_one_address(options: &[&str]) {
    let mut fleet = Fleet::on(Redis::with(options));
    let promoted = fleet.redis.nodes[0].add_replica(options);
    let front = Link::to(fleet.redis.nodes[0].address());
    fleet.limit("160/8s").set("redis.url", format!("redis://{}", front.address()));
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    api.enqueue_when_available(ACCOUNT, messages(0..60)).await;
    fleet.await_deliveries(10).await;

    promoted.promote();
    for person in 60..63 {
        let refusal = api.try_enqueue(ACCOUNT, "", messages(person..person + 1)).await.unwrap_err();
        assert_eq!(refusal.code(), Code::Unavailable, "{refusal:?}");
    }
    assert!(fleet.run(&["check"]).await.failure().contains("replica"));
    front.redirect(promoted.address());
    let _replica = promoted.add_replica(options);

    api.enqueue_when_available(ACCOUNT, messages(60..70)).await;
    fleet.redis.nodes[0].kill();
    assert_eq!(api.drained(ACCOUNT).await.sent, 70);
    fleet.expect_once_each(70).await;
}

#[tokio::test]
async fn a_failover_behind_one_address_loses_and_repeats_nothing() {
    fail_over_behind_one_address(ALWAYS).await;
}

#[tokio::test]
async fn nor_does_it_with_no_append_only_file() {
    fail_over_behind_one_address(&[]).await;
}

#[tokio::test]
async fn a_replica_with_no_append_only_file_earns_a_warning() {
    let mut fleet = Fleet::on(Redis::with(&[]));
    let _replica = fleet.redis.nodes[0].add_replica(&[]);
    let _coordinator = fleet.coordinator().await;

    let report = fleet.run(&["check"]).await.success();

    let warns = |line: &str| line.starts_with("warning") && line.contains("appendonly yes");
    assert!(report.lines().any(warns), "{report}");
}

#[tokio::test(flavor = "multi_thread")]
async fn slots_move_under_load_behind_a_plain_url() {
    let mut fleet = Fleet::on(RedisSet::start(Topology::Cluster));
    let url = fleet.redis.plain_url();
    fleet.limit("320/8s").account("other", "other-token").set("redis.url", url);
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    api.enqueue(messages(0..200)).await;

    let keys = [ACCOUNT, "registry", ACCOUNT, "ritmo:format"];
    for (round, key) in keys.into_iter().enumerate() {
        fleet.await_deliveries(20 * (round + 1)).await;
        let moving = fleet.redis.start_move(key);
        moving.carry(10);
        // The other account's slot stays, so it is served while this one is half moved.
        api.try_enqueue("other", "", messages(5 * round..5 * (round + 1))).await.unwrap();
        let others =
            || fleet.sandbox.deliveries().into_iter().filter(|it| it.token == "other-token");
        eventually("the other account sends", async || others().count() == 5 * (round + 1)).await;
        while moving.carry(20) {
            sleep(Duration::from_millis(10)).await;
        }
        moving.finish();
    }

    api.enqueue_when_available(ACCOUNT, messages(200..210)).await;
    assert_eq!(api.drained(ACCOUNT).await.sent, 210);
    fleet.expect_once_each(230).await;
}

/// Expects jobs to be refused before anything is written, with the mend, while permits work.
async fn expect_refusal(mut fleet: Fleet, mend: &str) {
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();

    let refusal = api.try_enqueue(ACCOUNT, "", messages(0..3)).await.unwrap_err();

    assert_eq!(refusal.code(), Code::FailedPrecondition, "{refusal:?}");
    assert!(refusal.message().contains(mend), "{refusal:?}");
    assert!(fleet.run(&["check"]).await.failure().contains(mend));
    assert_eq!(api.try_status(ACCOUNT).await.unwrap().counts.unwrap_or_default().queued, 0);
    assert_eq!(code(api.acquire(ask("token", 5.0)).await), Code::Ok);
    assert_eq!(fleet.sandbox.score().arrivals, 0);
}

#[tokio::test]
async fn a_replica_is_of_no_use_where_wait_is_forbidden_or_gone() {
    let (forbidden, gone) = (Redis::with(&[]), Redis::with(&["--rename-command", "WAIT", ""]));
    forbidden.query::<()>(&["ACL", "SETUSER", "default", "-wait"]).unwrap();
    for redis in [forbidden, gone] {
        let _replica = redis.add_replica(&[]);
        expect_refusal(Fleet::on(redis), "allow WAIT").await;
    }
}

#[tokio::test]
async fn jobs_go_out_where_config_and_functions_are_gone() {
    let gone = ["CONFIG", "FUNCTION", "FCALL"].map(|command| ["--rename-command", command, ""]);
    let mut fleet = Fleet::on(Redis::with(&[ALWAYS, gone.as_flattened()].concat()));
    let _replica = fleet.redis.nodes[0].add_replica(&[]);
    let (coordinator, _worker) = fleet.pair().await;

    coordinator.api().enqueue_when_available(ACCOUNT, messages(0..12)).await;

    fleet.expect_once_each(12).await;
    assert!(fleet.run(&["check"]).await.success().contains("warning"));
}

/// A fleet on `everysec`. Redis before 7.2 cannot wait for an fsync, and must refuse jobs instead:
/// `make test-redis` runs the callers' tests on newer ones.
async fn on_everysec() -> Option<Fleet> {
    let fleet = Fleet::on(Redis::with(EVERYSEC));
    if fleet.redis.nodes[0].query::<()>(&["WAITAOF", "0", "0", "1"]).is_ok() {
        return Some(fleet);
    }
    expect_refusal(fleet, "appendfsync always").await;
    None
}

#[tokio::test]
async fn a_hundred_callers_share_the_fsyncs_of_everysec() {
    let Some(mut fleet) = on_everysec().await else { return };
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    api.enqueue_when_available(ACCOUNT, messages(300..301)).await;

    join_all((0..100).map(async |caller| {
        for person in 3 * caller..3 * (caller + 1) {
            api.enqueue(messages(person..person + 1)).await;
        }
    }))
    .await;

    fleet.expect_once_each(301).await;
}

#[tokio::test]
async fn a_power_cut_on_everysec_loses_and_repeats_nothing() {
    let Some(mut fleet) = on_everysec().await else { return };
    // Ritmo must not see that the fsyncs have stopped.
    let user = ["ACL", "SETUSER", "blind", "on", ">password", "~*", "&*", "+@all", "-config"];
    fleet.redis.nodes[0].query::<()>(&user).unwrap();
    let url = format!("redis://blind:password@{}", fleet.redis.nodes[0].address());
    fleet.limit("160/8s").set("redis.url", url);
    let (coordinator, _worker) = fleet.pair().await;
    let (api, redis) = (coordinator.api(), &fleet.redis.nodes[0]);
    api.enqueue_when_available(ACCOUNT, messages(0..120)).await;
    fleet.await_deliveries(5).await;

    let cut_power = redis.stop_syncing();
    let unsynced =
        timeout(Duration::from_secs(3), api.try_enqueue(ACCOUNT, "", messages(120..130)));
    assert!(!matches!(unsynced.await, Ok(Ok(_))), "a write that was not fsynced was acknowledged");
    cut_power();
    redis.restart();
    redis.query::<()>(&user).unwrap();

    assert_eq!(api.drained(ACCOUNT).await.sent, 120);
    fleet.expect_once_each(120).await;
}
