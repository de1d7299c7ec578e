//! From the cells of one row to a message.

use std::mem;

use prost_types::Timestamp;
use ritmo_core::Invalid;
use ritmo_proto::{Message, Priority};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::{Country, header::Columns, numbers};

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

/// What a row gives for each field.
pub struct Fields([String; Field::ALL.len()]);

impl Fields {
    pub fn new(columns: &Columns, cells: Vec<String>) -> Self {
        let mut fields = Self(Default::default());
        for (field, cell) in columns.0.iter().zip(cells) {
            if let Some(field) = field {
                fields.0[*field as usize] = cell;
            }
        }
        fields
    }

    /// The message as the row alone gives it, before any default.
    pub fn message(mut self, country: Option<&Country>) -> Result<Message, Invalid> {
        Ok(Message {
            to: numbers::recipient(&self.take(Field::To)?, country)?,
            text: tidy_text(self.take(Field::Text)?),
            media_url: self.take(Field::MediaUrl)?,
            priority: self.parse(Field::Priority, priority)?.unwrap_or_default().into(),
            key: self.take(Field::Key)?,
            not_before: self.parse(Field::NotBefore, time)?,
            expires_at: self.parse(Field::ExpiresAt, time)?,
            extra_json: tidy_json(self.take(Field::ExtraJson)?),
        })
    }

    fn take(&mut self, field: Field) -> Result<String, Invalid> {
        let cell = mem::take(&mut self.0[field as usize]);
        let value = cell.trim_matches(|c: char| c.is_whitespace() || c == '\0');
        if value.contains(char::REPLACEMENT_CHARACTER) {
            return Err(field.fault("has a character that was lost between encodings; retype it"));
        }
        if is_garbled(value) {
            return Err(field.fault(
                "has garbled accents, such as Ã£ for ã; the file was opened in the wrong encoding, \
                 or joins two",
            ));
        }
        if FORMULA_ERRORS.contains(&value) {
            return Err(field.fault("holds the error of a spreadsheet's formula"));
        }
        Ok(if value.len() == cell.len() { cell } else { value.to_owned() })
    }

    fn parse<T>(
        &mut self,
        field: Field,
        parse: fn(&str) -> Result<T, &'static str>,
    ) -> Result<Option<T>, Invalid> {
        let cell = Some(self.take(field)?).filter(|cell| !cell.is_empty());
        cell.map(|cell| parse(&cell).map_err(|problem| field.fault(problem))).transpose()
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
    match text.parse::<jiff::Timestamp>() {
        Ok(time) => Ok(Timestamp { seconds: time.as_second(), nanos: time.subsec_nanosecond() }),
        Err(_) if text.parse::<jiff::civil::DateTime>().is_ok() => {
            Err("has no time zone; write it as 2027-03-04T09:00-03:00")
        }
        Err(_) if text.contains('/') => {
            Err("is ambiguous, as day and month may come in either order; \
             write it as 2027-03-04T09:00-03:00")
        }
        Err(_) => Err("is not a time such as 2027-03-04T09:00-03:00"),
    }
}
