//! Jobs, and what people do with them.

use ritmo_proto::{Attempt, Counts, Job, ListResponse, Message};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    messages::MessageDocument,
    values::{Moment, OutcomeWord, StateWord},
};

/// A message in the outbox.
#[derive(Serialize, ToSchema)]
#[schema(as = Job)]
pub struct JobDocument {
    /// Unique across accounts.
    id: String,
    account: String,
    batch: String,
    pub state: StateWord,
    #[serde(flatten)]
    message: MessageDocument,
    /// When it was queued.
    created_at: Option<Moment>,
    /// When its state last changed.
    updated_at: Option<Moment>,
    /// Its latest 20 attempts, oldest first.
    attempts: Vec<AttemptDocument>,
    /// How many attempts counted against it. Throttling and halts spend none.
    attempts_spent: u32,
    /// It was cancelled because its recipient has opted out.
    opted_out: bool,
    /// When its message reached the phone, if a receipt has said so.
    delivered_at: Option<Moment>,
    /// When its message was read, if a receipt has said so.
    read_at: Option<Moment>,
    /// When the provider gave up on its message, if a receipt has said so.
    undeliverable_at: Option<Moment>,
    /// The provider's code for why it gave up.
    undeliverable_code: String,
    /// Who resolved it, or empty.
    resolved_by: String,
    /// The trace that it was queued in. Empty unless that trace was sampled.
    trace_id: String,
}

impl From<&Job> for JobDocument {
    fn from(job: &Job) -> Self {
        Self {
            id: job.id.clone(),
            account: job.account.clone(),
            batch: job.batch.clone(),
            state: StateWord(job.state()),
            message: job.message.as_ref().unwrap_or(&Message::default()).into(),
            created_at: job.created_at.map(Moment),
            updated_at: job.updated_at.map(Moment),
            attempts: job.attempts.iter().map(AttemptDocument::from).collect(),
            attempts_spent: job.attempts_spent,
            opted_out: job.opted_out,
            delivered_at: job.delivered_at.map(Moment),
            read_at: job.read_at.map(Moment),
            undeliverable_at: job.undeliverable_at.map(Moment),
            undeliverable_code: job.undeliverable_code.clone(),
            resolved_by: job.resolved_by.clone(),
            trace_id: job.trace_id.clone(),
        }
    }
}

/// One try at sending a job.
#[derive(Serialize, ToSchema)]
#[schema(as = Attempt)]
pub struct AttemptDocument {
    started_at: Option<Moment>,
    ended_at: Option<Moment>,
    worker: String,
    /// Null until it has ended.
    outcome: Option<OutcomeWord>,
    /// The provider's HTTP status, or 0 without an answer.
    status: u32,
    /// The provider's error code, or Ritmo's own word for the fault.
    code: String,
    /// The provider's id for the message.
    message_id: String,
    /// Who asked for this attempt, if it follows a retry.
    retried_by: String,
}

impl From<&Attempt> for AttemptDocument {
    fn from(attempt: &Attempt) -> Self {
        Self {
            started_at: attempt.started_at.map(Moment),
            ended_at: attempt.ended_at.map(Moment),
            worker: attempt.worker.clone(),
            outcome: OutcomeWord::of(attempt.outcome()),
            status: attempt.status,
            code: attempt.code.clone(),
            message_id: attempt.message_id.clone(),
            retried_by: attempt.retried_by.clone(),
        }
    }
}

/// How many jobs are in each state. Sent, cancelled and expired ones count within the retention.
#[derive(Serialize, ToSchema)]
#[schema(as = Counts)]
pub struct CountsDocument {
    queued: u64,
    sending: u64,
    sent: u64,
    failed: u64,
    unknown: u64,
    cancelled: u64,
    expired: u64,
}

impl From<&Counts> for CountsDocument {
    fn from(counts: &Counts) -> Self {
        let Counts { queued, sending, sent, failed, unknown, cancelled, expired } = *counts;
        Self { queued, sending, sent, failed, unknown, cancelled, expired }
    }
}

/// A page of jobs. It may hold fewer than were asked for, even when more follow.
#[derive(Serialize, ToSchema)]
pub(crate) struct JobPage {
    jobs: Vec<JobDocument>,
    /// Whether another page follows.
    more: bool,
    /// Empty on the last page.
    next_page_token: String,
}

impl From<&ListResponse> for JobPage {
    fn from(page: &ListResponse) -> Self {
        Self {
            jobs: page.jobs.iter().map(JobDocument::from).collect(),
            more: !page.next_page_token.is_empty(),
            next_page_token: page.next_page_token.clone(),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct RetryQuery {
    /// Who asks. It is kept with the next attempt.
    pub by: Option<String>,
    /// The new expiry. Without it, an expired job gets none, and any other keeps its own.
    pub expires_at: Option<Moment>,
}

/// What a person has found out about an unknown job.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Resolution {
    /// Whether its message went out. The job becomes `sent`, or else `failed`.
    pub sent: bool,
    /// Who says so. It is kept with the job.
    pub by: Option<String>,
}

/// What a retry, a cancel or a resolve did.
#[derive(Serialize, ToSchema)]
pub struct Changed {
    /// How many jobs it changed.
    pub changed: u64,
}
