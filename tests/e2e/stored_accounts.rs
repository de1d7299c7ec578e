//! Accounts that are added, rotated and removed while the fleet runs.

use std::time::Duration;

use ritmo_proto::{Cause, JobState};
use ritmo_testkit::{RedisSet, Topology};
use serde_json::json;
use tonic::Code;

use crate::harness::{
    ACCOUNT, Fleet, Launcher, Receiver, Server, code, eventually, message, messages,
};

/// Gives the workers that start later these sealing keys, each named by a letter.
pub fn seal_with(launcher: &mut Launcher, letters: &str) {
    let keys = letters.chars().map(|letter| letter.to_string().repeat(40) + "\n");
    let file = launcher.write(&format!("{letters}.sealing"), String::from_iter(keys));
    launcher.set("worker.sealing_key_files", file.display());
}

/// Stores a Zapster account with the instance `NAME-phone`.
pub async fn add(launcher: &Launcher, name: &str, token: &str) {
    let instance = format!("{name}-phone");
    let add = ["accounts", "add", name, "--provider", "zapster", "--instance", &instance];
    let mut launcher = launcher.clone();
    launcher
        .env("TOKEN", token)
        .run(&[&add[..], &["--token-env", "TOKEN"]].concat())
        .await
        .success();
}

fn sent_with(fleet: &Fleet, text: &str) -> Vec<(String, String)> {
    let deliveries = fleet.sandbox.deliveries().into_iter().filter(|it| it.text == text);
    deliveries.map(|it| (it.token, it.instance)).collect()
}

#[tokio::test]
async fn an_account_is_added_rotated_and_removed_over_http_while_another_sends_on_one_stream() {
    let mut fleet = Fleet::new();
    seal_with(fleet.limit("40/1s").set("telemetry.log", "debug"), "a");
    let (first, worker) = fleet.pair().await;
    // The worker does not know this one, which must therefore pass its calls for the key on.
    let _second = fleet.coordinator().await;
    let proxy = fleet.proxy().await;
    let (api, http, path) = (first.api(), proxy.http_api(), "/v1/accounts/clinic");
    api.enqueue(messages(0..100)).await;
    let send = async |text| {
        let message = json!({ "to": "+5511999990000", "text": text });
        let status = http.post(&format!("{path}/messages?wait=20"), message).await.0;
        (status < 300, sent_with(&fleet, text))
    };
    let through = |token: &str, phone: &str| (true, vec![(token.to_owned(), phone.to_owned())]);

    let new = json!({ "provider": "zapster", "instance": "one", "token": "first-token" });
    let (status, added) = http.call("PUT", path, &new).await;
    assert_eq!((status, &added["stored"]), (201, &json!(true)), "{added}");
    assert_eq!(send("added").await, through("first-token", "one"));
    assert_eq!(http.call("PUT", path, json!({ "token": "next-token" })).await.0, 200);
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!(send("rotated").await, through("next-token", "one"));
    let moved = json!({ "provider": "wappfy", "instance": "two", "token": "third-token" });
    assert_eq!(http.call("PUT", path, moved).await.0, 200);
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!(send("moved").await, through("third-token", "two"));

    assert_eq!(http.call("PUT", "/v1/accounts/shop", &new).await.0, 409);
    assert_eq!(http.call("DELETE", "/v1/accounts/shop", "").await.0, 409);
    assert_eq!(http.get("/v1/accounts?limit=1").await.1["next_page_token"], "clinic");
    assert_eq!(http.call("DELETE", path, "").await.0, 200);
    assert_eq!((http.get(path).await.0, send("removed").await), (404, (false, Vec::new())));
    let jobs = http.get("/v1/jobs?account=clinic").await.1;
    assert_eq!(jobs["jobs"].as_array().unwrap().len(), 3);
    let (status, refusal) = http.call("PUT", path, &new).await;
    assert!(status == 409 && refusal.to_string().contains("with `revive`"), "{refusal}");
    let mut revival = new.clone();
    revival["revive"] = true.into();
    assert_eq!(http.call("PUT", path, revival).await.0, 201);
    assert_eq!(http.get("/v1/jobs?account=clinic").await.1, jobs);
    fleet.expect_once_each(103).await;
    // A busy machine can break a stream, and then the worker says so.
    let reopened = worker.log().matches("stream lost").count();
    assert!(first.log().matches("worker joined").count() <= 1 + reopened);
}

