//! Queues messages.

use std::time::SystemTime;

use axum::{Json, extract::State};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, StatusCode};
use prost::Message as _;
use ritmo_client::{Client, Error};
use ritmo_core::{Invalid, bounds, random_key};
use ritmo_proto::{EnqueueRequest, Enqueued, Message, watch_response::Update};
use serde_json::{Map, Value};
use tokio::time::Instant;
use utoipa_axum::routes;

use super::{
    Routes,
    wait::{self, WaitQuery},
};
use crate::{
    Shared,
    documents::messages::{
        EnqueuedDocument, ManyEnqueued, NewMessage, SendAnswer, SendBody, SendOptions,
    },
    input::{self, Body, IDEMPOTENCY_KEY, Path, Query},
    problem::Problem,
    relay::Relay,
};

/// The jobs of one request that are followed at once.
const WATCHES: usize = 64;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(send_messages))
}

/// Queues one message, or up to 1,000
///
/// It answers once they are durable. If one is at fault, none is queued. Needs the role `enqueue`.
#[utoipa::path(
    post,
    path = "/v1/accounts/{account}/messages",
    tag = "messages",
    params(
        ("account" = String, Path, description = "The account that sends."),
        ("Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1, max_length = 200,
            description = "Makes the request safe to repeat. It is the key of one message. In a list, \
                a message with no key of its own gets this one, a colon and its place."),
        WaitQuery,
    ),
    request_body = SendBody,
    responses(
        (status = 202, body = SendAnswer, description = "The messages are in the outbox."),
        (status = 200, body = SendAnswer, description = "With `wait`, every job has ended: see its \
            `state`. With `dry_run`, the messages are sound."),
    )
)]
async fn send_messages(
    relay: Relay,
    State(shared): State<Shared>,
    Path(account): Path<String>,
    Query(wait): Query<WaitQuery>,
    headers: HeaderMap,
    Body(body): Body<Map<String, Value>>,
) -> Result<(StatusCode, Json<SendAnswer>), Problem> {
    let is_one = !body.contains_key("messages");
    let as_sent =
        |problem: Problem| if is_one { problem.unnested("messages[0].") } else { problem };
    let deadline = wait.deadline()?;
    let mut request = read(account, body).map_err(|fault| as_sent(fault.into()))?;
    give_keys(&mut request.messages, input::idempotency_key(&headers)?, is_one)?;
    let enqueued = enqueue(&relay, &mut request).await.map_err(as_sent)?;

    let deadline = deadline.filter(|_| !request.dry_run);
    let jobs = stream::iter(enqueued).map(|job| follow(&relay, job, deadline, &shared));
    let mut jobs: Vec<_> = jobs.buffered(WATCHES).collect().await;
    let is_done = request.dry_run || jobs.iter().all(EnqueuedDocument::has_ended);
    let answer = match jobs.pop_if(|_| is_one) {
        Some(one) => SendAnswer::One(one.into()),
        None => SendAnswer::Many(ManyEnqueued::new(jobs, request.dry_run)),
    };
    Ok((if is_done { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(answer)))
}

fn read(account: String, mut body: Map<String, Value>) -> Result<EnqueueRequest, Invalid> {
    let options: SendOptions = input::object(SendOptions::take_from(&mut body))?;
    let country = options.country()?;
    let messages = match (body.remove("messages"), body.keys().next()) {
        (None, _) => vec![Value::Object(body)],
        (_, Some(stray)) => {
            return Err(Invalid::new(stray, "is not a known field beside messages"));
        }
        (Some(Value::Array(messages)), None) if (1..=bounds::PAGE).contains(&messages.len()) => {
            messages
        }
        _ => {
            return Err(Invalid::new(
                "messages",
                format!("must be a list of 1 to {} messages", bounds::PAGE),
            ));
        }
    };
    let messages = messages.into_iter().enumerate().map(|(place, message)| {
        let field = || format!("messages[{place}]");
        let Value::Object(members) = message else {
            return Err(Invalid::new(field(), "must be a JSON object"));
        };
        let message = input::object::<NewMessage>(members);
        message.and_then(|it| it.build(country.as_ref())).map_err(|fault| fault.within(&field()))
    });
    Ok(options.request(account, messages.collect::<Result<_, _>>()?))
}

fn give_keys(messages: &mut [Message], key: Option<&str>, is_one: bool) -> Result<(), Invalid> {
    let Some(key) = key else { return Ok(()) };
    for (place, message) in messages.iter_mut().enumerate() {
        if message.key.is_empty() {
            message.key = if is_one { key.into() } else { format!("{key}:{place}") };
        } else if is_one && message.key != key {
            return Err(Invalid::new("key", format!("differs from {IDEMPOTENCY_KEY}")));
        }
    }
    Ok(())
}

async fn enqueue(client: &Client, request: &mut EnqueueRequest) -> Result<Vec<Enqueued>, Problem> {
    // With a key each, failing over to another coordinator queues nothing twice.
    let keyless = request.messages.iter_mut().filter(|message| message.key.is_empty());
    let is_repeatable = keyless.map(|message| message.key = random_key()).count() == 0;
    if request.encoded_len() > bounds::GRPC_BYTES {
        return Err(Problem::too_large(bounds::GRPC_BYTES));
    }
    refuse_expired(client, request).await?;
    call(client, request).await.map_err(|error| match error {
        Error::Unavailable(why) if !is_repeatable => Problem::unavailable(format!(
            "{why}. The messages may be queued all the same; only a request with an \
             {IDEMPOTENCY_KEY} is safe to repeat"
        )),
        error => error.into(),
    })
}

/// A repeat that comes after its expiry is no fault: it must still learn of its job.
async fn refuse_expired(client: &Client, request: &EnqueueRequest) -> Result<(), Problem> {
    let now = prost_types::Timestamp::from(SystemTime::now());
    let has_expired = |message: &Message| {
        message.expires_at.is_some_and(|at| (at.seconds, at.nanos) <= (now.seconds, now.nanos))
    };
    if !request.messages.iter().any(has_expired) {
        return Ok(());
    }
    let stored = call(client, &EnqueueRequest { dry_run: true, ..request.clone() }).await?;
    let mut pairs = request.messages.iter().zip(stored);
    match pairs.position(|(message, job)| has_expired(message) && !job.already_there) {
        Some(place) => {
            Err(Invalid::new(format!("messages[{place}].expires_at"), "has already passed").into())
        }
        None => Ok(()),
    }
}

async fn call(client: &Client, request: &EnqueueRequest) -> Result<Vec<Enqueued>, Error> {
    let response = client.outbox(|mut outbox| async move { outbox.enqueue(request.clone()).await });
    Ok(response.await?.into_inner().jobs)
}

/// The message is queued, so no fault in following it may read as a refusal.
async fn follow(
    client: &Client,
    enqueued: Enqueued,
    deadline: Option<Instant>,
    shared: &Shared,
) -> EnqueuedDocument {
    let mut document = EnqueuedDocument::from(enqueued);
    if deadline.is_some()
        && let Ok(Some(Update::Job(job))) =
            wait::latest(client.watch_job(&document.job_id), deadline, shared).await
    {
        document.job = Some((&job).into());
    }
    document
}
