//! Phone numbers as spreadsheets hold them, with or without a country code.

use std::{borrow::Cow, fmt, str::FromStr};

use phonenumber::metadata::{DATABASE, Descriptor};
use regex::{Regex, RegexSet};
use ritmo_core::{
    Invalid,
    message::{self, LONGEST_NATIONAL, Written},
};

/// The countries that share one calling code, and what their numbers look like.
#[derive(Clone)]
pub struct Country {
    code: String,
    /// What is dialled before a national number, such as 0.
    trunk: &'static str,
    /// What else may be dialled there, such as a carrier's code in Brazil, and what it stands for.
    dialled: Option<(Regex, &'static str)>,
    kinds: Vec<&'static Descriptor>,
    /// The kinds' patterns, anchored at both ends: a descriptor's own test takes any ending.
    plan: RegexSet,
}

impl FromStr for Country {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let by_letters =
            || Some(DATABASE.by_id(name.to_ascii_uppercase().as_str())?.country_code());
        let (code, regions) = (name.parse::<u16>().ok().or_else(by_letters))
            .and_then(|code| Some((code, DATABASE.by_code(&code)?)))
            .ok_or("not a country such as BR, nor a calling code such as 55")?;
        let trunk = regions.iter().find_map(|region| region.national_prefix()).unwrap_or("");
        let main = regions.iter().find(|it| it.is_main_country_for_code()).or(regions.first());
        let dialled = main.and_then(|region| {
            let pattern = format!("(?x)^(?:{})", region.national_prefix_for_parsing()?.as_str());
            Some((Regex::new(&pattern).ok()?, region.national_prefix_transform_rule()?))
        });
        let kinds = regions.iter().map(|region| region.descriptors());
        let kinds: Vec<_> =
            kinds.flat_map(|all| [all.mobile(), all.fixed_line()]).flatten().collect();
        let whole = |kind: &&Descriptor| format!("(?x)^(?:{})$", kind.national_number().as_str());
        let plan = RegexSet::new(kinds.iter().map(whole)).map_err(|_| "has no numbering plan")?;
        Ok(Self { code: code.to_string(), trunk, dialled, kinds, plan })
    }
}

impl fmt::Debug for Country {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "+{}", self.code)
    }
}

impl Country {
    /// Its calling code.
    pub(crate) fn code(&self) -> &str {
        &self.code
    }

    /// Tries each way to read the digits, since a prefix proves nothing: 55 is Brazil's code, and
    /// also one of its area codes.
    fn complete(&self, digits: &str) -> Result<String, Invalid> {
        let after_code = digits.strip_prefix("00").unwrap_or(digits).strip_prefix(&self.code);
        let mut readings: Vec<&str> = [Some(digits), after_code]
            .into_iter()
            .flat_map(|rest| [rest, rest.and_then(|rest| rest.strip_prefix(self.trunk))])
            .flatten()
            .filter(|national| self.plan.is_match(national))
            .collect();
        readings.dedup();
        // WhatsApp knows numbers that the numbering plan does not, such as Brazil's mobiles from
        // before the ninth digit. With the country code in front, the right length is enough.
        let problem = match (&readings[..], after_code.filter(|rest| self.has_length(rest))) {
            (&[national], _) | (&[], Some(national)) => return Ok([&self.code, national].concat()),
            ([], None) => match self.as_dialled(digits) {
                Some(national) => return Ok([&*self.code, &national].concat()),
                None => "is not a number of",
            },
            _ => "can be read as two numbers of",
        };
        Err(Invalid::new("to", format!("{problem} {self:?}; begin it with + and its country code")))
    }

    /// A phone's contacts hold numbers as they are dialled: `0 41 11 99999-0001`, `011 15 2345-6789`.
    fn as_dialled<'a>(&self, digits: &'a str) -> Option<Cow<'a, str>> {
        let (pattern, rule) = self.dialled.as_ref()?;
        // With no trunk prefix, the rules would also guess a missing area code.
        let has_trunk = !self.trunk.is_empty() && digits.starts_with(self.trunk);
        pattern.captures(digits).filter(|_| has_trunk)?.iter().last()??;
        Some(pattern.replace(digits, *rule)).filter(|national| self.plan.is_match(national))
    }

    fn has_length(&self, national: &str) -> bool {
        let mut lengths = self.kinds.iter().flat_map(|kind| kind.possible_length());
        !national.starts_with('0') && lengths.any(|length| usize::from(*length) == national.len())
    }
}

/// The plain form of a recipient. Without `country`, digits that may be national are refused.
pub fn recipient(to: &str, country: Option<&Country>) -> Result<String, Invalid> {
    let to = without_cell_format(to.trim());
    match (Written::read(&to)?, country) {
        (Written::Complete(plain), _) => Ok(plain),
        (Written::Unmarked(digits), Some(country)) => country.complete(&digits),
        (Written::Unmarked(digits), None) if may_be_national(&digits, &to) => {
            let problem = "may lack its country code; begin it with + and the code, \
                           or pass --country, as in --country BR";
            Err(Invalid::new("to", problem))
        }
        (Written::Unmarked(digits), None) => message::recipient(&digits),
    }
}

/// Eleven bare digits are a whole number in the USA or Spain. With a 9 in third place they are
/// also a mobile in Brazil, where 51 and 79 are area codes and not Peru and Russia.
fn may_be_national(digits: &str, written: &str) -> bool {
    let brazilian = digits.get(2..3) == Some("9");
    digits.starts_with('0')
        || digits.len() < LONGEST_NATIONAL
        || (digits.len() == LONGEST_NATIONAL && (brazilian || digits != written))
}

/// Undoes what loses no digit: `="55…"` and `'55…`, which keep a cell as text, and the decimals,
/// thousands or exponent of a cell formatted as a number.
fn without_cell_format(cell: &str) -> Cow<'_, str> {
    let formula = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    let cell = formula.or(cell.strip_prefix('\'')).unwrap_or(cell);
    if let Some(digits) = exact_exponent(cell) {
        return digits.into();
    }
    let groups: Vec<_> = without_zero_decimals(cell).split([',', '.']).collect();
    let numeric = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
    let thousands = match &groups[..] {
        [first, rest @ ..] if first.len() <= 3 => rest.iter().all(|group| group.len() == 3),
        all => all.len() == 1,
    };
    if numeric && thousands { groups.concat().into() } else { cell.into() }
}

/// Three zeros or more may be the number's own, as in `5.511.999.999.000` and `1199999.0000`.
fn without_zero_decimals(cell: &str) -> &str {
    let before_zeros = cell.trim_end_matches('0');
    let zeros = cell.len() - before_zeros.len();
    let decimals = |mark| {
        let whole = before_zeros.strip_suffix(mark)?;
        (zeros <= 2 || (whole.len() >= 8 && !whole.contains(mark))).then_some(whole)
    };
    decimals('.').or_else(|| decimals(',')).unwrap_or(cell)
}

/// The digits of `5.511999990001E+12`, which spells out every one. `5.51199E+12` does not.
fn exact_exponent(cell: &str) -> Option<String> {
    let (mantissa, exponent) = cell.split_once(['e', 'E'])?;
    let (first, rest) = mantissa.split_once([',', '.'])?;
    (exponent.parse() == Ok(rest.len())).then(|| [first, rest].concat())
}
