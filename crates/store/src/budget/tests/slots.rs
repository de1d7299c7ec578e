//! Slots, spacing, several limits, and what an operator or a fault does to them.

use std::time::Duration;

use ritmo_proto::{Cause, LimitSource};
use ritmo_testkit::Redis;

use super::rig::{ONE, bursting, most_within, plan, rig};
use crate::{
    budget::{Ask, Order},
    test_clock::{now, set},
};

fn cap(limit: &str) -> Order {
    Order::Cap(vec![limit.parse().unwrap()])
}

fn stored_bytes(redis: &Redis) -> usize {
    redis.query(&["STRLEN", "ritmo:v1:budget:{test:n:budget}"]).unwrap()
}

#[tokio::test]
async fn idle_time_never_adds_to_a_window() {
    for burst in [1, 100] {
        let (_redis, mut rig) = rig(bursting("100/1m", burst));
        rig.send(1).await;
        set(61_000.0);
        let times = rig.send(300).await;
        assert_eq!(most_within(&times, 60_000.0), 100);
        assert!(now() < 61_000.0 + 180_000.0);
    }
}

#[tokio::test]
async fn a_clock_that_steps_back_neither_refills_nor_stalls() {
    let (_redis, mut rig) = rig(plan("3/1s"));
    set(100_000.0);
    let before = rig.send(3).await;
    set(now() - 5000.0);
    let after = rig.send(3).await;
    let times: Vec<_> =
        before.iter().copied().chain(after.iter().map(|time| time + 5000.0)).collect();
    assert_eq!(most_within(&times, 1000.0), 3);
    assert!(times[5] - times[0] < 1700.0, "{times:?}");
}

#[tokio::test]
async fn a_refusal_spends_no_other_limit() {
    let (_redis, rig) = rig(bursting("10/1s 100/1m", 10));
    let mut granted = 0;
    for _ in 0..100 {
        granted += rig.step(&[], &[Ask { backlog: 0, ..ONE }]).await.grants[0].permits;
    }
    assert_eq!(granted, 10);
    assert_eq!(rig.order(Order::Look).await.limits[1].used, 10);
}

#[tokio::test]
async fn only_the_shortest_of_several_limits_is_spaced() {
    let (_redis, mut rig) = rig(plan("10/1s 30/1m"));
    let times = rig.send(40).await;
    assert_eq!((most_within(&times, 1000.0), most_within(&times, 60_000.0)), (10, 30));
    assert!(times[29] < 3000.0 && times[30] >= 60_000.0, "{times:?}");
}

#[tokio::test]
async fn the_slot_of_a_silent_holder_returns_and_other_slots_stay() {
    let (_redis, mut rig) = rig(plan("1/1s 10/1m"));
    rig.send(2).await;
    rig.wait(ONE).await;
    let crashed = now();
    rig.wait(ONE).await;
    assert!((5000.0..7000.0).contains(&(now() - crashed)), "{}", now() - crashed);
    assert_eq!(rig.order(Order::Look).await.limits[1].used, 4);
}

#[tokio::test]
async fn a_caller_who_will_not_report_is_counted_at_the_deadline() {
    let (_redis, rig) = rig(plan("1/1s"));
    let ask = Ask { will_report: false, ..ONE };
    assert_eq!(rig.step(&[], &[ask]).await.grants[0].fresh, Duration::from_millis(100));
    rig.wait(ask).await;
    assert_eq!(now().round(), 1100.0);
}

#[tokio::test]
async fn a_million_a_day_and_abandoned_permits_stay_in_bounded_memory() {
    let (redis, rig) = rig(bursting("1000000/1d", 1000));
    for will_report in [false, true] {
        for _ in 0..1500 {
            set(now() + 28_800.0);
            assert_eq!(
                rig.step(&[], &[Ask { permits: 300, will_report, ..ONE }]).await.grants[0].permits,
                300
            );
        }
    }
    assert!(stored_bytes(&redis) < 6 * 1024, "{}", stored_bytes(&redis));
    assert_eq!(rig.order(Order::Look).await.limits[0].used, 900_000);
}

