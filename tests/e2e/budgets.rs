//! One token is one budget however it is used, and an operator's orders bind all of it.

use std::time::Duration;

use ritmo_proto::{
    AccountStatus, AcquireRequest, Budget, Cause, JobState, LimitSource, budget::Owner,
};
use tonic::Code;

use crate::harness::{
    ACCOUNT, Fleet, Server, TOKEN, ask, code, eventually, message, messages, send_through,
};

const A_WHILE: Duration = Duration::from_millis(1200);

/// A fleet whose budgets allow three requests at once, and then none for longer than a test runs.
fn fleet_of_three_requests() -> Fleet {
    let mut fleet = Fleet::new();
    fleet.limit("3/10m").set("providers.zapster.burst", 3);
    // Without headers, only Ritmo's own count can join the three ways.
    fleet.sandbox.change(|settings| settings.headers = false);
    fleet
}

/// Spends one request through each of the account, the proxy and Acquire, and expects all three
/// to find the budget empty.
async fn expect_one_budget(
    fleet: &Fleet,
    coordinator: &Server,
    (token, headers): (&str, &[(&str, &str)]),
    request: AcquireRequest,
) {
    let (api, proxy) = (coordinator.api(), fleet.proxy().await);
    api.await_state(&api.enqueue_one(message(1, "job")).await, JobState::Sent).await;
    assert_eq!(send_through(&proxy, token, "proxied", headers).await.status(), 200);
    assert_eq!(code(api.acquire(request.clone()).await), Code::Ok);

    assert_eq!(code(api.acquire(request).await), Code::ResourceExhausted);
    assert_eq!(send_through(&proxy, token, "one too many", headers).await.status(), 429);
    api.enqueue_one(message(2, "held back")).await;
    api.await_status(ACCOUNT, "waits for its budget", |it| it.cause() == Cause::Budget).await;
    fleet.expect_silence(A_WHILE).await;
    assert_eq!(fleet.delivered(), ["job", "proxied"]);
    assert_eq!(code(api.acquire(ask("unrelated", 0.0)).await), Code::Ok);
}

#[tokio::test]
async fn a_token_is_one_budget_through_an_account_the_proxy_and_acquire() {
    let mut fleet = fleet_of_three_requests();
    let (coordinator, _worker) = fleet.pair().await;
    expect_one_budget(&fleet, &coordinator, (TOKEN, &[]), ask(TOKEN, 5.0)).await;
}

#[tokio::test]
async fn a_budget_name_joins_other_tokens_to_the_accounts() {
    let mut fleet = fleet_of_three_requests();
    fleet.set("accounts.shop.budget", "company");
    let (coordinator, _worker) = fleet.pair().await;
    let budget = Budget {
        provider: "zapster".into(),
        owner: Some(Owner::Name("company".into())),
        ..Budget::default()
    };
    let by_name = AcquireRequest { budget: Some(budget), ..ask("", 5.0) };
    let proxied = ("other-token", &[("Ritmo-Budget", "company")][..]);
    expect_one_budget(&fleet, &coordinator, proxied, by_name).await;
}

#[tokio::test]
async fn the_token_of_an_account_with_a_budget_name_needs_no_name_elsewhere() {
    let mut fleet = fleet_of_three_requests();
    fleet.set("accounts.shop.budget", "company");
    let (coordinator, _worker) = fleet.pair().await;
    expect_one_budget(&fleet, &coordinator, (TOKEN, &[]), ask(TOKEN, 5.0)).await;
}

#[tokio::test]
async fn a_budget_name_does_not_take_an_accounts_token_out_of_its_budget() {
    let mut fleet = fleet_of_three_requests();
    let (coordinator, _worker) = fleet.pair().await;
    let budget = Some(ritmo_client::Budget::shared("zapster", "elsewhere", TOKEN).to_proto());
    let proxied = (TOKEN, &[("Ritmo-Budget", "elsewhere")][..]);
    expect_one_budget(&fleet, &coordinator, proxied, AcquireRequest { budget, ..ask("", 5.0) })
        .await;
}

