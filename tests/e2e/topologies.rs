//! One suite over Redis alone, under Sentinel and as a Cluster, each with TLS and an ACL user.

use std::time::Duration;

use futures_util::future::join_all;
use ritmo_proto::{AcquireRequest, Budget, CheckRequest, Severity, budget::Owner};
use ritmo_testkit::{Certificates, Redis, RedisSet, Topology};
use tonic::Code;

use crate::harness::{
    ACCOUNT, Fleet, Server, ask, code, eventually, messages, most_in_window, send_through,
};

macro_rules! on_each_topology {
    ($($test:ident),* $(,)?) => {
        on_each_topology!(@module single Single $($test)*);
        on_each_topology!(@module sentinel Sentinel $($test)*);
        on_each_topology!(@module cluster Cluster $($test)*);
    };
    (@module $module:ident $topology:ident $($test:ident)*) => {
        mod $module {$(
            #[tokio::test]
            async fn $test() {
                super::$test(super::Topology::$topology).await;
            }
        )*}
    };
}

on_each_topology!(
    any_name_works_and_only_the_right_credentials_do,
    sending_goes_on_after_a_wipe_with_no_burst,
    nothing_is_lost_or_repeated_when_the_primary_dies,
    an_outage_stops_everything_and_needs_no_restart,
);

fn secured(topology: Topology) -> Fleet {
    let mut fleet = Fleet::on(RedisSet::builder(topology).secured().start());
    // On a busy machine a claim over TLS and two replicas can outlast the permit of a short window.
    fleet.limit("4000/8s");
    fleet
}

async fn any_name_works_and_only_the_right_credentials_do(topology: Topology) {
    let mut fleet = secured(topology);
    let names = ["{", "}", "{}", "{a}", "{a}{b}", "a}b{c", "ritmo:format", "é *?[", "a:b#1"];
    fleet.limit("1/10m");
    let accounts = ["a", "b", "c", "d", "e", "f", "{g}", "}h{"];
    for account in accounts {
        fleet.account(account, &format!("token-of-{account}"));
    }
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();

    // All at once, so that one batch of the coordinator's spans every shard.
    for expected in [Code::Ok, Code::ResourceExhausted] {
        let codes = join_all(names.map(async |name| {
            let budget = Budget {
                provider: "zapster".into(),
                owner: Some(Owner::Name(name.into())),
                ..Budget::default()
            };
            code(api.acquire(AcquireRequest { budget: Some(budget), ..ask("", 0.0) }).await)
        }));
        assert_eq!(codes.await, names.map(|_| expected));
    }
    for (account, batch) in accounts.into_iter().zip(names) {
        api.try_enqueue(account, batch, messages(0..1)).await.unwrap();
        assert_eq!(api.drained(account).await.sent, 1);
    }
    let findings = api.admin().check(CheckRequest {}).await.unwrap().into_inner().findings;
    let well = findings.iter().all(|finding| finding.severity() == Severity::Unspecified);
    assert!(well && !findings.is_empty(), "{findings:#?}");

    let stranger = Certificates::generate();
    for (key, value, cause) in [
        ("redis.password", "canary-password".into(), "password"),
        ("redis.ca_file", stranger.ca_file.display().to_string(), "certificate"),
    ] {
        let refused = Server::spawn(&fleet.with(key, value), "coordinator");
        let says_why = async || refused.log().to_lowercase().contains(cause);
        eventually(&format!("the log blames the {cause}"), says_why).await;
        refused.await_ready(false).await;
        assert_eq!(code(refused.api().acquire(ask("token", 5.0)).await), Code::Unavailable);
        for password in ["canary-password", RedisSet::PASSWORD, RedisSet::SENTINEL_PASSWORD] {
            assert!(!refused.log().contains(password));
        }
    }
}

async fn sending_goes_on_after_a_wipe_with_no_burst(topology: Topology) {
    let mut fleet = secured(topology);
    fleet.limit("10/2s").set("providers.zapster.burst", 10);
    fleet.sandbox.change(|settings| settings.headers = false);
    let (coordinator, _worker) = fleet.pair().await;
    let proxy = fleet.proxy().await;
    let caller = async || loop {
        send_through(&proxy, "token", "load", &[]).await;
    };

    let wipe = async {
        fleet.await_deliveries(10).await;
        for primary in fleet.redis.primaries() {
            primary.query::<()>(&["FLUSHALL"]).unwrap();
            primary.query::<()>(&["SCRIPT", "FLUSH"]).unwrap();
        }
        fleet.await_deliveries(20).await;
    };
    tokio::select! {
        _ = join_all([(); 4].map(|()| caller())) => unreachable!(),
        () = wipe => {}
    }

    // Half a second less than the window, for requests that a busy machine delays.
    let times = fleet.arrival_times();
    assert!(most_in_window(times.clone(), 1.5) <= 10, "{times:?}");
    coordinator.api().enqueue(messages(0..3)).await;
    assert_eq!(coordinator.api().drained(ACCOUNT).await.sent, 3);
}

