//! `max_in_flight`.

use ritmo_core::provider::InFlight;

use super::*;

fn flying(most: u16) -> Rig {
    let in_flight = InFlight { most, longest: Duration::from_secs(60) };
    Rig::new(Plan { in_flight, ..bursting("100/1s", 100) })
}

#[tokio::test]
async fn the_next_request_starts_when_one_is_answered_at_any_coordinator() {
    let mut rig = flying(2);
    let (first, second) = (rig.take().await, rig.decide(1, rig.one()).await.unwrap());
    for (replica, answered, soon) in [(0, first, 1.0), (2, second, 60.0)] {
        let want = rig.one();
        rig.ask(0, 0, want);
        rig.pass(20_000.0).await;
        let (end, now) = (rig.answer::<&str>(200, &[]), rig.now);
        rig.report(replica, answered.id(), end, Some(0.0));
        assert!(rig.next().await.1.is_ok());
        assert!(rig.now - now < soon, "{}", rig.now - now);
    }
    assert_eq!(rig.refusal(1).await.0, Cause::Budget);
}

#[tokio::test]
async fn a_request_that_is_never_reported_is_in_flight_until_the_timeout() {
    let mut rig = flying(3);
    for id in 0..5 {
        let want = rig.one();
        rig.ask(id as usize % 3, id, want);
    }
    let mut times = Vec::new();
    for _ in 0..5 {
        rig.next().await.1.unwrap();
        times.push((rig.now / 1000.0).round());
    }
    assert_eq!(times, [0.0, 0.0, 0.0, 60.0, 60.0]);
}
