use ritmo_client::{Client, Error, Message};
use ritmo_proto::{CancelRequest, JobState, Selection, watch_response::Update};
use ritmo_testkit::{Link, eventually};
use tonic::Code;

use crate::live::Live;

fn hello() -> Message {
    Message { to: "5511999999999".into(), text: "Hello".into(), ..Message::default() }
}

fn link_to(live: &Live) -> (Link, String) {
    let link = Link::to(live.url.trim_start_matches("http://").parse().unwrap());
    let url = format!("http://{}", link.address());
    (link, url)
}

async fn queued(client: &Client, batch: &str) -> u64 {
    match client.watch_batch("shop", batch).next().await.unwrap() {
        Some(Update::Counts(counts)) => counts.queued,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn an_enqueue_whose_answer_is_lost_fails_over_and_queues_once() {
    let live = Live::start().await;
    let (link, url) = link_to(&live);
    // Calls pick among the coordinators that look well, so go on until one has met the fault.
    let mut calls = 0;
    eventually("a repeated enqueue", async || {
        let client = Client::new([&url, &live.url]).unwrap();
        link.heal();
        for _ in 0..10 {
            queued(&client, "b").await;
        }
        link.swallow_answers();
        calls += 1;
        client.enqueue("shop", "b", [hello()]).await.unwrap()[0].already_there
    })
    .await;
    assert_eq!(queued(&Client::new([&live.url]).unwrap(), "b").await, calls);
}

#[tokio::test]
async fn a_watch_resumes_on_another_coordinator_and_ends_with_its_job() {
    let first = Live::start().await;
    let second = Live::on(first.redis.clone()).await;
    let (link, url) = link_to(&second);
    link.black_hole();
    let client = Client::new([first.url.clone(), url]).unwrap();
    let id = client.enqueue("shop", "", [hello()]).await.unwrap().remove(0).job_id;
    let mut watch = client.watch_job(&id);
    assert!(watch.next().await.unwrap().is_some());

    link.heal();
    first.stop.cancel();
    let jobs = &Selection { job_ids: vec![id], filter: None };
    let cancel = client.outbox(|mut outbox| async move {
        outbox.cancel(CancelRequest { jobs: Some(jobs.clone()) }).await
    });
    cancel.await.unwrap();
    let mut last = None;
    while let Some(Update::Job(job)) = watch.next().await.unwrap() {
        last = Some(job.state());
    }
    assert_eq!(last, Some(JobState::Cancelled));
}

#[tokio::test]
async fn a_coordinators_own_errors_keep_their_code_and_field() {
    let live = Live::start().await;
    let client = Client::new([&live.url]).unwrap();
    assert_eq!(client.enqueue("nobody", "", [hello()]).await.unwrap_err().code(), Code::NotFound);
    let error = client.enqueue("shop", "", [Message { to: "x".into(), ..hello() }]).await;
    assert!(matches!(error, Err(Error::Invalid(invalid)) if invalid.field == "messages[0].to"));
}
