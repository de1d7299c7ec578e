//! The Rust SDK for Ritmo, the outbound rate limiter.
//!
//! A [`Client`] finds the coordinators, spreads budgets over them and fails over between them.
//! Clone one for the whole process: all its callers share one stream to each coordinator.
//!
//! # Permits
//!
//! Take a [`Permit`] before each request, and tell it what happened. To have that done for you,
//! put a [`PaceLayer`] around your HTTP client.
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/client/live.rs"));
//! # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
//! # let live = Live::start().await; let url = live.url.clone();
//! # async fn send() -> http::Response<()> {
//! #     http::Response::builder().status(429).header("retry-after", "20").body(()).unwrap()
//! # }
//! use std::time::Duration;
//! use ritmo_client::{Budget, Client, Error, Priority};
//!
//! let ritmo = Client::new([url])?;
//! let budget = Budget::token("zapster", "the customer's token");
//!
//! let mut permit = ritmo.acquire(&budget).priority(Priority::Urgent).await?;
//! permit.sending();
//! let answer = send().await;
//! permit.answered(answer.status(), answer.headers());
//!
//! // That answer was a 429 with `Retry-After: 20`, so the whole fleet now waits.
//! let next = ritmo.acquire(&budget).max_wait(Duration::from_secs(5)).await;
//! assert!(matches!(next, Err(Error::Refused { retry_after, .. }) if retry_after.as_secs() > 5));
//! # Ok(()) }
//! ```
//!
//! # The outbox
//!
//! Or let Ritmo keep the message, and send it for an account from its config.
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/client/live.rs"));
//! # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
//! # let live = Live::start().await; let url = live.url.clone();
//! use ritmo_client::{Client, Message, proto::watch_response::Update};
//!
//! let ritmo = Client::new([url])?;
//! let message = Message {
//!     to: "+55 11 99999-9999".into(),
//!     text: "Your order has shipped".into(),
//!     key: "order-1042".into(),
//!     ..Message::default()
//! };
//! let queued = ritmo.enqueue("shop", "orders", [message.clone()]).await?;
//! assert!(ritmo.enqueue("shop", "orders", [message]).await?[0].already_there);
//!
//! let mut watch = ritmo.watch_job(&queued[0].job_id);
//! assert!(matches!(watch.next().await?, Some(Update::Job(job)) if job.state().is_open()));
//! # Ok(()) }
//! ```

mod accounts;
mod acquire;
mod budget;
mod client;
mod coordinators;
mod error;
mod events;
mod exchange;
mod layer;
mod outbox;
mod permit;
mod read_ahead;
pub mod report;

pub use acquire::Acquire;
pub use budget::Budget;
pub use client::{
    AccountsClient, AdminClient, ApiKeysClient, Builder, Client, EventsClient, OutboxClient,
    ReceiptsClient,
};
pub use coordinators::Transport;
pub use error::Error;
pub use events::Follow;
pub use layer::{Pace, PaceLayer, Scopes};
pub use outbox::Watch;
pub use permit::Permit;
pub use read_ahead::{BODY_PATIENCE, ReadAhead};
pub use ritmo_core::{random_key, trace};
pub use ritmo_proto::{self as proto, Cause, Message, Priority};
pub use tonic::transport::{Certificate, ClientTlsConfig, Identity};
