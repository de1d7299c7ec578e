//! A Redis that is far, slow, moving, wiped or wrong.

use ritmo_law::End;
use ritmo_store::{
    StoreError,
    ledger::{HeldSlots, LedgerSeed},
};
use ritmo_testkit::block_until;

use super::{super::simulation::server::START, *};

#[tokio::test]
async fn a_clock_that_steps_back_neither_refills_nor_stalls() {
    let mut rig = Rig::new(plan("3/1s"));
    let mut times = rig.send(3).await;
    rig.skew = -5000.0;
    times.extend(rig.send(6).await);
    assert_eq!(most_within(&times, 1000.0), 3);
    assert!(times[8] < 3100.0, "{times:?}");
}

#[tokio::test]
async fn a_wipe_gives_no_burst() {
    for (limit, burst, requests, window) in
        [("3/1s", 1, 3, 1000.0), ("100/1m", 1, 100, 60_000.0), ("10/1s", 10, 10, 1000.0)]
    {
        let mut rig = Rig::new(bursting(limit, burst));
        let mut times = rig.send(requests).await;
        rig.server.query::<()>(&["FLUSHALL"]).unwrap();
        times.extend(rig.send(2 * requests).await);
        assert_eq!(most_within(&times, window), requests, "{limit}");
        assert!(rig.now < 3.3 * window, "{limit}: {}", rig.now);
    }
}

#[tokio::test]
async fn grants_that_a_replaced_primary_made_count_on_the_new_one() {
    // The new primary may have granted fewer or more than the old one by the time that it hears.
    for granted_meanwhile in [0, 2, 4] {
        let mut rig = Rig::new(bursting("10/8s", 10));
        let replica = rig.server.add_replica(&[]);
        let mut times = rig.send(2).await;
        let ledger = |server: &Redis| server.query::<Vec<u8>>(&["GET", KEY]).unwrap();
        block_until("the replica has the ledger", || ledger(&replica) == ledger(&rig.server));
        replica.promote();
        for _ in 0..3 {
            rig.decide(1, rig.one()).await.unwrap();
            times.push(rig.now);
        }

        rig.store = store(&replica);
        times.extend(rig.send(granted_meanwhile).await);
        let now = rig.instant();
        rig.replicas[1].budgets.recheck(now);
        rig.pass(1.0).await;
        times.extend(rig.send(15).await);
        assert_eq!(most_within(&times, 8000.0), 10, "after {granted_meanwhile}: {times:?}");
        assert!(rig.now < 17_000.0, "{times:?}");
    }
}

#[tokio::test]
async fn a_broken_ledger_fails_no_other_in_its_call() {
    let mut rig = Rig::new(plan("3/1s"));
    rig.server.query::<()>(&["SET", KEY, "junk"]).unwrap();
    for (id, name) in [(0, "before"), (1, "budget"), (2, "after")] {
        let want = rig.want(&BudgetId::named("test", name).unwrap());
        rig.ask(0, id, want);
    }
    assert!(matches!(rig.next().await, (0, Ok(_))));
    assert!(matches!(rig.next().await, (1, Err(Fault::Store(StoreError::Script(_))))));
    assert!(matches!(rig.next().await, (2, Ok(_))));
    assert_eq!(rig.calls_made, 1);
}

#[tokio::test]
async fn waiters_wait_while_their_slot_moves_and_fail_when_redis_is_away() {
    let mut rig = Rig::new(plan("3/1s"));
    rig.trouble = Some(StoreError::Moving);
    let want = rig.one();
    rig.ask(0, 1, want);
    rig.pass(2000.0).await;
    assert!(rig.calls_made < 50);
    rig.trouble = None;
    let permit = rig.next().await.1.unwrap();
    assert!(rig.now < 2060.0);

    rig.trouble = Some(StoreError::Unavailable("gone".into()));
    assert!(matches!(rig.decide(0, rig.one()).await, Err(Fault::Store(_))));
    rig.tell(&permit, 429, &[("retry-after", "9")]).await;
    rig.pass(3000.0).await;
    rig.trouble = None;
    rig.pass(250.0).await;
    assert_near(rig.refusal(1).await.1, 5750.0);
}

