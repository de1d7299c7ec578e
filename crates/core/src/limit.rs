//! So many requests in a window.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Invalid, bounds};

/// A limit, written `3/1s` or `100/1m`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Limit {
    requests: u32,
    window_ms: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LimitError {
    #[error("a limit is a count, a slash and a window, such as 3/1s or 100/1m")]
    Form,
    #[error("a limit allows from 1 to 1000000000 requests")]
    Requests,
    #[error("a limit's window is from 100ms to 31 days")]
    Window,
}

impl Limit {
    pub fn new(requests: u64, window: Duration) -> Result<Self, LimitError> {
        if !(1..=1_000_000_000).contains(&requests) {
            return Err(LimitError::Requests);
        }
        if !(100..=31 * 86_400_000).contains(&window.as_millis()) {
            return Err(LimitError::Window);
        }
        Ok(Self { requests: requests as u32, window_ms: window.as_millis() as u32 })
    }

    pub fn requests(self) -> u32 {
        self.requests
    }

    pub fn window(self) -> Duration {
        Duration::from_millis(self.window_ms.into())
    }

    /// Requests a second.
    pub fn rate(self) -> f64 {
        f64::from(self.requests) / self.window().as_secs_f64()
    }

    /// Checks limits that apply together, and puts the shortest window first.
    pub fn ordered(mut limits: Vec<Self>) -> Result<Vec<Self>, Invalid> {
        if limits.len() > bounds::LIMITS {
            return Err(Invalid::new("limits", format!("takes at most {}", bounds::LIMITS)));
        }
        limits.sort_by_key(|limit| limit.window_ms);
        match limits.windows(2).find(|pair| pair[0].window_ms == pair[1].window_ms) {
            Some(pair) => {
                Err(Invalid::new("limits", format!("{} and {} share a window", pair[0], pair[1])))
            }
            None => Ok(limits),
        }
    }
}

impl FromStr for Limit {
    type Err = LimitError;

    fn from_str(text: &str) -> Result<Self, LimitError> {
        let (requests, window) = text.split_once('/').ok_or(LimitError::Form)?;
        let window = window.trim();
        let one = if window.starts_with(char::is_alphabetic) { "1" } else { "" };
        let window = humantime::parse_duration(&format!("{one}{window}"));
        let requests = requests.trim().parse().map_err(|_| LimitError::Form)?;
        Self::new(requests, window.map_err(|_| LimitError::Form)?)
    }
}

impl TryFrom<String> for Limit {
    type Error = LimitError;

    fn try_from(text: String) -> Result<Self, LimitError> {
        text.parse()
    }
}

impl From<Limit> for String {
    fn from(limit: Limit) -> Self {
        limit.to_string()
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, unit) = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")]
            .into_iter()
            .find(|(size, _)| self.window_ms.is_multiple_of(*size))
            .unwrap_or((1, "ms"));
        write!(f, "{}/{}{unit}", self.requests, self.window_ms / size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_prints_as_it_is_written() {
        for (text, printed) in
            [("3/1s", "3/1s"), (" 100 / 60s", "100/1m"), ("5/s", "5/1s"), ("2/1500ms", "2/1500ms")]
        {
            assert_eq!(text.parse::<Limit>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn a_bad_limit_names_its_fault() {
        use LimitError::*;
        for (text, fault) in
            [("3", Form), ("3/1", Form), ("-1/1s", Form), ("0/1s", Requests), ("3/1y", Window)]
        {
            assert_eq!(text.parse::<Limit>(), Err(fault), "{text}");
        }
    }

    #[test]
    fn two_limits_cannot_share_a_window() {
        let limits = ["3/1m", "9/1s", "5/60s"].map(|text| text.parse().unwrap());
        assert!(Limit::ordered(limits.to_vec()).unwrap_err().problem.contains("share a window"));
    }
}
