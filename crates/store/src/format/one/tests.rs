//! The upgrade, on what Ritmo 0.1.0 stored. The snapshots are never made anew.
//!
//! `format-1.rdb` is described with the outbox's tests. `budgets.rdb` is of a fleet with the limit
//! 3/1h, saved at [`SAVED_AT`] with no key expiring. Each account's token is its name, unless said:
//!
//! - `early` was paused before its first worker came.
//! - `rotated` was paused, and its token went from `old` to `new`.
//! - `a` and `b` share the name `company {1}`, which is capped at 2/1m and 20/1d.
//! - `moved` was paused, given the name `elsewhere`, and resumed.
//! - Of tokens with no account, `tenant` is capped at 1/1s, `throttled` has just been told to wait ten
//!   minutes, and `spent` has made two requests, one still unanswered.

use std::{future::poll_fn, pin::pin, task::Poll};

use futures_util::future::join_all;
use ritmo_core::{Fingerprint, Orders, provider::Plan};
use ritmo_law::{Rules, Tuning};
use ritmo_proto::{Hello, Serving};
use ritmo_testkit::{Redis, RedisSet, Topology};

use super::*;
use crate::{
    RedisConfig,
    registry::{Order, Registration},
};

const BUDGETS_RDB: &[u8] = include_bytes!("budgets.rdb");
const FIRST_RDB: &[u8] = include_bytes!("../../outbox/tests/format-1.rdb");
const SAVED_AT: f64 = 1_798_896_293_055.0;

/// Every key of a snapshot, as DUMP gives it.
fn keys_of(snapshot: &[u8]) -> Vec<(String, Vec<u8>)> {
    let redis = Redis::with(&[]);
    redis.load(snapshot);
    let dump = |key: String| (key.clone(), redis.query(&["DUMP", &key]).unwrap());
    redis.query::<Vec<String>>(&["KEYS", "*"]).unwrap().into_iter().map(dump).collect()
}

fn connect(url: &str) -> Store {
    let config = RedisConfig { url: Some(url.into()), ..RedisConfig::default() };
    Store::with_clock(&config, || SAVED_AT).unwrap().for_upgrade()
}

/// Puts these keys in the place of all that Redis holds.
async fn fill(store: &Store, keys: &[(String, Vec<u8>)]) {
    for primary in store.0.primaries().await.unwrap() {
        primary.command::<()>(&redis::cmd("FLUSHALL")).await.unwrap();
    }
    for (key, dump) in keys {
        let restore = redis::cmd("RESTORE").arg(key).arg(0).arg(dump).arg("REPLACE").take();
        store.0.primary(key).await.unwrap().command::<()>(&restore).await.unwrap();
    }
}

fn token(token: &str) -> BudgetId {
    BudgetId::of_token("zapster", &Fingerprint::of(token).to_string()).unwrap()
}

/// Whether the budget that a token is counted in is paused, and its cap.
fn orders(registry: &Registry, of: &str) -> (bool, String) {
    let contents = registry.read();
    let orders = contents.orders(&contents.resolve(token(of)));
    (orders.paused, Vec::from_iter(orders.cap.iter().map(ToString::to_string)).join(" "))
}

async fn expect_upgraded(store: &Store) -> Registry {
    assert_eq!(mark(store).await.unwrap().as_deref(), Some(CURRENT));
    assert_eq!(store.keys_like("ritmo:v1:*").await.unwrap(), [""; 0]);
    let registry = Registry::new(store.clone());
    registry.loaded().await.unwrap();
    expect_records(&registry);
    expect_no_refill(store).await;
    registry
}

async fn expect_no_refill(store: &Store) {
    let limits = vec!["3/1h".parse().unwrap()];
    let plan = Plan { capped: true, ..Plan::new("limits", limits, 3).unwrap() };
    let rules = Rules { plan: &plan, tuning: &Tuning::DEFAULT };
    let status = async |of| store.describe(&token(of), rules, &Orders::default()).await.unwrap().0;
    let (spent, throttled) = (status("spent").await, status("throttled").await);
    assert_eq!(
        (spent.limits[0].requests, spent.limits[0].used, spent.throttled_seconds),
        (3, 2, 0.0)
    );
    assert!((590.0..700.0).contains(&throttled.throttled_seconds), "{throttled:?}");
}

