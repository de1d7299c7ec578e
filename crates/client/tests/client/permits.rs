use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use http::{HeaderMap, StatusCode};
use ritmo_client::{Budget, Client, ClientTlsConfig, Error, Priority};
use ritmo_core::Fingerprint;
use ritmo_proto::{Header, budget::Owner, report_request::Fate};
use ritmo_testkit::eventually;
use tonic::{Code, Status};

use crate::scripted::{ScriptedCoordinator, permit, refusal, spawn};

pub fn budget() -> Budget {
    Budget::token("zapster", "secret")
}

fn with_client(coordinator: ScriptedCoordinator) -> (Client, ScriptedCoordinator) {
    (Client::new([coordinator.url()]).unwrap(), coordinator)
}

#[tokio::test]
async fn an_ask_carries_its_options_the_key_and_only_the_fingerprint() {
    let coordinator = ScriptedCoordinator::start();
    let client = Client::builder([coordinator.url()]).api_key("k").build().unwrap();
    let wait = Duration::from_secs(600);
    let _wait = spawn(client.acquire(&budget()).priority(Priority::Bulk).cost(2).max_wait(wait));
    let request = coordinator.ask(0).await.request.unwrap();
    assert_eq!((request.priority(), request.cost, request.will_report), (Priority::Bulk, 2, true));
    assert!((500.0..=600.0).contains(&request.max_wait_seconds()));
    let fingerprint = Owner::TokenFingerprint(Fingerprint::of("secret").to_string());
    assert_eq!(request.budget.unwrap().owner, Some(fingerprint));
    assert_eq!(coordinator.seen().authorization.as_deref(), Some("Bearer k"));
}

#[tokio::test]
async fn a_permit_reports_what_became_of_it_exactly_once() {
    let (client, coordinator) = with_client(ScriptedCoordinator::generous());
    drop(client.acquire(&budget()).await.unwrap());
    client.acquire(&budget()).await.unwrap().sending();
    let mut answered = client.acquire(&budget()).await.unwrap();
    answered.written_at(Instant::now() - Duration::from_secs(2));
    let headers = [("retry-after", "3"), ("set-cookie", "private")];
    let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    answered.answered(StatusCode::TOO_MANY_REQUESTS, &HeaderMap::from_iter(headers));
    client.flush().await;

    let reports = coordinator.seen().reports.clone();
    let fates: Vec<_> = reports.iter().map(|report| report.fate.unwrap()).collect();
    assert_eq!(fates, [Fate::Unused(true), Fate::NoAnswer(true), Fate::Status(429)]);
    assert_eq!(reports[1].written_seconds_ago, None);
    assert!(reports[2].written_seconds_ago() - reports[2].answered_seconds_ago >= 2.0);
    assert_eq!(reports[2].headers, [Header { name: "retry-after".into(), value: "3".into() }]);
}

#[tokio::test]
async fn callers_that_ask_together_share_messages() {
    let (client, coordinator) = with_client(ScriptedCoordinator::generous());
    let asks = (0..1000).map(|_| client.acquire(&budget()).into_future());
    let _permits = try_join_all(asks).await.unwrap();
    let seen = coordinator.seen();
    assert_eq!(seen.asks.len(), 1000);
    assert!(seen.messages <= 50, "{} messages", seen.messages);
}

#[tokio::test]
async fn a_dropped_wait_is_cancelled_and_its_late_permit_goes_back() {
    let (client, coordinator) = with_client(ScriptedCoordinator::start());
    let wait = spawn(client.acquire(&budget()));
    let id = coordinator.ask(0).await.id;
    wait.abort();
    eventually("the cancel", async || coordinator.seen().cancels == [id]).await;
    coordinator.answer(0, permit("late", 600.0)).await;
    assert_eq!(coordinator.report("late").await.fate, Some(Fate::Unused(true)));
}

