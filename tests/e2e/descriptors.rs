//! A server whose callers open connections and leave them.
#![cfg(target_os = "linux")]

use futures_util::future::join_all;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use tokio::{io::AsyncReadExt, net::TcpStream};

use crate::harness::{Fleet, ask, eventually};

const OPEN_FILES: u64 = 64;

#[tokio::test]
async fn a_coordinator_out_of_descriptors_says_so_and_wins_them_back_from_silent_callers() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let earlier = coordinator.api();
    earlier.acquire(ask("one", 0.0)).await.unwrap();
    let limit = Rlimit { current: Some(OPEN_FILES), maximum: Some(OPEN_FILES) };
    prlimit(Pid::from_raw(coordinator.id() as i32), Resource::Nofile, limit).unwrap();

    let connect = async |_| TcpStream::connect(coordinator.address()).await.unwrap();
    let mut silent = join_all((0..OPEN_FILES).map(connect)).await;
    let warnings = || coordinator.log().matches("cannot accept connections").count();
    eventually("a warning", async || warnings() > 0).await;
    earlier.acquire(ask("two", 0.0)).await.unwrap();

    // The server's own greeting comes first.
    let mut greeting = Vec::new();
    let closed =
        tokio::time::timeout(ritmo_testkit::PATIENCE, silent[0].read_to_end(&mut greeting));
    closed.await.unwrap().unwrap();
    coordinator.api().acquire(ask("three", 0.0)).await.unwrap();
    assert!(warnings() < 5, "{}", coordinator.log());
}
