//! Coordinators that start on what Ritmo 0.1.0 stored.

use std::time::Duration;

use ritmo_proto::Cause;
use ritmo_testkit::{Redis, eventually};
use tonic::transport::server::TcpIncoming;

use crate::harness::{ACCOUNT, Fleet, Server, message, send_through};

/// The account `shop`, paused and capped at 2/1s, with a job in each state.
pub const FORMAT_1: &[u8] = include_bytes!("../../crates/store/src/outbox/tests/format-1.rdb");

#[tokio::test]
async fn the_next_coordinators_end_an_upgrade_that_was_killed() {
    let redis = Redis::with(&[]);
    redis.load(FORMAT_1);
    let mut fleet = Fleet::on(redis);
    fleet.set("redis.allow_job_loss", true);
    let format =
        |fleet: &Fleet| fleet.redis.nodes[0].query::<String>(&["GET", "ritmo:format"]).unwrap();
    assert!(fleet.run(&["check"]).await.success().contains("format 1"));
    assert_eq!(format(&fleet), "1");

    let patient = Server::spawn(&fleet.with("coordinator.upgrade_after", "1h"), "coordinator");
    eventually("it has seen the format", async || patient.log().contains("upgrade waits")).await;
    fleet.expect_silence(Duration::from_secs(1)).await;
    assert_eq!(format(&fleet), "1");

    let killed = Server::spawn(&fleet, "coordinator");
    eventually("0.1.0 is shut out", async || format(&fleet) != "1").await;
    killed.kill();
    let other = Server::spawn(&fleet, "coordinator");
    let (coordinator, _worker) = fleet.pair().await;
    tokio::join!(other.await_ready(true), patient.await_ready(true));
    assert_eq!(format(&fleet), "2");

    let api = coordinator.api();
    let status = api.await_status(ACCOUNT, "is paused", |it| it.cause() == Cause::Paused).await;
    assert_eq!((status.budget.unwrap().limits[0].requests, status.counts.unwrap().failed), (2, 1));
    api.resume().await;
    api.enqueue_one(message(1, "new")).await;
    let both =
        async || ["queued", "new"].iter().all(|text| fleet.delivered().contains(&text.to_string()));
    eventually("the old job and the new one are sent", both).await;
}

#[tokio::test]
async fn a_new_proxy_is_not_ready_beside_coordinators_that_cannot_keep_its_notes() {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let mut fleet = Fleet::new();
    fleet.set("coordinator.urls", format!("http://{}", incoming.local_addr().unwrap()));
    let (_, only_health) = tonic_health::server::health_reporter();
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(only_health, incoming));

    let proxy = Server::spawn(&fleet, "proxy");
    eventually("it says why", async || proxy.log().contains("upgrade it to this release")).await;
    assert_eq!(proxy.probe("/readyz").await, Some(false));
    assert!(send_through(&proxy, "t", "hi", &[]).await.body().contains("upgrade it"));
}
