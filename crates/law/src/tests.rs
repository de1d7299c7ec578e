//! The law alone. The coordinator's simulation tries it against whole providers.

use std::time::Duration;

use fastrand::Rng;
use ritmo_core::Limit;

use super::*;

/// A budget of 3/1s that sends every 350 ms.
struct Sender {
    law: Law,
    plan: Plan,
    number: u64,
    now: f64,
}

impl Sender {
    fn new() -> Self {
        let limits = vec!["3/1s".parse().unwrap()];
        let plan = Plan::new("limits", limits, 1).unwrap();
        Self { law: Law::default(), plan, number: 1, now: 1e6 }
    }

    /// Returns how long after its write the request is counted.
    fn send(&mut self, latency: f64, reading: Reading) -> f64 {
        (self.number, self.now) = (self.number + 1, self.now + 350.0);
        let permit = Stamp { number: self.number, cost: 1, granted: self.now as u64, held: 3 };
        let end = &End::Answered(reading);
        let report = Report { permit, end, written: Some(self.now), ended: self.now + latency };
        let rules = Rules { plan: &self.plan, tuning: &Tuning::DEFAULT };
        self.law.learn(rules, &report).counted_by.unwrap() - self.now
    }

    fn send_usual(&mut self, count: u32) {
        (0..count).for_each(|n| _ = self.send(f64::from(150 + n % 5 * 25), Reading::default()));
    }

    fn is_suspected(&mut self, latency: f64) -> bool {
        let counted = self.send(latency, Reading::default());
        counted > latency / 2.0
    }
}

#[test]
fn slow_answers_are_suspected_until_nothing_comes_of_them_and_again_after_a_429() {
    let mut sender = Sender::new();
    sender.send_usual(30);
    assert!(sender.is_suspected(900.0));
    let suspected = (0..10).filter(|_| {
        sender.send_usual(5);
        sender.is_suspected(900.0)
    });
    assert!(suspected.count() <= 2);

    assert!(!sender.is_suspected(900.0));
    sender.send_usual(2);
    sender.send(60.0, Reading { throttled: true, ..Reading::default() });
    sender.send_usual(5);
    assert!(sender.is_suspected(900.0));
}

#[test]
fn a_law_of_another_version_or_a_damaged_one_is_not_read() {
    let (mut sender, mut bytes) = (Sender::new(), Vec::new());
    sender.send_usual(5);
    sender.law.encode(&mut bytes);
    assert_eq!(Law::decode(&bytes), Some(sender.law));
    assert_eq!(Law::decode(&bytes[..bytes.len() / 2]), None);
    bytes[0] += 1;
    assert_eq!(Law::decode(&bytes), None);
}

fn any_size(rng: &mut Rng) -> u32 {
    10f64.powf(9.0 * rng.f64().powi(3)) as u32
}

fn any_reading(rng: &mut Rng) -> Reading {
    let time = |rng: &mut Rng| rng.bool().then(|| Duration::from_millis(any_size(rng).into()));
    let window = Duration::from_secs(rng.choice([1, 1, 60, 86_400]).unwrap());
    let limit = Limit::new(any_size(rng).into(), window).ok().filter(|_| rng.u8(..4) > 0);
    let remaining = Remaining { limit, requests: any_size(rng) - 1, reset: time(rng) };
    Reading {
        throttled: rng.u8(..4) == 0,
        wait: time(rng),
        limits: (rng.u8(..20) == 0).then(|| Vec::from_iter(limit)),
        remaining: rng.bool().then_some(remaining),
    }
}

#[test]
fn any_reports_in_any_order_leave_terms_that_grant() {
    for seed in 0..200 {
        let (Sender { mut law, plan, mut now, .. }, rng) =
            (Sender::new(), &mut Rng::with_seed(seed));
        let rules = Rules { plan: &plan, tuning: &Tuning::DEFAULT };
        for _ in 0..200 {
            now += 500.0 * rng.f64();
            let (granted, written) =
                (now - f64::from(any_size(rng)), now - f64::from(any_size(rng)));
            let (cost, held) = (any_size(rng), any_size(rng) - 1);
            let permit =
                Stamp { number: any_size(rng).into(), cost, granted: granted as u64, held };
            let end = &End::Answered(any_reading(rng));
            let report = Report { permit, end, written: rng.bool().then_some(written), ended: now };
            assert!(law.learn(rules, &report).counted_by.unwrap() <= now, "seed {seed}");

            let (terms, mut bytes) = (law.terms(rules, now), Vec::new());
            let is_usable = |limit: &LimitInForce| (1..=limit.quota.requests).contains(&limit.own);
            assert!(
                terms.limits.iter().all(is_usable) && terms.gap.is_normal(),
                "seed {seed}: {terms:?}"
            );
            let Freshness { fresh, patience } = law.freshness(rules, terms.window(), true, now);
            assert!(fresh > 0.0 && fresh <= patience, "seed {seed}");
            law.encode(&mut bytes);
            assert_eq!(Law::decode(&bytes).as_ref(), Some(&law), "seed {seed}");
        }
    }
}
