//! The body of a provider's answer, bounded in time and size.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::{Instant, Sleep, sleep_until};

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
}

impl AnswerBody {
    pub(super) fn new(
        body: Incoming,
        connection: Connection,
        pool: Arc<Pool>,
        give_up: Instant,
    ) -> Self {
        let mut answer =
            Self { body, connection: Some(connection), pool, give_up, silence: None, timer: None };
        if answer.is_end_stream() {
            answer.release();
        }
        answer
    }

    /// Lets the body take any time, as long as the provider is never silent for `longest`.
    pub fn allow_silence(self, longest: Duration) -> Self {
        Self { silence: Some(longest), timer: None, ..self }
    }

    /// The whole body, or nothing if it is too long, late or cut short.
    pub async fn read(self) -> Bytes {
        if self.size_hint().lower() > KEPT_BYTES as u64 {
            return Bytes::new();
        }
        let whole = http_body_util::Limited::new(self, KEPT_BYTES).collect().await;
        whole.map(|whole| whole.to_bytes()).unwrap_or_default()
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
        let mut frame = Pin::new(&mut this.body).poll_frame(context);
        if let (Poll::Pending, Some(connection)) = (&frame, &mut this.connection) {
            connection.drive(context);
            frame = Pin::new(&mut this.body).poll_frame(context);
        }
        let Poll::Ready(frame) = frame else {
            let give_up = || this.silence.map_or(this.give_up, |longest| Instant::now() + longest);
            let timer = this.timer.get_or_insert_with(|| Box::pin(sleep_until(give_up())));
            return timer
                .as_mut()
                .poll(context)
                .map(|()| Some(Err(io::ErrorKind::TimedOut.into())));
        };
        this.timer = None;
        if frame.is_none() || this.is_end_stream() {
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
