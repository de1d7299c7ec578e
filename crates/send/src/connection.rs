//! One HTTP/1 connection, with a gate before each request's first byte.
//!
//! It has no task of its own: whoever holds it drives it. So the look at whether the server has
//! closed it, the check of the permit and the write all happen in one poll.

use std::{
    future::poll_fn,
    io::{self, IoSlice},
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::Full;
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    task::coop::unconstrained,
};

use parking_lot::Mutex;

/// When a server that does not say is taken to close an idle connection. This is Node's default.
const SERVER_IDLE: Duration = Duration::from_secs(5);
/// Whatever a server says, a load balancer or a NAT on the way may not wait longer.
const LONGEST_IDLE: Duration = Duration::from_secs(30);
/// A request that crosses the server's close is `unknown`, so ours comes this much sooner.
const IDLE_MARGIN: Duration = Duration::from_secs(1);
/// The limit on the head of an answer.
const HEAD_BYTES: usize = 64 * 1024;

pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(crate) struct Connection {
    requests: http1::SendRequest<Full<Bytes>>,
    /// Gone once the connection has ended.
    driver: Option<Box<http1::Connection<TokioIo<Gated>, Full<Bytes>>>>,
    gate: Arc<Mutex<Gate>>,
    server_idle: Duration,
}

impl Connection {
    pub async fn new(socket: Box<dyn Socket>) -> hyper::Result<Self> {
        let gate = Arc::new(Mutex::new(Gate::OpenUntil(Instant::now())));
        let socket = TokioIo::new(Gated { socket, gate: gate.clone() });
        let (requests, driver) =
            http1::Builder::new().max_buf_size(HEAD_BYTES).handshake(socket).await?;
        Ok(Self { requests, driver: Some(driver.into()), gate, server_idle: SERVER_IDLE })
    }

    /// Moves bytes either way. A fault shows in the answer or its body.
    pub fn drive(&mut self, context: &mut Context<'_>) {
        if let Some(driver) = &mut self.driver
            // A read that tokio put off for fairness could hide the server's close.
            && Pin::new(&mut unconstrained(driver)).poll(context).is_ready()
        {
            self.driver = None;
        }
    }

    /// Whether it is open and has no request under way.
    pub fn is_usable(&mut self) -> bool {
        self.drive(&mut Context::from_waker(Waker::noop()));
        self.driver.is_some() && self.requests.is_ready()
    }

    /// Writes a request, unless `stale_at` comes first, and waits for the head of its answer.
    pub async fn exchange(
        &mut self,
        request: Request<Bytes>,
        stale_at: Instant,
    ) -> hyper::Result<Response<Incoming>> {
        *self.gate.lock() = Gate::OpenUntil(stale_at);
        let mut head = pin!(self.requests.send_request(request.map(Full::new)));
        poll_fn(|context| {
            self.drive(context);
            head.as_mut().poll(context)
        })
        .await
    }

    /// When the latest request's first byte went to the socket. `None` proves that none did.
    pub fn written(&self) -> Option<Instant> {
        if let Gate::Passed(moment) = *self.gate.lock() { Some(moment) } else { None }
    }

    /// Takes note of `Keep-Alive: timeout=5, max=100`.
    pub fn heed_keep_alive(&mut self, headers: &HeaderMap) {
        let said = headers.get("keep-alive").and_then(|value| value.to_str().ok());
        let mut parts = said.unwrap_or_default().split(',');
        let seconds = parts.find_map(|part| part.trim().strip_prefix("timeout=")?.parse().ok());
        self.server_idle = seconds.map_or(SERVER_IDLE, Duration::from_secs).min(LONGEST_IDLE);
    }

    /// How long it may lie idle and still be trusted.
    pub fn idle_life(&self) -> Duration {
        self.server_idle.saturating_sub(IDLE_MARGIN).max(self.server_idle / 2)
    }
}

#[derive(Clone, Copy)]
enum Gate {
    OpenUntil(Instant),
    Passed(Instant),
}

/// A socket that refuses to start a request after its permit's deadline.
struct Gated {
    socket: Box<dyn Socket>,
    gate: Arc<Mutex<Gate>>,
}

impl Gated {
    /// A write counts from its first try, since TLS may keep bytes that it then fails to send.
    fn pass(&mut self) -> io::Result<Pin<&mut dyn Socket>> {
        let mut gate = self.gate.lock();
        if let Gate::OpenUntil(stale_at) = *gate {
            let now = Instant::now();
            if now >= stale_at {
                return Err(io::ErrorKind::TimedOut.into());
            }
            *gate = Gate::Passed(now);
        }
        Ok(Pin::new(&mut *self.socket))
    }
}

impl AsyncRead for Gated {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for Gated {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.pass()?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.pass()?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
