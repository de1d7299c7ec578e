//! A CSV file as a table: a header, perhaps under a title, and a message in each row below it.

use std::io::{BufRead, Read, Seek};

use ritmo_core::Invalid;

use crate::{
    Error, Options, ROW_BYTES,
    cells::{Cells, Flaw, Rows},
    checked::Checker,
    fields::{Field, Fields},
    header::{Columns, Headings},
    input::Text,
    numbers,
};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Rows in which the header is looked for.
const HEADER_ROWS: usize = 50;

struct Header {
    separator: u8,
    /// How many rows of titles come before it.
    titles: usize,
    row: Cells,
    columns: Columns,
}

pub fn read(
    text: &mut Text<impl Read + Seek>,
    options: &Options,
    checker: &mut Checker,
) -> Result<(), Error> {
    if text.reader()?.fill_buf()?.is_empty() {
        return Ok(());
    }
    let header = find_header(text, options)?;
    checker.ignore(&header.row.values, &header.columns);
    let mut rows = Rows::new(text.reader()?, header.separator);
    for _ in 0..header.titles {
        // Sorting a sheet with its header moves the header below the numbers.
        if let Some(title) = rows.next()?.filter(|title| header.has_recipient(title, options)) {
            let problem = "is above the header; move the header to the top";
            checker.add(title.number, Err(Field::To.fault(problem)))?;
        }
    }
    rows.next()?;
    if let Err(twice) = header.columns.check_unique() {
        return checker.add(header.row.number, Err(twice));
    }
    while let Some(row) = rows.next()? {
        if row.flaw.is_some() || !row.values.iter().all(is_blank) {
            checker.add(row.number, header.fields(row))?;
        }
    }
    Ok(())
}

/// The header is the first row that names a recipient and a content, and shows the separator.
fn find_header(text: &mut Text<impl Read + Seek>, options: &Options) -> Result<Header, Error> {
    let headings = Headings::new(options);
    let content: &[Field] = match options.text_column {
        Some(_) => &[Field::Text],
        None => &[Field::Text, Field::MediaUrl, Field::ExtraJson],
    };
    let mut widest = Vec::new();
    for separator in SEPARATORS {
        let mut rows = Rows::new(text.reader()?, separator);
        let mut above_data = true;
        for titles in 0..HEADER_ROWS {
            let Some(row) = rows.next()? else { break };
            let columns = headings.columns(&row.values);
            let has = |field: &Field| columns.of(*field).is_some();
            if has(&Field::To) && content.iter().any(has) && row.flaw.is_none() {
                return Ok(Header { separator, titles, row, columns });
            }
            let named: Vec<_> = row.values.into_iter().filter(|cell| !is_blank(cell)).collect();
            // The error shows the likeliest header, and nothing from the first phone number on.
            above_data &= !named.iter().any(|cell| may_hold_number(cell));
            if above_data && named.len() > widest.len() && could_be_headings(&named) {
                widest = named;
            }
        }
    }
    if text.reader()?.bytes().take(100).any(|byte| matches!(byte, Ok(0))) {
        let problem = "is not text, or is UTF-16 with no byte-order mark: try --encoding utf-16le";
        return Err(Error::File(problem.into()));
    }
    Err(Error::File(no_header(&widest, options)))
}

/// Under the wrong separator a cell holds several, so each part of it is looked at.
fn may_hold_number(cell: &str) -> bool {
    let mut parts = cell.split(SEPARATORS.map(char::from));
    let begins = |part: &str| {
        let part = part.trim_start_matches([' ', '(', '=', '"', '\'']);
        part.starts_with(|c: char| c.is_numeric() || c == '+')
    };
    digits(cell) >= 9 || parts.any(begins)
}

fn digits(cell: &str) -> usize {
    cell.matches(char::is_numeric).count()
}

fn could_be_headings(cells: &[String]) -> bool {
    let short = |cell: &String| cell.len() <= 60 && !cell.contains(char::is_control);
    (2..=50).contains(&cells.len()) && cells.iter().all(short)
}

fn no_header(found: &[String], options: &Options) -> String {
    let to = options.to_column.as_deref().unwrap_or("to");
    let text = options.text_column.as_deref().unwrap_or("text");
    let found = match found {
        [] => String::new(),
        cells => format!(" (found {cells:?})"),
    };
    format!(
        "has no header with the columns {to:?} and {text:?} in its first {HEADER_ROWS} rows{found}; \
         add one, or name its own with --to-column and --text-column"
    )
}

impl Header {
    fn has_recipient(&self, row: &Cells, options: &Options) -> bool {
        let to = self.columns.of(Field::To).and_then(|column| row.values.get(column));
        // A title may hold a date, but among words and with no message beside it.
        let alone = row.values.iter().filter(|cell| !is_blank(cell)).count() == 1;
        let title = |to: &str| alone && to.matches(char::is_alphabetic).count() > 1;
        to.is_some_and(|to| {
            (digits(to) >= 7 && !title(to))
                || numbers::recipient(to, options.country.as_ref()).is_ok()
        })
    }

    fn fields(&self, row: Cells) -> Result<Fields, Invalid> {
        let problem = match row.flaw {
            Some(Flaw::Quotes) => "a quote is not closed at the end of its cell; \
                 put the whole cell in quotes, and double each quote inside"
                .into(),
            Some(Flaw::Endless) => {
                format!("the row runs past {} MiB; is a quote left open?", ROW_BYTES >> 20)
            }
            None if self.overflows(&row.values) => format!(
                "there are more than the header names; put a text that holds {:?} in quotes, \
                 or give the column a heading",
                char::from(self.separator)
            ),
            None => return Ok(Fields::new(&self.columns, row.values)),
        };
        Err(Invalid::new("cells", problem))
    }

    /// A separator in an unquoted text cuts it, and pushes the rest into the next columns.
    fn overflows(&self, cells: &[String]) -> bool {
        let last = |cells: &[String]| cells.iter().rposition(|cell| !is_blank(cell));
        let too_wide = cells.len() > self.row.values.len();
        last(cells) > last(&self.row.values)
            || (too_wide && self.columns.of(Field::Text).is_some_and(|at| last(cells) > Some(at)))
    }
}

fn is_blank(cell: impl AsRef<str>) -> bool {
    cell.as_ref().trim().is_empty()
}
