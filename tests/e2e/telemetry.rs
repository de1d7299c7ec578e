//! What logs, spans, metrics and errors show, and what they never do.

use std::collections::BTreeSet;

use http::Request;
use ritmo_proto::{AcquireRequest, Budget, Cause, Message, budget::Owner};
use ritmo_testkit::Link;

use crate::harness::{
    ACCOUNT, Collector, Fleet, Scripted, ask, eventually, message, messages, reply, request,
    send_through,
};

const NUMBER: &str = "5521987650123";
/// Every secret of the test below holds one of these.
const CANARIES: [&str; 4] =
    ["canary", "987650123", "63 61 6e 61 72 79", "99, 97, 110, 97, 114, 121"];

#[track_caller]
fn expect_no_canary(place: &str, text: &str) {
    let leak = text.lines().find(|line| CANARIES.iter().any(|it| line.to_lowercase().contains(it)));
    assert!(leak.is_none() && !text.is_empty(), "in {place}: {leak:?}");
}

#[tokio::test]
async fn canaries_appear_in_no_log_span_metric_or_error_and_no_token_in_redis() {
    // Real providers quote the recipient and the text in their errors.
    let quoting = Scripted::start(|sends| {
        let quote = serde_json::json!({ "code": NUMBER, "message": sends.last() });
        reply([400, 500, 403][sends.len().min(3) - 1], quote.to_string())
    })
    .await;
    let mut fleet = Fleet::new();
    fleet.account(ACCOUNT, "canary-token").account("revoked", "revoked-canary-token");
    fleet.account("quoted", "canary-token").set("accounts.quoted.provider", "wappfy");
    fleet.set("providers.wappfy.base_url", quoting.url()).set("telemetry.log", "trace");
    let api_key = "canary-key-0123456789abcdef0123456789abcdef";
    fleet.set("auth.keys.all.key", api_key).set("auth.keys.all.roles", "admin");
    let collector = Collector::attach(fleet.set("client.api_key", api_key));
    let (coordinator, worker) = fleet.pair().await;
    let (api, proxy) = (coordinator.api().with_key(api_key), fleet.proxy().await);
    let texts = ["", "#429", "#invalid", "#504", "#drop"].map(|marker| format!("canary {marker}"));
    let secret = |text: &String| Message {
        to: NUMBER.into(),
        key: format!("canary key of {text}"),
        media_url: "https://files.example/canary.png".into(),
        extra_json: r#"{"reply_to":"canary"}"#.into(),
        ..message(0, text)
    };

    for account in [ACCOUNT, "revoked", "quoted"] {
        api.try_enqueue(account, "", texts.iter().map(secret).collect()).await.unwrap();
    }
    for text in &texts {
        send_through(&proxy, "canary-proxied-token", text, &[("Ritmo-Key", api_key)]).await;
    }
    let mut errors = Vec::new();
    for path in ["zapster/v1/wa/canary", "canary/v1"] {
        let call = Request::get(format!("{}/{path}/{NUMBER}?to={NUMBER}", proxy.url()));
        let call = call.header("authorization", "Bearer canary-token").header("ritmo-key", api_key);
        errors.push(format!("{:?}", request(call.body(String::new()).unwrap()).await.unwrap()));
    }
    for bad in [
        Message { to: format!("{NUMBER}canary"), ..secret(&texts[0]) },
        Message { text: "canary, changed".into(), ..secret(&texts[0]) },
        Message { media_url: "canary".into(), ..secret(&texts[0]) },
        Message { extra_json: "{canary".into(), ..secret(&texts[0]) },
    ] {
        let refusal = api.try_enqueue(ACCOUNT, "", vec![bad]).await.unwrap_err();
        errors.push(format!("{refusal} {}", String::from_utf8_lossy(refusal.details())));
    }
    let owner = Some(Owner::TokenFingerprint("canary-token".into()));
    let budget = Some(Budget { provider: "zapster".into(), owner, ..Budget::default() });
    errors.push(format!("{:?}", api.acquire(AcquireRequest { budget, ..ask("", 0.0) }).await));
    errors.push(format!("{:?}", api.with_key("wrong-canary").acquire(ask("", 0.0)).await));
    let send =
        ["send", "--account", ACCOUNT, "--to", NUMBER, "--text", "canary #invalid", "--wait"];
    errors.push(fleet.run(&send).await.stderr);
    api.drained(ACCOUNT).await;
    for account in ["revoked", "quoted"] {
        api.await_status(account, "is halted", |it| it.cause() == Cause::Halted).await;
    }
    errors.push(fleet.run(&["status"]).await.success());
    errors.push(fleet.run(&["check"]).await.stdout);

    expect_no_canary("an error", &errors.join("\n"));
    for server in [&proxy, &worker, &coordinator] {
        expect_no_canary("the metrics", &server.metrics().await);
        server.stop().await;
        expect_no_canary("a log", &(server.log() + &server.stdout()));
    }
    let services: BTreeSet<_> = collector.spans().into_iter().map(|(service, _)| service).collect();
    assert_eq!(services.len(), 4, "{services:?}");
    expect_no_canary("a span", &collector.dump().replace("Span {", "\nSpan {"));
    let stored = String::from_utf8_lossy(&fleet.redis.nodes[0].appended()).into_owned();
    assert!(
        stored.contains("canary #504") && !stored.contains("-token") && !stored.contains(api_key)
    );
}

