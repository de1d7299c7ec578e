//! Holds callers' bodies while they wait, in bounded memory.
//!
//! A body is read whole before its permit is asked for: a slow upload would outlast the permit,
//! and after a 429 it is needed again.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::reply::Refusal;

/// One body. WhatsApp's largest inline media is 16 MB, or 22 MB as base64.
const BODY_BYTES: usize = 32 * 1024 * 1024;
/// All bodies together.
const TOTAL_BYTES: usize = 128 * 1024 * 1024;
/// Each body's own share, outside the total, so that a backlog of media never blocks a text.
const FREE_BYTES: usize = 8 * 1024;
const UPLOAD: Duration = Duration::from_secs(60);

pub(crate) struct Bodies(Arc<Semaphore>);

/// A body with its part of the total, which is free again when the last copy is dropped.
struct Counted {
    bytes: Vec<u8>,
    room: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Default for Bodies {
    fn default() -> Self {
        Self(Semaphore::new(TOTAL_BYTES).into())
    }
}

impl Bodies {
    pub async fn read(&self, body: impl Body<Data = Bytes> + Unpin) -> Result<Bytes, Refusal> {
        let late =
            || Refusal::new(StatusCode::REQUEST_TIMEOUT, "slow_body", "the body took over 60 s");
        tokio::time::timeout(UPLOAD, self.collect(body)).await.map_err(|_| late())?
    }

    async fn collect(&self, mut body: impl Body<Data = Bytes> + Unpin) -> Result<Bytes, Refusal> {
        let announced = body.size_hint().exact().map(usize::try_from);
        let largest = announced.map_or(BODY_BYTES, |size| size.unwrap_or(usize::MAX));
        check_size(largest)?;
        // Room follows the bytes that have come, since announcing a size costs a caller nothing.
        let mut counted = Counted { bytes: Vec::new(), room: None };
        while let Some(frame) = body.frame().await {
            let broken =
                |_| Refusal::new(StatusCode::BAD_REQUEST, "bad_body", "the body is cut short");
            let data = frame.map_err(broken)?.into_data().unwrap_or_default();
            let needed = counted.bytes.len() + data.len();
            if needed > counted.bytes.capacity() {
                check_size(needed)?;
                let ahead = if needed <= FREE_BYTES { FREE_BYTES } else { 2 * needed };
                self.reserve(&mut counted, ahead.min(largest).max(needed))?;
            }
            counted.bytes.extend_from_slice(&data);
        }
        Ok(Bytes::from_owner(counted))
    }

    /// Grows a body's buffer to `size`, counting it first.
    fn reserve(&self, counted: &mut Counted, size: usize) -> Result<(), Refusal> {
        let held = counted.room.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let more = size.saturating_sub(FREE_BYTES + held);
        if more > 0 {
            let full = |_| Refusal::busy("proxy_full", "the proxy holds too many large bodies");
            let more = self.0.clone().try_acquire_many_owned(more as u32).map_err(full)?;
            match &mut counted.room {
                Some(room) => room.merge(more),
                None => counted.room = Some(more),
            }
        }
        counted.bytes.reserve_exact(size - counted.bytes.len());
        Ok(())
    }
}

fn check_size(size: usize) -> Result<(), Refusal> {
    if size <= BODY_BYTES {
        return Ok(());
    }
    let message = format!("the body is over {} MiB", BODY_BYTES >> 20);
    Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", message))
}

#[cfg(test)]
mod tests {
    use std::{
        convert::Infallible,
        pin::{Pin, pin},
        task::{Context, Poll, Waker},
    };

    use http_body_util::Full;
    use hyper::body::{Frame, SizeHint};

    use super::*;

    /// Announces the largest body, and stalls after these bytes.
    struct Stalled(Option<Bytes>);

    impl Body for Stalled {
        type Data = Bytes;
        type Error = Infallible;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
            self.0.take().map_or(Poll::Pending, |start| Poll::Ready(Some(Ok(Frame::data(start)))))
        }

        fn size_hint(&self) -> SizeHint {
            SizeHint::with_exact(BODY_BYTES as u64)
        }
    }

    #[tokio::test]
    async fn a_body_takes_room_for_what_has_come_and_not_for_what_is_announced() {
        for (come, most_room) in [(0, 0), (FREE_BYTES, 0), (100_000, 200_000)] {
            let bodies = Bodies::default();
            let mut reading = pin!(bodies.read(Stalled(Some(vec![7; come].into()))));
            assert!(reading.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            assert!(TOTAL_BYTES - bodies.0.available_permits() <= most_room, "{come}");
        }
    }

    #[tokio::test]
    async fn large_bodies_share_one_bound_and_never_block_a_small_one() {
        let bodies = Bodies(Semaphore::new(100_000).into());
        let read = |size| bodies.read(Full::new(Bytes::from(vec![7; size])));
        let first = read(FREE_BYTES + 100_000).await.unwrap();
        assert_eq!(read(FREE_BYTES + 1).await.unwrap_err().status, StatusCode::SERVICE_UNAVAILABLE);
        assert_eq!(read(FREE_BYTES).await.unwrap().len(), FREE_BYTES);
        drop(first);
        assert!(read(FREE_BYTES + 100_000).await.is_ok());
    }
}
