//! A CSV file or a sheet as a table: a header, perhaps under a title, and a message in each row below.

use ritmo_core::Invalid;

use crate::{
    Error, Options, ROW_BYTES,
    cells::{Cells, Flaw, Grid, is_blank},
    checked::Checker,
    csv::SEPARATORS,
    fields::Field,
    header::Columns,
    numbers,
};

/// Rows in which the header is looked for.
pub const HEADER_ROWS: usize = 50;

pub struct Header {
    /// 0 for a bare list of numbers, which has none.
    number: u64,
    columns: Columns,
    /// It has every column that `--text` names.
    pub is_complete: bool,
}

/// Looks for a header in one view after another, and remembers what came closest.
#[derive(Default)]
pub struct Search {
    widest: Vec<String>,
    pub found_rows: bool,
}

impl Search {
    /// The header is the first row that names a recipient and a content.
    pub fn header(
        &mut self,
        grid: &mut dyn Grid,
        view: usize,
        options: &Options,
    ) -> Result<Option<Header>, Error> {
        let (mut found, mut seen, mut above_data) = (None::<Header>, 0, true);
        grid.read(view, &mut |row| {
            seen += 1;
            let named = Vec::from_iter(row.values.iter().filter(|it| !is_blank(it)).cloned());
            if options.only_recipients && !self.found_rows && is_one_number(&named) {
                found = Some(Header::of_bare_list(&row, options));
                return Ok(false);
            }
            self.found_rows |= !named.is_empty();
            // The error shows the likeliest header, and nothing from the first phone number on.
            above_data &= !named.iter().any(|cell| may_hold_number(cell));
            if above_data && named.len() > self.widest.len() && could_be_headings(&named) {
                self.widest = named;
            }
            // A title can be a usual heading too, so a row below it may be the better one.
            let is_better = |it: &Header| {
                let Some(found) = &found else { return true };
                (it.is_complete, it.width()) > (found.is_complete, found.width())
            };
            if let Some(header) = Header::of(row, options).filter(is_better) {
                found = Some(header);
            }
            let is_sure = found.as_ref().is_some_and(|it| it.is_complete && it.width() > 1);
            Ok(seen < HEADER_ROWS && !is_sure)
        })?;
        Ok(found)
    }

    pub fn failure(&self, options: &Options) -> Error {
        let to = options.to_column.as_deref().unwrap_or("to");
        let text = options.text_column.as_deref().unwrap_or("text");
        let found = match &self.widest[..] {
            [] => String::new(),
            cells => format!(" (found {cells:?})"),
        };
        let (wanted, mend) = match options.text.is_some() || options.only_recipients {
            true => (format!("the column {to:?}"), ""),
            false => {
                (format!("the columns {to:?} and {text:?}"), " and --text-column, or give --text")
            }
        };
        Error::File(format!(
            "has no header with {wanted} in its first {HEADER_ROWS} rows{found}; \
             add one, or name its own with --to-column{mend}"
        ))
    }
}

