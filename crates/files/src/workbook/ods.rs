//! `.ods` files, which store each cell as it is shown. They are read here, because calamine gives
//! neither that text nor the cell's format, so `R$ 1.234,50` would be 1234.5. Nor does it tell which
//! rows are hidden or merged, and it holds every sheet in memory.

use std::{
    collections::HashSet,
    io::{BufRead, Read, Seek},
};

use calamine::Dimensions;
use quick_xml::{
    escape::resolve_xml_entity,
    events::{BytesStart, Event},
};

use super::{
    RowBuilder, Sheet, Shown, Workbook, damaged,
    formats::{has_every_digit, whole_number},
    locked,
    merges::Merges,
    package::{Package, Xml, attributes},
    too_large,
};
use crate::{
    Error, ROW_BYTES,
    cells::{Cells, Grid, Visit},
};

pub const CONTENT: &str = "content.xml";
const MOST_SHEETS: usize = 10_000;
const LONGEST_NAME: usize = 1024;

struct OdsGrid<R> {
    package: Package<R>,
    content: usize,
}

pub fn open<'a>(mut package: Package<impl Read + Seek + 'a>) -> Result<Workbook<'a>, Error> {
    if let Some(manifest) = package.find("META-INF/manifest.xml") {
        let mut xml = package.part(manifest)?;
        while let Some(event) = xml.next(false)? {
            if matches!(event, Event::Start(tag) if tag.local_name().as_ref() == "encryption-data")
            {
                return Err(locked());
            }
        }
    }
    let content = package.find(CONTENT).ok_or_else(|| damaged(()))?;
    let sheets = list_sheets(package.part(content)?)?;
    Ok(Workbook { sheets, grid: Box::new(OdsGrid { package, content }) })
}

fn list_sheets(mut xml: Xml<impl BufRead>) -> Result<Vec<Sheet>, Error> {
    let (mut sheets, mut style, mut hidden_styles) = (Vec::new(), None, HashSet::new());
    while let Some(event) = xml.next(false)? {
        let Event::Start(tag) = event else { continue };
        let read = || attributes(&tag, ["name", "style-name", "display"]);
        match tag.local_name().as_ref() {
            "style" | "table" if tag.len() > LONGEST_NAME * 8 => return Err(damaged(())),
            "style" => [style, ..] = read(),
            "table-properties" if read()[2].as_deref() == Some("false") => {
                hidden_styles.insert(style.take());
            }
            "table" => {
                let [name, style, _] = read();
                let visible = !hidden_styles.contains(&style);
                sheets.push(Sheet { name: name.unwrap_or_default(), visible });
            }
            _ => continue,
        }
        if sheets.len() + hidden_styles.len() > MOST_SHEETS {
            return Err(too_large("too many sheets"));
        }
    }
    Ok(sheets)
}

fn repeats(value: Option<String>) -> Result<u32, Error> {
    value.map_or(Ok(1), |value| value.parse().map_err(damaged))
}

