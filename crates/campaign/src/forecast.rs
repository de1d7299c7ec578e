//! When a file's last message will go, and how many will expire first.

use std::io;

use jiff::Timestamp;
use ritmo_core::{drain, hours::Hours};
use ritmo_proto::AccountStatus;

use crate::{Campaign, rows::ReadAhead};

/// How far ahead sending hours are counted.
const DAYS: usize = 20 * 366;

pub struct Forecast {
    /// Until the last message has gone.
    pub seconds: f64,
    /// Until the sending hours open, which is 0 if they are open.
    pub opens_in_seconds: f64,
    /// The hours that bind the messages.
    pub hours: Option<Hours>,
    /// Rows whose `expires_at` is likely to come before their turn.
    pub expiring: u64,
}

/// The time in which messages may go. Times are seconds from now.
struct Calendar {
    /// Each window's start and end, and the time that those before it were open.
    windows: Vec<(f64, f64, f64)>,
}

impl Calendar {
    fn new(hours: Option<&Hours>, now: Timestamp) -> Self {
        let Some(hours) = hours else { return Self { windows: vec![(0.0, f64::INFINITY, 0.0)] } };
        let (until, mut open) = (|time| now.duration_until(time).as_secs_f64().max(0.0), 0.0);
        let windows = hours.windows(now).take(DAYS).map(|window| {
            let (start, end, before) = (until(window.start), until(window.end), open);
            open += end - start;
            (start, end, before)
        });
        Self { windows: windows.collect() }
    }

    /// When `work` seconds of sending end that may begin at `from`.
    fn after(&self, from: f64, work: f64) -> f64 {
        let first = self.windows.partition_point(|(_, end, _)| *end <= from);
        let Some((start, _, before)) = self.windows.get(first) else { return from + work };
        let open = before + (from - start).max(0.0) + work;
        let last = self.windows.partition_point(|(.., before)| *before <= open).saturating_sub(1);
        let (start, _, before) = self.windows[last];
        start + open - before
    }
}

impl Campaign {
    /// Batches take turns, so the whole backlog may be ahead of this one's last message.
    pub(crate) async fn forecast(
        &mut self,
        account: &AccountStatus,
        new: u64,
        hours: Option<Hours>,
    ) -> io::Result<Forecast> {
        let (summary, now) = (self.summary(), Timestamp::now());
        let calendar = Calendar::new(hours.as_ref(), now);
        let until = |time: i64| (time - now.as_second()).max(0) as f64;
        let bulk = new as f64 * summary.bulk as f64 / summary.messages as f64;
        let own = (new as f64 * account.seconds_per_message).max(bulk * account.bulk_gap_seconds);
        let paused = account.waiting_batches.iter().filter(|batch| batch.opens_at.is_none());
        let queued = account.counts.unwrap_or_default().queued;
        let backlog = queued.saturating_sub(paused.map(|batch| batch.queued).sum()) + new;
        // A daily limit runs on through the night.
        let limited = account.budget.as_ref().map_or(0.0, |it| drain::seconds(it, backlog, 0.0));
        let ends = [
            calendar.after(0.0, account.drain_seconds + own),
            calendar.after(until(summary.first_start), own),
            calendar.after(until(summary.last_start).max(limited), 0.0),
        ];
        let (seconds, opens_in_seconds) =
            (ends.into_iter().fold(0.0, f64::max), calendar.after(0.0, 0.0));
        let mut forecast = Forecast { seconds, opens_in_seconds, hours, expiring: 0 };
        if new == 0 || summary.first_end.is_none_or(|end| until(end) > seconds) {
            return Ok(forecast);
        }

        // While this batch has its turns, the backlog takes at most as many.
        let (pace, ahead) = (own / new as f64, backlog - new);
        let (mut chunks, mut sent) = (ReadAhead::new(&mut self.file.rows)?, 0_u64);
        while let Some(rows) = chunks.next().await? {
            for row in rows.iter().filter(|row| !self.earlier.contains(&row.fingerprint)) {
                let start = row.message.not_before.map_or(0.0, |at| until(at.seconds));
                let shared = sent.min(ahead) as f64 * account.seconds_per_message;
                let turns = sent + sent.min(ahead) + 1;
                let limited =
                    account.budget.as_ref().map_or(0.0, |it| drain::seconds(it, turns, 0.0));
                let goes = calendar.after(0.0, sent as f64 * pace + shared);
                let goes = goes.max(calendar.after(start.max(limited), 0.0));
                let expires = row.message.expires_at.is_some_and(|at| until(at.seconds) <= goes);
                *if expires { &mut forecast.expiring } else { &mut sent } += 1;
            }
        }
        Ok(forecast)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_waits_for_the_hours_and_follows_daylight_saving() {
        const HOUR: f64 = 3600.0;
        let hours = Hours::new("08:00-20:00", "America/New_York").unwrap();
        // At 18:00 on the evening before the clocks go forward.
        let calendar = Calendar::new(Some(&hours), "2027-03-13T23:00Z".parse().unwrap());
        let after = |from: f64, work: f64| calendar.after(from * HOUR, work * HOUR) / HOUR;
        assert_eq!([after(0.0, 0.0), after(0.0, 1.5), after(0.0, 3.0)], [0.0, 1.5, 14.0]);
        assert_eq!([after(5.0, 0.0), after(14.0, 12.0), after(0.0, 15.0)], [13.0, 38.0, 38.0]);
        assert_eq!(Calendar::new(None, Timestamp::now()).after(5.0, 7.0), 12.0);
    }
}
