//! A fault that the kit only pretends to cause would make every test that uses it pass.

use std::time::Duration;

use ritmo_testkit::{Link, Redis, RedisSet, Topology, block_until};

#[test]
fn a_connection_that_lost_an_answer_stays_silent_and_a_new_one_works() {
    let redis = Redis::with(&[]);
    let link = Link::to(redis.address());
    let client = redis::Client::open(format!("redis://{}", link.address())).unwrap();
    let count =
        |connection: &mut redis::Connection| redis::cmd("INCR").arg("n").query::<u32>(connection);
    let mut old = client.get_connection().unwrap();
    old.set_read_timeout(Some(Duration::from_millis(500))).unwrap();

    link.swallow_answers();
    assert!(count(&mut old).unwrap_err().is_timeout());
    block_until("the command has run", || redis.says(&["GET", "n"], "1"));
    link.black_hole();
    assert!(count(&mut old).unwrap_err().is_timeout());
    link.heal();
    assert!(count(&mut old).unwrap_err().is_timeout());

    let mut new = client.get_connection().unwrap();
    assert_eq!(count(&mut new).unwrap(), 2);
    link.cut();
    assert!(count(&mut new).unwrap_err().is_connection_dropped());
}

#[test]
fn a_planned_failover_changes_the_primary() {
    for topology in [Topology::OneAddress, Topology::Sentinel, Topology::ReplicatedCluster] {
        let set = RedisSet::builder(topology).linked().start();
        set.fail_over(0);
        set.reunite();
        block_until("the primary is demoted", || set.nodes[0].says(&["INFO"], "role:slave"));
        set.await_health();
    }
}
