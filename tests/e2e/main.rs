//! Real `ritmo` processes, on a real Redis, against the sandbox.
#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test fails by panicking"
)]

mod config;
mod demo;
#[allow(dead_code, unused_imports)]
mod harness;
mod private_redis;
