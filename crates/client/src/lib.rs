//! The Rust SDK for Ritmo, the outbound rate limiter.

mod acquire;
mod budget;
mod client;
mod coordinators;
mod error;
mod exchange;
mod layer;
mod outbox;
mod permit;
pub mod report;
pub mod trace;

pub use acquire::Acquire;
pub use budget::Budget;
pub use client::{AdminClient, Builder, Client, OutboxClient};
pub use coordinators::Transport;
pub use error::Error;
pub use layer::{Pace, PaceLayer};
pub use outbox::Watch;
pub use permit::Permit;
pub use ritmo_proto::{self as proto, Cause, Message, Priority};
pub use tonic::transport::{Certificate, ClientTlsConfig, Identity};

/// Takes a lock whether or not a holder panicked, since a `Drop` must still get in.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
