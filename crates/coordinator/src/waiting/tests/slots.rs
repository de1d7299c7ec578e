//! Slots, spacing, several limits, and the size of a ledger.

use super::*;

#[tokio::test]
async fn idle_time_never_adds_to_a_window() {
    for burst in [1, 100] {
        let mut rig = Rig::new(bursting("100/1m", burst));
        rig.send(1).await;
        rig.pass(61_000.0).await;
        let times = rig.send(300).await;
        assert_eq!(most_within(&times, 60_000.0), 100);
        assert!(rig.now < 61_000.0 + 180_000.0);
    }
}

#[tokio::test]
async fn a_refusal_spends_no_other_limit() {
    let mut rig = Rig::new(bursting("10/1s 100/1m", 10));
    let mut granted = 0;
    for _ in 0..100 {
        granted += u32::from(rig.decide(0, rig.trying()).await.is_ok());
    }
    assert_eq!((granted, rig.status().await.limits[1].used), (10, 10));
}

#[tokio::test]
async fn only_the_shortest_of_several_limits_is_spaced() {
    let times = Rig::new(plan("10/1s 30/1m")).send(40).await;
    assert_eq!((most_within(&times, 1000.0), most_within(&times, 60_000.0)), (10, 30));
    assert!(times[29] < 3000.0 && times[30] >= 60_000.0, "{times:?}");
}

#[tokio::test]
async fn the_slot_of_a_silent_holder_returns_and_other_slots_stay() {
    let mut rig = Rig::new(plan("1/1s 10/1m"));
    rig.send(2).await;
    rig.take().await;
    let crashed = rig.now;
    rig.take().await;
    assert_near(rig.now - crashed, 6000.0);
    assert_eq!(rig.status().await.limits[1].used, 4);
}

#[tokio::test]
async fn a_caller_who_will_not_report_is_counted_at_the_deadline() {
    let mut rig = Rig::new(plan("1/1s"));
    let first = rig.decide(0, Want { will_report: false, ..rig.one() }).await.unwrap();
    let deadline = rig.time_of(first.stale_at);
    assert!((80.0..=100.0).contains(&deadline), "{deadline}");
    rig.take().await;
    assert!((1000.0..1005.0).contains(&(rig.now - deadline)), "{}", rig.now);
}

#[tokio::test]
async fn a_million_a_day_and_abandoned_permits_stay_in_bounded_memory() {
    let mut rig = Rig::new(bursting("1000000/1d", 1000));
    for will_report in [false, true] {
        for _ in 0..750 {
            rig.pass(57_600.0).await;
            rig.decide(0, Want { cost: 600, will_report, ..rig.trying() }).await.unwrap();
        }
    }
    assert!(rig.stored_bytes() < 4 * 1024, "{}", rig.stored_bytes());
    assert_eq!(rig.status().await.limits[0].used, 900_000);
}

#[tokio::test]
async fn a_budget_with_slack_stays_small_and_still_keeps_its_limit() {
    let mut rig = Rig::new(plan("100/1m"));
    let mut times = Vec::new();
    for _ in 0..150 {
        times.extend(rig.send(1).await);
        rig.pass(900.0).await;
    }
    assert!(rig.stored_bytes() < 600, "{}", rig.stored_bytes());
    let backlog_from = rig.now;
    times.extend(rig.send(200).await);
    assert_eq!(most_within(&times, 60_000.0), 100);
    assert!(rig.now - backlog_from < 121_000.0, "{}", rig.now - backlog_from);
}

#[tokio::test]
async fn a_small_budget_is_small_and_goes_when_idle() {
    let mut rig = Rig::new(plan("3/1s"));
    for _ in 0..20 {
        rig.exchange(200, &[("ratelimit-policy", "3;w=1"), ("ratelimit-remaining", "2")]).await;
    }
    assert!(rig.stored_bytes() < 400, "{}", rig.stored_bytes());
    assert!((1..=15).contains(&rig.seconds_to_live()));
}

#[tokio::test]
async fn a_look_at_an_idle_budget_stores_nothing() {
    let rig = Rig::new(plan("3/1s"));
    let status = rig.describe(&rig.budget, &Orders { version: 7, ..Orders::default() }).await;
    assert_eq!((status.limits[0].requests, rig.stored_bytes()), (3, 0));
}
