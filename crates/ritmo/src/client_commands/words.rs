//! Texts, counts, times and tables as people read them in a terminal.

use std::fmt::Write;

use jiff::tz::TimeZone;
use prost_types::Timestamp;
pub use ritmo_api::documents::budgets::limit;
use ritmo_proto::{BudgetStatus, Counts, LimitStatus};

/// Controls, and the marks that reorder or break a line.
pub fn steers_a_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Someone's text on one line, with whatever would steer a terminal spelt out.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if steers_a_terminal(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// The start of a text.
pub fn excerpt(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// An option as it can be pasted into a shell.
pub fn option(name: &str, value: &str) -> String {
    let joint = if value.starts_with('-') { '=' } else { ' ' };
    format!("--{name}{joint}{}", argument(value))
}

pub fn argument(value: &str) -> String {
    let bare = |c: char| c.is_alphanumeric() || "-_.:/@".contains(c);
    if value.chars().all(bare) {
        return value.to_owned();
    }
    format!("'{}'", inert(value).replace('\'', r"'\''"))
}

/// `1 job`, `2 jobs`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Each state's name and count.
pub fn states(counts: &Counts) -> [(&'static str, u64); 7] {
    let Counts { queued, sending, sent, failed, unknown, cancelled, expired } = *counts;
    [
        ("sent", sent),
        ("failed", failed),
        ("unknown", unknown),
        ("cancelled", cancelled),
        ("expired", expired),
        ("sending", sending),
        ("queued", queued),
    ]
}

/// `7 sent, 1 failed`.
pub fn tally(counts: &Counts) -> String {
    let shown = states(counts).into_iter().filter(|(state, jobs)| *jobs > 0 || *state == "sent");
    shown.map(|(state, jobs)| format!("{jobs} {state}")).collect::<Vec<_>>().join(", ")
}

/// A duration in its two largest units.
pub fn duration(seconds: f64) -> String {
    match seconds.ceil() as u64 {
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m{:02}s", s / 60, s % 60),
        s @ ..86_400 => format!("{}h{:02}m", s / 3600, s / 60 % 60),
        s => format!("{}d{:02}h", s / 86_400, s / 3600 % 24),
    }
}

/// A time in this machine's zone, or nothing.
pub fn time(time: Option<Timestamp>) -> String {
    local_time(time, "%F %T%:z")
}

/// The same for a column of a table, without the year and the zone.
pub fn short_time(time: Option<Timestamp>) -> String {
    local_time(time, "%b %d %T")
}

fn local_time(time: Option<Timestamp>, format: &str) -> String {
    let time = time.and_then(|time| jiff::Timestamp::from_second(time.seconds).ok());
    let local = time.map(|time| time.to_zoned(TimeZone::system()));
    local.map(|time| time.strftime(format).to_string()).unwrap_or_default()
}

/// `3/1s (provider), 500/1h (operator)`.
pub fn limits(budget: &BudgetStatus) -> String {
    let with_source = |l: &LimitStatus| format!("{} ({})", limit(l), spaced(l.source().word()));
    budget.limits.iter().map(with_source).collect::<Vec<_>>().join(", ")
}

/// `no worker` for `no_worker`.
pub fn spaced(word: String) -> String {
    word.replace('_', " ")
}

/// A line for each name that has a value.
pub fn fields<'a>(all: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let given = all.into_iter().filter(|(_, value)| !value.is_empty());
    Table::default().lines(given.map(|(name, value)| [name.into(), value]))
}

/// Lines of cells in columns. Its columns only widen, so that it can be printed page by page.
#[derive(Default)]
pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    pub fn lines<const N: usize>(&mut self, rows: impl IntoIterator<Item = [String; N]>) -> String {
        let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| inert(&cell))).collect();
        self.widths.resize(N, 0);
        for (width, cell) in self.widths.iter_mut().zip(0..) {
            *width = rows.iter().map(|row| row[cell].chars().count()).fold(*width, usize::max);
        }
        let mut lines = String::new();
        for row in rows {
            // The last column is free text, and may be too wide for `format!` to pad.
            for (cell, width) in row.iter().zip(&self.widths).take(N - 1) {
                let _ = write!(lines, "{cell:width$}  ", width = *width.min(&1000));
            }
            lines.extend(row.last().map(String::as_str));
            lines.truncate(lines.trim_end_matches(' ').len());
            lines.push('\n');
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_reordering_marks_are_spelt_out_and_emoji_are_not() {
        let text = "a\x1b[2J\u{9b}\u{202e}\r\nção 👩\u{200d}🎨";
        assert_eq!(inert(text), "a\\u{1b}[2J\\u{9b}\\u{202e}\\r\\nção 👩\u{200d}🎨");
    }

    #[test]
    fn an_option_is_quoted_for_a_shell() {
        assert_eq!(option("batch", "março-1"), "--batch março-1");
        assert_eq!(option("batch", "Ana's $(list)"), r"--batch 'Ana'\''s $(list)'");
        assert_eq!(option("batch", "-x"), "--batch=-x");
    }

    #[test]
    fn a_duration_shows_its_two_largest_units() {
        let shown = [0.2, 59.5, 3725.0, 200_000.0, f64::NAN].map(duration);
        assert_eq!(shown, ["1s", "1m00s", "1h02m", "2d07h", "0s"]);
    }
}
