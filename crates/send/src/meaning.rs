//! Applies a provider's rules to an answer that is still streaming.

use std::mem;

use http::{Response, header::CONTENT_TYPE};
use ritmo_client::BODY_PATIENCE;
use ritmo_core::outcome::{Answers, HttpAnswer, Meaning, Rule};
use ritmo_proto::Outcome;

use crate::AnswerBody;

/// How much of a body is held back for the rules. An error's code comes long before that.
const START_BYTES: usize = 64 * 1024;

pub(crate) async fn read(answers: &Answers, response: &mut Response<AnswerBody>) -> Meaning {
    let (status, headers) = (response.status().as_u16(), mem::take(response.headers_mut()));
    let is_events = || {
        headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"))
    };
    let stream = response.body_mut();
    let body = match answers.needs_body(status) && !is_events() {
        true => stream.start(START_BYTES, BODY_PATIENCE).await,
        false => &[],
    };
    let meaning = answers.read(HttpAnswer { status, headers: &headers, body });
    // A 403 or 503 that only its `Retry-After` makes a throttle goes back to the proxy's caller.
    let is_doubtful = status != 429 && answers.rule(&meaning).is_some_and(Rule::is_default);
    stream.may_be_repeated = meaning.outcome == Outcome::Throttled && !is_doubtful;
    stream.outcome = meaning.outcome;
    *response.headers_mut() = headers;
    meaning
}
