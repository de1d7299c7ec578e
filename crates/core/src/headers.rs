//! Reads the rate-limit headers of an answer, in every dialect of `docs/providers.md`.
//!
//! This only parses: whether a value is believable is for the coordinator to judge. Real headers
//! are close to structured fields but often break their rules, so each list member is read by
//! itself, and a malformed one costs only that member.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::{Limit, bounds};

#[cfg(test)]
mod tests;

/// What an answer's headers say. Durations count from the answer. Malformed values are left out.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Hints {
    pub retry_after: Option<Duration>,
    /// The request count of the limit that `remaining` and `reset` speak of.
    pub limit: Option<u64>,
    pub remaining: Option<u64>,
    pub reset: Option<Duration>,
    /// The limits that came with a window: one for each window, shortest first.
    pub policies: Vec<Limit>,
}

/// Reads the headers. `now` stands in for a missing `Date`.
pub fn read<'a>(headers: impl IntoIterator<Item = (&'a str, &'a str)>, now: SystemTime) -> Hints {
    let mut reading = Reading::default();
    for (name, value) in headers {
        let value = value.trim();
        match Field::named(name) {
            // A cached answer speaks of some earlier request.
            Some(Field::Age) if count(value).is_some_and(|age| age > 0) => return Hints::default(),
            Some(Field::Age) | None => {}
            Some(Field::Date) => reading.date = value,
            Some(Field::RetryAfter) => reading.retry_after.read(value),
            Some(Field::Reset) => reading.reset.read(value),
            Some(Field::Remaining) => {
                members(value).for_each(|member| lower(&mut reading.remaining, count(member)));
            }
            Some(Field::Limit) => reading.limits(value),
            Some(Field::Policy) => members(value).for_each(|member| reading.policy(member)),
            Some(Field::Combined) => members(value).for_each(|member| reading.combined(member)),
        }
    }
    reading.finish(now)
}

/// Whether [`read`] looks at this header, given in any letter case.
pub fn is_read(name: &str) -> bool {
    Field::named(name).is_some()
}

/// Whether an answer carries a `Retry-After` that [`read`] takes.
pub fn has_retry_after(headers: &http::HeaderMap) -> bool {
    let text =
        headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    read(text, UNIX_EPOCH).retry_after.is_some()
}

#[derive(Clone, Copy)]
enum Field {
    Date,
    Age,
    RetryAfter,
    Limit,
    Remaining,
    Reset,
    Policy,
    /// The one `RateLimit` header of drafts 7 and later.
    Combined,
}

impl Field {
    fn named(name: &str) -> Option<Self> {
        let after = |prefix: &str| {
            let (head, rest) = name.split_at_checked(prefix.len())?;
            head.eq_ignore_ascii_case(prefix).then_some(rest)
        };
        let family = ["ratelimit", "x-ratelimit", "x-rate-limit"].into_iter().find_map(after);
        let known: &[(&str, Self)] = match family {
            Some(_) => &[
                ("-limit", Self::Limit),
                ("-remaining", Self::Remaining),
                ("-reset", Self::Reset),
                ("-policy", Self::Policy),
                ("", Self::Combined),
            ],
            None => &[("date", Self::Date), ("age", Self::Age), ("retry-after", Self::RetryAfter)],
        };
        let rest = family.unwrap_or(name);
        known.iter().find(|(known, _)| rest.eq_ignore_ascii_case(known)).map(|(_, field)| *field)
    }
}

#[derive(Default)]
struct Reading<'a> {
    date: &'a str,
    retry_after: Wait,
    limit: Option<u64>,
    remaining: Option<u64>,
    reset: Wait,
    policies: Vec<Limit>,
    /// Draft 8's policies by name, with their quota if it counts requests.
    quotas: Vec<(&'a str, Option<u64>)>,
    /// Draft 8's name, remaining and reset.
    levels: Vec<(&'a str, u64, Option<&'a str>)>,
}

impl<'a> Reading<'a> {
    /// More named policies than any API has. It bounds the cost of joining them.
    const NAMED: usize = 32;

    /// Draft 3 lists the binding limit first, then policies.
    fn limits(&mut self, value: &'a str) {
        for (index, member) in members(value).enumerate() {
            if index == 0 || !member.contains(';') {
                lower(&mut self.limit, count(head(member)));
            }
            self.policy(member);
        }
    }

    fn policy(&mut self, member: &'a str) {
        let Some(window) = parameter(member, "w").or_else(|| parameter(member, "window")) else {
            return self.quota(member, parameter(member, "q").and_then(count));
        };
        let requests = count(parameter(member, "q").unwrap_or(head(member)));
        self.quota(member, requests);
        let policy = || Limit::new(requests?, seconds(number(window)?)).ok();
        let Some(policy) = policy().filter(|_| counts_requests(member)) else { return };
        match self.policies.binary_search_by_key(&policy.window(), |known| known.window()) {
            Ok(at) if policy.requests() < self.policies[at].requests() => {
                self.policies[at] = policy
            }
            Ok(_) => {}
            Err(at) => self.policies.insert(at, policy),
        }
        self.policies.truncate(bounds::LIMITS);
    }

