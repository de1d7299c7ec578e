//! `ritmo status` over many accounts, and over the budgets of the whole fleet.

use ritmo_core::{BudgetId, Fingerprint};
use ritmo_testkit::{RedisSet, Topology};
use serde_json::{Value, json};

use crate::harness::{Fleet, Server, TOKEN, eventually, number, send_through};

fn names(status: &Value) -> Vec<&str> {
    let accounts = status["accounts"].as_array().unwrap().iter();
    accounts.map(|account| account["account"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn accounts_with_a_problem_come_first_and_the_idle_are_summed_up() {
    rank_accounts(Fleet::new()).await;
}

#[tokio::test]
async fn accounts_are_ranked_alike_on_a_cluster() {
    rank_accounts(Fleet::on(RedisSet::start(Topology::Cluster))).await;
}

async fn rank_accounts(mut fleet: Fleet) {
    for name in (0..120).map(|n| format!("a{n:03}")).chain(["w", "x", "y", "z"].map(String::from)) {
        fleet.account(&name, &format!("{name}-token"));
    }
    let (_pair, proxy) = (fleet.pair().await, fleet.proxy().await);
    let http = proxy.http_api();
    let later = json!({ "to": number(0), "text": "later", "not_before": "2100-01-01T00:00:00Z" });
    for (account, count) in [("w", 1), ("x", 2)] {
        let body = json!({ "messages": vec![&later; count] });
        assert_eq!(http.post(&format!("/v1/accounts/{account}/messages"), body).await.0, 202);
    }
    fleet.sandbox.revoke("y-token");
    http.post("/v1/accounts/y/messages", json!({ "to": number(0), "text": "halts" })).await;
    let is_halted =
        async || http.get("/v1/status?account=y").await.1["accounts"][0]["cause"] == "halted";
    eventually("y is halted", is_halted).await;
    fleet.run(&["pause", "z"]).await.success();

    let status = http.get("/v1/status?limit=6").await.1;
    assert_eq!(names(&status), ["y", "z", "x", "w", "a000", "a001"]);
    let totals = json!({
        "with_a_problem": 2, "cannot_send": 2, "busy": 2, "idle": 121,
        "open_jobs": 4, "failed_jobs": 0, "unknown_jobs": 0,
    });
    assert_eq!(status["totals"], totals);
    let text = fleet.run(&["status", "--limit", "3"]).await.success();
    assert!(text.contains("Not listed: 1 busy, 121 idle."), "{text}");
    assert_eq!(names(&fleet.run(&["status", "--json"]).await.json()).len(), 125);
    let spender = async || {
        http.get("/v1/status?budgets=true").await.1["budgets"][0]["accounts"] == json!(["y"])
    };
    eventually("the only budget in use is shown", spender).await;
}

#[tokio::test]
async fn budgets_are_counted_across_coordinators_and_steered_by_their_id() {
    let mut fleet = Fleet::new();
    let coordinators = [fleet.coordinator().await, fleet.coordinator().await];
    let _worker = fleet.worker().await;
    let mut proxies = Vec::new();
    for coordinator in &coordinators {
        proxies
            .push(Server::start(&fleet.with("coordinator.urls", coordinator.url()), "proxy").await);
    }
    for proxy in &proxies {
        for token in ["tenant", "tenant", TOKEN] {
            assert_eq!(send_through(proxy, token, "hello", &[]).await.status(), 200);
        }
    }
    fleet.sandbox.change(|settings| settings.limit = Some("1/1h".parse().unwrap()));
    for _ in 0..2 {
        send_through(&proxies[0], "greedy", "hello", &[("ritmo-max-wait", "0")]).await;
    }

    let id = |token| BudgetId::of_token("zapster", &Fingerprint::of(token).to_string()).unwrap();
    let http = proxies[1].http_api();
    let listed = async || {
        let status = http.get("/v1/status?budgets=true").await.1;
        let row = |it: &Value| json!([it["budget"]["id"], it["accounts"], it["permits"]]);
        Value::from_iter(status["budgets"].as_array().unwrap().iter().map(row))
    };
    let expected = json!([[id("greedy"), [], 1], [id("tenant"), [], 4], [id(TOKEN), ["shop"], 2]]);
    eventually("every coordinator's counts have come", async || listed().await == expected).await;

    fleet.run(&["pause", "--budget-id", id("tenant").as_str()]).await.success();
    let text = fleet.run(&["status", "--budgets"]).await.success();
    let row = text.lines().find(|line| line.starts_with(id("tenant").as_str()));
    assert!(row.is_some_and(|row| row.contains("paused")), "{text}");
    let resumed = http.post(&format!("/v1/budgets/{}/resume", id("tenant")), "").await;
    assert_eq!(resumed.1["budget"]["paused"], false);
    assert_eq!(http.post("/v1/budgets/zapster:t:tenant/pause", "").await.0, 400);
}
