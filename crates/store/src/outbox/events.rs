//! Reads an account's events. `lua/outbox/events.lua` writes them.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use bytes::Bytes;
use prost::Message as _;
use ritmo_core::{Invalid, bounds};
use ritmo_proto::{Event, EventType};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Outbox, Writes,
    jobs::{PAGE, timestamp},
};
use crate::{
    StoreError,
    script::{Script, WhenFull},
};

/// For at least this long after [`Outbox::follow`], new events come with a hint.
pub const FOLLOW_LASTS: Duration = Duration::from_secs(300);
/// The entries that one call reads. Each holds the events of one script call.
const MOST_ENTRIES: usize = 200;

static EVENTS: LazyLock<Script> =
    LazyLock::new(|| Script::new("events", "outbox.scripts.events", WhenFull::Runs));

/// Where an event stands: its time in Unix milliseconds, and its number among the account's events.
///
/// Numbers come again after Redis has gone back in time, and so the time decides first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position(u64, u64);

/// Where reading starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum After {
    /// At the oldest event that is kept.
    Start,
    Position(Position),
    Now,
}

#[derive(Serialize)]
struct Reading {
    /// With none, it only asks for the position of the newest event.
    after: Option<Position>,
    most: usize,
    follows: bool,
}

#[derive(Deserialize)]
struct Entries {
    entries: Vec<(Position, Bytes)>,
    last: Position,
}

/// The types and subjects of an entry's events, and the batches of their jobs.
#[derive(Deserialize)]
struct Entry(Vec<i32>, Vec<String>, Vec<String>);

struct StoredEvent {
    position: Position,
    its_type: EventType,
    /// A job's number, or why the account is halted.
    subject: String,
}

impl StoredEvent {
    fn job(&self) -> Option<u64> {
        (self.its_type != EventType::AccountHalted).then(|| self.subject.parse().ok()).flatten()
    }
}

/// Events as they are stored: without their jobs, and perhaps not yet durable.
pub struct Happenings {
    events: Vec<StoredEvent>,
    /// Those of the events' jobs.
    pub batches: Vec<String>,
    /// Where to go on.
    pub next: Position,
    pub more: bool,
}

impl Happenings {
    /// The numbers of the events' jobs.
    pub fn jobs(&self) -> impl Iterator<Item = u64> {
        self.events.iter().filter_map(StoredEvent::job)
    }
}

/// Durable events with their jobs.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct EventPage {
    pub events: Vec<(Position, Event)>,
    /// Where to go on.
    pub next: Position,
    pub more: bool,
}

impl Outbox {
    /// Tells this account's cursors from another's.
    fn cursor_prefix(&self) -> String {
        hex::encode(&Sha256::digest(&self.account)[..4])
    }

    pub fn cursor(&self, Position(time, number): Position) -> String {
        format!("{}-{time}-{number}", self.cursor_prefix())
    }

    /// Reads a cursor, `now`, or nothing.
    pub fn after(&self, text: &str) -> Result<After, Invalid> {
        // Lua counts exactly only up to 2^53.
        let whole = |digits: &str| digits.parse().ok().filter(|it| *it < 1_u64 << 52);
        let position = || {
            let rest = text.strip_prefix(&self.cursor_prefix())?.strip_prefix('-')?;
            let (time, number) = rest.split_once('-')?;
            Some(After::Position(Position(whole(time)?, whole(number)?)))
        };
        match text {
            "" => Ok(After::Start),
            "now" => Ok(After::Now),
            _ => position().ok_or_else(|| {
                Invalid::new("after", "is neither `now` nor a cursor of this account's events")
            }),
        }
    }

    /// Reads what has happened, and asks for a hint of whatever happens next.
    pub async fn follow(&self, after: After) -> Result<Happenings, StoreError> {
        Ok(self.happenings(after, MOST_ENTRIES, true).await?.0)
    }

    /// Up to `most` events.
    pub async fn events(&self, after: After, most: usize) -> Result<EventPage, StoreError> {
        let (Happenings { mut events, next, more, .. }, read) =
            self.happenings(after, most.min(MOST_ENTRIES), false).await?;
        // An event that a failover takes back may be replaced by one that the cursor has passed.
        read.confirm().await?;
        let found = events.len();
        events.truncate(most);
        let mut events = self.with_jobs(&events).await?;
        if let (After::Position(from), Some((first, event))) = (after, events.first_mut()) {
            event.missed = first.1.saturating_sub(from.1 + 1);
        }
        let next = events.last().map_or(next, |(position, _)| *position);
        Ok(EventPage { more: more || events.len() < found, events, next })
    }

    async fn happenings(
        &self,
        after: After,
        most: usize,
        follows: bool,
    ) -> Result<(Happenings, Writes), StoreError> {
        let from = match after {
            After::Start => Some(Position::default()),
            After::Position(position) => Some(position),
            After::Now => None,
        };
        let (Entries { entries, last }, read) =
            self.run(&EVENTS, &Reading { after: from, most, follows }, &[]).await?;
        let (mut events, mut all_batches) = (Vec::new(), Vec::new());
        for (Position(time, last_number), packed) in entries {
            let Entry(types, subjects, batches) =
                rmp_serde::from_slice(&packed).map_err(|_| StoreError::malformed())?;
            let numbers = (last_number + 1).saturating_sub(types.len() as u64)..;
            let stored = |((its_type, subject), number): ((i32, String), u64)| StoredEvent {
                position: Position(time, number),
                its_type: its_type.try_into().unwrap_or_default(),
                subject,
            };
            let each = types.into_iter().zip(subjects).zip(numbers).map(stored);
            events.extend(each.filter(|event| Some(event.position) > from));
            all_batches.extend(batches);
        }
        let (next, more) = match (events.last(), after) {
            (Some(event), _) => (event.position, event.position < last),
            (None, After::Position(position)) => (position, false),
            (None, _) => (last, false),
        };
        Ok((Happenings { events, batches: all_batches, next, more }, read))
    }

    /// As many of these events as fit in a page.
    async fn with_jobs(
        &self,
        stored: &[StoredEvent],
    ) -> Result<Vec<(Position, Event)>, StoreError> {
        let (mut events, mut bytes) = (Vec::new(), 0);
        for chunk in stored.chunks(PAGE) {
            let mut numbers = Vec::from_iter(chunk.iter().filter_map(StoredEvent::job));
            numbers.sort_unstable();
            numbers.dedup();
            let jobs = self.get_many(&numbers).await?.into_iter();
            let jobs: HashMap<_, _> = jobs.map(|job| (job.id.clone(), job)).collect();
            for it in chunk {
                if bytes > bounds::PAGE_BYTES {
                    return Ok(events);
                }
                let (job_id, reason) = match it.job() {
                    Some(_) => (self.job_id(&it.subject), String::new()),
                    None => (String::new(), it.subject.clone()),
                };
                let event = Event {
                    cursor: self.cursor(it.position),
                    r#type: it.its_type.into(),
                    timestamp: timestamp(it.position.0),
                    account: self.account.clone(),
                    job: jobs.get(&job_id).cloned(),
                    job_id,
                    reason,
                    missed: 0,
                };
                bytes += event.encoded_len();
                events.push((it.position, event));
            }
        }
        Ok(events)
    }
}
