//! What 429s and headers do to a budget.

use ritmo_core::provider::Plan;
use ritmo_proto::LimitSource;
use ritmo_testkit::Redis;

use super::rig::{ONE, Rig, bursting, most_within, plan, rig};
use crate::{
    budget::Order,
    test_clock::{self, now, set},
};

#[tokio::test]
async fn a_429_pauses_everyone_and_a_shorter_wait_does_not_undo_it() {
    let redis = Redis::with(&[]);
    let store = test_clock::store(&redis);
    let (mut a, mut b) =
        (Rig::new(&store, "a", bursting("5/1s", 5)), Rig::new(&store, "b", plan("5/1s")));
    let (first, second) = (a.wait(ONE).await, a.wait(ONE).await);
    a.tell(second, 429, &[("retry-after", "10")]).await;
    a.tell(first, 429, &[("retry-after", "1")]).await;
    assert_eq!(b.send(1).await, [0.0]);
    let times = a.rival().send(3).await;
    assert_eq!(times[0].round(), 10_000.0);
    assert!(times[1] - times[0] > 180.0, "it resumes paced: {times:?}");
}

#[tokio::test]
async fn without_a_hint_the_backoff_doubles_up_to_30_seconds_and_a_success_ends_it() {
    let (_redis, mut rig) = rig(plan("3/1s"));
    let mut number = rig.wait(ONE).await;
    for (status, least, most) in [1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0]
        .map(|s: f64| (429, s, (1.25 * s).min(30.0)))
        .into_iter()
        .chain([(200, 0.3, 0.4), (429, 1.0, 1.25)])
    {
        let told = now();
        rig.tell(number, status, &[]).await;
        number = rig.wait(ONE).await;
        assert!(
            (least..=most + 0.01).contains(&((now() - told) / 1000.0 + 0.001)),
            "{least}: {}",
            now() - told
        );
    }
}

#[tokio::test]
async fn retry_after_on_a_success_delays_later_requests() {
    let (_redis, mut rig) = rig(plan("3/1s"));
    let number = rig.wait(ONE).await;
    rig.tell(number, 200, &[("retry-after", "4")]).await;
    assert_eq!(rig.send(1).await[0].round(), 4000.0);
}

#[tokio::test]
async fn an_older_remaining_does_not_undo_a_newer_one() {
    let (_redis, mut rig) = rig(plan("100/1m"));
    let (older, newer) = (rig.wait(ONE).await, rig.wait(ONE).await);
    let told = now();
    let lines = |remaining| {
        [
            ("x-ratelimit-limit", "100"),
            ("x-ratelimit-remaining", remaining),
            ("x-ratelimit-reset", "20"),
        ]
    };
    rig.tell(newer, 200, &lines("0")).await;
    rig.tell(older, 200, &lines("5")).await;
    assert_eq!((rig.send(1).await[0] - told).round(), 20_000.0);
}

#[tokio::test]
async fn what_remains_of_a_long_window_is_spread_to_its_reset() {
    for limit in ["100/1m", "3/1s"] {
        let (_redis, mut rig) = rig(plan(limit));
        let number = rig.wait(ONE).await;
        rig.tell(
            number,
            200,
            &[
                ("x-ratelimit-limit", "100"),
                ("x-ratelimit-remaining", "5"),
                ("x-ratelimit-reset", "30"),
            ],
        )
        .await;
        let times = rig.send(6).await;
        assert!(
            most_within(&times, 5000.0) == 1 && (29_999.0..31_000.0).contains(&times[5]),
            "{limit}: {times:?}"
        );
    }
}

#[tokio::test]
async fn an_older_limit_does_not_undo_a_newer_one() {
    let (_redis, mut rig) = rig(plan("3/1s"));
    let (older, newer) = (rig.wait(ONE).await, rig.wait(ONE).await);
    rig.tell(newer, 200, &[("ratelimit-policy", "1;w=1")]).await;
    rig.tell(older, 200, &[("ratelimit-policy", "9;w=1")]).await;
    let limit = rig.order(Order::Look).await.limits[0];
    assert_eq!((limit.requests, limit.source()), (1, LimitSource::Provider));
}

