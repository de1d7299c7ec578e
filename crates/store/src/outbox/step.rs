//! One step of an account's dispatch: results in, claims out. See `lua/outbox/scripts/dispatch.lua`.

use bytes::Bytes;
use ritmo_proto::{Outcome, WorkResult, report_request::Fate};
use serde::{Deserialize, Serialize};

use super::{Millis, Outbox, Writes};
use crate::StoreError;

/// What a coordinator has to tell an outbox, and asks of it.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Dispatch {
    pub retention: Millis,
    /// How long before the end of `bulk_gap` the next bulk job is offered, so that it is durable by then.
    pub lead: Millis,
    pub results: Vec<Settlement>,
    pub dropped: Vec<Dropped>,
    pub sessions: Vec<Session>,
    /// A job that starts `bulk_gap` has been handed over.
    pub gap_began: bool,
    pub claim: Option<Claim>,
    /// The token fingerprints to make an [`Offer`] for.
    pub tokens: Vec<String>,
    /// The account's sends through this coordinator that have no answer yet.
    pub unanswered: usize,
    /// A [`ritmo_proto::Cause`] for `ritmo status`, or `None` to leave the last one.
    pub obstacle: Option<i32>,
}

/// How an attempt ended.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Settlement {
    /// The job's number, or empty for a probe.
    pub job: String,
    pub attempt: String,
    pub outcome: i32,
    pub status: u16,
    pub code: String,
    pub message_id: String,
    pub token: String,
    /// A default rule gave the outcome, by the words of a free text.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub guessed: bool,
    /// The claim was never handed over, and leaves no attempt behind.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub recalled: bool,
    /// It may have been handed over, but never reached its worker.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lost: bool,
    /// How long the job stays out of the way, since a scope of its request is full or it alone must wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deferred: Option<Millis>,
}

impl Settlement {
    pub fn of(result: WorkResult) -> Self {
        let status = match result.report.and_then(|report| report.fate) {
            Some(Fate::Status(status)) => status.try_into().unwrap_or_default(),
            _ => 0,
        };
        Self {
            job: result.job_id.rsplit('-').next().unwrap_or_default().into(),
            attempt: result.attempt,
            outcome: result.outcome,
            guessed: result.guessed,
            status,
            code: result.code,
            message_id: result.message_id,
            token: result.token_fingerprint,
            ..Self::default()
        }
    }

    pub fn recalled(claimed: Claimed, token: &str) -> Self {
        Self { recalled: true, ..Self::returned(claimed.job, claimed.attempt, token) }
    }

    /// Fails a job whose stored message is damaged, so that it stops no other.
    pub fn unreadable(claimed: Claimed, token: &str) -> Self {
        let (outcome, code) = (Outcome::Rejected.into(), "unreadable_message".into());
        Self { outcome, code, ..Self::returned(claimed.job, claimed.attempt, token) }
    }

    pub fn lost(open: OpenAttempt, token: &str) -> Self {
        let code = "never_handed_over".into();
        Self { lost: true, code, ..Self::returned(open.job, open.attempt, token) }
    }

    fn returned(job: String, attempt: String, token: &str) -> Self {
        let (outcome, token) = (Outcome::Returned.into(), token.into());
        Self { job, attempt, outcome, token, ..Self::default() }
    }
}

/// A claim whose reply was lost. It is undone, or refused if it has yet to arrive.
#[derive(Debug, Clone, Serialize)]
pub struct Dropped {
    pub id: String,
    pub worker: String,
    pub token: String,
}

/// A worker's new stream. Claims for its earlier ones are refused from now on.
#[derive(Debug, Clone, Serialize)]
pub struct Session {
    pub worker: String,
    pub number: u64,
}

/// Who claims, and on what terms.
#[derive(Debug, Clone, Serialize)]
pub struct Claim {
    /// Unique to this claim, and with no dot. The attempts are named after it.
    pub id: String,
    pub worker: String,
    pub session: u64,
    pub token: String,
    pub most: usize,
    /// It claims for as long as the offer is of this rank or a better one.
    pub rank: Rank,
    pub lease: Millis,
    pub bulk_gap: Millis,
}

/// `Priority::rank`, which Lua counts from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "u8", into = "u8")]
pub struct Rank(pub usize);

impl From<u8> for Rank {
    fn from(rank: u8) -> Self {
        Self(usize::from(rank.clamp(1, 3) - 1))
    }
}

impl From<Rank> for u8 {
    fn from(rank: Rank) -> Self {
        rank.0 as Self + 1
    }
}

/// What a worker with some token could claim.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Offer {
    /// The rank to ask a permit with, if there is a job or a probe.
    pub rank: Option<Rank>,
    /// Otherwise, after how long time alone changes that.
    pub wait: Option<Millis>,
    /// Why the account or this token is halted.
    pub halt: Option<String>,
    /// A probe went well, so the next step is a trial send.
    pub trial: bool,
}

/// A job, or a probe of a halted account.
#[derive(Debug, Clone, Deserialize)]
pub struct Claimed {
    /// The job's number, or empty for a probe.
    #[serde(default)]
    pub job: String,
    pub attempt: String,
    /// The rank to ask its permit with.
    pub rank: Rank,
    /// An encoded [`ritmo_proto::Message`].
    pub body: Option<Bytes>,
    #[serde(default)]
    pub traceparent: String,
    /// For a job that is traced: since it became due, or its last attempt ended.
    #[serde(default)]
    pub waited: Millis,
    pub expires_in: Option<Millis>,
    /// What is left of `bulk_gap`. It must not be handed over before.
    pub wait: Option<Millis>,
    /// Handing it over begins `bulk_gap`.
    #[serde(default)]
    pub starts_gap: bool,
    /// Others get through while this job is throttled, so a throttle says nothing of its budget.
    #[serde(default)]
    pub throttled_alone: bool,
}

/// An attempt of a worker's earlier session that has no result.
#[derive(Debug, Clone, Deserialize)]
pub struct OpenAttempt {
    pub job: String,
    pub attempt: String,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Dispatched {
    /// For each result, the [`Outcome`] that its attempt was given, or 0 for a repeat or a probe.
    pub ended: Vec<i32>,
    /// For each session.
    pub open: Vec<Vec<OpenAttempt>>,
    pub claimed: Vec<Claimed>,
    /// For each token.
    pub offers: Vec<Offer>,
    /// Redis has gone back in time, and a person has yet to say go on.
    pub held: bool,
    /// See [`super::DOUBT_TO_HALT`].
    pub doubt: f64,
    pub unanswered_elsewhere: usize,
    pub next_upkeep: Millis,
}

impl Outbox {
    /// Takes one step, in a call that it shares with other accounts. Its claim is taken out unless
    /// Redis can confirm it.
    ///
    /// After an error the step may have run all the same: name its claim as [`Dropped`] in the next.
    pub async fn dispatch(&self, step: &mut Dispatch) -> Result<(Dispatched, Writes), StoreError> {
        if step.claim.is_some() && self.can_confirm().await.is_err() {
            step.claim = None;
        }
        let size = 1 + step.results.len() + step.claim.as_ref().map_or(0, |claim| claim.most);
        loop {
            let (reply, primary) = self.share_call(self.request(step, true)?, size).await?;
            if let Some(opened) = self.open(&reply, primary).await? {
                return Ok(opened);
            }
        }
    }
}
