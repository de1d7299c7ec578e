//! What a barrier proves, and what it costs.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use ritmo_testkit::{Redis, RedisSet, Topology};

use super::*;

/// Also gives the primary, the replica's way to it, and the replica.
async fn replicated_over_a_link() -> (Link, Redis, ritmo_testkit::Link, Redis) {
    let primary = Redis::with(&[]);
    let (way, replica) = (ritmo_testkit::Link::to(primary.address()), Redis::with(&[]));
    replica.follow(way.address());
    let link = link(primary.url());
    await_service(&link, KEY).await;
    (link, primary, way, replica)
}

#[tokio::test]
async fn many_calls_share_few_waits_and_each_finds_its_write_on_the_replica() {
    let (link, primary, way, replica) = replicated_over_a_link().await;
    way.set_round_trip(Duration::from_millis(200));

    let counts = join_all((0..1000).map(async |caller| {
        let count = count_durably(&link, KEY).await.unwrap();
        (caller % 50 == 0).then(|| (count, replica.query::<u64>(&["GET", KEY]).unwrap()))
    }));

    for (written, copied) in counts.await.into_iter().flatten() {
        assert!(copied >= written, "{written} was confirmed while the replica had {copied}");
    }
    assert!(primary.calls_of("wait") < 100, "{} waits", primary.calls_of("wait"));
}

#[tokio::test]
async fn a_replica_that_is_seconds_behind_only_makes_writes_slower() {
    let (link, _primary, way, replica) = replicated_over_a_link().await;

    way.set_round_trip(Duration::from_secs(3));

    let count = count_durably(&link, KEY).await.unwrap();
    assert_eq!(replica.query::<u64>(&["GET", KEY]).unwrap(), count);
}

#[tokio::test]
async fn a_redis_that_is_busy_for_seconds_at_a_stretch_gets_its_work_done() {
    let redis = Redis::with(&[ALWAYS, &["--enable-debug-command", "yes"]].concat());
    let (link, slow) = (link(redis.url()), redis::cmd("DEBUG").arg("SLEEP").arg(0.1).take());
    await_service(&link, KEY).await;

    eventually("a whole burst is answered", async || {
        let Ok(primary) = link.primary(KEY).await else { return false };
        try_join_all((0..28).map(|_| primary.command::<()>(&slow))).await.is_ok()
    })
    .await;
}

/// The other server is healthy, so its replica would confirm a barrier at once.
#[tokio::test]
async fn another_server_behind_the_address_confirms_nothing_for_the_first() {
    let [first, other] = [(); 2].map(|()| Redis::with(&[]));
    let _replicas = [&first, &other].map(|primary| primary.add_replica(&[]));
    let front = ritmo_testkit::Link::to(first.address());
    let link = link(format!("redis://{}", front.address()));
    await_service(&link, KEY).await;
    let primary = link.primary(KEY).await.unwrap();
    count(&primary, KEY).await.unwrap();

    front.redirect(other.address());
    // This spares the connection that scripts use, since it has subscribed.
    first.query::<()>(&["CLIENT", "KILL", "TYPE", "normal"]).unwrap();

    let error = primary.confirm().await.unwrap_err().to_string();
    assert!(error.contains("another primary"), "{error}");
    await_service(&link, KEY).await;
    assert_eq!(other.query::<u64>(&["GET", KEY]).unwrap(), 1);
}

/// This test has one thread, so the link sees nothing of what happens between two awaits.
#[tokio::test]
async fn a_primary_that_was_a_replica_meanwhile_confirms_nothing_from_before() {
    let set = RedisSet::start(Topology::OneAddress);
    let link = link(set.url());
    await_service(&link, KEY).await;
    let primary = link.primary(KEY).await.unwrap();

    set.fail_over(0);
    let lost = count(&primary, KEY).await.unwrap();
    for _ in 0..2 {
        set.reunite();
        set.await_health();
        if set.nodes[1].is_primary() {
            set.fail_over(0);
        }
    }

    assert!(set.nodes[0].query::<u64>(&["GET", KEY]).unwrap() < lost);
    assert!(primary.confirm().await.is_err());
    await_service(&link, KEY).await;
}

#[tokio::test]
async fn a_script_error_fails_its_own_call_alone() {
    let redis = Redis::start();
    let link = link(redis.url());
    let primary = link.primary(KEY).await.unwrap();

    let broken = primary.run::<u64>(&COUNT, &[KEY], |command| _ = command.arg("fail"));
    let (broken, other) = tokio::join!(broken, count(&primary, KEY));

    assert!(matches!(broken, Err(StoreError::Script(_))), "{broken:?}");
    assert_eq!((other, count(&primary, KEY).await), (Ok(1), Ok(2)));
}
