//! The rate-limit headers that a provider would answer with.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Result, bail};
use http::{HeaderMap, HeaderName, HeaderValue};
use ritmo_core::{Limit, Providers};

/// Counts each token's requests in a window that opens with its first, as express-rate-limit does.
pub struct ProviderWindows {
    limit: Limit,
    /// Wappfy gives the end of a window as a Unix time, and Zapster as seconds from now.
    unix_reset: bool,
    remaining: HeaderName,
    reset: HeaderName,
    /// Every number up to the limit and the window, so that an answer formats nothing.
    numbers: Vec<HeaderValue>,
    windows: Vec<Option<TokenWindow>>,
    head: HeaderMap,
}

#[derive(Clone)]
struct TokenWindow {
    ends: Instant,
    unix_end: HeaderValue,
    left: u32,
}

impl ProviderWindows {
    /// For a built-in provider on its own limit, unless `limit` gives another.
    pub fn new(provider: &str, limit: Option<Limit>, tokens: usize) -> Result<Self> {
        let (unix_reset, prefix) = match provider {
            "wappfy" => (true, "x-ratelimit"),
            "zapster" => (false, "ratelimit"),
            _ => bail!("the provider must be wappfy or zapster"),
        };
        let limit = limit.unwrap_or(Providers::new([].into())?.get(provider)?.plan.limits[0]);
        let (requests, seconds) = (limit.requests(), limit.window().as_secs());
        let name = |field| HeaderName::try_from(format!("{prefix}-{field}"));
        let mut head = HeaderMap::from_iter([(name("limit")?, requests.into())]);
        if !unix_reset {
            head.insert(name("policy")?, format!("{requests};w={seconds}").parse()?);
        }
        let numbers = (0..=seconds.max(requests.into())).map(HeaderValue::from).collect();
        let (remaining, reset) = (name("remaining")?, name("reset")?);
        Ok(Self { limit, unix_reset, remaining, reset, numbers, windows: vec![None; tokens], head })
    }

    /// The headers of the answer to a request that arrives `now`.
    pub fn answer(&mut self, token: usize, now: Instant) -> &HeaderMap {
        let open = self.windows[token].take().filter(|window| now < window.ends);
        let mut window = open.unwrap_or_else(|| {
            let end = (SystemTime::now() + self.limit.window()).duration_since(UNIX_EPOCH);
            let unix_end = seconds_up(end.unwrap_or_default()).into();
            TokenWindow { ends: now + self.limit.window(), unix_end, left: self.limit.requests() }
        });
        window.left = window.left.saturating_sub(1);
        let reset = match self.unix_reset {
            true => &window.unix_end,
            false => &self.numbers[seconds_up(window.ends - now)],
        };
        self.head.insert(&self.reset, reset.clone());
        self.head.insert(&self.remaining, self.numbers[window.left as usize].clone());
        self.windows[token] = Some(window);
        &self.head
    }
}

fn seconds_up(time: Duration) -> usize {
    time.as_secs_f64().ceil() as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wappfys_three_headers_count_down_for_each_token_until_its_window_ends() {
        let (mut windows, start) =
            (ProviderWindows::new("wappfy", None, 2).unwrap(), Instant::now());
        for (token, second, remaining) in
            [(0, 0, "99"), (0, 59, "98"), (1, 59, "99"), (0, 60, "99")]
        {
            let head = windows.answer(token, start + Duration::from_secs(second));
            assert_eq!(head.len(), 3);
            assert_eq!(
                [&head["x-ratelimit-limit"], &head["x-ratelimit-remaining"]],
                ["100", remaining]
            );
        }
    }
}
