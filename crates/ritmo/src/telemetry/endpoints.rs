//! `/healthz`, `/readyz` and `/metrics`.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{
    HeaderValue, Request, Response, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::{encoding::text::encode, registry::Registry};
use ritmo_coordinator::Coordinator;
use ritmo_core::access::{self, Need};
use ritmo_listener::{Acceptor, Silence};
use ritmo_proxy::{KeyCheck, KeyRefusal};
use tokio::{
    net::TcpListener,
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

/// Probes and scrapers need a handful. The rest of the file descriptors are for real work.
const CONNECTIONS: usize = 256;
/// They speak at once, and a silent connection keeps them from one of those places.
const SILENCE: Silence = Silence::at_first(Duration::from_secs(2));
/// Under Prometheus's own 10 s, so that a slow Redis costs only the fleet-wide gauges.
const REFRESH: Duration = Duration::from_secs(5);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Who checks the key of a scrape.
pub enum MetricsCheck {
    Coordinator(Coordinator),
    Keys(KeyCheck),
}

pub struct Endpoints {
    pub registry: Registry,
    /// With none, `/metrics` is open.
    pub check: Option<MetricsCheck>,
    pub coordinator: Option<Coordinator>,
    /// Each part of the process, and whether it is ready.
    pub parts: Vec<(&'static str, watch::Receiver<bool>)>,
    pub draining: CancellationToken,
}

impl Endpoints {
    /// Serves until the process ends, so that probes get their answers during a drain.
    pub async fn serve(self, listener: TcpListener) {
        let endpoints = Arc::new(self);
        let mut listener = Acceptor::new(listener, "telemetry", SILENCE);
        let room = Arc::new(Semaphore::new(CONNECTIONS));
        while let Ok(place) = room.clone().acquire_owned().await {
            let stream = listener.accept().await;
            let endpoints = endpoints.clone();
            tokio::spawn(async move {
                let service = service_fn(|request| endpoints.answer(request));
                // The timer turns on hyper's limit on the time to send a request.
                let mut server = http1::Builder::new();
                let _ = server
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
                drop(place);
            });
        }
    }

    async fn answer<B>(&self, request: Request<B>) -> Result<Response<String>, Infallible> {
        Ok(match request.uri().path() {
            "/healthz" => reply(StatusCode::OK, "alive"),
            "/readyz" if self.draining.is_cancelled() => {
                reply(StatusCode::SERVICE_UNAVAILABLE, "not ready: draining")
            }
            "/readyz" => match self.parts.iter().find(|(_, ready)| !*ready.borrow()) {
                Some((part, _)) => {
                    reply(StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {part}"))
                }
                None => reply(StatusCode::OK, "ready"),
            },
            "/metrics" => {
                let shown = request.headers().get(AUTHORIZATION);
                match self.allow(shown.and_then(|value| access::bearer(value.as_bytes()))).await {
                    Ok(()) => self.metrics().await,
                    Err(KeyRefusal { status, message }) => reply(status, message),
                }
            }
            _ => reply(StatusCode::NOT_FOUND, "the paths are /healthz, /readyz and /metrics"),
        })
    }

    async fn allow(&self, key: Option<&[u8]>) -> Result<(), KeyRefusal> {
        match &self.check {
            None => Ok(()),
            Some(MetricsCheck::Keys(keys)) => keys.allow(key, Need::Metrics).await.map(drop),
            Some(MetricsCheck::Coordinator(coordinator)) => {
                let checked = coordinator.check_key(key, Need::Metrics).await;
                Ok(checked.map_err(ritmo_client::Error::from)?)
            }
        }
    }

    async fn metrics(&self) -> Response<String> {
        if let Some(coordinator) = &self.coordinator {
            let _ = timeout(REFRESH, coordinator.refresh_metrics()).await;
        }
        let mut response = Response::new(String::new());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
        match encode(response.body_mut(), &self.registry) {
            Ok(()) => response,
            Err(error) => reply(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }
}

fn reply(status: StatusCode, text: impl std::fmt::Display) -> Response<String> {
    let mut response = Response::new(format!("{text}\n"));
    *response.status_mut() = status;
    response
}

#[cfg(test)]
mod tests {
    use ritmo_core::access::{KeyHash, Keys, Rights, Role};

    use super::*;

    fn endpoints(ready: watch::Receiver<bool>) -> Endpoints {
        let mut keys = Keys::default();
        for (key, role) in [("scraper", Role::Metrics), ("app", Role::Enqueue)] {
            keys.insert(KeyHash::of(key), Rights::new(key, &[role], None).unwrap());
        }
        let client = ritmo_client::Client::new(["http://127.0.0.1:1"]).unwrap();
        let check = Some(MetricsCheck::Keys(KeyCheck::new(keys, client, true)));
        let (registry, draining) = Default::default();
        Endpoints { registry, check, coordinator: None, parts: vec![("worker", ready)], draining }
    }

    async fn status(endpoints: &Endpoints, path: &str, key: &str) -> u16 {
        let request = Request::get(path).header(AUTHORIZATION, format!("Bearer {key}"));
        endpoints.answer(request.body(()).unwrap()).await.unwrap().status().as_u16()
    }

    #[tokio::test]
    async fn readiness_follows_the_parts_until_a_drain_and_liveness_stays() {
        let ready = watch::Sender::new(false);
        let endpoints = endpoints(ready.subscribe());
        let probes = async || {
            (status(&endpoints, "/healthz", "").await, status(&endpoints, "/readyz", "").await)
        };
        assert_eq!(probes().await, (200, 503));
        ready.send_replace(true);
        assert_eq!(probes().await, (200, 200));
        endpoints.draining.cancel();
        assert_eq!(probes().await, (200, 503));
    }

    #[tokio::test]
    async fn with_keys_metrics_need_the_metrics_role() {
        let endpoints = endpoints(watch::channel(true).1);
        for (key, expected) in [("scraper", 200), ("app", 403), ("wrong", 401)] {
            assert_eq!(status(&endpoints, "/metrics", key).await, expected);
        }
    }
}
