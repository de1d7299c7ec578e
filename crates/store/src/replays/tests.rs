//! The real Lua on a real Redis, with an injected clock.

use ritmo_proto::{
    ReplayFinding::{self, *},
    ReplayVerb::*,
};
use ritmo_testkit::Redis;

use super::*;
use crate::test_clock;

struct Record {
    store: Store,
    redis: Redis,
    content: Vec<u8>,
    age_seconds: f64,
}

impl Record {
    fn new(content: &[u8]) -> Self {
        let redis = Redis::with(&[]);
        test_clock::set(0.0);
        Self { store: test_clock::store(&redis), redis, content: content.into(), age_seconds: 0.0 }
    }

    async fn step(&self, verb: ReplayVerb, holder: u64, answer: &str) -> (ReplayFinding, String) {
        let step = ReplayStep {
            verb: verb.into(),
            token: vec![1; 8],
            name: vec![2; 16],
            content: self.content.clone(),
            holder,
            age_seconds: self.age_seconds,
            answer: answer.into(),
        };
        let result = self.store.step_replays(&[step]).await.remove(0);
        assert_eq!(result.fault, "");
        (result.finding(), String::from_utf8(result.answer).unwrap())
    }

    async fn finds(&self, verb: ReplayVerb, holder: u64) -> ReplayFinding {
        self.step(verb, holder, "").await.0
    }

    fn keys(&self) -> Vec<String> {
        self.redis.query(&["KEYS", "ritmo:replay:*"]).unwrap()
    }
}

#[tokio::test]
async fn a_missed_answer_goes_to_one_retry_and_then_nothing_is_left() {
    let record = Record::new(b"");
    assert_eq!([record.finds(Claim, 1).await, record.finds(Claim, 1).await], [New, New]);
    assert_eq!(record.finds(Claim, 2).await, UnderWay);
    record.step(KeepForOne, 1, "sealed").await;
    assert_eq!(record.step(Look, 2, "").await, (Taken, "sealed".into()));
    assert_eq!(record.finds(Look, 3).await, UnderWay);
    record.finds(Release, 2).await;
    assert_eq!(record.step(Claim, 3, "").await, (Taken, "sealed".into()));
    record.finds(Forget, 3).await;
    assert_eq!(record.keys(), [""; 0]);
}

#[tokio::test]
async fn a_send_whose_holder_falls_silent_is_in_doubt_until_it_expires() {
    let (record, lease) = (Record::new(b""), bounds::REPLAY_LEASE.as_millis() as f64);
    record.finds(Claim, 1).await;
    test_clock::set(lease - 1.0);
    record.finds(Renew, 1).await;
    test_clock::set(2.0 * lease - 2.0);
    assert_eq!(record.finds(Look, 2).await, UnderWay);
    for (holder, now) in [(2, 2.0 * lease), (3, LIFE_MS as f64)] {
        test_clock::set(now);
        assert_eq!(record.step(Claim, holder, "").await, (Retry, String::new()));
    }
    test_clock::set(lease + LIFE_MS as f64);
    assert_eq!(record.finds(Look, 4).await, New);
}

#[tokio::test]
async fn a_request_is_no_retry_of_a_send_that_began_after_it_came() {
    let mut record = Record::new(b"");
    record.age_seconds = 1.0;
    for holder in 0..2 * SENDS {
        assert_eq!(record.finds(Claim, holder).await, New);
        record.step(KeepForAll, holder, "sealed").await;
    }
    assert_eq!(record.keys().len() as u64, 1 + SENDS);
}

#[tokio::test]
async fn a_key_keeps_its_answer_for_a_day_and_refuses_other_content() {
    let mut record = Record::new(b"first");
    record.age_seconds = 1.0;
    record.finds(Claim, 1).await;
    assert_eq!(record.finds(Claim, 2).await, UnderWay);
    let first = std::mem::replace(&mut record.content, b"second".into());
    assert_eq!(record.finds(Claim, 3).await, UnderWay);
    record.content = first;
    record.step(KeepForAll, 1, "sealed").await;
    test_clock::set(KEY_LIFE_MS as f64 - 1.0);
    assert_eq!(record.step(Claim, 2, "").await, (Retry, "sealed".into()));
    record.content = b"second".into();
    assert_eq!(record.finds(Claim, 3).await, KeyReused);

    test_clock::set(KEY_LIFE_MS as f64);
    assert_eq!(record.finds(Look, 3).await, New);
    let room = record.keys().into_iter().find(|key| key.ends_with(":room")).unwrap();
    let rest = (ROOM_BYTES - RECORD_BYTES - "sealed".len() as u64).to_string();
    assert_eq!(record.redis.query::<u64>(&["INCRBY", &room, &rest]).unwrap(), ROOM_BYTES);
    assert_eq!(record.finds(Claim, 3).await, NoRoom);
}
