//! From a file's bytes to its text.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, FILE_BYTES};

const BLOCK_BYTES: usize = 64 * 1024;

/// Finds an encoding by any of its usual names.
pub fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("not an encoding such as utf-8, windows-1252 or utf-16le")
}

/// Copies a pipe to a temporary file, so that it can be read more than once.
pub fn seekable(pipe: impl Read) -> io::Result<File> {
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut pipe.take(FILE_BYTES + 1), &mut copy)?;
    Ok(copy)
}

/// A file that can be read as UTF-8 from its start, any number of times.
pub struct Text<R> {
    file: R,
    encoding: &'static Encoding,
}

impl<R: Read + Seek> Text<R> {
    pub fn new(mut file: R, given: Option<&'static Encoding>) -> Result<Self, Error> {
        let mut bytes = BufReader::with_capacity(BLOCK_BYTES, &mut file);
        let start = bytes.fill_buf()?;
        let encoding = match Encoding::for_bom(start).map(|(marked, _)| marked).or(given) {
            Some(encoding) => encoding,
            None => detect(bytes)?,
        };
        Ok(Self { file, encoding })
    }

    pub fn encoding(&self) -> &'static Encoding {
        self.encoding
    }

    /// Bytes that the encoding does not allow come out as U+FFFD, for which their row is refused.
    pub fn reader(&mut self) -> io::Result<impl BufRead> {
        self.file.rewind()?;
        let text =
            DecodeReaderBytesBuilder::new().encoding(Some(self.encoding)).build(&mut self.file);
        Ok(BufReader::with_capacity(BLOCK_BYTES, text))
    }
}

fn detect(mut bytes: impl BufRead) -> io::Result<&'static Encoding> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // The detector is slow from the first accent on, and four blocks tell it enough.
    let mut telling_blocks = 0;
    while telling_blocks < 4 {
        let block = bytes.fill_buf()?;
        telling_blocks += u8::from(detector.feed(block, block.is_empty()));
        match block.len() {
            0 => break,
            length => bytes.consume(length),
        }
    }
    // The hint settles close calls for Windows-1252: a short `não` is also the Romanian `năo`.
    Ok(detector.guess(Some(b"br"), Utf8Detection::Allow))
}
