//! The loop of one account: look, wait for a permit, claim, hand over.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::future::OptionFuture;
use ritmo_core::BudgetId;
use ritmo_proto::{Assignment, Permit, Priority};
use ritmo_store::outbox::{Claim, Claimed, View};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Account, crew::Seat};
use crate::{
    Coordinator,
    fault::Fault,
    trace,
    waiting::{Granted, Wait, Want},
};

const RETRY: Duration = Duration::from_millis(200);
/// Hints can get lost, so even an idle account is looked at this often, or up to twice as seldom.
const LOOK_AT_LEAST: Duration = Duration::from_secs(120);

/// What to ask a permit for.
struct Need {
    seat: Arc<Seat>,
    budget: BudgetId,
    rank: usize,
}

struct Dispatcher {
    coordinator: Coordinator,
    account: Arc<Account>,
    view: View,
    seen_at: Instant,
    look_at: Instant,
    /// The place in a budget's queue, which is kept while the need stays the same.
    asking: Option<(BudgetId, usize, Wait)>,
}

pub async fn run(coordinator: Coordinator, account: Arc<Account>) {
    let now = Instant::now();
    let mut this = Dispatcher {
        coordinator,
        account,
        view: View::default(),
        seen_at: now,
        look_at: now,
        asking: None,
    };
    loop {
        if let Err(error) = this.turn().await {
            tracing::debug!(account = this.account.outbox.account(), %error, "dispatch stalled");
            (this.asking, this.look_at) = (None, Instant::now());
            sleep(RETRY).await;
            this.coordinator.store.until_ready_is(true).await;
        }
    }
}

impl Dispatcher {
    async fn turn(&mut self) -> Result<(), Fault> {
        self.catch_up().await?;
        // Before the need, so that no moment can pass unseen between the two.
        let wake_at = self.wake_at();
        let need = self.need(None);
        self.asking.take_if(|(budget, rank, _)| {
            need.as_ref().is_none_or(|need| (&need.budget, need.rank) != (budget, *rank))
        });
        if let (Some(need), None) = (need, &self.asking) {
            let wait = self.coordinator.waiting.wait(Want {
                pace: self.coordinator.directory.pace(&need.budget)?.clone(),
                budget: need.budget.clone(),
                rank: need.rank,
                cost: 1,
                will_report: true,
                gives_up_on_pause: false,
                max_wait: None,
            })?;
            self.asking = Some((need.budget, need.rank, wait));
        }
        tokio::select! {
            biased;
            Some(verdict) = OptionFuture::from(self.asking.as_mut().map(|(_, _, wait)| wait)) => {
                self.asking = None;
                let granted = verdict?;
                let used = self.claim(&granted).await;
                if !matches!(used, Ok(1)) {
                    self.coordinator.waiting.give_back(&granted);
                }
                used?;
            }
            () = self.account.bell.notified() => {}
            () = sleep_until(wake_at) => {}
        }
        Ok(())
    }

    async fn catch_up(&mut self) -> Result<(), Fault> {
        let seats = self.account.seats.lock().clone();
        for seat in seats.iter().filter(|seat| !seat.disowned.load(Ordering::Relaxed)) {
            let hello = &seat.worker.hello;
            self.account.outbox.disown(&hello.worker, hello.session, &hello.held_attempts).await?;
            seat.mark_disowned();
        }
        if self.account.stale.swap(false, Ordering::Relaxed) || self.look_at <= Instant::now() {
            let view = self.account.outbox.look(self.coordinator.retention).await?;
            self.see(view);
        }
        Ok(())
    }

    fn see(&mut self, view: View) {
        let account = self.account.outbox.account();
        match (self.view.halts.first(), view.halts.first()) {
            (None, Some(halt)) => tracing::warn!(account, reason = halt.reason, "account halted"),
            (Some(_), None) => tracing::info!(account, "account resumed"),
            _ => {}
        }
        self.seen_at = Instant::now();
        self.look_at =
            self.seen_at + view.next_upkeep.min(LOOK_AT_LEAST.mul_f64(1.0 + fastrand::f64()));
        self.view = view;
    }

