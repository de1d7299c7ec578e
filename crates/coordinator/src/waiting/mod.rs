//! Where callers wait for permits and hand in reports.
//!
//! Waiters queue here, not in Redis. Each open budget has at most one step under way, and the steps
//! of many budgets share a script call. So Redis works for permits, not for waiters.
//!
//! Only this file and the driver touch a clock or Redis. The rest takes `now` as an argument, and is
//! tested and simulated on virtual time.

mod budget;
mod budgets;
mod calls;
mod driver;
mod notice;
mod pacing;
mod queue;
mod refusals;
mod scopes;
#[cfg(test)]
pub(crate) mod simulation;
#[cfg(test)]
mod tests;

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use budgets::OpenBudgets;
pub use notice::Notice;
pub use pacing::Pacing;
use parking_lot::Mutex;
use queue::Place;
use ritmo_core::{BudgetId, Orders, PermitId, ScopeId, Stamp};
use ritmo_proto::{Cause, Priority};
use ritmo_store::{Store, ledger::Receipt, traffic::Traffic};
pub use scopes::ScopeWant;
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::Instant,
};

use crate::fault::Fault;

/// A request for one permit.
pub struct Want {
    pub budget: BudgetId,
    pub pace: Arc<Pacing>,
    pub rank: usize,
    pub cost: u32,
    pub will_report: bool,
    /// Refused with [`Fault::Wait`] as soon as the budget is seen paused or throttled.
    pub gives_up_on_pause: bool,
    /// `None` waits for ever, and zero only tries.
    pub max_wait: Option<Duration>,
    pub scopes: Vec<ScopeWant>,
    /// With `scopes`: a permit of the budget that the caller has already.
    pub spare: Option<Box<Granted>>,
}

impl Want {
    /// One permit of normal priority, for a caller who will report and waits for ever.
    pub fn one(budget: BudgetId, pace: Arc<Pacing>) -> Self {
        Self {
            budget,
            pace,
            rank: Priority::Normal.rank(),
            cost: 1,
            will_report: true,
            gives_up_on_pause: false,
            max_wait: None,
            scopes: Vec::new(),
            spare: None,
        }
    }
}

/// One permit, which may be used from when it is delivered.
#[derive(Debug)]
pub struct Granted {
    pub budget: BudgetId,
    stamp: Stamp,
    scopes: Vec<(ScopeId, Stamp)>,
    pub asked_at: Instant,
    /// The grant came no earlier than this.
    pub at: Instant,
    pub stale_at: Instant,
    pub cause: Cause,
    /// The budget's present spacing.
    pub gap: Duration,
}

impl Granted {
    pub fn id(&self) -> PermitId {
        PermitId { budget: self.budget.clone(), stamp: self.stamp, scopes: self.scopes.clone() }
    }
}

pub type Decision = Result<Granted, Fault>;

/// Where a decision goes.
pub enum Reply {
    Alone(oneshot::Sender<Decision>),
    /// To one of many asks that share a channel, under its id.
    Tagged(mpsc::UnboundedSender<(u64, Decision)>, u64),
}

impl Reply {
    /// Returns whether anybody still listens.
    fn send(self, decision: Decision) -> bool {
        match self {
            Self::Alone(sender) => sender.send(decision).is_ok(),
            Self::Tagged(sender, id) => sender.send((id, decision)).is_ok(),
        }
    }
}

/// A place in a queue.
pub enum Ticket {
    /// The budget's key among the open ones. If it is reused, the place still matches no other waiter.
    InBudget(usize, Place),
    /// The number of an ask that goes from queue to queue.
    InScopes(u64),
}

#[derive(Clone)]
pub struct Waiting(Arc<Shared>);

struct Shared {
    budgets: Mutex<OpenBudgets>,
    /// Tells the driver that a budget needs a step, or an earlier timer.
    bell: Notify,
    /// Tells [`Waiting::flush`] that a call has ended.
    progress: Notify,
}

impl Waiting {
    pub fn new(max_waiters: usize) -> Self {
        Self(Arc::new(Shared {
            budgets: Mutex::new(OpenBudgets::new(max_waiters)),
            bell: Notify::new(),
            progress: Notify::new(),
        }))
    }

    /// Steps the budgets until it is dropped. Each step carries the budget's `orders`.
    pub async fn run(self, store: Store, orders: impl Fn(&BudgetId) -> Orders) {
        driver::run(&self.0, &store, orders).await;
    }

    fn with<T>(&self, change: impl FnOnce(&mut OpenBudgets, Instant) -> T) -> T {
        let mut budgets = self.0.budgets.lock();
        let result = change(&mut budgets, Instant::now());
        if budgets.take_news() {
            self.0.bell.notify_one();
        }
        result
    }

    /// Joins the queue, or is refused at once.
    pub fn ask(&self, want: Want, reply: Reply) -> Result<Ticket, Fault> {
        self.with(|budgets, now| budgets.ask(want, reply, now))
    }

    /// [`Self::ask`] for one caller, who leaves the queue by dropping the future.
    pub fn wait(&self, want: Want) -> Result<Wait, Fault> {
        let (sender, decision) = oneshot::channel();
        let ticket = Some(self.ask(want, Reply::Alone(sender))?);
        Ok(Wait { ticket, decision, waiting: self.clone() })
    }

    pub fn cancel(&self, ticket: &Ticket) {
        self.with(|budgets, now| budgets.cancel(ticket, now));
    }

    /// The receipt is given once the ledger has the report, or at once if it can safely wait for a
    /// later step.
    pub fn report(&self, notice: Notice, receipt: Option<Receipt>) -> Result<(), Fault> {
        self.with(|budgets, now| budgets.report(notice, receipt, now))
    }

    /// Frees a permit that nobody will use.
    pub fn give_back(&self, granted: &Granted) {
        self.with(|budgets, now| budgets.give_back(granted, now));
    }

    /// Steps every budget with a recent grant, since a new primary may have to be told of that.
    pub fn recheck(&self) {
        self.with(OpenBudgets::recheck);
    }

    pub fn waiters(&self) -> usize {
        self.0.budgets.lock().waiters()
    }

    pub fn take_traffic(&self) -> Vec<(BudgetId, Traffic)> {
        self.0.budgets.lock().take_traffic()
    }

    /// Refuses all waiters, now and from now on.
    pub fn close(&self) {
        self.with(OpenBudgets::close);
    }

    /// Waits until Redis has every report.
    pub async fn flush(&self) {
        loop {
            let progress = self.0.progress.notified();
            self.with(OpenBudgets::hurry_reports);
            if self.0.budgets.lock().unstored_reports() == 0 {
                return;
            }
            progress.await;
        }
    }
}

pub struct Wait {
    waiting: Waiting,
    ticket: Option<Ticket>,
    decision: oneshot::Receiver<Decision>,
}

impl Future for Wait {
    type Output = Decision;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Decision> {
        let decision = std::task::ready!(Pin::new(&mut self.decision).poll(context));
        self.ticket = None;
        Poll::Ready(decision.unwrap_or(Err(Fault::Stopping)))
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        let Some(ticket) = &self.ticket else { return };
        self.waiting.cancel(ticket);
        if let Ok(Ok(granted)) = self.decision.try_recv() {
            self.waiting.give_back(&granted);
        }
    }
}
