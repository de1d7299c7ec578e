//! Shows a value of an `.xlsx` or `.xls` file in its cell's number format.

use calamine::DataRef;
use jiff::{
    SignedDuration,
    civil::{DateTime, date},
};
use ssfmt::{
    DateSystem, FormatOptions, NumberFormat,
    ast::{DatePart, FormatPart},
};

use super::{
    Locale, Shown,
    locale::{BRAZIL, USA},
};
use crate::{Options, ROW_BYTES};

/// A spreadsheet keeps 15 digits of a number.
const INEXACT_FROM: f64 = 1e15;
const LONGEST_CODE: usize = 255;
const DAY_SECONDS: f64 = 86_400.0;

const UNKNOWN_FORMAT: &str = "has a number format that Ritmo cannot show; give it a plainer one";
const NEEDS_LOCALE: &str = "looks different from one country to another; \
     say how it is seen with --locale, as in --locale pt-BR";

/// The number format of some cells.
pub struct Format {
    /// One look if the locale is known. Otherwise two, of locales that agree on nothing that a locale
    /// decides; and none if the format cannot be shown.
    looks: Vec<Look>,
    /// What it makes of a text, if it says.
    for_text: Option<Vec<FormatPart>>,
    epoch: DateTime,
}

struct Look {
    /// `None` for General.
    code: Option<NumberFormat>,
    options: FormatOptions,
    locale: Locale,
}

/// A whole number keeps all its digits, where a narrow column or an exponent would hide some.
pub fn whole_number(value: f64) -> Option<Shown> {
    if value.abs() >= INEXACT_FROM {
        let problem = "has more than 15 digits, so the spreadsheet has dropped the last ones; \
                       format the column as text and enter it again";
        return Some(Shown::refused(format!("{value:E}"), problem));
    }
    (value.fract() == 0.0).then(|| Shown::text((value as i64).to_string()))
}

/// Whether a number that is shown with an exponent is a phone's with all its digits. One that went
/// through a CSV file as `5.51199E+12` ends in zeros.
pub fn has_every_digit(value: f64) -> bool {
    value >= 1e9 && value.fract() == 0.0 && value % 10_000.0 != 0.0
}

/// The locale that a code names, as in `[$R$-416]` and `[$-pt-BR]`.
fn named_locale(code: &str) -> Option<&str> {
    Some(code.split_once("[$")?.1.split_once(']')?.0.split_once('-')?.1)
}

impl Look {
    fn new(id: u32, code: &str, locale: Locale, is_1904: bool) -> Option<Self> {
        let system = named_locale(code).unwrap_or_default().to_ascii_lowercase();
        let code = match (id, system.as_str()) {
            (14, _) => locale.short_date.to_owned(),
            (15..=17, _) if locale.tag == BRAZIL.tag => {
                ["dd/mmm/yy", "dd/mmm", "mmm/yy"][id as usize - 15].into()
            }
            (22, _) => format!("{} hh:mm", locale.short_date),
            (_, "f800" | "x-sysdate") => locale.long_date().into(),
            (_, "f400" | "x-systime") => locale.long_time().into(),
            _ => code.into(),
        };
        // A colour or a locale may come before it.
        let bare = code.rsplit_once(']').filter(|_| !code.contains(';')).map_or(&*code, |it| it.1);
        let code = if bare.eq_ignore_ascii_case("general") { None } else { Some(parse(&code)?) };
        // A format for texts alone leaves a number as it is.
        let code =
            code.filter(|it| !matches!(it.sections(), [only] if only.has_text_placeholder()));
        // In a date, a comma or a dot stands for itself.
        let marks = if code.as_ref().is_some_and(|it| it.is_date_format()) { USA } else { locale };
        let options = FormatOptions {
            date_system: if is_1904 { DateSystem::Date1904 } else { DateSystem::Date1900 },
            locale: ssfmt::Locale {
                decimal_separator: marks.decimal,
                thousands_separator: marks.thousands,
                month_names_short: locale.language.short_months,
                month_names_full: locale.language.months,
                day_names_short: locale.language.short_days,
                day_names_full: locale.language.days,
                ..ssfmt::Locale::en_us()
            },
        };
        Some(Self { code, options, locale })
    }

