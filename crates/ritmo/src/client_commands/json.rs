//! The shapes of `--json`: the API's field names, its enums as short words, its times as RFC 3339.

use prost_types::Timestamp;
use ritmo_proto::{
    AccountStatus, Attempt, BudgetStatus, Cause, Counts, Job, Message, Outcome, Priority,
};
use serde_json::{Value, json};

use super::words;

pub fn message(message: &Message) -> Value {
    json!({
        "to": message.to,
        "text": message.text,
        "media_url": message.media_url,
        "priority": Priority::ALL[message.priority().rank()].word(),
        "key": message.key,
        "not_before": time(message.not_before),
        "expires_at": time(message.expires_at),
        "extra_json": message.extra_json,
    })
}

/// A job, with the fields of its message among its own.
pub fn job(job: &Job) -> Value {
    let mut value = message(job.message.as_ref().unwrap_or(&Message::default()));
    value["id"] = json!(job.id);
    value["account"] = json!(job.account);
    value["batch"] = json!(job.batch);
    value["state"] = json!(job.state().word());
    value["created_at"] = time(job.created_at);
    value["updated_at"] = time(job.updated_at);
    value["attempts"] = job.attempts.iter().map(attempt).collect();
    value["attempts_spent"] = json!(job.attempts_spent);
    value
}

fn attempt(attempt: &Attempt) -> Value {
    json!({
        "started_at": time(attempt.started_at),
        "ended_at": time(attempt.ended_at),
        "worker": attempt.worker,
        "outcome": (attempt.outcome() != Outcome::Unspecified).then(|| attempt.outcome().word()),
        "status": attempt.status,
        "code": attempt.code,
        "message_id": attempt.message_id,
        "retried_by": attempt.retried_by,
    })
}

pub fn counts(counts: &Counts) -> Value {
    words::states(counts).into_iter().collect()
}

pub fn budget(budget: &BudgetStatus) -> Value {
    let limits = budget.limits.iter().map(|limit| {
        json!({
            "limit": words::limit(limit),
            "requests": limit.requests,
            "window_seconds": limit.window_seconds,
            "source": limit.source().word(),
            "used": limit.used,
            "yielded": limit.yielded,
        })
    });
    json!({
        "id": budget.id,
        "limits": Value::from_iter(limits),
        "paused": budget.paused,
        "throttled_seconds": budget.throttled_seconds,
    })
}

pub fn account(status: &AccountStatus) -> Value {
    json!({
        "account": status.account,
        "provider": status.provider,
        "budget": status.budget.as_ref().map(budget),
        "counts": status.counts.as_ref().map(counts),
        "sent_per_second": status.sent_per_second,
        "oldest_wait_seconds": status.oldest_wait_seconds,
        "drain_seconds": status.drain_seconds,
        "cause": (status.cause() != Cause::Unspecified).then(|| status.cause().word()),
        "halt_reason": status.halt_reason,
        "problems": status.problems,
        "workers": status.workers,
        "seconds_per_message": status.seconds_per_message,
        "bulk_gap_seconds": status.bulk_gap_seconds,
    })
}

fn time(time: Option<Timestamp>) -> Value {
    time.map(|time| time.to_string()).into()
}
