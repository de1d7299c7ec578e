//! `ritmo up`, and the Redis that it looks after.

use std::{
    fs::{self, File},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use ritmo_sandbox::{Sandbox, Settings};
use ritmo_testkit::Process;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;

use crate::harness::{Launcher, Running, eventually, get};

/// Settings for `ritmo up` on free ports, with the account `shop`.
pub fn launcher(sandbox: &Sandbox) -> Launcher {
    let mut launcher = Launcher::new(sandbox);
    for service in ["coordinator", "proxy", "api", "telemetry"] {
        launcher.set(&format!("{service}.listen"), "127.0.0.1:0");
    }
    launcher.set("accounts.shop.provider", "zapster").set("accounts.shop.instance", "007");
    launcher.set("accounts.shop.token_env", "SHOP_TOKEN").env("SHOP_TOKEN", "shop-token");
    launcher
}

/// The JSON log lines with this message.
pub fn events<'a>(log: &'a str, message: &'a str) -> impl Iterator<Item = Value> + 'a {
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    events.filter(move |event| event["message"] == message)
}

pub fn url(log: &str, service: &str) -> Option<String> {
    let event = events(log, "listening").find(|event| event["service"] == service)?;
    Some(format!("http://{}", event["address"].as_str()?))
}

/// Waits until the `ritmo up` with this log is ready, and gives the settings of its CLI.
pub async fn await_ready(launcher: &Launcher, log: impl Fn() -> String) -> Launcher {
    eventually("`ritmo up` is ready", async || {
        let log = log();
        assert!(!log.lines().any(|line| line.starts_with("error:")), "{log}");
        let Some(url) = url(&log, "telemetry") else { return false };
        get(&format!("{url}/readyz")).await.is_ok_and(|answer| answer.status() == 200)
    })
    .await;
    launcher.with("coordinator.urls", url(&log(), "coordinator").unwrap())
}

pub async fn up(launcher: &Launcher, data_dir: &str) -> (Running, Launcher) {
    let running = launcher.spawn(&["up", "--data-dir", data_dir]);
    let cli = await_ready(launcher, || running.log()).await;
    (running, cli)
}

pub async fn send(cli: &Launcher, text: &str, more: &[&str]) -> Value {
    let send = ["send", "--json", "--account", "shop", "--to", "+5511999990000", "--text", text];
    cli.run(&[&send, more].concat()).await.json()
}

pub async fn state(cli: &Launcher, sent: &Value) -> Value {
    let show = ["jobs", "show", sent["job_id"].as_str().unwrap(), "--json"];
    cli.run(&show).await.json()["state"].take()
}

/// A Redis holds the lock on its log for as long as it lives.
fn redis_lives(data_dir: &Path) -> bool {
    File::open(data_dir.join("private-redis/redis.log")).unwrap().try_lock().is_err()
}

pub fn sandbox() -> Sandbox {
    Sandbox::start(Settings::default()).unwrap()
}

#[tokio::test]
async fn up_delivers_keeps_its_data_to_itself_and_leaves_no_redis() {
    let sandbox = sandbox();
    let launcher = launcher(&sandbox);
    let running = launcher.spawn(&["up"]);
    let cli = await_ready(&launcher, || running.log()).await;

    send(&cli, "hello", &["--wait"]).await;
    let [delivery] = sandbox.deliveries().try_into().unwrap();
    assert_eq!((delivery.text.as_str(), delivery.instance.as_str()), ("hello", "007"));
    let findings = cli.run(&["check", "--json"]).await.json()["findings"].take();
    assert!(findings.as_array().unwrap().iter().all(|it| it["severity"] == "ok"), "{findings}");

    let data_dir = launcher.dir().join(".local/share/ritmo");
    for folder in [&data_dir, &data_dir.join("private-redis")] {
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
    assert!(redis_lives(&data_dir));
    running.stop().await;
    assert!(!redis_lives(&data_dir));
    assert_eq!(events(&running.log(), "redis away").count(), 0);
}

#[tokio::test]
async fn a_second_up_on_one_folder_is_refused_and_the_first_goes_on() {
    let sandbox = sandbox();
    let launcher = launcher(&sandbox);
    let (_first, cli) = up(&launcher, "data").await;

    let refusal = launcher.run(&["up", "--data-dir", "./data/"]).await.failure();
    assert!(refusal.contains("another `ritmo up` is using ./data/"), "{refusal}");
    send(&cli, "still here", &["--wait"]).await;
    assert_eq!(sandbox.score().delivered, 1);
}

#[tokio::test]
async fn kill_9_leaves_no_orphan_and_loses_no_job() {
    let sandbox = sandbox();
    let launcher = launcher(&sandbox);
    let (first, cli) = up(&launcher, "data").await;
    cli.run(&["pause", "shop"]).await.success();
    let queued = send(&cli, "kept", &[]).await;

    first.kill();
    let (second, cli) = up(&launcher, "data").await;
    assert_eq!(state(&cli, &queued).await, "queued");
    cli.run(&["resume", "shop"]).await.success();
    eventually("the job is sent", async || sandbox.score().delivered == 1).await;

    second.kill();
    eventually("Redis ends", async || !redis_lives(&launcher.dir().join("data"))).await;
}

#[tokio::test]
async fn a_redis_that_dies_comes_back_with_its_jobs() {
    let sandbox = sandbox();
    let launcher = launcher(&sandbox);
    let (running, cli) = up(&launcher, "data").await;
    let before = send(&cli, "before", &["--wait"]).await;

    let starts = || events(&running.log(), "private Redis started").collect::<Vec<_>>();
    let pid = Pid::from_raw(starts()[0]["pid"].as_i64().unwrap() as i32).unwrap();
    kill_process(pid, Signal::KILL).unwrap();
    eventually("Redis is started again", async || starts().len() == 2).await;
    eventually("Redis answers", async || cli.run(&["status"]).await.code == Some(0)).await;

    assert_eq!(state(&cli, &before).await, "sent");
    send(&cli, "after", &["--wait"]).await;
    assert_eq!(sandbox.score().delivered, 2);
}

#[tokio::test]
async fn ctrl_c_at_a_terminal_stores_the_result_of_a_send_in_flight() {
    let sandbox = sandbox();
    let launcher = launcher(&sandbox);
    let log = launcher.dir().join("up.log");
    let mut command = launcher.command(&["up", "--data-dir", "data"]);
    let first =
        Process::spawn(command.process_group(0).stderr(File::create(&log).unwrap())).unwrap();
    let cli = await_ready(&launcher, || fs::read_to_string(&log).unwrap()).await;
    let slow = send(&cli, "#slow", &[]).await;
    eventually("the send is in flight", async || sandbox.score().delivered == 1).await;

    // A terminal signals every process of its foreground group.
    kill_process_group(Pid::from_raw(first.id() as i32).unwrap(), Signal::INT).unwrap();
    assert!(first.wait().success());
    assert_eq!(events(&fs::read_to_string(&log).unwrap(), "private Redis started").count(), 1);

    let (_second, cli) = up(&launcher, "data").await;
    assert_eq!(state(&cli, &slow).await, "sent");
}

#[tokio::test]
async fn a_long_and_oddly_named_folder_works() {
    let sandbox = sandbox();
    let data_dir = format!("dados de \"São João\" 100%?#$HOME/{}", "x".repeat(200));
    let launcher = launcher(&sandbox);
    let (running, cli) = up(&launcher, &data_dir).await;

    send(&cli, "hello", &["--wait"]).await;
    assert!(redis_lives(&launcher.dir().join(data_dir)));
    running.stop().await;
}

#[tokio::test]
async fn with_no_redis_program_it_says_how_to_install_one() {
    let mut launcher = launcher(&sandbox());
    let empty = launcher.dir().to_owned();
    let refusal = launcher.env("PATH", empty.display()).run(&["up"]).await.failure();
    assert!(refusal.contains("apt-get install redis-server"), "{refusal}");
}

#[tokio::test]
async fn a_redis_that_cannot_load_its_data_says_why_and_the_data_stays() {
    let launcher = launcher(&sandbox());
    let manifest = launcher.dir().join("data/private-redis/appendonlydir/appendonly.aof.manifest");
    fs::create_dir_all(manifest.parent().unwrap()).unwrap();
    fs::write(&manifest, "damaged\n").unwrap();

    let refusal = launcher.run(&["up", "--data-dir", "data"]).await.failure();
    assert!(refusal.contains("ended as it started") && refusal.contains("manifest"), "{refusal}");
    assert_eq!(fs::read_to_string(manifest).unwrap(), "damaged\n");
}

/// A small disk, which only root can make.
struct Disk(PathBuf);

impl Disk {
    fn mount(at: PathBuf) -> Option<Self> {
        fs::create_dir(&at).unwrap();
        let mount =
            Command::new("mount").args(["-t", "tmpfs", "-o", "size=8m", "tmpfs"]).arg(&at).output();
        mount.is_ok_and(|ended| ended.status.success()).then(|| Self(at))
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-l").arg(&self.0).status();
    }
}

#[tokio::test]
async fn a_full_disk_is_named_and_all_goes_on_once_there_is_room() {
    let sandbox = sandbox();
    let launcher = launcher(&sandbox);
    let Some(disk) = Disk::mount(launcher.dir().join("disk")) else {
        return eprintln!("skipped: it takes the right to mount a tmpfs");
    };
    let (running, cli) = up(&launcher, "disk").await;
    cli.run(&["pause", "shop"]).await.success();
    send(&cli, "before", &[]).await;

    fs::write(disk.0.join("filler"), vec![0; 9 << 20]).unwrap_err();
    let long = "x".repeat(60_000);
    let _refused =
        cli.spawn(&["send", "--account", "shop", "--to", "+5511999990001", "--text", &long]);
    eventually("the log names the disk", async || running.log().contains("the disk is full")).await;
    for command in ["status", "check"] {
        let said = cli.run(&[command]).await.failure();
        assert!(said.contains("the disk is full"), "{said}");
    }
    assert_eq!(events(&running.log(), "private Redis started").count(), 1);

    fs::remove_file(disk.0.join("filler")).unwrap();
    eventually("Redis answers", async || cli.run(&["resume", "shop"]).await.code == Some(0)).await;
    let delivered = async || sandbox.deliveries().iter().any(|it| it.text == "before");
    eventually("the job is sent", delivered).await;
}
