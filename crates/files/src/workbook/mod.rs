//! Workbooks, as rows of what a person sees in their cells.

mod formats;
mod locale;
mod merges;
mod ods;
mod package;
mod xls;
mod xls_records;
mod xlsx;
mod xlsx_survey;

use std::io::{Read, Seek};

use jiff::civil::DateTime;

pub use self::locale::Locale;
use crate::{
    Error, Options, ROW_BYTES,
    cells::{Cells, FORMULA_ERROR, Flaw, Grid, Note, Visit},
};

/// The size of a sheet in Excel and in LibreOffice.
const COLUMNS: usize = 16_384;

pub struct Sheet {
    pub name: String,
    pub visible: bool,
}

/// A grid whose views are its sheets.
pub struct Workbook<'a> {
    pub sheets: Vec<Sheet>,
    pub grid: Box<dyn Grid + 'a>,
}

/// How a workbook is wrapped, as its first bytes tell.
#[derive(Clone, Copy)]
pub enum Wrapping {
    /// `.xlsx` and `.ods`.
    Zip,
    /// `.xls`.
    Compound,
}

impl Wrapping {
    /// Leaves the file at its start.
    pub fn of(file: &mut (impl Read + Seek)) -> std::io::Result<Option<Self>> {
        let mut start = Vec::new();
        file.rewind()?;
        file.by_ref().take(4).read_to_end(&mut start)?;
        file.rewind()?;
        Ok(match start[..] {
            [b'P', b'K', 3, 4, ..] => Some(Self::Zip),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(Self::Compound),
            _ => None,
        })
    }

    pub fn open<'a>(
        self,
        file: impl Read + Seek + 'a,
        options: &'a Options,
    ) -> Result<Workbook<'a>, Error> {
        let Self::Zip = self else { return xls::open(file, options) };
        let package = package::Package::open(file)?;
        if package.find(ods::CONTENT).is_some() {
            return ods::open(package);
        }
        xlsx::open(package, options)
    }
}

/// A parser's own message may quote a cell.
fn damaged<E>(_: E) -> Error {
    Error::File("is a damaged or unfinished workbook; open it and save it again".into())
}

fn too_large(what: &str) -> Error {
    Error::File(format!("is a workbook with {what}; split it, or save the sheet as \"CSV UTF-8\""))
}

fn locked() -> Error {
    Error::File("is locked with a password; save a copy without one".into())
}

/// What one cell shows.
#[derive(Clone, Default)]
struct Shown {
    text: String,
    note: Option<Note>,
}

impl Shown {
    fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), note: None }
    }

    fn date(text: String, time: Option<DateTime>) -> Self {
        Self { text, note: time.map(Note::Time) }
    }

    /// `text` is the nearest that there is, for the results sheet.
    fn refused(text: impl Into<String>, problem: &'static str) -> Self {
        Self { text: text.into(), note: Some(Note::Unshown(problem)) }
    }

    fn error(text: impl Into<String>) -> Self {
        Self::refused(text, FORMULA_ERROR)
    }

    fn uncomputed() -> Self {
        Self::refused("", "holds a formula with no result; open the workbook and save it again")
    }

    fn is_empty(&self) -> bool {
        self.text.is_empty() && self.note.is_none()
    }
}

/// Gathers the cells of one row.
#[derive(Default)]
struct RowBuilder {
    cells: Cells,
    bytes: usize,
}

impl RowBuilder {
    fn put(&mut self, column: usize, shown: Shown) -> Result<(), Error> {
        if shown.is_empty() || self.cells.flaw.is_some() {
            return Ok(());
        }
        if column >= COLUMNS || column < self.cells.values.len() {
            return Err(damaged(()));
        }
        self.bytes += shown.text.len();
        if self.bytes > ROW_BYTES {
            self.cells.flaw = Some(Flaw::Long);
            return Ok(());
        }
        self.cells.values.resize(column, String::new());
        self.cells.values.push(shown.text);
        self.cells.notes.extend(shown.note.map(|note| (column, note)));
        Ok(())
    }

    /// Ends the row, and gives it unless it is empty.
    fn take(&mut self) -> Option<Cells> {
        let cells = std::mem::take(self).cells;
        (!cells.values.is_empty() || cells.flaw.is_some()).then_some(cells)
    }

    /// For cells that come with their place: ends the row before, if this one is another. Returns
    /// whether to go on.
    fn move_to(&mut self, row: u32, hidden: bool, visit: Visit) -> Result<bool, Error> {
        let number = u64::from(row) + 1;
        if number != self.cells.number {
            if number < self.cells.number {
                return Err(damaged(()));
            }
            if !self.take().map_or(Ok(true), visit)? {
                return Ok(false);
            }
            (self.cells.number, self.cells.hidden) = (number, hidden);
        }
        Ok(true)
    }
}
