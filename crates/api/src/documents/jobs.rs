//! Jobs, and the ways to pick them.

use ritmo_core::{Invalid, bounds};
use ritmo_proto::{Attempt, Counts, Filter, Job, ListRequest, ListResponse, Message, Selection};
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

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct JobQuery {
    /// Of this account.
    account: Option<String>,
    /// In this state.
    #[param(inline)]
    state: Option<StateWord>,
    /// With this label.
    batch: Option<String>,
    /// To this number, with its country code, or group.
    to: Option<String>,
    /// The most jobs on the page. The default is 50.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
    /// The `next_page_token` of the page before.
    page_token: Option<String>,
}

impl TryFrom<JobQuery> for ListRequest {
    type Error = Invalid;

    fn try_from(query: JobQuery) -> Result<Self, Invalid> {
        let JobQuery { account, state, batch, to, limit, page_token } = query;
        if limit.is_some_and(|limit| !(1..=bounds::PAGE).contains(&(limit as usize))) {
            return Err(Invalid::new("limit", format!("must be from 1 to {}", bounds::PAGE)));
        }
        Ok(Self {
            filter: Some(JobSelection { ids: None, account, state, batch, to }.filter()?),
            page_size: limit.unwrap_or_default(),
            page_token: page_token.unwrap_or_default(),
        })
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

/// Jobs by id, or else by a filter of at least one field.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JobSelection {
    /// Up to 1,000. An unknown id changes nothing.
    ids: Option<Vec<String>>,
    /// Of this account.
    account: Option<String>,
    /// In this state.
    state: Option<StateWord>,
    /// With this label.
    batch: Option<String>,
    /// To this number, with its country code, or group.
    to: Option<String>,
}

impl JobSelection {
    /// An empty value is refused, since it would match every job.
    fn filter(self) -> Result<Filter, Invalid> {
        let text = |field, value: Option<String>| match value {
            Some(value) if value.is_empty() => Err(Invalid::new(field, "is empty")),
            value => Ok(value.unwrap_or_default()),
        };
        Ok(Filter {
            account: text("account", self.account)?,
            state: self.state.map_or(0, |word| word.0.into()),
            batch: text("batch", self.batch)?,
            to: text("to", self.to)?,
        })
    }
}

impl TryFrom<JobSelection> for Selection {
    type Error = Invalid;

    fn try_from(mut jobs: JobSelection) -> Result<Self, Invalid> {
        match (jobs.ids.take(), jobs.filter()?) {
            (None, filter) => Ok(Self { job_ids: Vec::new(), filter: Some(filter) }),
            (Some(job_ids), filter) if filter == Filter::default() => {
                Ok(Self { job_ids, filter: None })
            }
            _ => Err(Invalid::new("ids", "cannot be given together with a filter")),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct RetryQuery {
    /// Who asks. It is kept with the next attempt.
    pub by: Option<String>,
}

/// What a retry or a cancel did.
#[derive(Serialize, ToSchema)]
pub struct Changed {
    /// How many jobs it changed.
    pub changed: u64,
}
