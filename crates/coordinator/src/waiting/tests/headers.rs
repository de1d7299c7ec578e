//! What 429s and headers do to a budget.

use ritmo_proto::LimitSource;

use super::*;

fn wappfy<'a>(remaining: &'a str, reset: &'a str) -> [(&'a str, &'a str); 3] {
    [
        ("x-ratelimit-limit", "100"),
        ("x-ratelimit-remaining", remaining),
        ("x-ratelimit-reset", reset),
    ]
}

#[tokio::test]
async fn a_429_pauses_every_coordinator_and_a_shorter_wait_does_not_undo_it() {
    let mut rig = Rig::new(bursting("5/1s", 5));
    let (first, second) = (rig.take().await, rig.take().await);
    rig.tell_at(1, &second, 429, &[("retry-after", "10")]).await;
    rig.tell_at(2, &first, 429, &[("retry-after", "1")]).await;
    assert_eq!(rig.refusal(0).await.0, Cause::Throttled);
    rig.decide(0, rig.want(&BudgetId::named("test", "other").unwrap())).await.unwrap();
    assert!(rig.now < 10.0);

    let times = rig.send(3).await;
    assert_near(times[0], 10_000.0);
    assert!(times[1] - times[0] > 180.0, "it resumes paced: {times:?}");
}

#[tokio::test]
async fn without_a_hint_the_backoff_doubles_up_to_30_seconds_and_a_success_ends_it() {
    let mut rig = Rig::new(plan("3/1s"));
    rig.send(6).await;
    let backoff = |seconds: f64| (429, seconds, (1.25 * seconds).min(30.0));
    let backoffs = [1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0].map(backoff);
    let mut permit = rig.take().await;
    for (status, least, most) in backoffs.into_iter().chain([(200, 0.3, 0.4), backoff(1.0)]) {
        let told = rig.now;
        rig.tell(&permit, status, &[]).await;
        permit = rig.take().await;
        let waited = (rig.now - told) / 1000.0;
        assert!((least..=most + 0.01).contains(&waited), "{least}: {waited}");
    }
}

#[tokio::test]
async fn retry_after_on_a_success_delays_later_requests() {
    let mut rig = Rig::new(plan("3/1s"));
    rig.exchange(200, &[("retry-after", "4")]).await;
    assert_near(rig.send(1).await[0], 4000.0);
}

#[tokio::test]
async fn an_older_remaining_does_not_undo_a_newer_one() {
    let mut rig = Rig::new(plan("100/1m"));
    let (older, newer, told) = (rig.take().await, rig.take().await, rig.now);
    rig.tell(&newer, 200, &wappfy("0", "20")).await;
    rig.tell(&older, 200, &wappfy("5", "20")).await;
    assert_near(rig.send(1).await[0] - told, 20_000.0);
}

#[tokio::test]
async fn what_remains_of_a_long_window_is_spread_to_its_reset() {
    for limit in ["100/1m", "3/1s"] {
        let mut rig = Rig::new(plan(limit));
        rig.exchange(200, &wappfy("5", "30")).await;
        let times = rig.send(6).await;
        assert_eq!(most_within(&times, 4900.0), 1, "{limit}: {times:?}");
        assert!((29_999.0..31_000.0).contains(&times[5]), "{limit}: {times:?}");
    }
}

#[tokio::test]
async fn an_older_limit_does_not_undo_a_newer_one() {
    let mut rig = Rig::new(plan("3/1s"));
    let (older, newer) = (rig.take().await, rig.take().await);
    rig.tell(&newer, 200, &[("ratelimit-policy", "1;w=1")]).await;
    rig.tell_at(1, &older, 200, &[("ratelimit-policy", "9;w=1")]).await;
    let limit = rig.status().await.limits[0];
    assert_eq!((limit.requests, limit.source()), (1, LimitSource::Provider));
}

