//! A sender that is always backlogged, a network and a server, on the injected clock.

use std::{collections::BTreeMap, ops::Range};

use fastrand::Rng;
use ritmo_core::provider::Plan;

use super::{
    network::{Delays, Network, exponential},
    rig::{Headers, ONE, Rig, in_millis, plan},
    server::{Dialect, Family, Server},
};
use crate::{Store, budget::Ask, test_clock};

/// A timer's lateness, and the time from a grant to its write: a claim, its fsync and a gRPC message.
const TIMER_LAG: f64 = 1.0;
const WRITE_LAG: f64 = 2.5;

#[derive(Debug, Clone)]
pub struct Scenario {
    pub plan: Plan,
    pub family: Family,
    pub dialect: Dialect,
    pub network: Network,
    /// The server's own limit, and its window in seconds.
    pub limit: (u32, f64),
    /// At this second the server's limit becomes this.
    pub change: Option<(f64, u32)>,
    /// Every so many seconds the server freezes for so many.
    pub stall: Option<(f64, f64)>,
    /// Another program's requests a second, and the second at which it stops.
    pub foreign: Option<(f64, f64)>,
    /// The seconds that are scored.
    pub scored: Range<f64>,
}

impl Scenario {
    pub fn zapster() -> Self {
        Self {
            plan: plan("3/1s"),
            family: Family::Fixed,
            dialect: Dialect::Zapster,
            network: Network::Wan,
            limit: (3, 1.0),
            change: None,
            stall: None,
            foreign: None,
            scored: 5.0..45.0,
        }
    }

    pub fn wappfy() -> Self {
        Self {
            plan: plan("100/1m"),
            dialect: Dialect::Wappfy,
            limit: (100, 60.0),
            scored: 0.0..180.0,
            ..Self::zapster()
        }
    }

    /// The same as Zapster, but configured for and limited to so many in so many seconds.
    pub fn limited_to(requests: u32, seconds: u32) -> Self {
        Self {
            plan: plan(&format!("{requests}/{seconds}s")),
            limit: (requests, seconds.into()),
            ..Self::zapster()
        }
    }

    fn capacity(&self, Range { start, end }: Range<f64>) -> f64 {
        let (at, changed) = self.change.unwrap_or((end, self.limit.0));
        let at = at.clamp(start, end);
        ((at - start) * f64::from(self.limit.0) + (end - at) * f64::from(changed)) / self.limit.1
    }
}

pub struct Arrival {
    pub second: f64,
    pub ours: bool,
    pub passed: bool,
}

enum Event {
    Arrive { number: u64, written: f64, delays: Delays },
    ArriveForeign,
    Answer { number: u64, written: f64, status: u16, headers: Headers },
}

pub async fn simulate(store: &Store, scenario: &Scenario, seed: u64) -> Vec<Arrival> {
    fastrand::seed(seed);
    let mut rng = Rng::with_seed(seed);
    let mut rig = Rig::new(store, &next_run().to_string(), scenario.plan.clone());
    let mut server =
        Server::new(scenario.family, scenario.dialect, scenario.limit.0, scenario.limit.1 * 1000.0);
    // Clocks start at an odd moment, since headers round to whole seconds.
    let origin = 1000.0 * rng.f64();
    let (mut events, mut serial) = (BTreeMap::new(), 0..);
    let mut at = |events: &mut BTreeMap<_, _>, time: f64, event| {
        events.insert(((time * 1000.0) as u64, serial.next()), event)
    };
    if let Some((rate, until)) = scenario.foreign {
        let mut time = 100.0 + exponential(&mut rng, 1000.0 / rate);
        while time < 1000.0 * until.min(scenario.scored.end) {
            at(&mut events, origin + time, Event::ArriveForeign);
            time += exponential(&mut rng, 1000.0 / rate);
        }
    }

    let (mut arrivals, mut reports, mut come_back, mut first) =
        (Vec::new(), Vec::new(), origin, None);
    while come_back < origin + 1000.0 * (scenario.scored.end + 2.0) {
        let Some(next) =
            events.first_entry().filter(|next| (next.key().0 as f64) < come_back * 1000.0)
        else {
            test_clock::set(come_back);
            let stepped = rig.step(&reports, &[Ask { permits: 64, backlog: 1000, ..ONE }]).await;
            for number in (stepped.next_number..).take(stepped.grants[0].permits.into()) {
                let (written, delays) = (come_back + WRITE_LAG, scenario.network.draw(&mut rng));
                let mut arrives = written + delays.there - origin;
                if let Some((every, length)) =
                    scenario.stall.filter(|(every, _)| arrives >= 1000.0 * every)
                {
                    arrives += (1000.0 * length - arrives % (1000.0 * every)).max(0.0);
                }
                at(&mut events, origin + arrives, Event::Arrive { number, written, delays });
            }
            come_back +=
                stepped.forecast.map_or(0.0, |forecast| in_millis(forecast.come_back)) + TIMER_LAG;
            reports.clear();
            continue;
        };
        let (now, event) = (next.key().0 as f64 / 1000.0, next.remove());
        test_clock::set(now);
        let second = (now - *first.get_or_insert(now)) / 1000.0;
        server.limit = scenario
            .change
            .filter(|(at, _)| second >= *at)
            .map_or(server.limit, |(_, limit)| limit);
        match event {
            Event::ArriveForeign => {
                arrivals.push(Arrival { second, ours: false, passed: server.arrive(now, 0.0).0 })
            }
            Event::Arrive { number, written, delays } => {
                let (passed, headers) = server.arrive(now, delays.work);
                arrivals.push(Arrival { second, ours: true, passed });
                let (status, work) = if passed { (200, delays.work) } else { (429, 0.0) };
                at(
                    &mut events,
                    now + work + delays.back,
                    Event::Answer { number, written, status, headers },
                );
            }
            Event::Answer { number, written, status, headers } => {
                reports.push(rig.answer(number, now - written, status, &headers));
                come_back = now;
            }
        }
    }
    arrivals
}

/// Each run needs a budget of its own.
fn next_run() -> u64 {
    static RUNS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    RUNS.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Score {
    offered: f64,
    passed: f64,
    throttled: f64,
}

impl Score {
    pub fn add(&mut self, scenario: &Scenario, arrivals: &[Arrival], seconds: Range<f64>) {
        self.offered += scenario.capacity(seconds.clone());
        for arrival in arrivals.iter().filter(|arrival| seconds.contains(&arrival.second)) {
            match (arrival.ours, arrival.passed) {
                (true, true) => self.passed += 1.0,
                (true, false) => self.throttled += 1.0,
                (false, passed) => self.offered -= f64::from(passed),
            }
        }
    }

    /// The percentage of the budget used, and 429s per 1,000 requests.
    pub fn figures(&self) -> (f64, f64) {
        (
            100.0 * self.passed / self.offered,
            1000.0 * self.throttled / (self.passed + self.throttled),
        )
    }
}

/// The score over so many tokens.
pub async fn score(store: &Store, scenario: &Scenario, tokens: u64) -> Score {
    let mut score = Score::default();
    for seed in 0..tokens {
        score.add(scenario, &simulate(store, scenario, seed).await, scenario.scored.clone());
    }
    score
}
