//! From the cells of one row to a message.

use jiff::{civil::DateTime, tz::TimeZone};
use prost_types::Timestamp;
use ritmo_core::Invalid;
use ritmo_proto::{Message, Priority};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::{
    Fault, Options, Template,
    cells::{Cells, FORMULA_ERROR, Note},
    header::{Columns, Name},
    numbers,
};

/// What a broken formula leaves in its cell, in English and in Portuguese.
const FORMULA_ERRORS: [&str; 13] = [
    "#N/A", "#N/D", "#NAME?", "#NOME?", "#VALUE!", "#VALOR!", "#REF!", "#DIV/0!", "#NUM!", "#NÚM!",
    "#NULL!", "#NULO!", "#ERROR!",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    To,
    Text,
    MediaUrl,
    Priority,
    Key,
    NotBefore,
    ExpiresAt,
    ExtraJson,
}

impl Field {
    pub const ALL: [Self; 8] = [
        Self::To,
        Self::Text,
        Self::MediaUrl,
        Self::Priority,
        Self::Key,
        Self::NotBefore,
        Self::ExpiresAt,
        Self::ExtraJson,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::To => "to",
            Self::Text => "text",
            Self::MediaUrl => "media_url",
            Self::Priority => "priority",
            Self::Key => "key",
            Self::NotBefore => "not_before",
            Self::ExpiresAt => "expires_at",
            Self::ExtraJson => "extra_json",
        }
    }

    pub fn fault(self, problem: &str) -> Invalid {
        Invalid::new(self.name(), problem)
    }
}

/// One row, with the meaning of its columns.
pub struct Fields<'a> {
    pub columns: &'a Columns,
    pub row: &'a Cells,
    pub options: &'a Options,
}

impl Fields<'_> {
    pub fn recipient(&self) -> Result<String, Fault> {
        let column = self.columns.recipient(&self.row.values);
        // It may be one person's record that takes two rows, or two messages for them.
        if column.is_some_and(|column| self.row.merged.contains(&column)) {
            let problem = "is merged with the cell above; give each message's row its own number";
            return Err(self.row.fault(column, Field::To.fault(problem)));
        }
        let cell = self.field(Field::To, column)?;
        // Google's export joins a contact's numbers of one kind.
        let first = cell.split(":::").next().unwrap_or(cell);
        let to = numbers::recipient(first, self.options.country.as_ref());
        to.map_err(|cause| self.row.fault(column, cause))
    }

    /// The message as the row gives it, before the defaults that are no part of its key.
    pub fn message(&self) -> Result<Message, Fault> {
        let take = |field| self.field(field, self.columns.of(field));
        let when = |field| self.time(field, self.columns.of(field));
        let given = Some(take(Field::MediaUrl)?).filter(|url| !url.is_empty());
        Ok(Message {
            to: self.recipient()?,
            text: tidy_text(self.text()?),
            media_url: given.or(self.options.media_url.as_deref()).unwrap_or_default().into(),
            priority: self.parse(Field::Priority, priority)?.unwrap_or_default().into(),
            key: take(Field::Key)?.into(),
            not_before: when(Field::NotBefore)?,
            expires_at: when(Field::ExpiresAt)?,
            extra_json: tidy_json(take(Field::ExtraJson)?.into()),
        })
    }

    fn text(&self) -> Result<String, Fault> {
        let own;
        let template = match &self.options.text {
            Some(template) => template,
            None => {
                let text = self.field(Field::Text, self.columns.of(Field::Text))?;
                if !text.contains('{') {
                    return Ok(text.into());
                }
                own = Template::of_cell(text, |name| self.columns.has(name));
                &own
            }
        };
        let text = template.fill(|name| self.placeholder(name))?;
        Ok(text.trim().into())
    }

    fn placeholder(&self, name: &Name) -> Result<&str, Fault> {
        let column = self.columns.named(name).map_err(|cause| self.row.fault(None, cause))?;
        let heading = self.columns.headings[column].trim();
        let problem = match self.cell(heading, column)? {
            "" => "is empty, and the text needs it",
            value if Template::names_any(value, |name| self.columns.has(name)) => {
                "holds the name of a column in braces, and is itself put into the text"
            }
            value => return Ok(value),
        };
        Err(self.row.fault(Some(column), Invalid::new(heading, problem)))
    }

    fn field(&self, field: Field, column: Option<usize>) -> Result<&str, Fault> {
        column.map_or(Ok(""), |column| self.cell(field.name(), column))
    }

    fn cell(&self, name: &str, column: usize) -> Result<&str, Fault> {
        let cell = self.row.values.get(column).map_or("", String::as_str);
        let value = cell.trim_matches(|c: char| c.is_whitespace() || c == '\0');
        let problem = match self.row.note(column) {
            Some(Note::Unshown(problem)) => problem,
            _ if value.contains(char::REPLACEMENT_CHARACTER) => {
                "has a character that was lost between encodings; retype it"
            }
            _ if is_garbled(value) => {
                "has garbled accents, such as Ã£ for ã; the file was opened in the wrong encoding, \
                 or joins two"
            }
            _ if FORMULA_ERRORS.contains(&value) => FORMULA_ERROR,
            _ => return Ok(value),
        };
        Err(self.row.fault(Some(column), Invalid::new(name, problem)))
    }

    fn parse<T>(
        &self,
        field: Field,
        parse: impl Fn(&str) -> Result<T, &'static str>,
    ) -> Result<Option<T>, Fault> {
        let column = self.columns.of(field);
        let cell = Some(self.field(field, column)?).filter(|cell| !cell.is_empty());
        cell.map(parse).transpose().map_err(|problem| self.row.fault(column, field.fault(problem)))
    }

    fn time(&self, field: Field, column: Option<usize>) -> Result<Option<Timestamp>, Fault> {
        let stored = match column.and_then(|column| self.row.note(column)) {
            Some(Note::Time(time)) => Some(time.to_string()),
            _ => None,
        };
        let zone = self.options.zone.as_ref();
        let no_zone = "has no time zone; write it as 2027-03-04T09:00-03:00, or pass --tz";
        self.parse(field, |cell| read_time(stored.as_deref().unwrap_or(cell), zone, no_zone))
    }
}

