//! Starts processes, calls them, and prints their logs when a test fails.

mod api;
mod fleet;
mod http;
mod launcher;
mod server;

pub use ritmo_testkit::eventually;

pub use self::{
    api::{Api, answered, ask, budget, message, messages, number},
    fleet::{ACCOUNT, Fleet, TOKEN, most_in_window},
    http::{get, request, send_through},
    launcher::{Finished, Launcher, Running},
    server::Server,
};
