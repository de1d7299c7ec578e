//! The rows of a CSV file, with the two things that its parser does not say: each row's number in
//! a spreadsheet, and whether its quotes were sound.

use std::io::{self, BufRead, Read, Seek};

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::{
    Error, ROW_BYTES,
    cells::{Cells, Flaw, Grid, Visit},
    input::Text,
};

/// The views of a CSV file.
pub const SEPARATORS: [u8; 4] = *b",;\t|";

impl<R: Read + Seek> Grid for Text<R> {
    fn read(&mut self, view: usize, visit: Visit) -> Result<(), Error> {
        let mut rows = Rows::new(self.reader()?, SEPARATORS[view]);
        while let Some(row) = rows.next()? {
            if !visit(row)? {
                break;
            }
        }
        Ok(())
    }
}

struct Rows<R> {
    text: R,
    parser: Reader,
    /// The present cell as it is written, and as it was parsed.
    written: Vec<u8>,
    parsed: Vec<u8>,
    number: u64,
    ended: bool,
}

impl<R: BufRead> Rows<R> {
    fn new(text: R, separator: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(separator).build();
        let (written, parsed) = (Vec::new(), vec![0; ROW_BYTES]);
        Self { text, parser, written, parsed, number: 0, ended: false }
    }

    /// The next row that is not an empty line.
    fn next(&mut self) -> io::Result<Option<Cells>> {
        self.count_empty_lines()?;
        if self.ended || self.text.fill_buf()?.is_empty() {
            return Ok(None);
        }
        self.number += 1;
        let mut row = Cells { number: self.number, ..Cells::default() };
        let mut room = ROW_BYTES;
        while let Some((length, last)) = self.cell(&mut room)? {
            let value = &self.parsed[..length];
            if !well_quoted(&self.written, value) {
                row.flaw = Some(Flaw::Quotes);
            }
            row.values.push(String::from_utf8_lossy(value).into_owned());
            if last {
                // Excel obeys a first line of `sep=;`, and does not show it.
                self.number -= u64::from(row.number == 1 && row.values[0].starts_with("sep="));
                return Ok(Some(row));
            }
        }
        self.ended = true;
        Ok(Some(Cells { flaw: Some(Flaw::Endless), ..row }))
    }

    /// The parser would skip them in silence, but a spreadsheet gives each a number.
    fn count_empty_lines(&mut self) -> io::Result<()> {
        let mut previous = self.written.last().copied();
        while let Some(byte) = self.take(b" \r\n")? {
            self.number += u64::from(byte == b'\r' || (byte == b'\n' && previous != Some(b'\r')));
            previous = Some(byte);
        }
        Ok(())
    }

    /// Reads a cell, and gives its length and whether it ends the row; or nothing without `room`.
    fn cell(&mut self, room: &mut usize) -> io::Result<Option<(usize, bool)>> {
        // After `, ` the parser would take an opening quote for text.
        while self.take(b" ")?.is_some() {}
        self.written.clear();
        let mut length = 0;
        loop {
            let input = self.text.fill_buf()?;
            let (result, read, wrote) = self.parser.read_field(input, &mut self.parsed[length..]);
            self.written.extend_from_slice(&input[..read]);
            self.text.consume(read);
            length += wrote;
            *room = room.saturating_sub(read);
            match result {
                _ if *room == 0 => return Ok(None),
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull => return Ok(None),
                ReadFieldResult::Field { record_end } => return Ok(Some((length, record_end))),
                ReadFieldResult::End => return Ok(Some((length, true))),
            }
        }
    }

    fn take(&mut self, any_of: &[u8]) -> io::Result<Option<u8>> {
        let byte = self.text.fill_buf()?.first().copied().filter(|byte| any_of.contains(byte));
        self.text.consume(usize::from(byte.is_some()));
        Ok(byte)
    }
}

/// Whether a cell that opens with a quote doubles every quote inside, and closes at its end.
fn well_quoted(written: &[u8], parsed: &[u8]) -> bool {
    let Some(inside) = written.strip_prefix(b"\"") else { return true };
    let Some(close) = inside.iter().rposition(|byte| *byte == b'"') else { return false };
    let quotes = |bytes: &[u8]| bytes.iter().filter(|byte| **byte == b'"').count();
    let kept = quotes(parsed);
    quotes(&inside[..close]) == 2 * kept
        && parsed.get(close - kept..).is_some_and(|after| after.trim_ascii().is_empty())
}
