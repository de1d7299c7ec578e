//! The law against each kind of server, network and neighbour, on default settings.

use ritmo_law::Tuning;
use ritmo_testkit::Redis;

use super::{
    fleet::simulate,
    network::{Network, Tail},
    server::{
        Dialect::{self, Silent},
        Family::{self, Blocking, Bucket, Extending, Fixed, Leaky, Sliding, Timer, Weighted},
    },
    stage::store,
    world::{World, plan},
};

const FOR_EVER: f64 = f64::MAX;

fn zapster() -> World {
    World::zapster()
}

fn wappfy() -> World {
    World::wappfy()
}

fn behind(network: Network) -> World {
    World { network, ..zapster() }
}

/// Each row is a world, its tokens, the least budget used in percent and the most 429s per 1,000.
async fn meets<const N: usize>(rows: [(World, u64, f64, f64); N]) {
    let redis = Redis::with(&[]);
    let (store, mut misses) = (store(&redis), Vec::new());
    for (world, tokens, least_used, most_refused) in rows {
        let (used, refused) = simulate(&store, &world, &Tuning::DEFAULT, tokens, 1).await.figures();
        if used < least_used || refused > most_refused {
            misses.push(format!("{used:.1} / {refused:.1} in {world:?}"));
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[tokio::test]
async fn every_network_gets_most_of_the_budget_and_few_429s() {
    meets([
        (behind(Network::LAN), 3, 97.0, 1.0),
        (zapster(), 20, 94.5, 1.0),
        (behind(Network::SLOW), 20, 94.0, 1.0),
        (behind(Network::ROUGH), 40, 87.0, 12.0),
        (behind(Network::TAIL), 20, 91.0, 10.0),
        (World { stall: Some((10.0, 2.0)), ..zapster() }, 20, 76.0, 4.0),
        (wappfy(), 2, 99.5, 0.0),
    ])
    .await;
}

#[tokio::test]
async fn slow_work_is_not_taken_for_late_arrivals() {
    let always_20_seconds = Network { work: (20_000.0, 0.01), ..Network::WAN };
    meets([
        (behind(Network::MEDIA), 10, 93.5, 2.0),
        (World { family: Sliding, ..behind(Network::MEDIA) }, 10, 93.5, 2.0),
        (World { scored: 30.0..70.0, ..behind(always_20_seconds) }, 5, 93.5, 2.0),
    ])
    .await;
}

#[tokio::test]
async fn reports_without_a_write_time_and_slow_writes_cost_little() {
    meets([
        (World { is_timed: false, ..zapster() }, 10, 94.0, 2.0),
        (World { is_timed: false, ..behind(Network::SLOW) }, 10, 93.0, 2.0),
        (World { slow_writes: 0.02, ..zapster() }, 10, 92.0, 2.0),
    ])
    .await;
}

#[tokio::test]
async fn holders_that_connect_slowly_and_give_no_write_time_are_found_out() {
    let handshakes = Network { tail: Tail::Wild(200.0), work: (50.0, 0.1), ..Network::LAN };
    let cold = |network| World {
        is_timed: false,
        family: Sliding,
        scored: 30.0..120.0,
        ..behind(network)
    };
    meets([
        (cold(handshakes), 5, 85.0, 2.0),
        (World { dialect: Silent, ..cold(handshakes) }, 5, 85.0, 2.0),
        (
            World { dialect: Silent, ..cold(Network { work: (700.0, 0.1), ..handshakes }) },
            5,
            70.0,
            2.0,
        ),
    ])
    .await;
}

#[tokio::test]
async fn no_rate_depends_on_how_far_redis_is() {
    let fast = |redis, coordinators| World {
        redis,
        coordinators,
        scored: 3.0..13.0,
        ..World::limited_to(80, 1)
    };
    meets([
        (fast((20.0, 0.0), 1), 1, 93.0, 2.0),
        (fast((20.0, 0.0), 3), 1, 90.0, 2.0),
        (fast((0.1, 5.0), 2), 1, 93.0, 2.0),
        (World { redis: (20.0, 5.0), scored: 3.0..7.0, ..zapster() }, 400, 93.0, 2.0),
    ])
    .await;
}

#[tokio::test]
async fn a_changed_plan_is_followed_in_both_directions() {
    meets([
        (World { change: Some((10.0, 10)), ..zapster() }, 5, 93.0, 1.0),
        (World { change: Some((10.0, 1)), ..zapster() }, 20, 92.0, 24.0),
        (World { change: Some((30.0, 300)), ..wappfy() }, 1, 97.0, 0.0),
        (World { plan: plan("3/1s"), ..World::limited_to(20, 5) }, 3, 94.0, 0.0),
    ])
    .await;
}

#[tokio::test]
async fn another_program_is_left_room_until_it_stops() {
    let foreign = Some((0.5, FOR_EVER));
    meets([
        (World { foreign, ..zapster() }, 30, 70.0, 22.0),
        (World { foreign, ..wappfy() }, 5, 97.0, 1.0),
        (World { foreign: Some((0.5, 20.0)), scored: 60.0..90.0, ..zapster() }, 5, 93.0, 2.0),
        (World { foreign, family: Blocking, scored: 0.0..600.0, ..wappfy() }, 2, 70.0, 3.0),
    ])
    .await;
}

#[tokio::test]
async fn our_own_requests_swapping_order_are_not_taken_for_another_program() {
    meets([
        (World::limited_to(50, 1), 1, 94.0, 1.0),
        (World { network: Network::ROUGH, ..World::limited_to(50, 1) }, 1, 90.0, 2.0),
        (World { scored: 3.0..11.0, ..World::limited_to(400, 1) }, 1, 94.0, 1.0),
    ])
    .await;
}

#[tokio::test]
async fn a_lower_limit_is_found_without_headers() {
    let silent = World { dialect: Silent, limit: (2, 1.0), ..zapster() };
    let far_lower = World { dialect: Silent, limit: (5, 1.0), ..World::limited_to(20, 1) };
    meets([
        (World { scored: 5.0..65.0, ..silent.clone() }, 5, 80.0, 30.0),
        (World { scored: 60.0..600.0, ..silent }, 1, 90.0, 10.0),
        (World { scored: 30.0..90.0, ..far_lower }, 2, 80.0, 30.0),
    ])
    .await;
}

#[tokio::test]
async fn every_family_of_server_is_kept_content() {
    let minutes = |family, dialect: Option<Dialect>, world: World| World {
        family,
        dialect: dialect.unwrap_or(world.dialect),
        scored: 60.0..360.0,
        ..world
    };
    meets([
        (minutes(Timer, None, zapster()), 1, 94.0, 1.0),
        (minutes(Blocking, None, zapster()), 1, 93.0, 3.0),
        (minutes(Extending, None, zapster()), 1, 93.0, 2.0),
        (minutes(Bucket, None, zapster()), 1, 94.0, 0.0),
        (minutes(Weighted, None, zapster()), 1, 85.0, 5.0),
        (minutes(Leaky, Some(Silent), zapster()), 2, 87.0, 6.0),
        (minutes(Timer, None, wappfy()), 1, 98.5, 0.0),
        (minutes(Blocking, None, wappfy()), 1, 98.5, 0.0),
        (minutes(Weighted, None, wappfy()), 2, 85.0, 5.0),
        (minutes(Leaky, Some(Silent), wappfy()), 1, 85.0, 12.0),
    ])
    .await;
}

#[tokio::test]
async fn strict_never_earns_a_429_under_any_delay() {
    let redis = Redis::with(&[]);
    let (store, mut refused_when_guarded) = (store(&redis), 0.0);
    for seed in 0..24 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let families: [Family; 3] = [Fixed, Timer, Sliding];
        let mut world = World {
            family: rng.choice(families).unwrap(),
            dialect: rng.choice([Dialect::Zapster, Silent]).unwrap(),
            network: Network {
                tail: Tail::Wild(40_000f64.powf(rng.f64())),
                base: 0.0,
                work: (0.0, 0.0),
                ..Network::LAN
            },
            slow_writes: 0.1,
            redis: (20.0 * rng.f64(), 0.0),
            scored: 0.0..20.0,
            ..World::limited_to(rng.u32(1..12), rng.u32(1..4))
        };
        refused_when_guarded +=
            simulate(&store, &world, &Tuning::DEFAULT, 1, seed).await.figures().1;
        world.plan.strict = true;
        let (used, refused) = simulate(&store, &world, &Tuning::DEFAULT, 1, seed).await.figures();
        assert!(used > 0.0 && refused == 0.0, "{world:?}, seed {seed}");
    }
    assert!(refused_when_guarded > 0.0, "the delays must be bad enough to need strict");
}

#[tokio::test]
async fn the_429_rate_does_not_creep_up_over_hours() {
    let redis = Redis::with(&[]);
    let hours = |scored| World {
        network: Network::ROUGH,
        coordinators: 1,
        scored,
        ..World::limited_to(1, 1)
    };
    let run =
        async |world| simulate(&store(&redis), &world, &Tuning::DEFAULT, 1, 1).await.figures();
    let (first_used, first_rate) = run(hours(0.0..3600.0)).await;
    let (last_used, last_rate) = run(hours(7200.0..10_800.0)).await;
    assert!(first_rate > 0.0, "the network must be rough enough to cause some 429s");
    assert!(last_rate <= first_rate * 1.25, "{first_rate:.1} at first, {last_rate:.1} at last");
    assert!(last_used >= first_used - 1.0, "{first_used:.1}% at first, {last_used:.1}% at last");
}
