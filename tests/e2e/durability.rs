//! What Ritmo does on a Redis that could lose jobs, is full, or holds a newer format.

use std::{collections::BTreeMap, time::Duration};

use ritmo_proto::{CheckRequest, Severity};
use ritmo_testkit::{Redis, RedisSet, Topology};
use tonic::Code;

use crate::harness::{ACCOUNT, Fleet, Server, ask, code, eventually, message, messages};

/// Expects jobs to be refused with the setting to mend, until the operator accepts the risk.
async fn expect_jobs_to_be_refused(redis: Redis, setting: &str) {
    let mut fleet = Fleet::on(redis);
    let (mut coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();

    let refusal = api.try_enqueue(ACCOUNT, "", messages(0..1)).await.unwrap_err();
    assert_eq!(refusal.code(), Code::FailedPrecondition, "{refusal:?}");
    assert!(
        [setting, "allow_job_loss"].iter().all(|it| refusal.message().contains(it)),
        "{refusal:?}"
    );
    assert_eq!(code(api.acquire(ask("token", 0.0)).await), Code::Ok);
    let findings = api.admin().check(CheckRequest {}).await.unwrap().into_inner().findings;
    let named = findings.iter().find(|finding| finding.detail.contains(setting));
    assert!(named.is_some_and(|it| it.severity() != Severity::Unspecified), "{findings:#?}");
    assert!(fleet.run(&["check"]).await.stdout.contains(setting));

    coordinator.launcher.set("redis.allow_job_loss", true);
    coordinator.restart().await;
    coordinator.api().enqueue(messages(1..2)).await;
    fleet.await_deliveries(1).await;
    assert_eq!(fleet.delivered(), ["hello 1"]);
}

#[tokio::test]
async fn a_redis_with_neither_aof_nor_a_replica_gives_permits_but_takes_no_jobs() {
    expect_jobs_to_be_refused(Redis::with(&[]), "appendonly").await;
}

#[tokio::test]
async fn a_redis_that_may_evict_gives_permits_but_takes_no_jobs() {
    let options =
        "--appendonly yes --appendfsync always --maxmemory 1gb --maxmemory-policy allkeys-lru";
    let redis = Redis::with(&options.split(' ').collect::<Vec<_>>());
    expect_jobs_to_be_refused(redis, "maxmemory-policy").await;
}

#[tokio::test]
async fn a_change_to_redis_is_noticed_with_no_restart() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let enqueue = async || code(coordinator.api().try_enqueue(ACCOUNT, "", messages(0..1)).await);
    assert_eq!(enqueue().await, Code::Ok);

    for (value, expected) in [("no", Code::FailedPrecondition), ("yes", Code::Ok)] {
        fleet.redis.nodes[0].query::<()>(&["CONFIG", "SET", "appendonly", value]).unwrap();
        eventually(&format!("Enqueue gives {expected:?}"), async || enqueue().await == expected)
            .await;
    }
}

#[tokio::test]
async fn no_job_is_acknowledged_or_sent_before_a_replica_has_it() {
    let mut fleet = Fleet::on(RedisSet::start(Topology::Sentinel));
    let (coordinator, _worker) = fleet.pair().await;
    let (api, replicas) = (coordinator.api(), &fleet.redis.nodes[1..]);
    let doubtful = ritmo_proto::Message { key: "hello 0".into(), ..message(0, "hello 0") };

    replicas.iter().for_each(Redis::freeze);
    for _ in 0..2 {
        // The second call finds its key on the primary, which proves no more than before.
        let result = api.try_enqueue(ACCOUNT, "", vec![doubtful.clone()]).await;
        assert_eq!(code(result), Code::Unavailable);
    }
    assert_eq!(fleet.sandbox.score().arrivals, 0);

    replicas.iter().for_each(Redis::thaw);
    api.enqueue_when_available(ACCOUNT, messages(0..1)).await;
    assert_eq!(api.drained(ACCOUNT).await.sent, 1);
    fleet.expect_once_each(1).await;
}

#[tokio::test]
async fn a_full_redis_refuses_new_jobs_and_still_drains_the_old() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    api.enqueue(messages(0..50)).await;
    let limit_memory =
        |bytes| fleet.redis.nodes[0].query::<()>(&["CONFIG", "SET", "maxmemory", bytes]);

    limit_memory("1").unwrap();

    let refusal = api.try_enqueue(ACCOUNT, "", messages(50..51)).await.unwrap_err();
    assert_eq!(refusal.code(), Code::ResourceExhausted, "{refusal:?}");
    assert!(refusal.message().contains("maxmemory"), "{refusal:?}");
    let _worker = fleet.worker().await;
    assert_eq!(api.drained(ACCOUNT).await.sent, 50);
    assert_eq!(code(api.acquire(ask("token", 0.0)).await), Code::Ok);
    limit_memory("0").unwrap();
    api.enqueue(messages(51..52)).await;
    fleet.expect_once_each(51).await;
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_untouched() {
    let mut fleet = Fleet::new();
    let mut coordinator = fleet.coordinator().await;
    coordinator.api().enqueue(messages(0..3)).await;
    coordinator.stop().await;
    let redis = &fleet.redis.nodes[0];
    assert_eq!(redis.query::<String>(&["GET", "ritmo:format"]).unwrap(), "2");
    redis.query::<()>(&["SET", "ritmo:format", "3"]).unwrap();
    let contents = || {
        let keys = redis.query::<Vec<String>>(&["KEYS", "*"]).unwrap().into_iter();
        keys.map(|key| (key.clone(), redis.query::<Vec<u8>>(&["DUMP", &key]).unwrap()))
            .collect::<BTreeMap<_, _>>()
    };
    let before = contents();

    coordinator.respawn();
    let _worker = Server::spawn(&fleet, "worker");

    coordinator.await_ready(false).await;
    let api = coordinator.api();
    for refusal in [
        api.acquire(ask("token", 0.0)).await.unwrap_err(),
        api.try_enqueue(ACCOUNT, "", messages(3..4)).await.unwrap_err(),
    ] {
        assert!(refusal.message().contains("format"), "{refusal:?}");
    }
    assert!(fleet.run(&["check"]).await.failure().contains("format"));
    fleet.expect_silence(Duration::from_secs(2)).await;
    assert_eq!((fleet.sandbox.score().arrivals, contents()), (0, before));
    assert_eq!(coordinator.probe("/readyz").await, Some(false));
}
