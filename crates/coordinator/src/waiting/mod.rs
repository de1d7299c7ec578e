//! Where callers wait for permits and hand in reports.
//!
//! Waiters queue here, not in Redis. Each budget has a budget, which has at most one step in flight,
//! and the steps of many budgets share a script call. So Redis works for permits, not for waiters.

mod budget;
mod budgets;
mod driver;
mod queue;

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use budgets::OpenBudgets;
use parking_lot::Mutex;
use queue::{Place, Waiter};
use ritmo_core::{BudgetId, PermitId};
use ritmo_proto::Cause;
use ritmo_store::{Store, StoreError, budget::Fate};
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::Instant,
};

use crate::{directory::Pace, fault::Fault};

/// A request for one permit.
pub struct Want {
    pub budget: BudgetId,
    pub pace: Arc<Pace>,
    pub rank: usize,
    pub cost: u32,
    pub will_report: bool,
    /// Refused with [`Fault::Wait`] as soon as the budget is seen paused or throttled.
    pub gives_up_on_pause: bool,
    /// `None` waits for ever, and zero only tries.
    pub max_wait: Option<Duration>,
}

#[derive(Debug)]
pub struct Granted {
    pub budget: BudgetId,
    number: u64,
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
        PermitId { budget: self.budget.clone(), number: self.number }
    }
}

pub type Decision = Result<Granted, Fault>;

/// Where a verdict goes.
pub enum Reply {
    Alone(oneshot::Sender<Decision>),
    /// To an Exchange stream, under the ask's id.
    Tagged(mpsc::UnboundedSender<(u64, Decision)>, u64),
}

impl Reply {
    /// Returns the verdict if nobody listens any more.
    fn send(self, verdict: Decision) -> Option<Decision> {
        match self {
            Self::Alone(sender) => sender.send(verdict).err(),
            Self::Tagged(sender, id) => sender.send((id, verdict)).err().map(|error| error.0.1),
        }
    }
}

/// A report on its way to Redis.
pub struct Notice {
    pub permit: PermitId,
    pub pace: Arc<Pace>,
    pub fate: Fate,
    pub latency: Option<Duration>,
    pub answered_ago: Duration,
}

pub type Receipt = oneshot::Sender<Result<(), StoreError>>;

/// A place in a queue.
pub struct Ticket {
    budget: BudgetId,
    place: Place,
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

    /// Steps the budgets until it is dropped.
    pub async fn run(self, store: Store) {
        driver::run(&self.0, &store).await;
    }

    fn with<T>(&self, change: impl FnOnce(&mut OpenBudgets) -> T) -> T {
        let mut budgets = self.0.budgets.lock();
        let result = change(&mut budgets);
        if budgets.take_news() {
            self.0.bell.notify_one();
        }
        result
    }

    /// Joins the queue, or is refused at once.
    pub fn ask(&self, want: Want, reply: Reply) -> Result<Ticket, Fault> {
        let waiter = Waiter::new(&want, reply, Instant::now());
        let place = self.with(|budgets| budgets.admit(&want, waiter))?;
        Ok(Ticket { budget: want.budget, place })
    }

    /// [`Self::ask`] for one caller, who leaves the queue by dropping the future.
    pub fn wait(&self, want: Want) -> Result<Wait, Fault> {
        let (sender, verdict) = oneshot::channel();
        Ok(Wait {
            ticket: Some(self.ask(want, Reply::Alone(sender))?),
            verdict,
            waiting: self.clone(),
        })
    }

    pub fn cancel(&self, ticket: &Ticket) {
        self.with(|budgets| budgets.cancel(&ticket.budget, ticket.place));
    }

    /// With a receipt the report goes at once. Without, it may wait for its budget's next step.
    pub fn report(&self, notice: Notice, receipt: Option<Receipt>) -> Result<(), Fault> {
        self.with(|budgets| budgets.report(notice, receipt))
    }

    /// Frees a permit that nobody will use.
    pub fn give_back(&self, granted: &Granted) {
        self.with(|budgets| budgets.give_back(granted));
    }

    pub fn waiters(&self) -> usize {
        self.0.budgets.lock().waiters
    }

    /// Refuses all waiters, now and from now on.
    pub fn close(&self) {
        self.with(OpenBudgets::close);
    }

    /// Waits until Redis has every report.
    pub async fn flush(&self) {
        loop {
            let progress = self.0.progress.notified();
            if self.with(OpenBudgets::hurry_reports) {
                return;
            }
            progress.await;
        }
    }
}

pub struct Wait {
    waiting: Waiting,
    ticket: Option<Ticket>,
    verdict: oneshot::Receiver<Decision>,
}

impl Future for Wait {
    type Output = Decision;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Decision> {
        let verdict = std::task::ready!(Pin::new(&mut self.verdict).poll(context));
        self.ticket = None;
        Poll::Ready(verdict.unwrap_or(Err(Fault::Stopping)))
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        let Some(ticket) = &self.ticket else { return };
        self.waiting.cancel(ticket);
        if let Ok(Ok(granted)) = self.verdict.try_recv() {
            self.waiting.give_back(&granted);
        }
    }
}
