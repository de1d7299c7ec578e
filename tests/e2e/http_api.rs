//! The HTTP API: messages, jobs, orders, and who gets in.

use serde_json::{Value, json};

use crate::harness::{ACCOUNT, Fleet, eventually, number};

const MESSAGES: &str = "/v1/accounts/shop/messages";

fn message(text: &str) -> Value {
    json!({ "to": number(0), "text": text })
}

#[tokio::test]
async fn a_posted_message_is_sent_once_and_reads_as_it_does_in_the_cli() {
    let mut fleet = Fleet::new();
    let (_pair, proxy) = (fleet.pair().await, fleet.proxy().await);
    let http = proxy.http_api().with("idempotency-key", "order-1");
    let body =
        json!({ "to": "(11) 99999-9999", "country": "BR", "text": "olá", "batch": "orders" });

    let (status, first) = http.post(&format!("{MESSAGES}?wait=20"), &body).await;
    assert_eq!((status, &first["job"]["state"]), (200, &json!("sent")), "{first}");
    assert_eq!([&first["job"]["to"], &first["job"]["key"]], ["5511999999999", "order-1"]);
    let (status, again) = http.post(MESSAGES, &body).await;
    assert_eq!((status, again), (202, json!({ "job_id": first["job_id"], "already_there": true })));
    let (status, other) = http.post(MESSAGES, message("other")).await;
    assert_eq!((status, &other["errors"][0]["field"]), (409, &json!("key")));
    assert_eq!(fleet.delivered(), ["olá"]);

    let id = first["job_id"].as_str().unwrap();
    let shown = fleet.run(&["jobs", "show", id, "--json"]).await.json();
    assert_eq!(http.get(&format!("/v1/jobs/{id}")).await, (200, shown.clone()));
    assert_eq!(http.get("/v1/jobs?batch=orders&state=sent").await.1["jobs"], json!([shown]));
    assert_eq!(http.get("/v1/accounts/shop/batches/orders").await.1["sent"], 1);
}

#[tokio::test]
async fn a_list_is_safe_to_repeat_and_can_be_paged_cancelled_and_retried() {
    let mut fleet = Fleet::new();
    let (_pair, proxy) = (fleet.pair().await, fleet.proxy().await);
    let http = proxy.http_api();
    assert_eq!(http.post("/v1/accounts/shop/pause", "").await.1["budget"]["paused"], true);
    let body = json!({ "batch": "b", "messages": [message("a"), message("a"), message("c")] });
    let keyed = http.with("idempotency-key", "k");
    let (status, queued) = keyed.post(&format!("{MESSAGES}?wait=0.05"), &body).await;
    assert_eq!((status, &queued["queued"]), (202, &json!(3)));
    assert_eq!(queued["jobs"][2]["job"]["key"], "k:2");
    assert_eq!(keyed.post(MESSAGES, &body).await.1["already_there"], 3);

    let page = http.get("/v1/jobs?limit=2").await.1;
    let token = page["next_page_token"].as_str().unwrap();
    let rest = http.get(&format!("/v1/jobs?page_token={token}")).await.1;
    assert_eq!([&page, &rest].map(|it| it["jobs"].as_array().unwrap().len()), [2, 1]);

    for body in [json!({}), json!({ "account": ACCOUNT, "batch": "" }), json!({ "ids": [] })] {
        assert_eq!(http.post("/v1/jobs/cancel", &body).await.0, 400, "{body}");
    }
    assert_eq!(http.post("/v1/jobs/cancel", json!({ "batch": "b" })).await.1["changed"], 3);
    let job = format!("/v1/jobs/{}", queued["jobs"][2]["job_id"].as_str().unwrap());
    assert_eq!(http.post(&format!("{job}/cancel"), "").await, (200, json!({ "changed": 0 })));
    assert_eq!(http.post(&format!("{job}/retry?by=ana"), "").await.1["changed"], 1);
    let cap = http.call("PUT", "/v1/accounts/shop/limit", json!({ "limits": ["7/1s"] })).await;
    assert_eq!(cap.1["budget"]["limits"][0]["limit"], "7/1s");
    assert_eq!(http.post("/v1/accounts/shop/resume", "").await.1["budget"]["paused"], false);
    assert_eq!(http.get(&format!("{job}?wait=20")).await.1["attempts"][0]["retried_by"], "ana");
    assert_eq!(http.post(&format!("{job}/cancel"), "").await.0, 409, "it has been sent");
    assert_eq!(fleet.delivered(), ["c"]);
    assert_eq!(http.get("/v1/check").await.1["ok"], true);
}

