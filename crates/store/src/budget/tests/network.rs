//! Delay models, in milliseconds. They are those of the referee in `bench/`.

use fastrand::Rng;

#[derive(Debug, Clone, Copy)]
pub enum Network {
    Lan,
    Wan,
    Slow,
    Rough,
    /// Anything up to this, before and after the count.
    Wild(f64),
}

/// `there` passes before the provider counts a request, and the rest after.
pub struct Delays {
    pub there: f64,
    pub work: f64,
    pub back: f64,
}

pub fn exponential(rng: &mut Rng, mean: f64) -> f64 {
    -mean * (1.0 - rng.f64()).ln()
}

fn log_normal(rng: &mut Rng, median: f64, sigma: f64) -> f64 {
    let normal = (2.0 * exponential(rng, 1.0)).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
    median * (sigma * normal).exp()
}

impl Network {
    pub fn draw(self, rng: &mut Rng) -> Delays {
        let (base, jitter, work, sigma) = match self {
            Self::Lan => (1.0, 1.0, 20.0, 0.2),
            Self::Wan => (30.0, 8.0, 250.0, 0.35),
            Self::Slow => (30.0, 8.0, 1200.0, 0.5),
            Self::Rough => (60.0, 20.0, 250.0, 0.35),
            Self::Wild(most) => {
                return Delays {
                    there: most * rng.f64().powi(4),
                    work: 0.0,
                    back: most * rng.f64().powi(4),
                };
            }
        };
        let held_up = if matches!(self, Self::Rough) && rng.f64() < 0.02 {
            200.0 + 400.0 * rng.f64()
        } else {
            0.0
        };
        let (there, back) =
            (base + exponential(rng, jitter) + held_up, base + exponential(rng, jitter));
        Delays { there, work: log_normal(rng, work, sigma), back }
    }
}
