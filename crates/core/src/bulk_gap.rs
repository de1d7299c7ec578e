//! The range of the gap between an account's bulk messages.

use std::time::Duration;

use serde::Deserialize;

/// Written `30s..60s` or `45s`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct BulkGap {
    pub least: Duration,
    pub most: Duration,
}

impl TryFrom<String> for BulkGap {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (least, most) = text.split_once("..").unwrap_or((&text, &text));
        match [least, most].map(|end| humantime::parse_duration(end.trim())) {
            [Ok(least), Ok(most)] if least <= most && most <= Duration::from_secs(86_400) => {
                Ok(Self { least, most })
            }
            _ => Err("a gap is a rising range of at most a day, such as 30s..60s"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bulk_gap_is_a_rising_range_or_one_duration() {
        let read = |text: &str| {
            BulkGap::try_from(text.to_owned()).map(|gap| (gap.least.as_secs(), gap.most.as_secs()))
        };
        assert_eq!((read("30s .. 1m"), read("45s")), (Ok((30, 60)), Ok((45, 45))));
        for text in ["60s..30s", "30..60", "1s..2d", ""] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
