//! What a console needs of many accounts at once: histories, searches, batches and shared answers.

use std::cmp::Reverse;

use futures_util::future::join_all;
use ritmo_proto::{Job, JobState, Reuse, StatusRequest, StatusResponse};
use ritmo_testkit::{RedisSet, Topology};
use serde_json::{Value, json};

use crate::harness::{
    ACCOUNT, Api, Collector, Fleet, HttpApi, Server, ask, eventually, message, number,
};

fn add_accounts(fleet: &mut Fleet, count: usize) -> Vec<String> {
    let names = Vec::from_iter((0..count).map(|n| format!("a{n:04}")));
    names.iter().for_each(|name| _ = fleet.account(name, &format!("{name}-token")));
    names
}

async fn points(http: &HttpApi, account: &str) -> Vec<Value> {
    let status = http.get(&format!("/v1/status?account={account}&history=true")).await.1;
    status["accounts"][0]["budget"]["history"]["points"].as_array().unwrap().clone()
}

fn sum(points: &[Value], field: &str) -> f64 {
    points.iter().map(|point| point[field].as_f64().unwrap()).sum()
}

#[tokio::test]
async fn every_account_has_a_history_of_all_coordinators_with_its_429s_and_pauses() {
    let mut fleet = Fleet::new();
    // More than the leading budgets of a coordinator.
    let names = add_accounts(&mut fleet, 230);
    let ((coordinator, _worker), other) = (fleet.pair().await, fleet.coordinator().await);
    let proxy = fleet.with("coordinator.urls", other.url());
    let proxy = Server::start(&proxy, "proxy").await;
    let (api, http) = (coordinator.api(), proxy.http_api());
    for name in &names {
        api.await_status(name, "is served", |it| it.workers == 1).await;
    }
    let permit =
        async |name: &String| api.acquire(ask(&format!("{name}-token"), 30.0)).await.unwrap();
    join_all(names.iter().map(permit)).await;
    api.settled(&api.enqueue_one(message(0, "#429")).await).await;
    api.pause().await;

    eventually("the pause and the 429 are marked", async || {
        let points = points(&http, ACCOUNT).await;
        points[59]["paused"] == true && sum(&points, "throttled") == 1.0
    })
    .await;
    for name in &names {
        let has_its_permit = async || {
            (5.0 * sum(&points(&http, name).await, "permits_per_second") - 1.0).abs() < 1e-6
        };
        eventually(&format!("{name} has had one permit"), has_its_permit).await;
    }
    assert_eq!(http.get("/v1/status?history=true&limit=101").await.0, 400);
}

#[tokio::test]
async fn a_search_of_many_accounts_gives_what_reading_each_would() {
    search(Fleet::new()).await;
}

#[tokio::test]
async fn a_search_is_alike_on_a_cluster() {
    search(Fleet::on(RedisSet::start(Topology::Cluster))).await;
}

