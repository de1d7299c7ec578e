//! The HTTP API, and the JSON [`documents`] that it shares with the CLI's `--json`.
//!
//! It is a client of the coordinators. It passes each request's key on, and they alone decide who
//! may do what.

pub mod documents;
mod guard;
mod input;
mod problem;
mod relay;
mod routes;
mod server;
mod spec;
mod upload;

use std::sync::Arc;

use ritmo_client::Client;
use tokio_util::sync::CancellationToken;

pub use crate::{guard::Entry, server::serve, spec::openapi};

/// The `[api]` table.
#[derive(Debug, Clone)]
pub struct ApiSettings {
    pub entry: Entry,
    pub tls: Option<Arc<rustls::ServerConfig>>,
}

/// What all requests share.
#[derive(Clone)]
struct Shared {
    /// Handlers reach it only as a [`relay::Relay`], which shows the caller's key.
    client: Client,
    entry: Entry,
    /// Ends every wait, so that a drain need not sit them out.
    stopping: CancellationToken,
}
