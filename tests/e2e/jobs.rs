//! The `Outbox` service: keys, paging, watching, retrying, cancelling and retention.

use std::collections::BTreeSet;

use futures_util::{TryStreamExt, future::join_all};
use ritmo_proto::{
    Batch, CancelRequest, EnqueueRequest, Filter, JobState, ListRequest, Message, RetryRequest,
    Selection, WatchRequest, watch_request::Subject, watch_response::Update,
};
use tonic::{Code, Status};

use crate::harness::{
    ACCOUNT, Api, Fleet, code, eventually, faulty_field, message, messages, number,
};

fn keyed(key: &str, text: &str) -> Message {
    Message { key: key.into(), ..message(1, text) }
}

fn by_id(ids: &[String]) -> Option<Selection> {
    Some(Selection { job_ids: ids.to_vec(), filter: None })
}

fn by_batch(batch: &str) -> Option<Selection> {
    let filter = Filter { batch: batch.into(), ..Filter::default() };
    Some(Selection { job_ids: Vec::new(), filter: Some(filter) })
}

async fn cancel(api: &Api, jobs: Option<Selection>) -> Result<u64, Status> {
    Ok(api.outbox().cancel(CancelRequest { jobs }).await?.into_inner().changed)
}

/// The ids on all pages.
async fn list(api: &Api, filter: Filter) -> Vec<String> {
    let mut request = ListRequest { filter: Some(filter), page_size: 7, ..Default::default() };
    let mut ids = Vec::new();
    loop {
        let page = api.outbox().list(request.clone()).await.unwrap().into_inner();
        assert!(page.jobs.len() <= 7);
        ids.extend(page.jobs.into_iter().map(|job| job.id));
        if page.next_page_token.is_empty() {
            return ids;
        }
        request.page_token = page.next_page_token;
    }
}

#[tokio::test]
async fn a_cancel_takes_and_counts_the_job_that_was_claimed_ahead() {
    let mut fleet = Fleet::new();
    fleet.limit("1/1h");
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    api.acquire(crate::harness::ask(crate::harness::TOKEN, 5.0)).await.unwrap();
    let ids = api.enqueue(messages(0..3)).await;
    api.await_state(&ids[0], JobState::Sending).await;

    let cancelled = fleet.run(&["jobs", "cancel", "--account", ACCOUNT, "--json"]).await.json();
    let job = api.await_state(&ids[0], JobState::Cancelled).await;
    assert_eq!((cancelled["changed"].as_u64(), job.attempts.len()), (Some(3), 0));
}

#[tokio::test]
async fn one_key_gives_one_job_however_many_callers_race() {
    let mut fleet = Fleet::new();
    let coordinators = [fleet.coordinator().await, fleet.coordinator().await];
    let _worker = fleet.worker().await;
    let apis = coordinators.each_ref().map(|coordinator| coordinator.api());
    let request = EnqueueRequest {
        account: ACCOUNT.into(),
        messages: vec![keyed("order-1", "paid"), keyed("order-1", "paid")],
        ..EnqueueRequest::default()
    };

    let race = async |caller: usize| apis[caller % 2].outbox().enqueue(request.clone()).await;
    let answers = join_all((0..100).map(race)).await;

    let jobs: Vec<_> = answers.into_iter().flat_map(|it| it.unwrap().into_inner().jobs).collect();
    assert_eq!(jobs.iter().map(|job| &job.job_id).collect::<BTreeSet<_>>().len(), 1);
    assert_eq!(jobs.iter().filter(|job| !job.already_there).count(), 1);
    assert_eq!(apis[0].drained(ACCOUNT).await.sent, 1);
    assert_eq!(apis[1].enqueue_one(keyed("order-1", "paid")).await, jobs[0].job_id);
    fleet.expect_once_each(1).await;
}

#[tokio::test]
async fn a_request_with_one_bad_message_queues_none() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let first = api.enqueue_one(keyed("order-1", "paid")).await;

    for (bad, expected) in [
        (keyed("order-1", "refunded"), Code::AlreadyExists),
        (keyed("order-2", "other than its neighbour"), Code::AlreadyExists),
        (Message { to: "nobody".into(), ..message(1, "hello") }, Code::InvalidArgument),
    ] {
        let request = vec![keyed("order-2", "fine"), bad];
        let refusal = api.try_enqueue(ACCOUNT, "", request).await.unwrap_err();
        assert_eq!(refusal.code(), expected, "{refusal:?}");
        assert!(faulty_field(&refusal).starts_with("messages[1]"), "{refusal:?}");
    }
    assert_eq!(code(api.try_enqueue("no-such", "", messages(0..1)).await), Code::NotFound);
    let (account, messages) = (ACCOUNT.into(), messages(0..3));
    let dry = EnqueueRequest { account, messages, dry_run: true, ..Default::default() };
    assert_eq!(api.outbox().enqueue(dry).await.unwrap().into_inner().jobs.len(), 3);

    assert_eq!(list(&api, Filter::default()).await, [first]);
}

