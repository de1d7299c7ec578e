//! Goes through an `.xlsx` file before calamine does. That bounds what calamine will hold in memory,
//! and finds what it does not tell: hidden rows, and formulas that were never computed. It also
//! notes the merged cells, for which calamine would go through the whole sheet once more.

use std::{
    collections::HashMap,
    io::{BufRead, Read, Seek},
};

use calamine::Dimensions;
use quick_xml::events::Event;

use super::{
    damaged,
    package::{Package, Xml, attributes},
    too_large,
};
use crate::{Error, SHARED_TEXT_BYTES};

/// What a string costs in memory beside its text.
const STRING_BYTES: u64 = 48;
const MOST_CELLS: usize = 100_000_000;
/// A merged area counts as so many cells, for the memory that it takes.
const MERGE_CELLS: usize = 40;
/// In a part that is held whole, such as the styles.
const HELD_BYTES: u64 = 16 << 20;
/// Excel allows 65,490 styles, and lists each in two tables. Each gets a copy of its format and font.
const MOST_STYLES: usize = 140_000;
const STYLE_TAG_BYTES: usize = 1024;

/// What calamine does not tell of one cell.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Finding {
    #[default]
    Nothing,
    HiddenRow,
    /// It has a formula, whose result is not known to be text.
    Formula,
}

#[derive(Default)]
pub struct SheetFindings {
    /// Its cells in the file's order, up to the last that has a finding.
    pub cells: Vec<Finding>,
    pub merged: Vec<Dimensions>,
}

#[derive(Default)]
pub struct Survey {
    /// By name.
    pub sheets: HashMap<String, SheetFindings>,
    /// The program that wrote it left the formulas for a spreadsheet to compute.
    pub is_uncomputed: bool,
    cells: usize,
}

impl Survey {
    pub fn of(package: &mut Package<impl Read + Seek>) -> Result<Self, Error> {
        let mut survey = Self::default();
        let (mut sheets, mut targets, mut folder) = (Vec::new(), HashMap::new(), None);
        for (index, path) in package.names.clone().iter().enumerate() {
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
            match name {
                "sharedstrings.xml" => weigh_strings(package.part(index)?)?,
                "styles.xml" => weigh_styles(held(package.part(index)?)?)?,
                "workbook.xml" => {
                    sheets = survey.list_sheets(held(package.part(index)?)?)?;
                    folder = Some(parent.to_owned());
                }
                "workbook.xml.rels" => targets = list_targets(held(package.part(index)?)?)?,
                ".rels" | "theme1.xml" => drop(list_targets(held(package.part(index)?)?)?),
                _ => {}
            }
        }
        let folder = folder.ok_or_else(|| {
            Error::File("is a zip archive, but no .xlsx or .ods workbook; save it as one".into())
        })?;
        for (name, id) in sheets {
            // Taking the target out refuses two sheets with one part, which would be read twice.
            let Some(target) = targets.remove(&id) else { continue };
            let path = target.strip_prefix('/').map_or(format!("{folder}/{target}"), Into::into);
            let index = package.find(path.trim_start_matches('/')).ok_or_else(|| damaged(()))?;
            package.names[index].clear();
            let findings = survey.go_through_sheet(package.part(index)?)?;
            survey.sheets.insert(name, findings);
        }
        Ok(survey)
    }

    /// Each sheet's name, and the id of its part.
    fn list_sheets(&mut self, mut xml: Xml<impl BufRead>) -> Result<Vec<(String, String)>, Error> {
        let mut sheets = Vec::new();
        while let Some(event) = xml.next(false)? {
            let Event::Start(tag) = event else { continue };
            match (tag.local_name().as_ref(), attributes(&tag, ["name", "id", "fullCalcOnLoad"])) {
                ("sheet", [Some(name), Some(id), _]) => sheets.push((name, id)),
                ("calcPr", [.., on_load]) => self.is_uncomputed = is_true(on_load),
                _ => {}
            }
        }
        Ok(sheets)
    }

