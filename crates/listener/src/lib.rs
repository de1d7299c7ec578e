//! Accepts the connections of every port that Ritmo serves.
//!
//! Descriptors run out when callers open connections and leave them. So an [`Acceptor`] closes
//! connections that stay silent, and while no descriptor is left it says so and waits.

mod accepted;
mod http;

use std::{io, time::Duration};

pub use accepted::{Accepted, Silence};
pub use http::{HttpServer, Responder};
use tokio::{
    net::TcpListener,
    time::{Instant, sleep},
};

/// The connection that could not be accepted stays in the backlog, so trying at once would spin.
const BACK_OFF: Duration = Duration::from_millis(100);
/// At the limit, accepts fail and succeed by turns. One warning stands for this long.
const WARN_EVERY: Duration = Duration::from_secs(10);

pub struct Acceptor {
    socket: TcpListener,
    service: &'static str,
    silence: Silence,
    warned: Option<Instant>,
}

impl Acceptor {
    /// `service` names it in the log.
    pub fn new(socket: TcpListener, service: &'static str, silence: Silence) -> Self {
        Self { socket, service, silence, warned: None }
    }

    /// The next connection. It is safe to cancel.
    pub async fn accept(&mut self) -> Accepted {
        loop {
            match self.socket.accept().await {
                Ok((socket, _)) => return Accepted::new(socket, self.silence),
                Err(error) if concerns_one_caller(&error) => {}
                Err(error) => {
                    if self.warned.is_none_or(|warned| warned.elapsed() >= WARN_EVERY) {
                        self.warned = Some(Instant::now());
                        tracing::warn!(service = self.service, %error, "cannot accept connections");
                    }
                    sleep(BACK_OFF).await;
                }
            }
        }
    }
}

fn concerns_one_caller(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ConnectionAborted | io::ErrorKind::ConnectionReset)
}
