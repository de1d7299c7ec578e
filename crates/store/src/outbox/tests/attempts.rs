//! What results, leases and halts do.

use Outcome::*;

use super::*;
use crate::outbox::{Change, Pick};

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
        (Unknown, JobState::Unknown, 1, false),
    ] {
        let mut shop = Shop::new();
        let ids = shop.enqueue("", &[message("1", "text")]).await;
        let claimed = shop.claim().await;
        // A repeat changes nothing.
        shop.settle(claimed.as_ref(), outcome).await;
        shop.settle(claimed.as_ref(), outcome).await;
        let (job, view) =
            (shop.job(&ids[0]).await, shop.outbox.look(CLAIM.retention).await.unwrap());
        assert_eq!(
            (job.state(), job.attempts_spent, !view.halts.is_empty()),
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
        let frozen = shop.claim().await;
        wait(76.0);
        assert_eq!(shop.state(&ids[0]).await, JobState::Unknown);
        shop.settle(frozen.as_ref(), late).await;
        assert_eq!(shop.state(&ids[0]).await, state);
    }
}

#[tokio::test]
async fn an_old_result_changes_only_its_attempt_unless_it_is_a_2xx() {
    for (late, state) in [(Returned, JobState::Sending), (Sent, JobState::Sent)] {
        let mut shop = Shop::new();
        let ids = shop.enqueue("", &[message("1", "text")]).await;
        let frozen = shop.claim().await;
        wait(76.0);
        shop.job(&ids[0]).await;
        let retry = Change::Retry { by: "ops", request_id: "1" };
        assert_eq!(shop.outbox.change(retry, Pick::default(), &[number(&ids[0])]).await, Ok(1));
        let second = shop.claim().await;
        shop.settle(frozen.as_ref(), late).await;
        let job = shop.job(&ids[0]).await;
        assert_eq!((job.state(), job.attempts[1].retried_by.as_str()), (state, "ops"));
        shop.settle(second.as_ref(), Unknown).await;
        assert_eq!(
            shop.outbox.change(retry, Pick::default(), &[number(&ids[0])]).await,
            Ok(0),
            "a replay"
        );
        assert_eq!(shop.drain().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_new_session_frees_what_the_worker_never_got_and_fences_the_old_one() {
    let mut shop = Shop::new();
    shop.enqueue("", &[message("1", "held"), message("2", "lost"), message("3", "of another")])
        .await;
    let held = shop.claim().await.unwrap();
    shop.claim().await;
    shop.claim_as(Claim { worker: "another", ..CLAIM }).await;
    shop.outbox.disown("worker", 2, &[held.attempt]).await.unwrap();
    assert_eq!(shop.claim().await, None);
    let jobs = shop.claim_as(Claim { session: 2, most: 9, ..CLAIM }).await.jobs;
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| &job.message.text)), ["lost"]);
}

#[tokio::test]
async fn failures_in_a_row_halt_until_a_probe_and_one_trial_go_well() {
    let mut shop = Shop::new();
    shop.enqueue("", &Vec::from_iter((0..20).map(|n| message(&n.to_string(), &n.to_string()))))
        .await;
    for outcome in [BadRecipient; 6].into_iter().chain([Unknown; 5]) {
        assert!(shop.send(outcome).await.is_some());
    }
    for (seconds, answer) in [(1.0, BadAccount), (2.0, Sent)] {
        wait(seconds - 0.1);
        assert_eq!((shop.claim_as(CLAIM).await.probe, shop.claim().await), (false, None));
        wait(0.1);
        assert!(shop.claim_as(CLAIM).await.probe);
        shop.settle(None, answer).await;
    }
    let trial = shop.claim_as(Claim { most: 9, ..CLAIM }).await.jobs;
    assert_eq!((trial.len(), shop.claim().await), (1, None));
    shop.settle(trial.first(), Sent).await;
    assert_eq!(shop.drain().await.len(), 8);
}

#[tokio::test]
async fn a_401_halts_only_its_token() {
    let mut shop = Shop::new();
    shop.enqueue("", &[message("1", "text")]).await;
    shop.send(BadToken).await;
    assert_eq!(shop.claim().await, None);
    assert_eq!(shop.claim_as(Claim { token_fingerprint: "new", ..CLAIM }).await.jobs.len(), 1);
}

#[tokio::test]
async fn a_message_that_alone_draws_403s_fails_and_the_rest_go_out() {
    let mut shop = Shop::new();
    let ids = shop
        .enqueue("", &Vec::from_iter((0..30).map(|n| message(&n.to_string(), &n.to_string()))))
        .await;
    for _ in 0..120 {
        wait(1.0);
        let claimed = shop.claim_as(CLAIM).await;
        let job = claimed.jobs.first();
        if claimed.probe || job.is_some() {
            shop.settle(
                job,
                if job.is_some_and(|job| job.job_id == ids[0]) { BadAccount } else { Sent },
            )
            .await;
        }
    }
    let tally = shop.outbox.tally("", SECOND).await.unwrap();
    assert_eq!(
        (tally.counts.sent, shop.state(&ids[0]).await, tally.view.halts),
        (29, JobState::Failed, vec![])
    );
}

#[tokio::test]
async fn an_account_that_refuses_everything_costs_no_job() {
    let mut shop = Shop::new();
    shop.enqueue("", &[message("1", "a"), message("2", "b"), message("3", "c")]).await;
    for _ in 0..100 {
        wait(10.0);
        let claimed = shop.claim_as(CLAIM).await;
        shop.settle(claimed.jobs.first(), if claimed.probe { Sent } else { BadAccount }).await;
    }
    assert_eq!(shop.outbox.tally("", SECOND).await.unwrap().counts.queued, 3);
}
