//! Fixed windows that a request opens, as express-rate-limit keeps them.

use std::{collections::HashMap, hash::Hash, time::Duration};

use ritmo_core::Limit;

/// Where a token stands after one more request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Standing {
    pub limit: Limit,
    pub remaining: u32,
    pub reset: Duration,
    pub throttled: bool,
}

struct Window {
    ends: Duration,
    requests: u32,
}

pub struct Windows<K> {
    open: HashMap<K, Window>,
    sweep_at: usize,
}

impl<K: Hash + Eq> Windows<K> {
    pub fn new() -> Self {
        Self { open: HashMap::new(), sweep_at: 0 }
    }

    pub fn count(&mut self, key: K, limit: Limit, now: Duration) -> Standing {
        if self.open.len() >= self.sweep_at {
            self.open.retain(|_, window| window.ends > now);
            self.sweep_at = 2 * self.open.len() + 1024;
        }
        let window = self.open.entry(key).or_insert(Window { ends: now, requests: 0 });
        if window.ends <= now {
            *window = Window { ends: now + limit.window(), requests: 0 };
        }
        window.requests = window.requests.saturating_add(1);
        Standing {
            limit,
            remaining: limit.requests().saturating_sub(window.requests),
            reset: window.ends - now,
            throttled: window.requests > limit.requests(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_opens_with_its_first_request_and_refusals_do_not_extend_it() {
        let mut windows = Windows::new();
        let limit = "2/1s".parse().unwrap();
        let throttled = [500, 900, 1400, 1499, 1500, 1501, 2499]
            .map(|ms| windows.count("a", limit, Duration::from_millis(ms)).throttled);
        assert_eq!(throttled, [false, false, true, true, false, false, true]);
        assert!(!windows.count("b", limit, Duration::from_millis(2499)).throttled);
    }

    #[test]
    fn ended_windows_are_forgotten() {
        let mut windows = Windows::new();
        for token in 0..10_000 {
            windows.count(token, "1/1s".parse().unwrap(), Duration::from_secs(token));
        }
        assert!(windows.open.len() < 2000);
    }
}
