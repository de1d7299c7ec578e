//! Starts processes, calls them, and prints their logs when a test fails.

mod api;
mod collector;
mod console;
mod fleet;
mod http;
mod http_api;
mod launcher;
mod receiver;
mod scripted;
mod server;

pub use ritmo_testkit::eventually;

pub use self::{
    api::{Api, answered, ask, code, faulty_field, message, messages, number, outcomes},
    collector::Collector,
    console::{Console, key_cookie},
    fleet::{ACCOUNT, Fleet, TOKEN, most_in_window},
    http::{get, request, send_through},
    http_api::HttpApi,
    launcher::{Finished, Launcher, Running},
    receiver::Receiver,
    scripted::{Scripted, reply},
    server::Server,
};
