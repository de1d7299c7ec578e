//! The worker: takes jobs with their permits from the outbox, and sends them.
//!
//! It holds its accounts' tokens, and shows a coordinator only their fingerprints.

mod account;
mod secret_file;
mod token;
mod worker;

pub use account::{AccountConfig, check_accounts};
pub use secret_file::read_secret_file;
pub use worker::{Worker, WorkerSettings};
