//! Lets a provider's rules see the start of a body that still goes on to its reader whole.

use std::{
    fmt,
    future::poll_fn,
    mem,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

/// How long a report waits for the start of a body. That nearly always comes with its head, and the
/// fleet's pause may be waiting for it.
pub const BODY_PATIENCE: Duration = Duration::from_secs(1);

/// A body whose start can be looked at before it is read.
pub struct ReadAhead<B: Body> {
    body: B,
    start: Vec<u8>,
    /// The trailers or the error that came after `start`.
    last: Option<Box<Result<Frame<Bytes>, B::Error>>>,
    has_ended: bool,
}

impl<B: Body<Data = Bytes> + Unpin> ReadAhead<B> {
    /// Reads nothing yet.
    pub fn new(body: B) -> Self {
        Self { body, start: Vec::new(), last: None, has_ended: false }
    }

    /// About the first `bytes` of the body, or what has come of them within `patience`.
    pub async fn start(&mut self, bytes: usize, patience: Duration) -> &[u8] {
        let _ = tokio::time::timeout(patience, self.fill(bytes)).await;
        &self.start
    }

    async fn fill(&mut self, bytes: usize) {
        while !self.has_ended && self.start.len() < bytes {
            let frame = poll_fn(|context| Pin::new(&mut self.body).poll_frame(context)).await;
            match frame.as_ref().and_then(|it| it.as_ref().ok()?.data_ref()) {
                Some(data) => self.start.extend_from_slice(data),
                None => (self.last, self.has_ended) = (frame.map(Box::new), true),
            }
        }
    }

    /// Whether the body broke off, as far as it has been read ahead.
    pub fn is_lost(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.is_err())
    }

    /// What is left of the body, after what has been read ahead.
    pub fn rest(&mut self) -> &mut B {
        &mut self.body
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for ReadAhead<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.get_mut();
        if !this.start.is_empty() {
            Poll::Ready(Some(Ok(Frame::data(mem::take(&mut this.start).into()))))
        } else if this.has_ended {
            Poll::Ready(this.last.take().map(|last| *last))
        } else {
            Pin::new(&mut this.body).poll_frame(context)
        }
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty() && self.last.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint() + SizeHint::with_exact(self.start.len() as u64)
    }
}

impl<B: Body> fmt::Debug for ReadAhead<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadAhead").finish_non_exhaustive()
    }
}
