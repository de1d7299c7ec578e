//! Queues messages.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::LazyLock,
    time::Duration,
};

use futures_util::future::try_join_all;
use prost::Message as _;
use prost_types::Timestamp;
use ritmo_proto::{Enqueued, Message};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Millis, Outbox, Rank, Writes, batches::history_lasts};
use crate::{
    StoreError, keys,
    script::{Script, WhenFull},
};

/// Messages in one script call, which keeps it to a few milliseconds.
const CHUNK: usize = 100;
const CHUNK_BYTES: usize = 512 * 1024;

static ENQUEUE: LazyLock<Script> =
    LazyLock::new(|| Script::new("enqueue", "outbox.scripts.enqueue", WhenFull::IsRefused));

/// How to queue messages.
#[derive(Debug, Clone, Copy, Default)]
pub struct Admit<'a> {
    pub batch: &'a str,
    /// One for each message, or none.
    pub traceparents: &'a [String],
    /// A fingerprint for each message, and the retention that they are to outlast.
    pub history: Option<(&'a [u64], Duration)>,
    pub dry_run: bool,
    pub max_backlog: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Admission {
    Queued(Vec<Enqueued>),
    /// The keys of the messages at these places belong to other content.
    Conflicts(Vec<usize>),
    BacklogFull,
}

struct Row<'a> {
    place: usize,
    message: &'a Message,
    digest: [u8; 12],
    recipient: String,
    body: Vec<u8>,
}

#[derive(Serialize)]
struct Enqueue<'a> {
    batch: &'a str,
    /// What this chunk and those after it may add to the backlog.
    room: usize,
    max_backlog: u64,
    keys: Vec<&'a str>,
    /// `None` in a dry run.
    messages: Option<Vec<NewJob<'a>>>,
    /// How long the fingerprints are kept, if there are any.
    history_lasts: Option<Millis>,
}

#[derive(Serialize)]
struct NewJob<'a> {
    to: &'a str,
    rank: Rank,
    #[serde(skip_serializing_if = "str::is_empty")]
    traceparent: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_before: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<i64>,
}

#[derive(Deserialize)]
struct Admitted {
    full: bool,
    /// For each message: its job's number, if it has one, and whether that was already there.
    ids: Vec<String>,
    there: Vec<bool>,
    conflicts: Vec<usize>,
}

/// What the recipient would see. Times and priority are left out, so that a caller who works out
/// `expires_at` afresh can still retry.
fn digest(message: &Message) -> [u8; 12] {
    let mut hash = Sha256::new();
    for part in [&message.to, &message.text, &message.media_url, &message.extra_json] {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    let hash = hash.finalize();
    std::array::from_fn(|at| hash[at])
}

/// To the scripts, 0 means no time.
pub(super) fn epoch_millis(time: Timestamp) -> i64 {
    (time.seconds.saturating_mul(1000) + i64::from(time.nanos / 1_000_000)).max(1)
}

fn chunks<'a, 'b>(mut rows: &'a [Row<'b>]) -> Vec<&'a [Row<'b>]> {
    let mut chunks = Vec::new();
    while !rows.is_empty() {
        let mut bytes = 0;
        let fitting = rows.iter().take(CHUNK).take_while(|row| {
            bytes += row.body.len();
            bytes <= CHUNK_BYTES
        });
        let (chunk, rest) = rows.split_at(fitting.count().max(1));
        chunks.push(chunk);
        rows = rest;
    }
    chunks
}

