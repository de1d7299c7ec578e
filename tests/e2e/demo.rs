//! `ritmo demo`.

use std::fs;

use ritmo_sandbox::Sandbox;
use serde_json::{Value, json};

use crate::{
    harness::{HttpApi, Launcher, eventually},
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

#[tokio::test]
async fn the_console_demo_shows_every_kind_of_trouble_and_outlives_a_visitors_first_key() {
    let users_provider = sandbox();
    let launcher = launcher(&users_provider);
    let demo = launcher.spawn(&["demo", "--console"]);
    eventually("it prints its address", async || demo.stdout().contains("Ctrl-C")).await;
    let printed = demo.stdout();
    let url = printed.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:"));
    let http = HttpApi::new(url.unwrap().trim_end_matches('/').into());

    eventually("a halt, a failed job and an unknown one", async || {
        let totals = &http.get("/v1/status").await.1["totals"];
        ["cannot_send", "failed_jobs", "unknown_jobs"].iter().all(|count| totals[count] == 1)
    })
    .await;
    eventually("a message that met a 429 has been read", async || {
        let jobs = http.get("/v1/jobs?account=clinic&key=clinic-order-1001").await.1;
        let (job, is_429) = (&jobs["jobs"][0], |attempt: &Value| attempt["status"] == 429);
        job["read_at"].is_string() && job["attempts"].as_array().unwrap().iter().any(is_429)
    })
    .await;

    let key = http.post("/v1/keys", json!({ "name": "first", "roles": ["admin"] })).await.1;
    let http = http.with_key(key["secret"].as_str().unwrap());
    let sent = async || http.get("/v1/batches").await.1["batches"][0]["sent"].as_u64().unwrap();
    let newest = async || http.get("/v1/jobs?account=bakery&state=sent").await.1["jobs"].clone();
    let (before, newest_before) = (sent().await, newest().await.as_array().unwrap().len());
    eventually("the traffic goes on", async || {
        sent().await > before && newest().await.as_array().unwrap().len() > newest_before + 1
    })
    .await;

    demo.interrupt();
    demo.finish().await.success();
    assert_eq!((users_provider.score().arrivals, files_left(&launcher)), (0, 0));
}