/// Whether it holds UTF-8 that was read as Windows-1252, as Excel does when there is no mark.
///
/// Sound text can be valid UTF-8 by chance: `É…` has the bytes of `Ʌ`, and `Ã”` those of `Ô`. So
/// what counts is the character that the bytes would have meant.
fn is_garbled(text: &str) -> bool {
    if text.is_ascii() {
        return false;
    }
    let bytes = encoding_rs::WINDOWS_1252.encode(text).0;
    let (mut before, mut run) = (' ', 0);
    String::from_utf8_lossy(&bytes).chars().any(|meant| {
        let sound = meant.is_ascii() || meant == char::REPLACEMENT_CHARACTER;
        run = if sound { 0 } else { run + 1 };
        // A sound accented letter, such as the Ç of MAÇÃ, is no UTF-8 and has been replaced.
        let after_capital = before.is_ascii_uppercase() || before == char::REPLACEMENT_CHARACTER;
        before = meant;
        match meant {
            _ if sound => false,
            // Ã ends a word, before one of … ” ’ » – — ™ ® or a no-break space.
            'Å' => false,
            'Ô' | 'Ò' | 'û' | 'Ö' | '×' | 'Ù' | 'î' | 'à' => !after_capital,
            // Latin-1, punctuation, symbols and emoji, which show as Â, Ã, â or ð and then signs.
            '\u{80}'..='\u{ff}' | '\u{2000}'..='\u{2fff}' | '\u{1f000}'..='\u{1ffff}' => true,
            // A word of another script.
            _ => run >= 3,
        }
    })
}

/// Line ends and accents depend on the system that saved the file, and must not change a row's key.
fn tidy_text(mut text: String) -> String {
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    if text.is_ascii() || is_nfc(&text) { text } else { text.nfc().collect() }
}

/// Nor must spacing and escapes. What is not JSON is left for the message's own check.
fn tidy_json(json: String) -> String {
    if json.is_empty() {
        return json;
    }
    serde_json::from_str::<serde_json::Value>(&json).map_or(json, |value| value.to_string())
}

/// Reads a priority in any letter case.
pub fn priority(word: &str) -> Result<Priority, &'static str> {
    Priority::from_word(word).ok_or("must be urgent, normal or bulk")
}

/// Reads an ISO 8601 time that has a zone.
pub fn time(text: &str) -> Result<Timestamp, &'static str> {
    read_time(text, None, "has no time zone; write it as 2027-03-04T09:00-03:00")
}

fn read_time(
    text: &str,
    zone: Option<&TimeZone>,
    no_zone: &'static str,
) -> Result<Timestamp, &'static str> {
    let stamp =
        |at: jiff::Timestamp| Timestamp { seconds: at.as_second(), nanos: at.subsec_nanosecond() };
    match (text.parse().map(stamp), text.parse::<DateTime>(), zone) {
        (Ok(time), ..) => Ok(time),
        (_, Ok(local), Some(zone)) => {
            let time = zone.to_ambiguous_timestamp(local).unambiguous();
            time.map(stamp).map_err(|_| "is skipped or comes twice, as the clocks change then")
        }
        (_, Ok(_), None) => Err(no_zone),
        _ if text.contains('/') => Err("is ambiguous, as day and month may come in either order; \
             write it as 2027-03-04T09:00-03:00"),
        _ => Err("is not a time such as 2027-03-04T09:00-03:00"),
    }
}
