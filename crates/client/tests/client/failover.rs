use std::{collections::HashSet, time::Duration};

use http::{HeaderMap, StatusCode};
use ritmo_client::{Budget, Client, Error};
use ritmo_proto::{CheckRequest, report_request::Fate};
use ritmo_testkit::{Port, eventually};
use tonic::{
    Code, Status,
    transport::{Server, server::TcpIncoming},
};
use tonic_health::ServingStatus;

use crate::{
    permits::budget,
    scripted::{ScriptedCoordinator, permit, refusal, spawn},
};

/// Asks for ever new budgets until the client has used every coordinator.
async fn client_of_all(coordinators: &[ScriptedCoordinator]) -> Client {
    let client = Client::new(coordinators.iter().map(ScriptedCoordinator::url)).unwrap();
    coordinators.iter().for_each(|it| it.seen().asks.clear());
    eventually("every coordinator to be asked", async || {
        drop(client.acquire(&Budget::named("zapster", fastrand::u64(..).to_string())).await);
        coordinators.iter().all(|it| !it.seen().asks.is_empty())
    })
    .await;
    coordinators.iter().for_each(|it| it.seen().asks.clear());
    client
}

/// A client, the coordinator that `budget()` goes to, which now holds its asks, and a generous one.
async fn home_and_spare() -> (Client, ScriptedCoordinator, ScriptedCoordinator) {
    let both = [ScriptedCoordinator::generous(), ScriptedCoordinator::generous()];
    let client = client_of_all(&both).await;
    drop(client.acquire(&budget()).await.unwrap());
    let [one, other] = both;
    let (home, spare) = if one.seen().asks.is_empty() { (other, one) } else { (one, other) };
    home.seen().asks.clear();
    home.seen().generous = false;
    (client, home, spare)
}

#[tokio::test]
async fn budgets_spread_and_every_client_keeps_a_budget_on_the_same_coordinator() {
    let all = [
        ScriptedCoordinator::generous(),
        ScriptedCoordinator::generous(),
        ScriptedCoordinator::generous(),
    ];
    for client in [client_of_all(&all).await, client_of_all(&all).await] {
        for n in 0..150 {
            drop(client.acquire(&Budget::named("zapster", n.to_string())).await.unwrap());
        }
    }
    let shares = all.map(|it| {
        let seen = it.seen();
        seen.asks
            .iter()
            .map(|(ask, _)| ask.request.clone().unwrap().budget)
            .collect::<HashSet<_>>()
            .len()
    });
    assert_eq!(shares.iter().sum::<usize>(), 150);
    assert!(shares.iter().all(|share| *share >= 15), "{shares:?}");
}

#[tokio::test]
async fn a_waiter_moves_when_its_coordinator_drains_dies_freezes_or_loses_redis() {
    for fault in ["drains", "dies", "freezes", "loses Redis"] {
        let (client, home, spare) = home_and_spare().await;
        let wait = spawn(client.acquire(&budget()));
        home.ask(0).await;
        match fault {
            "drains" => home.end_stream(0),
            "dies" => drop(home),
            "freezes" => home.link.black_hole(),
            _ => home.answer(0, refusal(Code::Unavailable)).await,
        }
        assert!(wait.await.unwrap().unwrap().is_fresh(), "{fault}");
        assert_eq!(spare.seen().asks.len(), 1, "{fault}");
    }
}

#[tokio::test]
async fn a_report_that_went_to_a_frozen_coordinator_is_sent_again() {
    let (client, home, spare) = home_and_spare().await;
    let wait = spawn(client.acquire(&budget()));
    home.answer(0, permit("throttled", 600.0)).await;
    let held = wait.await.unwrap().unwrap();
    home.link.black_hole();
    held.answered(StatusCode::TOO_MANY_REQUESTS, &HeaderMap::new());
    let report = spare.report("throttled").await;
    assert_eq!(report.fate, Some(Fate::Status(429)));
    assert!(report.answered_seconds_ago > 0.1, "its age is measured anew");
}

#[tokio::test]
async fn a_waiter_outlives_a_cut_connection_to_the_only_coordinator() {
    let only = ScriptedCoordinator::start();
    let wait = spawn(Client::new([only.url()]).unwrap().acquire(&budget()));
    only.ask(0).await;
    only.link.cut();
    only.answer(1, permit("again", 600.0)).await;
    assert!(wait.await.unwrap().is_ok());
}