    /// When time alone next changes what can be done.
    fn wake_at(&self) -> Instant {
        let waits = self.view.halts.iter().map(|halt| halt.next_step).chain([self.view.bulk_wait]);
        let now = Instant::now();
        waits
            .map(|wait| self.seen_at + wait)
            .filter(|time| *time > now)
            .fold(self.look_at, Ord::min)
    }

    /// What the freest worker could do now, on `only` that budget if one is given.
    fn need(&self, only: Option<&BudgetId>) -> Option<Need> {
        let age = self.seen_at.elapsed();
        let claimable = |rank: &usize| {
            self.view.ready[*rank] > 0
                && (*rank < Priority::Bulk.rank() || self.view.bulk_wait <= age)
        };
        let best = (0..3).find(claimable);
        let offer = |seat: &Arc<Seat>| {
            let (rank, _) = match self.view.halt_for(&seat.token_fingerprint) {
                Some(halt) if halt.next_step > age => return None,
                Some(halt) if !halt.trial => (best.unwrap_or(Priority::Normal.rank()), 1),
                Some(_) => (best?, 1),
                None if best? == Priority::Bulk.rank() && !seat.bulk_gap.end().is_zero() => {
                    (best?, 1)
                }
                None => (best?, self.view.ready[best?]),
            };
            let (room, budget) =
                (seat.room(), self.coordinator.directory.budget_for(&seat.registration)?);
            let need = Need { seat: seat.clone(), budget, rank };
            (room > 0 && only.is_none_or(|only| *only == need.budget)).then_some((room, need))
        };
        // Staying with the budget that is being waited for keeps its place in the queue.
        let waited_for =
            |need: &Need| self.asking.as_ref().is_some_and(|(budget, ..)| *budget == need.budget);
        let seats = self.account.seats.lock();
        let offers = seats.iter().filter_map(offer);
        offers
            .max_by_key(|(room, need)| (waited_for(need), *room, fastrand::u8(..)))
            .map(|(_, need)| need)
    }

    /// Claims jobs for the permits, and hands both over. Returns how many permits it used.
    async fn claim(&mut self, granted: &Granted) -> Result<u16, Fault> {
        let Some(Need { seat, .. }) = self.need(Some(&granted.budget)) else { return Ok(0) };
        let worker = &seat.worker;
        let Some(waited) = worker.clock_at(granted.at) else { return Ok(0) };
        let reserved = worker.reserve(1);
        if reserved == 0 {
            return Ok(0);
        }
        let (id, started) = (ritmo_core::random_key(), Instant::now());
        let (least, most) = (*seat.bulk_gap.start(), *seat.bulk_gap.end());
        let claim = Claim {
            id: &id,
            worker: &worker.hello.worker,
            session: worker.hello.session,
            token_fingerprint: &seat.token_fingerprint,
            most: reserved,
            lease: seat.lease,
            bulk_gap: least + (most - least).mul_f64(fastrand::f64()),
            retention: self.coordinator.retention,
        };
        let claimed = self.account.outbox.claim(claim).await.map_err(Fault::from);
        let Claimed { view, probe, jobs } =
            claimed.inspect_err(|fault| worker.abandon(fault.clone()))?;
        self.see(view);

        let assignment = |attempt: String, stale_at: Instant| Assignment {
            attempt,
            account: self.account.outbox.account().to_owned(),
            permit: Some(Permit {
                id: granted.id().to_string(),
                waited_seconds: waited.as_secs_f64(),
                fresh_seconds: stale_at.saturating_duration_since(granted.at).as_secs_f64(),
                cause: granted.cause.into(),
            }),
            ..Assignment::default()
        };
        let mut assignments =
            Vec::from_iter(probe.then(|| assignment(id.clone(), granted.stale_at)));
        for job in jobs {
            trace::queued(&job.traceparent, &job.job_id, job.waited, granted, started);
            // A permit that goes stale when its job expires keeps a late login code from being written.
            let stale_at = granted.stale_at.min(started + job.expires_in.min(LOOK_AT_LEAST));
            let assignment = assignment(job.attempt, stale_at);
            assignments.push(Assignment {
                job_id: job.job_id,
                message: Some(job.message),
                traceparent: job.traceparent,
                ..assignment
            });
        }
        let used = assignments.len() as u16;
        worker.assign(reserved, assignments);
        Ok(used)
    }
}