impl Outbox {
    /// Queues checked messages that all have keys, and returns once they are durable.
    pub async fn enqueue(
        &self,
        messages: &[Message],
        admit: Admit<'_>,
    ) -> Result<Admission, StoreError> {
        let (mut rows, mut by_key) = (Vec::<Row>::new(), HashMap::new());
        let (mut row_of, mut conflicts) = (Vec::new(), Vec::new());
        for (place, message) in messages.iter().enumerate() {
            let digest = digest(message);
            match by_key.entry(&message.key) {
                Entry::Vacant(entry) => {
                    row_of.push(*entry.insert(rows.len()));
                    let (recipient, body) = (keys::recipient(&message.to), message.encode_to_vec());
                    rows.push(Row { place, message, digest, recipient, body });
                }
                Entry::Occupied(entry) if rows[*entry.get()].digest == digest => {
                    row_of.push(*entry.get())
                }
                Entry::Occupied(_) => conflicts.push(place),
            }
        }
        if !conflicts.is_empty() {
            return Ok(Admission::Conflicts(conflicts));
        }

        self.can_confirm().await?;
        let chunks = chunks(&rows);
        // Each chunk is atomic. Checking them all first makes the whole as good as that, but for a race.
        let mut admission = Admission::Queued(Vec::new());
        if admit.dry_run || chunks.len() > 1 {
            admission = self.pass(&chunks, Admit { dry_run: true, ..admit }).await?;
        }
        if !admit.dry_run && matches!(admission, Admission::Queued(_)) {
            admission = self.pass(&chunks, admit).await?;
        }
        let Admission::Queued(jobs) = admission else { return Ok(admission) };
        let each = row_of.iter().enumerate().map(|(place, row)| {
            let job = jobs.get(*row)?;
            Some(Enqueued {
                job_id: job.job_id.clone(),
                already_there: job.already_there || rows[*row].place != place,
            })
        });
        each.collect::<Option<_>>().map(Admission::Queued).ok_or_else(StoreError::malformed)
    }

    async fn pass(&self, chunks: &[&[Row<'_>]], admit: Admit<'_>) -> Result<Admission, StoreError> {
        let Admit { batch, traceparents, history, dry_run, max_backlog } = admit;
        let (fingerprints, retention) = history.filter(|_| !dry_run).unzip();
        let history_lasts = retention.map(history_lasts);
        let (mut jobs, mut conflicts, mut writes) = (Vec::new(), Vec::new(), Vec::new());
        let call = |place: usize| async move {
            let chunk = chunks[place];
            let room = chunks[place..].iter().map(|chunk| chunk.len()).sum();
            let messages = chunk.iter().map(|row| NewJob {
                to: &row.recipient,
                rank: Rank(row.message.priority().rank()),
                traceparent: traceparents.get(row.place).map_or("", String::as_str),
                not_before: row.message.not_before.map(epoch_millis),
                expires: row.message.expires_at.map(epoch_millis),
            });
            let keys = chunk.iter().map(|row| row.message.key.as_str()).collect();
            let messages = (!dry_run).then(|| messages.collect());
            let request = Enqueue { batch, room, max_backlog, keys, messages, history_lasts };
            let bodies = chunk.iter().filter(|_| !dry_run).map(|row| &row.body[..]);
            let fingerprint = |row: &Row| Some(fingerprints?.get(row.place)?.to_le_bytes());
            let fingerprints = Vec::from_iter(chunk.iter().filter_map(fingerprint));
            let bytes = chunk.iter().map(|row| &row.digest[..]).chain(bodies);
            let bytes = bytes.chain(fingerprints.iter().map(|it| &it[..]));
            self.run::<Admitted>(&ENQUEUE, &request, &Vec::from_iter(bytes)).await
        };
        // A dry run needs no order, so its calls go together.
        let tried = (0..chunks.len()).filter(|_| dry_run).map(&call);
        let mut tried = try_join_all(Vec::from_iter(tried)).await?.into_iter();
        for (place, chunk) in chunks.iter().enumerate() {
            let (admitted, written) = match tried.next() {
                Some(answer) => answer,
                None => call(place).await?,
            };
            if admitted.full {
                return Ok(Admission::BacklogFull);
            }
            conflicts.extend(admitted.conflicts.iter().flat_map(|at| Some(chunk.get(*at)?.place)));
            if !conflicts.is_empty() && !dry_run {
                break;
            }
            for (number, already_there) in admitted.ids.iter().zip(admitted.there) {
                let job_id = if number.is_empty() { String::new() } else { self.job_id(number) };
                jobs.push(Enqueued { job_id, already_there });
            }
            writes.extend((!dry_run).then_some(written));
        }
        if !conflicts.is_empty() {
            return Ok(Admission::Conflicts(conflicts));
        }
        try_join_all(writes.into_iter().map(Writes::confirm)).await?;
        Ok(Admission::Queued(jobs))
    }
}
