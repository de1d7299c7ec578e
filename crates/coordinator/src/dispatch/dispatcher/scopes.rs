//! Jobs whose scope is full. They go back to the outbox until it has room, and others go meanwhile.

use std::{collections::HashMap, time::Duration};

use prost::Message as _;
use ritmo_core::ScopeId;
use ritmo_proto::Message;
use ritmo_store::outbox::{Millis, Settlement};
use tokio::time::Instant;

use super::{Dispatcher, permits::HeldClaim, results::Ended};
use crate::waiting::ScopeWant;

/// Each deferral costs a claim, so a scope whose room may come at any moment is not tried more often.
const LEAST_DEFERRED: Duration = Duration::from_millis(100);

/// By rank and scopes: when the job that was deferred last comes back.
#[derive(Default)]
pub(super) struct Deferrals {
    last: HashMap<(usize, Vec<ScopeId>), Instant>,
    sweep_at: usize,
}

impl Deferrals {
    /// Jobs that share a scope come back one turn after another, and not all at once to be deferred again.
    fn add(
        &mut self,
        rank: usize,
        scopes: &[ScopeWant],
        earliest: Instant,
        now: Instant,
    ) -> Instant {
        if self.last.len() >= self.sweep_at {
            self.last.retain(|_, at| *at > now);
            self.sweep_at = 2 * self.last.len() + 64;
        }
        let limits = scopes.iter().filter_map(|scope| scope.pace.plan.limits.first());
        let gap = limits.map(|limit| limit.window() / limit.requests()).max().unwrap_or_default();
        let ids = scopes.iter().map(|scope| scope.id.clone()).collect();
        let last = self.last.entry((rank, ids)).or_insert(now);
        *last = if *last > now { earliest.max(*last + gap) } else { earliest };
        *last
    }
}

impl Dispatcher {
    /// A job waits in place only for a scope that all the others would have to wait for too.
    pub(super) fn scopes_of(&self, claim: &HeldClaim) -> Vec<ScopeWant> {
        let directory = &self.coordinator.directory;
        let read = || {
            let pace = directory.pace(&claim.budget).ok().filter(|it| !it.scopes.is_empty())?;
            let message = Message::decode(claim.job.body.clone()?).ok()?;
            let (provider, account) =
                (directory.provider(&claim.budget).ok()?, &claim.service.registration);
            let keys = pace.scopes.iter().zip(provider.scope_keys_of(&account.instance, &message));
            Some(keys.filter_map(|(it, key)| Some(it.want(&key?, it.is_of_all_messages))).collect())
        };
        read().unwrap_or_default()
    }

    /// Gives back a claim whose scope has no room for at least `estimate`.
    pub(super) fn defer(&mut self, number: u64, estimate: Duration, now: Instant) {
        let Some(claim) = self.claims.remove(&number) else { return };
        let mut scopes = self.scopes_of(&claim);
        scopes.retain(|scope| !scope.may_wait);
        let earliest = now + estimate.max(LEAST_DEFERRED);
        let until = self.deferrals.add(claim.job.rank.0, &scopes, earliest, now);
        let recalled = Settlement::recalled(claim.job, claim.service.token());
        let settlement = Settlement { deferred: Some(Millis(until - now)), ..recalled };
        self.ended.push_back(Ended::unsent(settlement, claim.place));
    }
}
