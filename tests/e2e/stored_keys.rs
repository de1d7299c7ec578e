//! API keys that are made and revoked while the fleet runs.

use ritmo_proto::{WatchRequest, watch_request::Subject};
use serde_json::json;
use tonic::Code;

use crate::{
    harness::{
        ACCOUNT, Fleet, Launcher, Server, TOKEN, code, eventually, messages, request, send_through,
    },
    private_redis::{launcher, sandbox, send, up, url},
    stored_accounts::{add, seal_with},
};

const ROOT: &str = "root-key";

async fn add_key(launcher: &Launcher, words: &str) -> String {
    let words = Vec::from_iter(["keys", "add"].into_iter().chain(words.split(' ')));
    launcher.run(&words).await.success().trim().into()
}

fn fleet_with_a_key() -> Fleet {
    let mut fleet = Fleet::new();
    fleet.set("auth.keys.root.key", ROOT).set("auth.keys.root.roles", "admin");
    fleet
}

#[tokio::test]
async fn a_key_works_on_every_coordinator_at_once_and_revoking_it_ends_its_streams() {
    let mut fleet = fleet_with_a_key();
    let (first, second) = (fleet.coordinator().await, fleet.coordinator().await);
    let cli = fleet.with("coordinator.urls", first.url());
    let key = add_key(&cli, "app --role enqueue --account shop").await;
    let api = second.api().with_key(&key);
    let job = api.enqueue(messages(0..1)).await.remove(0);
    let watch = WatchRequest { subject: Some(Subject::JobId(job)) };
    let mut updates = api.outbox().watch(watch).await.unwrap().into_inner();
    updates.message().await.unwrap().unwrap();

    let listed = cli.run(&["keys", "list", "--json"]).await.json();
    let app =
        json!({ "name": "app", "roles": ["enqueue"], "accounts": ["shop"], "in_config": false });
    assert_eq!((&listed["keys"][0], &listed["keys"][1]["in_config"]), (&app, &json!(true)));
    let proxy = fleet.proxy().await;
    for (key, in_config) in [(ROOT, true), (&key, false)] {
        assert_eq!(proxy.http_api().with_key(key).get("/v1/key").await.1["in_config"], in_config);
    }
    for (words, cause) in [
        (&["add", "app", "--role", "read"][..], "has this name"),
        (&["add", "root", "--role", "read"], "has this name"),
        (&["add", "typo", "--role", "read", "--account", "shopp"], "no account"),
        (&["remove", "root"], "in the config"),
    ] {
        let refusal = cli.run(&[&["keys"], words].concat()).await.failure();
        assert!(refusal.contains(cause), "{refusal}");
    }

    cli.run(&["keys", "remove", "app"]).await.success();
    assert_eq!(code(updates.message().await), Code::Unauthenticated);
    assert_eq!(code(api.try_enqueue(ACCOUNT, "", messages(0..1)).await), Code::Unauthenticated);
    let stored = String::from_utf8_lossy(&fleet.redis.primaries()[0].appended()).into_owned();
    assert!(stored.contains("key:app") && !(stored + &first.log() + &second.log()).contains(&key));
}

