//! Delay models, in milliseconds. The named ones are those of the referee in `bench/`.

use fastrand::Rng;

#[derive(Debug, Clone, Copy)]
pub struct Network {
    /// Each way takes `base`, and an exponential time with a mean of `jitter`.
    pub base: f64,
    pub jitter: f64,
    pub tail: Tail,
    /// The provider's work is log-normal, with this median and sigma.
    pub work: (f64, f64),
    /// This share of requests takes this many times the work, as media do among texts.
    pub heavy: (f64, f64),
}

/// What else can hold a request up on its way there.
#[derive(Debug, Clone, Copy)]
pub enum Tail {
    None,
    /// This share of requests, for 200 to 600 ms, as a lost packet does.
    HeldUp(f64),
    /// A power law in place of the jitter, as a busy gateway gives.
    Pareto,
    /// Anything up to this, and as much on the way back.
    Wild(f64),
}

/// `there` passes before the provider counts a request, and the rest after.
#[derive(Debug, Clone, Copy)]
pub struct Delays {
    pub there: f64,
    pub work: f64,
    pub back: f64,
}

pub fn exponential(rng: &mut Rng, mean: f64) -> f64 {
    -mean * (1.0 - rng.f64()).ln()
}

pub fn between(rng: &mut Rng, least: f64, most: f64) -> f64 {
    least + (most - least) * rng.f64()
}

fn log_normal(rng: &mut Rng, (median, sigma): (f64, f64)) -> f64 {
    let normal = (2.0 * exponential(rng, 1.0)).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
    median * (sigma * normal).exp()
}

impl Network {
    pub const WAN: Self =
        Self { base: 30.0, jitter: 8.0, tail: Tail::None, work: (250.0, 0.35), heavy: (0.0, 1.0) };
    pub const LAN: Self = Self { base: 1.0, jitter: 1.0, work: (20.0, 0.2), ..Self::WAN };
    pub const SLOW: Self = Self { work: (1200.0, 0.5), ..Self::WAN };
    pub const ROUGH: Self =
        Self { base: 60.0, jitter: 20.0, tail: Tail::HeldUp(0.02), ..Self::WAN };
    pub const TAIL: Self =
        Self { base: 15.0, jitter: 5.0, tail: Tail::Pareto, work: (180.0, 0.6), ..Self::WAN };
    pub const MEDIA: Self = Self { work: (150.0, 0.3), heavy: (0.2, 6.0), ..Self::WAN };

    pub fn random(rng: &mut Rng) -> Self {
        let base = between(rng, 1.0, 80.0);
        Self {
            base,
            jitter: 1.0 + base * between(rng, 0.05, 0.3),
            tail: match rng.u8(..6) {
                0 => Tail::HeldUp(between(rng, 0.005, 0.03)),
                1 => Tail::Pareto,
                _ => Tail::None,
            },
            work: (30.0 * 40f64.powf(rng.f64()), between(rng, 0.2, 0.9)),
            heavy: (
                if rng.u8(..3) == 0 { between(rng, 0.05, 0.4) } else { 0.0 },
                between(rng, 3.0, 8.0),
            ),
        }
    }

    pub fn draw(&self, rng: &mut Rng) -> Delays {
        let (mut there, mut back) = (exponential(rng, self.jitter), exponential(rng, self.jitter));
        match self.tail {
            Tail::HeldUp(share) if rng.f64() < share => there += between(rng, 200.0, 600.0),
            Tail::Pareto => there = (6.0 / (1.0 - rng.f64()).powf(0.6)).min(900.0),
            Tail::Wild(most) => {
                (there, back) = (most * rng.f64().powi(4), most * rng.f64().powi(4))
            }
            _ => {}
        }
        let factor = if rng.f64() < self.heavy.0 { self.heavy.1 } else { 1.0 };
        let work = factor * log_normal(rng, self.work);
        Delays { there: self.base + there, work, back: self.base + back }
    }
}
