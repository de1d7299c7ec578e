//! One account's dispatch at this coordinator. It waits for nothing: `now` is an argument.
//!
//! A job goes through `steps` (claimed, then durable), `permits` (asked for, granted, handed over)
//! and `results` (answered, stored, confirmed).

mod claiming;
mod permits;
mod results;
mod scopes;
mod scout;
mod steps;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use permits::HeldClaim;
use results::{Ended, Unanswered};
use ritmo_proto::{Cause, WorkResult};
use ritmo_store::outbox::{Dispatch, Dropped, Offer, Outbox};
use scopes::Deferrals;
use scout::Scout;
use steps::Stepping;
#[cfg(test)]
pub use steps::{StepReply, Unconfirmed};
use tokio::time::Instant;

use super::{
    Inbox,
    bound::Bound,
    hello::Service,
    lead::Lead,
    worker::{Reservation, WorkerLink},
};
use crate::{
    Coordinator,
    fault::Fault,
    waiting::{Granted, Ticket, Want},
};

/// How soon what failed is tried again. Redis's failovers take seconds.
const RETRY: Duration = Duration::from_millis(250);

/// Where a dispatcher waits for permits. Each ask ends in [`Dispatcher::decided`] under its `id`.
pub trait Permits: Send + Sync {
    fn ask(&self, id: u64, want: Want) -> Result<Ticket, Fault>;
    fn cancel(&self, ticket: &Ticket);
    fn give_back(&self, granted: &Granted);
}

pub enum Event {
    /// A worker's stream has opened. It must not stop before its earlier ones are accounted for.
    Joined(Arc<Service>, Reservation),
    /// A worker takes no more assignments, or none with the token that it had.
    Left,
    /// With the wait that the provider asked for, if that is this job's alone.
    Result(Arc<WorkerLink>, Box<WorkResult>, Option<Duration>),
    /// The outbox may have changed.
    Look,
    /// The registry has changed.
    Reconsider,
    /// A claimed job has been cancelled.
    Recall,
    /// These attempts never reached their worker.
    Lost(Vec<String>),
    /// A worker that had no room may have some.
    Room,
}

/// What the last step said of the outbox.
#[derive(Default)]
struct View {
    /// By token fingerprint.
    offers: HashMap<String, Offer>,
    held: bool,
    doubt: f64,
    unanswered_elsewhere: usize,
}

pub struct Dispatcher {
    coordinator: Coordinator,
    outbox: Outbox,
    inbox: Inbox,
    permits: Box<dyn Permits>,
    services: Vec<Arc<Service>>,
    /// Whether some worker is to tell it when there is room.
    awaits_room: bool,
    view: View,
    lead: Lead,
    bound: Bound,

    /// By a number that also names their asks for a permit.
    claims: BTreeMap<u64, HeldClaim>,
    next_number: u64,
    scout: Option<Scout>,
    /// The scout's permit, until a claim is there for it.
    spare: Option<Granted>,
    unanswered: Unanswered,
    deferrals: Deferrals,

    /// What the next step is to tell Redis.
    ended: VecDeque<Ended>,
    dropped: Vec<Dropped>,
    joined: Vec<(Arc<Service>, Option<Reservation>)>,
    gap_began: bool,

    stepping: Option<Stepping>,
    stepped_at: Instant,
    /// When to step, even with nothing to tell or claim.
    look_at: Instant,
    /// After a failure, no step is taken before this, and the first claims nothing.
    retry_at: Option<Instant>,
    /// The last script error came in a step that claimed, so only another claim shows that it is over.
    failed_to_claim: bool,
    /// What has kept it from claiming since its last claim, and from when.
    obstacle: Option<(Cause, Instant)>,
    /// The obstacle that Redis was last told, and when.
    told: (Cause, Instant),
}

impl Dispatcher {
    pub fn new(
        coordinator: Coordinator,
        outbox: Outbox,
        inbox: Inbox,
        permits: Box<dyn Permits>,
        now: Instant,
    ) -> Self {
        Self {
            coordinator,
            outbox,
            inbox,
            permits,
            services: Vec::new(),
            awaits_room: false,
            view: View::default(),
            lead: Lead::default(),
            bound: Bound::default(),
            claims: BTreeMap::new(),
            next_number: 0,
            scout: None,
            spare: None,
            unanswered: Unanswered::default(),
            deferrals: Deferrals::default(),
            ended: VecDeque::new(),
            dropped: Vec::new(),
            joined: Vec::new(),
            gap_began: false,
            stepping: None,
            stepped_at: now,
            look_at: now,
            retry_at: None,
            failed_to_claim: false,
            obstacle: None,
            told: (Cause::Unspecified, now),
        }
    }

    pub fn hear(&mut self, event: Event, now: Instant) {
        match event {
            Event::Joined(service, reservation) => {
                self.services.push(service.clone());
                self.joined.push((service, Some(reservation)));
                (self.look_at, self.awaits_room) = (now, false);
            }
            Event::Left => {
                self.services.retain(|service| !service.is_leaving());
                self.recall(|claim| claim.service.is_leaving());
                self.unanswered.forget_closed(now);
                self.awaits_room = false;
            }
            Event::Result(worker, result, wait) => self.take_result(worker, *result, wait, now),
            Event::Look => self.look_at = now,
            Event::Reconsider => self.reconsider(),
            Event::Recall => self.recall_all(),
            Event::Lost(attempts) => self.give_back_permits_of(&attempts),
            Event::Room => self.awaits_room = false,
        }
    }

    /// Does what can be done now. A step that it returns must be followed by [`Self::stepped`].
    pub fn act(&mut self, now: Instant) -> Option<Dispatch> {
        self.ask_for_permits(now);
        self.next_step(now)
    }

    /// Whether it has no worker, and nothing under way or left to tell Redis.
    pub fn is_idle(&self) -> bool {
        self.services.is_empty()
            && self.stepping.is_none()
            && self.retry_at.is_none()
            && self.claims.is_empty()
            && self.ended.is_empty()
            && self.unanswered.is_empty()
    }

    /// When time alone next gives [`Self::act`] something to do.
    pub fn wake_at(&self, now: Instant) -> Instant {
        let step_at = match (&self.stepping, self.retry_at) {
            (Some(_), _) => None,
            (None, Some(retry_at)) => Some(retry_at),
            (None, None) => {
                let claim_at = self.lead.starts_at(now).filter(|_| self.best_offer().is_some());
                claim_at.into_iter().chain([self.next_look()]).min()
            }
        };
        let idle = now + Duration::from_secs(3600);
        step_at.into_iter().chain(self.next_deadline(now)).min().unwrap_or(idle)
    }
}
