//! `.xls` files, which calamine reads whole.

use std::{
    collections::HashMap,
    io::{Read, Seek},
};

use calamine::{Data, DataRef, Reader, Xls, XlsError, XlsOptions};

use super::{
    RowBuilder, Workbook, damaged,
    formats::Format,
    locked,
    merges::Merges,
    too_large,
    xls_records::{MOST_CELLS, Records},
    xlsx::worksheets,
};
use crate::{
    Error, Options,
    cells::{Grid, Visit},
};

struct XlsGrid<'a, R> {
    book: Xls<R>,
    records: Records,
    /// For each worksheet, its name and its place among the sheets of every kind.
    sheets: Vec<(String, usize)>,
    options: &'a Options,
}

pub fn open<'a>(
    mut file: impl Read + Seek + 'a,
    options: &'a Options,
) -> Result<Workbook<'a>, Error> {
    let records = Records::read(&mut file)?;
    file.rewind()?;
    let mut limits = XlsOptions::default();
    limits.max_cells = MOST_CELLS;
    let book = Xls::new_with_options(file, limits).map_err(|error| match error {
        XlsError::Password => locked(),
        XlsError::CellLimitExceeded { .. } => too_large(&format!("more than {MOST_CELLS} cells")),
        other => damaged(other),
    })?;
    let (all, sheets) = (book.sheet_names(), worksheets(book.sheets_metadata()));
    let place = |name: &String| Some((name.clone(), all.iter().position(|it| it == name)?));
    let places = sheets.iter().filter_map(|sheet| place(&sheet.name)).collect();
    Ok(Workbook { sheets, grid: Box::new(XlsGrid { book, records, sheets: places, options }) })
}

fn borrow(value: &Data) -> DataRef<'_> {
    match value {
        Data::String(text) => DataRef::SharedString(text),
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::DateTime(time) => DataRef::DateTime(*time),
        Data::Bool(truth) => DataRef::Bool(*truth),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty | Data::DateTimeIso(_) | Data::DurationIso(_) => DataRef::Empty,
    }
}

impl<R: Read + Seek> Grid for XlsGrid<'_, R> {
    fn read(&mut self, sheet: usize, visit: Visit) -> Result<(), Error> {
        let ((name, place), is_1904) = (&self.sheets[sheet], self.book.has_1904_epoch());
        let looks = self.records.sheets.get(*place).ok_or_else(|| damaged(()))?;
        let range = self.book.worksheet_range(name).map_err(damaged)?;
        let mut merges = Merges::new(self.book.merge_cells_by_sheet_name(name).map_err(damaged)?);
        let visit: Visit = &mut |row| merges.visit(row, visit);
        let (top, left) = range.start().unwrap_or_default();
        let (mut formats, mut row) = (HashMap::new(), RowBuilder::default());
        for (down, across, value) in range.used_cells() {
            let place = ((top as usize + down) as u16, (left as usize + across) as u16);
            if !row.move_to(place.0.into(), looks.hidden_rows.contains(&place.0), visit)? {
                return Ok(());
            }
            let id = looks.formats.get(&place).copied().unwrap_or(0);
            let format = formats.entry(id).or_insert_with(|| {
                let spelt_out = self.records.codes.get(&id).map(String::as_str);
                let code = spelt_out.or(ssfmt::format_code_from_id(id.into()));
                Format::new(id.into(), code, is_1904, self.options)
            });
            row.put(place.1.into(), format.show(borrow(value)))?;
        }
        row.take().map_or(Ok(true), visit).map(drop)
    }
}