fn expect_records(registry: &Registry) {
    let names = Vec::from_iter(registry.read().account_names().cloned());
    assert_eq!(names, ["a", "b", "early", "moved", "rotated"]);
    for (of, paused, cap) in [
        ("early", true, ""),
        ("old", true, ""),
        ("new", true, ""),
        ("a", false, "2/1m 20/1d"),
        ("b", false, "2/1m 20/1d"),
        ("moved", false, ""),
        ("tenant", false, "1/1s"),
        ("spent", false, ""),
    ] {
        assert_eq!(orders(registry, of), (paused, cap.into()), "{of}");
    }
}

async fn register(registry: &Registry, accounts: &[(&str, &str, &str)]) {
    let serving = |&(account, token, budget): &(&str, &str, &str)| Serving {
        account: account.into(),
        provider: "zapster".into(),
        token_fingerprint: Fingerprint::of(token).to_string(),
        budget: budget.into(),
        ..Serving::default()
    };
    let hello = Hello { accounts: accounts.iter().map(serving).collect(), ..Hello::default() };
    let registrations = hello.accounts.iter().map(|it| Registration::try_from(it).unwrap());
    registry
        .join(&hello, &ritmo_core::access::Rights::of_anyone(), registrations.collect())
        .await
        .unwrap();
}

#[tokio::test]
async fn accounts_keep_their_budgets_and_orders_when_their_workers_come_back() {
    let redis = Redis::with(&[]);
    redis.load(BUDGETS_RDB);
    let store = connect(&redis.url());
    upgrade(&store, Duration::ZERO).await.unwrap();
    let registry = expect_upgraded(&store).await;
    let budgets = || ["early", "old", "new", "a", "b"].map(|of| registry.read().resolve(token(of)));
    let before = budgets();

    let company = "company {1}";
    let same =
        [("early", "early", ""), ("rotated", "new", ""), ("a", "a", company), ("b", "b", company)];
    // The pause that 0.1.0 left in the first budget of `moved` must not come back.
    register(&registry, &[&same[..], &[("moved", "moved", "")]].concat()).await;
    assert_eq!((budgets(), registry.read().resolve(token("moved"))), (before, token("moved")));
    expect_records(&registry);
}

#[tokio::test]
async fn the_first_snapshot_opens_paused_and_capped() {
    let redis = Redis::with(&[]);
    redis.load(FIRST_RDB);
    redis.query::<()>(&["CONFIG", "SET", "appendonly", "yes", "appendfsync", "always"]).unwrap();
    let store = connect(&redis.url());
    let is_upgraded = async || upgrade(&store, Duration::ZERO).await.is_ok();
    ritmo_testkit::eventually("Redis has written its first AOF", is_upgraded).await;
    let registry = Registry::new(store.clone());
    registry.loaded().await.unwrap();
    assert_eq!(orders(&registry, "token"), (true, "2/1s".into()));
    assert_eq!(Vec::from_iter(store.outbox_names().await.unwrap()), ["shop"]);
}

#[tokio::test]
async fn jobs_stay_with_the_old_release_on_a_redis_that_this_one_would_refuse() {
    let redis = Redis::with(&[]);
    redis.load(FIRST_RDB);
    let result = upgrade(&connect(&redis.url()), Duration::ZERO).await;
    assert!(matches!(result, Err(StoreError::NotDurable(_))), "{result:?}");
    assert_eq!(redis.query(&["GET", keys::FORMAT]), Ok(OLD.to_owned()));
}

