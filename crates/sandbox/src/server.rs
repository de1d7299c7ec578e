//! The HTTP server, and the sandbox's own routes.

use std::{io, thread::JoinHandle, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use ritmo_core::Limit;
use ritmo_listener::{Acceptor, Silence};
use serde::Deserialize;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};

use crate::{
    Delay, Shared,
    provider::{Provider, reply},
    webhooks::{self, Posts, ReceiptAddress},
};

const BODY_BYTES: usize = 128 << 20;
/// As nginx's default.
const SILENCE: Silence = Silence::at_first(Duration::from_secs(60));

type Cut = Box<dyn std::error::Error + Send + Sync>;

/// The body of `POST /_change`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    limit: Option<Limit>,
    latency: Option<Delay>,
    headers: Option<bool>,
    revoke: Option<String>,
    restore: Option<String>,
    disconnect: Option<String>,
    reconnect: Option<String>,
    receipts: Option<Vec<ReceiptAddress>>,
}

/// Serves until the returned sender is dropped.
pub fn spawn(
    listener: std::net::TcpListener,
    shared: Shared,
    posts: mpsc::Receiver<Posts>,
) -> io::Result<(oneshot::Sender<()>, JoinHandle<()>)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _entered = runtime.enter();
        TcpListener::from_std(listener)?
    };
    runtime.spawn(accept(listener, shared));
    runtime.spawn(webhooks::deliver(posts));
    let (stop, stopped) = oneshot::channel();
    let thread = std::thread::Builder::new().name("sandbox".into()).spawn(move || {
        let _ = runtime.block_on(stopped);
    })?;
    Ok((stop, thread))
}

async fn accept(listener: TcpListener, shared: Shared) {
    let mut listener = Acceptor::new(listener, "sandbox", SILENCE);
    loop {
        let stream = listener.accept().await;
        let shared = shared.clone();
        let service = service_fn(move |request| answer(request, shared.clone()));
        // As at a real provider, a request that was written arrives even if its sender dies.
        tokio::spawn(
            http1::Builder::new().half_close(true).serve_connection(TokioIo::new(stream), service),
        );
    }
}

async fn answer(request: Request<Incoming>, shared: Shared) -> Result<Response<Full<Bytes>>, Cut> {
    let (request, body) = request.into_parts();
    let body = Limited::new(body, BODY_BYTES).collect().await?.to_bytes();
    let response = match (&request.method, request.uri.path()) {
        (&Method::GET, "/_score") => reply(StatusCode::OK, &shared.lock().log.score),
        (&Method::GET, "/_log") => {
            reply(StatusCode::OK, &shared.lock().log.arrivals().collect::<Vec<_>>())
        }
        (&Method::POST, "/_change") => match serde_json::from_slice::<Change>(&body) {
            Ok(change) => {
                change.apply(&mut shared.lock());
                reply(StatusCode::OK, &"changed")
            }
            Err(error) => reply(StatusCode::BAD_REQUEST, &error.to_string()),
        },
        _ => {
            let transit = shared.lock().settings.transit.draw();
            wait(transit).await;
            let answer = shared.lock().receive(&request, &body);
            wait(answer.after).await;
            answer.response.ok_or("dropped on request")?
        }
    };
    Ok(response.map(Full::new))
}

/// Even a sleep of zero lasts until the timer's next tick.
async fn wait(delay: Duration) {
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
}

impl Change {
    fn apply(self, provider: &mut Provider) {
        let settings = &mut provider.settings;
        settings.limit = self.limit.or(settings.limit);
        settings.latency = self.latency.unwrap_or(settings.latency);
        settings.headers = self.headers.unwrap_or(settings.headers);
        if let Some(receipts) = self.receipts {
            settings.receipts = receipts;
        }
        provider.revoked.extend(self.revoke.map(|token| (token, true)));
        provider.revoked.extend(self.restore.map(|token| (token, false)));
        self.disconnect.inspect(|instance| provider.connect(instance, false));
        self.reconnect.inspect(|instance| provider.connect(instance, true));
    }
}
