//! What results and leases do.

use Outcome::*;

use super::*;

#[tokio::test]
async fn each_outcome_gives_its_state_and_spends_an_attempt_or_not() {
    for (outcome, state, spent, halts) in [
        (Sent, JobState::Sent, 1, false),
        (Throttled, JobState::Queued, 0, false),
        (Returned, JobState::Queued, 0, false),
        (Unreachable, JobState::Queued, 1, false),
        (BadToken, JobState::Queued, 0, true),
        (BadAccount, JobState::Queued, 0, true),
        (BadRecipient, JobState::Failed, 1, false),
        (Rejected, JobState::Failed, 1, false),
        (Refused, JobState::Queued, 0, false),
        (Unknown, JobState::Unknown, 1, false),
    ] {
        let mut shop = Shop::new();
        let ids = shop.enqueue("", &[message("1", "text")]).await;
        let claimed = shop.claim().await.unwrap();
        // A repeat changes nothing.
        shop.settle(&claimed, outcome).await;
        shop.settle(&claimed, outcome).await;
        let job = shop.job(&ids[0]).await;
        assert_eq!(
            (job.state(), job.attempts_spent, shop.halt().await.is_some()),
            (state, spent, halts),
            "{outcome:?}"
        );
        assert_eq!(Vec::from_iter(job.attempts.iter().map(|attempt| attempt.outcome())), [outcome]);
    }
}

#[tokio::test]
async fn a_result_after_the_lease_still_counts_until_a_person_has_retried() {
    for (late, state) in
        [(Sent, JobState::Sent), (Returned, JobState::Queued), (Rejected, JobState::Failed)]
    {
        let mut shop = Shop::new();
        let ids = shop.enqueue("", &[message("1", "text")]).await;
        let frozen = shop.claim().await.unwrap();
        wait(76.0);
        assert_eq!(shop.state(&ids[0]).await, JobState::Unknown);
        shop.settle(&frozen, late).await;
        assert_eq!(shop.state(&ids[0]).await, state);
    }
}

#[tokio::test]
async fn an_old_result_changes_only_its_attempt_unless_it_is_a_2xx() {
    for (late, state) in [(Returned, JobState::Sending), (Sent, JobState::Sent)] {
        let mut shop = Shop::new();
        let ids = shop.enqueue("", &[message("1", "text")]).await;
        let frozen = shop.claim().await.unwrap();
        wait(76.0);
        shop.job(&ids[0]).await;
        let retry = Edit::Retry { by: "ops", request_id: "1", expires: None };
        assert_eq!(shop.edit(retry, Pick::default(), &ids).await, 1);
        let second = shop.claim().await.unwrap();
        shop.settle(&frozen, late).await;
        let job = shop.job(&ids[0]).await;
        assert_eq!((job.state(), job.attempts[1].retried_by.as_str()), (state, "ops"));
        shop.settle(&second, Unknown).await;
        assert_eq!(shop.edit(retry, Pick::default(), &ids).await, 0, "a replay");
        assert_eq!(shop.drain().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_new_session_lists_what_the_old_one_left_open_and_fences_it() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..4)).await;
    let (ended, open) = (shop.claim().await.unwrap(), shop.claim().await.unwrap());
    shop.settle(&ended, Sent).await;
    shop.claim_as(Claim { worker: "another".into(), ..one() }).await;
    let sessions = vec![Session { worker: "worker".into(), number: 2 }];
    let listed = shop.step(Dispatch { sessions, ..Dispatch::default() }).await.open.remove(0);
    assert_eq!(Vec::from_iter(listed.iter().map(|it| &it.attempt)), [&open.attempt]);
    assert!(shop.claim().await.is_none());

    shop.store(listed.into_iter().map(|open| Settlement::lost(open, "token")).collect()).await;
    let jobs = shop.claim_as(Claim { session: 2, ..up_to(9) }).await;
    assert_eq!(Vec::from_iter(jobs.iter().map(text)), ["1", "3"]);
}

#[tokio::test]
async fn a_claim_that_is_given_back_leaves_no_attempt_and_keeps_who_retried() {
    let mut shop = Shop::new();
    let ids = shop.enqueue("", &[message("1", "text")]).await;
    shop.send(Rejected).await;
    shop.edit(Edit::Retry { by: "ops", request_id: "1", expires: None }, Pick::default(), &ids)
        .await;
    let claimed = shop.claim().await.unwrap();
    shop.store(vec![Settlement::recalled(claimed, "token")]).await;
    let job = shop.job(&ids[0]).await;
    assert_eq!((job.state(), job.attempts.len(), job.attempts_spent), (JobState::Queued, 1, 1));
    shop.send(Sent).await;
    assert_eq!(shop.job(&ids[0]).await.attempts[1].retried_by, "ops");
}

#[tokio::test]
async fn a_claim_whose_reply_was_lost_is_undone_whether_it_came_before_or_comes_after() {
    let mut shop = Shop::new();
    shop.enqueue("", &numbered(0..3)).await;
    let (kept, _lost) = (shop.claim().await.unwrap(), shop.claim().await);
    let drop = |id: &str| Dropped { id: id.into(), worker: "worker".into(), token: "token".into() };
    let dropped = vec![drop("claim2"), drop("claim3")];
    shop.step(Dispatch { dropped, ..Dispatch::default() }).await;
    assert!(shop.claim().await.is_none());
    assert_eq!(shop.drain().await, ["1", "2"]);
    assert_eq!(shop.state(&shop.outbox.job_id(&kept.job)).await, JobState::Sending);
}

#[tokio::test]
async fn a_job_keeps_its_latest_twenty_attempts() {
    let mut shop = Shop::new();
    let ids = shop.enqueue("", &[message("1", "text")]).await;
    for _ in 0..25 {
        shop.send(Throttled).await;
    }
    shop.send(Sent).await;
    let attempts = shop.job(&ids[0]).await.attempts;
    assert_eq!((attempts.len(), attempts[19].outcome()), (20, Sent));
}
