//! Two workers that disagree on an account.

use futures_util::future::join;
use ritmo_testkit::{Redis, eventually};

use super::{
    copies::{self, registry},
    *,
};
use crate::{
    registry::{Presence, Registry},
    test_clock,
};

/// `first` serves `shop`, and `later` gives it another instance and budget name.
struct Dispute {
    redis: Redis,
    registry: Registry,
    first: Option<Presence>,
    later: Presence,
}

fn original() -> Serving {
    serving("shop", "token", "")
}

fn different() -> Serving {
    Serving { instance: "other-phone".into(), ..serving("shop", "other-token", "company") }
}

fn serves(registry: &Registry, serving: &Serving) -> bool {
    registry.read().budget_for(&registration(serving)).is_some()
}

impl Dispute {
    async fn new() -> Self {
        let redis = Redis::start();
        let first = Some(copies::join(&registry(&redis), "first", 1, &[original()]).await);
        let registry = registry(&redis);
        let later = copies::join(&registry, "later", 1, &[different()]).await;
        Self { redis, registry, first, later }
    }

    async fn end_the_first_stream(&mut self) {
        self.first = None;
        let ended = async || self.registry.workers().await.unwrap().of("shop").tokens.is_empty();
        eventually("the stream has ended", ended).await;
    }

    /// Lets time pass with a renewal each second, and says whether the later worker has taken over.
    async fn taken_after(&mut self, seconds: u32) -> bool {
        for _ in 0..seconds {
            test_clock::set(test_clock::now() + 1000.0);
            if let Some(first) = &mut self.first {
                first.renew().await.unwrap();
            }
            self.later.renew().await.unwrap();
        }
        assert_ne!(serves(&self.registry, &original()), serves(&self.registry, &different()));
        serves(&self.registry, &different())
    }
}

#[tokio::test]
async fn the_later_worker_is_refused_that_account_alone_and_changes_nothing_of_it() {
    let redis = Redis::with(&[]);
    let registry = registry(&redis);
    let _first = copies::join(&registry, "first", 1, &[original()]).await;
    let stored = registry.read().account("shop").cloned();
    let other = serving("other", "another", "");
    for (session, (key, later)) in (1..).zip([
        ("provider", Serving { provider: "wappfy".into(), ..original() }),
        ("instance", Serving { instance: "other-phone".into(), ..serving("shop", "new", "") }),
        ("budget", serving("shop", "token", "company")),
    ]) {
        let _later =
            copies::join(&registry, "later", session, &[later.clone(), other.clone()]).await;
        assert!(!serves(&registry, &later) && serves(&registry, &other));
        assert_eq!(registry.read().account("shop"), stored.as_ref());
        assert_eq!(registry.read().resolve(token("new")), token("new"));
        let workers = registry.workers().await.unwrap().of("shop");
        assert_eq!((workers.tokens.len(), workers.refused.len()), (1, 1));
        assert!(workers.refused[0].contains("later") && workers.refused[0].contains(key));
    }
    let rotated = serving("shop", "new", "");
    let _later = copies::join(&registry, "later", 4, std::slice::from_ref(&rotated)).await;
    assert!(serves(&registry, &rotated) && serves(&registry, &original()));
}

#[tokio::test]
async fn it_takes_over_once_the_first_is_gone_but_not_while_that_moves() {
    let mut dispute = Dispute::new().await;
    assert!(!dispute.taken_after(30).await);
    dispute.end_the_first_stream().await;
    assert!(!dispute.taken_after(8).await);
    dispute.first = Some(copies::join(&registry(&dispute.redis), "first", 2, &[original()]).await);
    assert!(!dispute.taken_after(30).await);
    dispute.end_the_first_stream().await;
    assert!(dispute.taken_after(11).await);
    assert_eq!(dispute.registry.read().resolve(token("token")), named("company"));
}

#[tokio::test]
async fn a_worker_that_stops_frees_its_accounts_at_once() {
    let mut dispute = Dispute::new().await;
    dispute.first.as_mut().unwrap().leave();
    dispute.end_the_first_stream().await;
    assert!(dispute.taken_after(1).await);
}

#[tokio::test]
async fn after_an_outage_the_first_has_time_to_come_back() {
    let mut dispute = Dispute::new().await;
    // Its coordinator dies, and so does Redis, for an hour.
    std::mem::forget(dispute.first.take());
    dispute.redis.restart();
    test_clock::set(3_600_000.0);
    eventually("Redis is back", async || dispute.later.renew().await.is_ok()).await;
    assert!(!dispute.taken_after(8).await);
    assert!(dispute.taken_after(3).await);
}

#[tokio::test]
async fn of_two_that_come_at_the_same_moment_one_is_served() {
    let redis = Redis::with(&[]);
    let (here, there) = (registry(&redis), registry(&redis));
    for round in 0..20 {
        let [one, other] =
            [original(), different()].map(|it| [Serving { account: round.to_string(), ..it }]);
        if round % 2 == 0 {
            // The account is stored as `one` has it, by a worker that has left.
            copies::join(&here, &format!("gone-{round}"), 1, &one).await.leave();
            tokio::task::yield_now().await;
        }
        let names = [format!("one-{round}"), format!("other-{round}")];
        let _both = join(
            copies::join(&here, &names[0], 1, &one),
            copies::join(&there, &names[1], 1, &other),
        )
        .await;
        assert_ne!(serves(&here, &one[0]), serves(&there, &other[0]), "round {round}");
    }
}

#[tokio::test]
async fn a_worker_registers_again_after_a_wipe_and_one_without_a_token_is_only_named() {
    let redis = Redis::with(&[]);
    let registry = registry(&redis);
    let unread = Serving {
        token_fingerprint: String::new(),
        token_problem: "token_file: cannot be read".into(),
        ..serving("other", "", "")
    };
    let mut presence = copies::join(&registry, "worker", 1, &[original(), unread.clone()]).await;
    redis.query::<()>(&["FLUSHALL"]).unwrap();
    presence.renew().await.unwrap();

    let fresh = copies::registry(&redis);
    fresh.loaded().await.unwrap();
    assert!(serves(&fresh, &original()) && !serves(&fresh, &unread));
    let workers = fresh.workers().await.unwrap();
    assert_eq!(workers.of("shop").tokens, [original().token_fingerprint]);
    assert_eq!(
        workers.of("other").without_token,
        ["worker worker has no token: token_file: cannot be read"]
    );
    assert!(fresh.read().account("other").is_some());
}