impl<R: Read + Seek> Grid for OdsGrid<R> {
    fn read(&mut self, sheet: usize, visit: Visit) -> Result<(), Error> {
        let mut xml = self.package.part(self.content)?;
        let (mut tables, mut number, mut merges) = (0, 1, Merges::default());
        while let Some(event) = xml.next(false)? {
            let Event::Start(tag) = event else { continue };
            match tag.local_name().as_ref() {
                "table" if tables > sheet => break,
                "table" => tables += 1,
                "table-row" if tables > sheet => {
                    let [times, shown] = attributes(&tag, ["number-rows-repeated", "visibility"]);
                    let (first, hidden) = (number, shown.is_some_and(|it| it != "visible"));
                    number += u64::from(repeats(times)?);
                    let Some(row) = read_row(&mut xml, first, &mut merges)? else { continue };
                    for number in first..number {
                        if !merges.visit(Cells { number, hidden, ..row.clone() }, visit)? {
                            return Ok(());
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn read_row(
    xml: &mut Xml<impl BufRead>,
    number: u64,
    merges: &mut Merges,
) -> Result<Option<Cells>, Error> {
    let (mut row, mut column) = (RowBuilder::default(), 0);
    loop {
        let (stored, times) = match xml.next(false)?.ok_or_else(|| damaged(()))? {
            Event::Start(tag) => Stored::read(&tag)?,
            Event::End(_) => return Ok(row.take()),
            _ => continue,
        };
        let below = stored.rows.saturating_sub(1);
        let shown = stored.show(read_text(xml)?);
        for at in (column..column + times as usize).take_while(|_| !shown.is_empty()) {
            if row.cells.flaw.is_some() {
                break;
            }
            row.put(at, shown.clone())?;
            // The file itself tells which cells are covered, so only the first column matters.
            if below > 0
                && let Ok(top) = u32::try_from(number - 1)
            {
                let left = at as u32;
                merges
                    .add(Dimensions { start: (top, left), end: (top.saturating_add(below), left) });
            }
        }
        column += times as usize;
    }
}

/// A cell's value, which stands beside its text.
struct Stored {
    kind: Option<String>,
    number: Option<f64>,
    date: Option<String>,
    text: Option<String>,
    has_formula: bool,
    /// It lies under a merged cell.
    is_covered: bool,
    /// More than 1 if it is merged with cells below it.
    rows: u32,
}

impl Stored {
    /// Also gives how many columns the cell fills.
    fn read(tag: &BytesStart) -> Result<(Self, u32), Error> {
        let [kind, number, date, text, formula, times, rows] = attributes(
            tag,
            [
                "value-type",
                "value",
                "date-value",
                "string-value",
                "formula",
                "number-columns-repeated",
                "number-rows-spanned",
            ],
        );
        let (number, has_formula) = (number.and_then(|it| it.parse().ok()), formula.is_some());
        let is_covered = tag.local_name().as_ref() != "table-cell";
        Ok((
            Self { kind, number, date, text, has_formula, is_covered, rows: repeats(rows)? },
            repeats(times)?,
        ))
    }

    fn show(self, text: Option<String>) -> Shown {
        let hides_digits = |text: &str, number| text.contains("E+") && has_every_digit(number);
        let whole = self.number.and_then(|number| {
            let is_wanted = text.as_ref().is_none_or(|text| hides_digits(text, number));
            whole_number(number).filter(|whole| is_wanted || whole.note.is_some())
        });
        match (self.kind.as_deref(), whole, text.or(self.text)) {
            _ if self.is_covered => Shown::default(),
            (Some("error"), _, text) => Shown::error(text.unwrap_or_default()),
            (_, Some(whole), _) => whole,
            (Some("string"), _, text) => Shown::text(text.unwrap_or_default()),
            (_, _, Some(text)) => {
                Shown::date(text.trim().into(), self.date.and_then(|it| it.parse().ok()))
            }
            (Some(_), ..) => Shown::refused("", "has no text; open the workbook and save it again"),
            (None, ..) if self.has_formula => Shown::uncomputed(),
            (None, ..) => Shown::default(),
        }
    }
}

/// Reads to the end of a cell. Its text is in its own paragraphs, and not in those of a comment.
fn read_text(xml: &mut Xml<impl BufRead>) -> Result<Option<String>, Error> {
    let (mut text, mut depth, mut in_paragraph) = (None::<String>, 0, false);
    loop {
        let event = xml.next(true)?.ok_or_else(|| damaged(()))?;
        match &event {
            Event::Start(tag) if depth == 0 => {
                (depth, in_paragraph) = (1, tag.local_name().as_ref() == "p");
                if in_paragraph {
                    text = Some(text.map_or_else(String::new, |text| text + "\n"));
                }
                continue;
            }
            Event::Start(_) => depth += 1,
            Event::End(_) if depth == 0 => return Ok(text),
            Event::End(_) => depth -= 1,
            _ => {}
        }
        let wanted = |text: &&mut String| in_paragraph && depth > 0 && text.len() <= ROW_BYTES;
        let Some(text) = text.as_mut().filter(wanted) else { continue };
        match event {
            Event::Text(part) => text.push_str(&part.xml10_content()),
            Event::CData(part) => text.push_str(&part.xml10_content()),
            Event::GeneralRef(name) => match name.resolve_char_ref().map_err(damaged)? {
                Some(character) => text.push(character),
                None => text.push_str(resolve_xml_entity(&name).ok_or_else(|| damaged(()))?),
            },
            Event::Start(tag) => match tag.local_name().as_ref() {
                "s" => {
                    let [count] = attributes(&tag, ["c"]);
                    text.push_str(&" ".repeat((repeats(count)? as usize).min(ROW_BYTES + 1)));
                }
                "tab" => text.push('\t'),
                "line-break" => text.push('\n'),
                _ => {}
            },
            _ => {}
        }
    }
}
