//! Chooses the view of a file that holds its messages: a CSV file's separator, or a workbook's sheet.

use std::io::{Read, Seek};

use crate::{
    Error, Options,
    checked::Checker,
    csv::SEPARATORS,
    header::fold,
    input::Text,
    table::{Header, Search},
    workbook::{Sheet, Workbook},
};

/// Sheets in which a header is looked for.
pub const MOST_SEARCHED: usize = 30;

/// The separator is the one that gives the widest header.
pub fn read_csv(
    text: &mut Text<impl Read + Seek>,
    options: &Options,
    checker: &mut Checker,
) -> Result<(), Error> {
    let (mut search, mut headers) = (Search::default(), Vec::new());
    for view in 0..SEPARATORS.len() {
        headers.extend(search.header(text, view, options)?.map(|header| (view, header)));
    }
    match headers.into_iter().rev().max_by_key(|(_, it)| (it.is_complete, it.width())) {
        Some((view, header)) => header.read(text, view, Some(SEPARATORS[view]), options, checker),
        None if !search.found_rows => Ok(()),
        None if text.reader()?.bytes().take(100).any(|byte| matches!(byte, Ok(0))) => {
            let problem =
                "is not text, or is UTF-16 with no byte-order mark: try --encoding utf-16le";
            Err(Error::File(problem.into()))
        }
        None => Err(search.failure(options)),
    }
}

/// The sheet is the one that is named, or else the only visible one with a header.
pub fn read_workbook(
    Workbook { sheets, mut grid }: Workbook,
    options: &Options,
    checker: &mut Checker,
) -> Result<(), Error> {
    let all = Vec::from_iter(0..sheets.len());
    let such = |is: &dyn Fn(&Sheet) -> bool| {
        Vec::from_iter(all.iter().copied().filter(|at| is(&sheets[*at])))
    };
    let choose = |problem: &str, among: &[usize]| {
        let names = Vec::from_iter(among.iter().take(MOST_SEARCHED).map(|at| &sheets[*at].name));
        Err(Error::File(format!("{problem}; choose one of {names:?} with --sheet")))
    };
    let candidates = match &options.sheet {
        Some(name) => Some(such(&|sheet| sheet.name == *name))
            .filter(|exact| !exact.is_empty())
            .unwrap_or_else(|| such(&|sheet| fold(&sheet.name) == fold(name))),
        None => such(&|sheet| sheet.visible),
    };
    match candidates.len() {
        0 => return choose("has no such sheet", &all),
        1..=MOST_SEARCHED => {}
        _ => return choose("has many sheets", &candidates),
    }
    let (mut search, mut headers) = (Search::default(), Vec::<(usize, Header)>::new());
    for sheet in candidates {
        headers.extend(search.header(&mut *grid, sheet, options)?.map(|header| (sheet, header)));
    }
    match &headers[..] {
        [(sheet, header)] => {
            checker.summary.sheet = Some(sheets[*sheet].name.clone());
            header.read(&mut *grid, *sheet, None, options, checker)
        }
        [] if !search.found_rows => Ok(()),
        [] => Err(search.failure(options)),
        _ => choose("has a list on several sheets", &Vec::from_iter(headers.iter().map(|it| it.0))),
    }
}
