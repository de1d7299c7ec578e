//! Seeded faults under load, and a check of what was acknowledged against what was received.
//!
//! The test suite does a short run. `make chaos` does long ones through the variables
//! `CHAOS_SEED`, `CHAOS_MESSAGES`, `CHAOS_FAULTS` and `CHAOS_TOPOLOGY`. The seed fixes the faults and
//! their lengths, but not what the processes are doing when one strikes.

mod checker;
mod faults;
mod load;
mod recovery;
mod stage;

use std::{env, fmt::Debug, str::FromStr, time::Duration};

use ritmo_testkit::Topology;

use self::{
    checker::History,
    faults::Nemesis,
    load::Load,
    stage::{Pace, Stage},
};

/// The load that goes with each fault is spread over this long.
const ROUND: Duration = Duration::from_millis(1500);

fn option<T: FromStr<Err: Debug>>(name: &str, default: T) -> T {
    env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn topology() -> Topology {
    match option("CHAOS_TOPOLOGY", "single".to_owned()).as_str() {
        "single" => Topology::Single,
        "sentinel" => Topology::Sentinel,
        "cluster" => Topology::ReplicatedCluster,
        other => panic!("CHAOS_TOPOLOGY is single, sentinel or cluster, not {other}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_acknowledged_message_is_lost_or_delivered_twice() {
    let seed = option("CHAOS_SEED", 2);
    let (messages, faults) = (option("CHAOS_MESSAGES", 1200_usize), option("CHAOS_FAULTS", 12));
    let per_fault = messages.div_ceil(faults);
    let per_second = per_fault as f64 / ROUND.as_secs_f64();
    let mut stage = Stage::start(topology(), per_second, Pace::Loose).await;
    let load = Load::start(&stage, messages, per_second);
    let mut nemesis = Nemesis::new(seed);

    while nemesis.struck().len() < faults {
        load.allow((nemesis.struck().len() + 1) * per_fault);
        nemesis.strike(&mut stage).await;
    }
    let acknowledged = load.finish().await;
    let history = History {
        acknowledged,
        jobs: stage.final_jobs().await,
        deliveries: stage.fleet.sandbox.deliveries(),
        faults: nemesis.struck().to_vec(),
    };

    let throttled = stage.fleet.sandbox.score().throttled;
    println!("{:?}, seed {seed}: {}, {throttled} 429s", topology(), history.summary());
    let violations = history.violations();
    let shown: Vec<_> = violations.iter().take(20).map(ToString::to_string).collect();
    assert!(violations.is_empty(), "{} violations:\n{}", violations.len(), shown.join("\n"));
}
