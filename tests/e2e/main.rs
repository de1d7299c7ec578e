//! Real `ritmo` processes, on a real Redis, against the sandbox.
#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test fails by panicking"
)]

mod access;
mod accounts;
mod answers;
mod backups;
mod bounds;
mod budgets;
mod campaign_ends;
mod campaigns;
mod chaos;
mod commands;
mod config;
mod confinement;
mod console;
mod crashes;
mod demo;
mod descriptors;
mod durability;
mod events;
mod halts;
mod harness;
mod holds;
mod http_api;
mod http_receipts;
mod isolation;
mod jobs;
mod managed_redis;
mod order;
mod outcomes;
mod overview;
mod permits;
mod private_redis;
mod providers;
mod proxy;
mod proxy_answers;
mod proxy_retries;
mod receipts;
mod scopes;
mod sealing;
mod send_file;
mod shutdown;
mod status;
mod stored_accounts;
mod stored_keys;
mod support;
mod telemetry;
mod topologies;
mod upgrade;
