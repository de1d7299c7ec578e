//! Permits over gRPC, from coordinators that share a Redis.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, future::join_all, stream};
use ritmo_core::PermitId;
use ritmo_proto::{
    AcquireRequest, Ask, Cause, ExchangeRequest, Permit, Priority, ReportRequest, answer::Verdict,
};
use tonic::{Code, Status};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};
use tonic_types::StatusExt;

use crate::harness::{Api, Fleet, answered, ask, code, eventually, faulty_field, most_in_window};

/// A budget's permits are numbered in the order of their grants.
fn turn(permit: &Permit) -> u64 {
    permit.id.parse::<PermitId>().unwrap().stamp.number
}

/// The cause and the estimate of a refusal.
fn refusal(status: &Status) -> (Cause, f64) {
    assert_eq!(status.code(), Code::ResourceExhausted, "{status:?}");
    let cause = Cause::from_str_name(&status.get_details_error_info().unwrap().reason).unwrap();
    (cause, status.get_details_retry_info().unwrap().retry_delay.unwrap().as_secs_f64())
}

fn reporting(token: &str) -> AcquireRequest {
    AcquireRequest { will_report: true, ..ask(token, 50.0) }
}

#[tokio::test]
async fn a_thousand_callers_through_three_coordinators_never_exceed_the_limit() {
    let mut fleet = Fleet::new();
    fleet.limit("200/1s");
    let all = [fleet.coordinator().await, fleet.coordinator().await, fleet.coordinator().await];
    let apis = all.each_ref().map(|coordinator| coordinator.api());
    let start = Instant::now();

    let call = async |caller: usize| {
        let permit = apis[caller % 3].acquire(reporting("token")).await.unwrap();
        let arrived = start.elapsed().as_secs_f64();
        // These callers do not check that a permit is fresh, so they must say when they used it.
        let report =
            ReportRequest { written_seconds_ago: Some(0.0), ..answered(&permit, 200, &[]) };
        apis[(caller + 1) % 3].report(report).await;
        (turn(&permit), arrived)
    };
    let (mut turns, arrivals): (Vec<_>, Vec<_>) =
        join_all((0..1000).map(call)).await.into_iter().unzip();

    let most = most_in_window(arrivals, 1.0);
    assert!(most <= 200, "one second held {most}");
    turns.sort_unstable();
    turns.dedup();
    assert_eq!(turns.len(), 1000, "two callers got the same permit");
}

#[tokio::test]
async fn an_urgent_caller_passes_ten_thousand_bulk_waiters_at_another_coordinator() {
    let mut fleet = Fleet::new();
    fleet.limit("4/1s");
    let (crowded, other) = (fleet.coordinator().await, fleet.coordinator().await);
    let with =
        |priority: Priority| AcquireRequest { priority: priority.into(), ..ask("token", 3600.0) };
    let hundred = |first: u64| {
        let one = |id| Ask { id, request: Some(with(Priority::Bulk)), ..Ask::default() };
        ExchangeRequest { asks: (first..first + 100).map(one).collect(), ..Default::default() }
    };
    let asks: Vec<_> = (0..10_100).step_by(100).map(hundred).collect();
    let asks = stream::iter(asks).chain(stream::pending());
    let answers = crowded.api().permits().exchange(asks).await.unwrap().into_inner();
    let mut bulk = answers.flat_map(|batch| stream::iter(batch.unwrap().answers)).map(|answer| {
        let Some(Verdict::Permit(permit)) = answer.verdict else { panic!("{answer:?}") };
        turn(&permit)
    });
    eventually("the crowd waits", async || crowded.metric("ritmo_waiters", "").await >= 1e4).await;

    // Each round asks just after a bulk grant, and counts the bulk grants that still came first.
    let (api, mut overtaken_by) = (other.api(), Vec::new());
    let mut urgent = turn(&api.acquire(with(Priority::Urgent)).await.unwrap());
    for _ in 0..5 {
        let mut latest = 0;
        while latest < urgent {
            latest = bulk.next().await.unwrap();
        }
        urgent = turn(&api.acquire(with(Priority::Urgent)).await.unwrap());
        overtaken_by.push(urgent - latest - 1);
    }
    // A coordinator that a busy machine stalls through its turn loses that turn, by design.
    overtaken_by.sort_unstable();
    assert!(overtaken_by[2] == 0 && overtaken_by[4] <= 4, "{overtaken_by:?}");
}

#[tokio::test]
async fn cancelled_waiters_cost_the_one_behind_them_nothing() {
    let mut fleet = Fleet::new();
    fleet.limit("1/3s");
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let wait = |api: Api| tokio::spawn(async move { api.acquire(ask("token", 50.0)).await });
    let first = api.acquire(ask("token", 0.0)).await.unwrap();
    let six = [(); 6].map(|()| wait(api.clone()));
    coordinator.await_waiters(6).await;
    let seventh = wait(api.clone());
    coordinator.await_waiters(7).await;

    six.iter().for_each(|waiter| waiter.abort());

    let seventh = seventh.await.unwrap().unwrap();
    assert_eq!(turn(&seventh), turn(&first) + 1);
    assert!(seventh.waited_seconds < 6.0, "it missed the next slot: {seventh:?}");
}

