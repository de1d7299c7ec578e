//! The routes, a file for each subject.

mod accounts;
mod batches;
pub mod campaigns;
mod events;
mod jobs;
mod keys;
mod messages;
mod opt_outs;
mod orders;
mod receipts;
mod status;
mod strays;
mod wait;

use std::sync::LazyLock;

use axum::{
    Json, Router,
    extract::{MatchedPath, Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use http::{
    HeaderValue, StatusCode,
    header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS},
};
use ritmo_core::trace;
use tracing::{Instrument, field::Empty};
use utoipa::openapi::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::{RequestCounts, Shared, console, guard, problem::Problem, spec};

type Routes = OpenApiRouter<Shared>;

/// Every operation of the OpenAPI document.
pub fn all() -> Routes {
    Routes::default()
        .merge(messages::routes())
        .merge(jobs::routes())
        .merge(events::routes())
        .merge(campaigns::routes())
        .merge(batches::routes())
        .merge(opt_outs::routes())
        .merge(status::routes())
        .merge(orders::routes())
        .merge(receipts::routes())
        .merge(accounts::routes())
        .merge(keys::routes())
}

pub fn router(shared: Shared, requests: RequestCounts) -> Router {
    static SPEC: LazyLock<OpenApi> = LazyLock::new(spec::openapi);
    let no_method = "this route does not take that method";
    Router::from(all())
        .merge(console::router())
        .route("/openapi.json", get(async || Json(&*SPEC)))
        .fallback(no_route)
        .method_not_allowed_fallback(async move || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "no_route", no_method)
        })
        .layer(middleware::from_fn_with_state(requests, answer))
        .with_state(shared)
}

async fn no_route(State(shared): State<Shared>, request: Request) -> Response {
    let wants_a_page = guard::text(request.headers(), "accept").starts_with("text/html");
    if wants_a_page && !request.uri().path().starts_with("/v1/") {
        return console::not_found(shared, request).await;
    }
    let detail = "there is no such route; /openapi.json lists them";
    Problem::new(StatusCode::NOT_FOUND, "no_route", detail).into_response()
}

/// Runs a request in its span, which names the route: a path may hold a secret or a number.
async fn answer(State(requests): State<RequestCounts>, request: Request, next: Next) -> Response {
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or("", MatchedPath::as_str);
    let span = tracing::info_span!(
        "api",
        otel.name = format_args!("{} {route}", request.method()),
        otel.kind = "server",
        otel.status_code = Empty,
        http.request.method = request.method().as_str(),
        http.route = route,
        http.response.status_code = Empty,
    );
    if let Some(parent) = request.headers().get(trace::HEADER).and_then(|it| it.to_str().ok()) {
        trace::set_parent(&span, parent);
    }
    let mut response = match strays::refuse(route, &request) {
        Ok(()) => next.run(request).instrument(span.clone()).await,
        Err(stray) => Problem::from(stray).into_response(),
    };
    requests.add(route, response.status());
    span.record("http.response.status_code", i64::from(response.status().as_u16()));
    if response.status().is_server_error() {
        span.record("otel.status_code", "ERROR");
    }
    let headers = response.headers_mut();
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
