//! Goes through the records of an `.xls` file before calamine does. That bounds what calamine will
//! hold in memory, and finds what it does not tell: number formats and hidden rows.
//!
//! The layouts are those of BIFF8, in Microsoft's [MS-XLS].

use std::{
    collections::{HashMap, HashSet},
    io::{Read, Seek, SeekFrom},
    iter,
};

use super::{damaged, locked, too_large};
use crate::{Error, SHARED_TEXT_BYTES};

/// In all sheets, counting the empty ones between those in use.
pub const MOST_CELLS: usize = 3_000_000;
const MOST_BYTES: u64 = 64 << 20;
const BIFF8: u16 = 0x0600;

const FORMULA: u16 = 0x0006;
const END: u16 = 0x000a;
const FILE_PASS: u16 = 0x002f;
const CONTINUE: u16 = 0x003c;
const BOUND_SHEET: u16 = 0x0085;
const MUL_RK: u16 = 0x00bd;
const XF: u16 = 0x00e0;
const MERGE_CELLS: u16 = 0x00e5;
const SST: u16 = 0x00fc;
const LABEL_SST: u16 = 0x00fd;
const NUMBER: u16 = 0x0203;
const ROW: u16 = 0x0208;
const RK: u16 = 0x027e;
const FORMAT: u16 = 0x041e;
const BEGIN: u16 = 0x0809;

#[derive(Default)]
pub struct Records {
    /// The number formats that the file spells out, by id.
    pub codes: HashMap<u16, String>,
    pub sheets: Vec<SheetLooks>,
    /// The number format of each style.
    styles: Vec<u16>,
    /// The bytes of each shared string, of which calamine gives every cell a copy.
    strings: Vec<u32>,
    cells: usize,
    text_bytes: u64,
}

#[derive(Default)]
pub struct SheetLooks {
    /// By row and column, the format of each cell that has one.
    pub formats: HashMap<(u16, u16), u16>,
    pub hidden_rows: HashSet<u16>,
}

fn word(data: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*data.get(at..)?.first_chunk()?))
}

fn double_word(data: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*data.get(at..)?.first_chunk()?) as usize)
}

/// Each record's kind and data.
fn split(mut stream: &[u8]) -> impl Iterator<Item = (u16, &[u8])> + Clone {
    iter::from_fn(move || {
        let (kind, length) = (word(stream, 0)?, word(stream, 2)?);
        let data;
        (data, stream) = stream.get(4..)?.split_at_checked(length.into())?;
        Some((kind, data))
    })
}

fn workbook_stream(file: &mut (impl Read + Seek)) -> Result<Vec<u8>, Error> {
    if file.seek(SeekFrom::End(0))? > MOST_BYTES {
        return Err(too_large(&format!("more than {} MiB in the old .xls form", MOST_BYTES >> 20)));
    }
    let mut compound = cfb::CompoundFile::open(file).map_err(damaged)?;
    if compound.exists("EncryptedPackage") {
        return Err(locked());
    }
    let mut stream = Vec::new();
    if let Ok(found) = compound.open_stream("Workbook") {
        found.take(MOST_BYTES).read_to_end(&mut stream).map_err(damaged)?;
    }
    if split(&stream).next().and_then(|(_, data)| word(data, 0)) != Some(BIFF8) {
        return Err(Error::File("is no workbook of Excel 97 or later; save it as .xlsx".into()));
    }
    Ok(stream)
}

impl Records {
    pub fn read(file: &mut (impl Read + Seek)) -> Result<Self, Error> {
        let stream = workbook_stream(file)?;
        let (mut this, mut starts, mut records) = (Self::default(), Vec::new(), split(&stream));
        while let Some((kind, data)) = records.next().filter(|(kind, _)| *kind != END) {
            match kind {
                FILE_PASS => return Err(locked()),
                FORMAT => this.codes.extend(word(data, 0).zip(format_code(data))),
                XF => this.styles.extend(word(data, 2)),
                BOUND_SHEET => starts.extend(double_word(data, 0)),
                SST => {
                    let rest = records.clone().take_while(|(kind, _)| *kind == CONTINUE);
                    let mut strings = Strings { data, rest: rest.map(|(_, data)| data) };
                    strings.skip(8);
                    this.strings = iter::from_fn(|| strings.measure()).take(MOST_CELLS).collect();
                }
                _ => {}
            }
        }
        // Sheets that overlap would be read many times.
        let mut unread = stream.len();
        for start in starts {
            let looks = this.go_through_sheet(stream.get(start..).unwrap_or_default(), &mut unread);
            this.sheets.push(looks.ok_or_else(|| damaged(()))?);
            if this.cells > MOST_CELLS || this.strings.len() == MOST_CELLS {
                return Err(too_large(&format!("more than {MOST_CELLS} cells")));
            }
            // A sheet is copied once more to be read.
            if this.text_bytes > SHARED_TEXT_BYTES / 2 {
                return Err(too_large(&format!(
                    "more than {} MiB of text",
                    SHARED_TEXT_BYTES >> 21
                )));
            }
        }
        Ok(this)
    }

