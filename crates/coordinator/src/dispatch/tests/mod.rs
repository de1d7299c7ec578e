//! Dispatch on virtual time. Times are in milliseconds.

mod rig;

use std::collections::HashSet;

use rig::Rig;
use ritmo_proto::{JobState, Outcome, Priority};
use ritmo_store::{
    outbox::{Edit, Pick},
    registry::Order,
};

use super::Event;

/// Redis fsyncs once a second.
fn at_next_second(written: f64) -> f64 {
    (written / 1000.0).floor() * 1000.0 + 1000.0
}

#[tokio::test]
async fn an_account_uses_its_limit_however_long_a_claim_takes_to_be_durable() {
    let barriers: [fn(f64) -> f64; 2] = [|written| written + 10.0, at_next_second];
    for durable_at in barriers {
        for (per_second, coordinators) in [(3, 2), (80, 1), (80, 2)] {
            let mut rig = Rig::new(&format!("{per_second}/1s"), coordinators, 20.0).await;
            rig.durable_at = durable_at;
            rig.enqueue(18 * per_second, Priority::Bulk).await;
            rig.run_until(16_000.0).await;
            let rate = rig.rate_since(8000.0);
            assert!(rate >= 0.9 * per_second as f64, "{rate} of {per_second} at {coordinators}");
        }
    }
}

#[tokio::test]
async fn an_urgent_job_takes_the_next_permit_once_it_is_durable() {
    let mut rig = Rig::new("20/1s", 1, 2.0).await;
    rig.durable_at = at_next_second;
    rig.enqueue(300, Priority::Bulk).await;
    rig.run_until(6500.0).await;
    assert!(rig.counts().await.sending > 20, "bulk jobs are claimed ahead");
    rig.enqueue(1, Priority::Urgent).await;
    rig.run_until(8000.0).await;
    // It is durable at the fsync. One permit may have been granted ahead by then.
    let mut later = rig.sent.iter().filter(|(at, _)| *at > 7002.0).take(2);
    assert!(later.any(|(_, text)| text == "300"), "{:?}", rig.sent);
}

#[tokio::test]
async fn no_job_is_claimed_long_before_its_turn() {
    let mut rig = Rig::new("1/10s", 1, 2.0).await;
    rig.enqueue(9, Priority::Normal).await;
    let mut claimed_at = Vec::new();
    // Only the first permit, which comes at once, may be the start of a burst.
    for tenth in 70..450 {
        rig.run_until(100.0 * f64::from(tenth)).await;
        claimed_at.extend((rig.counts().await.sending > 0).then_some(rig.now));
    }
    let is_near_a_send = |time: &f64| rig.sent.iter().any(|(at, _)| (at - time).abs() < 1000.0);
    assert!(claimed_at.iter().all(is_near_a_send), "{claimed_at:?}, {:?}", rig.sent);
    assert_eq!(rig.sent.len(), 5);
}

#[tokio::test]
async fn a_low_limit_beside_a_high_one_has_one_job_claimed_at_a_time() {
    let mut rig = Rig::new("3/1s 1/10s", 1, 2.0).await;
    (rig.durable_at, rig.provider) = (at_next_second, Box::new(|_, _| (0.0, Outcome::Sent)));
    rig.enqueue(20, Priority::Normal).await;
    for step in 1..150 {
        rig.run_until(333.0 * f64::from(step)).await;
        assert!(rig.counts().await.sending <= 1, "at {}", rig.now);
    }
    assert_eq!(rig.sent.len(), 5);
}

#[tokio::test]
async fn bulk_gaps_stay_in_their_range_however_long_a_claim_takes_to_be_durable() {
    let mut rig = Rig::new("3/1s", 2, 2.0).await;
    (rig.durable_at, rig.bulk_gap) = (at_next_second, (2.0, 2.5));
    for site in 0..2 {
        rig.disconnect(site);
        rig.connect(site, 2).await;
    }
    rig.enqueue(40, Priority::Bulk).await;
    rig.run_until(90_000.0).await;
    let gaps = Vec::from_iter(rig.sent.windows(2).map(|pair| pair[1].0 - pair[0].0));
    assert!(gaps.iter().all(|gap| *gap >= 2000.0), "{gaps:?}");
    // Each coordinator first has to learn how long its claims take.
    let in_range = gaps.iter().filter(|gap| **gap <= 2520.0).count();
    assert!(in_range >= 30, "{gaps:?}");
}