#[tokio::test]
async fn waiters_and_new_streams_get_past_a_goaway() {
    let only = ScriptedCoordinator::aging(Duration::from_millis(100));
    let client = Client::new([only.url()]).unwrap();
    let wait = spawn(client.acquire(&budget()));
    only.ask(0).await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    only.answer(0, permit("kept", 600.0)).await;
    assert!(wait.await.unwrap().is_ok());

    client.flush().await;
    only.seen().generous = true;
    assert!(client.acquire(&budget()).await.is_ok());
}

#[tokio::test]
async fn with_every_coordinator_away_callers_are_told_and_the_client_recovers() {
    let only = ScriptedCoordinator::generous();
    let client = Client::new([only.url()]).unwrap();
    let (held, mut ready) = (client.acquire(&budget()).await.unwrap(), client.ready());
    only.link.black_hole();
    ready.wait_for(|ready| !ready).await.unwrap();
    let error = client.acquire(&budget()).await.unwrap_err();
    assert!(matches!(&error, Error::Unavailable(why) if why.contains(&only.url())), "{error}");
    held.no_answer();

    only.link.heal();
    ready.wait_for(|ready| *ready).await.unwrap();
    assert!(client.acquire(&budget()).await.is_ok());
    assert_eq!(only.report("0").await.fate, Some(Fate::NoAnswer(true)));
}

#[tokio::test]
async fn a_refused_connection_is_named_in_the_error() {
    let port = Port::reserve();
    let client = Client::new([format!("http://{}", port.address())]).unwrap();
    let enqueue = client.enqueue("shop", "", []).await.unwrap_err();
    for error in [enqueue, client.acquire(&budget()).await.unwrap_err()] {
        assert!(matches!(&error, Error::Unavailable(why) if why.contains("refused")), "{error}");
    }
}

#[tokio::test]
async fn a_coordinator_that_is_not_serving_is_unready_but_still_the_last_resort() {
    let only = ScriptedCoordinator::generous();
    let client = Client::new([only.url()]).unwrap();
    let mut ready = client.ready();
    ready.wait_for(|ready| *ready).await.unwrap();
    only.health.set_service_status("", ServingStatus::NotServing).await;
    ready.wait_for(|ready| !ready).await.unwrap();
    assert!(client.acquire(&budget()).await.is_ok());
}

#[tokio::test]
async fn streams_that_always_break_do_not_hold_a_caller_for_ever() {
    let only = ScriptedCoordinator::start();
    only.seen().refusal = Some(Status::unavailable("broken"));
    let error = Client::new([only.url()]).unwrap().acquire(&budget()).await.unwrap_err();
    assert_eq!(error.to_string(), "broken");
}

/// The scripted coordinator has no `Admin` service, so this code shows that a call has reached it.
async fn unary(client: &Client) -> Code {
    let call = client.admin(async |mut admin| admin.check(CheckRequest {}).await);
    call.await.unwrap_err().code()
}

#[tokio::test]
async fn what_one_kind_of_call_learns_of_a_coordinator_holds_for_the_other() {
    let (client, home, _spare) = home_and_spare().await;
    let wait = spawn(client.acquire(&budget()));
    home.ask(0).await;
    home.link.black_hole();
    drop(wait.await.unwrap().unwrap());

    let mut tries = 0;
    for _ in 0..20 {
        let call = client.admin(|mut admin| {
            tries += 1;
            async move { admin.check(CheckRequest {}).await }
        });
        assert_eq!(call.await.unwrap_err().code(), Code::Unimplemented);
    }
    assert_eq!(tries, 20, "no call met the frozen coordinator");
}

#[tokio::test]
async fn a_call_finds_a_coordinator_that_started_a_moment_ago() {
    let port = Port::reserve();
    let client = Client::new([format!("http://{}", port.address())]).unwrap();
    assert_eq!(unary(&client).await, Code::Unavailable);
    let incoming = TcpIncoming::bind(port.address()).unwrap();
    let health = tonic_health::server::health_reporter().1;
    tokio::spawn(Server::builder().add_service(health).serve_with_incoming(incoming));
    assert_eq!(unary(&client).await, Code::Unimplemented);
}

#[test]
fn a_client_that_outlives_its_runtime_says_so() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let port = Port::reserve();
    let url = format!("http://{}", port.address());
    let client = runtime().block_on(async { Client::new([url]).unwrap() });
    let error = runtime().block_on(client.enqueue("shop", "", [])).unwrap_err();
    assert_eq!(error.to_string(), "the client's runtime has stopped");
}
