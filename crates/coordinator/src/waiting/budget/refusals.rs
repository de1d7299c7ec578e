//! Estimates waits from a budget's last forecast, and refuses those that cannot end in time.

use std::time::Duration;

use ritmo_proto::Cause;
use tokio::time::Instant;

use super::OpenBudget;
use crate::{
    fault::Fault,
    waiting::queue::{Place, Waiter},
};

impl OpenBudget {
    /// What one who asked at `since` was last kept waiting for.
    pub(super) fn cause_since(&self, since: Instant) -> Cause {
        let waited = self.forecast.filter(|(made, forecast)| since < *made + forecast.come_back);
        waited.map_or(Cause::Unspecified, |(_, forecast)| forecast.cause)
    }

    /// The least wait behind `ahead`, the cost that waits here before one of this rank.
    fn estimate(&self, rank: usize, ahead: u64, now: Instant) -> Fault {
        let Some((made, forecast)) = self.forecast else {
            return Fault::wait(Duration::ZERO, Cause::Budget);
        };
        let ahead = ahead as f64 + forecast.elsewhere[..=rank].iter().sum::<f64>();
        let queueing = Duration::try_from_secs_f64(forecast.gap.as_secs_f64() * ahead)
            .unwrap_or(Duration::MAX);
        Fault::wait(
            (made + forecast.next_turn).saturating_duration_since(now).saturating_add(queueing),
            forecast.cause,
        )
    }

    pub(super) fn hopeless(
        &self,
        waiter: &Waiter,
        rank: usize,
        ahead: u64,
        now: Instant,
    ) -> Option<Fault> {
        if waiter.cost > self.most_cost {
            return Some(Fault::never_fits(self.most_cost));
        }
        let left = waiter.deadline?.saturating_duration_since(now);
        Some(self.estimate(rank, ahead, now))
            .filter(|fault| matches!(fault, Fault::Wait { estimate, .. } if *estimate >= left))
    }

    /// Refuses those of the newly arrived whose wait cannot end in time.
    pub(super) fn judge(&mut self, cutoff: u64, now: Instant) {
        for rank in 0..3 {
            let newcomers = || self.queue.of_rank(rank, self.judged);
            let mut ahead =
                self.queue.backlog_to(rank) - newcomers().map(|(_, it)| it.weight()).sum::<u64>();
            let mut refused = Vec::new();
            for (place, waiter) in newcomers() {
                match self.hopeless(waiter, rank, ahead, now) {
                    // One who came too late for this step is owed another, if it asked for one.
                    Some(fault) if place.1 < cutoff || !self.due => refused.push((place, fault)),
                    _ => ahead += waiter.weight(),
                }
            }
            refused.into_iter().for_each(|(place, fault)| self.refuse(place, fault));
        }
        self.judged = if self.due { cutoff } else { self.arrivals };
    }

    pub(super) fn refuse_on_pause(&mut self, cause: Cause, now: Instant) {
        for rank in (0..3).filter(|_| cause != Cause::Budget) {
            let leaving = self.queue.of_rank(rank, 0).filter(|(_, it)| it.gives_up_on_pause);
            for place in leaving.map(|(place, _)| place).collect::<Vec<_>>() {
                self.refuse(place, self.estimate(rank, 0, now));
            }
        }
    }

    /// Refuses all whose deadline is before `time`.
    pub(super) fn refuse_until(&mut self, time: Instant, now: Instant) {
        while let Some((_, place)) =
            self.queue.first_deadline().filter(|(deadline, _)| *deadline <= time)
        {
            let behind = self.queue.backlog_to(place.0).saturating_sub(1);
            self.refuse(place, self.estimate(place.0, behind, now));
        }
    }

    pub(super) fn refuse(&mut self, place: Place, fault: Fault) {
        if let Some(waiter) = self.queue.remove(place) {
            self.pace.meter.refused(&fault);
            waiter.reply.send(Err(fault));
        }
    }

    pub fn refuse_all(&mut self, fault: &Fault) {
        while let Some(place) = self.queue.first() {
            self.refuse(place, fault.clone());
        }
        self.forecast = None;
    }
}
