//! The law against simulated providers, through the real waiting code and the real Lua.

mod fleet;
mod network;
mod scenarios;
pub mod server;
pub mod stage;
mod unseen;
pub mod world;
