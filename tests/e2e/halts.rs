//! A revoked token or a disconnected phone must not burn through a campaign.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use ritmo_proto::{AccountStatus, Cause, JobState, Outcome};

use crate::harness::{
    ACCOUNT, Api, Fleet, Scripted, Server, TOKEN, eventually, message, messages, outcomes, reply,
};

/// One send at a time makes the number of requests before a halt exact.
fn fleet() -> Fleet {
    let mut fleet = Fleet::new();
    fleet.set("worker.capacity", 1);
    fleet
}

async fn halted(api: &Api, account: &str) -> AccountStatus {
    let halted = |it: &AccountStatus| it.cause() == Cause::Halted;
    api.await_status(account, "is halted", halted).await
}

fn count(fleet: &Fleet, method: &str) -> usize {
    fleet.sandbox.arrivals().iter().filter(|arrival| arrival.method == method).count()
}

/// Expects one refused send, then only probes until `mend`, then the whole campaign.
async fn expect_a_halt_until(mut fleet: Fleet, reason: &str, mend: impl FnOnce(&Fleet)) {
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    let ids = api.enqueue(messages(0..20)).await;

    let status = halted(&api, ACCOUNT).await;
    assert!(status.halt_reason.contains(reason), "{status:?}");
    eventually("it has probed twice", async || count(&fleet, "GET") >= 2).await;
    assert_eq!(count(&fleet, "POST"), 1);
    let refused = api.job(&ids[0]).await;
    assert_eq!((refused.state(), refused.attempts_spent), (JobState::Queued, 0));
    assert_eq!(coordinator.metric("ritmo_halted", ACCOUNT).await, 1.0);

    mend(&fleet);
    fleet.expect_once_each(20).await;
    assert_eq!(fleet.delivered()[0], "hello 0");
    assert_eq!(api.drained(ACCOUNT).await.sent, 20);
    assert_eq!(api.try_status(ACCOUNT).await.unwrap().halt_reason, "");
}

#[tokio::test]
async fn a_revoked_token_halts_the_account_until_a_probe_finds_it_good() {
    let fleet = fleet();
    fleet.sandbox.revoke(TOKEN);
    expect_a_halt_until(fleet, "unauthorized", |fleet| fleet.sandbox.restore(TOKEN)).await;
}

#[tokio::test]
async fn a_new_token_in_the_file_ends_the_halt_with_no_restart() {
    let fleet = fleet();
    fleet.sandbox.revoke(TOKEN);
    let rotate = |fleet: &Fleet| drop(fleet.write("shop.token", "\u{feff}new-token\r\n"));
    expect_a_halt_until(fleet, "unauthorized", rotate).await;
}

#[tokio::test]
async fn a_disconnected_phone_halts_the_account_until_it_is_back() {
    let fleet = fleet();
    fleet.sandbox.disconnect("shop-phone");
    expect_a_halt_until(fleet, "not_connected", |it| it.sandbox.reconnect("shop-phone")).await;
}

#[tokio::test]
async fn a_401_halts_only_the_workers_that_hold_that_token() {
    let mut fleet = fleet();
    fleet.sandbox.revoke(TOKEN);
    let (coordinator, _stale) = fleet.pair().await;
    let api = coordinator.api();
    api.enqueue(messages(0..20)).await;
    halted(&api, ACCOUNT).await;

    let file = fleet.write("new.token", "new-token");
    let _new =
        Server::start(&fleet.with("accounts.shop.token_file", file.display()), "worker").await;

    fleet.expect_once_each(20).await;
    assert_eq!(count(&fleet, "POST"), 21);
}

#[tokio::test]
async fn a_rotation_under_load_strands_no_job() {
    let mut fleet = Fleet::new();
    fleet.limit("50/1s");
    let (coordinator, _worker) = fleet.pair().await;
    coordinator.api().enqueue(messages(0..100)).await;
    fleet.await_deliveries(10).await;

    fleet.write("shop.token", "new-token");
    fleet.sandbox.revoke(TOKEN);

    assert_eq!(coordinator.api().drained(ACCOUNT).await.sent, 100);
    fleet.expect_once_each(100).await;
    assert_eq!(fleet.sandbox.deliveries().last().unwrap().token, "new-token");
}

#[tokio::test]
async fn a_fault_of_the_account_halts_it_alone_and_spends_no_attempt() {
    let faults = [(403, "forbidden"), (404, "instance_not_found"), (409, "plan_limit_reached")];
    let provider = Scripted::start(move |sends| {
        let fault = faults.iter().find(|(_, code)| sends.last().unwrap().contains(code));
        fault.map_or(reply(200, ""), |(status, code)| {
            reply(*status, format!(r#"{{"code":"{code}"}}"#))
        })
    })
    .await;
    let mut fleet = fleet();
    fleet.set("providers.zapster.base_url", provider.url());
    for (status, _) in faults {
        fleet.account(&format!("a{status}"), TOKEN);
    }
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();

    for (status, code) in faults {
        let (account, message) = (format!("a{status}"), message(1, format!("answer with {code}")));
        let ids = api.try_enqueue(&account, "", vec![message]).await.unwrap();
        assert!(halted(&api, &account).await.halt_reason.contains(code));
        let job = api.await_state(&ids[0], JobState::Queued).await;
        assert_eq!(outcomes(&job)[0], Outcome::BadAccount);
        assert!(job.state() == JobState::Sending || job.attempts_spent == 0, "{job:?}");
    }
    api.enqueue(messages(0..3)).await;
    assert_eq!(api.drained(ACCOUNT).await.sent, 3);
}

#[tokio::test]
async fn five_failures_in_a_row_halt_the_account_and_each_probe_risks_one_job() {
    let broken = Arc::new(AtomicBool::new(true));
    let seen = broken.clone();
    let provider =
        Scripted::start(move |_| reply(if seen.load(Relaxed) { 500 } else { 200 }, "")).await;
    let mut fleet = fleet();
    fleet.set("providers.zapster.base_url", provider.url());
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    let start = std::time::Instant::now();
    api.enqueue(messages(0..100)).await;

    halted(&api, ACCOUNT).await;
    eventually("a trial send fails", async || provider.sends().len() > 5).await;
    broken.store(false, Relaxed);
    // Probes come after one second, and then ever more slowly.
    let most_trials = start.elapsed().as_secs() + 1;

    let counts = api.drained(ACCOUNT).await;
    assert!((6..=5 + most_trials).contains(&counts.unknown), "{counts:?}");
    assert_eq!((counts.sent + counts.unknown, provider.sends().len()), (100, 100));
}

#[tokio::test]
async fn bad_recipients_fail_without_halting_the_account() {
    let provider = Scripted::start(|_| reply(400, r#"{"code":"invalid_recipient"}"#)).await;
    let mut fleet = fleet();
    fleet.set("providers.zapster.base_url", provider.url());
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();

    let ids = api.enqueue(messages(0..30)).await;

    // Halted, it would need one probe for each job, and would not end within the wait.
    assert_eq!(api.drained(ACCOUNT).await.failed, 30);
    assert_eq!(api.try_status(ACCOUNT).await.unwrap().halt_reason, "");
    assert_eq!(outcomes(&api.job(&ids[29]).await), [Outcome::BadRecipient]);
}
