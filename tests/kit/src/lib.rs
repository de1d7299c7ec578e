//! Real Redis servers and network faults for Ritmo's tests.
#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test fails by panicking"
)]

mod certificates;
mod link;
mod port;
mod process;
mod redis_server;
mod redis_set;
mod waiting;

use std::sync::LazyLock;

pub use certificates::Certificates;
pub use link::Link;
pub use port::Port;
pub use process::Process;
pub use redis_server::Redis;
pub use redis_set::{ACL_RULES, RedisSet, RedisSetBuilder, SlotMove, Topology};
use tokio::runtime::Runtime;
pub use waiting::{PATIENCE, block_until, eventually};

/// The runtime for servers that must keep answering while a test blocks its own thread.
pub fn background() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    &RUNTIME
}
