//! Recipients as people write them, and their plain form.

use crate::Invalid;

/// Digits in the longest national numbers in wide use, such as Brazil's mobiles.
pub const LONGEST_NATIONAL: usize = 11;
/// Digits in a number with its country code, by E.164.
const DIGITS: std::ops::RangeInclusive<usize> = 7..=15;
/// Bytes in a recipient as written, with all its punctuation.
const WRITTEN_BYTES: usize = 128;

/// A recipient without its punctuation.
#[derive(Clone, PartialEq, Eq)]
pub enum Written {
    /// The plain form of a group, or of a number whose `+` or suffix shows a country code.
    Complete(String),
    /// Digits that may or may not begin with a country code.
    Unmarked(String),
}

/// The plain form of a recipient: digits with the country code, or `group:` and the group's id.
pub fn recipient(to: &str) -> Result<String, Invalid> {
    match Written::read(to)? {
        Written::Complete(plain) => Ok(plain),
        // `79 99999-9999` is a number in Sergipe, but its digits alone would reach Russia.
        Written::Unmarked(digits) if digits.len() <= LONGEST_NATIONAL && digits != to.trim() => {
            Err(fault("looks like a national number; begin with + and the country code"))
        }
        Written::Unmarked(digits) => international(digits),
    }
}

impl Written {
    pub fn read(to: &str) -> Result<Self, Invalid> {
        if to.len() > WRITTEN_BYTES {
            return Err(fault("is too long for a number or a group"));
        }
        let mut to = to.to_ascii_lowercase();
        to.retain(|c| !is_blank(c));
        if to.is_empty() {
            return Err(fault("is empty"));
        }
        let id = to.strip_prefix("group:").unwrap_or(&to);
        let id = id.strip_suffix("@g.us").unwrap_or(id);
        if id.len() < to.len() {
            return group(id).map(Self::Complete);
        }
        let number = to.strip_suffix("@s.whatsapp.net").or(to.strip_suffix("@c.us"));
        let number = number.unwrap_or(&to);
        if has_decimals(number) {
            return Err(fault("is written with decimals"));
        }
        match number.trim_start_matches('(').strip_prefix('+') {
            // In `+44 (0)20 …` the zero is for callers at home.
            Some(rest) => international(digits(&rest.replacen("(0)", "", 1))?).map(Self::Complete),
            None if number.len() < to.len() => international(digits(number)?).map(Self::Complete),
            None => digits(number).map(Self::Unmarked),
        }
    }
}

/// Spaces, and the invisible marks that come with a number copied from WhatsApp.
fn is_blank(c: char) -> bool {
    c.is_whitespace()
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
}

/// A dot is also punctuation, as in `+55 11 99999.0000`, but not after a whole number.
fn has_decimals(number: &str) -> bool {
    let Some((whole, fraction)) = number.split_once('.') else { return false };
    let after_whole = whole.matches(|c: char| c.is_ascii_digit()).count() >= 10;
    let zeros = fraction.bytes().all(|byte| byte == b'0');
    let short = fraction.len() <= 3 && fraction.bytes().all(|byte| byte.is_ascii_digit());
    matches!(fraction, "0" | "00") || (after_whole && (zeros || short))
}

fn digits(number: &str) -> Result<String, Invalid> {
    let mut digits = number.to_owned();
    digits.retain(|c| !matches!(c, '(' | ')' | '.' | '-' | '\u{2010}'..='\u{2015}' | '\u{2212}'));
    if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(digits);
    }
    let scientific = number.contains('e') && number.replace(',', ".").parse::<f64>().is_ok();
    Err(fault(if scientific {
        "is in scientific notation, so a spreadsheet has dropped its last digits; \
         format the column as text and enter the number again"
    } else {
        "is neither one phone number nor a group"
    }))
}

fn international(digits: String) -> Result<String, Invalid> {
    if digits.starts_with('0') {
        return Err(fault("begins with 0, and no country code does"));
    }
    if !DIGITS.contains(&digits.len()) {
        return Err(fault("must have 7 to 15 digits, with the country code"));
    }
    Ok(digits)
}

/// Older groups' ids are two numbers joined by a hyphen.
fn group(id: &str) -> Result<String, Invalid> {
    let numeric = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if id.len() > 64 || !id.splitn(2, '-').all(numeric) {
        return Err(fault("is not a group's id, which is made of digits"));
    }
    Ok(["group:", id].concat())
}

fn fault(problem: &str) -> Invalid {
    Invalid::new("to", problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_plain_form_which_is_stable() {
        for (written, plain) in [
            ("+55 (11) 99999-9999", "5511999999999"),
            ("(+55) 11 99999.9999", "5511999999999"),
            ("+55 11 99999.0000", "5511999990000"),
            ("55 11 99999-9999", "5511999999999"),
            ("\u{202a}+55\u{a0}11 99999\u{2011}9999\u{202c}", "5511999999999"),
            ("5511999999999@s.whatsapp.net", "5511999999999"),
            ("+44 (0)7911 123456", "447911123456"),
            ("+1 415 555 2671", "14155552671"),
            ("120363279776130958@g.us", "group:120363279776130958"),
            ("Group:5511999999999-1612345678", "group:5511999999999-1612345678"),
        ] {
            assert_eq!(recipient(written).as_deref(), Ok(plain), "{written}");
            assert_eq!(recipient(plain).as_deref(), Ok(plain));
        }
    }

    #[test]
    fn what_is_damaged_or_national_is_refused_with_its_cause() {
        for (written, cause) in [
            (" ", "empty"),
            ("5,51199E+12", "scientific"),
            ("5.51199e12", "scientific"),
            ("5511999999999.0", "decimals"),
            ("+5511999999999.0", "decimals"),
            ("5511999999999.0@c.us", "decimals"),
            ("+551133334444.000", "decimals"),
            ("5511999999999.5", "decimals"),
            ("(79) 99999-9999", "national"),
            ("011999999999", "begins with 0"),
            ("+55 11", "7 to 15"),
            ("120363279776130958", "7 to 15"),
            ("5511999999999 / 5511888888888", "neither"),
            ("group:", "group's id"),
            ("friends@g.us", "group's id"),
        ] {
            let problem = recipient(written).unwrap_err().problem;
            assert!(problem.contains(cause), "{written}: {problem}");
        }
    }
}
