//! Estimates waits from a budget's last forecast, and refuses those that cannot end in time.

use std::time::Duration;

use ritmo_proto::Cause;
use tokio::time::Instant;

use super::{
    budget::OpenBudget,
    queue::{Place, Waiter},
};
use crate::fault::Fault;

impl OpenBudget {
    /// What one who asked at `since` was last kept waiting for.
    pub(super) fn cause_since(&self, since: Instant, is_ahead: bool) -> Cause {
        let waited = self.forecast.filter(|it| since < it.come_back.max(it.next_turn));
        waited.map_or(if is_ahead { Cause::Budget } else { Cause::Unspecified }, |it| it.cause)
    }

    /// The least wait behind `ahead`, the cost that waits here before one of this rank.
    fn estimate(&self, rank: usize, ahead: u64, now: Instant) -> Fault {
        let Some(forecast) = self.forecast else {
            return Fault::wait(self.gap, Cause::Budget);
        };
        let ahead = ahead as f64 + f64::from(forecast.elsewhere[..=rank].iter().sum::<f32>());
        let queueing =
            Duration::try_from_secs_f64(self.gap.as_secs_f64() * ahead).unwrap_or(Duration::MAX);
        let first = forecast.next_turn.saturating_duration_since(now);
        Fault::wait(first.saturating_add(queueing), forecast.cause)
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

    /// Redis passes over a request that can never fit, so it must not stay at the head.
    pub(super) fn refuse_too_dear(&mut self) {
        for rank in 0..3 {
            while let Some((place, _)) =
                self.queue.head(rank).filter(|(_, it)| it.cost > self.most_cost)
            {
                self.refuse(place, Fault::never_fits(self.most_cost));
                self.is_due = true;
            }
        }
    }

    /// Applies a new forecast to the queue. Waiters after `last_arrival` came too late for its step.
    pub(super) fn refuse_hopeless(&mut self, last_arrival: u64, now: Instant) {
        // With the next turn here already, more is free for waiters unlike those who were served.
        let Some(forecast) = self.forecast.filter(|it| it.next_turn.max(it.come_back) > now) else {
            return;
        };
        let mut refused = Vec::new();
        for rank in 0..3 {
            let newcomers = || self.queue.of_rank(rank, self.judged + 1);
            let weight: u64 = newcomers().map(|(_, waiter)| waiter.weight()).sum();
            let mut ahead = self.queue.backlog_to(rank) - weight;
            for (place, waiter) in newcomers() {
                match self.hopeless(waiter, rank, ahead, now) {
                    // One who came too late for this step is owed another, if it asked for one.
                    Some(fault) if place.1 <= last_arrival || !self.is_due => {
                        refused.push((place, fault))
                    }
                    _ => ahead += waiter.weight(),
                }
            }
            if forecast.cause != Cause::Budget && self.queue.has_any_who_give_up() {
                let leaving = self.queue.of_rank(rank, 0).filter(|(_, it)| it.gives_up_on_pause);
                refused.extend(leaving.map(|(place, _)| (place, self.estimate(rank, 0, now))));
            }
            refused.drain(..).for_each(|(place, fault)| self.refuse(place, fault));
        }
        self.judged = if self.is_due { last_arrival } else { self.last_arrival };
        self.refuse_until(forecast.next_turn, now);
    }

    /// Refuses all whose deadline is no later than `time`.
    pub(super) fn refuse_until(&mut self, time: Instant, now: Instant) {
        while let Some((_, place)) =
            self.queue.first_deadline().filter(|(deadline, _)| *deadline <= time)
        {
            let behind = self.queue.backlog_to(place.0).saturating_sub(1);
            self.refuse(place, self.estimate(place.0, behind, now));
        }
    }

    fn refuse(&mut self, place: Place, fault: Fault) {
        if let Some(waiter) = self.queue.remove(place) {
            self.pacing.meter.refused(&fault);
            self.traffic.refused += 1;
            waiter.reply.send(Err(fault));
        }
    }

    pub fn refuse_all(&mut self, fault: &Fault) {
        while let Some(place) = self.queue.first() {
            self.refuse(place, fault.clone());
        }
    }
}
