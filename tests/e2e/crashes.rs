//! Processes that freeze, die or lose their connection at the worst moment.

use std::time::Duration;

use ritmo_proto::{JobState, Outcome};
use ritmo_testkit::{Link, RedisSet, Topology};
use tonic::Code;

use crate::harness::{
    ACCOUNT, Fleet, Server, ask, code, eventually, message, messages, outcomes, send_through,
};

#[tokio::test]
async fn with_every_coordinator_away_nothing_is_sent_and_no_result_is_lost() {
    let mut fleet = Fleet::new();
    fleet.latency("500ms").set("worker.capacity", 5);
    let (mut coordinator, worker) = fleet.pair().await;
    let proxy = fleet.proxy().await;
    coordinator.api().enqueue(messages(0..15)).await;
    fleet.await_deliveries(5).await;

    coordinator.kill();
    for server in [&worker, &proxy] {
        server.await_ready(false).await;
        assert_eq!(server.probe("/healthz").await, Some(true));
    }
    let refused = send_through(&proxy, "token", "refused", &[("Ritmo-Max-Wait", "600")]).await;
    assert!(refused.status() == 503 && refused.headers()["ritmo-outcome"] == "not-sent");
    fleet.expect_silence(Duration::from_secs(1)).await;

    coordinator.restart().await;
    assert_eq!(coordinator.api().drained(ACCOUNT).await.sent, 15);
    fleet.expect_once_each(15).await;
    proxy.await_ready(true).await;
}

/// Starts a worker that reaches the coordinator through a link.
async fn linked_worker(fleet: &Fleet, coordinator: &Server) -> (Link, Server) {
    let link = Link::to(coordinator.address());
    let launcher = fleet.with("coordinator.urls", format!("http://{}", link.address()));
    (link, Server::start(&launcher, "worker").await)
}

/// One test for four workers, since a lease takes a quarter of a minute to run out.
#[tokio::test]
async fn a_job_that_outlives_its_lease_is_unknown_until_its_worker_knows_better() {
    let mut fleet = Fleet::new();
    fleet.latency("2s").set("providers.zapster.timeout", "4s").set("worker.capacity", 1);
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let hand_out = async |person: usize| {
        let (link, worker) = linked_worker(&fleet, &coordinator).await;
        let id = api.enqueue_one(message(person, person)).await;
        fleet.await_deliveries(person).await;
        (link, worker, id)
    };
    let (_link, frozen, of_frozen) = hand_out(1).await;
    frozen.freeze();
    let (_link, killed, of_killed) = hand_out(2).await;
    killed.kill();
    let (cut_off, _worker, of_cut_off) = hand_out(3).await;
    cut_off.black_hole();
    let (deaf, _worker) = linked_worker(&fleet, &coordinator).await;
    deaf.swallow_answers();
    let never_got = api.enqueue_one(message(4, "never got")).await;
    api.await_state(&never_got, JobState::Sending).await;
    deaf.black_hole();

    for id in [&of_frozen, &of_killed, &of_cut_off, &never_got] {
        assert_eq!(outcomes(&api.settled(id).await), [Outcome::Unknown]);
    }
    frozen.thaw();
    cut_off.heal();
    deaf.heal();

    api.await_state(&of_cut_off, JobState::Sent).await;
    api.await_state(&never_got, JobState::Sent).await;
    assert!(matches!(api.job(&of_frozen).await.state(), JobState::Sent | JobState::Unknown));
    assert_eq!(api.job(&of_killed).await.state(), JobState::Unknown);
    fleet.expect_once_each(4).await;
}

#[tokio::test]
async fn assignments_that_never_reached_their_worker_go_back_to_the_queue() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let (api, (link, _worker)) = (coordinator.api(), linked_worker(&fleet, &coordinator).await);

    link.swallow_answers();
    let ids = api.enqueue(messages(0..5)).await;
    eventually("a job is handed over", async || {
        coordinator.metric("ritmo_permits_total", "").await > 0.0
    })
    .await;
    link.heal();

    // A lease lasts longer than this waits, and would end as unknown.
    assert_eq!(api.drained(ACCOUNT).await.sent, 5);
    fleet.expect_once_each(5).await;
    assert_eq!(api.job(&ids[0]).await.attempts[0].outcome(), Outcome::Returned);
}

#[tokio::test]
async fn a_permit_that_was_delayed_on_its_way_is_given_back_unused() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let (api, (link, _worker)) = (coordinator.api(), linked_worker(&fleet, &coordinator).await);

    link.delay(Duration::from_millis(650));
    let id = api.enqueue_one(message(1, "late")).await;
    let returned = async || {
        api.job(&id).await.attempts.iter().any(|attempt| attempt.outcome() == Outcome::Returned)
    };
    eventually("the worker gives the job back", returned).await;
    assert_eq!(fleet.sandbox.score().arrivals, 0);

    link.heal();
    fleet.expect_once_each(1).await;
}

#[tokio::test]
async fn writes_that_redis_ran_but_never_confirmed_cost_no_job() {
    let mut fleet = Fleet::on(RedisSet::builder(Topology::Single).linked().start());
    fleet.limit("100/1s").latency("50ms");
    let (coordinator, _worker) = fleet.pair().await;
    let (api, link) = (coordinator.api(), &fleet.redis.links[0]);
    api.enqueue(messages(0..100)).await;
    fleet.await_deliveries(20).await;

    link.swallow_answers();
    let unsure = ritmo_proto::Message { key: "hello 100".into(), ..message(100, "hello 100") };
    assert_eq!(code(api.try_enqueue(ACCOUNT, "", vec![unsure]).await), Code::Unavailable);
    assert_eq!(code(api.acquire(ask("token", 3600.0)).await), Code::Unavailable);
    coordinator.await_ready(false).await;
    link.heal();

    api.enqueue_when_available(ACCOUNT, messages(100..101)).await;
    assert_eq!(api.drained(ACCOUNT).await.sent, 101);
    fleet.expect_once_each(101).await;
}

#[tokio::test]
async fn processes_may_start_in_any_order() {
    let mut fleet = Fleet::new();
    fleet.redis.nodes[0].kill();
    let mut coordinator = Server::spawn(&fleet, "coordinator");
    coordinator.kill();
    fleet.set("coordinator.urls", coordinator.url());

    let worker = Server::spawn(&fleet, "worker");
    worker.await_ready(false).await;
    coordinator.respawn();
    coordinator.await_ready(false).await;
    fleet.redis.nodes[0].restart();

    worker.await_ready(true).await;
    coordinator.api().enqueue(messages(0..3)).await;
    fleet.expect_once_each(3).await;
}