/// Runs `work` until it has waited `waits` times. Returns whether it has ended.
async fn run_for(waits: usize, work: impl Future<Output = Result<(), StoreError>>) -> bool {
    let (mut work, mut left) = (pin!(work), waits);
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(outcome) => Poll::Ready(outcome.map(|()| true).unwrap()),
        Poll::Pending if left == 0 => Poll::Ready(false),
        Poll::Pending => {
            left -= 1;
            Poll::Pending
        }
    })
    .await
}

#[tokio::test]
async fn it_can_be_killed_wherever_it_waits_for_redis() {
    let (redis, keys) = (Redis::with(&[]), keys_of(BUDGETS_RDB));
    let store = connect(&redis.url());
    let mut marks = Vec::new();
    for waits in 0.. {
        fill(&store, &keys).await;
        if run_for(waits, upgrade(&store, Duration::ZERO)).await {
            break;
        }
        marks.extend(mark(&store).await.unwrap());
        upgrade(&store, Duration::ZERO).await.unwrap();
        expect_upgraded(&store).await;
    }
    assert!(MARKS.iter().all(|stage| marks.contains(&stage.to_string())), "{marks:?}");
}

#[tokio::test]
async fn one_that_is_frozen_anywhere_undoes_no_later_order() {
    let (redis, keys) = (Redis::with(&[]), keys_of(BUDGETS_RDB));
    let store = connect(&redis.url());
    for waits in 0.. {
        fill(&store, &keys).await;
        let mut frozen = pin!(upgrade(&store, Duration::ZERO));
        if run_for(waits, &mut frozen).await {
            break;
        }
        upgrade(&store, Duration::ZERO).await.unwrap();
        let registry = expect_upgraded(&store).await;
        registry.order_budget(&token("new"), &Order::Resume).await.unwrap();

        frozen.await.unwrap();
        registry.refresh().await.unwrap();
        assert!(!orders(&registry, "new").0, "frozen at wait {waits}");
        assert_eq!(mark(&store).await.unwrap().as_deref(), Some(CURRENT));
    }
}

#[tokio::test]
async fn several_coordinators_upgrade_a_cluster_at_once() {
    let cluster = RedisSet::start(Topology::Cluster);
    let stores = [(); 3].map(|()| connect(&cluster.url()));
    for store in &stores {
        ritmo_testkit::eventually("every shard answers", async || {
            store.0.primaries().await.is_ok()
        })
        .await;
    }
    fill(&stores[0], &keys_of(BUDGETS_RDB)).await;
    let upgrades = join_all(stores.iter().map(|store| upgrade(store, Duration::ZERO))).await;
    assert_eq!(upgrades, [Ok(()), Ok(()), Ok(())]);
    expect_upgraded(&stores[0]).await;
}

#[tokio::test]
async fn a_check_and_a_newer_format_leave_redis_untouched() {
    let redis = Redis::with(&[]);
    let store = || crate::test_clock::store(&redis);
    redis.query::<()>(&["SET", keys::FORMAT, OLD]).unwrap();
    assert!(store().check().await.iter().any(|it| it.detail.contains("format 1")));
    assert_eq!(redis.query(&["GET", keys::FORMAT]), Ok(OLD.to_owned()));

    redis.query::<()>(&["FLUSHALL"]).unwrap();
    redis.query::<()>(&["SET", keys::FORMAT, "3"]).unwrap();
    assert_eq!(store().upgrade().await, Err(StoreError::NewerFormat("3".into())));
    assert_eq!(redis.query::<Vec<String>>(&["KEYS", "*"]).unwrap(), [keys::FORMAT]);
}

#[test]
fn a_budget_that_is_cut_short_is_not_read() {
    let redis = Redis::with(&[]);
    redis.load(BUDGETS_RDB);
    let packed: Vec<u8> =
        redis.query(&["GET", &format!("{BUDGETS}{{{}}}", token("spent"))]).unwrap();
    assert_eq!(OldBudget::read(&packed).unwrap().ledger.limits[0].slots.len(), 2);
    assert!((0..packed.len()).all(|length| OldBudget::read(&packed[..length]).is_none()));
}
