//! Which job goes when.

use super::*;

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
    shop.enqueue("", &numbered(1..30)).await;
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
    assert_eq!(shop.claim_as(up_to(5)).await.len(), 1, "one at a time");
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
    assert_eq!(job.expires_in, Some(Millis(SECOND)));
    wait(1.0);
    shop.settle(&job, Outcome::Throttled).await;
    assert_eq!(shop.drain().await, ["after the code"]);
    assert_eq!(shop.state(&ids[1]).await, JobState::Expired);
    wait(30.0);
    assert_eq!(shop.drain().await, ["later"]);
}

#[tokio::test]
async fn bulk_gap_holds_back_only_bulk() {
    let mut shop = Shop::new();
    shop.enqueue("", &[bulk("1", "b1"), bulk("2", "b2")]).await;
    let claimed = shop.claim_as(Claim { bulk_gap: Millis(30 * SECOND), ..up_to(9) }).await;
    assert!(matches!(&claimed[..], [only] if only.starts_gap));
    // The gap counts from the hand-over, and not from the claim.
    wait(2.0);
    shop.step(Dispatch { gap_began: true, ..Dispatch::default() }).await;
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
    let job = shop.claim().await.unwrap();
    let pick = Pick {
        states: &[JobState::Queued, JobState::Sending],
        batch: "x",
        to: "",
        ..Pick::default()
    };
    assert_eq!(shop.edit(Edit::Cancel, pick, &[]).await, 119);
    shop.settle(&job, Outcome::Throttled).await;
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
    shop.edit(Edit::Cancel, Pick::default(), &ids[1..]).await;
    wait(7.0 * 86_400.0 + 2.0);
    shop.look().await;
    assert_eq!(
        shop.redis.query::<Vec<String>>(&["KEYS", "ritmo:outbox:*"]).unwrap(),
        ["ritmo:outbox:{shop}"]
    );
}

#[tokio::test]
async fn twenty_thousand_dead_leases_are_cleared_in_bounded_steps() {
    let mut shop = Shop::new();
    for thousand in 0..20 {
        let numbers = (1000 * thousand..1000 * (thousand + 1)).map(|n: u32| n.to_string());
        shop.enqueue("", &Vec::from_iter(numbers.map(|n| message(&n, &n)))).await;
        shop.claim_as(up_to(1000)).await;
    }
    wait(76.0);
    let mut cleared = 0;
    while cleared < 20_000 {
        let view = shop.look().await;
        let unknown = shop.outbox.counts("").await.unwrap().unknown;
        assert!((1..=60).contains(&(unknown - cleared)));
        assert_eq!(view.next_upkeep.0.is_zero(), unknown < 20_000);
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

#[tokio::test]
async fn an_urgent_job_wakes_before_the_many_that_fall_due_with_it() {
    let mut shop = Shop::new();
    let later = |message| Message { not_before: second(60), ..message };
    shop.enqueue("", &Vec::from_iter(numbered(0..500).into_iter().map(later))).await;
    let urgent = Message { priority: Priority::Urgent.into(), ..message("7", "urgent") };
    shop.enqueue("", &[later(urgent)]).await;
    wait(60.0);
    assert_eq!(text(&shop.claim().await.unwrap()), "urgent");
}

#[tokio::test]
async fn a_claim_stops_at_jobs_that_are_worse_than_its_rank() {
    let mut shop = Shop::new();
    let urgent = Message { priority: Priority::Urgent.into(), ..message("1", "urgent") };
    shop.enqueue("", &[message("2", "normal"), urgent]).await;
    let claimed = shop.claim_as(Claim { rank: Rank(0), ..up_to(9) }).await;
    assert_eq!(Vec::from_iter(claimed.iter().map(text)), ["urgent"]);
    assert_eq!(shop.look().await.offers[0].rank, Some(Rank(1)));
}

#[tokio::test]
async fn a_line_keeps_its_order_whichever_of_its_jobs_are_cancelled() {
    for cancelled in 0..16_usize {
        let mut shop = Shop::new();
        let ids = shop.enqueue("", &["0", "1", "2", "3"].map(|text| message("1", text))).await;
        let is_gone = |place: &usize| cancelled & (1 << place) > 0;
        for place in (0..4).filter(is_gone) {
            shop.edit(Edit::Cancel, Pick::default(), &ids[place..=place]).await;
        }
        shop.enqueue("", &[message("1", "4")]).await;
        let kept = (0..5).filter(|place| !is_gone(place)).map(|place| place.to_string());
        assert_eq!(shop.drain().await, Vec::from_iter(kept));
    }
}

#[tokio::test]
async fn jobs_are_listed_by_state_batch_and_recipient_across_pages() {
    let mut shop = Shop::new();
    let to_one = Vec::from_iter((0..70).map(|n| message("one", &format!("to one {n}"))));
    let x = shop.enqueue("x", &numbered(0..130)).await;
    let y = shop.enqueue("y", &to_one).await;
    shop.claim_as(up_to(61)).await;
    for (pick, expected) in [
        (Pick { states: &[JobState::Sending], ..Pick::default() }, [&x[..60], &y[..1]].concat()),
        (
            Pick { states: &[JobState::Queued], batch: "x", to: "", ..Pick::default() },
            x[60..].to_vec(),
        ),
        (Pick { to: "one", ..Pick::default() }, y.clone()),
        (Pick::default(), [x.clone(), y.clone()].concat()),
    ] {
        let (mut ids, mut next) = (Vec::new(), Some(0));
        while let Some(after) = next {
            let jobs;
            (jobs, next) = shop.outbox.list(pick, after).await.unwrap();
            ids.extend(jobs.into_iter().map(|job| job.id));
        }
        assert_eq!(ids, expected, "{pick:?}");
    }
    let counts = shop.outbox.counts("x").await.unwrap();
    assert_eq!((counts.queued, counts.sending), (70, 60));
}

#[tokio::test]
async fn a_damaged_outbox_fails_alone_in_a_call_that_it_shares() {
    let shop = Shop::new();
    shop.enqueue("", &[message("1", "text")]).await;
    shop.redis.query::<()>(&["SADD", "ritmo:outbox:{damaged}", "x"]).unwrap();
    let (damaged, mut step) = (shop.outbox.store.outbox("damaged"), Dispatch::default());
    let (failed, looked) = tokio::join!(damaged.dispatch(&mut step), shop.look());
    assert!(matches!(failed, Err(StoreError::Script(cause)) if cause.contains("WRONGTYPE")));
    assert_eq!(looked.offers[0].rank, Some(Rank(1)));
}

#[tokio::test]
async fn the_count_and_the_longest_wait_of_due_jobs_follow_them_out_of_the_queue() {
    let mut shop = Shop::new();
    let later = Message { not_before: second(30), ..bulk("9", "later") };
    shop.enqueue("", &[numbered(0..2), vec![later]].concat()).await;
    wait(10.0);
    shop.enqueue("", &numbered(2..3)).await;
    for (due, waited) in [([0, 3, 0], 20), ([0, 2, 1], 30), ([0, 1, 1], 30), ([0, 0, 1], 20)] {
        wait(10.0);
        shop.look().await;
        let tally = shop.outbox.tally(SECOND, &[]).await.unwrap();
        assert_eq!((tally.due, tally.oldest_wait.0), (due, waited * SECOND));
        shop.send(Outcome::Sent).await.unwrap();
    }
    let tally = shop.outbox.tally(SECOND, &[]).await.unwrap();
    assert_eq!((tally.due, tally.oldest_wait.0), ([0; 3], Duration::ZERO));
}
