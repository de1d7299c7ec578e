//! SIGTERM: go unready, finish what is in flight, and end within the deadline.

use std::time::Duration;

use ritmo_proto::JobState;
use tonic::Code;

use crate::harness::{ACCOUNT, Fleet, ask, code, message, messages, send_through};

#[tokio::test]
async fn a_worker_finishes_its_sends_delivers_their_results_and_takes_no_more() {
    let mut fleet = Fleet::new();
    fleet.latency("3s").set("worker.capacity", 5);
    let (coordinator, worker) = fleet.pair().await;
    let api = coordinator.api();
    api.enqueue(messages(0..20)).await;
    fleet.await_deliveries(5).await;

    worker.terminate();

    worker.await_ready(false).await;
    assert_eq!(worker.probe("/healthz").await, Some(true));
    worker.finish().await.success();
    let counts = api.try_status(ACCOUNT).await.unwrap().counts.unwrap();
    assert_eq!((counts.sent, counts.queued), (5, 15), "{counts:?}");
    fleet.expect_once_each(5).await;
}

#[tokio::test]
async fn a_draining_worker_keeps_its_results_until_a_coordinator_is_back() {
    let mut fleet = Fleet::new();
    fleet.latency("500ms");
    let (mut coordinator, worker) = fleet.pair().await;
    let id = coordinator.api().enqueue_one(message(1, "hello")).await;
    fleet.await_deliveries(1).await;

    coordinator.kill();
    worker.terminate();
    fleet.expect_silence(Duration::from_secs(1)).await;
    coordinator.restart().await;

    worker.finish().await.success();
    assert_eq!(coordinator.api().job(&id).await.state(), JobState::Sent);
}

#[tokio::test]
async fn a_send_that_hangs_does_not_keep_a_worker_past_its_deadline() {
    let mut fleet = Fleet::new();
    fleet.latency("10m").set("providers.zapster.timeout", "5m").set("shutdown.deadline", "1s");
    let (coordinator, worker) = fleet.pair().await;
    coordinator.api().enqueue_one(message(1, "hello")).await;
    fleet.await_deliveries(1).await;

    worker.terminate();

    assert!(worker.finish().await.stderr.contains("deadline"));
}

#[tokio::test]
async fn a_coordinator_sends_its_waiters_and_streams_elsewhere() {
    let mut fleet = Fleet::new();
    fleet.limit("1/10m").set("shutdown.deadline", "10m");
    let (coordinator, _worker) = fleet.pair().await;
    let (api, _proxy) = (coordinator.api(), fleet.proxy().await);
    api.acquire(ask("token", 0.0)).await.unwrap();
    api.try_enqueue(ACCOUNT, "may", messages(0..3)).await.unwrap();
    let client = ritmo_client::Client::new([coordinator.url()]).unwrap();
    let mut watch = client.watch_batch(ACCOUNT, "may");
    watch.next().await.unwrap();
    let before = coordinator.metric("ritmo_waiters", "").await;

    let (waited, ()) = tokio::join!(api.acquire(ask("token", 3600.0)), async {
        let waits = async || coordinator.metric("ritmo_waiters", "").await > before;
        crate::harness::eventually("the caller waits", waits).await;
        coordinator.stop().await;
    });

    assert_eq!(code(waited), Code::Unavailable);
}

#[tokio::test]
async fn a_proxy_returns_the_answer_of_a_request_in_flight() {
    let mut fleet = Fleet::new();
    fleet.latency("1s");
    let _coordinator = fleet.coordinator().await;
    let proxy = fleet.proxy().await;

    let (answer, ()) = tokio::join!(send_through(&proxy, "token", "hello", &[]), async {
        fleet.await_deliveries(1).await;
        proxy.stop().await;
    });

    assert!(answer.status() == 200 && answer.headers()["ritmo-outcome"] == "sent", "{answer:?}");
}
