//! Checks rows one by one, and keeps the sound ones on disk until they are queued.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
};

use encoding_rs::Encoding;
use prost::Message as _;
use ritmo_core::{Invalid, bounds, message};
use ritmo_proto::{Message, Priority};

use crate::{Error, Faults, MESSAGES, Options, fields::Fields, header::Columns, keys::Keys};

/// Bytes of messages in one enqueue. The rest is room for the account and the batch.
const CHUNK_BYTES: usize = bounds::GRPC_BYTES - 4 * bounds::NAME_BYTES;
/// Ignored headings that are named. JSON keys can differ on every line.
const IGNORED_HEADINGS: usize = 20;

/// A message and where it came from.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Row {
    #[prost(uint64, tag = 1)]
    pub number: u64,
    #[prost(message, required, tag = 2)]
    pub message: Message,
}

/// What a sound file holds.
#[derive(Debug, Default)]
pub struct Summary {
    pub messages: u64,
    /// How many of them are bulk.
    pub bulk: u64,
    /// Rows with a key of their own, which may belong to another message in the outbox.
    pub own_keys: u64,
    /// Rows with no key that equal an earlier row. Each is a message of its own.
    pub repeats: u64,
    /// Rows that equal an earlier row, key and all. They are not among the messages.
    pub merged: u64,
    /// The earliest and the latest `not_before`, in seconds since 1970. None counts as 0.
    pub first_start: i64,
    pub last_start: i64,
    /// The earliest `expires_at`.
    pub first_end: Option<i64>,
    pub ignored_headings: BTreeSet<String>,
    pub encoding: &'static str,
}

/// The messages of a sound file.
#[derive(Debug)]
pub struct Checked {
    pub summary: Summary,
    rows: File,
}

impl Checked {
    /// The rows in the file's order, as many at a time as one enqueue takes. Each call starts
    /// over, and spoils the reader from the call before.
    pub fn chunks(&mut self) -> io::Result<Chunks> {
        self.rows.rewind()?;
        Ok(Chunks { rows: BufReader::new(self.rows.try_clone()?), held: None })
    }
}

/// Reads the rows of a sound file.
pub struct Chunks {
    rows: BufReader<File>,
    /// The row that did not fit in the chunk before.
    held: Option<Row>,
}

impl Chunks {
    /// Empty after the last row.
    pub fn read(&mut self) -> io::Result<Vec<Row>> {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while let Some(row) = self.row()? {
            // A row is a little longer than its message is inside a request.
            bytes += row.encoded_len();
            if chunk.len() == bounds::PAGE || bytes > CHUNK_BYTES {
                self.held = Some(row);
                break;
            }
            chunk.push(row);
        }
        Ok(chunk)
    }

    fn row(&mut self) -> io::Result<Option<Row>> {
        if self.held.is_some() || self.rows.fill_buf()?.is_empty() {
            return Ok(self.held.take());
        }
        let mut length = [0; 4];
        self.rows.read_exact(&mut length)?;
        let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
        self.rows.read_exact(&mut bytes)?;
        Ok(Some(Row::decode(&bytes[..])?))
    }
}

pub struct Checker<'a> {
    options: &'a Options,
    keys: Keys,
    faults: Faults,
    summary: Summary,
    rows: BufWriter<File>,
}

impl<'a> Checker<'a> {
    pub fn new(options: &'a Options, encoding: &'static Encoding) -> io::Result<Self> {
        Ok(Self {
            options,
            keys: Keys::default(),
            faults: Faults::default(),
            summary: Summary {
                encoding: encoding.name(),
                first_start: i64::MAX,
                ..Summary::default()
            },
            rows: BufWriter::new(tempfile::tempfile()?),
        })
    }

    /// Notes the headings that stand for no field, among which a misspelt one would be.
    pub fn ignore(&mut self, headings: &[String], columns: &Columns) {
        let ignored = &mut self.summary.ignored_headings;
        for (heading, field) in headings.iter().map(|heading| heading.trim()).zip(&columns.0) {
            if field.is_none() && !heading.is_empty() && ignored.len() < IGNORED_HEADINGS {
                ignored.insert(heading.to_owned());
            }
        }
    }

    pub fn add(&mut self, number: u64, fields: Result<Fields, Invalid>) -> Result<(), Error> {
        if self.summary.messages + self.faults.count == MESSAGES {
            return Err(Error::File(format!("has more than {MESSAGES} rows; split it")));
        }
        match fields.and_then(|fields| self.row(number, fields)) {
            Ok(Some(row)) => self.keep(&row)?,
            Ok(None) => self.summary.merged += 1,
            Err(cause) => self.faults.add(number, cause),
        }
        Ok(())
    }

    fn row(&mut self, number: u64, fields: Fields) -> Result<Option<Row>, Invalid> {
        let mut message = fields.message(self.options.country.as_ref())?;
        let own_key = !message.key.is_empty();
        // The key comes before the defaults, so that other options do not send the file anew.
        if !own_key {
            let (key, first) = self.keys.derive(&self.options.batch, &message);
            message.key = key;
            self.summary.repeats += u64::from(!first);
        }
        if message.priority() == Priority::Unspecified {
            message.set_priority(self.options.priority.unwrap_or(Priority::Bulk));
        }
        message.not_before = message.not_before.or(self.options.not_before);
        message.expires_at = message.expires_at.or(self.options.expires_at);
        message::normalize(&mut message)?;
        self.summary.own_keys += u64::from(own_key);
        let new = !own_key || self.keys.claim(number, &message)?;
        Ok(new.then_some(Row { number, message }))
    }

    fn keep(&mut self, row: &Row) -> io::Result<()> {
        let summary = &mut self.summary;
        summary.messages += 1;
        summary.bulk += u64::from(row.message.priority() == Priority::Bulk);
        let start = row.message.not_before.map_or(0, |at| at.seconds);
        summary.first_start = summary.first_start.min(start);
        summary.last_start = summary.last_start.max(start);
        let end = row.message.expires_at.map(|at| at.seconds);
        summary.first_end = summary.first_end.into_iter().chain(end).min();
        let bytes = row.encode_to_vec();
        self.rows.write_all(&(bytes.len() as u32).to_le_bytes())?;
        self.rows.write_all(&bytes)
    }

    pub fn finish(self) -> Result<Checked, Error> {
        if self.faults.count > 0 {
            return Err(Error::Rows(self.faults));
        }
        if self.summary.messages == 0 {
            return Err(Error::File("holds no messages".into()));
        }
        let rows = self.rows.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(Checked { summary: self.summary, rows })
    }
}
