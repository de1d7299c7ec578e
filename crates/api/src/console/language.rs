//! English and Brazilian Portuguese. Every text is written in both at the place where it is used,
//! so none can lack either.

/// [`Language::say`] for a text with `{placeholders}`.
macro_rules! fill {
    ($language:expr, $english:literal, $portuguese:literal $(,)?) => {
        if $language.is_portuguese() { format!($portuguese) } else { format!($english) }
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    English,
    Portuguese,
}

/// The tags of an `Accept-Language` header, the most wanted first.
pub fn wanted(header: &str) -> Vec<&str> {
    let mut tags = Vec::from_iter(header.split(',').filter_map(|entry| {
        let (tag, weight) = entry.split_once(';').unwrap_or((entry, "q=1"));
        let weight: f32 = weight.trim().strip_prefix("q=")?.parse().ok()?;
        (weight > 0.0).then_some((tag.trim(), weight))
    }));
    tags.sort_by(|one, other| other.1.total_cmp(&one.1));
    tags.into_iter().map(|(tag, _)| tag).collect()
}

impl Language {
    pub fn of(header: &str) -> Self {
        let known = |tag: &str| match tag.split('-').next()?.to_ascii_lowercase().as_str() {
            "en" => Some(Self::English),
            "pt" => Some(Self::Portuguese),
            _ => None,
        };
        wanted(header).into_iter().find_map(known).unwrap_or(Self::English)
    }

    pub fn is_portuguese(self) -> bool {
        self == Self::Portuguese
    }

    pub fn say<T>(self, english: T, portuguese: T) -> T {
        if self.is_portuguese() { portuguese } else { english }
    }

    /// `12,345`.
    pub fn number(self, number: impl Into<u64>) -> String {
        let mut digits = number.into().to_string();
        for place in (1..digits.len()).rev().skip(2).step_by(3) {
            digits.insert(place, self.say(',', '.'));
        }
        digits
    }

    /// With one decimal while that tells something.
    pub fn amount(self, amount: f64) -> String {
        let tenths = (amount * 10.0).round() as u64;
        if tenths >= 100 || tenths.is_multiple_of(10) {
            return self.number(amount.round() as u64);
        }
        format!("{}{}{}", tenths / 10, self.say('.', ','), tenths % 10)
    }

    /// Each language gives its words for one, and for any other number.
    pub fn count(self, number: u64, english: [&str; 2], portuguese: [&str; 2]) -> String {
        let words = self.say(english, portuguese)[usize::from(number != 1)];
        format!("{} {words}", self.number(number))
    }

    pub fn messages(self, number: u64) -> String {
        self.count(number, ["message", "messages"], ["mensagem", "mensagens"])
    }

    pub fn rows(self, number: u64) -> String {
        self.count(number, ["row", "rows"], ["linha", "linhas"])
    }

    pub fn accounts(self, number: u64) -> String {
        self.count(number, ["account", "accounts"], ["conta", "contas"])
    }

    pub fn duration(self, seconds: f64) -> String {
        let seconds = seconds.ceil() as u64;
        match seconds.div_ceil(60) {
            _ if seconds < 60 => format!("{seconds} s"),
            minutes @ ..60 => format!("{minutes} min"),
            minutes @ ..2880 if minutes.is_multiple_of(60) => format!("{} h", minutes / 60),
            minutes @ ..2880 => format!("{} h {} min", minutes / 60, minutes % 60),
            minutes => self.count(minutes.div_ceil(1440), ["day", "days"], ["dia", "dias"]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Language::*, *};

    #[test]
    fn the_most_wanted_language_that_it_speaks_is_taken() {
        for (header, language) in [
            ("pt-BR,pt;q=0.9,en;q=0.8", Portuguese),
            ("en-GB, pt;q=0.9", English),
            ("es, en;q=0.5, PT-pt; q=0.7", Portuguese),
            ("pt;q=0, de", English),
            (";;,q=NaN", English),
        ] {
            assert_eq!(Language::of(header), language, "{header}");
        }
    }

    #[test]
    fn figures_are_written_as_each_language_does() {
        let numbers = [0_u64, 999, 1000, 1_234_567].map(|it| Portuguese.number(it));
        assert_eq!(numbers, ["0", "999", "1.000", "1.234.567"]);
        assert_eq!([2.84, 2.96, 1234.5].map(|it| English.amount(it)), ["2.8", "3", "1,235"]);
        assert_eq!([Portuguese.amount(0.25), Portuguese.messages(1)], ["0,3", "1 mensagem"]);
        let spans = [0.2, 61.0, 3599.0, 3725.0, 200_000.0].map(|it| English.duration(it));
        assert_eq!(spans, ["1 s", "2 min", "1 h", "1 h 3 min", "3 days"]);
    }
}
