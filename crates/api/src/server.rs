//! Serves the routes over HTTP/1.1, with or without TLS.

use std::{pin::Pin, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use ritmo_client::Client;
use ritmo_listener::{Acceptor, Silence};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpListener,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{ApiSettings, RequestCounts, Shared, routes};

/// The limit on the head of a request.
const HEAD_BYTES: usize = 64 * 1024;
/// How long a connection may be idle. Clients close sooner, so their requests never cross our close.
const IDLE: Duration = Duration::from_secs(120);
const HANDSHAKE: Duration = Duration::from_secs(10);
/// How long a refused upload is read and dropped, so that its caller gets to see the refusal.
const LINGER: Duration = Duration::from_secs(10);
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
    let mut listener = Acceptor::new(listener, "api", Silence::at_first(IDLE));
    let connections = TaskTracker::new();
    while let Some(socket) = stop.run_until_cancelled(listener.accept()).await {
        let (router, stop, busy) = (router.clone(), stop.child_token(), connections.token());
        match tls.clone() {
            None => tokio::spawn(converse(socket, router, stop, busy)),
            Some(tls) => tokio::spawn(async move {
                let handshake = timeout(HANDSHAKE, TlsAcceptor::from(tls).accept(socket));
                if let Some(Ok(Ok(secured))) = stop.run_until_cancelled(handshake).await {
                    converse(secured, router, stop, busy).await;
                }
            }),
        };
    }
    drop(listener);
    connections.close();
    let _ = timeout(GRACE, connections.wait()).await;
}

async fn converse(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    stop: CancellationToken,
    busy: TaskTrackerToken,
) {
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(HEAD_BYTES)
        .serve_connection(TokioIo::new(&mut socket), TowerToHyperService::new(router));
    if stop.run_until_cancelled(&mut connection).await.is_none() {
        Pin::new(&mut connection).graceful_shutdown();
        let _ = (&mut connection).await;
    }
    drop((connection, busy));
    if socket.shutdown().await.is_ok() {
        let _ = timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await;
    }
}