#[tokio::test]
async fn a_message_that_meets_a_429_is_one_trace_across_three_services() {
    let mut fleet = Fleet::new();
    let collector = Collector::attach(&mut fleet);
    let (coordinator, worker) = fleet.pair().await;

    let send = ["send", "--account", ACCOUNT, "--to", NUMBER, "--text", "#429", "--wait"];
    fleet.run(&send).await.success();
    worker.stop().await;
    coordinator.stop().await;

    let mut spans = collector.spans();
    let root = spans.iter().find(|(_, span)| span.name == "ritmo send").unwrap().1.clone();
    spans.retain(|(_, span)| span.trace_id == root.trace_id);
    let names: Vec<_> =
        spans.iter().map(|(service, span)| format!("{service}: {}", span.name)).collect();
    for (name, least) in [
        ("ritmo-coordinator: ritmo.v1.Outbox/Enqueue", 1),
        ("ritmo-coordinator: queued", 2),
        ("ritmo-coordinator: paused by 429", 1),
        ("ritmo-worker: POST zapster", 2),
    ] {
        assert!(names.iter().filter(|it| *it == name).count() >= least, "{name} in {names:#?}");
    }
    for (_, span) in spans.iter().filter(|(_, span)| span.span_id != root.span_id) {
        let has_parent = spans.iter().any(|(_, parent)| parent.span_id == span.parent_span_id);
        assert!(has_parent, "{} has no parent in {names:#?}", span.name);
    }
}

#[tokio::test]
async fn a_429_through_the_proxy_shows_its_pause_under_the_attempt_that_met_it() {
    let mut fleet = Fleet::new();
    let collector = Collector::attach(&mut fleet);
    let (coordinator, proxy) = (fleet.coordinator().await, fleet.proxy().await);

    send_through(&proxy, "token", "#429", &[]).await;
    proxy.stop().await;
    coordinator.stop().await;

    let spans = Vec::from_iter(collector.spans().into_iter().map(|(_, span)| span));
    let pause = spans.iter().find(|span| span.name == "paused by 429").unwrap();
    let attempt = spans.iter().find(|span| span.span_id == pause.parent_span_id).unwrap();
    assert_eq!(attempt.name, "POST zapster");
    assert!(pause.end_time_unix_nano - pause.start_time_unix_nano > 500_000_000);
}

#[tokio::test]
async fn a_calls_span_has_its_status_and_is_an_error_only_if_the_server_is_at_fault() {
    let mut fleet = Fleet::new();
    let collector = Collector::attach(&mut fleet);
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();

    api.acquire(ask("one", 0.0)).await.unwrap();
    api.acquire(ask("one", -1.0)).await.unwrap_err();
    fleet.redis.nodes[0].kill();
    api.acquire(ask("other", 0.0)).await.unwrap_err();
    coordinator.stop().await;

    let method = "ritmo.v1.Permits/Acquire";
    let spans = collector.attributes(method);
    let ends = spans.iter().map(|span| {
        assert_eq!([&span["rpc.system.name"], &span["rpc.method"]], ["grpc", method]);
        (span["rpc.status_code"].as_str(), span.get("error.type").map(String::as_str))
    });
    let expected = [("OK", None), ("INVALID_ARGUMENT", None), ("UNAVAILABLE", Some("UNAVAILABLE"))];
    assert_eq!(Vec::from_iter(ends), expected);
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_nothing_up() {
    let mut fleet = Fleet::new();
    let hole = Link::to(fleet.sandbox.address());
    hole.black_hole();
    fleet.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", hole.address()));
    fleet.env("OTEL_BSP_SCHEDULE_DELAY", 10).env("OTEL_BSP_MAX_QUEUE_SIZE", 16);
    let (coordinator, worker) = fleet.pair().await;

    coordinator.api().enqueue(messages(0..200)).await;

    fleet.expect_once_each(200).await;
    let counted = async || coordinator.metric("ritmo_attempts_total", r#""sent""#).await == 200.0;
    eventually("the metrics count them", counted).await;
    tokio::join!(worker.stop(), coordinator.stop());
}
