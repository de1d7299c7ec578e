//! The config as a process meets it, the `OTEL_*` variables, and `ritmo check`.

use std::net::TcpListener;

use ritmo_testkit::{Certificates, Port};
use serde_json::Value;

use crate::{
    harness::{Collector, Finished, Fleet, Launcher, eventually},
    private_redis::{await_ready, events, launcher, sandbox, send},
};

/// The details of `ritmo check --json`'s findings of one severity.
fn findings(check: &Finished, severity: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(&check.stdout).unwrap();
    assert_eq!(report["ok"], check.code == Some(0));
    let picked =
        report["findings"].as_array().unwrap().iter().filter(|it| it["severity"] == severity);
    picked.map(|finding| finding["detail"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn every_command_names_a_wrong_key_and_where_it_came_from() {
    let mut launcher = Launcher::new(&sandbox());
    launcher.write("ritmo.toml", "[redis]\npasword = 'hunter2'");
    for command in ["up", "coordinator", "worker", "proxy", "status", "check"] {
        let refusal = launcher.run(&[command, "--config", "ritmo.toml"]).await.failure();
        assert!(refusal.contains("redis.pasword (in ritmo.toml)"), "{refusal}");
        assert!(!refusal.contains("hunter2"), "{refusal}");
    }
    let refusal = launcher.with("proxy.max_wait", "25").run(&["proxy"]).await.failure();
    assert!(refusal.contains("proxy.max_wait (from RITMO_PROXY__MAX_WAIT)"), "{refusal}");
    let refusal = launcher.env("RITMO_CONFIG", "absent.toml").run(&["status"]).await.failure();
    assert!(refusal.contains("cannot read the config file absent.toml"), "{refusal}");
}

#[tokio::test]
async fn no_listener_starts_off_loopback_without_keys() {
    let launcher = launcher(&sandbox());
    for key in ["coordinator.listen", "proxy.listen", "api.listen", "telemetry.listen"] {
        let refusal = launcher.with(key, "0.0.0.0:0").run(&["up"]).await.failure();
        assert!(refusal.contains(key) && refusal.contains("needs API keys"), "{refusal}");
        assert!(!refusal.contains("listening"), "{refusal}");
    }
}

#[tokio::test]
async fn a_port_in_use_is_named_with_its_key() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let launcher = launcher(&sandbox()).with("proxy.listen", taken.local_addr().unwrap());
    let refusal = launcher.run(&["up"]).await.failure();
    assert!(refusal.contains("proxy.listen") && refusal.contains("in use"), "{refusal}");
}

#[tokio::test]
async fn up_with_keys_needs_no_more_set_up_and_its_cli_needs_no_token() {
    let sandbox = sandbox();
    let mut launcher = launcher(&sandbox);
    launcher
        .set("auth.keys.app.key", "00012345678901234567890")
        .set("auth.keys.app.roles", "enqueue");
    let running = launcher.spawn(&["up"]);
    let mut cli = await_ready(&launcher, || running.log()).await;

    send(cli.env("SHOP_TOKEN", ""), "hello", &["--wait"]).await;
    assert_eq!(sandbox.score().delivered, 1);
    let status = ["status", "--account", "shop"];
    let refusal = cli.set("client.api_key", "12345678901234567890").run(&status).await.failure();
    assert!(refusal.contains("API key"), "{refusal}");
}

#[tokio::test]
async fn up_calls_its_own_coordinator_over_mutual_tls() {
    let (sandbox, certificates, port) = (sandbox(), Certificates::generate(), Port::reserve());
    let mut launcher = launcher(&sandbox);
    launcher.set("coordinator.listen", port.address());
    for (key, file) in [
        ("coordinator.tls.cert_file", &certificates.cert_file),
        ("coordinator.tls.key_file", &certificates.key_file),
        ("coordinator.tls.client_ca_file", &certificates.ca_file),
        ("client.cert_file", &certificates.cert_file),
        ("client.key_file", &certificates.key_file),
        ("client.ca_file", &certificates.ca_file),
    ] {
        launcher.set(key, file.display());
    }
    let refusal = launcher.clone().unset("client.cert_file").run(&["up"]).await.failure();
    assert!(refusal.contains("client.cert_file: is needed"), "{refusal}");
    let running = launcher.spawn(&["up"]);
    await_ready(&launcher, || running.log()).await;

    send(&launcher, "hello", &["--wait"]).await;
    assert_eq!(sandbox.score().delivered, 1);
}

#[tokio::test]
async fn check_passes_a_sound_fleet_and_calls_no_provider() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let check = fleet.run(&["check", "--json"]).await;

    assert_eq!((findings(&check, "error"), check.code), (vec![], Some(0)));
    assert!(findings(&check, "ok").contains(&format!("{} answers", coordinator.url())));
    assert_eq!(fleet.sandbox.score().arrivals, 0);
}

#[tokio::test]
async fn check_reports_every_fault_at_once() {
    let (mut fleet, nobody) = (Fleet::new(), Port::reserve());
    fleet.set("accounts.shop.token_file", "absent.token").set("proxy.listen", "0.0.0.0:0");
    fleet.set("coordinator.urls", format!("http://{}", nobody.address()));
    fleet.env("RITMO_OUTBOX_RETENTION", "1d");
    let evict = ["CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", "1gb"];
    fleet.redis.nodes[0].query::<()>(&evict).unwrap();
    let check = fleet.run(&["check", "--json"]).await;

    let errors = findings(&check, "error");
    for part in
        ["accounts.shop.token_file", "proxy.listen", "noeviction", &nobody.address().to_string()]
    {
        assert!(errors.iter().any(|error| error.contains(part)), "{part} is not in {errors:#?}");
    }
    assert!(findings(&check, "warning").concat().contains("RITMO_OUTBOX__RETENTION"));
    check.failure();
}

#[tokio::test]
async fn logs_are_text_on_request() {
    let mut launcher = Launcher::new(&sandbox());
    let running =
        launcher.set("telemetry.log_format", "text").spawn(&["sandbox", "--listen", "127.0.0.1:0"]);
    let line = "INFO  listening service=sandbox address=127.0.0.1:";
    eventually("the sandbox listens", async || running.log().contains(line)).await;
    running.stop().await;
}

const TRACE_ID: &str = "0af7651916cd43dd8448eb211c80319c";

/// With these settings, a process ends only once the collector has its spans.
fn traced(launcher: &mut Launcher) -> Collector {
    launcher.env("TRACEPARENT", format!("00-{TRACE_ID}-b7ad6b7169203331-01"));
    Collector::attach(launcher.env("OTEL_BSP_EXPORT_TIMEOUT", 60_000))
}

#[tokio::test]
async fn a_callers_trace_id_reaches_the_log_of_the_worker_that_sends() {
    let sandbox = sandbox();
    let mut launcher = launcher(&sandbox);
    let _collector = traced(launcher.set("telemetry.log", "debug"));
    let running = launcher.spawn(&["up"]);
    send(&await_ready(&launcher, || running.log()).await, "hello", &["--wait"]).await;

    let log = running.log();
    assert_eq!(events(&log, "attempt ended").next().unwrap()["trace_id"], TRACE_ID, "{log}");
}

#[tokio::test]
async fn the_standard_variables_name_sample_and_disable_traces() {
    let (mut launcher, nobody) = (Launcher::new(&sandbox()), Port::reserve());
    let collector = traced(launcher.set("coordinator.listen", nobody.address()));
    for (name, value) in [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_SAMPLER", "always_off"),
        ("OTEL_SERVICE_NAME", "billing"),
        ("OTEL_SERVICE_NAME", ""),
    ] {
        launcher.clone().env(name, value).run(&["status"]).await.failure();
    }
    let mut spans = collector.spans();
    spans
        .retain(|(_, span)| span.name == "ritmo status" && hex::encode(&span.trace_id) == TRACE_ID);
    assert_eq!(Vec::from_iter(spans.iter().map(|(service, _)| service)), ["billing", "ritmo-cli"]);
}

#[tokio::test]
async fn spans_also_go_over_http_with_the_configured_headers() {
    // The sandbox logs any request, and the token in it.
    let (collector, nobody) = (sandbox(), Port::reserve());
    let mut launcher = Launcher::new(&collector).with("coordinator.listen", nobody.address());
    launcher.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    launcher.env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20tenant");
    launcher
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
        .env("OTEL_BSP_EXPORT_TIMEOUT", 60_000);
    launcher.run(&["status"]).await.failure();

    let [export] = collector.arrivals().try_into().unwrap();
    assert_eq!((export.path.as_str(), export.token.as_str()), ("/v1/traces", "tenant"));
    assert!(export.body.contains("ritmo status"));
}

#[tokio::test]
async fn an_unsupported_variable_turns_tracing_off_with_a_warning_and_stops_no_server() {
    let sandbox = sandbox();
    let mut launcher = launcher(&sandbox);
    let collector = traced(launcher.env("OTEL_TRACES_SAMPLER", "traceidratio"));
    let json = launcher.clone().env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json").clone();
    let running = json.spawn(&["up"]);
    let client = await_ready(&json, || running.log()).await;
    send(&client, "hello", &["--wait"]).await;
    assert!(running.log().contains("PROTOCOL must be grpc or http/protobuf"), "{}", running.log());

    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "127.0.0.1:4317"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_PROPAGATORS", "b3"),
        ("OTEL_TRACES_SAMPLER", "xray"),
        ("OTEL_TRACES_SAMPLER_ARG", "10%"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "99999999999"),
    ] {
        let mut client = client.clone();
        client.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").env(name, value);
        let status = client.run(&["status"]).await;
        let warning = ["tracing is off", name].map(|words| status.stderr.contains(words));
        assert_eq!((status.code, warning), (Some(0), [true; 2]), "{status:?}");
    }
    running.stop().await;
    assert_eq!(collector.spans(), []);
}
