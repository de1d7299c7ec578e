//! Each provider's webhooks, from the sandbox through the HTTP API to the job.

use serde_json::{Value, json};

use crate::harness::{ACCOUNT, Fleet, HttpApi, Server, eventually, number};

const ADDRESS: &str = "/v1/receipts/shop/hook-key";

/// The account `shop` on this provider, whose webhooks reach the API.
pub async fn start(provider: &str) -> (Fleet, [Server; 3], HttpApi) {
    let mut fleet = Fleet::new();
    fleet.set("auth.keys.root.key", "root-key").set("auth.keys.root.roles", "admin");
    fleet.set("auth.keys.hook.key", "hook-key").set("auth.keys.hook.roles", "receipts");
    fleet
        .set("accounts.shop.provider", provider)
        .set(&format!("providers.{provider}.limits"), "500/1s");
    let ((coordinator, worker), proxy) = (fleet.pair().await, fleet.proxy().await);
    let http = proxy.http_api();
    let address = format!("{}{ADDRESS}", http.url).parse().unwrap();
    fleet.sandbox.change(|settings| settings.receipts.push(address));
    (fleet, [coordinator, worker, proxy], http.with_key("root-key"))
}

/// Sends a text, and waits until its job has this field.
async fn job_with(http: &HttpApi, text: &str, field: &str) -> Value {
    let queued =
        http.post("/v1/accounts/shop/messages", json!({ "to": number(0), "text": text })).await;
    let path = format!("/v1/jobs/{}", queued.1["job_id"].as_str().unwrap());
    let job = async || http.get(&path).await.1;
    eventually(&format!("`{text}` has {field}"), async || job().await[field].is_string()).await;
    job().await
}

#[tokio::test]
async fn each_provider_s_webhooks_tell_what_became_of_a_message() {
    for provider in ["zapster", "wappfy", "meta", "evolution", "waha"] {
        let (_fleet, _servers, http) = start(provider).await;
        let unread = job_with(&http, "#unread", "delivered_at").await;
        assert_eq!(unread["read_at"], Value::Null, "{provider}");
        assert!(job_with(&http, provider, "read_at").await["delivered_at"].is_string());
        let lost = job_with(&http, "#undeliverable", "undeliverable_at").await;
        assert_eq!(lost["delivered_at"], Value::Null, "{provider}");
        // No guess at Wappfy's payload may settle a job.
        if provider != "wappfy" {
            assert_eq!(job_with(&http, "#drop", "read_at").await["state"], "sent", "{provider}");
        }
    }
}

#[tokio::test]
async fn a_disconnect_halts_the_account_before_any_send_is_refused() {
    for provider in ["zapster", "evolution", "waha"] {
        let (fleet, _servers, http) = start(provider).await;
        job_with(&http, "hello", "read_at").await;
        fleet.sandbox.disconnect("shop-phone");
        let cause = async || {
            http.get(&format!("/v1/status?account={ACCOUNT}")).await.1["accounts"][0]["cause"]
                .clone()
        };
        eventually(&format!("{provider} is halted"), async || cause().await == "halted").await;
        fleet.sandbox.reconnect("shop-phone");
        job_with(&http, "again", "read_at").await;
    }
}

#[tokio::test]
async fn only_the_secret_in_the_path_lets_a_webhook_or_meta_s_handshake_in() {
    let (_fleet, servers, admin) = start("meta").await;
    let outside = servers[2].http_api().with("host", "ritmo.example");
    let handshake = "?hub.mode=subscribe&hub.verify_token=any&hub.challenge=1158201444";
    assert_eq!(outside.get(&format!("{ADDRESS}{handshake}")).await, (200, json!(1158201444)));
    assert_eq!(
        outside.post(ADDRESS, json!({ "entry": [] })).await,
        (200, json!({ "receipts": 0 }))
    );
    assert_eq!(outside.post(ADDRESS, "<xml>").await.0, 400);
    assert_eq!(admin.get(&format!("/v1/receipts/shop/wrong{handshake}")).await.0, 401);
    assert_eq!(admin.post("/v1/receipts/shop/wrong", "{}").await.0, 401);
    assert_eq!(outside.with_key("hook-key").get("/v1/jobs").await.0, 403);

    let statuses =
        Vec::from_iter((0..2500).map(|n| json!({ "id": format!("wamid.{n}"), "status": "read" })));
    let many = json!({ "entry": [{ "changes": [{ "value": { "statuses": statuses } }] }] });
    assert_eq!(outside.post(ADDRESS, many).await, (200, json!({ "receipts": 2500 })));
    assert!(servers.iter().all(|server| !server.log().contains("hook-key")));
}

#[tokio::test]
async fn a_fleet_with_no_keys_takes_no_webhook() {
    let mut fleet = Fleet::new();
    let (_coordinator, proxy) = (fleet.coordinator().await, fleet.proxy().await);
    assert_eq!(proxy.http_api().post(ADDRESS, "{}").await.0, 401);
}
