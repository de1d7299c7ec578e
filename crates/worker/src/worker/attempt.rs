//! One assignment, from its request to its result.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use ritmo_client::{
    report::{self, Fate},
    trace,
};
use ritmo_core::{
    headers,
    outcome::{self, Meaning},
};
use ritmo_proto::{Assignment, Message, Outcome, WorkResult};
use ritmo_send::{Ending, Failure};
use tokio::time::timeout;
use tracing::Instrument;

use super::tokens::ServedAccount;

/// How long a throttled answer's body may take. It only gives a code, and the fleet's pause waits.
const THROTTLED_BODY: Duration = Duration::from_millis(100);

/// An attempt that has ended.
pub(super) struct Finished {
    /// It lacks the report, whose times are measured each time that it is sent.
    result: WorkResult,
    permit_id: String,
    fate: Fate,
}

impl Finished {
    pub fn result(&self, now: Instant) -> WorkResult {
        let report = self.fate.clone().into_request(self.permit_id.clone(), now);
        WorkResult { report: Some(report), ..self.result.clone() }
    }
}

/// Sends a job or a probe. `opened` is when the stream that brought it was opened.
pub(super) async fn run(
    served: Arc<ServedAccount>,
    assignment: Assignment,
    opened: Instant,
) -> Finished {
    let Assignment { attempt, account, job_id, message, permit, traceparent } = assignment;
    let permit = permit.unwrap_or_default();
    let stale_at = report::deadline(opened, &permit);
    let result = WorkResult { attempt, account, job_id, ..Default::default() };
    let probe = result.job_id.is_empty();
    let method = if probe { "GET" } else { "POST" };
    let span = served.account.sender.span(method, Some(served.account.instance.route(probe)));
    trace::set_parent(&span, &traceparent);
    let message = (!probe).then(|| message.unwrap_or_default());
    let (meaning, fate) = send(&served, message, stale_at).instrument(span.clone()).await;
    let Meaning { outcome, code, message_id } = meaning;
    if !span.is_disabled() {
        span.record("ritmo.job", &result.job_id).record("ritmo.outcome", outcome.word());
        span.record("ritmo.code", Some(&code).filter(|code| !code.is_empty()));
    }
    let (account, job) = (&result.account, &result.job_id);
    span.in_scope(|| {
        tracing::debug!(account, job, outcome = outcome.word(), code, "attempt ended")
    });
    let result = WorkResult {
        outcome: outcome.into(),
        code,
        message_id,
        token_fingerprint: served.token.fingerprint.clone(),
        traceparent: trace::traceparent(&span),
        ..result
    };
    Finished { result, permit_id: permit.id, fate }
}

/// Without a message, it probes.
async fn send(
    served: &ServedAccount,
    message: Option<Message>,
    stale_at: Instant,
) -> (Meaning, Fate) {
    let ServedAccount { account, token } = served;
    // A worker that has fallen behind catches up only if it builds no request that it cannot send.
    if Instant::now() >= stale_at {
        return (Meaning::new(Outcome::Returned, Failure::Stale.word()), Fate::Unused);
    }
    let request = match message.as_ref().map(|message| account.instance.send(message)) {
        Some(Ok(request)) => Some(request),
        Some(Err(fault)) => {
            let code = format!("unsupported_{}", fault.field);
            return (Meaning::new(Outcome::Rejected, code), Fate::Unused);
        }
        None => account.instance.probe(),
    };
    // With no way to probe, only the trial send can tell.
    let Some(mut request) = request else { return (Meaning::new(Outcome::Sent, ""), Fate::Unused) };
    request.headers_mut().insert(&token.header.0, token.header.1.clone());
    let Ending { answer, fate } = account.sender.send(request.map(Bytes::from), stale_at).await;
    let meaning = match answer {
        Ok(response) => {
            let (head, body) = response.into_parts();
            let judge = if message.is_some() { outcome::of_send } else { outcome::of_probe };
            let (plan, status) = (&account.instance.provider().plan, head.status.as_u16());
            let body = if plan.throttles(status, headers::has_retry_after(&head.headers)) {
                timeout(THROTTLED_BODY, body.read()).await.unwrap_or_default()
            } else {
                body.read().await
            };
            let mut meaning = judge(&account.instance, status, &head.headers, &body);
            // A provider that echoes its input could put a secret where a code belongs.
            if token.shows_in(&meaning.code)
                || message.is_some_and(|sent| sent.text == meaning.code)
            {
                meaning.code.clear();
            }
            meaning
        }
        Err(failure) => {
            let outcome = match failure {
                Failure::Stale => Outcome::Returned,
                Failure::Unreachable(_) => Outcome::Unreachable,
                Failure::Unanswered { .. } => Outcome::Unknown,
            };
            Meaning::new(outcome, failure.word())
        }
    };
    (meaning, fate)
}
