//! The ways in which servers count requests, and the headers that they send.

use std::{
    collections::VecDeque,
    time::{Duration, UNIX_EPOCH},
};

/// The Unix time, in milliseconds, at which every run starts.
pub const START: f64 = 1_800_000_000_000.0;

pub type Headers = Vec<(&'static str, String)>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Family {
    /// A fixed window, opened by a request.
    Fixed,
    /// A fixed window on a timer.
    Timer,
    /// A fixed window that each refusal starts anew.
    Extending,
    /// A sliding log.
    Sliding,
    /// The same, but the first request over the limit blocks for a whole window.
    Blocking,
    /// A bucket that holds a window's worth of tokens.
    Bucket,
    /// A leaky bucket without burst.
    Leaky,
    /// The previous window's count, weighted, plus the current one's.
    Weighted,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    /// `RateLimit-*` with a policy, and `Retry-After`.
    Zapster,
    /// `X-RateLimit-*` with a Unix time, and no `Retry-After`.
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
    /// The end of a block, or when a bucket is full again.
    until: f64,
}

impl Server {
    pub fn new(family: Family, dialect: Dialect, limit: u32, window: f64) -> Self {
        let log = VecDeque::new();
        Self {
            family,
            dialect,
            limit,
            window,
            count: 0,
            previous: 0,
            reset_at: 0.0,
            log,
            until: 0.0,
        }
    }

    /// Counts a request. Returns how much of the limit is used with it, which is over it for a refusal.
    fn count(&mut self, now: f64) -> u32 {
        let (over, gap) = (self.limit + 1, self.window / f64::from(self.limit));
        match self.family {
            Family::Sliding | Family::Blocking => {
                self.log.retain(|time| *time > now - self.window);
                let is_full = self.log.len() >= self.limit as usize;
                if is_full && now >= self.until && self.family == Family::Blocking {
                    self.until = now + self.window;
                }
                self.reset_at = (self.log.front().unwrap_or(&now) + self.window).max(self.until);
                if is_full || now < self.until {
                    return over;
                }
                self.log.push_back(now);
                self.log.len() as u32
            }
            Family::Bucket | Family::Leaky => {
                let burst = if self.family == Family::Leaky { 0.0 } else { self.window - gap };
                if self.until - now > burst {
                    self.reset_at = self.until - burst;
                    return over;
                }
                self.until = self.until.max(now) + gap;
                self.reset_at = self.until;
                ((self.until - now) / gap - 1e-6).ceil() as u32
            }
            _ => self.count_in_window(now),
        }
    }

    fn count_in_window(&mut self, now: f64) -> u32 {
        if now >= self.reset_at {
            self.previous = if now < self.reset_at + self.window { self.count } else { 0 };
            let on_timer = matches!(self.family, Family::Timer | Family::Weighted);
            let start = if on_timer { now - (now + 371.0) % self.window } else { now };
            (self.count, self.reset_at) = (0, start + self.window);
        }
        if self.family == Family::Weighted {
            let carried = f64::from(self.previous) * (self.reset_at - now) / self.window;
            let used = carried as u32 + self.count + 1;
            self.count += u32::from(used <= self.limit);
            return used;
        }
        self.count += 1;
        if self.family == Family::Extending && self.count > self.limit {
            self.reset_at = now + self.window;
        }
        self.count
    }

    /// Whether the request passes, and the headers of its answer, which leaves `work` later.
    pub fn arrive(&mut self, now: f64, work: f64) -> (bool, Headers) {
        let used = self.count(now);
        let (passes, remaining) = (used <= self.limit, self.limit.saturating_sub(used).to_string());
        let reset = ((self.reset_at - now) / 1000.0).ceil().to_string();
        let headers = match self.dialect {
            Dialect::Silent => Vec::new(),
            _ if !passes && self.family == Family::Blocking => vec![("retry-after", reset)],
            Dialect::Zapster => [
                ("ratelimit-policy", format!("{};w={}", self.limit, self.window / 1000.0)),
                ("ratelimit-limit", self.limit.to_string()),
                ("ratelimit-remaining", remaining),
                ("ratelimit-reset", reset.clone()),
            ]
            .into_iter()
            .chain((!passes).then_some(("retry-after", reset)))
            .collect(),
            Dialect::Wappfy => {
                let leaves = START + now + if passes { work } else { 0.0 };
                vec![
                    ("x-ratelimit-limit", self.limit.to_string()),
                    ("x-ratelimit-remaining", remaining),
                    ("x-ratelimit-reset", ((START + self.reset_at) / 1000.0).ceil().to_string()),
                    (
                        "date",
                        httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_millis(leaves as u64)),
                    ),
                ]
            }
        };
        (passes, headers)
    }
}
