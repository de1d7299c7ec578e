//! Workers that disagree on an account, or cannot read its token, and a registry that is out of reach.

use std::{fs, time::Duration};

use ritmo_proto::Cause;
use ritmo_testkit::{RedisSet, Topology};
use tonic::Code;

use crate::harness::{ACCOUNT, Fleet, Server, ask, code, eventually, message, messages};

#[tokio::test]
async fn a_worker_that_disagrees_serves_its_other_accounts_and_takes_over_when_the_first_stops() {
    let mut fleet = Fleet::new();
    let (coordinator, first) = fleet.pair().await;
    let api = coordinator.api();
    api.await_status(ACCOUNT, "is served", |it| it.workers == 1).await;
    fleet.account("other", "other-token").set("accounts.shop.instance", "new-phone");
    let _later = fleet.worker().await;
    let names_it = |line: &str| line.contains("workers disagree") && line.contains(ACCOUNT);
    eventually("the log names the account", async || coordinator.log().lines().any(names_it)).await;

    api.enqueue(messages(0..20)).await;
    api.try_enqueue("other", "", vec![message(0, "other")]).await.unwrap();
    fleet.expect_once_each(21).await;
    let through =
        |phone| fleet.sandbox.deliveries().iter().filter(|it| it.instance == phone).count();
    assert_eq!(["shop-phone", "other-phone"].map(through), [20, 1]);
    assert_eq!(api.try_status(ACCOUNT).await.unwrap().workers, 1);

    first.stop().await;
    api.enqueue(messages(20..25)).await;
    fleet.expect_once_each(26).await;
    assert_eq!(through("new-phone"), 5);
}

#[tokio::test]
async fn a_missing_token_stops_only_its_own_account_until_it_is_there() {
    let mut fleet = Fleet::new();
    fleet.account("late", "late-token").account("unset", "unused");
    fleet.unset("accounts.unset.token_file").set("accounts.unset.token_env", "NO_SUCH_TOKEN");
    fs::remove_file(fleet.dir().join("late.token")).unwrap();
    let coordinator = fleet.coordinator().await;
    let worker = Server::start(&fleet, "worker").await;
    let api = coordinator.api();
    let said = fleet.run(&["check"]).await.failure();
    assert!(said.contains("accounts.late.token_file") && said.contains("NO_SUCH_TOKEN"), "{said}");
    assert!(worker.log().contains("NO_SUCH_TOKEN"));

    api.try_enqueue("late", "", vec![message(0, "late")]).await.unwrap();
    api.enqueue_one(message(0, "shop")).await;
    fleet.await_deliveries(1).await;
    api.await_status("late", "has no worker", |it| it.cause() == Cause::NoWorker).await;
    fleet.write("late.token", "late-token");
    fleet.await_deliveries(2).await;

    fs::remove_file(fleet.dir().join("shop.token")).unwrap();
    api.await_status("late", "is served", |it| it.workers == 1).await;
    eventually("the worker misses the file", async || {
        let (shop, late) = (api.try_status(ACCOUNT).await, api.try_status("late").await);
        (shop.unwrap().workers, late.unwrap().workers) == (0, 1)
    })
    .await;
    api.enqueue_one(message(1, "never")).await;
    api.try_enqueue("late", "", vec![message(1, "later")]).await.unwrap();
    fleet.await_deliveries(3).await;
    fleet.expect_silence(Duration::from_millis(500)).await;
    assert_eq!(fleet.delivered(), ["shop", "late", "later"]);
}

#[tokio::test]
async fn known_accounts_and_their_orders_go_on_while_the_registry_moves_or_is_away() {
    let mut fleet = Fleet::on(RedisSet::start(Topology::Cluster));
    let registry = "ritmo:{registry}:records";
    let home = fleet.redis.owner_of(registry).address();
    let is_apart = |tag: String| fleet.redis.owner_of(&format!("{{{tag}}}")).address() != home;
    let apart = |name: &String| is_apart(name.clone()) && is_apart(format!("zapster:n:{name}"));
    let names: Vec<_> = (0..).map(|n| format!("n{n}")).filter(apart).take(2).collect();
    let (busy, paused) = (&names[0], &names[1]);
    for name in &names {
        fleet.account(name, name).set(&format!("accounts.{name}.budget"), name);
    }
    let (coordinator, mut worker) = fleet.pair().await;
    let api = coordinator.api();
    api.await_status(paused, "is served", |it| it.workers == 1).await;
    fleet.run(&["pause", paused]).await.success();
    api.try_enqueue(paused, "", vec![message(0, "paused")]).await.unwrap();

    let mut expect_sending = async |text: &str| {
        fleet.write(&format!("{busy}.token"), text);
        worker.restart().await;
        api.enqueue_when_available(busy, vec![message(0, text)]).await;
        let delivered = async || fleet.delivered().contains(&text.to_owned());
        eventually("the message is delivered", delivered).await;
        assert_eq!(code(api.acquire(ask(paused, 0.0)).await), Code::ResourceExhausted);
    };
    let moving = fleet.redis.start_move(registry);
    assert!(moving.carry(1));
    expect_sending("moving").await;
    fleet.redis.owner_of(registry).kill();
    expect_sending("away").await;
    assert_eq!(fleet.delivered(), ["moving", "away"]);
}
