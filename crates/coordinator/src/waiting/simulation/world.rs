//! All that a run is made of, and how it is scored.

use std::ops::Range;

use fastrand::Rng;
use ritmo_core::provider::Plan;

use super::{
    network::{Network, exponential},
    server::{Dialect, Family, Headers, Server},
};

/// A built-in plan with these limits.
pub fn plan(limits: &str) -> Plan {
    let limits = limits.split(' ').map(|limit| limit.parse().unwrap()).collect();
    Plan::new("limits", limits, 1).unwrap()
}

#[derive(Debug, Clone)]
pub struct World {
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
    /// Whether reports say when the request was written.
    pub is_timed: bool,
    /// This share of requests is written at any moment while its permit is fresh.
    pub slow_writes: f64,
    pub coordinators: usize,
    /// The milliseconds to Redis, each way, and for which each call stalls there.
    pub redis: (f64, f64),
    /// The seconds that are scored.
    pub scored: Range<f64>,
}

impl World {
    /// A provider like Zapster that allows so many in so many seconds, and is configured so.
    pub fn limited_to(requests: u32, seconds: u32) -> Self {
        let window = f64::from(seconds);
        Self {
            plan: plan(&format!("{requests}/{seconds}s")),
            family: Family::Fixed,
            dialect: Dialect::Zapster,
            network: Network::WAN,
            limit: (requests, window),
            change: None,
            stall: None,
            foreign: None,
            is_timed: true,
            slow_writes: 0.0,
            coordinators: 2,
            redis: (0.1, 0.0),
            scored: if seconds < 10 { 5.0..45.0 } else { 0.0..(3.0 * window).max(120.0) },
        }
    }

    pub fn zapster() -> Self {
        Self::limited_to(3, 1)
    }

    pub fn wappfy() -> Self {
        Self { dialect: Dialect::Wappfy, ..Self::limited_to(100, 60) }
    }

    /// Any limiter behind any network, with a fleet of any shape.
    pub fn random(seed: u64) -> Self {
        use Family::*;
        let rng = &mut Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let limits = [
            (1, 1),
            (2, 1),
            (3, 1),
            (3, 1),
            (3, 1),
            (5, 1),
            (10, 1),
            (20, 1),
            (10, 2),
            (30, 10),
            (100, 60),
        ];
        let (requests, seconds) = rng.choice(limits).unwrap();
        let families = [Fixed, Fixed, Timer, Extending, Sliding, Blocking, Bucket, Leaky, Weighted];
        let family = rng.choice(families).unwrap();
        let dialects = [Dialect::Zapster, Dialect::Zapster, Dialect::Wappfy, Dialect::Silent];
        Self {
            family,
            dialect: rng.choice(dialects).filter(|_| family != Leaky).unwrap_or(Dialect::Silent),
            network: Network::random(rng),
            is_timed: rng.u8(..4) > 0,
            slow_writes: if rng.u8(..4) == 0 { 0.02 } else { 0.0 },
            coordinators: rng.usize(1..=3),
            redis: (if rng.u8(..4) == 0 { 5.0 } else { 0.1 }, 0.0),
            ..Self::limited_to(requests, seconds)
        }
    }

    /// When a request that would reach the server at this millisecond does.
    pub fn after_stalls(&self, time: f64) -> f64 {
        let stall = self.stall.filter(|(every, _)| time >= 1000.0 * every);
        time + stall
            .map_or(0.0, |(every, length)| (1000.0 * length - time % (1000.0 * every)).max(0.0))
    }

    /// What the limit allows in the scored seconds.
    fn capacity(&self) -> f64 {
        let Range { start, end } = self.scored;
        let (at, changed) = self.change.unwrap_or((end, self.limit.0));
        let at = at.clamp(start, end);
        ((at - start) * f64::from(self.limit.0) + (end - at) * f64::from(changed)) / self.limit.1
    }

    /// The score of a limiter that was tuned by hand: even gaps, 5% over the limit's own.
    pub fn score_even_gaps(&self, tokens: u64, seed: u64) -> Score {
        let (mut rng, mut score) = (Rng::with_seed(seed), Score::default());
        let gap = 1050.0 * self.limit.1 / f64::from(self.limit.0);
        for _ in 0..tokens {
            let (origin, sends) = (1000.0 * rng.f64(), (1000.0 * self.scored.end / gap) as u32 + 9);
            let arrive = |n| {
                self.after_stalls(origin + f64::from(n) * gap + self.network.draw(&mut rng).there)
            };
            let mut arrivals: Vec<_> = (0..sends).map(arrive).collect();
            arrivals.sort_by(f64::total_cmp);
            let mut token = Token::new(self, rng.u64(..));
            arrivals.into_iter().for_each(|time| _ = token.arrive(self, time, 0.0));
            score += token.score;
        }
        score
    }
}

/// One token at the server, which scores what arrives.
pub struct Token {
    server: Server,
    rng: Rng,
    /// When the first request came, and when the other program's next one does.
    first: Option<f64>,
    foreign_at: f64,
    pub score: Score,
}

impl Token {
    pub fn new(world: &World, seed: u64) -> Self {
        Self {
            server: Server::new(world.family, world.dialect, world.limit.0, 1000.0 * world.limit.1),
            rng: Rng::with_seed(seed),
            first: None,
            foreign_at: f64::MAX,
            score: Score { offered: world.capacity(), ..Score::default() },
        }
    }

    /// Requests must come in the order of their times.
    pub fn arrive(&mut self, world: &World, now: f64, work: f64) -> (bool, Headers) {
        let (rate, stops) = world.foreign.unwrap_or((1.0, 0.0));
        if self.first.is_none() {
            self.foreign_at = now + exponential(&mut self.rng, 1000.0 / rate);
        }
        let first = *self.first.get_or_insert(now);
        let second = |time: f64| (time - first) / 1000.0;
        while self.foreign_at < now && second(self.foreign_at) < stops {
            let passed = self.server.arrive(self.foreign_at, 0.0).0;
            self.score.offered -=
                f64::from(passed && world.scored.contains(&second(self.foreign_at)));
            self.foreign_at += exponential(&mut self.rng, 1000.0 / rate);
        }
        if let Some((_, limit)) = world.change.filter(|(at, _)| second(now) >= *at) {
            self.server.limit = limit;
        }
        let (passed, headers) = self.server.arrive(now, work);
        if world.scored.contains(&second(now)) {
            *(if passed { &mut self.score.passed } else { &mut self.score.refused }) += 1.0;
        }
        (passed, headers)
    }
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Score {
    offered: f64,
    passed: f64,
    refused: f64,
}

impl std::ops::AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        self.offered += other.offered;
        self.passed += other.passed;
        self.refused += other.refused;
    }
}

impl Score {
    /// The percentage of the budget used, and 429s per 1,000 requests.
    pub fn figures(&self) -> (f64, f64) {
        (
            100.0 * self.passed / self.offered,
            1000.0 * self.refused / (self.passed + self.refused).max(1.0),
        )
    }
}
