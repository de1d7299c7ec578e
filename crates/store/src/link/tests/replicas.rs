//! Which replicas must confirm a write.

use std::{cell::Cell, time::Duration};

use ritmo_testkit::{Redis, background};
use tokio::{
    io::{AsyncWriteExt, copy, sink},
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    super::record::{FAILOVER_TAKES, REMEMBER},
    *,
};

/// Takes the stream of writes as a backup tool does, and claims to have all of it.
async fn start_backup(redis: &Redis) -> AbortOnDropHandle<()> {
    let address = redis.address();
    let backup = background().spawn(async move {
        let (mut stream, mut answers) = TcpStream::connect(address).await.unwrap().into_split();
        answers.write_all(b"PSYNC ? -1\r\n").await.unwrap();
        let confirm = async {
            while answers.write_all(b"REPLCONF ACK 999999999\r\n").await.is_ok() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        let _ = tokio::join!(confirm, async { copy(&mut stream, &mut sink()).await });
    });
    let is_online = async || redis.says(&["INFO"], "port=0,state=online,offset=999999999");
    eventually("the backup is online", is_online).await;
    AbortOnDropHandle::new(backup)
}

async fn await_record(redis: &Redis, replicas: &str) {
    let is_stored = async || redis.says(&["HGET", "ritmo:primary:{0}", "replicas"], replicas);
    eventually("the replicas are remembered", is_stored).await;
}

#[tokio::test]
async fn a_lost_replica_is_missed_after_any_restart_until_a_person_says_otherwise() {
    let redis = Redis::start();
    let replica = redis.add_replica(&[]);
    let first = link(redis.url());
    await_service(&first, KEY).await;
    await_record(&redis, "1").await;

    replica.kill();
    await_refusal(&first, "redis.replicas = 0").await;
    drop(first);
    redis.restart();

    let careless = RedisConfig { allow_job_loss: true, ..config(redis.url()) };
    await_refusal(&link(redis.url()), "redis.replicas = 0").await;
    await_refusal(&Link::new(&careless, None).unwrap(), "redis.replicas = 0").await;
    let alone = RedisConfig { replicas: Some(0), ..config(redis.url()) };
    await_service(&Link::new(&alone, None).unwrap(), KEY).await;
    await_service(&link(redis.url()), KEY).await;
}

#[tokio::test]
async fn one_replica_of_two_that_takes_over_stops_the_old_primary() {
    let old = Redis::start();
    let [promoted, other] = [(); 2].map(|()| old.add_replica(&[]));
    let front = ritmo_testkit::Link::to(old.address());
    let link = link(format!("redis://{}", front.address()));
    await_service(&link, KEY).await;
    await_record(&promoted, "2").await;

    promoted.promote();
    assert!(count_durably(&link, KEY).await.is_err());
    await_refusal(&link, "only 1 of its 2").await;

    front.redirect(promoted.address());
    other.follow(promoted.address());
    await_service(&link, KEY).await;
    await_record(&promoted, "1").await;
}

#[tokio::test]
async fn a_backup_is_not_remembered_as_a_replica() {
    let redis = Redis::start();
    let backup = start_backup(&redis).await;
    let link = link(redis.url());
    await_service(&link, KEY).await;

    drop(backup);
    eventually("the backup is gone", async || redis.says(&["INFO"], "connected_slaves:0")).await;

    await_service(&link, KEY).await;
    assert_eq!(redis.calls_of("wait"), 0);
}

#[tokio::test]
async fn a_backup_cannot_confirm_in_place_of_a_replica() {
    let redis = Redis::start();
    let (replica, _backup) = (redis.add_replica(&[]), start_backup(&redis).await);
    let link = link(redis.url());
    await_service(&link, KEY).await;

    replica.freeze();

    let write = timeout(Duration::from_secs(1), count_durably(&link, KEY)).await;
    assert!(!matches!(write, Ok(Ok(_))));
    replica.thaw();
    await_service(&link, KEY).await;
}

#[tokio::test]
async fn a_missing_replica_counts_until_a_failover_would_have_shown_and_the_last_for_good() {
    thread_local!(static NOW: Cell<f64> = const { Cell::new(1.0) });
    let redis = Redis::start();
    let link = Link::new(&config(redis.url()), Some(|| NOW.get())).unwrap();
    let primary = link.primary(KEY).await.unwrap();
    let span = FAILOVER_TAKES.as_millis() as f64;

    for (later, present, (id, predecessor), expected) in [
        (0.0, 3, ("a", ""), 3),
        (span, 2, ("a", ""), 3),
        (span - 1.0, 2, ("a", ""), 3),
        (1.0, 2, ("a", ""), 2),
        (1.0, 0, ("after a restart", ""), 2),
        (1.0, 0, ("b", "after a restart"), 1),
        (1.0, 0, ("b", "after a restart"), 1),
        (100.0 * span, 0, ("b", ""), 1),
    ] {
        NOW.set(NOW.get() + later);
        let fill = |command: &mut redis::Cmd| {
            command.arg(present).arg(0).arg(false).arg(id).arg(predecessor).arg(span).arg(&[""; 3]);
        };
        assert_eq!(primary.run(&REMEMBER, &[KEY], fill).await, Ok(expected), "at {}", NOW.get());
    }
}
