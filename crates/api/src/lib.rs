//! The HTTP API, the console, and the JSON [`documents`] that it shares with the CLI's `--json`.
//!
//! It is a client of the coordinators. It passes each request's key on, and they alone decide who
//! may do what.

mod calls;
mod console;
pub mod documents;
mod guard;
mod input;
mod members;
mod metrics;
mod problem;
mod relay;
mod routes;
mod server;
mod spec;
mod upload;

use std::sync::Arc;

use ritmo_client::Client;
use ritmo_core::Providers;
use tokio_util::sync::CancellationToken;

pub use crate::{
    console::console_routes, guard::Entry, metrics::RequestCounts, server::serve, spec::openapi,
};

/// What the API takes from the config.
#[derive(Debug, Clone)]
pub struct ApiSettings {
    pub entry: Entry,
    /// They say how each provider's webhooks are read.
    pub providers: Providers,
    /// Where a browser finds Jaeger, with no slash at its end.
    pub jaeger_url: Option<String>,
    pub tls: Option<Arc<rustls::ServerConfig>>,
}

/// What all requests share.
#[derive(Clone)]
struct Shared {
    /// It shows this process's key, so handlers use it only on behalf of a caller: see [`relay`].
    client: Client,
    entry: Entry,
    providers: Arc<Providers>,
    has_tls: bool,
    jaeger_url: Option<Arc<str>>,
    /// Ends every wait, so that a drain need not sit them out.
    stopping: CancellationToken,
}
