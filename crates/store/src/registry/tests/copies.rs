//! Coordinators' copies agree with Redis, whatever becomes of it.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use ritmo_proto::Hello;
use ritmo_testkit::{Redis, eventually};

use super::*;
use crate::{
    registry::{Presence, Registry},
    test_clock,
};

pub(super) fn registry(redis: &Redis) -> Registry {
    Registry::new(test_clock::store(redis))
}

pub(super) async fn join(
    at: &Registry,
    worker: &str,
    session: u64,
    accounts: &[Serving],
) -> Presence {
    let hello =
        Hello { worker: worker.into(), session, accounts: accounts.into(), ..Hello::default() };
    at.join(
        &hello,
        &ritmo_core::access::Rights::of_anyone(),
        accounts.iter().map(registration).collect(),
    )
    .await
    .unwrap()
}

async fn expect_as_in_redis(copy: &Registry, redis: &Redis) {
    eventually("the copy is refreshed", async || copy.refresh().await.is_ok()).await;
    let fresh = registry(redis);
    fresh.loaded().await.unwrap();
    assert!(*copy.read() == *fresh.read());
}

#[tokio::test]
async fn orders_given_at_once_through_several_coordinators_all_hold() {
    let redis = Redis::start();
    let copies = [(); 4].map(|()| registry(&redis));
    let pause =
        async |n: usize| copies[n % 4].order_budget(&named(&n.to_string()), &Order::Pause).await;
    assert!(join_all((0..40).map(pause)).await.iter().all(Result::is_ok));
    for copy in &copies {
        expect_as_in_redis(copy, &redis).await;
        assert!((0..40).all(|n| copy.read().orders(&named(&n.to_string())).paused));
    }
}

#[tokio::test]
async fn a_copy_that_the_log_has_left_behind_is_read_afresh() {
    let redis = Redis::with(&[]);
    let (behind, busy) = (registry(&redis), registry(&redis));
    behind.order_budget(&named("first"), &Order::Pause).await.unwrap();
    busy.order_budget(&named("first"), &Order::Resume).await.unwrap();
    for _ in 0..200 {
        busy.order_budget(&named("other"), &Order::Pause).await.unwrap();
    }
    assert!(redis.query::<u32>(&["ZCARD", crate::keys::REGISTRY_LOG]).unwrap() < 200);
    expect_as_in_redis(&behind, &redis).await;
    assert!(!behind.read().orders(&named("first")).paused);
}

#[tokio::test]
async fn a_write_that_redis_lost_leaves_the_copy_and_the_version_still_grows() {
    let redis = Redis::with(&[]);
    let copy = registry(&redis);
    copy.order_budget(&named("kept"), &Order::Pause).await.unwrap();
    redis.query::<()>(&["SAVE"]).unwrap();
    copy.order_budget(&named("lost"), &Order::Pause).await.unwrap();
    let before = copy.read().orders(&named("lost"));

    redis.kill();
    assert!(copy.refresh().await.is_err() && copy.read().orders(&named("lost")).paused);
    redis.restart();
    expect_as_in_redis(&copy, &redis).await;
    let (kept, lost) = (copy.read().orders(&named("kept")), copy.read().orders(&named("lost")));
    assert!(kept.paused && !lost.paused && lost.version > before.version);
}

#[tokio::test]
async fn among_ten_thousand_accounts_a_change_is_written_and_read_alone() {
    let redis = Redis::with(&[]);
    let (store, calls) = (test_clock::store(&redis), Arc::new(Mutex::new(Vec::new())));
    let seen = calls.clone();
    store.observe(move |script, _, _| seen.lock().unwrap().push(script));
    let (first, second) = (Registry::new(store.clone()), Registry::new(store));
    let accounts =
        Vec::from_iter((0..10_000).map(|n| serving(&format!("a{n}"), &n.to_string(), "")));
    let mut presence = join(&first, "many", 1, &accounts).await;
    presence.renew().await.unwrap();
    expect_as_in_redis(&second, &redis).await;
    assert_eq!(second.read().account_names().count(), 10_000);

    calls.lock().unwrap().clear();
    let _one_more = join(&first, "one", 1, &[serving("new", "new", "")]).await;
    second.refresh().await.unwrap();
    assert_eq!(second.read().resolve_named(named("x"), token("new")), token("new"));
    let expected = ["registry_presence", "registry_changes", "registry_write", "registry_changes"];
    assert_eq!(*calls.lock().unwrap(), expected);
}
