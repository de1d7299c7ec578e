//! Reads Ritmo's message files: workbooks, CSV as spreadsheets save it, and JSON Lines.
//!
//! [`check`] reads a file once, from end to end, and keeps its messages in a temporary file. What
//! is queued is therefore what was checked, even if the original is a pipe or changes meanwhile.

mod cells;
mod checked;
mod csv;
mod fields;
mod header;
mod headings;
mod input;
mod json_lines;
mod keys;
mod numbers;
mod outline;
mod results;
mod spool;
mod table;
mod template;
mod views;
mod workbook;

use std::{
    fmt,
    io::{self, BufReader, Read, Seek, SeekFrom},
};

pub use encoding_rs::Encoding;
use jiff::tz::TimeZone;
use prost_types::Timestamp;
use ritmo_core::Invalid;
use ritmo_proto::Priority;

use crate::{checked::Checker, input::Text, workbook::Wrapping};
pub use crate::{
    checked::{Checked, Row, Summary},
    fields::{priority, time},
    header::fold,
    headings::Headings,
    input::{encoding, seekable},
    numbers::{Country, recipient},
    outline::{Outline, outline},
    results::{Form, ResultsWriter},
    spool::{Chunks, Spool},
    template::Template,
    workbook::Locale,
};

/// Bytes in a file.
pub const FILE_BYTES: u64 = 4 << 30;
/// Bytes in a workbook once it is unpacked.
pub const UNPACKED_BYTES: u64 = 2 << 30;
/// Bytes of distinct texts in a workbook, which are held in memory while it is read.
pub const SHARED_TEXT_BYTES: u64 = 320 << 20;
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
    /// The text of every row, in place of a column.
    pub text: Option<Template>,
    /// For rows that give none.
    pub media_url: Option<String>,
    /// The file is a list of recipients, with or without a header, and no more is read.
    pub only_recipients: bool,
    /// Leaves out the rows that have a fault.
    pub skip_invalid: bool,
    /// The sheet of a workbook. If not given, the only one with a header.
    pub sheet: Option<String>,
    /// How a workbook's amounts and dates are seen. If not given, as in `country`.
    pub locale: Option<Locale>,
    /// For times that have none.
    pub zone: Option<TimeZone>,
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
    /// `skippable` says whether [`Options::skip_invalid`] would let the other rows go.
    #[error("{} of its rows cannot be sent", .faults.count)]
    Rows { faults: Faults, skippable: bool },
}

/// The faults of a file, one for each row that has any.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Faults {
    /// The first [`LISTED_FAULTS`], in the file's order.
    pub listed: Vec<Fault>,
    pub count: u64,
}

impl Faults {
    pub fn add(&mut self, fault: Fault) {
        self.count += 1;
        if self.listed.len() < LISTED_FAULTS {
            self.listed.push(fault);
        }
    }
}

/// What is wrong with one row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// As a spreadsheet numbers it: a blank row counts, and a row with line breaks counts once.
    pub row: u64,
    /// In a workbook, the column at fault, from 0.
    pub column: Option<usize>,
    pub cause: Invalid,
}

impl Fault {
    /// As a spreadsheet names it, such as `C5`.
    pub fn cell(&self) -> Option<String> {
        Some(format!("{}{}", rust_xlsxwriter::column_number_to_name(self.column? as u16), self.row))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cell = self.cell().map(|cell| format!(" (cell {cell})")).unwrap_or_default();
        write!(f, "row {}{cell}: {}", self.row, self.cause)
    }
}

/// Checks a whole file, and gives its messages only if every row is sound or may be skipped.
pub fn check(mut file: impl Read + Seek, options: &Options) -> Result<Checked, Error> {
    if file.seek(SeekFrom::End(0))? > FILE_BYTES {
        return Err(Error::File(format!("is larger than {} GiB; split it", FILE_BYTES >> 30)));
    }
    let mut checker = Checker::new(options)?;
    if let Some(wrapping) = Wrapping::of(&mut file)? {
        let workbook = wrapping.open(BufReader::new(file), options)?;
        views::read_workbook(workbook, options, &mut checker)?;
        return checker.finish();
    }
    if options.sheet.is_some() {
        return Err(Error::File("is no workbook, so it has no sheets".into()));
    }
    let mut text = Text::new(file, options.encoding)?;
    checker.summary.encoding = Some(text.encoding().name());
    if json_lines::begins(text.reader()?)? || options.json_lines {
        json_lines::read(text.reader()?, options, &mut checker)?;
    } else {
        views::read_csv(&mut text, options, &mut checker)?;
    }
    checker.finish()
}