    fn go_through_sheet(&mut self, mut xml: Xml<impl BufRead>) -> Result<SheetFindings, Error> {
        let (mut found, mut cells) = (SheetFindings::default(), 0);
        let (mut in_cell, mut is_hidden, mut is_text) = (false, false, false);
        while let Some(event) = xml.next(in_cell)? {
            let finding = match &event {
                Event::Start(tag) => match tag.local_name().as_ref() {
                    "row" => {
                        let [hidden, height] = attributes(tag, ["hidden", "ht"]);
                        is_hidden =
                            is_true(hidden) || height.is_some_and(|it| it.parse() == Ok(0.0));
                        continue;
                    }
                    "c" => {
                        (in_cell, is_text, cells) = (true, tag.contains("t=\"str\""), cells + 1);
                        if is_hidden { Finding::HiddenRow } else { Finding::Nothing }
                    }
                    "f" if in_cell && !is_hidden && !is_text => Finding::Formula,
                    "mergeCell" => {
                        let [reference] = attributes(tag, ["ref"]);
                        found.merged.extend(reference.as_deref().and_then(area));
                        self.cells += MERGE_CELLS;
                        Finding::Nothing
                    }
                    _ => continue,
                },
                Event::End(tag) => {
                    in_cell &= tag.local_name().as_ref() != "c";
                    continue;
                }
                _ => continue,
            };
            if self.cells + cells > MOST_CELLS {
                return Err(too_large(&format!("more than {MOST_CELLS} cells")));
            }
            if finding != Finding::Nothing {
                found.cells.resize(cells - 1, Finding::Nothing);
                found.cells.push(finding);
            }
        }
        self.cells += cells;
        Ok(found)
    }
}

/// Reads `B2:C4`.
fn area(reference: &str) -> Option<Dimensions> {
    let place = |cell: &str| {
        let (letters, digits) = cell.split_at(cell.find(|it: char| it.is_ascii_digit())?);
        let column = letters.chars().try_fold(0_u32, |column, letter| {
            column.checked_mul(26)?.checked_add(letter.to_digit(36)? - 9)
        });
        Some((digits.parse::<u32>().ok()?.checked_sub(1)?, column?.checked_sub(1)?))
    };
    let (start, end) = reference.split_once(':')?;
    Some(Dimensions { start: place(start)?, end: place(end)? })
}

fn is_true(value: Option<String>) -> bool {
    matches!(value.as_deref(), Some("1" | "true"))
}

fn held<R>(xml: Xml<R>) -> Result<Xml<R>, Error> {
    if xml.size > HELD_BYTES { Err(too_large("too many styles or names")) } else { Ok(xml) }
}

/// The path of each part that a list of relationships names, by its id.
fn list_targets(mut xml: Xml<impl BufRead>) -> Result<HashMap<String, String>, Error> {
    let mut targets = HashMap::new();
    while let Some(event) = xml.next(false)? {
        if let Event::Start(tag) = event
            && let [Some(id), Some(target)] = attributes(&tag, ["Id", "Target"])
        {
            targets.insert(id, target);
        }
    }
    Ok(targets)
}

fn weigh_strings(mut xml: Xml<impl BufRead>) -> Result<(), Error> {
    let (mut bytes, mut in_string) = (0, false);
    while let Some(event) = xml.next(in_string)? {
        match event {
            Event::Start(tag) if tag.local_name().as_ref() == "si" => {
                (bytes, in_string) = (bytes + STRING_BYTES, true);
            }
            Event::End(tag) if tag.local_name().as_ref() == "si" => in_string = false,
            Event::Text(text) => bytes += text.len() as u64,
            Event::CData(text) => bytes += text.len() as u64,
            Event::GeneralRef(name) => bytes += name.len().min(4) as u64,
            _ => {}
        }
        if bytes > SHARED_TEXT_BYTES {
            return Err(too_large(&format!("more than {} MiB of text", SHARED_TEXT_BYTES >> 20)));
        }
    }
    Ok(())
}

fn weigh_styles(mut xml: Xml<impl BufRead>) -> Result<(), Error> {
    let mut styles = 0;
    while let Some(event) = xml.next(false)? {
        let Event::Start(tag) = event else { continue };
        match tag.local_name().as_ref() {
            "xf" | "font" | "fill" | "border" => styles += 1,
            "numFmt" | "name" if tag.len() > STYLE_TAG_BYTES => return Err(damaged(())),
            _ => {}
        }
        if styles > MOST_STYLES {
            return Err(too_large("too many styles"));
        }
    }
    Ok(())
}
