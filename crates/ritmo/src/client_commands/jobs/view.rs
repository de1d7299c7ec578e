//! Jobs as people read them.

use ritmo_proto::{Attempt, Job, JobState, Outcome, Priority};

use crate::client_commands::words::{self, Table};

pub const HEAD: [&str; 8] = ["ID", "QUEUED", "STATE", "SINCE", "TO", "BATCH", "CODE", "TEXT"];

pub fn row(job: Job) -> [String; 8] {
    let receipts = [
        ("read", job.read_at),
        ("delivered", job.delivered_at),
        ("undeliverable", job.undeliverable_at),
    ];
    let (state, since) = match receipts.into_iter().find(|(_, time)| time.is_some()) {
        Some((word, time)) => (format!("{}, {word}", job.state().word()), time),
        None => (job.state().word(), job.updated_at),
    };
    let (queued, since) = (words::short_time(job.created_at), words::short_time(since));
    let code = job.attempts.last().map(answer).unwrap_or_default();
    let message = job.message.unwrap_or_default();
    let content = [&message.text, &message.media_url, &message.extra_json];
    let content = content.into_iter().find(|part| !part.is_empty());
    let content = content.map(|text| words::excerpt(text, 60)).unwrap_or_default();
    [job.id, queued, state, since, message.to, job.batch, code, content]
}

/// `400 invalid_recipient`.
pub fn answer(attempt: &Attempt) -> String {
    match attempt.status {
        0 => attempt.code.clone(),
        status if attempt.code == format!("http_{status}") => status.to_string(),
        status => format!("{status} {}", attempt.code).trim_end().into(),
    }
}

pub fn details(job: &Job) -> String {
    let message = job.message.clone().unwrap_or_default();
    let mut text = words::fields([
        ("id", job.id.clone()),
        ("state", job.state().word() + if job.opted_out { ": opted out" } else { "" }),
        ("account", job.account.clone()),
        ("batch", job.batch.clone()),
        ("priority", Priority::ALL[message.priority().rank()].word()),
        ("key", message.key),
        ("created", words::time(job.created_at)),
        ("updated", words::time(job.updated_at)),
        ("delivered", words::time(job.delivered_at)),
        ("read", words::time(job.read_at)),
        (
            "undeliverable",
            format!("{} {}", words::time(job.undeliverable_at), job.undeliverable_code)
                .trim()
                .into(),
        ),
        ("resolved by", job.resolved_by.clone()),
        ("trace", job.trace_id.clone()),
        ("not before", words::time(message.not_before)),
        ("expires", words::time(message.expires_at)),
        ("to", message.to),
        ("text", message.text),
        ("media", message.media_url),
        ("extra", message.extra_json),
    ]);
    if !job.attempts.is_empty() {
        let head = ["ATTEMPTED", "WORKER", "OUTCOME", "CODE", "MESSAGE ID", "RETRIED BY"];
        let rows = [head.map(String::from)].into_iter().chain(job.attempts.iter().map(attempt));
        text += &format!("\n{}", Table::default().lines(rows));
    }
    if job.state() == JobState::Unknown {
        let id = words::argument(&job.id);
        text +=
            &format!("\nIt may have arrived. To send it again all the same: ritmo jobs retry {id}");
        text += &format!("\nOnce you know: ritmo jobs resolve {id} --sent, or --not-sent");
    }
    text
}

fn attempt(attempt: &Attempt) -> [String; 6] {
    let outcome = match attempt.outcome() {
        Outcome::Unspecified => "under way".into(),
        outcome => words::spaced(outcome.word()),
    };
    [
        words::time(attempt.started_at),
        attempt.worker.clone(),
        outcome,
        answer(attempt),
        attempt.message_id.clone(),
        attempt.retried_by.clone(),
    ]
}
