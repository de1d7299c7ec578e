//! `ritmo demo`.

use std::fs;

use ritmo_sandbox::Sandbox;

use crate::{
    harness::{Launcher, eventually},
    private_redis::sandbox,
};

/// The demo's temporary files go into the working folder.
fn launcher(sandbox: &Sandbox) -> Launcher {
    let mut launcher = Launcher::new(sandbox);
    let folder = launcher.dir().to_owned();
    launcher.env("TMPDIR", folder.display());
    launcher
}

fn files_left(launcher: &Launcher) -> usize {
    fs::read_dir(launcher.dir()).unwrap().count()
}

#[tokio::test]
async fn the_demo_delivers_every_message_once_whatever_the_users_config_says() {
    let users_provider = sandbox();
    let mut launcher = launcher(&users_provider);
    launcher.set("coordinator.listen", users_provider.address()).set("no.such_key", "at all");

    let summary = launcher.run(&["demo", "--json"]).await.json();
    let figure = |side: &str, name: &str| summary[side][name].as_u64().unwrap();
    for side in ["ritmo", "self_paced"] {
        assert_eq!((figure(side, "delivered"), figure(side, "duplicates")), (36, 0), "{summary}");
        assert_eq!(figure(side, "requests"), 36 + figure(side, "throttled"), "{summary}");
    }
    assert!(figure("ritmo", "throttled") < figure("self_paced", "throttled"), "{summary}");
    assert_eq!((users_provider.score().arrivals, files_left(&launcher)), (0, 0));
}

#[tokio::test]
async fn the_demo_shows_progress_and_cleans_up_after_ctrl_c() {
    let launcher = launcher(&sandbox());
    let demo = launcher.spawn(&["demo"]);
    eventually("the demo shows progress", async || demo.stdout().contains("/36")).await;
    assert_eq!(files_left(&launcher), 1);

    demo.interrupt();
    assert!(demo.finish().await.failure().contains("interrupted"));
    assert_eq!(files_left(&launcher), 0);
}