    fn show(&self, value: f64) -> Option<String> {
        let Some(code) = &self.code else {
            let general = ssfmt::format_default(value, "General").ok()?;
            return Some(general.replace('.', self.locale.decimal.encode_utf8(&mut [0; 4])));
        };
        let show = |value| Some(code.try_format(value, &self.options).ok()?.trim().to_owned());
        if code.is_date_format() {
            let has = |is: fn(&DatePart) -> bool| {
                has_part(Some(code), |part| matches!(part, FormatPart::DatePart(it) if is(it)))
            };
            // The library rounds 23:59:59.9 to midnight, but not to the next day.
            let in_seconds = has(is_of_clock) && !has(|it| matches!(it, DatePart::SubSecond(_)));
            let value =
                if in_seconds { (value * DAY_SECONDS).round() / DAY_SECONDS } else { value };
            // Day 0 is what a formula makes of an empty cell. One before that shows as ####.
            let is_day = value >= 1.0 || !has(|it| !is_of_clock(it));
            return show(value).filter(|text| is_day && !text.is_empty());
        }
        // A spreadsheet rounds the decimal 1.005 up, although the nearest float is below it. It also
        // rounds a whole number that it shows in thousands, which the library would cut.
        let above = value * (1.0 + 2.0 * f64::EPSILON);
        let mut conditions = code.sections().iter().filter_map(|section| section.condition);
        let is_rounded = (value.fract() != 0.0 || is_scaled(code))
            && conditions.all(|it| it.evaluate(above) == it.evaluate(value));
        let text = show(if is_rounded { above } else { value })?;
        // It gives no sign to what rounds to zero.
        let is_zero = |unsigned: &&str| show(0.0).as_deref() == Some(unsigned);
        Some(text.strip_prefix('-').filter(is_zero).unwrap_or(&text).into())
    }
}

/// Refuses what the library shows otherwise than a spreadsheet: fractions, and General among other parts.
fn parse(code: &str) -> Option<NumberFormat> {
    let mut sections = NumberFormat::parse(code).ok()?.sections().to_vec();
    // An empty section shows nothing, and the library would take it for General.
    for section in sections.iter_mut().filter(|section| section.parts.is_empty()) {
        section.parts.push(FormatPart::Literal(String::new()));
    }
    let format = NumberFormat::from_sections(sections);
    // No spreadsheet shows less than a millisecond.
    let is_refused = has_part(Some(&format), |part| {
        matches!(part, FormatPart::Fraction { .. } | FormatPart::DatePart(DatePart::SubSecond(4..)))
    });
    (!is_refused && !code.to_ascii_lowercase().contains("general")).then_some(format)
}

/// Whether a comma after the last digit divides by a thousand, as in `#,##0,"k"`.
fn is_scaled(code: &NumberFormat) -> bool {
    use FormatPart::{Digit, ThousandsSeparator};
    code.sections().iter().any(|section| {
        let last = section.parts.iter().rfind(|it| matches!(it, Digit(_) | ThousandsSeparator));
        matches!(last, Some(ThousandsSeparator))
    })
}

/// The last section, if it has an `@`, as `"Sr. "@` does, or is a fourth one that hides texts.
fn text_section(code: &str) -> Option<Vec<FormatPart>> {
    let format = NumberFormat::parse(code).ok()?;
    let last = format.sections().last()?;
    let is_fourth = format.sections().len() == 4 && !code.to_ascii_lowercase().contains("general");
    (is_fourth || last.has_text_placeholder()).then(|| last.parts.clone())
}

fn is_of_clock(part: &DatePart) -> bool {
    use DatePart::{Hour, Hour2, Minute, Minute2, Second, Second2, SubSecond};
    matches!(part, Hour | Hour2 | Minute | Minute2 | Second | Second2 | SubSecond(_))
}

fn has_part(code: Option<&NumberFormat>, is: impl Fn(&FormatPart) -> bool) -> bool {
    code.is_some_and(|code| code.sections().iter().flat_map(|it| &it.parts).any(is))
}

