//! A file's headings, for a person to pick its columns from before it is checked.

use std::io::{BufReader, Read, Seek};

use crate::{
    Error, Options,
    cells::{Grid, is_blank},
    csv::SEPARATORS,
    fields::Field,
    header::Columns,
    input::Text,
    json_lines,
    table::{HEADER_ROWS, digits},
    views::MOST_SEARCHED,
    workbook::Wrapping,
};

/// Headings that are given, of a sheet that has more.
const MOST_HEADINGS: usize = 200;

/// The headings of a CSV file, or of one sheet.
#[derive(Debug, PartialEq, Eq)]
pub struct Outline {
    pub sheet: Option<String>,
    /// Without the blank ones.
    pub headings: Vec<String>,
    /// The one that is taken for the recipients unless another is named.
    pub to: Option<String>,
}

impl Outline {
    fn likelihood(&self) -> (bool, bool, usize) {
        // A title above the table may be a usual heading too.
        (self.headings.len() > 1, self.to.is_some(), self.headings.len())
    }
}

/// One for each visible sheet that has headings. JSON Lines has none, as its keys may differ by line.
pub fn outline(mut file: impl Read + Seek) -> Result<Vec<Outline>, Error> {
    let (options, mut all) = (Options::default(), Vec::new());
    if let Some(wrapping) = Wrapping::of(&mut file)? {
        let mut workbook = wrapping.open(BufReader::new(file), &options)?;
        let visible = workbook.sheets.into_iter().enumerate().filter(|(_, sheet)| sheet.visible);
        for (view, sheet) in visible.take(MOST_SEARCHED) {
            let found = likeliest(&mut *workbook.grid, view)?;
            all.extend(found.map(|found| Outline { sheet: Some(sheet.name), ..found }));
        }
    } else {
        let mut text = Text::new(file, None)?;
        if json_lines::begins(text.reader()?)? {
            return Ok(all);
        }
        for view in 0..SEPARATORS.len() {
            all.extend(likeliest(&mut text, view)?);
        }
        let best = all.into_iter().rev().max_by_key(|it| (it.to.is_some(), it.headings.len()));
        all = Vec::from_iter(best);
    }
    if all.is_empty() { Err(Error::File("has no header; add one".into())) } else { Ok(all) }
}

/// No row from the first phone number on is offered: picking it would leave that person out.
fn likeliest(grid: &mut dyn Grid, view: usize) -> Result<Option<Outline>, Error> {
    let (mut best, mut seen) = (None::<Outline>, 0);
    grid.read(view, &mut |row| {
        let named = row.values.iter().filter(|cell| !is_blank(cell)).take(MOST_HEADINGS);
        let headings = Vec::from_iter(named.map(|cell| cell.trim().to_owned()));
        let is_number = |cell: &String| digits(cell) >= 9 || (digits(cell) >= 7 && best.is_some());
        let is_binary =
            |cell: &String| cell.contains(|c: char| c.is_control() && !c.is_whitespace());
        if headings.iter().any(|cell| is_number(cell) || is_binary(cell)) {
            return Ok(false);
        }
        let columns = Columns::new(headings, &Options::default());
        let to = columns.of(Field::To).filter(|_| columns.check_unique().is_ok());
        let to = to.map(|at| columns.headings[at].clone());
        let found = Outline { sheet: None, headings: columns.headings, to };
        if found.likelihood() > best.as_ref().map_or((false, false, 0), Outline::likelihood) {
            best = Some(found);
        }
        seen += 1;
        Ok(seen < HEADER_ROWS)
    })?;
    Ok(best)
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    fn of(text: &str) -> Result<(Vec<String>, Option<String>), Error> {
        outline(Cursor::new(text)).map(|mut all| all.remove(0)).map(|it| (it.headings, it.to))
    }

    #[test]
    fn headings_are_found_under_a_title_whether_or_not_one_is_a_usual_one() {
        let (headings, to) =
            of("Clientes 04/03/2027\n\nNome;; Celular \nAna;;11 99999-0001\n").unwrap();
        assert_eq!((headings, to), (vec!["Nome".into(), "Celular".into()], Some("Celular".into())));
        let (headings, to) = of("Nome,Linha\nAna,11 99999-0001,more\n").unwrap();
        assert_eq!((headings, to), (vec!["Nome".into(), "Linha".into()], None));
        assert_eq!(of("Telefone,Celular\n1,2\n").unwrap().1, None);
    }

    #[test]
    fn neither_a_person_nor_binary_data_is_offered_as_a_heading() {
        assert!(of("GIF89a\u{1}\0\n").is_err());
        assert!(of("Ana,+55 11 99999-0001\nBia,+55 11 99999-0002\n").is_err());
        assert!(outline(Cursor::new("{\"to\": \"+5511999990001\"}\n")).unwrap().is_empty());
    }
}
