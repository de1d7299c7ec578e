//! Serves the routes.

use std::time::Duration;

use axum::{
    Router,
    response::{IntoResponse, Response},
};
use hyper::{Request, body::Incoming, service::Service};
use hyper_util::service::TowerToHyperService;
use ritmo_client::Client;
use ritmo_listener::{HttpServer, Responder};
use tokio::{net::TcpListener, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{ApiSettings, RequestCounts, Shared, problem::Problem, routes};

/// How long a stop waits for the requests under way.
const GRACE: Duration = Duration::from_secs(10);

/// Serves until `stop`, and then finishes the requests under way.
pub async fn serve(
    client: Client,
    ApiSettings { entry, providers, tls, jaeger_url }: ApiSettings,
    requests: RequestCounts,
    listener: TcpListener,
    stop: CancellationToken,
) {
    let (has_tls, jaeger_url) = (tls.is_some(), jaeger_url.map(Into::into));
    let shared = Shared {
        client,
        entry,
        providers: providers.into(),
        has_tls,
        jaeger_url,
        stopping: stop.clone(),
    };
    let router = routes::router(shared, requests);
    let (connections, responder) = (TaskTracker::new(), || ApiResponder(router.clone()));
    HttpServer::new(listener, "api", tls).serve(responder, &connections, &stop).await;
    connections.close();
    let _ = timeout(GRACE, connections.wait()).await;
}

struct ApiResponder(Router);

impl Responder for ApiResponder {
    type Body = axum::body::Body;

    async fn respond(&self, request: Request<Incoming>, admitted: bool) -> Response {
        if !admitted {
            return Problem::unavailable("the HTTP API has too many connections").into_response();
        }
        let routed = TowerToHyperService::new(self.0.clone()).call(request);
        routed.await.into_response()
    }
}
