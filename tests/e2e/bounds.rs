//! Input at a stated limit works, and input past it gets a refusal that names the cause.

use ritmo_core::bounds::{GRPC_BYTES, KEY_BYTES, NAME_BYTES, PAGE, REPORT_HEADERS, TEXT_CHARS};
use ritmo_proto::{AcquireRequest, Budget, ListRequest, Message, ReportRequest, budget::Owner};
use tonic::Code;

use crate::harness::{ACCOUNT, Fleet, answered, ask, code, faulty_field, message, messages};

#[tokio::test]
async fn the_largest_messages_are_sent_whole_and_larger_ones_refused() {
    let mut fleet = Fleet::new();
    // Permits of a long window stay fresh for longer than a debug build takes to write a megabyte.
    fleet.limit("600/1m");
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let longest = |person| message(person, "😀".repeat(TEXT_CHARS));
    let keyed = |bytes| Message { key: "k".repeat(bytes), ..message(1, "keyed") };

    for (batch, messages, field) in [
        ("b".repeat(NAME_BYTES + 1), messages(0..1), "batch"),
        ("line\nbreak".into(), messages(0..1), "batch"),
        (String::new(), messages(0..PAGE + 1), "messages"),
        (String::new(), vec![message(1, "a".repeat(TEXT_CHARS + 1))], "messages[0].text"),
        (String::new(), vec![keyed(KEY_BYTES + 1)], "messages[0].key"),
    ] {
        let refusal = api.try_enqueue(ACCOUNT, &batch, messages).await.unwrap_err();
        assert_eq!(
            (refusal.code(), faulty_field(&refusal).as_str()),
            (Code::InvalidArgument, field)
        );
    }
    let too_large = api.try_enqueue(ACCOUNT, "", (0..17).map(longest).collect()).await.unwrap_err();
    assert!(too_large.message().contains(&GRPC_BYTES.to_string()), "{too_large:?}");

    // Together they are more than one gRPC message holds, on the way to a worker or in a page.
    for first in [0, 10, 20] {
        api.enqueue((first..first + 10).map(longest).collect()).await;
    }
    api.try_enqueue(ACCOUNT, &"b".repeat(NAME_BYTES), vec![keyed(KEY_BYTES)]).await.unwrap();
    let page = api.outbox().list(ListRequest::default()).await.unwrap().into_inner();
    assert!(!page.jobs.is_empty() && !page.next_page_token.is_empty());
    let _worker = fleet.worker().await;
    assert_eq!(api.drained(ACCOUNT).await.sent, 31);
    assert_eq!(fleet.delivered().iter().filter(|text| **text == longest(0).text).count(), 30);
}

#[tokio::test]
async fn absurd_asks_and_reports_are_refused_and_leave_the_budget_alone() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let of = |provider: &str, owner| AcquireRequest {
        budget: Some(Budget { provider: provider.into(), owner, ..Budget::default() }),
        ..ask("", 0.0)
    };
    let permit =
        api.acquire(AcquireRequest { will_report: true, ..ask("token", 0.0) }).await.unwrap();
    let report = || answered(&permit, 429, &[("retry-after", "600")]);

    for (request, field) in [
        (AcquireRequest::default(), "budget"),
        (of("nowhere", Some(Owner::Anonymous(true))), "provider"),
        (of("zapster", None), "owner"),
        (of("zapster", Some(Owner::Name("n".repeat(NAME_BYTES + 1)))), "name"),
        (ask("token", f64::NAN), "max_wait_seconds"),
        (ask("token", -1.0), "max_wait_seconds"),
        (ask("token", 1e300), "max_wait_seconds"),
        (AcquireRequest { cost: u32::MAX, ..ask("token", 1.0) }, "cost"),
    ] {
        let refusal = api.acquire(request).await.unwrap_err();
        assert!(faulty_field(&refusal).ends_with(field), "{field}: {refusal:?}");
    }
    for (request, field) in [
        (ReportRequest { permit_id: "junk".into(), ..report() }, "permit_id"),
        (ReportRequest { fate: None, ..report() }, "fate"),
        (ReportRequest { answered_seconds_ago: f64::NAN, ..report() }, "answered_seconds_ago"),
        (
            ReportRequest { written_seconds_ago: Some(f64::INFINITY), ..report() },
            "written_seconds_ago",
        ),
        (answered(&permit, 429, &[("retry-after", "600"); REPORT_HEADERS + 1]), "headers"),
    ] {
        let refusal = api.permits().report(request).await.unwrap_err();
        assert_eq!(faulty_field(&refusal), field);
    }
    assert_eq!(code(api.acquire(ask("token", 5.0)).await), Code::Ok);
}

#[tokio::test]
async fn a_full_backlog_refuses_new_jobs_until_there_is_room() {
    let mut fleet = Fleet::new();
    fleet.set("outbox.max_backlog", 10);
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    api.enqueue_when_available(ACCOUNT, messages(0..10)).await;

    let refusal = api.try_enqueue(ACCOUNT, "", messages(10..11)).await.unwrap_err();
    assert!(refusal.code() == Code::ResourceExhausted && refusal.message().contains("max_backlog"));
    // A repeat of what is already there needs no room.
    api.enqueue_when_available(ACCOUNT, messages(0..10)).await;

    let _worker = fleet.worker().await;
    api.drained(ACCOUNT).await;
    api.enqueue(messages(10..11)).await;
    fleet.expect_once_each(11).await;
}

#[tokio::test]
async fn a_waiter_past_the_limit_is_refused_until_others_leave() {
    let mut fleet = Fleet::new();
    fleet.limit("1/5m").set("coordinator.max_waiters", 5);
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    api.acquire(ask("token", 0.0)).await.unwrap();
    let wait = |api: crate::harness::Api| async move { api.acquire(ask("token", 3600.0)).await };
    let waiters = [(); 5].map(|()| tokio::spawn(wait(api.clone())));
    coordinator.await_waiters(5).await;

    let refusal = wait(api.clone()).await.unwrap_err();
    assert!(refusal.message().contains("max_waiters"), "{refusal:?}");

    waiters.iter().for_each(|waiter| waiter.abort());
    coordinator.await_waiters(0).await;
    assert_eq!(code(api.acquire(ask("other", 0.0)).await), Code::Ok);
}
