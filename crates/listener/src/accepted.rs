//! An accepted connection, whose reads fail once its caller has been silent for too long.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep, sleep},
};
use tonic::transport::server::{Connected, TcpConnectInfo};

/// How long a caller may say nothing.
#[derive(Debug, Clone, Copy)]
pub struct Silence {
    /// Before its first byte.
    pub at_first: Duration,
    /// After that, on a server that pings. The connection closes within twice this time.
    pub later: Option<Duration>,
}

impl Silence {
    /// For HTTP, whose callers are rightly silent while they await an answer.
    pub const fn at_first(longest: Duration) -> Self {
        Self { at_first: longest, later: None }
    }
}

pub struct Accepted {
    socket: TcpStream,
    silence: Silence,
    timer: Option<Pin<Box<Sleep>>>,
    /// Whether a byte has come since the timer was set. A busy connection reads no clock.
    heard: bool,
}

impl Accepted {
    pub(crate) fn new(socket: TcpStream, silence: Silence) -> Self {
        // A socket that refuses this has closed already, which the first read will show.
        let _ = socket.set_nodelay(true);
        Self { socket, silence, timer: Some(Box::pin(sleep(silence.at_first))), heard: false }
    }

    /// Whether the caller has reset the connection. Ask before this side has closed its own half.
    pub fn was_reset(&self) -> bool {
        self.socket.peer_addr().is_err()
    }

    /// Ready once the silence has been too long.
    fn poll_silence(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while let Some(timer) = &mut self.timer {
            ready!(timer.as_mut().poll(context));
            match (std::mem::take(&mut self.heard), self.silence.later) {
                (false, _) => return Poll::Ready(()),
                (true, None) => self.timer = None,
                (true, Some(longest)) => timer.as_mut().reset(Instant::now() + longest),
            }
        }
        Poll::Pending
    }
}

impl AsyncRead for Accepted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.socket).poll_read(context, buffer);
        if read.is_pending() {
            return self.poll_silence(context).map(|()| Err(io::ErrorKind::TimedOut.into()));
        }
        self.heard = true;
        read
    }
}

impl AsyncWrite for Accepted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, slices)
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

impl Connected for Accepted {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.socket.connect_info()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;
    use crate::Acceptor;

    const LONGEST: Duration = Duration::from_millis(50);
    const PINGED: Silence = Silence { at_first: LONGEST, later: Some(LONGEST) };

    /// Whether a connection is open after a long silence, which follows one byte or none.
    async fn outlasts_silence(silence: Silence, speaks: bool) -> bool {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut caller = TcpStream::connect(socket.local_addr().unwrap()).await.unwrap();
        let mut connection = Acceptor::new(socket, "test", silence).accept().await;
        if speaks {
            caller.write_u8(7).await.unwrap();
            connection.socket.readable().await.unwrap();
            assert_eq!(connection.read_u8().await.unwrap(), 7);
        }
        for _ in 0..3 {
            sleep(2 * LONGEST).await;
            if let Some(read) = connection.read_u8().now_or_never() {
                assert_eq!(read.unwrap_err().kind(), io::ErrorKind::TimedOut);
                return false;
            }
        }
        true
    }

    #[tokio::test]
    async fn a_caller_that_never_speaks_is_cut_off() {
        assert!(!outlasts_silence(Silence::at_first(LONGEST), false).await);
        assert!(!outlasts_silence(PINGED, false).await);
    }

    #[tokio::test]
    async fn a_caller_that_has_spoken_may_fall_silent_only_where_it_awaits_an_answer() {
        assert!(outlasts_silence(Silence::at_first(LONGEST), true).await);
        assert!(!outlasts_silence(PINGED, true).await);
    }
}
