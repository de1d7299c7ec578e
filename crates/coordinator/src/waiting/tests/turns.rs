//! Who gets a slot when several want it, at one coordinator or at several.

use super::*;

/// Keeps two waiters of each rank and cost at a coordinator of their own. Returns who got each permit.
async fn contend(rig: &mut Rig, contenders: &[(usize, u32)], permits: usize) -> Vec<usize> {
    let ask = |rig: &mut Rig, index: usize| {
        let (rank, cost) = contenders[index];
        let want = Want { rank, cost, will_report: false, ..rig.one() };
        rig.ask(index, index as u64, want);
    };
    (0..2 * contenders.len()).for_each(|waiter| ask(rig, waiter % contenders.len()));
    let mut winners = Vec::new();
    while winners.len() < permits {
        let (index, decision) = rig.next().await;
        decision.unwrap();
        ask(rig, index as usize);
        winners.push(index as usize);
    }
    winners
}

#[tokio::test]
async fn waiters_go_by_priority_and_then_by_age_wherever_they_wait() {
    let mut rig = Rig::new(plan("10/1s"));
    rig.send(1).await;
    for (id, replica, rank) in [(4, 0, 2), (2, 1, 1), (3, 0, 1), (5, 2, 2), (1, 2, 0)] {
        let want = Want { rank, ..rig.one() };
        rig.ask(replica, id, want);
        rig.pass(5.0).await;
    }
    for id in 1..=5 {
        assert_eq!(rig.next().await.0, id);
    }
    assert_near(rig.now, 5.0 * 95.0);
}

#[tokio::test]
async fn a_dead_coordinator_delays_the_others_only_briefly() {
    let mut rig = Rig::new(plan("3/1s"));
    rig.take().await;
    for id in 1..500 {
        let want = Want { rank: 0, ..rig.one() };
        rig.ask(1, id, want);
    }
    rig.pass(1.0).await;
    rig.replicas[1].is_frozen = true;
    rig.take().await;
    assert!((317.0..317.0 + 210.0).contains(&rig.now), "{}", rig.now);
}

#[tokio::test]
async fn equals_share_evenly() {
    let winners = contend(&mut Rig::new(plan("3/1s")), &[(1, 1); 3], 60).await;
    for index in 0..3 {
        let won = winners.iter().filter(|winner| **winner == index).count();
        assert!((19..=21).contains(&won), "{winners:?}");
    }
}

#[tokio::test]
async fn bulk_keeps_a_share_behind_normal_and_behind_urgent() {
    for better in [0, 1] {
        let winners = contend(&mut Rig::new(plan("3/1s")), &[(better, 1), (2, 1)], 100).await;
        assert!((8..=11).contains(&winners.iter().sum::<usize>()), "{winners:?}");
    }
}

#[tokio::test]
async fn a_dear_request_is_served_among_cheap_ones_and_one_too_dear_never_fits() {
    let mut rig = Rig::new(plan("10/1s"));
    let too_dear = rig.decide(0, Want { cost: 11, ..rig.one() }).await;
    assert!(matches!(too_dear, Err(Fault::Invalid(_))), "{too_dear:?}");
    let winners = contend(&mut rig, &[(1, 1), (1, 8)], 8).await;
    assert!(winners.contains(&1) && winners[3..].contains(&0), "{winners:?}");
}

#[tokio::test]
async fn a_cancelled_waiter_and_a_permit_given_back_cost_the_next_nothing() {
    let mut rig = Rig::new(plan("1/10s"));
    let first = rig.take().await;
    let (cancelled, last) = (rig.one(), rig.one());
    let ticket = rig.ask(0, 1, cancelled).unwrap();
    rig.ask(0, 2, last);
    rig.pass(50.0).await;
    let now = rig.instant();
    rig.replicas[0].budgets.cancel(&ticket, now);
    rig.replicas[0].budgets.give_back(&first, now);
    assert!(matches!(rig.next().await, (2, Ok(_))));
    assert_near(rig.now, 50.0);
    assert_eq!(rig.replicas[0].budgets.waiters(), 0);
}

#[tokio::test]
async fn a_wait_that_cannot_end_in_time_is_refused_at_once_with_an_estimate() {
    let mut rig = Rig::new(plan("1/1s"));
    rig.send(1).await;
    for id in 1..=4 {
        let want = Want { max_wait: Some(Duration::from_millis(3500)), ..rig.one() };
        rig.ask(0, id, want);
    }
    let (4, Err(Fault::Wait { estimate, .. })) = rig.next().await else { panic!() };
    assert!(rig.now < 5.0 && (3800..4000).contains(&estimate.as_millis()), "{estimate:?}");
}

#[tokio::test]
async fn a_waiter_whom_the_estimate_kept_is_refused_by_its_deadline() {
    let mut rig = Rig::new(plan("1/1s"));
    rig.take().await;
    let waited = rig.decide(0, Want { max_wait: Some(Duration::from_secs(3)), ..rig.one() }).await;
    assert!(matches!(waited, Err(Fault::Wait { cause: Cause::Budget, .. })), "{waited:?}");
    assert_near(rig.now, 3000.0);
}
