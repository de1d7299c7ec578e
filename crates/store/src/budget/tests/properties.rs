//! What must hold for any delays and any order of reports. The cases come from a fixed seed.

use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use ritmo_core::latency::Verdict;
use ritmo_testkit::Redis;

use super::{
    network::Network,
    rig::{ONE, Rig, bursting},
    server::{Dialect, Family},
    simulation::{Scenario, simulate},
};
use crate::{
    budget::{Ask, Fate, Order, Report},
    test_clock,
};

fn cases<S: Strategy>(count: usize, strategy: S) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

#[tokio::test]
async fn strict_never_earns_a_429_under_any_delay() {
    let redis = Redis::with(&[]);
    let store = test_clock::store(&redis);
    let families = prop::sample::select(vec![Family::Fixed, Family::Timer, Family::Sliding]);
    let dialects = prop::sample::select(vec![Dialect::Zapster, Dialect::Silent]);
    let mut throttled_when_guarded = 0;
    for (family, dialect, requests, seconds, delay, seed) in
        cases(40, (families, dialects, 1..12u32, 1..4u32, 1.0..40_000.0, any::<u64>()))
    {
        let mut scenario = Scenario {
            family,
            dialect,
            network: Network::Wild(delay),
            ..Scenario::limited_to(requests, seconds)
        };
        throttled_when_guarded +=
            simulate(&store, &scenario, seed).await.iter().filter(|it| !it.passed).count();
        scenario.plan.strict = true;
        let arrivals = simulate(&store, &scenario, seed).await;
        assert!(
            !arrivals.is_empty() && arrivals.iter().all(|arrival| arrival.passed),
            "{scenario:?}, seed {seed}"
        );
    }
    assert!(throttled_when_guarded > 0, "the delays must be bad enough to need strict");
}

#[tokio::test]
async fn a_replayed_or_reordered_report_never_adds_a_permit() {
    const PERMITS: usize = 8;
    let redis = Redis::with(&[]);
    let store = test_clock::store(&redis);
    let fates = prop::collection::vec(0..4u8, PERMITS);
    let order = Just((0..PERMITS).collect::<Vec<_>>()).prop_shuffle();
    let replays = prop::collection::vec((0..PERMITS, any::<bool>()), 0..20);
    for (case, (fates, order, replays)) in
        cases(60, (fates, order, replays)).into_iter().enumerate()
    {
        let mut outcomes = Vec::new();
        let jumbled =
            order.iter().map(|index| (*index, false)).chain(replays.iter().copied()).collect();
        for deliveries in [(0..PERMITS).map(|index| (index, false)).collect::<Vec<_>>(), jumbled] {
            let mut rig =
                Rig::new(&store, &format!("{case} {}", outcomes.len()), bursting("10/1m", 10));
            let first = rig.step(&[], &[Ask { permits: PERMITS as u16, ..ONE }]).await.next_number;
            test_clock::set(500.0);
            for (index, as_unused) in deliveries {
                let number = first + index as u64;
                let room = [
                    ("ratelimit-policy", "10;w=60".into()),
                    ("ratelimit-remaining", (9 - index).to_string()),
                ];
                let unanswered =
                    |fate| Report { number, fate, latency: None, verdict: Verdict::Unknown };
                let report = match if as_unused { 0 } else { fates[index] } {
                    0 => unanswered(Fate::Unused),
                    1 => unanswered(Fate::NoAnswer),
                    2 => rig.answer(number, 100.0, 200, &[]),
                    _ => rig.answer(number, 100.0, 200, &room),
                };
                rig.step(&[report], &[]).await;
            }
            outcomes.push(rig.order(Order::Look).await.limits[0].used);
            test_clock::set(59_000.0);
            let granted = rig.step(&[], &[Ask { permits: 100, ..ONE }]).await.grants[0].permits;
            let used = fates.iter().filter(|fate| **fate != 0).count();
            assert!(used + usize::from(granted) <= 10, "{fates:?}, {order:?}, {replays:?}");
        }
        assert_eq!(outcomes[0], outcomes[1], "{fates:?}, {order:?}, {replays:?}");
    }
}
