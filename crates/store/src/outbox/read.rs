//! Reads, counts, retries and cancels jobs.

use std::time::{Duration, SystemTime};

use prost::Message as _;
use prost_types::Timestamp;
use redis::Cmd;
use ritmo_proto::{Attempt, Counts, Job, JobState, Message};

use super::{Outbox, View, dispatch::RawView, millis};
use crate::{StoreError, keys, script};

/// `MOST_SELECTED` in `lua/outbox/shared/5_select.lua`.
const CHUNK: usize = 50;

/// Which jobs of an account. An empty field matches all.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pick<'a> {
    pub states: &'a [JobState],
    pub batch: &'a str,
    /// In plain form.
    pub to: &'a str,
}

impl Pick<'_> {
    fn fill(&self, command: &mut Cmd, after: u64) {
        let digits: String = self.states.iter().map(|state| (*state as i32).to_string()).collect();
        command.arg(if digits.is_empty() { "1234567" } else { &digits }).arg(self.batch);
        command
            .arg(if self.to.is_empty() { String::new() } else { keys::recipient(self.to) })
            .arg(after);
    }
}

/// What a person asks to be done with jobs.
#[derive(Debug, Clone, Copy)]
pub enum Change<'a> {
    Retry { by: &'a str, request_id: &'a str },
    Cancel,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Tally {
    /// Of the batch, if one was named. The rest is of the whole account.
    pub counts: Counts,
    /// Jobs that are due or being sent, by rank.
    pub due: [u64; 3],
    pub oldest_wait: Duration,
    pub sent_lately: u64,
    pub view: View,
}

type RawAttempt = (u64, u64, String, i32, u32, String, String, String);
type RawJob = (u64, String, Vec<u8>, i32, u64, u64, u32, Vec<RawAttempt>);

fn timestamp(epoch_millis: u64) -> Option<Timestamp> {
    (epoch_millis > 0)
        .then(|| (SystemTime::UNIX_EPOCH + Duration::from_millis(epoch_millis)).into())
}

fn attempt(
    (started, ended, worker, outcome, status, code, message_id, retried_by): RawAttempt,
) -> Attempt {
    Attempt {
        started_at: timestamp(started),
        ended_at: timestamp(ended),
        worker,
        outcome,
        status,
        code,
        message_id,
        retried_by,
    }
}

impl Outbox {
    /// Some of the picked jobs whose numbers are above `after`, oldest first, and where to go on.
    pub async fn list(
        &self,
        pick: Pick<'_>,
        after: u64,
    ) -> Result<(Vec<Job>, Option<u64>), StoreError> {
        self.read(|command| pick.fill(command, after)).await
    }

    pub async fn get(&self, number: u64) -> Result<Option<Job>, StoreError> {
        let fill = |command: &mut Cmd| {
            Pick::default().fill(command, 0);
            command.arg(number);
        };
        Ok(self.read(fill).await?.0.pop())
    }

    async fn read(
        &self,
        fill: impl Fn(&mut Cmd) + Sync,
    ) -> Result<(Vec<Job>, Option<u64>), StoreError> {
        let (after, jobs): (String, Vec<RawJob>) =
            self.run(&self.line().await?, &script::READ, fill).await?;
        let job =
            |(number, batch, body, state, created, updated, attempts_spent, attempts): RawJob| {
                Ok(Job {
                    id: self.job_id(number),
                    account: self.account.clone(),
                    batch,
                    message: Some(Message::decode(&body[..]).map_err(|_| StoreError::malformed())?),
                    state,
                    created_at: timestamp(created),
                    updated_at: timestamp(updated),
                    attempts: attempts.into_iter().map(attempt).collect(),
                    attempts_spent,
                })
            };
        Ok((jobs.into_iter().map(job).collect::<Result<_, StoreError>>()?, after.parse().ok()))
    }

    /// Changes the picked jobs durably: those among `numbers`, or all if there are none.
    /// Returns how many changed.
    pub async fn change(
        &self,
        change: Change<'_>,
        pick: Pick<'_>,
        numbers: &[u64],
    ) -> Result<u64, StoreError> {
        let line = self.line().await?;
        let (script, terms) = match change {
            Change::Retry { by, request_id } => (&script::RETRY, vec![by, request_id]),
            Change::Cancel => (&script::CANCEL, Vec::new()),
        };
        let (mut chunks, mut after, mut total) = (numbers.chunks(CHUNK), Some(0), 0);
        while let Some((from, chunk)) =
            chunks.next().map(|chunk| (0, chunk)).or(after.map(|from| (from, &[][..])))
        {
            let fill = |command: &mut Cmd| {
                pick.fill(command, from);
                command.arg(&terms).arg(chunk);
            };
            let (next, changed): (String, u64) = self.run(&line, script, fill).await?;
            (after, total) = (next.parse().ok(), total + changed);
        }
        line.confirm().await?;
        Ok(total)
    }

    /// Counts jobs. `lately` is the span of [`Tally::sent_lately`].
    pub async fn tally(&self, batch: &str, lately: Duration) -> Result<Tally, StoreError> {
        type RawTally = ((u64, u64, u64, u64, u64, u64, u64), (u64, u64, u64), u64, u64, RawView);
        let fill = |command: &mut Cmd| _ = command.arg(batch).arg(millis(lately));
        let (counts, due, oldest_wait, sent_lately, view): RawTally =
            self.run(&self.line().await?, &script::TALLY, fill).await?;
        let (queued, sending, sent, failed, unknown, cancelled, expired) = counts;
        Ok(Tally {
            counts: Counts { queued, sending, sent, failed, unknown, cancelled, expired },
            due: due.into(),
            oldest_wait: Duration::from_millis(oldest_wait),
            sent_lately,
            view: view.into(),
        })
    }
}
