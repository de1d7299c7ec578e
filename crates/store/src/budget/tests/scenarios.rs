use super::{
    network::Network::*,
    rig::plan,
    server::{Dialect::*, Family::*},
    simulation::{Scenario, score},
};
#[tokio::test]
async fn explore() {
    let redis = ritmo_testkit::Redis::with(&[]);
    let store = crate::test_clock::store(&redis);
    let z = Scenario::zapster;
    let w = Scenario::wappfy;
    let l = Scenario::limited_to;
    let inf = f64::MAX;
    let only = std::env::var("ONLY").unwrap_or_default();
    let mul: u64 = std::env::var("MUL").map_or(1, |m| m.parse().unwrap());
    for (name, n, s) in [
        ("lan 97/1", 10, Scenario { network: Lan, ..z() }),
        ("wan 94/1", 30, z()),
        ("slow 94/1", 30, Scenario { network: Slow, ..z() }),
        ("rough 87/12", 40, Scenario { network: Rough, ..z() }),
        ("stall 76/4", 30, Scenario { stall: Some((10., 2.)), ..z() }),
        ("up 93/1", 10, Scenario { change: Some((10., 10)), ..z() }),
        ("down 92/20", 30, Scenario { change: Some((10., 1)), ..z() }),
        ("foreign 70/30", 50, Scenario { foreign: Some((0.5, inf)), ..z() }),
        ("wappfy 98.5/0", 5, w()),
        ("wappfy foreign 97/1", 20, Scenario { foreign: Some((0.5, inf)), ..w() }),
        (
            "silent 2of3 80/30",
            10,
            Scenario { dialect: Silent, limit: (2, 1.), scored: 60.0..120., ..z() },
        ),
        (
            "silent 2of3 early",
            10,
            Scenario { dialect: Silent, limit: (2, 1.), scored: 5.0..65., ..z() },
        ),
        (
            "silent 60of100/m",
            2,
            Scenario { dialect: Silent, limit: (60, 60.), scored: 300.0..900., ..w() },
        ),
        (
            "silent 5of20",
            3,
            Scenario { dialect: Silent, limit: (5, 1.), scored: 30.0..90., ..l(20, 1) },
        ),
        ("x timer", 10, Scenario { family: Timer, ..z() }),
        ("x sliding", 10, Scenario { family: Sliding, ..z() }),
        ("x leaky", 5, Scenario { family: Leaky, dialect: Silent, scored: 60.0..180., ..z() }),
        ("x weighted", 5, Scenario { family: Weighted, scored: 60.0..180., ..z() }),
        ("x extending", 10, Scenario { family: Extending, ..z() }),
        ("x w timer", 2, Scenario { family: Timer, scored: 0.0..600., ..w() }),
        ("x w sliding", 2, Scenario { family: Sliding, scored: 0.0..600., ..w() }),
        ("x w leaky", 2, Scenario { family: Leaky, dialect: Silent, scored: 0.0..600., ..w() }),
        ("x w weighted", 2, Scenario { family: Weighted, scored: 0.0..600., ..w() }),
        (
            "x w sliding foreign",
            2,
            Scenario { family: Sliding, foreign: Some((0.5, inf)), scored: 0.0..600., ..w() },
        ),
        (
            "x w timer foreign",
            3,
            Scenario { family: Timer, foreign: Some((0.5, inf)), scored: 0.0..600., ..w() },
        ),
        ("x w foreign 1.2", 5, Scenario { foreign: Some((1.2, inf)), ..w() }),
        ("x w foreign .05", 5, Scenario { foreign: Some((0.05, inf)), ..w() }),
        ("x w rough", 3, Scenario { network: Rough, ..w() }),
        ("x w stall", 3, Scenario { stall: Some((10., 2.)), ..w() }),
        ("x w up", 3, Scenario { change: Some((30., 300)), ..w() }),
        ("x w down", 3, Scenario { change: Some((30., 40)), ..w() }),
        ("y 10/1", 3, l(10, 1)),
        ("y 10/1 rough", 5, Scenario { network: Rough, ..l(10, 1) }),
        ("y 10/1 slow", 5, Scenario { network: Slow, ..l(10, 1) }),
        ("y 10/1 foreign 3", 5, Scenario { foreign: Some((3., inf)), ..l(10, 1) }),
        ("y 10/1 foreign 0.5", 5, Scenario { foreign: Some((0.5, inf)), ..l(10, 1) }),
        ("y 50/1", 1, l(50, 1)),
        ("y 50/1 rough", 1, Scenario { network: Rough, ..l(50, 1) }),
        ("y 50/1 foreign 10", 1, Scenario { foreign: Some((10., inf)), ..l(50, 1) }),
        ("y 400/1", 1, Scenario { scored: 5.0..15., ..l(400, 1) }),
        ("y 20/5", 5, l(20, 5)),
        ("y 20/5 foreign 1", 10, Scenario { foreign: Some((1., inf)), ..l(20, 5) }),
        (
            "y 30/10 foreign 1",
            10,
            Scenario { foreign: Some((1., inf)), scored: 0.0..60., ..l(30, 10) },
        ),
        ("y 20/5 from 3/1", 5, Scenario { plan: plan("3/1s"), ..l(20, 5) }),
        ("y 1/1", 10, l(1, 1)),
        ("y slow stall", 10, Scenario { network: Slow, stall: Some((10., 2.)), ..z() }),
        ("y long stall", 10, Scenario { stall: Some((20., 8.)), ..z() }),
        ("y foreign 1.5", 10, Scenario { foreign: Some((1.5, inf)), ..z() }),
        ("y foreign 0.1", 20, Scenario { foreign: Some((0.1, inf)), ..z() }),
        ("y foreign stops", 10, Scenario { foreign: Some((0.5, 30.)), scored: 60.0..90., ..z() }),
        ("y sliding foreign", 10, Scenario { family: Sliding, foreign: Some((0.5, inf)), ..z() }),
    ] {
        if !only.split(',').any(|o| name.contains(o)) {
            continue;
        }
        if let Ok(k) = std::env::var("TRACE") {
            for seed in 0..k.parse().unwrap() {
                let mut reset = -1.0;
                for a in super::simulation::simulate(&store, &s, seed).await {
                    if a.second >= reset {
                        reset = a.second + s.limit.1;
                        print!("\nT {:5.2}: ", a.second);
                    }
                    print!(
                        "{}{}{:.2} ",
                        if a.ours { "o" } else { "F" },
                        if a.passed { "" } else { "!!!" },
                        a.second - reset + s.limit.1
                    );
                }
                println!();
            }
        }
        let (a, b) = score(&store, &s, n * mul).await.figures();
        println!("{name:24} {a:6.1} {b:6.1}");
    }
}
