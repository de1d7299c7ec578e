//! Serves HTTP/1.1, with or without TLS, for the proxy and the HTTP API.

use std::{
    convert::Infallible, error::Error, future::poll_fn, pin::Pin, sync::Arc, time::Duration,
};

use hyper::{
    Request, Response,
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpListener,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{Accepted, Acceptor, Silence};

/// Connections served at once. One more is told so, and closed.
const CONNECTIONS: usize = 20_000;
/// The limit on the head of a request.
const HEAD_BYTES: usize = 64 * 1024;
/// How long a connection may be idle. Clients close sooner, so their requests never cross our close.
const IDLE: Duration = Duration::from_secs(120);
const HANDSHAKE: Duration = Duration::from_secs(10);
/// How long a refused upload is read and dropped. Closing on unread bytes resets the connection,
/// and the caller would lose the refusal.
const LINGER: Duration = Duration::from_secs(10);

/// Answers the requests of one connection.
pub trait Responder: Send + Sync + 'static {
    type Body: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static;

    /// A request that is not `admitted` came while the server was full, and must be refused.
    fn respond(
        &self,
        request: Request<Incoming>,
        admitted: bool,
    ) -> impl Future<Output = Response<Self::Body>> + Send;

    /// Runs after the last answer, before this side closes.
    fn after_last(&self, _socket: &Accepted) -> impl Future<Output = ()> + Send {
        async {}
    }
}

pub struct HttpServer {
    acceptor: Acceptor,
    tls: Option<Arc<ServerConfig>>,
    places: Arc<Semaphore>,
}

struct Connection<R> {
    responder: R,
    place: Option<OwnedSemaphorePermit>,
    stop: CancellationToken,
    busy: TaskTrackerToken,
}

impl HttpServer {
    /// `service` names it in the log.
    pub fn new(socket: TcpListener, service: &'static str, tls: Option<Arc<ServerConfig>>) -> Self {
        let acceptor = Acceptor::new(socket, service, Silence::at_first(IDLE));
        Self { acceptor, tls, places: Arc::new(Semaphore::new(CONNECTIONS)) }
    }

    /// Accepts until `stop`. Each connection then finishes its request, and `tasks` waits for that.
    pub async fn serve<R: Responder>(
        mut self,
        responder: impl Fn() -> R,
        tasks: &TaskTracker,
        stop: &CancellationToken,
    ) {
        while let Some(socket) = stop.run_until_cancelled(self.acceptor.accept()).await {
            let connection = Connection {
                responder: responder(),
                place: self.places.clone().try_acquire_owned().ok(),
                stop: stop.child_token(),
                busy: tasks.token(),
            };
            match self.tls.clone() {
                None => tokio::spawn(connection.converse(socket, |plain| plain)),
                Some(tls) => tokio::spawn(connection.secure(socket, tls)),
            };
        }
    }
}

impl<R: Responder> Connection<R> {
    async fn secure(self, socket: Accepted, tls: Arc<ServerConfig>) {
        let handshake = timeout(HANDSHAKE, TlsAcceptor::from(tls).accept(socket));
        let shaken = self.stop.run_until_cancelled(handshake).await;
        match shaken {
            Some(Ok(Ok(secured))) => self.converse(secured, |tls| tls.get_ref().0).await,
            Some(Ok(Err(error))) => tracing::debug!(%error, "handshake failed"),
            Some(Err(_)) | None => {}
        }
    }

    async fn converse<S: AsyncRead + AsyncWrite + Unpin>(
        self,
        mut socket: S,
        tcp: fn(&S) -> &Accepted,
    ) {
        let Self { responder, place, stop, busy } = self;
        let (responder, admitted) = (&responder, place.is_some());
        let service = service_fn(move |request| {
            Box::pin(async move { Ok::<_, Infallible>(responder.respond(request, admitted).await) })
        });
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(if admitted { IDLE } else { HANDSHAKE })
            .keep_alive(admitted)
            .max_buf_size(HEAD_BYTES)
            .max_header_size(HEAD_BYTES)
            .serve_connection(TokioIo::new(&mut socket), service);
        // A caller's broken connection is no fault of ours, and hyper has answered what it could.
        let served = poll_fn(|context| connection.poll_without_shutdown(context));
        if stop.run_until_cancelled(served).await.is_none() {
            Pin::new(&mut connection).graceful_shutdown();
            let _ = poll_fn(|context| connection.poll_without_shutdown(context)).await;
        }
        drop((connection, busy));
        responder.after_last(tcp(&socket)).await;
        let linger = async {
            socket.shutdown().await?;
            tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
        };
        let _ = timeout(LINGER, linger).await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncReadExt, net::TcpStream};

    use super::*;

    struct Doorman;

    impl Responder for Doorman {
        type Body = String;

        async fn respond(&self, _: Request<Incoming>, admitted: bool) -> Response<String> {
            Response::new(if admitted { "welcome!" } else { "full!" }.into())
        }
    }

    async fn ask(caller: &mut TcpStream) -> String {
        caller.write_all(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n").await.unwrap();
        let mut answer = Vec::new();
        while !answer.ends_with(b"!") {
            answer.push(caller.read_u8().await.unwrap());
        }
        String::from_utf8(answer).unwrap().rsplit('\n').next().unwrap().into()
    }

    #[tokio::test]
    async fn one_connection_too_many_is_told_so_and_closed_until_another_has_left() {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, places) = (socket.local_addr().unwrap(), Arc::new(Semaphore::new(1)));
        let server = HttpServer { places: places.clone(), ..HttpServer::new(socket, "test", None) };
        let (tasks, stop) = (TaskTracker::new(), CancellationToken::new());
        tokio::spawn(async move { server.serve(|| Doorman, &tasks, &stop).await });
        let connect = async || TcpStream::connect(address).await.unwrap();

        let (mut first, mut second) = (connect().await, connect().await);
        assert_eq!([ask(&mut first).await, ask(&mut second).await], ["welcome!", "full!"]);
        assert_eq!(second.read(&mut [0]).await.unwrap(), 0);
        assert_eq!(ask(&mut first).await, "welcome!");
        drop(first);
        drop(places.acquire().await);
        assert_eq!(ask(&mut connect().await).await, "welcome!");
    }
}
