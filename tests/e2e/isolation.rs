//! One account's trouble must not delay another's messages, and `status` must name it.

use std::time::Duration;

use ritmo_proto::{AccountStatus, Cause, JobState, Message, StatusRequest};
use ritmo_testkit::{RedisSet, Topology};

use crate::harness::{ACCOUNT, Api, Fleet, eventually, message, messages};

/// Messages that the sandbox takes ten minutes to answer.
fn hanging(fleet: &Fleet, count: usize) -> Vec<Message> {
    fleet.sandbox.change(|settings| settings.slow = Duration::from_secs(600));
    (0..count).map(|person| message(person, format!("#slow {person}"))).collect()
}

async fn await_cause(api: &Api, account: &str, cause: Cause) -> AccountStatus {
    api.await_status(account, &cause.word(), |status| status.cause() == cause).await
}

async fn all_statuses(api: &Api) -> Vec<AccountStatus> {
    api.admin().status(StatusRequest::default()).await.unwrap().into_inner().accounts
}

#[tokio::test]
async fn a_provider_that_hangs_gets_only_a_few_sends() {
    let mut fleet = Fleet::new();
    fleet.limit("10/1s");
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    api.enqueue(hanging(&fleet, 100)).await;

    await_cause(&api, ACCOUNT, Cause::Unanswered).await;
    assert!((3..=10).contains(&fleet.sandbox.score().arrivals));
    assert!(fleet.run(&["status"]).await.success().contains("has yet to answer"));
}

#[tokio::test]
async fn accounts_that_hang_leave_room_at_a_small_worker_for_one_that_is_well() {
    let mut fleet = Fleet::new();
    fleet.set("worker.capacity", 24);
    let sick = ["a", "b", "c"];
    sick.iter().for_each(|name| _ = fleet.account(name, &format!("{name}-token")));
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    for name in sick {
        api.try_enqueue(name, "", hanging(&fleet, 100)).await.unwrap();
    }
    await_cause(&api, sick[0], Cause::WorkersFull).await;

    // The hung sends time out only after this has given up.
    api.enqueue(messages(0..20)).await;
    assert_eq!(api.drained(ACCOUNT).await.sent, 20);
}

#[tokio::test]
async fn a_damaged_outbox_stops_neither_the_others_nor_status_nor_their_gauges() {
    let mut fleet = Fleet::new();
    fleet.limit("20/1s").account("damaged", "other-token");
    let (coordinator, worker) = fleet.pair().await;
    let api = coordinator.api();
    api.try_enqueue("damaged", "", messages(100..200)).await.unwrap();
    fleet.await_deliveries(3).await;
    fleet.redis.nodes[0].query::<()>(&["SET", "ritmo:outbox:{damaged}", "junk"]).unwrap();

    api.enqueue(messages(0..20)).await;
    assert_eq!(api.drained(ACCOUNT).await.sent, 20);
    let [damaged, well] = &all_statuses(&api).await[..] else { panic!("an account is missing") };
    assert_eq!((damaged.cause(), damaged.counts, well.problems.len()), (Cause::Redis, None, 0));
    assert!(damaged.problems[0].contains("refused a script"), "{damaged:?}");
    assert_eq!(coordinator.metric("ritmo_jobs", r#"state="sent""#).await, 20.0);
    assert!(!worker.log().contains("stream lost"));
}

#[tokio::test]
async fn a_dead_shard_stops_only_the_accounts_that_need_it() {
    let mut fleet = Fleet::on(RedisSet::start(Topology::Cluster));
    let names = Vec::from_iter((0..12).map(|n| format!("a{n}")));
    names.iter().for_each(|name| _ = fleet.account(name, &format!("{name}-token")));
    let (coordinator, worker) = fleet.pair().await;
    let api = coordinator.api();
    api.await_status(&names[11], "has a worker", |status| status.workers == 1).await;

    // Whichever shard dies, the registry's among them.
    for (round, dead) in fleet.redis.nodes.iter().enumerate() {
        dead.kill();
        let (well, stopped): (Vec<_>, Vec<_>) =
            all_statuses(&api).await.into_iter().partition(|status| status.counts.is_some());
        assert!(!well.is_empty() && stopped.iter().all(|status| status.cause() == Cause::Redis));
        for AccountStatus { account, .. } in well {
            let text = format!("{account} in round {round}");
            let ids = api.try_enqueue(&account, "", vec![message(1, text)]).await.unwrap();
            api.await_state(&ids[0], JobState::Sent).await;
        }
        dead.restart();
        let is_well =
            |status: &AccountStatus| status.counts.is_some() && status.problems.is_empty();
        eventually("the shard is back", async || all_statuses(&api).await.iter().all(is_well))
            .await;
    }
    assert!(!worker.log().contains("stream lost"));
}
