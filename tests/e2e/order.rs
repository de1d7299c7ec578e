//! Which job goes next, and when.

use std::time::{Duration, SystemTime};

use ritmo_proto::{Cause, JobState, Message, Priority};
use ritmo_sandbox::Delay;

use crate::harness::{ACCOUNT, Fleet, message, messages};

fn at(priority: Priority, message: Message) -> Message {
    Message { priority: priority.into(), ..message }
}

#[tokio::test]
async fn messages_to_one_person_go_in_order_and_one_at_a_time() {
    let latency = Duration::from_millis(30);
    let mut fleet = Fleet::new();
    fleet.sandbox.change(|settings| {
        settings.transit = Delay::between(Duration::ZERO, latency);
        settings.latency = Delay::fixed(latency);
    });
    let coordinators = [fleet.coordinator().await, fleet.coordinator().await];
    let _workers = [fleet.worker().await, fleet.worker().await, fleet.worker().await];

    for round in 0..4 {
        let text = |n| format!("seq={n} {}", if n == 57 { "#429" } else { "" });
        let batch = (round * 50..round * 50 + 50).map(|n| message(n % 10, text(n))).collect();
        coordinators[round % 2]
            .api()
            .try_enqueue(ACCOUNT, &round.to_string(), batch)
            .await
            .unwrap();
    }

    fleet.expect_once_each(200).await;
    assert_eq!(fleet.sandbox.score().out_of_order, 0);
    let mut deliveries = fleet.sandbox.deliveries();
    deliveries.sort_by(|one, other| one.to.cmp(&other.to));
    for pair in deliveries.windows(2).filter(|pair| pair[0].to == pair[1].to) {
        assert!(pair[1].at - pair[0].at >= latency.as_secs_f64(), "{pair:#?}");
    }
}

#[tokio::test]
async fn priorities_go_first_and_batches_take_turns_within_one() {
    let mut fleet = Fleet::new();
    fleet.set("worker.capacity", 1);
    let coordinator = fleet.coordinator().await;
    let api = coordinator.api();
    let named = |name: &str, priority, people: std::ops::Range<usize>| {
        people.map(|person| at(priority, message(person, name))).collect()
    };
    for first in (0..5000).step_by(1000) {
        let part = named("campaign", Priority::Bulk, first..first + 1000);
        api.try_enqueue(ACCOUNT, "campaign", part).await.unwrap();
    }
    api.try_enqueue(ACCOUNT, "small", named("small", Priority::Bulk, 6000..6003)).await.unwrap();
    api.enqueue(named("normal", Priority::Normal, 7000..7001)).await;
    api.enqueue(named("urgent", Priority::Urgent, 0..1)).await;
    api.await_status(ACCOUNT, "has no worker", |it| it.cause() == Cause::NoWorker).await;

    let _worker = fleet.worker().await;

    fleet.await_deliveries(10).await;
    let first = &fleet.delivered()[..10];
    assert_eq!(first[..2], ["urgent", "normal"], "{first:?}");
    assert_eq!(first.iter().filter(|text| *text == "small").count(), 3, "{first:?}");
}

#[tokio::test]
async fn a_job_waits_for_its_not_before_and_holds_nobody_back() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    let after = |seconds| Some((SystemTime::now() + Duration::from_secs(seconds)).into());
    let not_before = after(2);

    let tomorrow =
        api.enqueue_one(Message { not_before: after(86_400), ..message(1, "tomorrow") }).await;
    let soon = api.enqueue_one(Message { not_before, ..message(1, "soon") }).await;
    api.enqueue_one(message(1, "now")).await;

    let started = api.await_state(&soon, JobState::Sent).await.attempts[0].started_at;
    let millis = |time: Option<prost_types::Timestamp>| {
        time.map(|time| time.seconds * 1000 + i64::from(time.nanos) / 1_000_000)
    };
    assert!(millis(started) >= millis(not_before), "{started:?} {not_before:?}");
    fleet.expect_once_each(2).await;
    assert_eq!(api.job(&tomorrow).await.state(), JobState::Queued);
    api.await_status(ACCOUNT, "waits for its schedule", |it| it.cause() == Cause::Scheduled).await;
}

#[tokio::test]
async fn a_late_login_code_expires_and_is_never_sent() {
    let mut fleet = Fleet::new();
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    let expiring = |seconds, text| Message {
        expires_at: Some((SystemTime::now() + Duration::from_secs(seconds)).into()),
        ..message(1, text)
    };
    api.pause().await;
    let ids = api.enqueue(vec![expiring(1, "late"), expiring(600, "in time")]).await;

    api.await_state(&ids[0], JobState::Expired).await;
    api.resume().await;

    api.await_state(&ids[1], JobState::Sent).await;
    assert_eq!(fleet.delivered(), ["in time"]);
}

#[tokio::test]
async fn a_bulk_gap_spaces_bulk_messages_across_workers() {
    let mut fleet = Fleet::new();
    fleet.set("accounts.shop.bulk_gap", "500ms..700ms");
    let coordinators = [fleet.coordinator().await, fleet.coordinator().await];
    let _workers = [fleet.worker().await, fleet.worker().await];
    let api = coordinators[0].api();

    let ids =
        api.enqueue(messages(0..4).into_iter().map(|it| at(Priority::Bulk, it)).collect()).await;

    api.drained(ACCOUNT).await;
    // A job is claimed ahead of its turn, so its send lies between its claim and its result.
    let mut sends = Vec::new();
    for id in ids {
        let attempt = api.job(&id).await.attempts.pop().unwrap();
        let times = [attempt.started_at, attempt.ended_at];
        sends.push(times.map(|at| SystemTime::try_from(at.unwrap()).unwrap()));
    }
    sends.sort();
    let gaps: Vec<_> =
        sends.windows(2).map(|two| two[1][1].duration_since(two[0][0]).unwrap()).collect();
    assert!(gaps.iter().all(|gap| gap.as_millis() >= 499), "{gaps:?}");
}

#[tokio::test]
async fn a_bulk_gap_does_not_slow_other_messages() {
    let mut fleet = Fleet::new();
    fleet.set("accounts.shop.bulk_gap", "10m..20m");
    let (coordinator, _worker) = fleet.pair().await;
    let api = coordinator.api();
    api.enqueue(messages(0..3).into_iter().map(|it| at(Priority::Bulk, it)).collect()).await;
    fleet.await_deliveries(1).await;

    api.enqueue(vec![at(Priority::Urgent, message(1, "urgent")), message(1, "normal")]).await;

    fleet.await_deliveries(3).await;
    assert_eq!(fleet.delivered(), ["hello 0", "urgent", "normal"]);
}
