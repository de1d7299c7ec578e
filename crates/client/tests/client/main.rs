//! The SDK over real sockets, against scripted coordinators and real ones.
#![allow(clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod failover;
mod layer;
mod live;
mod outbox;
mod permits;
mod scripted;
