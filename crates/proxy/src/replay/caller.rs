//! Finds out whether a caller gave up just as its answer was written.
//!
//! Such a write succeeds. But a socket that is closed with bytes unread, or that gets bytes after
//! its close, resets the connection, and one that was read to the end does not.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use ritmo_listener::Accepted;
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

/// A caller whose connection is still open this long after an answer has read it.
const READ_WITHIN: Duration = Duration::from_secs(1);
/// A reset follows the caller's close by up to a round trip.
const RESET_WITHIN: Duration = Duration::from_millis(50);

/// The other end of one connection.
#[derive(Clone, Default)]
pub(crate) struct Caller(Arc<Mutex<Option<oneshot::Sender<()>>>>);

impl Caller {
    /// Whether the answer that is being written goes unread.
    pub(super) fn misses_answer(&self) -> impl Future<Output = bool> + use<> {
        let (reset, told) = oneshot::channel();
        *self.0.lock() = Some(reset);
        async { matches!(timeout(READ_WITHIN, told).await, Ok(Ok(()))) }
    }

    /// So it has read its last answer.
    pub fn asks_again(&self) {
        self.0.lock().take();
    }

    /// Call it before this side closes, since a reset may answer that too.
    pub async fn has_left(&self, socket: &Accepted) {
        let Some(reset) = self.0.lock().take().filter(|reset| !reset.is_closed()) else { return };
        sleep(RESET_WITHIN).await;
        if socket.was_reset() {
            let _ = reset.send(());
        }
    }
}