    fn quota(&mut self, member: &'a str, requests: Option<u64>) {
        let named = !member.starts_with(|first: char| first.is_ascii_digit());
        if named && requests.is_some() && self.quotas.len() < Self::NAMED {
            self.quotas.push((head(member), requests.filter(|_| counts_requests(member))));
        }
    }

    fn combined(&mut self, member: &'a str) {
        match head(member).split_once('=') {
            Some(("limit", value)) => lower(&mut self.limit, count(value)),
            Some(("remaining", value)) => lower(&mut self.remaining, count(value)),
            Some(("reset", value)) => self.reset.read(value),
            _ if self.levels.len() < Self::NAMED => {
                let level = |remaining| (head(member), remaining, parameter(member, "t"));
                self.levels.extend(parameter(member, "r").and_then(count).map(level));
            }
            _ => {}
        }
    }

    fn finish(mut self, now: SystemTime) -> Hints {
        let quota = |name| self.quotas.iter().find(|quota| quota.0 == name).map(|quota| quota.1);
        let levels = self.levels.iter().filter(|level| quota(level.0) != Some(None));
        let binding = levels.min_by_key(|level| (level.1, std::cmp::Reverse(level.2.map(count))));
        if let Some(&(name, remaining, reset)) = binding
            && self.remaining.is_none_or(|other| remaining <= other)
        {
            self.limit = quota(name).flatten().or(self.limit);
            self.remaining = Some(remaining);
            self.reset.read(reset.unwrap_or_default());
        }
        let date = || httpdate::parse_http_date(self.date).unwrap_or(now);
        Hints {
            retry_after: self.retry_after.counted_from(date),
            limit: self.limit,
            remaining: self.remaining,
            reset: self.reset.counted_from(date),
            policies: self.policies,
        }
    }
}

/// The longest of some waits, which come as delays or as times since the epoch.
#[derive(Default)]
struct Wait {
    delay: Option<Duration>,
    until: Option<Duration>,
}

impl Wait {
    /// As a delay this is 31 years, and as a time it is 2001.
    const EPOCH_SECONDS: f64 = 1e9;
    /// In seconds this is the year 33658, and in milliseconds 2001.
    const EPOCH_MILLISECONDS: f64 = 1e12;
    /// A time further back than this is junk, and must not read as "go now".
    const LONG_PAST: Duration = Duration::from_secs(86_400);

    fn read(&mut self, value: &str) {
        if value.starts_with(|first: char| first.is_ascii_alphabetic()) {
            // A date holds a comma of its own.
            for date in value.split_inclusive("GMT") {
                let date = httpdate::parse_http_date(date.trim_start_matches([',', ' '])).ok();
                self.until = self.until.max(date.and_then(|at| at.duration_since(UNIX_EPOCH).ok()));
            }
            return;
        }
        for value in members(value).filter_map(number) {
            if value < Self::EPOCH_SECONDS {
                self.delay = self.delay.max(Some(seconds(value)));
            } else if value < Self::EPOCH_MILLISECONDS {
                self.until = self.until.max(Some(seconds(value)));
            } else if value < 1e3 * Self::EPOCH_MILLISECONDS {
                self.until = self.until.max(Some(seconds(value / 1e3)));
            }
        }
    }

    fn counted_from(&self, date: impl Fn() -> SystemTime) -> Option<Duration> {
        let left = self.until.and_then(|until| {
            let date = date().duration_since(UNIX_EPOCH).ok()?;
            (date.saturating_sub(until) < Self::LONG_PAST).then(|| until.saturating_sub(date))
        });
        left.max(self.delay)
    }
}

/// Splits at a separator, except inside a quoted name.
fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut quoted, mut escaped) = (false, false);
    let parts = text.split(move |next| {
        quoted ^= next == '"' && !escaped;
        escaped = quoted && !escaped && next == '\\';
        next == separator && !quoted
    });
    parts.map(str::trim_ascii)
}

fn members(list: &str) -> impl Iterator<Item = &str> {
    split(list, ',')
}

fn head(member: &str) -> &str {
    split(member, ';').next().unwrap_or_default().trim_matches('"')
}

fn parameter<'a>(member: &'a str, name: &str) -> Option<&'a str> {
    split(member, ';').skip(1).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

fn counts_requests(policy: &str) -> bool {
    parameter(policy, "qu").is_none_or(|unit| unit.trim_matches('"') == "requests")
}

/// Plain decimals only: Rust would also take `-1`, `1e9`, `inf` and `NaN`.
fn number(text: &str) -> Option<f64> {
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.').then(|| text.parse().ok())?
}

fn count(text: &str) -> Option<u64> {
    number(text).filter(|number| *number < u64::MAX as f64).map(|number| number as u64)
}

/// To the millisecond, since a fractional epoch holds rounding noise below it.
fn seconds(number: f64) -> Duration {
    Duration::from_millis((number * 1e3).round() as u64)
}

fn lower(lowest: &mut Option<u64>, value: Option<u64>) {
    *lowest = value.into_iter().chain(*lowest).min();
}
