//! What becomes of a stored account's token, and of the key that it is sealed to.

use std::{
    fs,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use ritmo_proto::JobState;
use ritmo_sandbox::{Sandbox, Settings};
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{
    harness::{Fleet, Launcher, Server, message, messages},
    private_redis::{launcher, sandbox, up},
    stored_accounts::{add, seal_with},
};

type Recording = Arc<Mutex<Vec<Arc<Mutex<Vec<u8>>>>>>;

/// Stands between the test's own processes and their server, and keeps each direction's bytes.
async fn record_traffic_to(server: SocketAddr) -> (SocketAddr, Recording) {
    async fn pass(
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
        recording: Recording,
    ) {
        let (kept, mut buffer) = (Arc::<Mutex<Vec<u8>>>::default(), [0; 8192]);
        recording.lock().unwrap().push(kept.clone());
        while let Ok(read @ 1..) = from.read(&mut buffer).await {
            kept.lock().unwrap().extend(&buffer[..read]);
            let _ = to.write_all(&buffer[..read]).await;
        }
    }
    let (listener, recording) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Recording::default());
    let answer = (listener.local_addr().unwrap(), recording.clone());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let server = TcpStream::connect(server).await.unwrap();
            [&client, &server].iter().for_each(|it| it.set_nodelay(true).unwrap());
            let ((asks, to_client), (answers, to_server)) =
                (client.into_split(), server.into_split());
            tokio::spawn(pass(asks, to_server, recording.clone()));
            tokio::spawn(pass(answers, to_client, recording.clone()));
        }
    });
    answer
}

fn text_of(recording: &Recording) -> String {
    let directions = recording.lock().unwrap();
    directions.iter().map(|it| String::from_utf8_lossy(&it.lock().unwrap()).into_owned()).collect()
}

#[tokio::test]
async fn a_stored_token_is_nowhere_in_redis_a_coordinators_traffic_or_the_logs() {
    let tokens = ["canary-by-cli-7f3a9", "canary-by-http-51c2e"];
    let mut fleet = Fleet::new();
    seal_with(fleet.set("telemetry.log", "trace"), "a");
    let (redis, to_redis) = record_traffic_to(fleet.redis.primaries()[0].address()).await;
    fleet.set("redis.url", format!("redis://{redis}"));
    let coordinator = fleet.coordinator().await;
    let (address, to_coordinator) = record_traffic_to(coordinator.address()).await;
    fleet.set("coordinator.urls", format!("http://{address}"));
    let (mut worker, proxy) = (fleet.worker().await, fleet.proxy().await);

    add(&fleet, "clinic", tokens[0]).await;
    let put = json!({ "provider": "zapster", "instance": "bakery-phone", "token": tokens[1] });
    let http = proxy.http_api();
    let mut shown = http.call("PUT", "/v1/accounts/bakery", put).await.1.to_string();
    for account in ["clinic", "bakery"] {
        coordinator.api().try_enqueue(account, "", vec![message(0, account)]).await.unwrap();
    }
    fleet.expect_once_each(2).await;
    shown += &worker.log();
    seal_with(&mut worker.launcher, "ba");
    worker.stop().await;
    worker.restart().await;
    shown += &fleet.run(&["accounts", "reseal"]).await.success();
    shown += &fleet.run(&["accounts", "list", "--json"]).await.success();
    shown += &(coordinator.log() + &worker.log() + &proxy.log() + &coordinator.metrics().await);

    let at_provider = Vec::from_iter(fleet.sandbox.deliveries().into_iter().map(|it| it.token));
    let on_disk = String::from_utf8_lossy(&fleet.redis.primaries()[0].appended()).into_owned();
    for (place, text) in [
        ("Redis's file", on_disk),
        ("Redis's traffic", text_of(&to_redis)),
        ("the coordinator's traffic", text_of(&to_coordinator)),
        ("logs and answers", shown),
    ] {
        assert!(text.contains("clinic-phone") && text.contains("bakery-phone"), "{place}");
        for token in tokens {
            assert!(at_provider.iter().any(|it| it == token));
            assert!(!text.contains(token) && !text.contains(&hex::encode(token)), "{place}");
        }
        assert!(!text.contains(&"a".repeat(40)), "the sealing key is in {place}");
    }
}