#[tokio::test]
async fn a_small_budget_is_small_and_goes_when_idle() {
    let (redis, mut rig) = rig(plan("3/1s"));
    for _ in 0..20 {
        let number = rig.wait(ONE).await;
        rig.tell(number, 200, &[("ratelimit-policy", "3;w=1"), ("ratelimit-remaining", "2")]).await;
    }
    assert!(stored_bytes(&redis) < 600, "{}", stored_bytes(&redis));
    assert!(
        (1..=15)
            .contains(&redis.query::<i64>(&["TTL", "ritmo:v1:budget:{test:n:budget}"]).unwrap())
    );
}

#[tokio::test]
async fn a_wipe_gives_no_burst() {
    for (limit, burst, requests, window) in
        [("3/1s", 1, 3, 1000.0), ("100/1m", 1, 100, 60_000.0), ("10/1s", 10, 10, 1000.0)]
    {
        let (redis, mut rig) = rig(bursting(limit, burst));
        let mut times = rig.send(requests - 1).await;
        rig.seen = Some(rig.wait(ONE).await + 1);
        times.push(now());
        redis.query::<()>(&["FLUSHALL"]).unwrap();
        times.extend(rig.send(2 * requests).await);
        assert_eq!(most_within(&times, window), requests, "{limit}");
        assert!(now() < 3.3 * window, "{limit}: {}", now());
    }
}

#[tokio::test]
async fn a_pause_and_a_cap_never_expire() {
    let (redis, mut rig) = rig(plan("3/1s"));
    let expires = || redis.query::<i64>(&["TTL", "ritmo:v1:budget:{test:n:budget}"]).unwrap() > 0;
    rig.order(Order::Pause).await;
    set(1e9);
    assert_eq!(rig.step(&[], &[ONE]).await.forecast.unwrap().cause, Cause::Paused);
    assert!(!expires());
    rig.order(cap("1/1s")).await;
    rig.order(Order::Resume).await;
    assert_eq!(most_within(&rig.send(3).await, 1000.0), 1);
    assert!(!expires());
    assert_eq!(rig.order(Order::Cap(Vec::new())).await.limits[0].source(), LimitSource::BuiltIn);
    assert!(expires());
}

#[tokio::test]
async fn no_order_gives_a_free_refill() {
    let (_redis, mut rig) = rig(bursting("10/1m", 10));
    rig.send(10).await;
    for order in [
        Order::Pause,
        Order::Resume,
        cap("5/1m"),
        cap("12/2m"),
        Order::Cap(Vec::new()),
        cap("10/1m"),
    ] {
        let status = rig.order(order.clone()).await;
        assert!(status.limits.iter().all(|limit| limit.used == 10), "{order:?}");
        assert_eq!(rig.step(&[], &[ONE]).await.grants[0].permits, 0, "{order:?}");
    }
}

#[tokio::test]
async fn a_cap_on_a_shorter_window_does_not_speed_sending_up() {
    let (_redis, mut rig) = rig(plan("100/1m"));
    rig.order(cap("5/1s")).await;
    assert_eq!(most_within(&rig.send(10).await, 1000.0), 2);
}

#[tokio::test]
async fn permits_go_on_where_functions_are_flushed_forbidden_or_too_big() {
    for (trouble, as_function) in [
        (&["FUNCTION", "FLUSH"][..], true),
        (&["ACL", "SETUSER", "default", "-fcall"], false),
        (&["ACL", "SETUSER", "default", "-function|load"], false),
        (&["CONFIG", "SET", "maxmemory", "1"], false),
    ] {
        let (redis, mut rig) = rig(plan("3/1s"));
        let mut times = rig.send(2).await;
        for command in [&["FUNCTION", "FLUSH"], trouble, &["CONFIG", "RESETSTAT"]] {
            redis.query::<()>(command).unwrap();
        }
        times.extend(rig.send(6).await);
        assert_eq!(most_within(&times, 1000.0), 3);
        assert_eq!(
            !redis.says(&["INFO", "commandstats"], "cmdstat_evalsha:"),
            as_function,
            "{trouble:?}"
        );
    }
}
