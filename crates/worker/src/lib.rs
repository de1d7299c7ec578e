//! Ritmo's paced HTTP send, and its two users: the worker's job loop and the proxy.
//!
//! This is the only crate that sees providers' tokens.

mod account;
mod metrics;
mod proxy;
mod secret_file;
mod send;
mod token;
mod worker;

pub use account::{AccountConfig, BulkGap, check_accounts};
pub use metrics::SendMetrics;
pub use proxy::{Proxy, ProxySettings};
pub use secret_file::read_secret_file;
pub use worker::{Worker, WorkerSettings};

/// Takes a lock whether or not a holder panicked, since a `Drop` must still get in.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