#[tokio::test]
async fn a_permit_that_its_caller_never_collected_goes_back() {
    let (client, coordinator) = with_client(ScriptedCoordinator::generous());
    let _connected = client.acquire(&budget()).await.unwrap();
    let mut wait = client.acquire(&budget()).into_future();
    assert!(futures_util::FutureExt::now_or_never(&mut wait).is_none());
    // Answers keep their order, so the first has come once the second has.
    let _second = client.acquire(&budget()).await.unwrap();
    drop(wait);
    assert_eq!(coordinator.report("1").await.fate, Some(Fate::Unused(true)));
}

#[tokio::test]
async fn a_permit_that_is_stale_on_arrival_is_given_back_and_asked_for_again() {
    let (client, coordinator) = with_client(ScriptedCoordinator::start());
    let wait = spawn(client.acquire(&budget()).max_wait(Duration::from_secs(600)));
    coordinator.answer(0, permit("stale", 1e-9)).await;
    coordinator.answer(1, permit("fresh", 600.0)).await;
    assert!(wait.await.unwrap().unwrap().is_fresh());
    assert_eq!(coordinator.report("stale").await.fate, Some(Fate::Unused(true)));
}

#[tokio::test]
async fn a_stale_permit_after_the_wait_is_a_refusal() {
    let (client, coordinator) = with_client(ScriptedCoordinator::start());
    let wait = spawn(client.acquire(&budget()).max_wait(Duration::ZERO));
    coordinator.answer(0, permit("stale", 1e-9)).await;
    assert!(matches!(wait.await.unwrap(), Err(Error::Refused { .. })));
}

#[tokio::test]
async fn a_refusal_says_when_to_come_back() {
    let (client, coordinator) = with_client(ScriptedCoordinator::start());
    let wait = spawn(client.acquire(&budget()));
    coordinator.answer(0, refusal(Code::ResourceExhausted)).await;
    let error = wait.await.unwrap().unwrap_err();
    assert!(matches!(error, Error::Refused { retry_after, .. } if retry_after.as_secs() == 7));
}

#[tokio::test]
async fn a_wrong_key_is_reported_as_such() {
    let (client, coordinator) = with_client(ScriptedCoordinator::start());
    coordinator.seen().refusal = Some(Status::unauthenticated("unknown key"));
    assert_eq!(client.acquire(&budget()).await.unwrap_err().code(), Code::Unauthenticated);
}

#[tokio::test]
async fn bad_input_names_its_field_before_anything_is_sent() {
    let field = |error| match error {
        Error::Invalid(invalid) => invalid.field,
        other => panic!("{other}"),
    };
    let (client, coordinator) = with_client(ScriptedCoordinator::start());
    let long = Budget::named("zapster", "n".repeat(5 << 20));
    assert_eq!(field(client.acquire(&long).await.unwrap_err()), "budget.name");
    let forever = client.acquire(&budget()).max_wait(Duration::MAX);
    assert_eq!(field(forever.await.unwrap_err()), "max_wait");
    assert_eq!(coordinator.seen().messages, 0);

    let plain = || Client::builder([coordinator.url()]);
    assert_eq!(field(Client::new(["127.0.0.1:7420"]).unwrap_err()), "coordinator.urls");
    assert_eq!(field(plain().tls(ClientTlsConfig::new()).build().unwrap_err()), "coordinator.urls");
    assert_eq!(field(plain().api_key("a\nb").build().unwrap_err()), "api_key");
}

#[tokio::test]
async fn dropping_the_client_ends_its_tasks_after_its_last_report() {
    let (client, coordinator) = with_client(ScriptedCoordinator::generous());
    let (permit, ready) = (client.acquire(&budget()).await.unwrap(), client.ready());
    drop((client, permit));
    assert_eq!(coordinator.report("0").await.fate, Some(Fate::Unused(true)));
    eventually("the tasks to end", async || ready.has_changed().is_err()).await;
}
