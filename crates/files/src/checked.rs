//! Checks rows one by one, and keeps them on disk until they are queued.

use std::{collections::BTreeSet, io};

use ritmo_core::{bounds, message};
use ritmo_proto::{Message, Priority, SheetRow};

use crate::{
    Error, FILE_BYTES, Fault, Faults, Headings, MESSAGES, Options, Spool,
    cells::Cells,
    fields::{Field, Fields},
    header::Columns,
    keys::Keys,
};

/// Bytes of messages in one enqueue. The rest is room for the account and the batch.
const CHUNK_BYTES: usize = bounds::GRPC_BYTES - 4 * bounds::NAME_BYTES;
/// Bytes in one part of a sheet, which Redis takes in one command.
const PART_BYTES: usize = 256 * 1024;
/// Ignored headings that are named. JSON keys can differ on every line.
const IGNORED_HEADINGS: usize = 20;
/// Messages that are shown before any is queued.
const PREVIEWED: usize = 3;

/// A message and where it came from.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Row {
    #[prost(uint64, tag = 1)]
    pub number: u64,
    #[prost(message, required, tag = 2)]
    pub message: Message,
    /// The same for this row in any file and batch.
    #[prost(fixed64, tag = 3)]
    pub fingerprint: u64,
}

/// What a file holds.
#[derive(Debug, Default)]
pub struct Summary {
    pub messages: u64,
    /// How many of them are bulk.
    pub bulk: u64,
    pub first_rows: Vec<Row>,
    /// Rows with a key of their own, which may belong to another message in the outbox.
    pub own_keys: u64,
    /// Rows with no key that equal an earlier row. Each is a message of its own.
    pub repeats: u64,
    /// Rows that equal an earlier row, key and all. They are not among the messages.
    pub merged: u64,
    /// Rows that a workbook does not show. They are not among the messages either.
    pub hidden: u64,
    /// Nor are those that have a fault, with [`Options::skip_invalid`].
    pub skipped: Faults,
    /// The earliest and the latest `not_before`, in seconds since 1970. None counts as 0.
    pub first_start: i64,
    pub last_start: i64,
    /// The earliest `expires_at`.
    pub first_end: Option<i64>,
    pub ignored_headings: BTreeSet<String>,
    /// The heading of the recipients.
    pub to_heading: String,
    /// Some text had a placeholder.
    pub has_placeholders: bool,
    /// That of a text file.
    pub encoding: Option<&'static str>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
}

/// A file that has passed its check.
#[derive(Debug)]
pub struct Checked {
    pub summary: Summary,
    /// Its messages.
    pub rows: Spool<Row>,
    /// The person's own rows, the skipped ones too, and their headings.
    pub sheet: Spool<SheetRow>,
    pub headings: Headings,
}

pub struct Checker<'a> {
    options: &'a Options,
    keys: Keys,
    /// There is a fault that leaving out its row would not mend.
    is_refused: bool,
    /// Rows of every kind, and their bytes.
    seen: u64,
    seen_bytes: u64,
    pub summary: Summary,
    rows: Spool<Row>,
    sheet: Spool<SheetRow>,
    headings: Headings,
    /// Where the present columns are among `headings`.
    places: Option<Vec<Option<usize>>>,
}

impl<'a> Checker<'a> {
    pub fn new(options: &'a Options) -> io::Result<Self> {
        Ok(Self {
            options,
            keys: Keys::default(),
            is_refused: false,
            seen: 0,
            seen_bytes: 0,
            summary: Summary { first_start: i64::MAX, ..Summary::default() },
            rows: Spool::new(CHUNK_BYTES)?,
            sheet: Spool::new(PART_BYTES)?,
            headings: Headings::default(),
            places: None,
        })
    }

    /// Ends the rows that have these columns.
    pub fn leave(&mut self, columns: &Columns) {
        let summary = &mut self.summary;
        let room = IGNORED_HEADINGS.saturating_sub(summary.ignored_headings.len());
        summary.ignored_headings.extend(columns.ignored().take(room).map(Into::into));
        summary.has_placeholders |= columns.filled().next().is_some();
        if let Some(to) = columns.of(Field::To) {
            summary.to_heading = columns.headings[to].trim().into();
        }
        self.places = None;
    }

    pub fn refuse_file(&mut self, fault: Fault) {
        self.is_refused = true;
        self.summary.skipped.add(fault);
    }

