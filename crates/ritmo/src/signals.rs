//! SIGTERM and Ctrl-C.

use std::{
    io,
    time::{Duration, Instant},
};

use tokio::signal::unix::{Signal, SignalKind, signal};

/// `timeout`, `make` and `npm` pass on a signal that the whole group has got as well.
const ECHO: Duration = Duration::from_millis(500);

/// From its creation on, neither signal ends the process by itself.
pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }

    /// Waits for a signal that is no echo of the one just before.
    pub async fn another(&mut self) {
        let first = Instant::now();
        self.next().await;
        while first.elapsed() < ECHO {
            self.next().await;
        }
    }
}
