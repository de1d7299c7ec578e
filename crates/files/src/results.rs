//! Writes rows for a spreadsheet to open. Every cell is text, and none is taken for a formula.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
};

use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

/// The rows of one sheet, and the UTF-16 units of one cell, that Excel takes.
const SHEET_ROWS: u32 = 1_048_576;
const CELL_UNITS: usize = 32_767;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Xlsx,
    Csv,
}

pub struct ResultsWriter {
    file: BufWriter<File>,
    headings: Vec<String>,
    /// For `.xlsx`.
    book: Option<Workbook>,
    rows: u64,
}

impl ResultsWriter {
    pub fn new(file: File, form: Form, headings: Vec<String>) -> io::Result<Self> {
        let book = (form == Form::Xlsx).then(Workbook::new);
        let mut writer = Self { file: BufWriter::new(file), headings, book, rows: 0 };
        match &mut writer.book {
            Some(book) => add_sheet(book, &writer.headings).map_err(io::Error::other)?,
            // Without the mark, Excel reads the file as Windows-1252.
            None => {
                writer.file.write_all("\u{feff}".as_bytes())?;
                write_csv(&mut writer.file, &writer.headings)?;
            }
        }
        Ok(writer)
    }

    pub fn write(&mut self, cells: &[String]) -> io::Result<()> {
        let place = self.rows;
        self.rows += 1;
        let Some(book) = &mut self.book else { return write_csv(&mut self.file, cells) };
        let per_sheet = u64::from(SHEET_ROWS - 1);
        let mut write = || {
            if place > 0 && place.is_multiple_of(per_sheet) {
                add_sheet(book, &self.headings)?;
            }
            let sheet = book.worksheet_from_index((place / per_sheet) as usize)?;
            write_xlsx(sheet, (place % per_sheet) as u32 + 1, cells)
        };
        write().map_err(io::Error::other)
    }

    /// Returns how many rows there are below the headings.
    pub fn finish(mut self) -> io::Result<u64> {
        if let Some(book) = &mut self.book {
            book.save_to_writer(&mut self.file).map_err(io::Error::other)?;
        }
        self.file.flush().map(|()| self.rows)
    }
}

fn add_sheet(book: &mut Workbook, headings: &[String]) -> Result<(), XlsxError> {
    let sheet = book.add_worksheet_with_constant_memory()?;
    sheet.set_freeze_panes(1, 0)?.set_row_format(0, &Format::new().set_bold())?;
    sheet.set_column_range_width(0, headings.len().saturating_sub(1) as u16, 20)?;
    write_xlsx(sheet, 0, headings)
}

fn write_xlsx(sheet: &mut Worksheet, row: u32, cells: &[String]) -> Result<(), XlsxError> {
    for (cell, column) in cells.iter().zip(0..).filter(|(cell, _)| !cell.is_empty()) {
        let mut units = 0;
        let is_past = |it: char| {
            units += it.len_utf16();
            units > CELL_UNITS
        };
        let end = cell.find(is_past).unwrap_or(cell.len());
        sheet.write_string(row, column, &cell[..end])?;
    }
    Ok(())
}

/// Every cell is quoted, so that no separator that a spreadsheet may assume begins a new one.
fn write_csv(file: &mut impl Write, cells: &[String]) -> io::Result<()> {
    for (place, cell) in cells.iter().enumerate() {
        let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']);
        let (comma, guard) = (if place > 0 { "," } else { "" }, if is_formula { "'" } else { "" });
        write!(file, "{comma}\"{guard}{}\"", cell.replace('"', "\"\""))?;
    }
    file.write_all(b"\r\n")
}
