//! `ritmo backup` and `ritmo restore`.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use ritmo_testkit::Redis;
use serde_json::json;

use crate::{
    harness::{Launcher, eventually},
    private_redis::{launcher, sandbox, send, state, up},
    upgrade::FORMAT_1,
};

async fn run(launcher: &Launcher, command: &str, file: &str) -> crate::harness::Finished {
    launcher.run(&[command, file, "--data-dir", "data", "--json"]).await
}

#[tokio::test]
async fn a_restored_backup_starts_held_and_keeps_what_it_replaced() {
    let sandbox = sandbox();
    let launcher = launcher(&sandbox);
    let (running, cli) = up(&launcher, "data").await;
    cli.run(&["pause", "shop"]).await.success();
    let queued = send(&cli, "in the backup", &[]).await;
    run(&launcher, "backup", "live.rdb").await.success();
    let mode = launcher.dir().join("live.rdb").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    let later = send(&cli, "after the backup", &[]).await;
    let refusal = run(&launcher, "restore", "live.rdb").await.failure();
    assert!(refusal.contains("another `ritmo up` is using data"), "{refusal}");
    running.stop().await;

    let restored = run(&launcher, "restore", "live.rdb").await.json();
    assert_eq!(restored["held"], json!(["shop"]));
    let (running, cli) = up(&launcher, "data").await;
    assert_eq!(state(&cli, &queued).await, "queued");
    cli.run(&["jobs", "show", later["job_id"].as_str().unwrap()]).await.failure();
    // This ends the pause, and not the hold.
    cli.run(&["resume", "--provider", "zapster", "--token-env", "SHOP_TOKEN"]).await.success();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(sandbox.score().arrivals, 0);
    cli.run(&["resume", "shop"]).await.success();
    eventually("the job is sent", async || sandbox.score().delivered == 1).await;
    running.stop().await;

    let (_running, cli) = up(&launcher, restored["earlier_data_dir"].as_str().unwrap()).await;
    assert_eq!(state(&cli, &later).await, "queued");
}

#[tokio::test]
async fn a_backup_needs_no_running_ritmo_and_a_bad_one_changes_nothing() {
    let sandbox = sandbox();
    let launcher = launcher(&sandbox);
    assert!(run(&launcher, "backup", "good.rdb").await.failure().contains("keeps no data in data"));
    let (running, cli) = up(&launcher, "data").await;
    let sent = send(&cli, "a text to damage", &["--wait"]).await;
    running.stop().await;
    run(&launcher, "backup", "good.rdb").await.success();

    let good = fs::read(launcher.dir().join("good.rdb")).unwrap();
    let changed = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
    let snapshot_of = |key, value| {
        let redis = Redis::with(&[]);
        redis.query::<()>(&["SET", key, value]).unwrap();
        redis.query::<()>(&["SAVE"]).unwrap();
        let (_, folder): (String, String) = redis.query(&["CONFIG", "GET", "dir"]).unwrap();
        fs::read(folder + "/dump.rdb").unwrap()
    };
    for (bytes, cause) in [
        (Vec::new(), "not a backup"),
        (b"to,text\n".into(), "not a backup"),
        (good[..good.len() / 2].into(), "damaged"),
        (good[..good.len() - 1].into(), "damaged"),
        (changed(good.len() / 2), "damaged"),
        (snapshot_of("another", "program"), "no data of Ritmo's"),
        (snapshot_of("ritmo:format", "99"), "format 99"),
    ] {
        launcher.write("bad.rdb", bytes);
        let refusal = run(&launcher, "restore", "bad.rdb").await.failure();
        assert!(refusal.contains(cause), "{cause}: {refusal}");
    }
    let notes = launcher.write("notes.txt", "not a backup");
    assert!(run(&launcher, "backup", "notes.txt").await.failure().contains("left as it is"));
    assert_eq!(fs::read_to_string(notes).unwrap(), "not a backup");
    let elsewhere = launcher.with("redis.url", "redis://127.0.0.1:1");
    assert!(run(&elsewhere, "backup", "good.rdb").await.failure().contains("redis.url"));

    let (_running, cli) = up(&launcher, "data").await;
    assert_eq!(state(&cli, &sent).await, "sent");
    send(&cli, "not held", &["--wait"]).await;
}

#[tokio::test]
async fn a_backup_of_format_1_starts_held_too() {
    let sandbox = sandbox();
    let launcher = launcher(&sandbox);
    launcher.write("old.rdb", FORMAT_1);
    let restored = run(&launcher, "restore", "old.rdb").await.json();
    assert_eq!(restored, json!({ "held": ["shop"], "unopened": [], "earlier_data_dir": null }));

    let (_running, cli) = up(&launcher, "data").await;
    cli.run(&["resume", "--provider", "zapster", "--token-env", "SHOP_TOKEN"]).await.success();
    send(&cli, "new", &[]).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(sandbox.score().arrivals, 0);
    cli.run(&["resume", "--held"]).await.success();
    eventually("jobs are sent", async || sandbox.score().delivered > 0).await;
}
