//! Queues messages.

use std::collections::{HashMap, hash_map::Entry};

use prost::Message as _;
use prost_types::Timestamp;
use ritmo_proto::{Enqueued, Message};
use sha2::{Digest, Sha256};

use super::Outbox;
use crate::{StoreError, keys, link::Primary, script};

/// Messages in one script call, which keeps it to a few milliseconds.
const CHUNK: usize = 100;
const CHUNK_BYTES: usize = 512 * 1024;

/// How to queue messages.
#[derive(Debug, Clone, Copy, Default)]
pub struct Admit<'a> {
    pub batch: &'a str,
    /// One for each message, or none.
    pub traceparents: &'a [String],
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

fn epoch_millis(time: Option<Timestamp>) -> String {
    time.map_or_else(String::new, |time| {
        (time.seconds.saturating_mul(1000) + i64::from(time.nanos / 1_000_000)).to_string()
    })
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

        let line = self.line().await?;
        line.can_confirm()?;
        let chunks = chunks(&rows);
        // Each chunk is atomic. Checking them all first makes the whole as good as that, but for a race.
        let mut admission = Admission::Queued(Vec::new());
        if admit.dry_run || chunks.len() > 1 {
            admission = self.pass(&line, &chunks, Admit { dry_run: true, ..admit }).await?;
        }
        if !admit.dry_run && matches!(admission, Admission::Queued(_)) {
            admission = self.pass(&line, &chunks, admit).await?;
            line.confirm().await?;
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

    async fn pass(
        &self,
        line: &Primary,
        chunks: &[&[Row<'_>]],
        admit: Admit<'_>,
    ) -> Result<Admission, StoreError> {
        let (mut jobs, mut conflicts) = (Vec::new(), Vec::new());
        let mut left: usize = chunks.iter().map(|chunk| chunk.len()).sum();
        for chunk in chunks {
            let fill = |command: &mut redis::Cmd| {
                command.arg(admit.batch).arg(u8::from(admit.dry_run));
                command.arg(left).arg(admit.max_backlog);
                for Row { place, message, digest, recipient, body } in *chunk {
                    command
                        .arg(&message.key)
                        .arg(&digest[..])
                        .arg(recipient)
                        .arg(message.priority().rank() + 1);
                    command
                        .arg(epoch_millis(message.not_before))
                        .arg(epoch_millis(message.expires_at));
                    command.arg(admit.traceparents.get(*place).map_or("", String::as_str));
                    command.arg(if admit.dry_run { &[] } else { &body[..] });
                }
            };
            let (full, results): (bool, Vec<(String, u8)>) =
                self.run(line, &script::ENQUEUE, fill).await?;
            if full {
                return Ok(Admission::BacklogFull);
            }
            for (row, (number, result)) in chunk.iter().zip(results) {
                let job_id = number.parse().map(|number| self.job_id(number)).unwrap_or_default();
                jobs.push(Enqueued { job_id, already_there: result == 1 });
                conflicts.extend((result == 2).then_some(row.place));
            }
            if !conflicts.is_empty() && !admit.dry_run {
                break;
            }
            left -= chunk.len();
        }
        Ok(if conflicts.is_empty() {
            Admission::Queued(jobs)
        } else {
            Admission::Conflicts(conflicts)
        })
    }
}
