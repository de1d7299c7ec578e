//! Reads Ritmo's message files: CSV as spreadsheets save it, and JSON Lines.
//!
//! [`check`] reads a file once, from end to end, and keeps its messages in a temporary file. What
//! is queued is therefore what was checked, even if the original is a pipe or changes meanwhile.

mod cells;
mod checked;
mod fields;
mod header;
mod input;
mod json_lines;
mod keys;
mod numbers;
mod table;

use std::{
    fmt,
    io::{self, Read, Seek},
};

pub use encoding_rs::Encoding;
use prost_types::Timestamp;
use ritmo_core::Invalid;
use ritmo_proto::Priority;

use crate::{checked::Checker, input::Text};
pub use crate::{
    checked::{Checked, Chunks, Row, Summary},
    fields::{priority, time},
    input::{encoding, seekable},
    numbers::{Country, recipient},
};

/// Bytes in a file.
pub const FILE_BYTES: u64 = 4 << 30;
/// Messages in a file, which is an account's default backlog.
pub const MESSAGES: u64 = 10_000_000;
/// Bytes in one row, with all its columns.
pub const ROW_BYTES: usize = 1 << 20;
/// Faults that are listed. Any more are only counted.
pub const LISTED_FAULTS: usize = 10_000;

/// How to read a file.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Goes into the key of each row that has none of its own.
    pub batch: String,
    /// The heading that stands for `to`.
    pub to_column: Option<String>,
    /// The heading that stands for `text`.
    pub text_column: Option<String>,
    /// Where numbers without a `+` are from.
    pub country: Option<Country>,
    /// For a file with no byte-order mark. Detected if not given.
    pub encoding: Option<&'static Encoding>,
    /// The file's name says JSON Lines. Otherwise its first character decides.
    pub json_lines: bool,
    /// For rows that give none. Bulk if not given.
    pub priority: Option<Priority>,
    /// For rows that give none.
    pub not_before: Option<Timestamp>,
    /// For rows that give none.
    pub expires_at: Option<Timestamp>,
}

/// Why a file gave no messages. It never repeats a number or a text.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A fault of the file as a whole.
    #[error("{0}")]
    File(String),
    #[error("{} of its rows cannot be sent", .0.count)]
    Rows(Faults),
}

/// The faults of a file, one for each row that has any.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Faults {
    /// The first [`LISTED_FAULTS`], in the file's order.
    pub listed: Vec<Fault>,
    pub count: u64,
}

impl Faults {
    pub fn add(&mut self, row: u64, cause: Invalid) {
        self.count += 1;
        if self.listed.len() < LISTED_FAULTS {
            self.listed.push(Fault { row, cause });
        }
    }
}

/// What is wrong with one row.
#[derive(Debug, PartialEq, Eq)]
pub struct Fault {
    /// As a spreadsheet numbers it: a blank row counts, and a row with line breaks counts once.
    pub row: u64,
    pub cause: Invalid,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {}: {}", self.row, self.cause)
    }
}

/// Checks a whole file, and gives its messages only if every row is sound.
pub fn check(file: impl Read + Seek, options: &Options) -> Result<Checked, Error> {
    let mut text = Text::new(file, options.encoding)?;
    let mut checker = Checker::new(options, text.encoding())?;
    if json_lines::begins(text.reader()?)? || options.json_lines {
        json_lines::read(text.reader()?, options, &mut checker)?;
    } else {
        table::read(&mut text, options, &mut checker)?;
    }
    checker.finish()
}
