//! The attempts that a worker answers for: those in flight, and results that no coordinator has
//! taken yet.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use ritmo_proto::WorkResult;
use tokio::task::{self, JoinError, JoinSet};

use super::attempt::Finished;

/// At least this many taken attempts are remembered, so that none can be started again.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(super) struct Held {
    sends: JoinSet<Finished>,
    /// The attempt of each send, and the session that brought it.
    in_flight: HashMap<task::Id, (String, u64)>,
    /// Each with the moment at which it was last sent.
    results: HashMap<String, (Finished, Instant)>,
    attempts: HashSet<String>,
    /// The newer and the older half of the attempts taken last.
    taken: [HashSet<String>; 2],
}

impl Held {
    pub fn is_empty(&self) -> bool {
        self.attempts.is_empty()
    }

    pub fn attempts(&self) -> Vec<String> {
        self.attempts.iter().cloned().collect()
    }

    /// How many sends from sessions before this one are in flight.
    pub fn in_flight_before(&self, session: u64) -> u32 {
        self.in_flight.values().filter(|(_, from)| *from < session).count() as u32
    }

    /// Starts a send, unless its attempt has been seen before.
    pub fn start(
        &mut self,
        attempt: String,
        session: u64,
        send: impl Future<Output = Finished> + Send + 'static,
    ) {
        let was_taken = self.taken.iter().any(|taken| taken.contains(&attempt));
        if !was_taken && self.attempts.insert(attempt.clone()) {
            self.in_flight.insert(self.sends.spawn(send).id(), (attempt, session));
        }
    }

    /// Waits for sends to end, and gives their results to be sent now. Safe to cancel.
    pub async fn finished(&mut self) -> Option<Vec<WorkResult>> {
        let first = self.sends.join_next_with_id().await?;
        let mut results = Vec::from_iter(self.keep(first));
        while let Some(next) = self.sends.try_join_next_with_id() {
            results.extend(self.keep(next));
        }
        Some(results)
    }

    fn keep(&mut self, ended: Result<(task::Id, Finished), JoinError>) -> Option<WorkResult> {
        // A send that panicked may have written. It stays held, so that it is never disowned, and
        // its lease makes it `unknown`.
        let task = ended.as_ref().map_or_else(JoinError::id, |(task, _)| *task);
        let (attempt, _) = self.in_flight.remove(&task)?;
        let (now, (_, finished)) = (Instant::now(), ended.ok()?);
        let result = finished.result(now);
        self.results.insert(attempt, (finished, now));
        Some(result)
    }

    /// Every result that is not taken, to be sent again now.
    pub fn untaken(&mut self) -> Vec<WorkResult> {
        let now = Instant::now();
        let again = |(finished, sent): &mut (Finished, Instant)| {
            *sent = now;
            finished.result(now)
        };
        self.results.values_mut().map(again).collect()
    }

    pub fn is_untaken_for(&self, span: Duration) -> bool {
        self.results.values().any(|(_, sent)| sent.elapsed() > span)
    }

    /// Forgets a result that is durable.
    pub fn take(&mut self, attempt: String) {
        if self.results.remove(&attempt).is_some() {
            self.attempts.remove(&attempt);
            if self.taken[0].len() >= REMEMBERED {
                self.taken.swap(0, 1);
                self.taken[0].clear();
            }
            self.taken[0].insert(attempt);
        }
    }
}
