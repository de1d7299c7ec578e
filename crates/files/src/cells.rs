//! Rows of cells, whatever kind of file they come from.

use jiff::civil::DateTime;
use ritmo_core::Invalid;

use crate::{Error, Fault};

pub const FORMULA_ERROR: &str = "holds the error of a spreadsheet's formula";

/// Takes a row, and says whether to go on.
pub type Visit<'a, 'b> = &'a mut (dyn FnMut(Cells) -> Result<bool, Error> + 'b);

/// A file that can be read as rows, in any of several views: a workbook's sheets, or the separators
/// that a CSV file may have.
pub trait Grid {
    /// Reads from the top. Empty rows may be left out.
    fn read(&mut self, view: usize, visit: Visit) -> Result<(), Error>;
}

/// One row, as a person sees it.
#[derive(Clone, Default)]
pub struct Cells {
    pub number: u64,
    pub values: Vec<String>,
    /// By column.
    pub notes: Vec<(usize, Note)>,
    pub flaw: Option<Flaw>,
    /// A filter or a person has hidden it.
    pub hidden: bool,
    /// The columns whose cell is merged with the one above, and has its value.
    pub merged: Vec<usize>,
}

/// What a cell's text does not tell.
#[derive(Clone, Copy)]
pub enum Note {
    /// Why it cannot go into a message.
    Unshown(&'static str),
    /// It is a date, whichever way it is shown.
    Time(DateTime),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    /// The CSV parser forgives a stray quote by dropping it, or by taking the next rows for text.
    Quotes,
    /// A CSV row is longer than [`crate::ROW_BYTES`]. No row follows it.
    Endless,
    /// A workbook's row is.
    Long,
}

impl Cells {
    pub fn note(&self, column: usize) -> Option<Note> {
        self.notes.iter().find(|(noted, _)| *noted == column).map(|(_, note)| *note)
    }

    pub fn is_blank(&self) -> bool {
        self.flaw.is_none() && self.notes.is_empty() && self.values.iter().all(is_blank)
    }

    pub fn fault(&self, column: Option<usize>, cause: Invalid) -> Fault {
        Fault { row: self.number, column, cause }
    }
}

pub fn is_blank(cell: impl AsRef<str>) -> bool {
    cell.as_ref().trim().is_empty()
}
