//! What callers of Status share, so that a hundred dashboards cost little more than one.
//!
//! It is all of the whole fleet, and is reached only through [`Caller::fleet`].

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use ritmo_proto::{StatusRequest, StatusResponse};
use tokio::{sync::OnceCell, time::Instant};

use super::ranking::{self, Ranking};
use crate::{access::Caller, fault::Fault};

/// The longest list that can be shared.
pub const MOST_LISTED: u32 = 100;
const ANSWER_LASTS: Duration = Duration::from_secs(2);
/// So few accounts are ranked afresh for every caller.
const FEW: usize = 1000;
/// How long a ranking lasts for each account in it, so that ranking takes as small a share of
/// Redis's time in any fleet.
const RANKING_LASTS: Duration = Duration::from_millis(1);
/// Up to this many times as old, a ranking is served while the next is being made.
const OVERDUE: u32 = 6;

type Answers = HashMap<StatusRequest, (Instant, Arc<OnceCell<StatusResponse>>)>;

#[derive(Default)]
pub struct Reused {
    answers: Mutex<Answers>,
    ranking: Mutex<Option<KeptRanking>>,
    /// Held by whoever is ranking the fleet.
    turn: Arc<tokio::sync::Mutex<()>>,
}

struct KeptRanking {
    ranking: Ranking,
    made: Instant,
    lasts: Duration,
}

impl Reused {
    /// Awaits `fresh` only if no equal request has been answered lately, or is being answered.
    pub async fn answer(
        &self,
        request: &StatusRequest,
        fresh: impl Future<Output = Result<StatusResponse, Fault>>,
    ) -> Result<StatusResponse, Fault> {
        let answer = {
            let mut answers = self.answers.lock();
            answers.retain(|_, (asked, _)| asked.elapsed() < ANSWER_LASTS);
            let new = || (Instant::now(), Arc::default());
            answers.entry(request.clone()).or_insert_with(new).1.clone()
        };
        answer.get_or_try_init(|| fresh).await.cloned()
    }

    /// The last ranking unless it is too old, and whether the next is due.
    fn kept(&self) -> Option<(Ranking, bool)> {
        let kept = self.ranking.lock();
        let KeptRanking { ranking, made, lasts } = kept.as_ref()?;
        (made.elapsed() < *lasts * OVERDUE).then(|| (ranking.clone(), made.elapsed() > *lasts))
    }
}

/// The first [`MOST_LISTED`] accounts of the fleet at least, as they stood a short while ago.
pub async fn ranking(caller: &Caller) -> Result<Ranking, Fault> {
    let reused = &caller.fleet()?.reused;
    if let Some((ranking, is_due)) = reused.kept() {
        if is_due && let Ok(turn) = reused.turn.clone().try_lock_owned() {
            let caller = caller.clone();
            tokio::spawn(async move {
                let _ = renew(&caller).await;
                drop(turn);
            });
        }
        return Ok(ranking);
    }
    let accounts = caller.accounts().await?;
    if accounts.len() <= FEW {
        return Ok(ranking::rank(accounts, &caller.workers().await).await);
    }
    let _turn = reused.turn.lock().await;
    match reused.kept() {
        Some((ranking, _)) => Ok(ranking),
        None => renew(caller).await,
    }
}

async fn renew(caller: &Caller) -> Result<Ranking, Fault> {
    let (workers, accounts) = (caller.workers().await, caller.accounts().await?);
    let lasts = RANKING_LASTS * accounts.len() as u32;
    let mut ranking = ranking::rank(accounts, &workers).await;
    ranking.names.truncate(MOST_LISTED as usize);
    // One that was made while Redis was away would go on saying so.
    let kept = KeptRanking { ranking: ranking.clone(), made: Instant::now(), lasts };
    *caller.fleet()?.reused.ranking.lock() = workers.is_ok().then_some(kept);
    Ok(ranking)
}
