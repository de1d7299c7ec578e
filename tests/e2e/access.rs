//! API keys, their roles, and TLS on gRPC.

use std::fs;

use futures_util::stream;
use ritmo_proto::{
    CancelRequest, CheckRequest, ExchangeRequest, Hello, JobState, ListRequest, PauseRequest,
    ReportRequest, ResumeRequest, RetryRequest, SetLimitRequest, StatusRequest, WatchRequest,
    WorkRequest,
};
use ritmo_testkit::Certificates;
use tonic::{
    Code,
    transport::{Certificate, ClientTlsConfig, Endpoint, Identity},
};

use crate::harness::{ACCOUNT, Api, Fleet, Server, ask, code, eventually, message, messages};

const ROLES: [&str; 6] = ["permits", "enqueue", "read", "worker", "metrics", "admin"];

fn key(name: &str) -> String {
    format!("{name}-key-0123456789abcdef0123456789abcdef")
}

fn add_key(fleet: &mut Fleet, name: &str, roles: &str) {
    fleet.set(&format!("auth.keys.{name}.key"), key(name));
    fleet.set(&format!("auth.keys.{name}.roles"), roles);
}

/// Makes every call of the API, and gives each one's name, the roles that allow it, and its code.
async fn every_call(api: &Api) -> Vec<(&'static str, &'static str, Code)> {
    let (mut permits, mut outbox, mut admin) = (api.permits(), api.outbox(), api.admin());
    let exchange = stream::iter([ExchangeRequest::default()]);
    let work = stream::iter([WorkRequest { hello: Some(Hello::default()), ..Default::default() }]);
    vec![
        ("Acquire", "permits", code(api.acquire(ask("token", 1.0)).await)),
        ("Report", "permits", code(permits.report(ReportRequest::default()).await)),
        ("Exchange", "permits", code(permits.exchange(exchange).await)),
        ("Enqueue", "enqueue", code(api.try_enqueue(ACCOUNT, "", messages(0..1)).await)),
        ("Get", "enqueue read", code(api.try_job("shop-1").await)),
        ("Watch", "enqueue read", code(outbox.watch(WatchRequest::default()).await)),
        ("Status of one", "enqueue read", code(api.try_status(ACCOUNT).await)),
        ("Work", "worker", code(outbox.work(work).await)),
        ("List", "read", code(outbox.list(ListRequest::default()).await)),
        ("Retry", "admin", code(outbox.retry(RetryRequest::default()).await)),
        ("Cancel", "admin", code(outbox.cancel(CancelRequest::default()).await)),
        ("Status of all", "read", code(admin.status(StatusRequest::default()).await)),
        ("Pause", "admin", code(admin.pause(PauseRequest::default()).await)),
        ("Resume", "admin", code(admin.resume(ResumeRequest::default()).await)),
        ("SetLimit", "admin", code(admin.set_limit(SetLimitRequest::default()).await)),
        ("Check", "admin", code(admin.check(CheckRequest {}).await)),
    ]
}

#[tokio::test]
async fn each_call_needs_a_key_with_its_role() {
    let mut fleet = Fleet::new();
    ROLES.iter().for_each(|role| add_key(&mut fleet, role, role));
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();

    for stranger in [api.clone(), api.with_key(""), api.with_key(&key("admin")[..20])] {
        for (call, _, code) in every_call(&stranger).await {
            assert_eq!(code, Code::Unauthenticated, "{call}");
        }
    }
    for role in ROLES {
        for (call, needs, code) in every_call(&api.with_key(&key(role))).await {
            assert_ne!(code, Code::Unauthenticated, "{call} as {role}");
            let allowed = needs.contains(role) || role == "admin";
            assert_eq!(code != Code::PermissionDenied, allowed, "{call} as {role}: {code:?}");
        }
    }
}

#[tokio::test]
async fn two_keys_are_live_during_a_rotation_and_a_retired_one_is_told_so() {
    let mut fleet = Fleet::new();
    add_key(&mut fleet, "old", "worker,enqueue");
    add_key(&mut fleet, "new", "worker,enqueue");
    let mut coordinator = fleet.coordinator().await;
    let old = Server::start(&fleet.with("client.api_key", key("old")), "worker").await;
    let file = fleet.write("api.key", format!("\u{feff}{}\r\n", key("new")));
    let _new = Server::start(&fleet.with("client.api_key_file", file.display()), "worker").await;

    coordinator.launcher.unset("auth.keys.old.key").unset("auth.keys.old.roles");
    coordinator.restart().await;

    coordinator.api().with_key(&key("new")).enqueue(messages(0..3)).await;
    fleet.expect_once_each(3).await;
    eventually("the old worker says why", async || old.log().contains("API key")).await;
    assert_eq!(old.probe("/readyz").await, Some(false));
    assert!(!old.log().contains(&key("old")));
}

/// A coordinator that serves TLS, which the fleet's later processes trust.
async fn with_tls(fleet: &mut Fleet, certificates: &Certificates) -> (Server, String) {
    fleet.set("coordinator.tls.cert_file", certificates.cert_file.display());
    fleet.set("coordinator.tls.key_file", certificates.key_file.display());
    let coordinator = fleet.coordinator().await;
    let url = format!("https://{}", coordinator.address());
    fleet.set("coordinator.urls", &url).set("client.ca_file", certificates.ca_file.display());
    (coordinator, url)
}

fn over_tls(url: &str, trusts: &Certificates, shows: Option<&Certificates>) -> Api {
    let read = |path| fs::read(path).unwrap();
    let mut tls =
        ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(&trusts.ca_file)));
    if let Some(own) = shows {
        tls = tls.identity(Identity::from_pem(read(&own.cert_file), read(&own.key_file)));
    }
    Api::at(Endpoint::from_shared(url.to_owned()).unwrap().tls_config(tls).unwrap())
}

#[tokio::test]
async fn with_tls_a_coordinator_serves_no_plain_call_and_clients_check_its_certificate() {
    let (ours, other) = (Certificates::generate(), Certificates::generate());
    let mut fleet = Fleet::new();
    let (coordinator, url) = with_tls(&mut fleet, &ours).await;
    let _worker = fleet.worker().await;

    let api = over_tls(&url, &ours, None);
    api.await_state(&api.enqueue_one(message(1, "hello")).await, JobState::Sent).await;
    assert_ne!(code(coordinator.api().acquire(ask("token", 0.0)).await), Code::Ok);
    fleet.run(&["status"]).await.success();
    let doubting = fleet.with("client.ca_file", other.ca_file.display());
    assert!(doubting.run(&["status"]).await.failure().contains("certificate"));
}

#[tokio::test]
async fn with_mutual_tls_only_a_client_of_the_right_authority_is_served() {
    let [server, clients, other] = [(); 3].map(|()| Certificates::generate());
    let mut fleet = Fleet::new();
    fleet.set("coordinator.tls.client_ca_file", clients.ca_file.display());
    let (_coordinator, url) = with_tls(&mut fleet, &server).await;
    fleet.set("client.cert_file", clients.cert_file.display());
    fleet.set("client.key_file", clients.key_file.display());
    let _worker = fleet.worker().await;

    for shows in [None, Some(&other), Some(&server)] {
        let result = over_tls(&url, &server, shows).try_enqueue(ACCOUNT, "", messages(0..1)).await;
        assert_ne!(code(result), Code::Ok);
    }
    let api = over_tls(&url, &server, Some(&clients));
    api.enqueue(messages(1..2)).await;
    api.drained(ACCOUNT).await;
    assert_eq!(fleet.delivered(), ["hello 1"]);
}
