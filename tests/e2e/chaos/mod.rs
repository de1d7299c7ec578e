//! Seeded faults under load, and a check of what was acknowledged against what was received,
//! and how fast.
//!
//! The test suite does a short run. `make chaos` does long ones through the variables
//! `CHAOS_SEED`, `CHAOS_MESSAGES`, `CHAOS_FAULTS` and `CHAOS_TOPOLOGY`. The seed fixes the faults and
//! their lengths, but not what the processes are doing when one strikes.

mod checker;
mod faults;
mod listeners;
mod load;
mod recovery;
mod stage;

use std::{env, fmt::Debug, str::FromStr, time::Duration};

use self::{
    checker::History,
    faults::Nemesis,
    listeners::Listeners,
    load::Load,
    stage::{Pace, Setup, Stage},
};

/// The load that goes with each fault is spread over this long.
const ROUND: Duration = Duration::from_millis(1500);

fn option<T: FromStr<Err: Debug>>(name: &str, default: T) -> T {
    env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn setup() -> Setup {
    match option("CHAOS_TOPOLOGY", "single".to_owned()).as_str() {
        "single" => Setup::Single,
        "sentinel" => Setup::Sentinel,
        "cluster" => Setup::Cluster,
        "one-address" => Setup::OneAddress,
        "resharding" => Setup::Resharding,
        "far" => Setup::Far,
        other => panic!(
            "CHAOS_TOPOLOGY is single, sentinel, cluster, one-address, resharding or far, not {other}"
        ),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_or_delivered_twice_and_no_limit_is_passed() {
    let seed = option("CHAOS_SEED", 2);
    let (messages, faults) = (option("CHAOS_MESSAGES", 1200_usize), option("CHAOS_FAULTS", 12));
    let per_fault = messages.div_ceil(faults);
    let per_second = per_fault as f64 / ROUND.as_secs_f64();
    let mut stage = Stage::start(setup(), per_second, Pace::Loose).await;
    let listeners = Listeners::start(&stage).await;
    let load = Load::start(&stage, messages, per_second);
    let mut nemesis = Nemesis::new(seed);

    while nemesis.struck().len() < faults {
        load.allow((nemesis.struck().len() + 1) * per_fault);
        nemesis.strike(&mut stage).await;
    }
    let acknowledged = load.finish().await;
    let jobs = stage.final_jobs().await;
    let [posted, read] = listeners.heard(&jobs).await;
    let history = History {
        acknowledged,
        jobs,
        posted,
        read,
        arrivals: stage.fleet.sandbox.arrivals(),
        limit: stage.limit,
        faults: nemesis.struck().to_vec(),
    };

    println!("{:?}, seed {seed}: {}", setup(), history.summary());
    let violations = history.violations();
    let shown: Vec<_> = violations.iter().take(20).map(ToString::to_string).collect();
    assert!(violations.is_empty(), "{} violations:\n{}", violations.len(), shown.join("\n"));
}