/// The primary that holds the keys of [`ACCOUNT`].
fn primary_of_account(fleet: &Fleet) -> &Redis {
    let pattern = format!("*{ACCOUNT}*");
    let keys = |node: &&Redis| node.query::<Vec<String>>(&["KEYS", &pattern]).unwrap().len();
    fleet.redis.primaries().into_iter().max_by_key(keys).unwrap()
}

async fn nothing_is_lost_or_repeated_when_the_primary_dies(topology: Topology) {
    let mut fleet =
        secured(if topology == Topology::Cluster { Topology::ReplicatedCluster } else { topology });
    fleet.limit("800/8s");
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    api.enqueue(messages(0..150)).await;
    fleet.await_deliveries(30).await;

    let primary = primary_of_account(&fleet);
    primary.kill();
    if topology != Topology::Single {
        fleet.redis.replace(primary);
    }
    primary.restart();

    api.enqueue_when_available(ACCOUNT, messages(150..160)).await;
    assert_eq!(api.drained(ACCOUNT).await.sent, 160);
    fleet.expect_once_each(160).await;
}

async fn an_outage_stops_everything_and_needs_no_restart(topology: Topology) {
    let mut fleet = secured(topology);
    fleet.limit("400/8s");
    let (coordinator, worker) = fleet.pair().await;
    let (api, proxy) = (coordinator.api(), fleet.proxy().await);
    api.enqueue(messages(0..60)).await;
    fleet.await_deliveries(5).await;

    fleet.redis.nodes.iter().for_each(Redis::kill);
    for server in [&coordinator, &worker, &proxy] {
        server.await_ready(false).await;
        assert_eq!(server.probe("/healthz").await, Some(true));
    }
    // The wait is longer than the call's deadline, so only a prompt answer passes.
    assert_eq!(code(api.acquire(ask("token", 3600.0)).await), Code::Unavailable);
    assert_eq!(code(api.try_enqueue(ACCOUNT, "", messages(60..61)).await), Code::Unavailable);
    let refused = send_through(&proxy, "token", "refused", &[]).await;
    assert!(refused.status() == 503 && refused.headers()["ritmo-outcome"] == "not-sent");
    fleet.expect_silence(Duration::from_secs(1)).await;

    fleet.redis.nodes.iter().for_each(Redis::restart);
    for server in [&coordinator, &worker, &proxy] {
        server.await_ready(true).await;
    }
    api.enqueue_when_available(ACCOUNT, messages(61..62)).await;
    assert_eq!(api.drained(ACCOUNT).await.sent, 61);
    fleet.expect_once_each(61).await;
}

/// The old primary stays up and takes writes for a while, which are then thrown away.
#[tokio::test(flavor = "multi_thread")]
async fn a_planned_sentinel_failover_loses_no_acknowledged_job() {
    let mut fleet = secured(Topology::Sentinel);
    let (coordinator, _worker) = fleet.pair().await;
    let (api, mut acknowledged) = (coordinator.api(), 0);

    fleet.redis.fail_over(0);
    eventually("the old primary is demoted", async || {
        api.enqueue_when_available(ACCOUNT, messages(acknowledged..acknowledged + 1)).await;
        acknowledged += 1;
        fleet.redis.nodes[0].says(&["INFO"], "role:slave")
    })
    .await;

    assert_eq!(api.drained(ACCOUNT).await.sent, acknowledged as u64);
    fleet.expect_once_each(acknowledged).await;
}

#[tokio::test]
async fn a_dead_shard_grants_nothing_and_the_others_work() {
    let mut fleet = secured(Topology::Cluster);
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let dead = &fleet.redis.nodes[1];
    let budgets_there = || dead.query::<Vec<String>>(&["KEYS", "*zapster*"]).unwrap().len();
    let mut expected = Vec::new();
    for token in 0..30 {
        let before = budgets_there();
        api.acquire(ask(&token.to_string(), 5.0)).await.unwrap();
        expected.push(if budgets_there() > before { Code::Unavailable } else { Code::Ok });
    }
    assert!(expected.contains(&Code::Ok) && expected.contains(&Code::Unavailable));
    let codes = async || {
        join_all((0..30).map(async |token| code(api.acquire(ask(&token.to_string(), 5.0)).await)))
            .await
    };

    dead.kill();
    for _ in 0..2 {
        assert_eq!(codes().await, expected);
    }
    assert_eq!(
        coordinator.probe("/readyz").await,
        Some(true),
        "two shards would lose their traffic"
    );

    dead.restart();
    eventually("the shard grants again", async || codes().await == [Code::Ok; 30]).await;
}
