//! The body of a provider's answer, bounded in time and size.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use ritmo_client::ReadAhead;
use ritmo_proto::Outcome;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::{Connection, Pool};

/// The most of an answer that is held in memory. It fits a list of thousands of instances.
const KEPT_BYTES: usize = 1024 * 1024;

type PolledFrame = Poll<Option<io::Result<Frame<Bytes>>>>;

/// Streams from the provider. Read to its end, it gives its connection back to the pool.
pub struct AnswerBody {
    body: ReadAhead<ProviderBody>,
    pub(super) outcome: Outcome,
    pub(super) may_be_repeated: bool,
}

/// What is still to come on the connection.
struct ProviderBody {
    body: Incoming,
    connection: Option<Connection>,
    pool: Arc<Pool>,
    give_up: Instant,
    /// Takes the place of `give_up`, and counts anew after each frame.
    silence: Option<Duration>,
    /// Set only when there is a wait, as most bodies come with their head.
    timer: Option<Pin<Box<Sleep>>>,
}

impl AnswerBody {
    pub(super) fn new(
        body: Incoming,
        connection: Connection,
        pool: Arc<Pool>,
        give_up: Instant,
    ) -> Self {
        let connection = Some(connection);
        let mut body = ProviderBody { body, connection, pool, give_up, silence: None, timer: None };
        if body.is_end_stream() {
            body.release();
        }
        Self { body: ReadAhead::new(body), outcome: Outcome::Unknown, may_be_repeated: false }
    }

    /// Lets the body take any time, as long as the provider is never silent for `longest`.
    pub fn allow_silence(mut self, longest: Duration) -> Self {
        let rest = self.body.rest();
        (rest.silence, rest.timer) = (Some(longest), None);
        self
    }

    /// What the answer means, by its head and as much of its body as the provider's rules need.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Whether the proxy waits for another permit and sends the request again.
    pub fn may_be_repeated(&self) -> bool {
        self.may_be_repeated
    }

    /// About the first `bytes` of the body, or what has come of them within `patience`. They are
    /// still streamed afterwards.
    pub async fn start(&mut self, bytes: usize, patience: Duration) -> &[u8] {
        self.body.start(bytes.min(KEPT_BYTES), patience).await
    }

    /// Whether the body was cut short or late, as far as it has been read ahead.
    pub fn is_lost(&self) -> bool {
        self.body.is_lost()
    }
}

impl Body for AnswerBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> PolledFrame {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl ProviderBody {
    fn release(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.pool.put(connection);
        }
    }
}

impl Body for ProviderBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> PolledFrame {
        let this = self.get_mut();
        let mut frame = Pin::new(&mut this.body).poll_frame(context);
        if let (Poll::Pending, Some(connection)) = (&frame, &mut this.connection) {
            connection.drive(context);
            frame = Pin::new(&mut this.body).poll_frame(context);
        }
        let Poll::Ready(frame) = frame else {
            let give_up = || this.silence.map_or(this.give_up, |longest| Instant::now() + longest);
            let timer = this.timer.get_or_insert_with(|| Box::pin(sleep_until(give_up())));
            let late = |()| Some(Err(io::ErrorKind::TimedOut.into()));
            return timer.as_mut().poll(context).map(late);
        };
        this.timer = None;
        if frame.is_none() || this.body.is_end_stream() {
            this.release();
        }
        Poll::Ready(frame.map(|frame| frame.map_err(io::Error::other)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
