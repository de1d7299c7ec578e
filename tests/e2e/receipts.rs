//! What receipts do to a running fleet.

use std::time::SystemTime;

use ritmo_proto::{AccountStatus, Cause, EventType, JobState, Receipt, ReceiptKind, RecordRequest};
use ritmo_sandbox::Arrival;
use ritmo_testkit::Link;
use serde_json::json;

use crate::harness::{ACCOUNT, Api, Fleet, Receiver, eventually, message, messages};

async fn record(api: &Api, receipts: Vec<Receipt>) {
    api.receipts().record(RecordRequest { account: ACCOUNT.into(), receipts }).await.unwrap();
}

fn receipt(kind: ReceiptKind, message_id: &str) -> Receipt {
    Receipt { kind: kind.into(), message_id: message_id.into(), ..Receipt::default() }
}

#[tokio::test]
async fn a_receipt_shows_in_every_interface_and_as_an_event() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker) = fleet.pair().await;
    let (api, proxy, receiver) = (coordinator.api(), fleet.proxy().await, Receiver::start().await);
    receiver.subscribe(&api, ACCOUNT).await;
    let id = api.enqueue_one(message(0, "your appointment")).await;
    let message_id = api.settled(&id).await.attempts.pop().unwrap().message_id;

    let at = "2027-01-02T10:00:00Z";
    record(
        &api,
        vec![Receipt { time: at.parse().ok(), ..receipt(ReceiptKind::Read, &message_id) }],
    )
    .await;
    let shown = fleet.run(&["jobs", "show", &id, "--json"]).await.json();
    assert_eq!([&shown["state"], &shown["delivered_at"], &shown["read_at"]], ["sent", at, at]);
    assert_eq!(proxy.http_api().get(&format!("/v1/jobs/{id}")).await.1, shown);
    assert!(fleet.run(&["jobs", "list"]).await.success().contains("sent, read"));
    let is_read = |event: &serde_json::Value| {
        event["type"] == json!("job.read") && event["data"]["job"] == shown
    };
    eventually("the reading is posted", async || receiver.taken().iter().any(is_read)).await;
}

#[tokio::test]
async fn a_disconnect_of_its_own_instance_halts_an_account_at_once() {
    let mut fleet = Fleet::new();
    let (coordinator, worker) = fleet.pair().await;
    let api = coordinator.api();
    api.settled(&api.enqueue_one(message(0, "first")).await).await;
    // No probe ends the halt meanwhile.
    worker.stop().await;
    let disconnected = |instance: &str| {
        vec![Receipt { instance: instance.into(), ..receipt(ReceiptKind::Disconnected, "") }]
    };

    record(&api, disconnected("another-phone")).await;
    assert_eq!(api.try_status(ACCOUNT).await.unwrap().halt_reason, "");
    record(&api, disconnected("shop-phone")).await;
    assert!(api.try_status(ACCOUNT).await.unwrap().halt_reason.contains("disconnected"));

    let _worker = fleet.worker().await;
    api.enqueue(messages(1..3)).await;
    assert_eq!(api.drained(ACCOUNT).await.sent, 3);
    assert_ne!(api.try_status(ACCOUNT).await.unwrap().cause(), Cause::Halted);
    let request = ritmo_proto::ReadRequest { account: ACCOUNT.into(), ..Default::default() };
    let events = api.events().read(request).await.unwrap().into_inner().events;
    let of_account = events.iter().filter(|event| event.job.is_none()).map(|event| event.r#type());
    assert_eq!(Vec::from_iter(of_account), [EventType::AccountHalted, EventType::AccountResumed]);
}

#[tokio::test]
async fn recipients_and_texts_settle_just_those_of_a_killed_workers_50_sends_that_arrived() {
    kill_with_50_in_flight("zapster", |it, sent| Receipt { to: it.to, text: it.text, ..sent })
        .await;
}

#[tokio::test]
async fn references_settle_just_those_of_a_killed_workers_50_sends_that_arrived() {
    kill_with_50_in_flight("meta", |it, sent| Receipt { reference: it.reference, ..sent }).await;
}

/// `describe` adds what the provider says of a message beside its id.
async fn kill_with_50_in_flight(provider: &str, describe: fn(Arrival, Receipt) -> Receipt) {
    let mut fleet = Fleet::new();
    let link = Link::to(fleet.sandbox.address());
    let url = format!("http://{}", link.address());
    for (key, value) in [("base_url", &*url), ("timeout", "8s"), ("limits", "500/1s")] {
        fleet.set(&format!("providers.{provider}.{key}"), value);
    }
    fleet.set("accounts.shop.provider", provider);
    let (coordinator, worker) = fleet.pair().await;
    let api = coordinator.api();
    link.swallow_answers();
    let arrived = api.enqueue(messages(0..30)).await;
    fleet.await_deliveries(30).await;
    link.black_hole();
    // Each has the text of one that arrived, and only its recipient tells it apart.
    let same_texts = (0..20).map(|n| message(30 + n, format!("hello {n}")));
    let lost = api.enqueue(same_texts.collect()).await;
    let all_out = |status: &AccountStatus| status.counts.is_some_and(|it| it.sending == 50);
    api.await_status(ACCOUNT, "has 50 sends in flight", all_out).await;
    worker.kill();

    let receipts = fleet.sandbox.deliveries().into_iter().flat_map(|arrival| {
        let sent = Receipt {
            time: Some(SystemTime::now().into()),
            ..receipt(ReceiptKind::Sent, &arrival.message_id)
        };
        [receipt(ReceiptKind::Delivered, &arrival.message_id), describe(arrival, sent)]
    });
    let receipts = Vec::from_iter(receipts);
    // Half come before the leases run out, and then all come, in the other order.
    record(&api, receipts[..30].to_vec()).await;
    let lapsed = |status: &AccountStatus| status.counts.is_some_and(|it| it.sending == 0);
    api.await_status(ACCOUNT, "has no lease left", lapsed).await;
    record(&api, receipts.into_iter().rev().collect()).await;

    for id in arrived {
        let job = api.job(&id).await;
        assert_eq!((job.state(), job.delivered_at.is_some()), (JobState::Sent, true), "{job:?}");
    }
    for id in lost {
        assert_ne!(api.job(&id).await.state(), JobState::Sent);
    }
    fleet.expect_once_each(30).await;
}