#[tokio::test]
async fn a_cap_binds_above_and_the_provider_below() {
    let mut rig = Rig::new(Plan { capped: true, ..plan("5/1s") });
    for (told, expected) in
        [("50;w=1", (5, LimitSource::Config)), ("2;w=1", (2, LimitSource::Provider))]
    {
        rig.exchange(200, &[("ratelimit-policy", told)]).await;
        let limit = rig.status().await.limits[0];
        assert_eq!((limit.requests, limit.source()), expected);
    }
}

#[tokio::test]
async fn an_absurd_header_neither_stops_a_budget_nor_opens_it() {
    let room = |limit, remaining, reset| {
        [("ratelimit-limit", limit), ("ratelimit-remaining", remaining), ("ratelimit-reset", reset)]
    };
    let absurd: [(u16, &[(&str, &str)]); 11] = [
        (429, &[("retry-after", "94608000")]),
        (429, &[("retry-after", "Sat, 25 Jul 2099 12:05:00 GMT")]),
        (429, &[("retry-after", "-5"), ("ratelimit-reset", "NaN")]),
        (200, &[("retry-after", "1e300")]),
        (200, &room("0", "0", "1")),
        (200, &room("1000000000", "999999999", "")),
        (200, &room("1000000000", "1", "1")),
        (200, &[("ratelimit-policy", "1000000000;w=1")]),
        (200, &[("ratelimit-policy", "1;w=31536000")]),
        (200, &[("ratelimit-policy", "3;w=0, 0;w=1, junk")]),
        (200, &room("3", "0", "80000")),
    ];
    for (status, lines) in absurd {
        let mut rig = Rig::new(plan("3/1s"));
        rig.exchange(status, lines).await;
        let times = rig.send(12).await;
        assert!(most_within(&times, 1000.0) <= 3 && rig.now < 8000.0, "{lines:?}: {times:?}");
    }
}

#[tokio::test]
async fn a_limit_that_no_answer_repeats_lapses() {
    let mut rig = Rig::new(plan("3/1s"));
    rig.exchange(200, &[("ratelimit-policy", "1;w=86400")]).await;
    rig.pass(14.0 * 60_000.0).await;
    rig.refusal(0).await;
    rig.pass(2.0 * 60_000.0).await;
    assert_eq!(most_within(&rig.send(6).await, 1000.0), 3);
}

#[tokio::test]
async fn a_spent_quota_is_remembered_until_it_returns() {
    let mut rig = Rig::new(plan("3/1s"));
    rig.exchange(200, &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "600")]).await;
    assert!(rig.seconds_to_live() >= 600);

    let mut times = Vec::new();
    for _ in 0..21 {
        times.push(rig.exchange(200, &[("ratelimit-policy", "3;w=1, 20;w=3600")]).await);
    }
    assert_near(times[0], 600_000.0);
    assert_eq!(most_within(&times, 3_600_000.0), 20);
}

#[tokio::test]
async fn a_daily_quota_binds_by_its_remaining_but_does_not_slow_sending() {
    let mut rig = Rig::new(plan("3/1s"));
    let policy = ("ratelimit-policy", "3;w=1, 1000;w=86400");
    let room =
        [("ratelimit-limit", "1000"), ("ratelimit-remaining", "6"), ("ratelimit-reset", "800")];
    rig.exchange(200, &[&room[..], &[policy]].concat()).await;
    assert!(rig.send(6).await[5] < 3000.0);
    assert!(rig.refusal(0).await.1 > 790_000.0);
}

#[tokio::test]
async fn more_room_ends_a_long_spread_turn() {
    let mut rig = Rig::new(plan("3/1s"));
    let permits = [rig.take().await, rig.take().await];
    for (permit, remaining) in permits.iter().zip(["2", "5000"]) {
        rig.tell(
            permit,
            200,
            &[("x-ratelimit-remaining", remaining), ("x-ratelimit-reset", "900")],
        )
        .await;
    }
    assert!(rig.send(1).await[0] < 2000.0);
}
