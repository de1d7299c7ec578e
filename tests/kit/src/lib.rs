//! Real Redis servers and network faults for Ritmo's tests.
#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test fails by panicking"
)]

mod redis_server;

pub use redis_server::Redis;