#[tokio::test]
async fn removing_asks_about_open_jobs_and_a_purge_leaves_no_key_and_a_free_name() {
    for topology in [Topology::Single, Topology::Cluster] {
        let mut fleet = Fleet::on(RedisSet::start(topology));
        seal_with(&mut fleet, "a");
        let (coordinator, _worker) = fleet.pair().await;
        let (api, name) = (coordinator.api(), "cl*nic");
        let keys = || -> Vec<String> {
            let of =
                |redis: &ritmo_testkit::Redis| redis.query::<Vec<String>>(&["KEYS", "*"]).unwrap();
            fleet
                .redis
                .primaries()
                .into_iter()
                .flat_map(of)
                .filter(|it| it.contains(name))
                .collect()
        };
        add(&fleet, name, "clinic-token").await;
        add(&fleet, "clonic", "clonic-token").await;
        let receiver = Receiver::start().await;
        receiver.subscribe(&api, name).await;
        receiver.answer(Some(500));
        let kept = api.try_enqueue("clonic", "", messages(0..1)).await.unwrap();
        api.try_enqueue(name, "batch", messages(1..4)).await.unwrap();
        api.drained(name).await;
        fleet.run(&["pause", name]).await.success();
        let queued = api.try_enqueue(name, "batch", messages(4..9)).await.unwrap();

        let asked = fleet.run(&["accounts", "remove", name]).await.failure();
        assert!(asked.contains("5 job(s)") && asked.contains("--cancel"), "{asked}");
        let removed = fleet.run(&["accounts", "remove", name, "--cancel", "--json"]).await.json();
        assert_eq!(removed["cancelled"], 5);
        assert_eq!(api.job(&queued[0]).await.state(), JobState::Cancelled);
        assert_eq!(code(api.try_enqueue(name, "", messages(0..1)).await), Code::NotFound);
        assert_eq!(api.try_status(name).await.unwrap().cause(), Cause::Unspecified);
        let retried = fleet.run(&["jobs", "retry", &queued[0]]).await.failure();
        assert!(retried.contains("removed"), "{retried}");
        assert!(!keys().iter().any(|key| key.ends_with(":webhook")));

        let mut cli = Launcher::clone(&fleet);
        let again =
            ["accounts", "add", name, "--provider=zapster", "--instance=i", "--token-env=T"];
        cli.env("T", "next-customer");
        for more in [&[][..], &["--replace"]] {
            let refusal = cli.run(&[&again[..], more].concat()).await.failure();
            assert!(refusal.contains("--purge") && refusal.contains("--revive"), "{refusal}");
        }
        cli.run(&[&again[..], &["--revive"]].concat()).await.success();

        assert!(!keys().is_empty());
        fleet.run(&["accounts", "remove", name, "--purge"]).await.success();
        assert_eq!(code(api.try_job(&queued[0]).await), Code::NotFound);
        fleet.run(&["status"]).await.success();
        assert_eq!(keys(), [""; 0]);
        assert_eq!(api.settled(&kept[0]).await.state(), JobState::Sent);

        // Neither its pause nor the marks of its jobs hold the next account of that name.
        add(&fleet, name, "clinic-token").await;
        api.try_enqueue(name, "", vec![message(0, "again")]).await.unwrap();
        fleet.expect_once_each(5).await;
    }
}

#[tokio::test]
async fn a_send_that_ends_after_the_purge_brings_nothing_back() {
    let mut fleet = Fleet::new();
    seal_with(fleet.latency("2s"), "a");
    let (coordinator, worker) = fleet.pair().await;
    add(&fleet, "clinic", "clinic-token").await;
    coordinator.api().try_enqueue("clinic", "", messages(0..1)).await.unwrap();
    eventually("the send begins", async || fleet.sandbox.score().arrivals == 1).await;
    fleet.run(&["accounts", "remove", "clinic", "--purge"]).await.success();
    // It stops only once its result has been taken.
    worker.stop().await;
    let left: Vec<String> = fleet.redis.primaries()[0].query(&["KEYS", "*clinic*"]).unwrap();
    assert_eq!(left, [""; 0]);
}

#[tokio::test]
async fn an_account_that_no_config_names_takes_no_message_but_one_whose_workers_are_down_does() {
    let mut fleet = Fleet::new();
    let mut coordinator = fleet.coordinator().await;
    let without_late = Launcher::clone(&fleet);
    let worker = fleet.account("late", "late-token").worker().await;
    let api = coordinator.api();
    api.await_status("late", "is served", |it| it.workers == 1).await;
    let takes = async |account| match code(api.try_enqueue(account, "", messages(0..1)).await) {
        Code::Ok => Some(true),
        Code::NotFound => Some(false),
        _ => None,
    };
    worker.stop().await;
    api.await_status("late", "has no worker", |it| it.workers == 0).await;
    assert_eq!(takes("late").await, Some(true));
    let worker = Server::start(&without_late, "worker").await;
    eventually("late is refused", async || takes("late").await == Some(false)).await;

    worker.stop().await;
    for key in ["provider", "token_file", "instance"] {
        coordinator.launcher.unset(&format!("accounts.shop.{key}"));
    }
    coordinator.restart().await;
    eventually("shop is refused", async || takes(ACCOUNT).await == Some(false)).await;
    let listed = fleet.run(&["accounts", "list", "--json"]).await.json();
    assert_eq!(listed["accounts"][1]["abandoned"], true, "{listed}");
}

#[tokio::test]
async fn an_account_moves_from_a_config_to_a_record_with_its_jobs_and_no_config_takes_it_back() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let mut stored_only = Launcher::clone(&fleet);
    seal_with(&mut stored_only, "a");
    let worker = fleet.account("late", "file-token").worker().await;
    let api = coordinator.api();
    api.await_status("late", "is served", |it| it.workers == 1).await;
    worker.stop().await;
    api.try_enqueue("late", "", vec![message(0, "waiting")]).await.unwrap();

    let opener = Server::start(&stored_only, "worker").await;
    add(&fleet, "late", "stored-token").await;
    fleet.await_deliveries(1).await;
    assert_eq!(sent_with(&fleet, "waiting")[0].0, "stored-token");

    opener.stop().await;
    let _stale = fleet.worker().await;
    api.try_enqueue("late", "", vec![message(0, "never")]).await.unwrap();
    let status = api.await_status("late", "has a problem", |it| it.problems.len() == 2).await;
    assert!(status.problems.concat().contains("it is stored"), "{status:?}");
    assert_eq!(status.cause(), Cause::NoWorker);
    fleet.expect_silence(Duration::from_millis(500)).await;
}
