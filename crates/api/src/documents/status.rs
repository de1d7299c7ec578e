//! How accounts and Redis are doing.

use ritmo_core::Invalid;
use ritmo_proto::{AccountStatus, AccountTotals, Finding, Severity, StatusRequest, StatusResponse};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    budgets::{BudgetDocument, TrafficDocument},
    campaigns::WaitingBatchDocument,
    jobs::CountsDocument,
    values::CauseWord,
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct StatusQuery {
    /// Only this account.
    account: Option<String>,
    /// The most to list. The default is 100.
    #[param(minimum = 1)]
    limit: Option<i32>,
    /// Lists the most throttled and the busiest budgets of the fleet, in place of accounts.
    budgets: Option<bool>,
    /// Adds each budget's last five minutes. The limit must then be at most 100.
    history: Option<bool>,
}

impl TryFrom<StatusQuery> for StatusRequest {
    type Error = Invalid;

    fn try_from(query: StatusQuery) -> Result<Self, Invalid> {
        let limit = u32::try_from(query.limit.unwrap_or(100)).ok().filter(|limit| *limit > 0);
        Ok(Self {
            account: query.account.unwrap_or_default(),
            limit: limit.ok_or_else(|| Invalid::new("limit", "must be at least 1"))?,
            budgets: query.budgets.unwrap_or_default(),
            history: query.history.unwrap_or_default(),
            ..Self::default()
        })
    }
}

/// How accounts are doing.
#[derive(Serialize, ToSchema)]
#[schema(as = Status)]
pub struct StatusDocument {
    /// Those with a problem first, then the busy ones, then the idle.
    accounts: Vec<AccountStatusDocument>,
    /// Null for one account, and for budgets.
    totals: Option<TotalsDocument>,
    /// Empty unless budgets were asked for.
    budgets: Vec<TrafficDocument>,
}

/// How many accounts there are of each kind, listed or not, and what their jobs add up to.
#[derive(Serialize, ToSchema)]
#[schema(as = AccountTotals)]
struct TotalsDocument {
    with_a_problem: u32,
    busy: u32,
    idle: u32,
    /// Those of `with_a_problem` that are halted, held or paused, or lack a worker or Redis.
    cannot_send: u32,
    /// Jobs that are queued or being sent.
    open_jobs: u64,
    failed_jobs: u64,
    unknown_jobs: u64,
}

impl From<&StatusResponse> for StatusDocument {
    fn from(status: &StatusResponse) -> Self {
        let totals = |it: AccountTotals| TotalsDocument {
            with_a_problem: it.with_a_problem,
            busy: it.busy,
            idle: it.idle,
            cannot_send: it.cannot_send,
            open_jobs: it.open_jobs,
            failed_jobs: it.failed_jobs,
            unknown_jobs: it.unknown_jobs,
        };
        Self {
            accounts: status.accounts.iter().map(AccountStatusDocument::from).collect(),
            totals: status.totals.map(totals),
            budgets: status.budgets.iter().map(TrafficDocument::from).collect(),
        }
    }
}

/// How one account is doing.
#[derive(Serialize, ToSchema)]
#[schema(as = AccountStatus)]
pub struct AccountStatusDocument {
    account: String,
    provider: String,
    /// Null, like `counts`, while Redis does not answer for this account.
    budget: Option<BudgetDocument>,
    counts: Option<CountsDocument>,
    /// Over the last 10 seconds.
    sent_per_second: f64,
    /// How long the longest-waiting job that is due has waited.
    oldest_wait_seconds: f64,
    /// How long the queued jobs need.
    drain_seconds: f64,
    /// What holds them back, or null.
    cause: Option<CauseWord>,
    /// Why it is halted, or empty.
    halt_reason: String,
    /// What is wrong, a sentence each.
    problems: Vec<String>,
    /// Some of its batches that are paused or outside their hours.
    waiting_batches: Vec<WaitingBatchDocument>,
    /// How many workers serve it.
    workers: u32,
    /// The estimated time that each further message takes, without `bulk_gap`.
    seconds_per_message: f64,
    /// The mean of its `bulk_gap`, or 0.
    bulk_gap_seconds: f64,
}

impl From<&AccountStatus> for AccountStatusDocument {
    fn from(status: &AccountStatus) -> Self {
        Self {
            account: status.account.clone(),
            provider: status.provider.clone(),
            budget: status.budget.as_ref().map(BudgetDocument::from),
            counts: status.counts.as_ref().map(CountsDocument::from),
            sent_per_second: status.sent_per_second,
            oldest_wait_seconds: status.oldest_wait_seconds,
            drain_seconds: status.drain_seconds,
            cause: CauseWord::of(status.cause()),
            halt_reason: status.halt_reason.clone(),
            problems: status.problems.clone(),
            waiting_batches: status.waiting_batches.iter().map(Into::into).collect(),
            workers: status.workers,
            seconds_per_message: status.seconds_per_message,
            bulk_gap_seconds: status.bulk_gap_seconds,
        }
    }
}

/// What a check found.
#[derive(Serialize, ToSchema)]
#[schema(as = Check)]
pub struct CheckDocument {
    /// No finding is an error.
    pub ok: bool,
    findings: Vec<FindingDocument>,
}

/// One fact.
#[derive(Serialize, ToSchema)]
#[schema(as = Finding)]
struct FindingDocument {
    /// What was looked at, such as `durability`.
    subject: String,
    #[schema(pattern = "^(ok|warning|error)$")]
    severity: &'static str,
    /// What was found, and how to mend it.
    detail: String,
}

impl From<&[Finding]> for CheckDocument {
    fn from(findings: &[Finding]) -> Self {
        let document = |finding: &Finding| FindingDocument {
            subject: finding.subject.clone(),
            severity: severity(finding),
            detail: finding.detail.clone(),
        };
        Self {
            ok: findings.iter().all(|finding| finding.severity() != Severity::Error),
            findings: findings.iter().map(document).collect(),
        }
    }
}

/// `ok`, `warning` or `error`.
pub fn severity(finding: &Finding) -> &'static str {
    match finding.severity() {
        Severity::Unspecified => "ok",
        Severity::Warning => "warning",
        Severity::Error => "error",
    }
}
