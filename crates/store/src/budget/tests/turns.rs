//! Who gets a slot when several coordinators want it.

use super::rig::{ONE, Rig, in_millis, millis, plan, rig};
use crate::{
    budget::Ask,
    test_clock::{now, set},
};

const URGENT: Ask = Ask { rank: 0, ..ONE };
const BULK: Ask = Ask { rank: 2, permits: 1000, backlog: 10_000, ..ONE };

/// Lets each coordinator come back when told, with waiters that never run out. Returns who got each permit.
async fn contend(rig: &Rig, asks: &[Ask], permits: usize) -> Vec<usize> {
    let rigs = std::iter::successors(Some(rig.clone()), |rig| Some(rig.rival()));
    let mut callers: Vec<_> = rigs.zip(asks).map(|(rig, ask)| (rig, *ask, now(), now())).collect();
    let mut winners = Vec::new();
    while winners.len() < permits {
        let index = (0..asks.len()).min_by(|a, b| callers[*a].2.total_cmp(&callers[*b].2)).unwrap();
        let (rig, ask, come_back, since) = &mut callers[index];
        set(*come_back);
        let ask = Ask {
            backlog: ask.backlog.max(2 * ask.cost),
            ages: [millis(now() - *since), millis(0.0)],
            ..*ask
        };
        let stepped = rig.step(&[], &[Ask { will_report: false, ..ask }]).await;
        if stepped.grants[0].permits > 0 {
            *since = now();
            winners.push(index);
        }
        *come_back += in_millis(stepped.forecast.unwrap().come_back) + 0.01;
    }
    winners
}

#[tokio::test]
async fn an_urgent_waiter_elsewhere_gets_the_next_permit() {
    let (_redis, bulk) = rig(plan("3/1s"));
    let urgent = bulk.rival();
    bulk.wait(BULK).await;
    let turn = urgent.step(&[], &[URGENT]).await.forecast.unwrap().come_back;
    set(in_millis(turn) + 0.01);
    let refused = bulk.step(&[], &[BULK]).await;
    assert_eq!(
        (refused.grants[0].permits, refused.forecast.unwrap().elsewhere),
        (0, [1.0, 0.0, 0.0])
    );
    assert_eq!(urgent.step(&[], &[URGENT]).await.grants[0].permits, 1);
}

#[tokio::test]
async fn a_dead_coordinator_delays_the_others_only_briefly() {
    let (_redis, bulk) = rig(plan("3/1s"));
    bulk.wait(BULK).await;
    bulk.rival().step(&[], &[Ask { backlog: 500, ..URGENT }]).await;
    bulk.wait(BULK).await;
    assert!(now() < 317.0 + 110.0, "{}", now());
}

#[tokio::test]
async fn equals_take_turns() {
    let (_redis, rig) = rig(plan("3/1s"));
    let winners = contend(&rig, &[ONE; 3], 31).await;
    assert!(
        winners[1..]
            .windows(3)
            .all(|three| three.iter().sum::<usize>() == 3 && three[0] != three[1]),
        "{winners:?}"
    );
}

#[tokio::test]
async fn bulk_keeps_a_share_behind_normal_and_behind_urgent() {
    for better in [ONE, URGENT] {
        let (_redis, rig) = rig(plan("3/1s"));
        let bulk = contend(&rig, &[better, BULK], 100).await.iter().sum::<usize>();
        assert!((8..=11).contains(&bulk), "{bulk}");
    }
}

#[tokio::test]
async fn a_dear_request_is_served_among_cheap_ones_and_one_too_dear_never_fits() {
    let (_redis, rig) = rig(plan("10/1s"));
    let winners = contend(&rig, &[ONE, Ask { cost: 8, ..ONE }], 6).await;
    assert!(winners.contains(&1) && winners[2..].contains(&0), "{winners:?}");
    set(now() + 60_000.0);
    let stepped = rig.step(&[], &[Ask { cost: 11, ..ONE }]).await;
    assert_eq!((stepped.grants[0].permits, stepped.most), (0, 10));
}
