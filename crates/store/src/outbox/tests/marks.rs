//! A Redis that has gone back in time.

use super::*;

impl Shop {
    fn durable() -> Self {
        Self::on(Redis::with(&["--appendonly", "yes", "--appendfsync", "always"]))
    }

    /// Does `work`, and then puts every key of the outbox back as it was.
    async fn undo<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> T) -> T {
        let keys = |redis: &Redis| redis.query::<Vec<String>>(&["KEYS", "ritmo:outbox:*"]).unwrap();
        for key in keys(&self.redis) {
            self.redis.query::<()>(&["COPY", &key, &format!("saved:{key}"), "REPLACE"]).unwrap();
        }
        let saved = keys(&self.redis);
        let result = work(self).await;
        keys(&self.redis).iter().for_each(|key| self.redis.query(&["DEL", key]).unwrap());
        for key in saved {
            self.redis.query::<()>(&["RENAME", &format!("saved:{key}"), &key]).unwrap();
        }
        result
    }
}

#[tokio::test]
async fn whatever_write_is_undone_the_jobs_are_held_until_a_person_says_go_on() {
    for lost in ["enqueue", "claim", "result", "cancel"] {
        let mut shop = Shop::durable();
        let ids = shop.enqueue("", &numbered(0..3)).await;
        let first = shop.claim().await.unwrap();
        shop.undo(async |shop| match lost {
            "enqueue" => _ = shop.enqueue("", &numbered(3..4)).await,
            "claim" => _ = shop.claim().await,
            "result" => shop.settle(&first, Outcome::Sent).await,
            _ => _ = shop.edit(Edit::Cancel, Pick::default(), &ids[2..]).await,
        })
        .await;
        assert!(shop.claim().await.is_none() && shop.look().await.held, "{lost}");

        assert_eq!(shop.outbox.go_on().await, Ok(true));
        // The worker may have sent the first and forgotten it, so that must not be queued again.
        let sessions = vec![Session { worker: "worker".into(), number: 1 << 20 }];
        let step = Dispatch { sessions, ..Dispatch::default() };
        assert!(shop.step(step).await.open[0].is_empty());
        let claimed = shop.claim_as(Claim { session: 1 << 20, ..up_to(9) }).await;
        assert_eq!(Vec::from_iter(claimed.iter().map(text)), ["1", "2"], "{lost}");
    }
}

#[tokio::test]
async fn a_workers_mark_holds_the_jobs_though_new_ones_came_before_it() {
    let mut shop = Shop::durable();
    shop.enqueue("", &numbered(0..2)).await;
    shop.undo(async |shop| shop.send(Outcome::Sent).await).await;
    let remembered = shop.outbox.mark();

    shop.outbox = test_clock::store(&shop.redis).outbox("shop");
    for person in 2..9 {
        shop.enqueue("", &numbered(person..person + 1)).await;
    }
    assert!(!shop.look().await.held);
    shop.outbox.remember(remembered);
    assert!(shop.claim().await.is_none());
}

#[tokio::test]
async fn the_id_of_a_job_that_was_lost_is_not_given_again() {
    let mut shop = Shop::durable();
    shop.enqueue("", &numbered(0..1)).await;
    let lost = shop.undo(async |shop| shop.enqueue("", &numbered(1..2)).await).await;
    assert!(number(&shop.enqueue("", &numbered(2..3)).await[0]) > number(&lost[0]));
}
