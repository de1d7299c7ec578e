//! Fixed windows that a request opens, as express-rate-limit keeps them, and Meta's pair limit.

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

/// Meta's limit on messages to one person: one each 6 s. Up to 45 may come within one such time, and
/// the next must then wait until all of them would have been due.
#[derive(Default)]
pub struct Pairs {
    /// When each chat's burst began, and its messages.
    bursts: HashMap<u64, (Duration, u32)>,
    sweep_at: usize,
}

impl Pairs {
    const GAP: Duration = Duration::from_secs(6);
    const BURST: u32 = 45;

    /// An error holds the time until the chat has room.
    pub fn count(&mut self, chat: u64, now: Duration) -> Result<(), Duration> {
        let repaid = |(began, messages): (Duration, u32)| began + Self::GAP * messages;
        if self.bursts.len() >= self.sweep_at {
            self.bursts.retain(|_, burst| repaid(*burst) > now);
            self.sweep_at = 2 * self.bursts.len() + 1024;
        }
        let burst = self.bursts.entry(chat).or_default();
        *burst = match *burst {
            old if repaid(old) <= now => (now, 1),
            (began, messages) if now < began + Self::GAP && messages < Self::BURST => {
                (began, messages + 1)
            }
            old => return Err(repaid(old) - now),
        };
        Ok(())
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
    fn a_burst_to_one_person_is_repaid_at_one_in_six_seconds() {
        let (mut pairs, second) = (Pairs::default(), Duration::from_secs);
        assert_eq!((0..50).filter(|_| pairs.count(1, second(0)).is_ok()).count(), 45);
        assert!((0..5).all(|at| pairs.count(2, second(at)).is_ok()));
        assert_eq!(pairs.count(2, second(6)), Err(second(24)));
        assert_eq!(
            (pairs.count(2, second(30)), pairs.count(1, second(30))),
            (Ok(()), Err(second(240)))
        );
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