#[tokio::test]
async fn a_costly_request_is_served_among_cheap_ones_unless_it_can_never_fit() {
    let mut fleet = Fleet::new();
    fleet.limit("10/1s");
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let costing = |cost| api.acquire(AcquireRequest { cost, ..ask("token", 50.0) });
    let cheap = async || loop {
        costing(1).await.unwrap();
    };

    let eight = tokio::select! {
        biased;
        _ = join_all([(); 5].map(|()| cheap())) => unreachable!(),
        permit = costing(8) => permit.unwrap(),
    };
    assert!(turn(&costing(1).await.unwrap()) >= turn(&eight) + 8);

    let never = costing(11).await.unwrap_err();
    assert_eq!((never.code(), faulty_field(&never).as_str()), (Code::InvalidArgument, "cost"));
}

#[tokio::test]
async fn a_wait_that_cannot_end_in_time_is_refused_at_once_with_an_estimate() {
    let mut fleet = Fleet::new();
    fleet.limit("1/10m");
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    api.acquire(ask("token", 0.0)).await.unwrap();

    // The call's own deadline is far below this wait, so a refusal that came late would not pass.
    let (cause, estimate) = refusal(&api.acquire(ask("token", 500.0)).await.unwrap_err());

    assert_eq!(cause, Cause::Budget);
    assert!((540.0..610.0).contains(&estimate), "{estimate}");
}

#[tokio::test]
async fn one_429_pauses_the_token_everywhere_and_a_late_shorter_wait_does_not_end_it() {
    let mut fleet = Fleet::new();
    fleet.limit("10/1s");
    let (one, two) = (fleet.coordinator().await, fleet.coordinator().await);
    let apis = [one.api(), two.api()];
    let early = apis[0].acquire(reporting("a")).await.unwrap();
    let late = apis[1].acquire(reporting("a")).await.unwrap();

    let told = Instant::now();
    apis[0].report(answered(&early, 429, &[("Retry-After", "5")])).await;
    apis[1].report(answered(&late, 429, &[("Retry-After", "1")])).await;

    let (cause, estimate) = refusal(&apis[1].acquire(ask("a", 0.0)).await.unwrap_err());
    assert!(cause == Cause::Throttled && estimate > 1.0, "{cause:?} {estimate}");
    assert_eq!(code(apis[1].acquire(ask("b", 0.0)).await), Code::Ok);
    let wait = async |caller: usize| {
        apis[caller % 2].acquire(ask("a", 50.0)).await.unwrap();
        told.elapsed().as_secs_f64()
    };
    let mut granted = join_all((0..5).map(wait)).await;
    granted.sort_by(f64::total_cmp);
    let paced = granted.iter().zip(0..).all(|(at, nth)| *at >= 4.99 + 0.09 * f64::from(nth));
    assert!(paced, "{granted:?}");
}

#[tokio::test]
async fn a_429_for_a_permit_that_was_never_granted_is_refused_and_pauses_nothing() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let permit = api.acquire(reporting("a")).await.unwrap();
    let (budget, digits) = permit.id.rsplit_once('#').unwrap();

    for made_up in [turn(&permit).to_string(), format!("1{}", &digits[1..])] {
        let permit = Permit { id: format!("{budget}#{made_up}"), ..permit.clone() };
        let report = answered(&permit, 429, &[("Retry-After", "600")]);
        assert_eq!(faulty_field(&api.permits().report(report).await.unwrap_err()), "permit_id");
    }
    assert_eq!(code(api.acquire(ask("a", 30.0)).await), Code::Ok);
}

#[tokio::test]
async fn load_spreads_to_new_coordinators_and_no_waiter_is_lost() {
    let mut fleet = Fleet::new();
    let mut all = [fleet.coordinator().await, fleet.coordinator().await, fleet.coordinator().await];
    all[1..].iter().for_each(|coordinator| coordinator.kill());
    let client = ritmo_client::Client::new(all.iter().map(|one| one.url())).unwrap();
    // The SDK keeps a budget on one coordinator, so it is budgets that spread.
    let call = async || {
        for token in (0..100).cycle() {
            client
                .acquire(&ritmo_client::Budget::token("zapster", format!("token {token}")))
                .await
                .unwrap()
                .written();
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };

    let scale_out = async {
        for coordinator in &mut all {
            if coordinator.status().is_some() {
                coordinator.restart().await;
            }
            let serves = async || coordinator.metric("ritmo_permits_total", "").await >= 20.0;
            eventually("the coordinator has its share", serves).await;
        }
    };
    tokio::select! {
        _ = join_all([(); 10].map(|()| call())) => unreachable!(),
        () = scale_out => {}
    }
}

#[tokio::test]
async fn stock_tools_can_ask_for_health_and_list_the_services() {
    let mut fleet = Fleet::new();
    let coordinator = fleet.coordinator().await;
    let channel = coordinator.api().channel;
    let health = async || {
        let answer = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await;
        answer.unwrap().into_inner().status()
    };
    eventually("it serves", async || health().await == ServingStatus::Serving).await;

    let message_request = Some(MessageRequest::ListServices(String::new()));
    let request = stream::iter([ServerReflectionRequest { message_request, ..Default::default() }]);
    let answers =
        ServerReflectionClient::new(channel.clone()).server_reflection_info(request).await;
    let answer = answers.unwrap().into_inner().message().await.unwrap().unwrap();
    let Some(MessageResponse::ListServicesResponse(list)) = answer.message_response else {
        panic!("{answer:?}");
    };
    for name in ["ritmo.v1.Permits", "ritmo.v1.Outbox", "ritmo.v1.Admin"] {
        assert!(list.service.iter().any(|service| service.name == name), "{list:?}");
    }

    fleet.redis.nodes[0].kill();
    eventually("it does not serve", async || health().await == ServingStatus::NotServing).await;
}
