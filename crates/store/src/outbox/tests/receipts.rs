//! Receipts in any order, and what they do to jobs in doubt.

use ritmo_proto::{
    Receipt,
    ReceiptKind::{self, Connected, Delivered, Disconnected, Read, Undeliverable},
};

use super::*;

const TO: &str = "5511999990000";

fn receipt(kind: ReceiptKind, message_id: &str, at: u64) -> Receipt {
    Receipt {
        kind: kind.into(),
        message_id: message_id.into(),
        time: second(at),
        ..Receipt::default()
    }
}

/// What a provider says that gives the recipient and the text.
fn described(message_id: &str, text: &str, at: u64) -> Receipt {
    Receipt {
        to: format!("{TO}@c.us"),
        text: text.into(),
        ..receipt(ReceiptKind::Sent, message_id, at)
    }
}

fn orders<T: Clone>(items: &[T]) -> Vec<Vec<T>> {
    let with_first = |at: usize| {
        let rest = [&items[..at], &items[at + 1..]].concat();
        orders(&rest).into_iter().map(move |order| [&items[at..=at], &order].concat())
    };
    if items.is_empty() {
        vec![Vec::new()]
    } else {
        (0..items.len()).flat_map(with_first).collect()
    }
}

/// Gives a job these receipts twice each and this result, in every order. Returns what it always ends as.
async fn in_every_order(
    result: Outcome,
    receipts: impl Fn(&str, &str) -> Vec<Receipt>,
) -> (JobState, [Option<Timestamp>; 3], String) {
    let (mut shop, mut ends) = (Shop::new(), Vec::new());
    for (n, order) in orders(&Vec::from_iter(0..=receipts("", "").len())).into_iter().enumerate() {
        let (name, start) = (n.to_string(), shop.outbox.events(After::Now, 1).await.unwrap().next);
        let id = shop.enqueue("", &[message(TO, &name)]).await.remove(0);
        let job = shop.claim().await.unwrap();
        let receipts = receipts(&name, &format!("{id}/{}", job.attempt));
        let answered = if result == Outcome::Sent { name.as_str() } else { "" };
        for step in order.iter().chain(&order) {
            match receipts.get(*step) {
                Some(it) => shop.outbox.record(std::slice::from_ref(it)).await.unwrap(),
                None => shop.store(vec![ending(&job, result, answered)]).await,
            }
        }
        let job = shop.job(&id).await;
        let times = [job.delivered_at, job.read_at, job.undeliverable_at];
        let events = shop.outbox.events(After::Position(start), 99).await.unwrap().events;
        for (word, time) in ["job_delivered", "job_read", "job_undeliverable"].iter().zip(times) {
            let told = events.iter().filter(|(_, event)| event.r#type().word() == *word);
            assert_eq!(told.count(), usize::from(time.is_some()), "{word} in order {order:?}");
        }
        ends.push((job.state(), times, job.undeliverable_code));
        assert_eq!(ends[n], ends[0], "in order {order:?}");
        shop.outbox.resume().await.unwrap();
    }
    ends.remove(0)
}

#[tokio::test]
async fn a_sent_job_gains_its_times_and_keeps_its_state() {
    let read = |id: &str, _: &str| vec![receipt(Delivered, id, 1), receipt(Read, id, 2)];
    let expected = (JobState::Sent, [second(1), second(2), None], String::new());
    assert_eq!(in_every_order(Outcome::Sent, read).await, expected);
    let only_read = |id: &str, _: &str| vec![receipt(Read, id, 2)];
    assert_eq!(in_every_order(Outcome::Sent, only_read).await.1, [second(2), second(2), None]);
    let lost = |id: &str, reference: &str| {
        vec![Receipt {
            code: "131026".into(),
            reference: reference.into(),
            ..receipt(Undeliverable, id, 3)
        }]
    };
    let expected = (JobState::Sent, [None, None, second(3)], "131026".into());
    assert_eq!(in_every_order(Outcome::Sent, lost).await, expected);
}

#[tokio::test]
async fn a_reference_settles_an_unknown_job_either_way() {
    for (kinds, state) in [
        (&[ReceiptKind::Sent][..], JobState::Sent),
        (&[Undeliverable], JobState::Failed),
        (&[ReceiptKind::Sent, Undeliverable], JobState::Failed),
        (&[ReceiptKind::Sent, Undeliverable, Read], JobState::Sent),
    ] {
        let receipts = |id: &str, reference: &str| {
            let each = |kind: &_| Receipt { reference: reference.into(), ..receipt(*kind, id, 1) };
            kinds.iter().map(each).collect()
        };
        assert_eq!(in_every_order(Outcome::Unknown, receipts).await.0, state, "{kinds:?}");
    }
}

#[tokio::test]
async fn a_recipient_and_a_text_settle_an_unknown_job_only_as_sent() {
    let arrived = |id: &str, _: &str| vec![described(id, id, 1), receipt(Delivered, id, 2)];
    let expected = (JobState::Sent, [second(2), None, None], String::new());
    assert_eq!(in_every_order(Outcome::Unknown, arrived).await, expected);
    let lost = |id: &str, _: &str| {
        vec![Receipt { kind: Undeliverable.into(), sent_at: second(1), ..described(id, id, 1) }]
    };
    assert_eq!(in_every_order(Outcome::Unknown, lost).await.0, JobState::Unknown);
}

#[tokio::test]
async fn a_receipt_settles_nothing_unless_exactly_one_send_fits_it() {
    let mut shop = Shop::new();
    wait(100.0);
    let keyed = |(key, text): (&str, &str)| Message { key: key.into(), ..message(TO, text) };
    let messages = [("a", "twice"), ("b", "twice"), ("c", "once")].map(keyed);
    let ids = shop.enqueue("", &messages).await;
    for (outcome, id) in [(Outcome::Sent, "other"), (Outcome::Unknown, ""), (Outcome::Unknown, "")]
    {
        let job = shop.claim().await.unwrap();
        shop.store(vec![ending(&job, outcome, id)]).await;
    }
    wait(1000.0);
    let misfits = [
        described("1", "twice", 100),
        described("2", "another text", 100),
        Receipt { to: "5511999990001".into(), ..described("3", "once", 100) },
        described("4", "once", 90),
        described("5", "once", 500),
        Receipt { kind: Read.into(), ..described("6", "once", 100) },
        Receipt { reference: format!("other{}/claim3.1", ids[2]), ..described("7", "once", 100) },
    ];
    shop.outbox.record(&misfits).await.unwrap();
    assert_eq!(shop.outbox.counts("").await.unwrap().unknown, 2);

    let fits = [
        receipt(Delivered, "other", 101),
        described("1", "twice", 100),
        described("8", "once", 101),
    ];
    shop.outbox.record(&fits).await.unwrap();
    assert_eq!(shop.outbox.counts("").await.unwrap().sent, 3);
    wait(RETENTION.as_secs_f64() + 2.0);
    shop.look().await;
    let keys = shop.redis.query::<Vec<String>>(&["KEYS", "ritmo:outbox:*"]).unwrap();
    assert_eq!(keys, ["ritmo:outbox:{shop}"]);
}

#[tokio::test]
async fn a_lease_that_runs_out_after_a_receipt_ends_as_sent_and_is_never_unknown() {
    let mut shop = Shop::new();
    shop.enqueue("", &[message(TO, "text")]).await;
    shop.claim().await.unwrap();
    shop.outbox.record(&[described("id", "text", 0), receipt(Delivered, "id", 0)]).await.unwrap();
    wait(76.0);
    shop.look().await;
    assert_eq!(shop.story().await, ["job_sent text", "job_delivered text"]);
}

#[tokio::test]
async fn after_a_retry_only_word_from_the_phone_counts_for_the_old_attempt() {
    let mut shop = Shop::new();
    let ids = shop.enqueue("", &[message(TO, "text")]).await;
    let job = shop.claim().await.unwrap();
    shop.settle(&job, Outcome::Unknown).await;
    let said = |kind| Receipt {
        reference: format!("{}/{}", ids[0], job.attempt),
        ..receipt(kind, "id", 0)
    };
    shop.outbox.record(&[said(Undeliverable)]).await.unwrap();
    shop.edit(Edit::Retry { by: "ops", request_id: "1", expires: None }, Pick::default(), &ids)
        .await;
    shop.outbox.record(&[said(Undeliverable), said(ReceiptKind::Sent)]).await.unwrap();
    let retried = shop.job(&ids[0]).await;
    assert_eq!((retried.state(), retried.undeliverable_at), (JobState::Queued, None));
    shop.outbox.record(&[said(Delivered)]).await.unwrap();
    assert_eq!((shop.state(&ids[0]).await, shop.claim().await.is_none()), (JobState::Sent, true));
}

#[tokio::test]
async fn the_newest_word_on_the_connection_halts_or_resumes_the_account() {
    let shop = Shop::new();
    wait(9.0);
    for (kind, at, is_halted) in [
        (Disconnected, 2, true),
        (Connected, 1, true),
        (Disconnected, 2, true),
        (Connected, 3, false),
        (Disconnected, 2, false),
    ] {
        shop.outbox.record(&[receipt(kind, "", at)]).await.unwrap();
        assert_eq!(shop.halt().await.is_some(), is_halted, "{kind:?} at {at}");
    }
    assert_eq!(shop.story().await, ["account_halted", "account_resumed"]);
}
