//! The Rust SDK for Ritmo, the outbound rate limiter.