#[tokio::test]
async fn the_proxy_and_metrics_take_stored_keys_and_a_confined_one_spends_only_its_own_budget() {
    let mut fleet = fleet_with_a_key();
    let coordinator = fleet.coordinator().await;
    let (_worker, proxy) = (fleet.worker().await, fleet.proxy().await);
    coordinator.api().with_key(ROOT).await_status(ACCOUNT, "is served", |it| it.workers == 1).await;
    let key = add_key(&fleet, "app --role permits --account shop").await;
    let reader = add_key(&fleet, "support --role read").await;
    let through = async |key: &str, token| {
        send_through(&proxy, token, "hello", &[("ritmo-key", key)]).await.status().as_u16()
    };
    assert_eq!((through(&key, TOKEN).await, through(&key, "other").await), (200, 403));
    assert_eq!((through(&reader, TOKEN).await, through("", TOKEN).await), (403, 401));
    fleet.run(&["keys", "remove", "app"]).await.success();
    eventually("the proxy refuses the key", async || through(&key, TOKEN).await == 401).await;

    let scraper = add_key(&fleet, "scraper --role metrics").await;
    let running = fleet.with("telemetry.listen", "0.0.0.0:0").spawn(&["worker"]);
    eventually("it listens", async || url(&running.log(), "telemetry").is_some()).await;
    let metrics =
        url(&running.log(), "telemetry").unwrap().replace("0.0.0.0", "127.0.0.1") + "/metrics";
    for (key, status) in [(&*scraper, 200), (&reader, 403), (&key, 401)] {
        let scrape = http::Request::get(&metrics).header("authorization", format!("Bearer {key}"));
        assert_eq!(request(scrape.body(String::new()).unwrap()).await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn the_first_key_is_an_admins_and_closes_ritmo_up_for_good_but_not_to_its_own_worker() {
    let sandbox = sandbox();
    let launcher = launcher(&sandbox);
    let (running, keyless) = up(&launcher, "data").await;
    let refusal = keyless.run(&["keys", "add", "app", "--role", "enqueue"]).await.failure();
    assert!(refusal.contains("--role admin"), "{refusal}");
    let key = add_key(&keyless, "admin --role admin").await;
    let admin = keyless.with("client.api_key", &key);
    send(&admin, "hello", &["--wait"]).await;
    assert!(admin.run(&["keys", "remove", "admin"]).await.failure().contains("last admin key"));
    running.stop().await;

    let (running, keyless) = up(&launcher, "data").await;
    assert!(keyless.run(&["status"]).await.failure().contains("API key"));
    for (service, path) in [("proxy", "/zapster/v1/wa/instances"), ("api", "/v1/status")] {
        let url = url(&running.log(), service).unwrap() + path;
        assert_eq!(crate::harness::get(&url).await.unwrap().status(), 401, "{service}");
    }
    send(&keyless.with("client.api_key", &key), "again", &["--wait"]).await;
}

#[tokio::test]
async fn a_first_key_is_refused_while_it_would_lock_a_worker_out() {
    let mut fleet = Fleet::new();
    let (_coordinator, worker) = fleet.pair().await;
    let refusal = fleet.run(&["keys", "add", "admin", "--role", "admin"]).await.failure();
    assert!(refusal.contains("would lock out the worker"), "{refusal}");
    worker.stop().await;
    let admin = fleet.with("client.api_key", add_key(&fleet, "admin --role admin").await);
    let key = add_key(&admin, "workers --role worker").await;
    let _worker = Server::start(&fleet.with("client.api_key", key), "worker").await;
    send(&admin, "hello", &["--wait"]).await;
}

#[tokio::test]
async fn a_key_loses_an_account_that_is_removed_and_does_not_get_the_next_of_its_name() {
    let mut fleet = fleet_with_a_key();
    seal_with(&mut fleet, "a");
    let (coordinator, _worker) = fleet.pair().await;
    add(&fleet, "clinic", "clinic-token").await;
    let alone = add_key(&fleet, "alone --role enqueue --account clinic").await;
    let both = add_key(&fleet, "both --role enqueue --account clinic --account shop").await;
    let removed = fleet.run(&["accounts", "remove", "clinic", "--json"]).await.json();
    assert_eq!(removed["revoked_keys"], json!(["alone"]));

    fleet.run(&["accounts", "remove", "clinic", "--purge"]).await.success();
    add(&fleet, "clinic", "another-token").await;
    for (key, account, expected) in [
        (&alone, "clinic", Code::Unauthenticated),
        (&both, "clinic", Code::PermissionDenied),
        (&both, ACCOUNT, Code::Ok),
    ] {
        let sent = coordinator.api().with_key(key).try_enqueue(account, "", messages(0..1)).await;
        assert_eq!(code(sent), expected);
    }
}
