//! Reads an account's events, and sets its webhook.

use std::{convert::Infallible, time::Duration};

use axum::{
    Json,
    extract::State,
    response::{
        IntoResponse, Response, Sse,
        sse::{self, KeepAlive},
    },
};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, header::ACCEPT};
use ritmo_client::{Error, Follow};
use ritmo_proto::{GetWebhookRequest, ReadRequest, RemoveWebhookRequest, SetWebhookRequest};
use utoipa_axum::routes;

use super::Routes;
use crate::{
    Shared,
    documents::events::{
        EventPageDocument, EventQuery, NewWebhook, WebhookDocument, WebhookRemoved, event_json,
    },
    input::{self, Body, Path, Query},
    problem::Problem,
    relay::Relay,
};

/// The pause before a stream asks an unavailable fleet again.
const RETRY: Duration = Duration::from_millis(500);

pub fn routes() -> Routes {
    Routes::default().routes(routes!(read_events)).routes(routes!(
        set_webhook,
        get_webhook,
        remove_webhook
    ))
}

/// Reads an account's events
///
/// With `Accept: text/event-stream` they come as server-sent events, and the answer never ends.
#[utoipa::path(get, path = "/v1/events", tag = "events",
    params(EventQuery, ("Last-Event-ID" = Option<String>, Header, nullable = false,
        description = "Takes the place of `after` in a stream.")),
    responses((status = 200, description = "One page, or a stream whose `data` are events.",
        content((EventPageDocument = "application/json"), (String = "text/event-stream")))))]
async fn read_events(
    relay: Relay,
    State(shared): State<Shared>,
    Query(EventQuery { account, after, limit }): Query<EventQuery>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let (after, page_size) = (after.unwrap_or_default(), input::page_size(limit)?);
    let header = |name: &str| Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()));
    if header(ACCEPT.as_str()).is_some_and(|types| types.contains("text/event-stream")) {
        let last = header("last-event-id").filter(|id| !id.is_empty());
        return as_stream(relay.follow(account, last.map_or(after, Into::into)), shared).await;
    }
    let request = &ReadRequest { account, after, page_size };
    let page = relay.events(|mut events| async move { events.read(request.clone()).await }).await?;
    Ok(Json(EventPageDocument::from(page.into_inner())).into_response())
}

async fn as_stream(mut follow: Follow, shared: Shared) -> Result<Response, Problem> {
    follow.open().await?;
    // An id with no data tells a client that reconnects before the first event where `now` was.
    let start = sse::Event::default().id(follow.cursor());
    let events = stream::unfold(follow, async |mut follow| {
        loop {
            match follow.next().await {
                Ok(it) => {
                    return Some((
                        sse::Event::default().id(&it.cursor).data(event_json(&it)),
                        follow,
                    ));
                }
                Err(Error::Unavailable(_)) => tokio::time::sleep(RETRY).await,
                // The client's next try is told why.
                Err(_) => return None,
            }
        }
    });
    let all = stream::iter([start]).chain(events).take_until(shared.stopping.cancelled_owned());
    let stream = Sse::new(all.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
    // nginx would otherwise hold events back until its buffer is full.
    Ok(([("x-accel-buffering", "no")], stream).into_response())
}

/// Has an account's events posted to an address
#[utoipa::path(put, path = "/v1/accounts/{account}/webhook", tag = "events",
    params(("account" = String, Path)), request_body = NewWebhook,
    responses((status = 200, body = WebhookDocument, description = "The webhook, with its secret.")))]
async fn set_webhook(
    relay: Relay,
    Path(account): Path<String>,
    Body(webhook): Body<NewWebhook>,
) -> Result<Json<WebhookDocument>, Problem> {
    let request = &SetWebhookRequest {
        account,
        url: webhook.url,
        secret: webhook.secret.unwrap_or_default(),
        after: webhook.after.unwrap_or_default(),
        allow_http: webhook.allow_http.unwrap_or_default(),
    };
    let set = relay.events(|mut events| async move { events.set_webhook(request.clone()).await });
    Ok(Json(set.await?.into_inner().into()))
}

/// Says how an account's webhook is doing
#[utoipa::path(get, path = "/v1/accounts/{account}/webhook", tag = "events",
    params(("account" = String, Path)),
    responses((status = 200, body = WebhookDocument, description = "The webhook, without its secret.")))]
async fn get_webhook(
    relay: Relay,
    Path(account): Path<String>,
) -> Result<Json<WebhookDocument>, Problem> {
    let request = &GetWebhookRequest { account };
    let got = relay.events(|mut events| async move { events.get_webhook(request.clone()).await });
    Ok(Json(got.await?.into_inner().webhook.unwrap_or_default().into()))
}

/// Stops posting an account's events
#[utoipa::path(delete, path = "/v1/accounts/{account}/webhook", tag = "events",
    params(("account" = String, Path)),
    responses((status = 200, body = WebhookRemoved, description = "The account has no webhook.")))]
async fn remove_webhook(
    relay: Relay,
    Path(account): Path<String>,
) -> Result<Json<WebhookRemoved>, Problem> {
    let request = &RemoveWebhookRequest { account };
    let gone =
        relay.events(|mut events| async move { events.remove_webhook(request.clone()).await });
    Ok(Json(WebhookRemoved { removed: gone.await?.into_inner().removed }))
}
