//! Hands jobs to workers, and takes their results.

use std::time::Duration;

use prost::Message as _;
use ritmo_proto::{Message, WorkResult, report_request::Fate};

use super::{JobId, Outbox, millis};
use crate::{StoreError, script};

/// Results in one script call, which keeps it to a few milliseconds.
const CHUNK: usize = 100;

/// Why an account, or one of its tokens, does not send.
#[derive(Debug, Clone, PartialEq)]
pub struct Halt {
    /// A token's fingerprint, or `None` for the whole account.
    pub token: Option<String>,
    pub reason: String,
    /// How long until the next probe or trial.
    pub next_step: Duration,
    /// A probe went well, so the next step is a trial send.
    pub trial: bool,
}

/// What an outbox has to dispatch.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct View {
    /// Claimable jobs, by rank.
    pub ready: [u64; 3],
    pub next_upkeep: Duration,
    /// What is left of `bulk_gap`.
    pub bulk_wait: Duration,
    pub halts: Vec<Halt>,
}

pub(super) type RawView = ((u64, u64, u64), u64, u64, Vec<(String, String, u64, bool)>);

impl From<RawView> for View {
    fn from((ready, next_upkeep, bulk_wait, halts): RawView) -> Self {
        let halt = |(scope, reason, next_step, trial): (String, _, _, _)| Halt {
            token: Some(scope).filter(|scope| scope != "*"),
            reason,
            next_step: Duration::from_millis(next_step),
            trial,
        };
        Self {
            ready: ready.into(),
            next_upkeep: Duration::from_millis(next_upkeep),
            bulk_wait: Duration::from_millis(bulk_wait),
            halts: halts.into_iter().map(halt).collect(),
        }
    }
}

impl View {
    /// The halt that binds a worker with this token.
    pub fn halt_for(&self, token: &str) -> Option<&Halt> {
        let with =
            |scope: Option<&str>| self.halts.iter().find(|halt| halt.token.as_deref() == scope);
        with(Some(token)).or_else(|| with(None))
    }
}

/// Who claims, and on what terms.
#[derive(Debug, Clone, Copy)]
pub struct Claim<'a> {
    /// Unique to this claim. The attempts are named after it.
    pub id: &'a str,
    pub worker: &'a str,
    pub session: u64,
    pub token_fingerprint: &'a str,
    pub most: usize,
    pub lease: Duration,
    pub bulk_gap: Duration,
    pub retention: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ClaimedJob {
    pub job_id: String,
    pub attempt: String,
    pub message: Message,
    pub traceparent: String,
    /// Since it became due, or its last attempt ended.
    pub waited: Duration,
    pub expires_in: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Claimed {
    pub view: View,
    /// The account is halted, and this claim is to probe it.
    pub probe: bool,
    pub jobs: Vec<ClaimedJob>,
}

impl Outbox {
    /// Does the upkeep that is due, and says what can be dispatched.
    pub async fn look(&self, retention: Duration) -> Result<View, StoreError> {
        let fill = |command: &mut redis::Cmd| _ = command.arg(millis(retention));
        Ok(self.run::<RawView>(&self.line().await?, &script::LOOK, fill).await?.into())
    }

    /// Claims durably. After an error jobs may be claimed all the same: [`Self::disown`] frees them.
    pub async fn claim(&self, claim: Claim<'_>) -> Result<Claimed, StoreError> {
        type RawJob = (u64, String, Vec<u8>, String, i64, u64);
        let fill = |command: &mut redis::Cmd| {
            command
                .arg(millis(claim.retention))
                .arg(claim.worker)
                .arg(claim.session)
                .arg(claim.token_fingerprint);
            command
                .arg(claim.id)
                .arg(claim.most)
                .arg(millis(claim.lease))
                .arg(millis(claim.bulk_gap));
        };
        self.line().await?.can_confirm()?;
        let (view, probe, jobs): (RawView, bool, Vec<RawJob>) =
            self.run_durably(&script::CLAIM, fill).await?;
        let job = |(number, attempt, body, traceparent, waited, expires_in): RawJob| {
            Ok(ClaimedJob {
                job_id: self.job_id(number),
                attempt,
                message: Message::decode(&body[..]).map_err(|_| StoreError::malformed())?,
                traceparent,
                waited: Duration::from_millis(waited.try_into().unwrap_or_default()),
                expires_in: Duration::from_millis(expires_in),
            })
        };
        Ok(Claimed {
            view: view.into(),
            probe,
            jobs: jobs.into_iter().map(job).collect::<Result<_, StoreError>>()?,
        })
    }

    /// Stores results durably. Says of each whether it ended an attempt, as a repeat or a probe does not.
    pub async fn settle(&self, results: &[WorkResult]) -> Result<Vec<bool>, StoreError> {
        let line = self.line().await?;
        let mut fresh = Vec::new();
        for chunk in results.chunks(CHUNK) {
            let fill = |command: &mut redis::Cmd| {
                for result in chunk {
                    let number = result
                        .job_id
                        .parse()
                        .map(|id: JobId| id.number.to_string())
                        .unwrap_or_default();
                    let status = match result.report.as_ref().and_then(|report| report.fate) {
                        Some(Fate::Status(status)) => status,
                        _ => 0,
                    };
                    command.arg(number).arg(&result.attempt).arg(result.outcome).arg(status);
                    command
                        .arg(&result.code)
                        .arg(&result.message_id)
                        .arg(&result.token_fingerprint);
                }
            };
            fresh.extend(self.run::<Vec<bool>>(&line, &script::SETTLE, fill).await?);
        }
        line.confirm().await?;
        Ok(fresh)
    }

    /// Queues again what was claimed for a worker's earlier sessions and is not among `held`.
    ///
    /// It need not be durable: if it is undone, those jobs become `unknown`, which is the safe side.
    pub async fn disown(
        &self,
        worker: &str,
        session: u64,
        held: &[String],
    ) -> Result<(), StoreError> {
        let line = self.line().await?;
        let fill = |command: &mut redis::Cmd| _ = command.arg(worker).arg(session).arg(held);
        while self.run(&line, &script::DISOWN, fill).await? {}
        Ok(())
    }

    pub async fn unhalt(&self) -> Result<(), StoreError> {
        self.run_durably(&script::UNHALT, |_| {}).await
    }
}
