//! The console, without a browser.

mod access;
mod work;

use crate::{
    harness::{Fleet, Server},
    stored_accounts::seal_with,
};

/// The proxy comes last, and serves the console.
async fn start(fleet: &mut Fleet) -> (Server, Server, Server) {
    seal_with(fleet, "a");
    let (coordinator, worker) = fleet.pair().await;
    (coordinator, worker, fleet.proxy().await)
}

#[track_caller]
fn says(page: &str, texts: &[&str]) {
    for text in texts {
        assert!(page.contains(text), "no {text:?} in {page}");
    }
}

#[track_caller]
fn lacks(page: &str, texts: &[&str]) {
    for text in texts {
        assert!(!page.contains(text), "{text:?} in {page}");
    }
}
