//! The ways in which servers count requests, and the headers that they send.

use std::{collections::VecDeque, time::UNIX_EPOCH};

use super::rig::{Headers, millis};
use crate::test_clock::START;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Family {
    /// A fixed window, opened by a request.
    Fixed,
    /// A fixed window on a timer.
    Timer,
    /// A sliding log. The first request over the limit blocks for a whole window.
    Sliding,
    /// A leaky bucket without burst.
    Leaky,
    /// The previous window's count, weighted, plus the current one's.
    Weighted,
    /// A fixed window that each refusal starts anew.
    Extending,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    Zapster,
    Wappfy,
    Silent,
}

pub struct Server {
    family: Family,
    dialect: Dialect,
    pub limit: u32,
    window: f64,
    count: u32,
    previous: u32,
    reset_at: f64,
    log: VecDeque<f64>,
    blocked_until: f64,
}

impl Server {
    pub fn new(family: Family, dialect: Dialect, limit: u32, window: f64) -> Self {
        Self {
            family,
            dialect,
            limit,
            window,
            count: 0,
            previous: 0,
            reset_at: 0.0,
            log: VecDeque::new(),
            blocked_until: 0.0,
        }
    }

    /// Counts a request. Returns how much of the limit is used with it, which is over it for a refusal.
    fn count(&mut self, now: f64) -> u32 {
        if now >= self.reset_at {
            self.previous = if now < self.reset_at + self.window { self.count } else { 0 };
            let on_timer = matches!(self.family, Family::Timer | Family::Weighted);
            let start = if on_timer { now - (now + 371.0) % self.window } else { now };
            (self.count, self.reset_at) = (0, start + self.window);
        }
        match self.family {
            Family::Sliding => {
                self.log.retain(|time| *time > now - self.window);
                if now >= self.blocked_until && self.log.len() >= self.limit as usize {
                    self.blocked_until = now + self.window;
                }
                if now < self.blocked_until {
                    self.reset_at = self.blocked_until;
                    return self.limit + 1;
                }
                self.log.push_back(now);
                self.log.len() as u32
            }
            Family::Leaky if now < self.blocked_until => self.limit + 1,
            Family::Leaky => {
                self.blocked_until = now + self.window / f64::from(self.limit);
                1
            }
            Family::Weighted => {
                let used = (f64::from(self.previous) * (self.reset_at - now) / self.window) as u32
                    + self.count
                    + 1;
                self.count += u32::from(used <= self.limit);
                used
            }
            Family::Fixed | Family::Timer | Family::Extending => {
                self.count += 1;
                if self.family == Family::Extending && self.count > self.limit {
                    self.reset_at = now + self.window;
                }
                self.count
            }
        }
    }

    /// Whether the request passes, and the headers of its answer, which leaves `work` later.
    pub fn arrive(&mut self, now: f64, work: f64) -> (bool, Headers) {
        let used = self.count(now);
        let (passes, remaining) = (used <= self.limit, self.limit.saturating_sub(used).to_string());
        let reset = ((self.reset_at - now) / 1000.0).ceil().to_string();
        let headers = match self.dialect {
            Dialect::Silent => Vec::new(),
            _ if !passes && self.family == Family::Sliding => vec![("retry-after", reset)],
            Dialect::Zapster => [
                ("ratelimit-policy", format!("{};w={}", self.limit, self.window / 1000.0)),
                ("ratelimit-limit", self.limit.to_string()),
                ("ratelimit-remaining", remaining),
                ("ratelimit-reset", reset.clone()),
            ]
            .into_iter()
            .chain((!passes).then_some(("retry-after", reset)))
            .collect(),
            Dialect::Wappfy => vec![
                ("x-ratelimit-limit", self.limit.to_string()),
                ("x-ratelimit-remaining", remaining),
                ("x-ratelimit-reset", ((START + self.reset_at) / 1000.0).ceil().to_string()),
                (
                    "date",
                    httpdate::fmt_http_date(
                        UNIX_EPOCH + millis(START + now + if passes { work } else { 0.0 }),
                    ),
                ),
            ],
        };
        (passes, headers)
    }
}