#[tokio::test]
async fn a_cap_binds_above_and_the_provider_below() {
    let (_redis, mut rig) = rig(Plan { capped: true, ..plan("5/1s") });
    for (told, expected) in
        [("50;w=1", (5, LimitSource::Config)), ("2;w=1", (2, LimitSource::Provider))]
    {
        let number = rig.wait(ONE).await;
        rig.tell(number, 200, &[("ratelimit-policy", told)]).await;
        let limit = rig.order(Order::Look).await.limits[0];
        assert_eq!((limit.requests, limit.source()), expected);
    }
}

#[tokio::test]
async fn an_absurd_header_neither_stops_a_budget_nor_opens_it() {
    let absurd: [(u16, &[(&str, &str)]); 11] = [
        (429, &[("retry-after", "94608000")]),
        (429, &[("retry-after", "Sat, 25 Jul 2099 12:05:00 GMT")]),
        (429, &[("retry-after", "-5"), ("ratelimit-reset", "NaN")]),
        (200, &[("retry-after", "1e300")]),
        (200, &[("ratelimit-limit", "0"), ("ratelimit-remaining", "0"), ("ratelimit-reset", "1")]),
        (200, &[("ratelimit-limit", "1000000000"), ("ratelimit-remaining", "999999999")]),
        (
            200,
            &[
                ("ratelimit-limit", "1000000000"),
                ("ratelimit-remaining", "1"),
                ("ratelimit-reset", "1"),
            ],
        ),
        (200, &[("ratelimit-policy", "1000000000;w=1")]),
        (200, &[("ratelimit-policy", "1;w=31536000")]),
        (200, &[("ratelimit-policy", "3;w=0, 0;w=1, junk")]),
        (
            200,
            &[("ratelimit-limit", "3"), ("ratelimit-remaining", "0"), ("ratelimit-reset", "80000")],
        ),
    ];
    for (status, lines) in absurd {
        let (_redis, mut rig) = rig(plan("3/1s"));
        let number = rig.wait(ONE).await;
        rig.tell(number, status, lines).await;
        let times = rig.send(12).await;
        assert!(most_within(&times, 1000.0) <= 3 && now() < 8000.0, "{lines:?}: {times:?}");
    }
}

#[tokio::test]
async fn a_limit_that_no_answer_repeats_lapses() {
    let (_redis, mut rig) = rig(plan("3/1s"));
    let number = rig.wait(ONE).await;
    rig.tell(number, 200, &[("ratelimit-policy", "1;w=86400")]).await;
    set(14.0 * 60_000.0);
    assert_eq!(rig.step(&[], &[ONE]).await.grants[0].permits, 0);
    set(16.0 * 60_000.0);
    assert_eq!(most_within(&rig.send(6).await, 1000.0), 3);
}

#[tokio::test]
async fn a_spent_quota_is_remembered_until_it_returns() {
    let (redis, mut rig) = rig(plan("3/1s"));
    let number = rig.wait(ONE).await;
    rig.tell(number, 200, &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "600")]).await;
    assert!(redis.query::<i64>(&["TTL", "ritmo:v1:budget:{test:n:budget}"]).unwrap() >= 600);

    let mut times = Vec::new();
    for _ in 0..21 {
        let number = rig.wait(ONE).await;
        times.push(now());
        rig.tell(number, 200, &[("ratelimit-policy", "3;w=1, 20;w=3600")]).await;
    }
    assert_eq!(most_within(&times, 3_600_000.0), 20);
}

#[tokio::test]
async fn a_known_daily_quota_with_room_does_not_slow_sending() {
    let (_redis, mut rig) = rig(plan("3/1s"));
    let number = rig.wait(ONE).await;
    let room =
        [("ratelimit-limit", "1000"), ("ratelimit-remaining", "999"), ("ratelimit-reset", "80000")];
    rig.tell(number, 200, &[&room[..], &[("ratelimit-policy", "3;w=1, 1000;w=86400")]].concat())
        .await;
    assert!(rig.send(6).await[5] < 3000.0);
}

#[tokio::test]
async fn more_room_ends_a_long_spread_turn() {
    let (_redis, mut rig) = rig(plan("3/1s"));
    for remaining in ["1", "5000"] {
        let number = rig.wait(ONE).await;
        rig.tell(
            number,
            200,
            &[("x-ratelimit-remaining", remaining), ("x-ratelimit-reset", "900")],
        )
        .await;
    }
    assert!(rig.send(1).await[0] < 2000.0);
}
