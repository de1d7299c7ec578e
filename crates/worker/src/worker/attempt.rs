//! One assignment, from its request to its result.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::Response;
use ritmo_client::{
    report::{self, Fate},
    trace,
};
use ritmo_core::{
    outcome::{self, HttpAnswer, Meaning},
    provider::Instance,
};
use ritmo_proto::{Assignment, Message, Outcome, WorkResult};
use ritmo_send::{AnswerBody, Ending, Failure};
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
    let Assignment { attempt, account, job_id, message, permit, traceparent, .. } = assignment;
    let permit = permit.unwrap_or_default();
    let stale_at = report::deadline(opened, &permit);
    let result = WorkResult { attempt, account, job_id, ..Default::default() };
    let probe = result.job_id.is_empty();
    let method = if probe { "GET" } else { "POST" };
    let span = served.account.sender.span(method, Some(served.account.instance.route(probe)));
    trace::set_parent(&span, &traceparent);
    let message = (!probe).then(|| message.unwrap_or_default());
    let reference = [result.job_id.as_str(), "/", &result.attempt].concat();
    let sending = send(&served, message, &reference, stale_at);
    let (meaning, fate) = sending.instrument(span.clone()).await;
    let Meaning { outcome, code, message_id, is_guess, .. } = meaning;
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
        guessed: is_guess,
        token_fingerprint: served.token.fingerprint.clone(),
        traceparent: trace::traceparent(&span),
        ..result
    };
    Finished { result, permit_id: permit.id, fate }
}

/// Ends an attempt whose token does not open. Like one that a provider refuses, it halts the account.
pub(super) async fn unopened(token_fingerprint: String, assignment: Assignment) -> Finished {
    let Assignment { attempt, account, job_id, permit, .. } = assignment;
    let (outcome, code) = (Outcome::BadToken.into(), "token_does_not_open".into());
    let result = WorkResult {
        attempt,
        account,
        job_id,
        outcome,
        code,
        token_fingerprint,
        ..Default::default()
    };
    Finished { result, permit_id: permit.unwrap_or_default().id, fate: Fate::Unused }
}

/// Without a message, it probes.
async fn send(
    served: &ServedAccount,
    message: Option<Message>,
    reference: &str,
    stale_at: Instant,
) -> (Meaning, Fate) {
    let ServedAccount { account, token } = served;
    // A worker that has fallen behind catches up only if it builds no request that it cannot send.
    if Instant::now() >= stale_at {
        return (Meaning::new(Outcome::Returned, Failure::Stale.word()), Fate::Unused);
    }
    let request = match message.as_ref().map(|message| account.instance.send(message, reference)) {
        Some(Ok(request)) => Some(request),
        Some(Err(fault)) => {
            let code = format!("unsupported_{}", fault.field);
            return (Meaning::new(Outcome::Rejected, code), Fate::Unused);
        }
        None => account.instance.probe(),
    };
    // With no way to probe, only the trial send can tell.
    let Some(mut request) = request else { return (Meaning::new(Outcome::Sent, ""), Fate::Unused) };
    token.credential.show(&mut request);
    let Ending { answer, mut fate } = account.sender.send(request.map(Bytes::from), stale_at).await;
    let meaning = match answer {
        Ok(response) => {
            let mut meaning = read(&account.instance, response, message.is_none()).await;
            fate.rule(meaning.ruling());
            // A provider that echoes its input could put a secret where a code belongs.
            if token.credential.shows_in(&meaning.code)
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

/// Reads all of an answer, since its code and the message's id are in the body.
async fn read(instance: &Instance, response: Response<AnswerBody>, is_probe: bool) -> Meaning {
    let (head, mut stream) = response.into_parts();
    let (provider, status) = (instance.provider(), head.status.as_u16());
    let is_throttled = stream.outcome() == Outcome::Throttled;
    let patience = if is_throttled { THROTTLED_BODY } else { Duration::MAX };
    let body = stream.start(usize::MAX, patience).await;
    let answer = HttpAnswer { status, headers: &head.headers, body };
    if is_probe {
        return outcome::of_probe(instance, answer);
    }
    let meaning = provider.answers.read(answer);
    if stream.is_lost() && provider.answers.is_in_doubt_without_body(status) {
        return Meaning::new(Outcome::Unknown, "body_lost");
    }
    meaning
}
