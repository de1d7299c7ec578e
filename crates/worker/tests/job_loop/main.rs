//! The worker's side of `work.proto`, against a coordinator that each test plays by hand.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod stage;

use ritmo_core::Fingerprint;
use ritmo_proto::{Assignment, Outcome, WorkResponse, report_request::Fate};
use ritmo_testkit::eventually;
use stage::{WorkerRig, job};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::test]
async fn a_result_is_sent_again_with_later_times_until_it_is_taken() {
    let mut stage = WorkerRig::new(8).await;
    let mut first = stage.stream().await;
    first.assign([job("a", "hi")]);
    let result = first.result().await;
    assert_eq!((result.outcome(), &*result.attempt), (Outcome::Sent, "a"));
    assert!(!result.message_id.is_empty());
    let session = first.hello.session;
    drop(first);

    let mut second = stage.stream().await;
    assert!(second.hello.session > session);
    assert_eq!(second.hello.held_attempts, ["a"]);
    let (before, after) = (result.report.unwrap(), second.result().await.report.unwrap());
    assert_eq!(after.fate, Some(Fate::Status(200)));
    assert!(after.written_seconds_ago > before.written_seconds_ago);
    second.say(WorkResponse { taken: vec!["a".into()], ..Default::default() });
    second.assign([job("a", "hi"), job("b", "one"), job("b", "one")]);
    assert_eq!(second.result().await.attempt, "b");
    drop(second);

    assert_eq!(stage.stream().await.hello.held_attempts, ["b"]);
    assert_eq!(stage.sandbox.score().arrivals, 2);
}

#[tokio::test]
async fn a_stale_permit_is_returned_unused() {
    let mut stage = WorkerRig::new(8).await;
    let mut stream = stage.stream().await;
    let mut late = job("a", "hi");
    late.permit.as_mut().unwrap().fresh_seconds = 1e-6;
    stream.assign([late]);
    let result = stream.result().await;
    assert_eq!(result.outcome(), Outcome::Returned);
    assert_eq!(result.report.unwrap().fate, Some(Fate::Unused(true)));
    assert_eq!(stage.sandbox.score().arrivals, 0);
}

#[tokio::test]
async fn a_probe_sends_no_message_and_tells_whether_the_instance_is_connected() {
    let mut stage = WorkerRig::new(8).await;
    let mut stream = stage.stream().await;
    for (attempt, outcome) in [("a", Outcome::Sent), ("b", Outcome::BadAccount)] {
        stream.assign([Assignment { job_id: String::new(), message: None, ..job(attempt, "") }]);
        assert_eq!(stream.result().await.outcome(), outcome);
        stage.sandbox.disconnect("phone");
    }
    assert!(stage.sandbox.arrivals().iter().all(|arrival| arrival.method == "GET"));
}

#[tokio::test]
async fn a_silent_coordinator_is_left() {
    let mut stage = WorkerRig::new(8).await;
    let silent = stage.stream().await;
    silent.heartbeat.abort();
    assert!(stage.stream().await.hello.session > silent.hello.session);
}

#[tokio::test]
async fn a_token_that_goes_or_comes_opens_a_new_stream() {
    let mut stage = WorkerRig::new(8).await;
    let mut old = stage.stream().await;
    old.assign([job("a", "hi")]);
    assert_eq!(old.result().await.token_fingerprint, Fingerprint::of("old").to_string());

    std::fs::remove_file(&stage.token_file).unwrap();
    old.finish_drain().await;
    let mut without = stage.stream().await;
    let serving = &without.hello.accounts[0];
    assert!(serving.token_fingerprint.is_empty() && serving.token_problem.contains("token_file"));
    without.assign([job("never", "hi")]);

    std::fs::write(&stage.token_file, "\u{feff}new\r\n").unwrap();
    without.finish_drain().await;
    let mut new = stage.stream().await;
    assert_eq!(new.hello.accounts[0].token_fingerprint, Fingerprint::of("new").to_string());
    new.assign([job("b", "hi")]);
    while new.result().await.attempt != "b" {}
    let tokens: Vec<_> =
        stage.sandbox.arrivals().into_iter().map(|arrival| arrival.token).collect();
    assert_eq!(tokens, ["old", "new"]);
}

#[tokio::test]
async fn capacity_is_what_older_sends_leave_and_comes_back_when_they_end() {
    let mut stage = WorkerRig::new(4).await;
    let first = stage.stream().await;
    first.assign(["a", "b", "c"].map(|attempt| job(attempt, "#slow")));
    eventually("three sends", async || stage.sandbox.score().arrivals == 3).await;
    drop(first);
    let mut second = stage.stream().await;
    assert_eq!((second.hello.capacity, second.hello.held_attempts.len()), (1, 3));
    second.finish_drain().await;
    assert!(stage.stream().await.hello.capacity >= 3);
}

#[tokio::test]
async fn a_drain_ends_only_when_every_result_is_taken_even_across_streams() {
    let mut stage = WorkerRig::new(8).await;
    let mut first = stage.stream().await;
    first.assign([job("a", "#slow")]);
    stage.ready.wait_for(|ready| *ready).await.unwrap();
    stage.stop.cancel();
    first.finish_drain().await;
    assert!(!*stage.ready.borrow());
    drop(first);

    let mut second = stage.stream().await;
    assert!(second.opened_draining);
    second.finish_drain().await;
    assert_eq!(second.result().await.outcome(), Outcome::Sent);
    assert!(!stage.worker.is_finished());
    second.say(WorkResponse { taken: vec!["a".into()], ..Default::default() });
    eventually("the worker to end", async || stage.worker.is_finished()).await;
}

#[tokio::test]
async fn a_429_is_reported_though_its_body_never_comes() {
    let provider = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", provider.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = provider.accept().await {
            tokio::spawn(async move {
                socket.read_u8().await?;
                socket.write_all(b"HTTP/1.1 429 Slow\r\ncontent-length: 9\r\n\r\n").await?;
                socket.read_to_end(&mut Vec::new()).await
            });
        }
    });
    let mut stage = WorkerRig::sending_to(Some(url), 8).await;
    let mut stream = stage.stream().await;
    stream.assign([job("a", "hi")]);
    assert_eq!(stream.result().await.outcome(), Outcome::Throttled);
}