#[tokio::test]
async fn claims_go_back_unspent_on_a_pause_a_cancel_or_a_workers_death() {
    for cause in ["pause", "cancel", "death"] {
        let mut rig = Rig::new("20/1s", 1, 2.0).await;
        (rig.durable_at, rig.provider) = (at_next_second, Box::new(|_, _| (0.0, Outcome::Sent)));
        rig.enqueue(300, Priority::Bulk).await;
        rig.run_until(5510.0).await;
        assert!(rig.counts().await.sending > 20);

        let site = &rig.sites[0];
        match cause {
            "pause" => {
                let directory = &site.coordinator.directory;
                let account = directory.account("shop").await.unwrap();
                directory.order_account("shop", &account, &Order::Pause).await.unwrap();
                site.inbox.send(Event::Reconsider);
            }
            "cancel" => {
                let outbox = site.coordinator.store.outbox("shop");
                let open = [JobState::Queued, JobState::Sending];
                let pick = Pick { states: &open, ..Pick::default() };
                outbox.edit(Edit::Cancel, pick, &[]).await.unwrap();
                site.inbox.send(Event::Recall);
            }
            _ => rig.disconnect(0),
        }
        let sent = rig.sent.len() as u64;
        rig.run_until(5530.0).await;
        assert_eq!(rig.counts().await.sending, 0, "{cause}");
        rig.run_until(9000.0).await;
        let counts = rig.counts().await;
        assert_eq!((counts.sent, counts.queued + counts.cancelled), (sent, 300 - sent), "{cause}");
    }
}

#[tokio::test]
async fn a_provider_that_hangs_for_two_minutes_leaves_few_jobs_unknown() {
    for (per_second, coordinators, most) in [(3, 1, 10), (3, 3, 10), (80, 2, 50)] {
        let mut rig = Rig::new(&format!("{per_second}/1s"), coordinators, 1.0).await;
        rig.provider = Box::new(|now, _| match (3000.0..123_000.0).contains(&now) {
            true => (60_000.0, Outcome::Unknown),
            false => (300.0, Outcome::Sent),
        });
        rig.enqueue(8 * per_second, Priority::Bulk).await;
        rig.run_until(170_000.0).await;
        let counts = rig.counts().await;
        assert!((1..=most).contains(&counts.unknown), "{counts:?} at {coordinators}");
        assert_eq!(counts.queued + counts.sending, 0, "sending has resumed");
    }
}

#[tokio::test]
async fn a_provider_that_always_takes_twenty_seconds_still_gets_its_limit() {
    let mut rig = Rig::new("3/1s", 2, 1.0).await;
    rig.provider = Box::new(|_, _| (20_000.0, Outcome::Sent));
    rig.enqueue(400, Priority::Bulk).await;
    rig.run_until(100_000.0).await;
    assert!(rig.rate_since(40_000.0) >= 2.7, "{}", rig.rate_since(40_000.0));
}

#[tokio::test]
async fn the_permits_of_assignments_that_never_arrived_go_back_at_once() {
    let mut rig = Rig::new("3/1s", 1, 1.0).await;
    rig.provider = Box::new(|_, _| (0.0, Outcome::Sent));
    rig.enqueue(30, Priority::Bulk).await;
    rig.run_until(3100.0).await;
    rig.sites[0].is_frozen = true;
    rig.run_until(5100.0).await;
    assert!(rig.counts().await.sending >= 3, "the frozen worker has been given every slot");
    rig.disconnect(0);
    rig.connect(0, 2).await;
    rig.run_until(6100.0).await;
    assert!(rig.rate_since(5100.0) >= 3.0, "{:?}", rig.sent);
    rig.run_until(20_000.0).await;
    assert_eq!((rig.counts().await.sent, rig.sent.len()), (30, 30));
}

#[tokio::test]
async fn lost_replies_and_failed_confirmations_lose_and_repeat_nothing() {
    for every in [5, 7, 11, 23] {
        let mut rig = Rig::new("20/1s", 2, 5.0).await;
        rig.fails_every = Some(every);
        rig.enqueue(60, Priority::Normal).await;
        rig.run_until(60_000.0).await;
        let texts = HashSet::<&String>::from_iter(rig.sent.iter().map(|(_, text)| text));
        assert_eq!((rig.counts().await.sent, rig.sent.len(), texts.len()), (60, 60, 60), "{every}");
    }
}