impl Format {
    /// `code` is `None` for a format that the file does not spell out and no standard names.
    pub fn new(id: u32, code: Option<&str>, is_1904: bool, options: &Options) -> Self {
        let epoch = if is_1904 { date(1904, 1, 1) } else { date(1899, 12, 30) }.into();
        let code = code.filter(|code| code.len() <= LONGEST_CODE);
        let looks = code.and_then(|code| {
            let locales = Self::locale(code, options).map_or(vec![USA, BRAZIL], |it| vec![it]);
            locales.into_iter().map(|locale| Look::new(id, code, locale, is_1904)).collect()
        });
        Self { looks: looks.unwrap_or_default(), for_text: code.and_then(text_section), epoch }
    }

    /// A date that names its language is shown in it everywhere. A currency's country is the
    /// last hint, since a Brazilian sees dollars as `$1.234,50`.
    fn locale(code: &str, options: &Options) -> Option<Locale> {
        let name = named_locale(code).filter(|name| !name.starts_with(['f', 'F', 'x']));
        if let Some(name) = name
            && NumberFormat::parse(code).is_ok_and(|code| code.is_date_format())
        {
            return Locale::named(name);
        }
        let in_reais = code.replace(['"', '\\'], "").contains("R$").then_some(BRAZIL);
        let by_country = || Locale::of_calling_code(options.country.as_ref()?.code());
        options.locale.or(in_reais).or_else(by_country).or(name.and_then(Locale::named))
    }

    pub fn show(&self, value: DataRef) -> Shown {
        match value {
            DataRef::Empty => Shown::default(),
            DataRef::String(text) => self.text(&text),
            DataRef::SharedString(text) => self.text(text),
            DataRef::Int(number) => self.number(number as f64),
            DataRef::Float(number) => self.number(number),
            DataRef::DateTime(time) => self.number(time.as_f64()),
            DataRef::DateTimeIso(text) => match text.trim_end_matches('Z').parse::<DateTime>() {
                Ok(time) => {
                    self.number(time.duration_since(self.epoch).as_secs_f64() / DAY_SECONDS)
                }
                Err(_) => Shown::refused(text, UNKNOWN_FORMAT),
            },
            DataRef::DurationIso(text) => Shown::refused(text, UNKNOWN_FORMAT),
            DataRef::Bool(truth) => self
                .agree(truth, |look| Some(look.locale.language.truth[usize::from(truth)].into())),
            DataRef::Error(error) => Shown::error(error.to_string()),
        }
    }

    fn text(&self, text: &str) -> Shown {
        let Some(parts) = self.for_text.as_ref().filter(|_| !text.is_empty()) else {
            return Shown::text(text);
        };
        let mut shown = String::new();
        for part in parts {
            match part {
                FormatPart::TextPlaceholder if shown.len() <= ROW_BYTES => shown += text,
                FormatPart::Literal(it) | FormatPart::EscapedLiteral(it) => shown += it,
                _ => {}
            }
        }
        Shown::text(shown)
    }

    fn number(&self, value: f64) -> Shown {
        let code = self.looks.first().map(|look| look.code.as_ref());
        let has_exponent =
            has_part(code.flatten(), |part| matches!(part, FormatPart::Scientific { .. }));
        let is_plain = matches!(code, Some(None)) || (has_exponent && has_every_digit(value));
        if let Some(whole) = whole_number(value).filter(|it| is_plain || it.note.is_some()) {
            return whole;
        }
        if has_exponent {
            let problem = "is in scientific notation, which hides digits and may have lost some; \
                           format the column as text and enter it again";
            return Shown::refused(format!("{value:E}"), problem);
        }
        let mut shown = self.agree(value, |look| look.show(value).filter(|_| value.is_finite()));
        if code.flatten().is_some_and(NumberFormat::is_date_format) && shown.note.is_none() {
            let since = SignedDuration::from_secs((value * DAY_SECONDS).round() as i64);
            shown = Shown::date(shown.text, self.epoch.checked_add(since).ok());
        }
        shown
    }

    /// What every look shows, if that is the same.
    fn agree(&self, value: impl ToString, show: impl Fn(&Look) -> Option<String>) -> Shown {
        let mut texts = self.looks.iter().map(show);
        match texts.next().flatten() {
            None => Shown::refused(value.to_string(), UNKNOWN_FORMAT),
            Some(text) if texts.all(|other| other.as_ref() == Some(&text)) => Shown::text(text),
            Some(text) => Shown::refused(text, NEEDS_LOCALE),
        }
    }
}
