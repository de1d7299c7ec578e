//! Reports: late, repeated, at another coordinator, or without the time of their write.

use fastrand::Rng;
use ritmo_law::End;

use super::*;

const NO_HEADERS: &[(&str, &str)] = &[];

#[tokio::test]
async fn a_replayed_or_reordered_report_never_adds_a_permit() {
    let (mut rig, mut rng) = (Rig::new(bursting("10/1m", 100)), Rng::with_seed(1));
    for case in 0..30 {
        rig.budget = BudgetId::named("test", &case.to_string()).unwrap();
        let mut reports = Vec::new();
        for _ in 0..8 {
            let ends = [End::Unused, End::NoAnswer, rig.answer(200, NO_HEADERS)];
            reports.push((rig.take().await.id(), rng.choice(ends).unwrap()));
        }
        let used = reports.iter().filter(|(_, end)| *end != End::Unused).count();
        rng.shuffle(&mut reports);
        for (permit, end) in reports.clone() {
            rig.report(rng.usize(..3), permit, end, None);
        }
        rig.pass(6000.0).await;
        for (permit, end) in reports.into_iter().cycle().take(rng.usize(..20)) {
            rig.report(rng.usize(..3), permit, if rng.bool() { end } else { End::Unused }, None);
        }
        rig.pass(6000.0).await;

        let mut granted = 0;
        while rig.decide(0, rig.trying()).await.is_ok() {
            granted += 1;
        }
        assert_eq!(used + granted, 10, "case {case}");
    }
}

#[tokio::test]
async fn a_429_pauses_even_if_it_is_a_second_report_or_the_ledger_is_long_gone() {
    let mut rig = Rig::new(plan("3/1s"));
    let permit = rig.take().await;
    rig.tell(&permit, 200, &[]).await;
    rig.tell(&permit, 429, &[("retry-after", "5")]).await;
    assert_eq!(rig.refusal(1).await.0, Cause::Throttled);

    rig.pass(60_000.0).await;
    rig.server.query::<()>(&["FLUSHALL"]).unwrap();
    rig.tell_at(2, &permit, 429, &[("retry-after", "5")]).await;
    assert_near(rig.refusal(1).await.1, 5000.0);
}

#[tokio::test]
async fn a_stale_law_delays_no_pause_and_its_report_is_learned_again() {
    let mut rig = Rig::new(bursting("9/1s", 9));
    let permits = [rig.take().await, rig.take().await, rig.take().await];
    rig.tell_at(1, &permits[0], 200, &[("ratelimit-policy", "8;w=1")]).await;

    // Coordinator 0 has not seen that. One call is all the time that it gets.
    let (end, calls) =
        (rig.answer(429, &[("retry-after", "3"), ("ratelimit-policy", "7;w=1")]), rig.calls_made);
    rig.report(0, permits[1].id(), end, None);
    rig.pass(0.07).await;
    let status = rig.status().await;
    assert_eq!((rig.calls_made - calls, status.limits[0].requests), (1, 8));
    assert!(status.throttled_seconds > 2.9);

    rig.pass(1.0).await;
    assert_eq!(rig.status().await.limits[0].requests, 7);
}

#[tokio::test]
async fn a_plain_report_rides_with_the_next_step_or_goes_alone_in_time() {
    let mut rig = Rig::new(plan("100/1m"));
    for _ in 0..20 {
        rig.send(1).await;
        rig.pass(900.0).await;
    }
    assert_eq!((rig.calls_made, rig.replicas[0].budgets.unstored_reports()), (20, 1));
    rig.pass(5000.0).await;
    assert_eq!((rig.calls_made, rig.replicas[0].budgets.unstored_reports()), (21, 0));
}

#[tokio::test]
async fn a_deferred_report_does_not_hold_up_another_coordinator() {
    let mut rig = Rig::new(plan("1/1s"));
    rig.send(1).await;
    rig.decide(1, rig.one()).await.unwrap();
    assert_near(rig.now, 1000.0);
}

/// Teaches the budget that answers take `latency`.
async fn answer_slowly(rig: &mut Rig, latency: f64, is_timed: bool) {
    for _ in 0..6 {
        let (permit, written) = (rig.take().await, rig.now);
        rig.pass(latency).await;
        let end = rig.answer(200, NO_HEADERS);
        rig.report(0, permit.id(), end, is_timed.then_some(written));
    }
    rig.pass(2000.0).await;
}

#[tokio::test]
async fn a_permit_is_never_fresh_for_longer_than_it_is_counted() {
    for (latency, is_timed) in [(1500.0, true), (1500.0, false), (300.0, false)] {
        let mut rig = Rig::new(plan("1/1s"));
        answer_slowly(&mut rig, latency, is_timed).await;
        let permit = rig.take().await;
        let written = rig.time_of(permit.stale_at);
        if latency < 1000.0 {
            rig.pass(latency).await;
            let end = rig.answer(200, NO_HEADERS);
            rig.report(0, permit.id(), end, None);
        }
        rig.take().await;
        let apart = rig.now - written;
        assert!((1000.0..1015.0).contains(&apart), "{latency}, {is_timed}: {apart}");
    }
}

#[tokio::test]
async fn freshness_grows_for_holders_who_are_too_far_away_to_use_it() {
    const TRAVEL: f64 = 150.0;
    let mut rig = Rig::new(plan("3/1s"));
    answer_slowly(&mut rig, 300.0, false).await;
    let mut stale = 0;
    loop {
        let permit = rig.take().await;
        rig.pass(TRAVEL).await;
        if rig.instant() < permit.stale_at {
            break;
        }
        rig.report(0, permit.id(), End::Unused, None);
        stale += 1;
        assert!(stale < 5);
    }
    assert!(stale > 0, "the first permit must be too short for this to test anything");
}
