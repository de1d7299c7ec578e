//! The body of a provider's answer, bounded in time and size.

use std::{
    future::poll_fn,
    io, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use ritmo_proto::Outcome;
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use crate::{Connection, Pool};

/// The most of an answer that is held in memory. It fits a list of thousands of instances.
const KEPT_BYTES: usize = 1024 * 1024;

/// Streams from the provider. Read to its end, it gives its connection back to the pool.
pub struct AnswerBody {
    body: Incoming,
    connection: Option<Connection>,
    pool: Arc<Pool>,
    give_up: Instant,
    /// Takes the place of `give_up`, and counts anew after each frame.
    silence: Option<Duration>,
    /// Set only when there is a wait, as most bodies come with their head.
    timer: Option<Pin<Box<Sleep>>>,
    /// What has been read ahead, and the end if that came too.
    ahead: Vec<u8>,
    end: Option<io::Result<()>>,
    pub(super) outcome: Outcome,
    pub(super) may_be_repeated: bool,
}

impl AnswerBody {
    pub(super) fn new(
        body: Incoming,
        connection: Connection,
        pool: Arc<Pool>,
        give_up: Instant,
    ) -> Self {
        let mut answer = Self {
            body,
            connection: Some(connection),
            pool,
            give_up,
            silence: None,
            timer: None,
            ahead: Vec::new(),
            end: None,
            outcome: Outcome::Unknown,
            may_be_repeated: false,
        };
        if answer.is_end_stream() {
            answer.release();
        }
        answer
    }

    /// Lets the body take any time, as long as the provider is never silent for `longest`.
    pub fn allow_silence(self, longest: Duration) -> Self {
        Self { silence: Some(longest), timer: None, ..self }
    }

    /// What the answer means, by its head and as much of its body as the provider's rules need.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Whether the proxy waits for another permit and sends the request again.
    pub fn may_be_repeated(&self) -> bool {
        self.may_be_repeated
    }

    /// The body, or as much of its start as is kept, or as came before it was late or cut short.
    pub async fn read(mut self) -> Bytes {
        self.read_ahead(KEPT_BYTES).await;
        self.ahead.into()
    }

    /// About the first `bytes` of the body, or what has come of them within `patience`. They are
    /// still streamed afterwards.
    pub async fn start(&mut self, bytes: usize, patience: Duration) -> &[u8] {
        let _ = timeout(patience, self.read_ahead(bytes.min(KEPT_BYTES))).await;
        &self.ahead
    }

    /// Whether the body was cut short or late, as far as it has been read ahead.
    pub fn is_lost(&self) -> bool {
        matches!(self.end, Some(Err(_)))
    }

    async fn read_ahead(&mut self, bytes: usize) {
        while self.end.is_none() && self.ahead.len() < bytes {
            match poll_fn(|context| self.poll_provider(context)).await {
                Some(Ok(frame)) => {
                    self.ahead.extend_from_slice(frame.data_ref().map_or(&[], |it| it))
                }
                Some(Err(error)) => self.end = Some(Err(error)),
                None => self.end = Some(Ok(())),
            }
        }
    }

    fn poll_provider(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut frame = Pin::new(&mut self.body).poll_frame(context);
        if let (Poll::Pending, Some(connection)) = (&frame, &mut self.connection) {
            connection.drive(context);
            frame = Pin::new(&mut self.body).poll_frame(context);
        }
        let Poll::Ready(frame) = frame else {
            let give_up = || self.silence.map_or(self.give_up, |longest| Instant::now() + longest);
            let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(give_up())));
            return timer
                .as_mut()
                .poll(context)
                .map(|()| Some(Err(io::ErrorKind::TimedOut.into())));
        };
        self.timer = None;
        if frame.is_none() || self.body.is_end_stream() {
            self.release();
        }
        Poll::Ready(frame.map(|frame| frame.map_err(io::Error::other)))
    }

    fn release(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.pool.put(connection);
        }
    }
}

impl Body for AnswerBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        if !this.ahead.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut this.ahead).into()))));
        }
        match &mut this.end {
            Some(end) => Poll::Ready(mem::replace(end, Ok(())).err().map(Err)),
            None => this.poll_provider(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.ahead.is_empty() && !self.is_lost() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint() + SizeHint::with_exact(self.ahead.len() as u64)
    }
}
