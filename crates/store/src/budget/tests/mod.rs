//! Drives the real Lua on a real Redis, with an injected clock.

mod headers;
mod network;
mod properties;
mod rig;
mod scenarios;
mod server;
mod simulation;
mod slots;
mod turns;
