//! Simulated providers on one port, for Ritmo's demo and tests.
//!
//! A request's path picks the [`Dialect`], whose headers and errors it gets. Each token, or on Meta
//! each number, has a fixed window that its first request opens. A request is counted, and its
//! message delivered, on arrival; the answer may come later.
//!
//! | Marker | Effect |
//! |---|---|
//! | text holds `#invalid` | refused as malformed |
//! | text holds `#dead` | refused as to a recipient that cannot be reached |
//! | text holds `#drop`, `#504` or `#empty` | delivered; then a cut connection, a 504 or an empty 200 |
//! | text holds `#429` | throttled for a second, the first time only |
//! | text holds `#slow` | delivered; answered after [`Settings::slow`] |
//! | text holds `#unread` or `#undeliverable` | accepted; its [receipts](Settings::receipts) stop at delivered, or say that it failed |
//! | token starts with `revoked` | 401 |
//! | instance starts with `offline` | reads as disconnected; sends are refused |
//! | instance starts with `missing` | not found |
//!
//! `GET /_log` gives the [`Arrival`]s and `GET /_score` the [`Score`]. `POST /_change` takes a JSON
//! object with any of `limit`, `latency`, `headers`, `revoke`, `restore`, `disconnect`, `reconnect`,
//! `receipts`.
//!
//! ```
//! use ritmo_sandbox::{Sandbox, Settings};
//!
//! let sandbox = Sandbox::start(Settings::default())?;
//! sandbox.change(|settings| settings.limit = "10/1s".parse().ok());
//! assert!(sandbox.url().starts_with("http://127.0.0.1:"));
//! assert_eq!(sandbox.score().delivered, 0);
//! # Ok::<(), std::io::Error>(())
//! ```

mod dialect;
mod log;
mod provider;
mod server;
mod settings;
mod webhooks;
mod window;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::JoinHandle,
};

pub use dialect::Dialect;
pub use log::{Arrival, Score};
use provider::Provider;
pub use settings::{Delay, Settings};
use tokio::sync::oneshot;
pub use webhooks::ReceiptAddress;
use webhooks::Webhooks;

/// A running sandbox. It has a thread of its own, so a caller that blocks does not delay it.
/// Dropping it closes the port and every connection.
pub struct Sandbox {
    address: SocketAddr,
    shared: Shared,
    server: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Provider>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Provider> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sandbox {
    /// Starts on a free loopback port.
    pub fn start(settings: Settings) -> io::Result<Self> {
        Self::bind((Ipv4Addr::LOCALHOST, 0).into(), settings)
    }

    pub fn bind(address: SocketAddr, settings: Settings) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (webhooks, posts) = Webhooks::new();
        let shared = Shared(Arc::new(Mutex::new(Provider::new(settings, webhooks))));
        let server = server::spawn(listener, shared.clone(), posts)?;
        Ok(Self { address, shared, server: Some(server) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The `base_url` of every provider.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Changes the settings for every later request.
    pub fn change(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.shared.lock().settings);
    }

    /// Answers this token with 401.
    pub fn revoke(&self, token: &str) {
        self.shared.lock().revoked.insert(token.into(), true);
    }

    /// Accepts this token, whatever it starts with.
    pub fn restore(&self, token: &str) {
        self.shared.lock().revoked.insert(token.into(), false);
    }

    /// Takes this instance's phone offline.
    pub fn disconnect(&self, instance: &str) {
        self.shared.lock().connect(instance, false);
    }

    /// Brings this instance's phone online, whatever its name starts with.
    pub fn reconnect(&self, instance: &str) {
        self.shared.lock().connect(instance, true);
    }

    /// The requests that the log still holds, oldest first.
    pub fn arrivals(&self) -> Vec<Arrival> {
        self.shared.lock().log.arrivals().cloned().collect()
    }

    /// The arrivals whose message reached a phone.
    pub fn deliveries(&self) -> Vec<Arrival> {
        self.shared.lock().log.arrivals().filter(|arrival| arrival.delivered).cloned().collect()
    }

    /// Running totals. It costs the same however long the log is.
    pub fn score(&self) -> Score {
        self.shared.lock().log.score
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.server.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