#[tokio::test]
async fn pages_hold_each_matching_job_once_and_oldest_first() {
    let mut fleet = Fleet::new();
    fleet.account("clinic", "clinic-token");
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let one = api.try_enqueue(ACCOUNT, "one", messages(0..30)).await.unwrap();
    let two = api.try_enqueue(ACCOUNT, "two", messages(20..45)).await.unwrap();
    let clinic = api.try_enqueue("clinic", "one", messages(0..8)).await.unwrap();
    cancel(&api, by_id(&one[3..13])).await.unwrap();
    let any = Filter::default;

    assert_eq!(list(&api, any()).await, [&clinic[..], &one, &two].concat());
    assert_eq!(list(&api, Filter { account: "clinic".into(), ..any() }).await, clinic);
    assert_eq!(list(&api, Filter { batch: "two".into(), ..any() }).await, two);
    assert_eq!(list(&api, Filter { state: JobState::Cancelled.into(), ..any() }).await, one[3..13]);
    let to = format!("+{}", number(25));
    assert_eq!(list(&api, Filter { to, ..any() }).await, [&one[25..26], &two[5..6]].concat());
    let both = Filter { batch: "one".into(), state: JobState::Queued.into(), ..any() };
    assert_eq!(list(&api, both).await, [&clinic[..], &one[..3], &one[13..]].concat());

    let junk = ListRequest { page_token: "junk".into(), ..ListRequest::default() };
    assert_eq!(code(api.outbox().list(junk).await), Code::InvalidArgument);
    assert_eq!(code(api.try_job("shop-1").await), Code::NotFound);
}

#[tokio::test]
async fn a_watch_at_any_coordinator_follows_its_subject_to_the_end() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let bystander = crate::harness::Server::start(&fleet, "coordinator").await;
    let batch = [messages(0..5), vec![message(9, "#invalid")]].concat();
    let ids = coordinator.api().try_enqueue(ACCOUNT, "may", batch).await.unwrap();
    let watch = async |subject| {
        let request = WatchRequest { subject: Some(subject) };
        let mut updates = bystander.api().outbox().watch(request).await.unwrap().into_inner();
        (updates.message().await.unwrap().unwrap().update.unwrap(), updates)
    };
    let (job, job_updates) = watch(Subject::JobId(ids[0].clone())).await;
    let (counts, count_updates) =
        watch(Subject::Batch(Batch { account: ACCOUNT.into(), name: "may".into() })).await;
    assert!(matches!(job, Update::Job(job) if job.state() == JobState::Queued));
    assert!(matches!(counts, Update::Counts(counts) if counts.queued == 6));

    let _worker = fleet.worker().await;

    let last = async |updates: tonic::Streaming<ritmo_proto::WatchResponse>| {
        let all = tokio::time::timeout(ritmo_testkit::PATIENCE, updates.try_collect::<Vec<_>>());
        all.await.unwrap().unwrap().pop().unwrap().update.unwrap()
    };
    assert!(matches!(last(job_updates).await, Update::Job(job) if job.state() == JobState::Sent));
    let end = last(count_updates).await;
    assert!(matches!(end, Update::Counts(it) if (it.sent, it.failed) == (5, 1)), "{end:?}");
}

#[tokio::test]
async fn a_retry_by_filter_sends_again_only_what_failed_and_only_once() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    let batch = vec![message(1, "fine"), message(2, "#504"), message(3, "#invalid")];
    let ids = api.try_enqueue(ACCOUNT, "may", batch).await.unwrap();
    api.drained(ACCOUNT).await;
    let request = RetryRequest {
        jobs: by_batch("may"),
        by: "the operator".into(),
        request_id: "r1".into(),
        expires_at: None,
    };
    let retry = async || api.outbox().retry(request.clone()).await.unwrap().into_inner().changed;

    assert_eq!(retry().await, 1);
    api.drained(ACCOUNT).await;
    retry().await;
    api.drained(ACCOUNT).await;

    assert_eq!(fleet.sandbox.score().arrivals, 4);
    assert_eq!(api.job(&ids[1]).await.attempts.len(), 1);
    let attempts = api.job(&ids[2]).await.attempts;
    let askers: Vec<_> = attempts.iter().map(|attempt| attempt.retried_by.as_str()).collect();
    assert!(askers[0].is_empty() && askers.contains(&"the operator"), "{askers:?}");
}

#[tokio::test]
async fn a_cancelled_job_is_never_sent_and_one_that_is_out_cannot_be_cancelled() {
    let mut fleet = Fleet::new();
    fleet.limit("100/1s");
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    let ids = api.try_enqueue(ACCOUNT, "may", messages(0..1000)).await.unwrap();
    let unknown_id = [ids[999].clone(), "shop-1".into()];
    assert_eq!(code(cancel(&api, by_id(&unknown_id)).await), Code::NotFound);
    assert_eq!(code(cancel(&api, by_batch("")).await), Code::InvalidArgument);
    assert_eq!(api.job(&ids[999]).await.state(), JobState::Queued);
    fleet.await_deliveries(10).await;

    let cancelled = cancel(&api, by_batch("may")).await.unwrap();

    let counts = api.drained(ACCOUNT).await;
    assert!(cancelled > 0);
    assert_eq!((counts.cancelled, counts.sent), (cancelled, 1000 - cancelled));
    fleet.expect_once_each(counts.sent as usize).await;
}

#[tokio::test]
async fn finished_jobs_go_after_the_retention_and_the_others_wait_for_a_person() {
    let mut fleet = Fleet::new();
    fleet.set("outbox.retention", "1s");
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    let batch = vec![message(1, "#504"), message(1, "#invalid"), keyed("order-1", "paid")];
    let ids = api.enqueue(batch).await;

    eventually("the sent job is gone", async || code(api.try_job(&ids[2]).await) == Code::NotFound)
        .await;

    assert_eq!(list(&api, Filter::default()).await, ids[..2]);
    assert_ne!(api.enqueue_one(keyed("order-1", "the key is free again")).await, ids[2]);
    assert_eq!(cancel(&api, by_id(&ids[..2])).await.unwrap(), 2);
    eventually("no job is left", async || list(&api, Filter::default()).await.is_empty()).await;
}
