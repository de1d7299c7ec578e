//! What is said of a sound file before it is queued.

use std::time::Duration;

use ritmo_core::drain;
use ritmo_files::Summary;
use ritmo_proto::AccountStatus;

use super::{after, queue::Queue};
use crate::client_commands::{output::warn, words};

/// What is no fault, but may not be what was meant.
pub fn remark_on(summary: &Summary) {
    if !summary.encoding.starts_with("UTF") {
        warn(format!("Read as {}; --encoding names another.", summary.encoding));
    }
    if !summary.ignored_headings.is_empty() {
        let headings = summary.ignored_headings.iter().map(|name| words::excerpt(name, 40));
        warn(format!("Ignored columns: {}.", words::inert(&Vec::from_iter(headings).join(", "))));
    }
    if summary.repeats > 0 {
        let rows = words::count(summary.repeats, "row");
        warn(format!("{rows} the same as an earlier one: each is a message of its own."));
    }
    if summary.merged > 0 {
        let rows = words::count(summary.merged, "row");
        warn(format!("{rows} the same as an earlier one, key and all: left out."));
    }
}

/// Batches take turns, so the whole backlog may be ahead of this one's last message.
pub fn expected_seconds(summary: &Summary, new: u64, status: &AccountStatus) -> f64 {
    let bulk = new as f64 * summary.bulk as f64 / summary.messages as f64;
    let own = (new as f64 * status.seconds_per_message).max(bulk * status.bulk_gap_seconds);
    let backlog = status.counts.unwrap_or_default().queued + new;
    let budget = status.budget.iter();
    let drained = budget.map(|budget| drain::seconds(budget, backlog, status.seconds_per_message));
    let now = jiff::Timestamp::now().as_second();
    let until = |start: i64| (start - now).max(0) as f64;
    let scheduled = (until(summary.first_start) + own).max(until(summary.last_start));
    drained.fold(scheduled.max(status.drain_seconds + own), f64::max)
}

pub fn forecast(queue: &Queue, count: u64, new: u64, seconds: Option<f64>) -> String {
    let (account, batch) = (words::inert(queue.account), words::argument(queue.batch));
    let mut text = format!("{} for {account}, in batch {batch}", words::count(count, "message"));
    if new < count {
        text += &format!("; {new} new");
    }
    if let Some(seconds) = seconds.filter(|_| new > 0) {
        let end = words::time(Duration::try_from_secs_f64(seconds).ok().and_then(after));
        text += &format!(".\nExpected to finish in {}, at {end}", words::duration(seconds));
    }
    text + "."
}
