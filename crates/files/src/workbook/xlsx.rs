//! `.xlsx` files, whose cells calamine gives one by one.

use std::{
    collections::HashMap,
    io::{Read, Seek},
};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::{
    RowBuilder, Sheet, Shown, Workbook, damaged,
    formats::Format,
    merges::Merges,
    package::Package,
    xlsx_survey::{Finding, Survey},
};
use crate::{
    Error, Options,
    cells::{Grid, Visit},
};

/// Formats below this id need not be spelt out. Above 49, they are those of East Asian calendars.
const FIRST_CUSTOM_FORMAT: u32 = 164;

struct XlsxGrid<'a, R> {
    book: Xlsx<R>,
    names: Vec<String>,
    survey: Survey,
    options: &'a Options,
}

pub fn open<'a>(
    mut package: Package<impl Read + Seek + 'a>,
    options: &'a Options,
) -> Result<Workbook<'a>, Error> {
    let survey = Survey::of(&mut package)?;
    let book = Xlsx::new(package.into_file()).map_err(damaged)?;
    let sheets = worksheets(book.sheets_metadata());
    let names = sheets.iter().map(|sheet| sheet.name.clone()).collect();
    Ok(Workbook { sheets, grid: Box::new(XlsxGrid { book, names, survey, options }) })
}

/// Leaves out the sheets that hold a chart or macros.
pub fn worksheets(all: &[calamine::Sheet]) -> Vec<Sheet> {
    let sheets = all.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let visible = |sheet: &calamine::Sheet| sheet.visible == SheetVisible::Visible;
    sheets.map(|sheet| Sheet { name: sheet.name.clone(), visible: visible(sheet) }).collect()
}

fn format(stored: Option<&calamine::NumberFormat>, is_1904: bool, options: &Options) -> Format {
    let (id, code) =
        stored.map_or((0, "General"), |it| (it.format_id.unwrap_or(0), it.format_code.as_str()));
    // calamine calls a format that it does not know General.
    let is_known = code != "General" || id == 0 || id >= FIRST_CUSTOM_FORMAT;
    Format::new(id, is_known.then_some(code), is_1904, options)
}

impl<R: Read + Seek> Grid for XlsxGrid<'_, R> {
    fn read(&mut self, sheet: usize, visit: Visit) -> Result<(), Error> {
        let (name, is_1904) = (&self.names[sheet], self.book.has_1904_epoch());
        let found = self.survey.sheets.get(name).ok_or_else(|| damaged(()))?;
        let (mut findings, mut merges) =
            (found.cells.iter().copied(), Merges::new(found.merged.clone()));
        let visit: Visit = &mut |row| merges.visit(row, visit);
        let mut cells = self.book.worksheet_cells_reader(name).map_err(damaged)?;
        let (mut formats, mut row) = (HashMap::new(), RowBuilder::default());
        while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
            let ((number, column), finding) =
                (cell.get_position(), findings.next().unwrap_or_default());
            if !row.move_to(number, finding == Finding::HiddenRow, visit)? {
                return Ok(());
            }
            let stored = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
            let shown = match (cell.get_value(), finding) {
                (DataRef::Empty, Finding::Formula) => Shown::uncomputed(),
                // XlsxWriter gives every formula this result.
                (DataRef::Float(0.0), Finding::Formula) if self.survey.is_uncomputed => {
                    Shown::uncomputed()
                }
                (value, _) => formats
                    .entry(stored.and_then(|it| it.format_id))
                    .or_insert_with(|| format(stored, is_1904, self.options))
                    .show(value.clone()),
            };
            row.put(column as usize, shown)?;
        }
        row.take().map_or(Ok(true), visit).map(drop)
    }
}