    fn go_through_sheet(&mut self, stream: &[u8], unread: &mut usize) -> Option<SheetLooks> {
        let (mut looks, mut depth) = (SheetLooks::default(), 0);
        for (kind, data) in split(stream) {
            *unread = unread.checked_sub(4 + data.len())?;
            let styles = match kind {
                BEGIN | END => {
                    depth += if kind == BEGIN { 1 } else { -1 };
                    &[][..]
                }
                // calamine would read on from here, with nothing to bound it.
                _ if depth == 0 => return None,
                // It also trusts this count.
                MERGE_CELLS => {
                    let areas = usize::from(word(data, 0)?);
                    self.cells += data.get(2..2 + 8 * areas)?.len() / 8;
                    &[]
                }
                // A chart has records of its own.
                _ if depth != 1 => &[],
                ROW if word(data, 12)? & 0x20 != 0 => {
                    looks.hidden_rows.insert(word(data, 0)?);
                    &[]
                }
                LABEL_SST => {
                    self.text_bytes += u64::from(*self.strings.get(double_word(data, 6)?)?);
                    data.get(4..10)?
                }
                NUMBER | RK | FORMULA => data.get(4..10)?,
                MUL_RK => data.get(4..)?,
                _ => &[],
            };
            for (across, cell) in styles.chunks_exact(6).enumerate() {
                let place = (word(data, 0)?, word(data, 2)?.checked_add(across as u16)?);
                let format = self.styles.get(usize::from(word(cell, 0)?)).filter(|id| **id != 0);
                looks.formats.extend(format.map(|id| (place, *id)));
                self.cells += 1;
            }
            if depth == 0 || self.cells > MOST_CELLS {
                return Some(looks);
            }
        }
        None
    }
}

/// A string is Latin-1 or UTF-16, as the lowest bit of its flags says.
fn format_code(data: &[u8]) -> Option<String> {
    let (length, is_wide, text) = (word(data, 2)?.into(), data.get(4)? & 1 != 0, data.get(5..)?);
    if !is_wide {
        return Some(text.get(..length)?.iter().copied().map(char::from).collect());
    }
    let units = (0..length).map(|at| word(text, 2 * at)).collect::<Option<Vec<_>>>()?;
    String::from_utf16(&units).ok()
}

/// The table of shared strings, which runs on through further records.
struct Strings<'a, I> {
    data: &'a [u8],
    rest: I,
}

impl<'a, I: Iterator<Item = &'a [u8]>> Strings<'a, I> {
    fn skip(&mut self, mut bytes: usize) -> Option<()> {
        while bytes > self.data.len() {
            bytes -= self.data.len();
            self.data = self.rest.next()?;
        }
        self.data = &self.data[bytes..];
        Some(())
    }

    fn number(&mut self, bytes: usize) -> Option<usize> {
        if self.data.is_empty() && bytes > 0 {
            self.data = self.rest.next()?;
        }
        let number = self.data.get(..bytes)?.iter().rfold(0, |sum, it| sum << 8 | usize::from(*it));
        self.skip(bytes).map(|()| number)
    }

    /// Passes over a string, and gives its bytes as they are stored.
    fn measure(&mut self) -> Option<u32> {
        let (mut left, mut flags) = (self.number(2)?, self.number(1)?);
        let runs = self.number(if flags & 8 != 0 { 2 } else { 0 })?;
        let phonetics = self.number(if flags & 4 != 0 { 4 } else { 0 })?;
        let mut bytes = 0;
        loop {
            let width = 1 + (flags & 1);
            let here = left.min(self.data.len() / width);
            self.skip(here * width)?;
            (left, bytes) = (left - here, bytes + here * width);
            if left == 0 {
                return self.skip(4 * runs + phonetics).map(|()| bytes as u32);
            }
            // A string that is cut begins its next record with new flags.
            self.data = &[];
            flags = self.number(1)?;
        }
    }
}