#[tokio::test]
async fn a_pause_follows_an_account_to_a_new_budget_and_does_not_wait_in_the_old_one() {
    let mut fleet = Fleet::new();
    let (coordinator, first) = fleet.pair().await;
    let api = coordinator.api();
    let move_to = async |worker: Server, name: &str| {
        worker.stop().await;
        let worker = Server::start(&fleet.with("accounts.shop.budget", name), "worker").await;
        let moved = |it: &AccountStatus| {
            it.workers == 1 && it.budget.as_ref().unwrap().id.contains(":n:") != name.is_empty()
        };
        (worker, api.await_status(ACCOUNT, "has moved", moved).await.budget.unwrap().paused)
    };
    api.pause().await;
    let (second, paused) = move_to(first, "company").await;
    assert!(paused);
    assert_eq!(code(api.acquire(ask(TOKEN, 0.0)).await), Code::ResourceExhausted);

    api.resume().await;
    let (_third, paused) = move_to(second, "").await;
    assert!(!paused);
    api.enqueue(messages(0..3)).await;
    fleet.expect_once_each(3).await;
}

#[tokio::test]
async fn a_rotated_token_keeps_the_budget_of_the_old_one() {
    let mut fleet = fleet_of_three_requests();
    let (coordinator, mut worker) = fleet.pair().await;
    fleet.write("shop.token", "new-token");
    worker.restart().await;
    expect_one_budget(&fleet, &coordinator, ("new-token", &[]), ask(TOKEN, 5.0)).await;
}

#[tokio::test]
async fn a_pause_binds_every_coordinator_and_survives_their_restart_and_that_of_redis() {
    let mut fleet = Fleet::new();
    let mut all = [fleet.coordinator().await, fleet.coordinator().await];
    let worker = fleet.worker().await;

    all[0].api().pause().await;
    assert_eq!(code(all[1].api().acquire(ask(TOKEN, 0.0)).await), Code::ResourceExhausted);
    all[1].api().enqueue(messages(0..5)).await;
    fleet.redis.nodes[0].restart();
    for coordinator in &mut all {
        coordinator.restart().await;
    }
    worker.await_ready(true).await;

    let api = all[1].api();
    api.await_status(ACCOUNT, "is paused", |it| it.cause() == Cause::Paused).await;
    fleet.expect_silence(A_WHILE).await;
    assert_eq!(fleet.sandbox.score().arrivals, 0);
    api.resume().await;
    fleet.expect_once_each(5).await;
}

#[tokio::test]
async fn an_operators_cap_survives_restarts_and_no_order_gives_a_free_refill() {
    let mut fleet = fleet_of_three_requests();
    let (mut coordinator, _worker) = fleet.pair().await;
    let try_one =
        async |coordinator: &Server| code(coordinator.api().acquire(ask(TOKEN, 0.0)).await);
    for _ in 0..2 {
        assert_eq!(try_one(&coordinator).await, Code::Ok);
    }

    coordinator.api().set_limit(&["2/10m"]).await;
    assert_eq!(try_one(&coordinator).await, Code::ResourceExhausted);
    fleet.redis.nodes[0].restart();
    coordinator.restart().await;
    let api = coordinator.api();
    api.pause().await;
    api.resume().await;
    assert_eq!(try_one(&coordinator).await, Code::ResourceExhausted);
    let limit = api.try_status(ACCOUNT).await.unwrap().budget.unwrap().limits.remove(0);
    assert_eq!((limit.requests, limit.used, limit.source()), (2, 2, LimitSource::Operator));

    api.set_limit(&[]).await;
    eventually("the third slot is granted", async || try_one(&coordinator).await == Code::Ok).await;
    assert_eq!(try_one(&coordinator).await, Code::ResourceExhausted);
}