    /// Takes every row, also a blank or a hidden one. A workbook or a text with placeholders can
    /// stand for far more than its own size.
    pub fn weigh(&mut self, row: &Cells) -> Result<(), Error> {
        self.seen += 1;
        self.seen_bytes += row.values.iter().map(|cell| cell.len() as u64 + 1).sum::<u64>();
        if self.seen > MESSAGES {
            return Err(Error::File(format!("has more than {MESSAGES} rows; split it")));
        }
        if self.rows.bytes.max(self.seen_bytes) > 2 * FILE_BYTES {
            let problem = format!("gives more than {} GiB of text; split it", FILE_BYTES >> 29);
            return Err(Error::File(problem));
        }
        Ok(())
    }

    /// Checks a row, unless it is known to have a `fault`.
    pub fn add(
        &mut self,
        columns: &Columns,
        row: Cells,
        fault: Option<Fault>,
    ) -> Result<(), Error> {
        let fields = Fields { columns, row: &row, options: self.options };
        let mut own = SheetRow::default();
        match fault.map_or_else(|| self.check(&fields), Err) {
            Ok((checked, is_new)) => {
                own.key.clone_from(&checked.message.key);
                if is_new { self.keep(checked)? } else { self.summary.merged += 1 }
            }
            Err(mut fault) => {
                // Only in a workbook does a column have a letter.
                fault.column = fault.column.filter(|_| self.summary.sheet.is_some());
                own.fault = fault.cause.to_string();
                self.summary.skipped.add(fault);
            }
        }
        let places = self.places.get_or_insert_with(|| self.headings.merge(&columns.headings));
        own.cells = Headings::arrange(places, row.values);
        self.sheet.push(&own)?;
        Ok(())
    }

    /// Also says whether the row is new, and not an earlier one again with the same key.
    fn check(&mut self, fields: &Fields) -> Result<(Row, bool), Fault> {
        let number = fields.row.number;
        if self.options.only_recipients {
            let message = Message { to: fields.recipient()?, ..Message::default() };
            return Ok((Row { number, message, fingerprint: 0 }, true));
        }
        let mut message = fields.message()?;
        let own_key = !message.key.is_empty();
        // These come before the defaults, so that other options do not send the file anew.
        let (fingerprint, first) = self.keys.fingerprint(&message);
        if !own_key {
            message.key = self.keys.derive(&self.options.batch, &message);
        }
        if message.priority() == Priority::Unspecified {
            message.set_priority(self.options.priority.unwrap_or(Priority::Bulk));
        }
        message.not_before = message.not_before.or(self.options.not_before);
        message.expires_at = message.expires_at.or(self.options.expires_at);
        let fault = |cause| fields.row.fault(None, cause);
        message::normalize(&mut message).map_err(fault)?;
        self.summary.repeats += u64::from(!first);
        self.summary.own_keys += u64::from(own_key);
        let is_new = !own_key || self.keys.claim(number, &message).map_err(fault)?;
        Ok((Row { number, message, fingerprint }, is_new))
    }

    fn keep(&mut self, row: Row) -> io::Result<()> {
        let summary = &mut self.summary;
        summary.messages += 1;
        summary.bulk += u64::from(row.message.priority() == Priority::Bulk);
        let start = row.message.not_before.map_or(0, |at| at.seconds);
        summary.first_start = summary.first_start.min(start);
        summary.last_start = summary.last_start.max(start);
        let end = row.message.expires_at.map(|at| at.seconds);
        summary.first_end = summary.first_end.into_iter().chain(end).min();
        self.rows.push(&row)?;
        if summary.first_rows.len() < PREVIEWED {
            summary.first_rows.push(row);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Checked, Error> {
        let Self { summary, rows, sheet, headings, .. } = self;
        let skippable = !self.is_refused && summary.messages > 0;
        if summary.skipped.count > 0 && !(skippable && self.options.skip_invalid) {
            return Err(Error::Rows { faults: summary.skipped, skippable });
        }
        match (summary.messages, summary.hidden) {
            (0, 0) => Err(Error::File("holds no messages".into())),
            (0, _) => Err(Error::File("holds no messages but in hidden rows".into())),
            _ => Ok(Checked { summary, rows, sheet, headings }),
        }
    }
}
