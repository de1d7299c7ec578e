//! Recipients as people write them, and their plain form.

use super::numbering;
use crate::Invalid;

/// Digits in the longest national numbers in wide use, such as Brazil's mobiles.
pub const LONGEST_NATIONAL: usize = 11;
/// Digits in a number with its country code, by E.164.
const DIGITS: std::ops::RangeInclusive<usize> = 7..=15;
/// Bytes in a recipient as written, with all its punctuation.
const WRITTEN_BYTES: usize = 256;
/// WhatsApp's addresses that are made of digits and are no phone number.
const ID_SUFFIXES: [&str; 3] = ["@lid", "@newsletter", "@broadcast"];

/// The kinds of plain form.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recipient<'a> {
    /// Digits, with the country code.
    Number(&'a str),
    /// `group:` and this id.
    Group(&'a str),
    /// Sent as it is: what follows `id:`, or digits with a suffix such as `@lid`.
    Id(&'a str),
}

impl<'a> Recipient<'a> {
    pub fn of(plain: &'a str) -> Self {
        match plain.split_once(':') {
            Some(("group", id)) => Self::Group(id),
            Some((_, id)) => Self::Id(id),
            None if plain.contains('@') => Self::Id(plain),
            None => Self::Number(plain),
        }
    }
}

/// A recipient without its punctuation.
#[derive(Clone, PartialEq, Eq)]
pub enum Written {
    /// The plain form of a group, an id, or a number whose `+` or suffix shows a country code.
    Complete(String),
    /// Digits that may or may not begin with a country code.
    Unmarked(String),
}

/// The plain form of a recipient: see [`Recipient`].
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
        if let Some(id) = other_id(to.trim_matches(is_blank)) {
            return id.map(Self::Complete);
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
        if let Some(id) = ID_SUFFIXES.iter().find_map(|suffix| to.strip_suffix(suffix)) {
            let unfit = fault("is not a WhatsApp id, which has only digits before its @");
            return is_numeric(id).then(|| Self::Complete(to.clone())).ok_or(unfit);
        }
        let number = to.strip_suffix("@s.whatsapp.net").or(to.strip_suffix("@c.us"));
        let number = number.unwrap_or(&to);
        if has_decimals(number) {
            return Err(fault("is written with decimals"));
        }
        match number.trim_start_matches('(').strip_prefix('+') {
            // The zero of `+39 (0)6 …` belongs to the number, and that of `+34 (0)6…` does not.
            Some(rest) => international(digits(rest)?)
                .or_else(|_| international(digits(&rest.replacen("(0)", "", 1))?))
                .map(Self::Complete),
            None if number.len() < to.len() => international(digits(number)?).map(Self::Complete),
            None => digits(number).map(Self::Unmarked),
        }
    }
}

/// What follows `id:`, and the two forms of a Telegram chat that no number has: `-100…` and `@name`.
fn other_id(to: &str) -> Option<Result<String, Invalid>> {
    let id = match to.split_at_checked(3) {
        Some((mark, id)) if mark.eq_ignore_ascii_case("id:") => id.trim_start_matches(is_blank),
        _ if to.strip_prefix('-').is_some_and(is_numeric) => to,
        _ if to.starts_with('@') && !to.contains('.') && !ID_SUFFIXES.contains(&to) => to,
        _ => return None,
    };
    let is_fit = (1..=WRITTEN_BYTES / 2).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_graphic());
    let unfit = || fault("is not an id, which is one word of up to 128 ASCII characters");
    Some(is_fit.then(|| ["id:", id].concat()).ok_or_else(unfit))
}

fn is_numeric(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit())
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
    if is_numeric(&digits) {
        return Ok(digits);
    }
    let scientific = number.contains('e') && number.replace(',', ".").parse::<f64>().is_ok();
    Err(fault(if scientific {
        "is in scientific notation, so a spreadsheet has dropped its last digits; \
         format the column as text and enter the number again"
    } else {
        "is neither one phone number nor a group; write any other id as id:ID"
    }))
}

fn international(digits: String) -> Result<String, Invalid> {
    if digits.starts_with('0') {
        return Err(fault("begins with 0, and no country code does"));
    }
    let plain = numbering::check(&of_fit_length(digits)?)
        .map_err(|problem| fault(&format!("{problem}; write an id that is no number as id:ID")))?;
    // It may have lost a trunk prefix.
    of_fit_length(plain)
}

fn of_fit_length(digits: String) -> Result<String, Invalid> {
    let unfit = || fault("must have 7 to 15 digits, with the country code");
    DIGITS.contains(&digits.len()).then_some(digits).ok_or_else(unfit)
}

/// Older groups' ids are two numbers joined by a hyphen.
fn group(id: &str) -> Result<String, Invalid> {
    if id.len() > 64 || !id.splitn(2, '-').all(is_numeric) {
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
            ("+44 0161 496 0000", "441614960000"),
            ("+55 (011) 99999-0001", "5511999990001"),
            ("55011999990001", "5511999990001"),
            ("+49 030 123456", "4930123456"),
            ("+7 8 912 345-67-89", "79123456789"),
            ("+36 06 20 123 4567", "36201234567"),
            ("+39 06 0000 0001", "390600000001"),
            ("+39 (0)6 0000 0001", "390600000001"),
            ("+34 (0)612 345 678", "34612345678"),
            ("+225 07 12 34 56 78", "2250712345678"),
            // Ranges that no table has yet, and forms that only WhatsApp still has.
            ("+55 20 89999-0001", "5520899990001"),
            ("+1 099 555 2671", "10995552671"),
            ("+55 31 8888-0001", "553188880001"),
            ("+52 1 55 1234 5678", "5215512345678"),
            ("22507123456@c.us", "22507123456"),
            ("100000000000001@LID", "100000000000001@lid"),
            ("120363000000000001@newsletter", "120363000000000001@newsletter"),
            (" ID: US.13491208655302741918", "id:US.13491208655302741918"),
            ("-1001234567890", "id:-1001234567890"),
            ("@Clinic_News", "id:@Clinic_News"),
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
            ("+43 0 8743", "7 to 15"),
            ("120363279776130958", "7 to 15"),
            ("5511999999999 / 5511888888888", "neither"),
            ("+55 99999-0001", "not a number of +55"),
            ("+55 11 99999-00011", "not a number of +55"),
            ("+55 55 11 99999-0001", "not a number of +55"),
            ("+1 415 555 267", "not a number of +1"),
            ("+44 00161 496 0000", "not a number of +44"),
            ("+999 123 456 789", "no country's code"),
            ("100000000000001", "id:ID"),
            ("maria@lid", "only digits"),
            ("@lid", "only digits"),
            ("id:", "one word"),
            ("id:a b", "one word"),
            ("group:", "group's id"),
            ("friends@g.us", "group's id"),
        ] {
            let problem = recipient(written).unwrap_err().problem;
            assert!(problem.contains(cause), "{written}: {problem}");
        }
    }
}