fn is_one_number(cells: &[String]) -> bool {
    matches!(cells, [cell] if digits(cell) >= 7 && cell.matches(char::is_alphabetic).count() <= 1)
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

pub fn digits(cell: &str) -> usize {
    cell.matches(char::is_numeric).count()
}

fn could_be_headings(cells: &[String]) -> bool {
    let short = |cell: &String| cell.len() <= 60 && !cell.contains(char::is_control);
    (2..=50).contains(&cells.len()) && cells.iter().all(short)
}

impl Header {
    fn of(row: Cells, options: &Options) -> Option<Self> {
        let columns = Columns::new(row.values, options);
        let has = |field: &Field| columns.of(*field).is_some();
        let has_content = match options.text_column {
            Some(_) => has(&Field::Text),
            None => {
                [Field::Text, Field::MediaUrl, Field::ExtraJson].iter().any(has)
                    || options.text.is_some()
                    || options.media_url.is_some()
                    || options.only_recipients
            }
        };
        let is_complete = options.text.iter().flat_map(|it| it.names()).all(|it| columns.has(it));
        (has(&Field::To) && has_content && row.flaw.is_none()).then_some(Self {
            number: row.number,
            columns,
            is_complete,
        })
    }

    fn of_bare_list(first: &Cells, options: &Options) -> Self {
        let heading = options.to_column.as_deref().unwrap_or("to");
        let headings = first.values.iter().map(|it| if is_blank(it) { "" } else { heading }.into());
        Self { number: 0, columns: Columns::new(headings.collect(), options), is_complete: true }
    }

    /// How many columns it names.
    pub fn width(&self) -> usize {
        self.columns.headings.iter().filter(|heading| !is_blank(heading)).count()
    }

    /// Checks the rows of a view. `separator` is a CSV file's.
    pub fn read(
        &self,
        grid: &mut dyn Grid,
        view: usize,
        separator: Option<u8>,
        options: &Options,
        checker: &mut Checker,
    ) -> Result<(), Error> {
        let mut names = options.text.iter().flat_map(|text| text.names());
        let sound = self.columns.check_unique();
        if let Err(cause) =
            sound.and_then(|()| names.try_for_each(|it| self.columns.named(it).map(drop)))
        {
            checker
                .refuse_file(Cells { number: self.number, ..Cells::default() }.fault(None, cause));
            return Ok(());
        }
        grid.read(view, &mut |row| {
            if row.number == self.number {
                return Ok(true);
            }
            checker.weigh(&row)?;
            let cause = match row.flaw {
                _ if row.is_blank() => return Ok(true),
                _ if row.hidden => {
                    checker.summary.hidden += 1;
                    return Ok(true);
                }
                // Sorting a sheet with its header moves the header below the numbers.
                _ if row.number < self.number && self.has_recipient(&row, options) => {
                    Some(Field::To.fault("is above the header; move the header to the top"))
                }
                _ if row.number < self.number => return Ok(true),
                // It may have swallowed other rows, so leaving it out would not be enough.
                Some(flaw @ (Flaw::Quotes | Flaw::Endless)) => {
                    checker.refuse_file(row.fault(None, describe(flaw)));
                    return Ok(true);
                }
                Some(flaw) => Some(describe(flaw)),
                None => separator.filter(|_| self.overflows(&row.values)).map(overflow),
            };
            let fault = cause.map(|cause| row.fault(None, cause));
            checker.add(&self.columns, row, fault).map(|()| true)
        })?;
        checker.leave(&self.columns);
        Ok(())
    }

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

    /// A separator in an unquoted text cuts it, and pushes the rest into the next columns.
    fn overflows(&self, cells: &[String]) -> bool {
        let last = |cells: &[String]| cells.iter().rposition(|cell| !is_blank(cell));
        let headings = &self.columns.headings;
        let first_text = || self.columns.filled().chain(self.columns.of(Field::Text)).min();
        last(cells) > last(headings)
            || (cells.len() > headings.len()
                && first_text().is_some_and(|at| last(cells) > Some(at)))
    }
}

fn describe(flaw: Flaw) -> Invalid {
    let problem = match flaw {
        Flaw::Quotes => "a quote is not closed at the end of its cell; \
             put the whole cell in quotes, and double each quote inside"
            .into(),
        Flaw::Endless => {
            format!("the row runs past {} MiB; is a quote left open?", ROW_BYTES >> 20)
        }
        Flaw::Long => format!("the row runs past {} MiB", ROW_BYTES >> 20),
    };
    Invalid::new("cells", problem)
}

fn overflow(separator: u8) -> Invalid {
    let problem = format!(
        "there are more than the header names; put a text that holds {:?} in quotes, \
         or give the column a heading",
        char::from(separator)
    );
    Invalid::new("cells", problem)
}
