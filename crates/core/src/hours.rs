//! Sending hours: the part of each day, by a zone's clock, in which messages may go.

use std::{fmt, ops::Range};

use jiff::{
    Timestamp, ToSpan,
    civil::{Date, Time},
    tz::{AmbiguousOffset, TimeZone},
};
use ritmo_proto::SendingHours;

use crate::Invalid;

#[derive(Debug, Clone, PartialEq)]
pub struct Hours {
    opens: Time,
    /// On the next day, unless it is after `opens`.
    closes: Time,
    zone: TimeZone,
}

/// Finds a zone by its IANA name.
pub fn zone(name: &str) -> Result<TimeZone, Invalid> {
    let known = TimeZone::get(name).ok().filter(|zone| zone.iana_name().is_some());
    known.ok_or_else(|| Invalid::new("tz", "is not the name of a zone, such as America/Sao_Paulo"))
}

impl Hours {
    /// `range` is such as `08:00-20:00`, `22:00-06:00`, or `00:00-24:00` for the whole day.
    pub fn new(range: &str, zone_name: &str) -> Result<Self, Invalid> {
        let time = |text: &str| Time::strptime("%H:%M", text.trim()).ok();
        let read = range.split_once(['-', '–']).and_then(|(opens, closes)| match closes.trim() {
            "24:00" => Some((time(opens)?, Time::midnight())),
            _ => Some((time(opens)?, time(closes)?)).filter(|(opens, closes)| opens != closes),
        });
        let (opens, closes) = read
            .ok_or_else(|| Invalid::new("hours", "must be two times of day, as in 08:00-20:00"))?;
        Ok(Self { opens, closes, zone: zone(zone_name)? })
    }

    /// The spans in which messages may go, from the one that holds `from` or else follows it.
    pub fn windows(&self, from: Timestamp) -> impl Iterator<Item = Range<Timestamp>> {
        let today = self.zone.to_datetime(from).date();
        let days = today.yesterday().unwrap_or(today).series(1.day());
        days.map_while(|day| self.window(day))
            .filter(move |window| window.start < window.end && from < window.end)
    }

    /// Where the clock shows a time twice, the window is the shorter, so nothing goes outside it.
    /// One that lies wholly in the repeated hour opens the first time round.
    fn window(&self, day: Date) -> Option<Range<Timestamp>> {
        let last_day = if self.closes > self.opens { day } else { day.tomorrow().ok()? };
        let (first, last) = self.moments(day, self.opens)?;
        let end = self.moments(last_day, self.closes)?.0;
        Some(if last < end { last..end } else { first..end })
    }

    /// When the clock first and last shows a time, or when it jumps over it.
    fn moments(&self, day: Date, time: Time) -> Option<(Timestamp, Timestamp)> {
        let local = self.zone.to_ambiguous_timestamp(day.to_datetime(time));
        let (first, last) = (local.earlier().ok()?, local.later().ok()?);
        if let AmbiguousOffset::Gap { .. } = local.offset() {
            let jump = self.zone.following(first).next()?.timestamp();
            return Some((jump, jump));
        }
        Some((first, last))
    }
}

impl TryFrom<&SendingHours> for Hours {
    type Error = Invalid;

    fn try_from(hours: &SendingHours) -> Result<Self, Invalid> {
        Self::new(&hours.range, &hours.zone)
    }
}

impl From<&Hours> for SendingHours {
    fn from(hours: &Hours) -> Self {
        let (opens, closes) = (hours.opens.strftime("%H:%M"), hours.closes.strftime("%H:%M"));
        let range = format!("{opens}-{closes}").replace("-00:00", "-24:00");
        Self { range, zone: hours.zone.iana_name().unwrap_or_default().into() }
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let SendingHours { range, zone } = self.into();
        write!(f, "{range} {zone}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_two(range: &str, zone: &str, from: &str) -> String {
        let hours = Hours::new(range, zone).unwrap();
        let shown = |time: Timestamp| time.strftime("%d %H:%M").to_string();
        let windows = hours.windows(from.parse().unwrap()).take(2);
        Vec::from_iter(windows.map(|it| format!("{}..{}", shown(it.start), shown(it.end))))
            .join(", ")
    }

    #[test]
    fn windows_follow_the_local_clock_across_daylight_saving() {
        let (spring, autumn) = ("2027-03-13T06:00Z", "2027-11-06T04:00Z");
        for (range, from, in_utc) in [
            ("08:00-20:00", spring, "13 13:00..14 01:00, 14 12:00..15 00:00"),
            ("22:00-06:00", spring, "13 03:00..13 11:00, 14 03:00..14 10:00"),
            ("01:00-02:30", spring, "13 06:00..13 07:30, 14 06:00..14 07:00"),
            ("02:10-02:50", spring, "13 07:10..13 07:50, 15 06:10..15 06:50"),
            ("00:00-24:00", spring, "13 05:00..14 05:00, 14 05:00..15 04:00"),
            ("01:30-03:00", autumn, "06 05:30..06 07:00, 07 06:30..07 08:00"),
            ("00:30-01:30", autumn, "06 04:30..06 05:30, 07 04:30..07 05:30"),
            ("01:10-01:50", autumn, "06 05:10..06 05:50, 07 05:10..07 05:50"),
        ] {
            assert_eq!(first_two(range, "America/New_York", from), in_utc, "{range}");
        }
    }

    #[test]
    fn hours_are_written_in_one_way_and_faults_name_their_field() {
        let hours = Hours::new("8:00 - 00:00", "america/sao_paulo").unwrap();
        assert_eq!(hours.to_string(), "08:00-24:00 America/Sao_Paulo");
        for range in ["", "08:00", "8-20", "08:00-08:00", "08:00-25:00", "8:00-8:00pm"] {
            assert_eq!(Hours::new(range, "UTC").unwrap_err().field, "hours", "{range}");
        }
        for zone in ["", "BRT", "-03:00", "Etc/Unknown"] {
            assert_eq!(Hours::new("08:00-20:00", zone).unwrap_err().field, "tz", "{zone}");
        }
    }
}
