//! Whether holders who cannot tell when they wrote do write promptly.
//!
//! Their requests are paced from the grant, which fails if they then spend an uneven time on a
//! handshake. Nothing shows that but 429s, so the second in a short while is put down to it.

use serde::{Deserialize, Serialize};

use crate::{Request, Tuning};

/// How a holder connects seldom changes, so a finding is tested again only after this many memories.
const MEMORIES: f64 = 16.0;

/// Each finding holds until a time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Promptness {
    #[default]
    Assumed,
    /// One 429 has come.
    Doubted(f64),
    /// Their requests are counted as if each had arrived as late as it can have.
    Lacking(f64),
    /// That did not stop the 429s, so they have another cause.
    Cleared(f64),
}

impl Promptness {
    pub fn is_lacking(self, now: f64) -> bool {
        matches!(self, Self::Lacking(until) if now < until)
    }

    /// Notes an unexplained 429 of a request with no write time. Returns whether it takes the blame.
    pub fn takes_blame(&mut self, tuning: &Tuning, refused: &Request) -> bool {
        let (now, memory) = (refused.answered, tuning.memory * refused.window);
        match *self {
            Self::Doubted(until) if now < until => {
                *self = Self::Lacking(now + MEMORIES * memory);
                return true;
            }
            Self::Lacking(until) | Self::Cleared(until) if now < until => {}
            _ => *self = Self::Doubted(now + memory),
        }
        false
    }

    /// The limiter or its limit has turned out to explain the 429s.
    pub fn clear(&mut self) {
        if let Self::Lacking(until) = *self {
            *self = Self::Cleared(until);
        }
    }
}
