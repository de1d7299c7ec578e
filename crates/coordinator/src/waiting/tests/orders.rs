//! An operator's pause and cap.

use ritmo_proto::LimitSource;

use super::*;

fn orders(version: u64, paused: bool, cap: &[&str]) -> Orders {
    Orders { version, paused, cap: cap.iter().map(|limit| limit.parse().unwrap()).collect() }
}

#[tokio::test]
async fn an_order_binds_a_coordinator_that_has_not_heard_of_it() {
    let mut rig = Rig::new(plan("3/1s"));
    rig.replicas[0].orders = orders(1, false, &["2/1s"]);
    rig.send(2).await;

    assert!(rig.describe(&rig.budget, &orders(2, true, &["1/1s"])).await.paused);
    assert_eq!(rig.refusal(0).await.0, Cause::Paused);
    rig.describe(&rig.budget, &orders(3, false, &["1/1s"])).await;
    assert_eq!(most_within(&rig.send(4).await, 1000.0), 1);

    let status = rig.describe(&rig.budget, &orders(4, false, &[])).await;
    assert_eq!(status.limits[0].source(), LimitSource::BuiltIn);
    assert_eq!(most_within(&rig.send(6).await, 1000.0), 3);
}

#[tokio::test]
async fn orders_outlast_the_ledger() {
    let mut rig = Rig::new(plan("3/1s"));
    rig.replicas[0].orders = orders(1, true, &["1/1s"]);
    assert_eq!(rig.refusal(0).await.0, Cause::Paused);
    rig.server.query::<()>(&["FLUSHALL"]).unwrap();
    assert_eq!(rig.refusal(0).await.0, Cause::Paused);
    rig.replicas[0].orders = orders(2, false, &["1/1s"]);
    assert_eq!(most_within(&rig.send(3).await, 1000.0), 1);
}

#[tokio::test]
async fn no_order_gives_a_free_refill() {
    let mut rig = Rig::new(bursting("10/1m", 10));
    rig.send(10).await;
    let caps: [(bool, &[&str]); 6] = [
        (true, &[]),
        (false, &[]),
        (false, &["5/1m"]),
        (false, &["12/2m"]),
        (false, &[]),
        (false, &["10/1m"]),
    ];
    for ((paused, cap), version) in caps.into_iter().zip(1..) {
        let status = rig.describe(&rig.budget, &orders(version, paused, cap)).await;
        assert!(status.limits.iter().all(|limit| limit.used == 10), "{cap:?}");
        rig.refusal(0).await;
    }
}

#[tokio::test]
async fn a_cap_on_a_shorter_window_does_not_speed_sending_up() {
    let mut rig = Rig::new(plan("100/1m"));
    rig.replicas[0].orders = orders(1, false, &["5/1s"]);
    assert_eq!(most_within(&rig.send(10).await, 1000.0), 2);
}

#[tokio::test]
async fn a_pause_sends_away_those_who_give_up_on_one_and_keeps_the_rest() {
    let mut rig = Rig::new(plan("1/1s"));
    rig.send(1).await;
    let (staying, leaving) = (rig.one(), Want { gives_up_on_pause: true, ..rig.one() });
    rig.ask(0, 1, staying);
    rig.ask(0, 2, leaving);
    rig.pass(100.0).await;
    rig.replicas[0].orders = orders(1, true, &[]);
    assert!(matches!(rig.next().await, (2, Err(Fault::Wait { cause: Cause::Paused, .. }))));
    rig.pass(5000.0).await;

    rig.describe(&rig.budget, &orders(2, false, &[])).await;
    let resumed = rig.now;
    assert!(matches!(rig.next().await, (1, Ok(Granted { cause: Cause::Paused, .. }))));
    assert!(rig.now - resumed < 300.0);
}