#[tokio::test]
async fn a_fault_names_its_field_and_queues_nothing() {
    let mut fleet = Fleet::new();
    let (_coordinator, proxy) = (fleet.coordinator().await, fleet.proxy().await);
    let http = proxy.http_api();
    let with = |field: &str, value: Value| {
        let mut body = message("canary");
        body[field] = value;
        body
    };
    let second = |faulty: Value| json!({ "messages": [message("sound"), faulty] });
    for (body, field) in [
        (with("txet", json!("canary")), "txet"),
        (with("priority", json!("high")), "priority"),
        (with("expires_at", json!("2020-01-01T00:00:00Z")), "expires_at"),
        (with("to", json!("canary")), "to"),
        (with("media_url", json!("canary.png")), "media_url"),
        (with("messages", json!([])), "text"),
        (second(with("batch", json!("canary"))), "messages[1].batch"),
        (second(with("expires_at", json!("2020-01-01T00:00:00Z"))), "messages[1].expires_at"),
        (second(json!([number(0), "canary"])), "messages[1]"),
        (json!(["canary"]), "body"),
    ] {
        let (status, problem) = http.post(MESSAGES, &body).await;
        assert_eq!((status, &problem["errors"][0]["field"]), (400, &json!(field)), "{problem}");
        assert!(!problem.to_string().contains("canary"), "{problem}");
    }
    for (query, field) in
        [("stat=sent", "stat"), ("batch=", "batch"), ("limit=x", "limit"), ("to=x", "to")]
    {
        assert_eq!(http.get(&format!("/v1/jobs?{query}")).await.1["errors"][0]["field"], field);
    }
    for (query, body, detail) in [
        (
            "?wait=10s",
            r#"{"to": "+5511999990000"}"#,
            "wait: must be from 0 to 3600 seconds, as in wait=10",
        ),
        ("", r#"{"to": "+5511999990000", "text": "a", "text": "b"}"#, "text: is given twice"),
        ("", r#"{"to": "(11) 99999-0000", "text": "a"}"#, "pass `country`, as in country=BR"),
    ] {
        let problem = http.post(&format!("{MESSAGES}{query}"), body).await.1;
        assert!(problem["detail"].as_str().unwrap().ends_with(detail), "{problem}");
        assert!(!problem.to_string().contains("--"), "{problem}");
    }
    for (query, body) in [("?btch=march", ""), ("", r#"{"btch": "march"}"#)] {
        assert_eq!(http.post(&format!("/v1/accounts/shop/pause{query}"), body).await.0, 400);
    }
    assert_eq!(
        proxy.metric("ritmo_api_requests_total", r#"{account}/pause",status="400""#).await,
        2.0
    );
    assert_eq!(http.post(MESSAGES, " ".repeat(5 << 20)).await.0, 413);
    assert_eq!(http.post("/v1/accounts/nobody/messages", message("a")).await.0, 404);
    assert_eq!((http.get(MESSAGES).await.0, http.get("/v2").await.0), (405, 404));
    assert_eq!(http.post(MESSAGES, with("dry_run", json!(true))).await.0, 200);
    assert_eq!(http.get("/v1/jobs").await.1["jobs"], json!([]));
}

#[tokio::test]
async fn a_repeat_that_comes_after_its_expiry_still_finds_its_job() {
    let mut fleet = Fleet::new();
    let (_coordinator, proxy) = (fleet.coordinator().await, fleet.proxy().await);
    let mut body = message("code");
    body["expires_at"] = json!("2020-01-01T00:00:00Z");
    let late = ["--expires-at", "2020-01-01T00:00:00Z", "--key", "k", "--text", "code"];
    let send = ["send", "--json", "--account", ACCOUNT, "--to", &number(0)];
    let first = fleet.run(&[&send[..], &late].concat()).await.json();
    let again = proxy.http_api().with("idempotency-key", "k").post(MESSAGES, body).await;
    assert_eq!(again, (202, json!({ "job_id": first["job_id"], "already_there": true })));
}

#[tokio::test]
async fn without_keys_a_page_of_another_site_cannot_drive_it() {
    let mut fleet = Fleet::new();
    let (_coordinator, proxy) = (fleet.coordinator().await, fleet.proxy().await);
    let http = proxy.http_api();
    let rebound = http.with("host", "shop.example").with("origin", "http://shop.example");
    for (page, status) in [
        (http.with("origin", "https://shop.example"), 403),
        (http.with("origin", &proxy.url()), 403),
        (rebound.with_key("any"), 401),
        (rebound, 401),
    ] {
        assert_eq!(page.post(MESSAGES, message("forged")).await.0, status);
        assert_eq!(page.get("/v1/jobs").await.0, status);
    }
    assert_eq!(http.with("origin", &http.url).get("/v1/jobs").await.1["jobs"], json!([]));
}

#[tokio::test]
async fn it_shows_the_callers_key_and_never_its_own() {
    let mut fleet = Fleet::new();
    fleet.set("auth.keys.root.key", "root-key").set("auth.keys.root.roles", "admin");
    fleet.set("auth.keys.app.key", "app-key").set("auth.keys.app.roles", "enqueue");
    let _coordinator = fleet.coordinator().await;
    let knows_keys = fleet.proxy().await;
    for key in ["root.key", "root.roles", "app.key", "app.roles"] {
        fleet.unset(&format!("auth.keys.{key}"));
    }
    fleet.set("client.api_key", "root-key");
    for proxy in [&knows_keys, &fleet.proxy().await] {
        let http = proxy.http_api();
        assert_eq!(http.post(MESSAGES, message("a")).await.0, 401);
        assert_eq!(http.with_key("wrong").post(MESSAGES, message("a")).await.0, 401);
        assert_eq!(http.with_key("app-key").post(MESSAGES, message("a")).await.0, 202);
        assert_eq!(http.with_key("app-key").post("/v1/accounts/shop/pause", "").await.0, 403);
        assert_eq!(http.get("/openapi.json").await.1["info"]["title"], "Ritmo");
    }
}

#[tokio::test]
async fn an_api_that_relies_on_keys_stays_closed_before_coordinators_that_have_none() {
    let mut fleet = Fleet::new();
    let _coordinator = fleet.coordinator().await;
    fleet.set("auth.keys.root.key", "root-key").set("auth.keys.root.roles", "admin");
    let proxy = fleet.proxy().await;
    assert_eq!(proxy.http_api().with_key("wrong").get("/v1/jobs").await.0, 401);
}

#[tokio::test]
async fn a_stop_answers_those_who_wait() {
    let mut fleet = Fleet::new();
    let (_coordinator, proxy) = (fleet.coordinator().await, fleet.proxy().await);
    let (http, path) = (proxy.http_api(), format!("{MESSAGES}?wait=3600"));
    let stop = async {
        let is_queued = async || http.get("/v1/jobs").await.1["jobs"] != json!([]);
        eventually("the message is queued", is_queued).await;
        proxy.stop().await;
    };
    let ((status, answer), ()) = tokio::join!(http.post(&path, message("a")), stop);
    assert_eq!((status, &answer["job"]["state"]), (202, &json!("queued")));
}
