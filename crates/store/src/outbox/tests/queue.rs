//! Which job goes when.

use super::*;
use crate::outbox::{Change, Pick};

#[tokio::test]
async fn priorities_go_in_order_and_batches_take_turns() {
    let mut shop = Shop::new();
    shop.enqueue("big", &[bulk("1", "a1"), bulk("2", "a2"), bulk("3", "a3"), bulk("4", "a4")])
        .await;
    shop.enqueue("small", &[bulk("5", "b1"), bulk("6", "b2")]).await;
    shop.enqueue(
        "",
        &[
            message("7", "normal"),
            Message { priority: Priority::Urgent.into(), ..message("1", "urgent") },
        ],
    )
    .await;
    assert_eq!(shop.drain().await, ["urgent", "normal", "a1", "b1", "a2", "b2", "a3", "a4"]);
}

#[tokio::test]
async fn bulk_gets_one_claim_in_ten_behind_normal() {
    let mut shop = Shop::new();
    shop.enqueue("", &[bulk("0", "bulk")]).await;
    shop.enqueue("", &Vec::from_iter((1..30).map(|n| message(&n.to_string(), &n.to_string()))))
        .await;
    assert_eq!(shop.drain().await[9], "bulk");
}

#[tokio::test]
async fn a_job_that_comes_back_holds_only_its_own_recipient() {
    let mut shop = Shop::new();
    shop.enqueue("", &[message("1", "m1"), message("1", "m2"), message("2", "m3")]).await;
    assert_eq!(shop.send(Outcome::Throttled).await.unwrap(), "m1");
    assert_eq!(shop.send(Outcome::Unreachable).await.unwrap(), "m1");
    assert_eq!(shop.drain().await, ["m3"]);
    wait(1.0);
    assert_eq!(shop.claim_as(Claim { most: 5, ..CLAIM }).await.jobs.len(), 1, "one at a time");
    wait(76.0);
    assert_eq!(shop.drain().await, ["m2"], "unknown holds nothing back");
}

#[tokio::test]
async fn a_job_waits_for_not_before_and_is_never_claimed_after_expires_at() {
    let mut shop = Shop::new();
    let later = Message { not_before: second(60), ..message("1", "later") };
    let code = Message { expires_at: second(30), ..message("2", "code") };
    let ids = shop.enqueue("", &[later, code, message("2", "after the code")]).await;
    wait(29.0);
    let job = shop.claim().await.unwrap();
    assert_eq!(job.expires_in, SECOND);
    wait(1.0);
    shop.settle(Some(&job), Outcome::Throttled).await;
    assert_eq!(shop.drain().await, ["after the code"]);
    assert_eq!(shop.state(&ids[1]).await, JobState::Expired);
    wait(30.0);
    assert_eq!(shop.drain().await, ["later"]);
}

#[tokio::test]
async fn bulk_gap_holds_back_only_bulk() {
    let mut shop = Shop::new();
    let gapped = Claim { bulk_gap: 30 * SECOND, most: 9, ..CLAIM };
    shop.enqueue("", &[bulk("1", "b1"), bulk("2", "b2")]).await;
    assert_eq!(shop.claim_as(gapped).await.jobs.len(), 1);
    shop.enqueue("", &[message("3", "normal")]).await;
    wait(29.0);
    assert_eq!(shop.drain().await, ["normal"]);
    wait(1.0);
    assert_eq!(shop.drain().await, ["b2"]);
}

#[tokio::test]
async fn a_key_with_other_content_queues_nothing_of_its_call() {
    let mut shop = Shop::new();
    let ids = shop.enqueue("", &[message("1", "kept"), message("1", "kept")]).await;
    assert_eq!(ids[0], ids[1]);
    let mut messages = Vec::from_iter((0..200).map(|n| message("2", &n.to_string())));
    messages.push(message("3", "kept"));
    assert_eq!(shop.admit("", &messages).await, Admission::Conflicts(vec![200]));
    assert_eq!(
        shop.admit("", &[message("1", "new"), message("2", "new")]).await,
        Admission::Conflicts(vec![1])
    );
    assert_eq!(shop.drain().await, ["kept"]);
}

#[tokio::test]
async fn a_cancelled_job_that_was_being_sent_does_not_come_back() {
    let mut shop = Shop::new();
    shop.enqueue("x", &Vec::from_iter((0..120).map(|n| message("1", &n.to_string())))).await;
    shop.enqueue("y", &[message("1", "other batch")]).await;
    let job = shop.claim().await;
    let pick = Pick { states: &[JobState::Queued, JobState::Sending], batch: "x", to: "" };
    assert_eq!(shop.outbox.change(Change::Cancel, pick, &[]).await, Ok(119));
    shop.settle(job.as_ref(), Outcome::Throttled).await;
    assert_eq!(shop.drain().await, ["other batch"]);
}

#[tokio::test]
async fn the_retention_leaves_only_what_waits_for_a_person() {
    let mut shop = Shop::new();
    let ids = shop.enqueue("x", &[message("1", "sent"), message("2", "unknown")]).await;
    shop.send(Outcome::Sent).await;
    shop.send(Outcome::Unknown).await;
    wait(7.0 * 86_400.0 + 2.0);
    assert_eq!(shop.state(&ids[1]).await, JobState::Unknown);
    assert_eq!(shop.outbox.get(number(&ids[0])).await, Ok(None));
    shop.outbox.change(Change::Cancel, Pick::default(), &[number(&ids[1])]).await.unwrap();
    wait(7.0 * 86_400.0 + 2.0);
    shop.outbox.look(CLAIM.retention).await.unwrap();
    assert_eq!(
        shop.redis.query::<Vec<String>>(&["KEYS", "ritmo:v1:*"]).unwrap(),
        ["ritmo:v1:outbox:{shop}"]
    );
}

#[tokio::test]
async fn twenty_thousand_dead_leases_are_cleared_in_bounded_steps() {
    let mut shop = Shop::new();
    for thousand in 0..20 {
        let numbers = (1000 * thousand..1000 * (thousand + 1)).map(|n: u32| n.to_string());
        shop.enqueue("", &Vec::from_iter(numbers.map(|n| message(&n, &n)))).await;
        shop.claim_as(Claim { most: 1000, ..CLAIM }).await;
    }
    wait(76.0);
    let mut cleared = 0;
    while cleared < 20_000 {
        let view = shop.outbox.look(CLAIM.retention).await.unwrap();
        let unknown = shop.outbox.tally("", SECOND).await.unwrap().counts.unknown;
        assert!((1..=60).contains(&(unknown - cleared)));
        assert_eq!(view.next_upkeep.is_zero(), unknown < 20_000);
        cleared = unknown;
    }
}

#[tokio::test]
async fn a_batch_that_outlasts_the_retention_keeps_its_keys() {
    let mut shop = Shop::new();
    let rows = [bulk("1", "first"), bulk("2", "last")];
    let ids = shop.enqueue("campaign", &rows).await;
    shop.send(Outcome::Sent).await;
    wait(9.0 * 86_400.0);
    assert_eq!(shop.state(&ids[0]).await, JobState::Sent);
    assert_eq!(shop.enqueue("campaign", &rows).await, ids);
}