#[tokio::test]
async fn a_record_that_is_edited_in_redis_sends_its_token_nowhere() {
    let (mut fleet, elsewhere) = (Fleet::new(), Sandbox::start(Settings::default()).unwrap());
    seal_with(fleet.set("providers.wappfy.base_url", elsewhere.url()), "a");
    let (mut coordinator, _worker) = fleet.pair().await;
    add(&fleet, "clinic", "clinic-token").await;
    add(&fleet, "bakery", "bakery-token").await;
    coordinator.stop().await;

    let (redis, records) = (fleet.redis.primaries()[0], "ritmo:{registry}:records");
    let record: String = redis.query(&["HGET", records, "account:clinic"]).unwrap();
    for (field, edited) in [
        ("account:clinic", record.replace("zapster:", "wappfy:")),
        ("account:bakery", record.replace("clinic", "bakery")),
    ] {
        assert_ne!(edited, record);
        redis.query::<()>(&["HSET", records, field, &edited]).unwrap();
    }
    coordinator.restart().await;
    let api = coordinator.api();
    for account in ["clinic", "bakery"] {
        let job = api.try_enqueue(account, "", messages(0..1)).await.unwrap();
        let status = api.await_status(account, "halts", |it| !it.halt_reason.is_empty()).await;
        assert!(status.halt_reason.contains("token_does_not_open"), "{status:?}");
        api.await_state(&job[0], JobState::Queued).await;
    }
    assert_eq!((fleet.sandbox.score().arrivals, elsewhere.score().arrivals), (0, 0));
}

#[tokio::test]
async fn the_sealing_key_is_rotated_one_worker_at_a_time_and_the_old_one_goes() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let mut cli = Launcher::clone(&fleet);
    let try_add = ["accounts", "add", "x", "--provider=zapster", "--instance=i", "--token-env=T"];
    let refusal = cli.env("T", "token").run(&try_add).await.failure();
    assert!(refusal.contains("worker.sealing_key_files"), "{refusal}");
    let mut worker_with = async |letters| {
        seal_with(&mut cli, letters);
        Server::start(&cli, "worker").await
    };

    let old = worker_with("a").await;
    add(&fleet, "before", "before-token").await;
    let both = worker_with("ba").await;
    add(&fleet, "during", "during-token").await;
    api.await_status("during", "is served by both", |it| it.workers == 2).await;
    assert!(fleet.run(&["accounts", "reseal"]).await.failure().contains("same first"));
    old.stop().await;
    add(&fleet, "after", "after-token").await;
    let resealed = fleet.run(&["accounts", "reseal", "--json"]).await.json();
    assert_eq!(resealed, json!({ "resealed": 2, "left": [] }));
    both.stop().await;

    let stale = worker_with("a").await;
    let status = api.await_status("before", "has a problem", |it| !it.problems.is_empty()).await;
    assert!(status.problems[0].contains("lacks the sealing key"), "{status:?}");
    let advice = fleet.run(&["accounts", "reseal"]).await.failure();
    assert!(
        advice.contains("3 tokens: after, before, during. Put the old sealing key"),
        "{advice}"
    );
    stale.stop().await;
    let _new = worker_with("b").await;
    for account in ["before", "during", "after"] {
        api.try_enqueue(account, "", vec![message(0, account)]).await.unwrap();
    }
    fleet.expect_once_each(3).await;
    assert!(fleet.sandbox.deliveries().iter().all(|it| it.token == format!("{}-token", it.text)));
}

#[tokio::test]
async fn ritmo_up_makes_its_own_key_and_a_backup_brings_it_to_another_folder() {
    let sandbox = sandbox();
    let mut launcher = launcher(&sandbox);
    for key in ["provider", "instance", "token_env"] {
        launcher.unset(&format!("accounts.shop.{key}"));
    }
    let (running, cli) = up(&launcher, "data").await;
    add(&cli, "clinic", "clinic-token").await;
    launcher.run(&["backup", "saved.rdb", "--data-dir", "data"]).await.success();
    running.stop().await;
    let restore = async |file, folder| {
        launcher.run(&["restore", file, "--data-dir", folder, "--json"]).await.json()["unopened"]
            .take()
    };

    fs::copy(launcher.dir().join("saved.rdb"), launcher.dir().join("alone.rdb")).unwrap();
    assert_eq!(restore("alone.rdb", "without").await, json!(["clinic"]));
    up(&launcher, "other").await.0.stop().await;
    assert_eq!(restore("saved.rdb", "other").await, json!([]));
    let (_running, cli) = up(&launcher, "other").await;
    cli.run(&["resume", "--held"]).await.success();
    let send = ["send", "--account", "clinic", "--to", "+5511999990000", "--text", "hi", "--wait"];
    cli.run(&send).await.success();
    assert_eq!(sandbox.deliveries()[0].token, "clinic-token");
}