#[tokio::test]
async fn permits_granted_ahead_come_at_their_times_and_a_429_recalls_them() {
    let mut rig = Rig::new(plan("100/1s"));
    rig.redis = (20.0, 0.0);
    for id in 0..60 {
        let want = rig.one();
        rig.ask(0, id, want);
    }
    let mut permits = Vec::new();
    for id in 0..30 {
        let (got, permit) = rig.next().await;
        permits.push((rig.now, permit.unwrap()));
        assert_eq!(got, id);
    }
    let times: Vec<_> = permits[10..].iter().map(|(time, _)| *time).collect();
    assert!(times.windows(2).all(|two| (7.5..11.5).contains(&(two[1] - two[0]))), "{times:?}");

    rig.tell(&permits[29].1, 429, &[("retry-after", "2")]).await;
    rig.pass(1990.0).await;
    assert_eq!(rig.next().await.0, 30);
}

#[tokio::test]
async fn a_redis_that_takes_a_second_slows_permits_but_they_arrive_fresh() {
    let mut rig = Rig::new(plan("3/1s"));
    rig.redis = (500.0, 0.0);
    let mut fresh = 0;
    for _ in 0..10 {
        let permit = rig.decide(0, Want { will_report: false, ..rig.one() }).await.unwrap();
        fresh += u32::from(rig.instant() < permit.stale_at);
    }
    assert_eq!(fresh, 9, "only the first, before the distance is known, may be stale");
}

#[tokio::test]
async fn a_crowd_of_budgets_is_served_in_turn_in_calls_of_bounded_size() {
    const BUDGETS: u64 = 6000;
    let mut rig = Rig::new(plan("3/1s"));
    rig.redis = (10.0, 0.0);
    for id in 0..BUDGETS {
        let want = rig.want(&BudgetId::named("test", &id.to_string()).unwrap());
        rig.ask(0, id, want);
    }
    for id in 0..BUDGETS {
        let (got, permit) = rig.next().await;
        assert!(got == id && rig.instant() < permit.unwrap().stale_at);
    }
    assert_eq!(rig.calls_made, BUDGETS.div_ceil(256));
    assert!(rig.now < 100.0, "calls must overlap: {}", rig.now);
}

#[tokio::test]
async fn a_seeded_ledger_keeps_its_slots_its_pause_and_its_limits() {
    let mut rig = Rig::new(plan("3/1s"));
    let limit = "2/1m".parse().unwrap();
    let slots = vec![(START + 30_000.0, 1), (START + 40_000.0, 1)];
    let limits = vec![HeldSlots { limit, slots }];
    let seed = LedgerSeed {
        limits,
        learned: vec![limit],
        learned_at: START,
        throttled_until: START + 5000.0,
    };
    rig.store.seed_ledger(&rig.budget, &seed).await.unwrap();
    rig.store
        .seed_ledger(&rig.budget, &LedgerSeed { throttled_until: 2.0 * START, ..seed })
        .await
        .unwrap();

    assert_near(rig.status().await.throttled_seconds * 1000.0, 5000.0);
    let permit = rig.take().await;
    assert_near(rig.now, 30_000.0);
    rig.report(0, permit.id(), End::NoAnswer, None);
    assert_eq!(rig.status().await.limits[0].requests, 2);
}

#[tokio::test]
async fn permits_go_on_where_functions_are_flushed_forbidden_or_too_big() {
    for (trouble, as_function) in [
        (&["FUNCTION", "FLUSH"][..], true),
        (&["ACL", "SETUSER", "default", "-fcall"], false),
        (&["ACL", "SETUSER", "default", "-function|load"], false),
        (&["CONFIG", "SET", "maxmemory", "1"], false),
    ] {
        let mut rig = Rig::new(plan("3/1s"));
        let mut times = rig.send(2).await;
        for command in [&["FUNCTION", "FLUSH"], trouble, &["CONFIG", "RESETSTAT"]] {
            rig.server.query::<()>(command).unwrap();
        }
        times.extend(rig.send(6).await);
        assert_eq!(most_within(&times, 1000.0), 3);
        let by_hash = rig.server.says(&["INFO", "commandstats"], "cmdstat_evalsha:");
        assert_eq!(by_hash, !as_function, "{trouble:?}");
    }
}
