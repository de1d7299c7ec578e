//! A Redis that has gone back in time must not have its old jobs sent again unasked.

use std::{fs, path::PathBuf, time::Duration};

use ritmo_proto::{AccountStatus, Cause};
use ritmo_testkit::Redis;

use crate::harness::{ACCOUNT, Fleet, messages};

/// Its append-only files as they are now.
fn back_up(redis: &Redis) -> Vec<(PathBuf, Vec<u8>)> {
    let (_, folder): (String, String) = redis.query(&["CONFIG", "GET", "dir"]).unwrap();
    let paths = fs::read_dir(folder + "/appendonlydir").unwrap().map(|file| file.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// Sends a campaign, and then gives Redis back what it held before. With `new_coordinator`, only the
/// worker can know.
async fn expect_a_hold(new_coordinator: bool) {
    let mut fleet = Fleet::on(Redis::start());
    fleet.account("idle", "idle-token");
    let mut coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    api.enqueue(messages(0..5)).await;
    let backup = back_up(&fleet.redis.nodes[0]);
    let _worker = fleet.worker().await;
    assert_eq!(api.drained(ACCOUNT).await.sent, 5);

    if new_coordinator {
        coordinator.kill();
    }
    fleet.redis.nodes[0].kill();
    backup.into_iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    fleet.redis.nodes[0].restart();
    if new_coordinator {
        coordinator.restart().await;
    }
    let is_held = |status: &AccountStatus| status.cause() == Cause::Held && status.workers == 1;
    assert_eq!(api.await_status(ACCOUNT, "is held", is_held).await.counts.unwrap().queued, 5);
    fleet.expect_silence(Duration::from_millis(500)).await;
    assert!(fleet.run(&["status"]).await.success().contains("Redis has gone back in time"));
    api.enqueue_when_available("idle", messages(5..6)).await;
    fleet.expect_once_each(6).await;

    fleet.run(&["jobs", "cancel", "--account", ACCOUNT]).await.success();
    api.enqueue(messages(6..7)).await;
    let resumed = fleet.run(&["resume", "--held", "--json"]).await.json();
    assert_eq!(resumed, serde_json::json!({ "accounts": [ACCOUNT] }));
    fleet.expect_once_each(7).await;
}

#[tokio::test]
async fn a_coordinator_that_remembers_more_than_redis_holds_the_jobs() {
    expect_a_hold(false).await;
}

#[tokio::test]
async fn a_worker_that_remembers_more_than_redis_holds_the_jobs() {
    expect_a_hold(true).await;
}
