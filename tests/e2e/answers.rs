//! Answers whose meaning is in their body, from a provider that is defined in config.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use http::{Request, Response};
use ritmo_client::{Budget, Client};
use ritmo_proto::{JobState, Outcome, ReportRequest};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::harness::{
    ACCOUNT, Fleet, Scripted, answered, ask, eventually, message, messages, outcomes, reply,
    request,
};

/// The account is on `acme`, whose table has these lines too.
async fn fleet(
    table: &str,
    script: impl Fn(&[String]) -> Response<String> + Send + Sync + 'static,
) -> (Fleet, Scripted) {
    let (mut fleet, provider) = (Fleet::new(), Scripted::start(script).await);
    let config = format!(
        r#"[providers.acme]
        base_url = "{}"
        limits = ["20/1s"]
        send = {{ path = "/send", text_body = '{{"to": "{{to}}", "text": "{{text}}"}}' }}
        {table}"#,
        provider.url()
    );
    let file = fleet.write("ritmo.toml", config);
    fleet.env("RITMO_CONFIG", file.display()).set("accounts.shop.provider", "acme");
    (fleet, provider)
}

/// The number in the text of a send.
fn row(body: &str) -> usize {
    body.split("hello ").nth(1).unwrap().split('"').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn three_seconds_of_a_throttle_that_no_rule_knows_fail_no_job() {
    let began = OnceLock::new();
    let (mut fleet, _provider) = fleet("", move |sends| {
        match sends.len() > 2 && began.get_or_init(Instant::now).elapsed().as_secs() < 3 {
            true => reply(400, r#"{"error":{"code":130429}}"#),
            false => reply(200, "{}"),
        }
    })
    .await;
    let (coordinator, _worker) = fleet.pair().await;

    let ids = coordinator.api().enqueue(messages(0..10)).await;

    assert_eq!(coordinator.api().drained(ACCOUNT).await.sent, 10);
    let job = coordinator.api().job(&ids[2]).await;
    assert_eq!((outcomes(&job)[0], job.attempts[0].code.as_str()), (Outcome::Refused, "130429"));
}

#[tokio::test]
async fn a_rule_finds_the_refusals_among_200s() {
    let rule = r#"[[providers.acme.answers]]
        status = [200]
        unless = [{ pointer = "/messages/0/status", equals = ["0"] }]
        means = "rejected""#;
    let (mut fleet, provider) = fleet(rule, |sends| {
        let status = u8::from(sends.len() > 1);
        reply(200, format!(r#"{{"messages":[{{"status":"{status}"}}]}}"#))
    })
    .await;
    let (coordinator, _worker) = fleet.pair().await;

    coordinator.api().enqueue(messages(0..10)).await;

    let counts = coordinator.api().drained(ACCOUNT).await;
    assert_eq!((counts.sent, counts.failed, provider.sends().len()), (1, 9, 10));
}

#[tokio::test]
async fn refused_recipients_fail_alone_and_the_good_rows_do_not_wait_for_them() {
    let dead = r#"{"response":{"message":[{"exists":false}]}}"#;
    let blocked = r#"{"ok":false,"description":"Forbidden: bot was blocked by the user"}"#;
    let case = async |bad: usize, good: usize, status, body: &'static str| {
        let (mut fleet, provider) =
            fleet("", move |sends| match row(sends.last().unwrap()) < bad {
                true => reply(status, body),
                false => reply(200, "{}"),
            })
            .await;
        let (coordinator, _worker) = fleet.pair().await;

        let ids = coordinator.api().enqueue(messages(0..bad + good)).await;

        let counts = coordinator.api().drained(ACCOUNT).await;
        assert_eq!((counts.failed, counts.sent), (bad as u64, good as u64));
        let mut first = Vec::from_iter(provider.sends()[..bad + good].iter().map(|it| row(it)));
        first.sort_unstable();
        assert_eq!(first, Vec::from_iter(0..bad + good), "no row is repeated before the good ones");
        assert_eq!(
            outcomes(&coordinator.api().job(&ids[0]).await).last(),
            Some(&Outcome::Rejected)
        );
    };
    tokio::join!(case(12, 5, 400, dead), case(2, 2, 403, blocked), case(12, 5, 400, "{}"));
}

#[tokio::test]
async fn a_lone_invalid_message_fails() {
    let (mut fleet, provider) = fleet("", |_| reply(422, "{}")).await;
    let (coordinator, _worker) = fleet.pair().await;

    let id = coordinator.api().enqueue_one(message(1, "hello")).await;

    coordinator.api().await_state(&id, JobState::Failed).await;
    let tries = provider.sends().len() as f64;
    let counted = async |outcome| coordinator.metric("ritmo_attempts_total", outcome).await;
    eventually("the last try counts", async || counted(r#""rejected""#).await == 1.0).await;
    assert!(tries <= 3.0 && counted(r#""refused""#).await == tries - 1.0);
}

#[tokio::test]
async fn a_message_that_always_draws_a_throttle_status_lets_the_others_go() {
    let (mut fleet, _provider) = fleet("throttle_statuses = [400]", |sends| {
        let mut answer = reply(if row(sends.last().unwrap()) == 0 { 400 } else { 200 }, "{}");
        answer.headers_mut().insert("retry-after", "0.1".parse().unwrap());
        answer
    })
    .await;
    fleet.set("worker.capacity", 1);
    let (coordinator, _worker) = fleet.pair().await;

    let ids = coordinator.api().enqueue(messages(0..6)).await;

    for id in &ids[1..] {
        coordinator.api().await_state(id, JobState::Sent).await;
    }
}

#[tokio::test]
async fn a_message_that_alone_draws_a_429_takes_its_wait_alone() {
    let (mut fleet, provider) = fleet("", |sends| {
        let mut answer = reply(if row(sends.last().unwrap()) == 0 { 429 } else { 200 }, "{}");
        let wait = if sends.iter().any(|it| row(it) == 1) { "600" } else { "0.1" };
        if answer.status() == 429 {
            answer.headers_mut().insert("retry-after", wait.parse().unwrap());
        }
        answer
    })
    .await;
    fleet.set("worker.capacity", 1);
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    let ids = api.enqueue(messages(0..3)).await;
    let is_throttled_again = async || outcomes(&api.job(&ids[0]).await) == [Outcome::Throttled; 4];
    eventually("the others pass it", is_throttled_again).await;

    // Its own backoff is 2 s, so it would be back within these sends but for its `Retry-After`.
    api.enqueue(messages(3..60)).await;

    api.await_status(ACCOUNT, "the rest are sent", |it| it.counts.unwrap().sent == 59).await;
    assert_eq!(provider.sends().iter().filter(|it| row(it) == 0).count(), 4);
}

const RULES: &str = r#"answers = [
  { pointer = "/result", equals = ["slow_down"], means = "throttled", wait = "/in" },
  { status = [429], field = "code", equals = ["no_credit"], means = "bad_account" },
  { header = "X-Slow-Down", means = "throttled", wait = "10m" },
]"#;

#[tokio::test]
async fn the_proxy_waits_out_a_throttle_in_a_body_and_passes_on_what_no_wait_cures() {
    let long = format!(r#"{{"result":"ok","more":"{}"}}"#, "x".repeat(300_000));
    let last = long.clone();
    let (mut fleet, provider) = fleet(RULES, move |sends| match sends.len() {
        1 => reply(200, r#"{"result":"slow_down","in":1.5}"#),
        2 => reply(200, last.clone()),
        _ => reply(429, r#"{"error":{"code":"no_credit"}}"#),
    })
    .await;
    let (_coordinator, proxy) = (fleet.coordinator().await, fleet.proxy().await);
    let post = async |body: &str| {
        let head = Request::post(format!("{}/acme/send", proxy.url()));
        request(head.header("authorization", "Bearer t").body(body.into()).unwrap()).await.unwrap()
    };

    let began = Instant::now();
    let (sent, waited, spent) = (post("one").await, began.elapsed(), post("two").await);

    assert!(*sent.body() == long && waited >= Duration::from_millis(1500), "{waited:?}");
    assert_eq!(sent.headers()["ritmo-outcome"], "sent");
    assert!(spent.status() == 429 && spent.body().contains("no_credit"));
    assert_eq!(spent.headers()["ritmo-outcome"], "not-sent");
    assert_eq!(provider.sends(), ["one", "one", "two"]);
}

#[tokio::test]
async fn a_body_that_a_rule_needs_is_not_compressed_and_if_it_breaks_off_the_job_is_unknown() {
    let (mut fleet, _unused) = fleet(RULES, |_| reply(200, "")).await;
    let provider = TcpListener::bind("127.0.0.1:0").await.unwrap();
    fleet.set("providers.acme.base_url", format!("http://{}", provider.local_addr().unwrap()));
    let (coordinator, _worker) = fleet.pair().await;
    let proxy = fleet.proxy().await;
    let answer = async |body: &str| {
        let (mut socket, mut seen) = (provider.accept().await.unwrap().0, Vec::new());
        while !seen.ends_with(b"}") {
            seen.push(socket.read_u8().await.unwrap());
        }
        let answer =
            format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 9\r\n\r\n{body}");
        socket.write_all(answer.as_bytes()).await.unwrap();
        String::from_utf8(seen).unwrap()
    };

    let head = Request::post(format!("{}/acme/send", proxy.url())).header("accept-encoding", "br");
    let (_, seen) = tokio::join!(request(head.body("{}".into()).unwrap()), answer("123456789"));
    assert!(seen.starts_with("POST /send") && !seen.contains("accept-encoding"), "{seen}");

    let api = coordinator.api();
    let (id, _) = tokio::join!(api.enqueue_one(message(1, "hello")), answer("{"));
    let job = api.settled(&id).await;
    assert_eq!((job.state(), job.attempts[0].code.as_str()), (JobState::Unknown, "body_lost"));
}

#[tokio::test]
async fn a_report_may_carry_the_start_of_a_body_which_is_read_and_never_kept() {
    let (mut fleet, _provider) = fleet(RULES, |_| reply(200, "")).await;
    fleet.set("telemetry.log", "debug");
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let body = format!(r#"{{"result":"slow_down","in":600,"text":"{}"}}"#, "canary ".repeat(2000));
    let acme = |token, wait| {
        let mut request = ask(token, wait);
        request.budget.as_mut().unwrap().provider = "acme".into();
        request
    };
    let is_paused = async |token| {
        let refusal = api.acquire(acme(token, 5.0)).await.err();
        refusal.is_some_and(|it| it.code() == tonic::Code::ResourceExhausted)
    };

    for (token, status, body, throttled) in [
        ("a", 200, &*body, true),
        ("b", 200, "{}", false),
        ("c", 429, r#"{"code":"no_credit"}"#, false),
    ] {
        let permit = api.acquire(acme(token, 30.0)).await.unwrap();
        let report = ReportRequest { body: body.into(), ..answered(&permit, status, &[]) };
        assert_eq!(api.permits().report(report).await.unwrap().get_ref().throttled, throttled);
        assert_eq!(is_paused(token).await, throttled, "{token}");
    }

    let client = Client::new([coordinator.url()]).unwrap();
    let slow_down = http::HeaderMap::from_iter([("x-slow-down".parse().unwrap(), 1.into())]);
    for (token, headers, body) in [("d", &http::HeaderMap::new(), &*body), ("e", &slow_down, "")] {
        let permit = client.acquire(&Budget::token("acme", token)).await.unwrap();
        permit.answered_with_body(http::StatusCode::OK, headers, body.as_bytes());
        eventually("the SDK's report pauses the budget", async || is_paused(token).await).await;
    }

    let redis = &fleet.redis.nodes[0];
    redis.query::<()>(&["CONFIG", "SET", "rdbcompression", "no"]).unwrap();
    let keys = redis.query::<Vec<String>>(&["KEYS", "*"]).unwrap();
    let stored = keys.iter().flat_map(|key| redis.query::<Vec<u8>>(&["DUMP", key]).unwrap());
    let kept = String::from_utf8_lossy(&Vec::from_iter(stored)).into_owned() + &coordinator.log();
    assert!(!keys.is_empty() && !kept.contains("canary"));
}