async fn search(mut fleet: Fleet) {
    let names = add_accounts(&mut fleet, 120);
    let ((coordinator, _worker), proxy) = (fleet.pair().await, fleet.proxy().await);
    let (api, http) = (coordinator.api(), proxy.http_api());
    let (mut random, mut ids) = (fastrand::Rng::with_seed(17), Vec::new());
    for round in 0..70 {
        let text = if round % 5 == 0 { "#invalid" } else { "hello" };
        let mut messages = vec![message(random.usize(..4), text); random.usize(1..5)];
        messages[0].key = format!("key-{round}");
        let (account, batch) = (&names[random.usize(60..120)], ["", "odd"][round % 2]);
        ids.extend(api.try_enqueue(account, batch, messages).await.unwrap());
    }
    let mut jobs = Vec::new();
    for id in &ids {
        jobs.push(api.settled(id).await);
    }
    jobs.sort_by_key(|job| {
        let queued = job.created_at.map(|time| (time.seconds, time.nanos));
        (Reverse(queued), job.account.clone(), Reverse(job.id.clone()))
    });
    let message_id = |job: &Job| job.attempts.last().unwrap().message_id.clone();
    let sent = jobs.iter().rfind(|job| job.state() == JobState::Sent).unwrap();
    let sent = message_id(sent);
    let fits = |filter: &str, job: &Job| {
        let message = job.message.as_ref().unwrap();
        match filter.split_once('=').unwrap_or_default() {
            ("to", to) => message.to == to,
            ("key", key) => message.key == key,
            ("batch", batch) => job.batch == batch,
            ("state", state) => job.state().word() == state,
            ("message_id", id) => message_id(job) == id,
            _ => true,
        }
    };
    let (to, by_id) = (format!("to={}", number(1)), format!("message_id={sent}"));
    for filter in ["", &to, "key=key-33", "batch=odd", "state=failed", &by_id] {
        let (mut found, mut token) = (Vec::new(), String::new());
        while {
            let path = format!("/v1/jobs?limit=7{token}&{filter}");
            let page = http.get(path.trim_end_matches('&')).await.1;
            found.extend(page["jobs"].as_array().unwrap().iter().map(|job| job["id"].clone()));
            token = format!("&page_token={}", page["next_page_token"].as_str().unwrap());
            page["more"] == true
        } {}
        let expected = jobs.iter().filter(|job| fits(filter, job)).map(|job| json!(job.id));
        assert!(!found.is_empty() && found == Vec::from_iter(expected), "{filter}: {found:?}");
    }
    let failed = jobs.iter().filter(|job| job.state() == JobState::Failed).count();
    assert_eq!(http.get("/v1/status").await.1["totals"]["failed_jobs"], failed);

    // One account has more batches than a sieve looks through.
    let mut batches = Vec::new();
    for n in 0..40 {
        let account = &names[if n % 3 == 0 { 7 } else { random.usize(..120) }];
        let path = format!("/v1/accounts/{account}/campaigns?name=list{n}.csv");
        let (status, said) = http.post(&path, format!("to,text\n+{},list {n}", number(n))).await;
        assert_eq!(status, 202, "{said}");
        batches.insert(0, json!([account, format!("list{n}")]));
    }
    for (query, count) in [("", 40), ("?limit=5", 5)] {
        let listed = http.get(&format!("/v1/batches{query}")).await.1;
        let listed = listed["batches"].as_array().unwrap().iter();
        let listed = Vec::from_iter(listed.map(|it| json!([it["account"], it["batch"]])));
        assert_eq!(listed, batches[..count]);
    }
}

async fn status(api: &Api, reuse: Reuse) -> StatusResponse {
    let request = StatusRequest { limit: 3, reuse: reuse.into(), ..StatusRequest::default() };
    api.admin().status(request).await.unwrap().into_inner()
}

#[tokio::test]
async fn dashboards_share_a_ranking_that_keeps_up_and_that_no_confined_key_sees() {
    let mut fleet = Fleet::new();
    let names = add_accounts(&mut fleet, 1000);
    fleet.set("auth.keys.root.key", "root").set("auth.keys.root.roles", "admin");
    fleet.set("auth.keys.own.key", "own").set("auth.keys.own.roles", "read");
    fleet.set("auth.keys.own.accounts", ACCOUNT);
    let coordinator = fleet.coordinator().await;
    let [root, own] = ["root", "own"].map(|key| coordinator.api().with_key(key));

    for reuse in [Reuse::Ranking, Reuse::Answer] {
        let answers = join_all((0..20).map(|_| status(&root, reuse))).await;
        assert!(answers.iter().all(|it| it.totals.unwrap().cannot_send == 1001));
        let confined = status(&own, reuse).await;
        assert_eq!((confined.accounts.len(), confined.totals.unwrap().cannot_send), (1, 1));
    }
    // Each ranking takes 11 calls, so without sharing there would be 440.
    let glances = coordinator.metric("ritmo_redis_seconds_count", "glance").await;
    assert!((11.0..100.0).contains(&glances), "{glances}");

    root.try_enqueue(&names[500], "", vec![message(0, "waits")]).await.unwrap();
    assert_eq!(status(&root, Reuse::Unspecified).await.accounts[0].account, names[500]);
    let is_first = async || status(&root, Reuse::Answer).await.accounts[0].account == names[500];
    eventually("the shared ranking has caught up", is_first).await;
}

#[tokio::test]
async fn a_job_names_its_trace_only_if_that_was_sampled() {
    let mut fleet = Fleet::new();
    let _collector = Collector::attach(&mut fleet);
    let (_coordinator, proxy) = (fleet.coordinator().await, fleet.proxy().await);
    let trace = "0af7651916cd43dd8448eb211c80319c";
    for (flags, expected) in [("01", trace), ("00", "")] {
        let parent = format!("00-{trace}-b7ad6b7169203331-{flags}");
        let http = proxy.http_api().with("traceparent", &parent);
        let body = json!({ "to": number(0), "text": "traced" });
        let id = http.post("/v1/accounts/shop/messages", body).await.1["job_id"].clone();
        let id = id.as_str().unwrap();
        assert_eq!(http.get(&format!("/v1/jobs/{id}")).await.1["trace_id"], expected);
        let shown = fleet.run(&["jobs", "show", id]).await.success();
        assert_eq!(shown.contains(trace), flags == "01", "{shown}");
    }
}
