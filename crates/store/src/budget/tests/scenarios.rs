//! The law against each kind of server, network and neighbour, on default settings.

use ritmo_testkit::Redis;

use super::{
    network::Network::{Lan, Rough, Slow},
    rig::plan,
    server::{
        Dialect::Silent,
        Family::{Extending, Leaky, Sliding, Timer, Weighted},
    },
    simulation::{Scenario, Score, score, simulate},
};
use crate::test_clock;

const FOR_EVER: f64 = f64::MAX;

fn zapster() -> Scenario {
    Scenario::zapster()
}

fn wappfy() -> Scenario {
    Scenario::wappfy()
}

/// Each row is a scenario, its tokens, the least budget used in percent and the most 429s per 1,000.
async fn meets<const N: usize>(rows: [(Scenario, u64, f64, f64); N]) {
    let redis = Redis::with(&[]);
    let store = test_clock::store(&redis);
    for (scenario, tokens, least_used, most_throttled) in rows {
        let (used, throttled) = score(&store, &scenario, tokens).await.figures();
        assert!(
            used >= least_used && throttled <= most_throttled,
            "{used:.1} / {throttled:.1} in {scenario:?}"
        );
    }
}

#[tokio::test]
async fn every_network_gets_most_of_the_budget_and_few_429s() {
    meets([
        (Scenario { network: Lan, ..zapster() }, 5, 97.0, 1.0),
        (zapster(), 30, 94.0, 1.0),
        (Scenario { network: Slow, ..zapster() }, 30, 94.0, 1.0),
        (Scenario { network: Rough, ..zapster() }, 80, 87.0, 12.0),
        (Scenario { stall: Some((10.0, 2.0)), ..zapster() }, 30, 76.0, 4.0),
        (wappfy(), 3, 98.5, 0.0),
    ])
    .await;
}

#[tokio::test]
async fn a_changed_plan_is_followed_in_both_directions() {
    meets([
        (Scenario { change: Some((10.0, 10)), ..zapster() }, 10, 93.0, 1.0),
        (Scenario { change: Some((10.0, 1)), ..zapster() }, 30, 92.0, 20.0),
        (Scenario { change: Some((30.0, 300)), ..wappfy() }, 1, 97.0, 0.0),
        (Scenario { plan: plan("3/1s"), ..Scenario::limited_to(20, 5) }, 3, 94.0, 0.0),
    ])
    .await;
}

#[tokio::test]
async fn another_program_is_left_room_until_it_stops() {
    meets([
        (Scenario { foreign: Some((0.5, FOR_EVER)), ..zapster() }, 50, 70.0, 30.0),
        (Scenario { foreign: Some((0.5, FOR_EVER)), ..wappfy() }, 20, 97.0, 1.0),
        (Scenario { foreign: Some((0.5, 30.0)), scored: 60.0..90.0, ..zapster() }, 10, 93.0, 2.0),
        (
            Scenario {
                foreign: Some((0.5, FOR_EVER)),
                family: Sliding,
                scored: 0.0..600.0,
                ..wappfy()
            },
            2,
            70.0,
            3.0,
        ),
    ])
    .await;
}

#[tokio::test]
async fn our_own_requests_swapping_order_are_not_taken_for_another_program() {
    meets([
        (Scenario::limited_to(50, 1), 1, 94.0, 1.0),
        (Scenario { network: Rough, ..Scenario::limited_to(50, 1) }, 1, 90.0, 2.0),
        (Scenario { scored: 5.0..26.0, ..Scenario::limited_to(400, 1) }, 1, 94.0, 1.0),
    ])
    .await;
}

#[tokio::test]
async fn a_lower_limit_is_found_without_headers() {
    let silent = Scenario { dialect: Silent, limit: (2, 1.0), ..zapster() };
    meets([
        (Scenario { scored: 5.0..65.0, ..silent.clone() }, 5, 80.0, 30.0),
        (Scenario { scored: 60.0..600.0, ..silent }, 1, 90.0, 10.0),
        (
            Scenario {
                dialect: Silent,
                limit: (5, 1.0),
                scored: 30.0..90.0,
                ..Scenario::limited_to(20, 1)
            },
            2,
            80.0,
            30.0,
        ),
    ])
    .await;
}

#[tokio::test]
async fn every_family_of_server_is_kept_content() {
    let minutes = |scenario| Scenario { scored: 60.0..400.0, ..scenario };
    meets([
        (minutes(Scenario { family: Timer, ..zapster() }), 1, 94.0, 1.0),
        (minutes(Scenario { family: Sliding, ..zapster() }), 1, 93.0, 3.0),
        (minutes(Scenario { family: Extending, ..zapster() }), 1, 93.0, 2.0),
        (minutes(Scenario { family: Weighted, ..zapster() }), 1, 85.0, 5.0),
        (minutes(Scenario { family: Leaky, dialect: Silent, ..zapster() }), 2, 80.0, 12.0),
        (minutes(Scenario { family: Timer, ..wappfy() }), 1, 98.5, 0.0),
        (minutes(Scenario { family: Sliding, ..wappfy() }), 1, 98.5, 0.0),
        (Scenario { family: Weighted, scored: 0.0..600.0, ..wappfy() }, 2, 85.0, 5.0),
        (minutes(Scenario { family: Leaky, dialect: Silent, ..wappfy() }), 1, 85.0, 12.0),
    ])
    .await;
}

#[tokio::test]
async fn the_429_rate_does_not_creep_up_over_a_day() {
    const DAY: f64 = 86_400.0;
    let redis = Redis::with(&[]);
    let scenario = Scenario { network: Rough, scored: 0.0..DAY, ..Scenario::limited_to(1, 1) };
    let arrivals = simulate(&test_clock::store(&redis), &scenario, 1).await;
    let [(first_used, first_rate), (last_used, last_rate)] = [0.0..DAY / 4.0, 3.0 * DAY / 4.0..DAY]
        .map(|span| {
            let mut score = Score::default();
            score.add(&scenario, &arrivals, span);
            score.figures()
        });
    assert!(first_rate > 0.0, "the network must be rough enough to cause some 429s");
    assert!(last_rate <= first_rate * 1.25, "{first_rate:.1} at first, {last_rate:.1} at last");
    assert!(last_used >= first_used - 1.0, "{first_used:.1}% at first, {last_used:.1}% at last");
}
