//! The zip archive of an `.xlsx` or `.ods` file, whose XML parts are read in bounded memory.

use std::io::{BufRead, BufReader, Read, Seek, Take};

use quick_xml::{
    Reader, XmlVersion,
    events::{BytesStart, Event},
};
use zip::ZipArchive;

use super::{damaged, too_large};
use crate::{Error, ROW_BYTES, UNPACKED_BYTES};

/// The markup that may be read at a stretch, such as one cell's.
const STRETCH_BYTES: u64 = 4 * ROW_BYTES as u64;
const DEEPEST: usize = 64;
const LONGEST_NAME: usize = 256;
const MOST_PARTS: usize = 100_000;

pub struct Package<R> {
    zip: ZipArchive<R>,
    /// In lower case, with forward slashes.
    pub names: Vec<String>,
}

impl<R: Read + Seek> Package<R> {
    /// Goes by the sizes that the archive states, to which [`Self::part`] holds it.
    pub fn open(file: R) -> Result<Self, Error> {
        let mut zip = ZipArchive::new(file).map_err(damaged)?;
        if zip.len() > MOST_PARTS {
            return Err(too_large("too many parts"));
        }
        let mut unpacked = 0_u64;
        for index in 0..zip.len() {
            unpacked = unpacked.saturating_add(zip.by_index_raw(index).map_err(damaged)?.size());
        }
        if unpacked > UNPACKED_BYTES {
            return Err(too_large(&format!("more than {} GiB unpacked", UNPACKED_BYTES >> 30)));
        }
        let plain = |name| String::from_utf8_lossy(name).replace('\\', "/").to_ascii_lowercase();
        Ok(Self { names: zip.file_names_raw().map(plain).collect(), zip })
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|it| it.eq_ignore_ascii_case(name))
    }

    pub fn part(&mut self, index: usize) -> Result<Xml<impl BufRead>, Error> {
        let part = self.zip.by_index(index).map_err(damaged)?;
        let size = part.size();
        let text = BufReader::with_capacity(1 << 16, part.take(size.saturating_add(1)));
        let mut reader = Reader::from_reader(text.take(STRETCH_BYTES));
        reader.config_mut().expand_empty_elements = true;
        Ok(Xml { reader, size, event: Vec::new(), depth: 0 })
    }

    pub fn into_file(self) -> R {
        self.zip.into_inner()
    }
}

pub struct Xml<R> {
    reader: Reader<Take<R>>,
    pub size: u64,
    event: Vec<u8>,
    depth: usize,
}

impl<R: BufRead> Xml<R> {
    /// The next event, or `None` at the end. One that is `within` a cell shares its stretch.
    pub fn next(&mut self, within: bool) -> Result<Option<Event<'_>>, Error> {
        if !within {
            self.reader.get_mut().set_limit(STRETCH_BYTES);
        }
        self.event.clear();
        let event = self.reader.read_event_into(&mut self.event);
        if self.reader.get_ref().limit() == 0 {
            return Err(too_large(&format!("a cell of more than {} MiB", ROW_BYTES >> 20)));
        }
        let event = event.map_err(damaged)?;
        match &event {
            Event::Start(tag) if tag.name().as_ref().len() > LONGEST_NAME => {
                return Err(damaged(()));
            }
            Event::Start(_) => self.depth += 1,
            Event::End(_) => self.depth = self.depth.saturating_sub(1),
            Event::Eof if self.depth > 0 => return Err(damaged(())),
            _ => {}
        }
        if self.depth > DEEPEST || self.reader.buffer_position() > self.size {
            return Err(damaged(()));
        }
        Ok(Some(event).filter(|event| !matches!(event, Event::Eof)))
    }
}

/// The values of a tag's attributes with these names, whatever their prefixes. Of two, the last counts.
pub fn attributes<const N: usize>(tag: &BytesStart, names: [&str; N]) -> [Option<String>; N] {
    let mut values = [const { None }; N];
    for attribute in tag.attributes().with_checks(false).map_while(Result::ok) {
        if let Some(at) = names.iter().position(|it| *it == attribute.key.local_name().as_ref()) {
            values[at] = attribute.normalized_value(XmlVersion::Implicit1_0).ok().map(Into::into);
        }
    }
    values
}
