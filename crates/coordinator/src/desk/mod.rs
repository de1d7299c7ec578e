//! The desk where callers wait for permits and hand in reports.
//!
//! Waiters queue here, not in Redis. Each budget has a lane, which has at most one step in flight,
//! and the steps of many lanes share a script call. So Redis works for permits, not for waiters.

mod driver;
mod lane;
mod lanes;
mod queue;

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use lanes::Lanes;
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

/// A request for permits.
pub struct Want {
    pub budget: BudgetId,
    pub pace: Arc<Pace>,
    pub rank: usize,
    pub cost: u32,
    pub will_report: bool,
    /// It takes from one up to this many, as they are free at its turn.
    pub most_permits: u16,
    /// `None` waits for ever, and zero only tries.
    pub max_wait: Option<Duration>,
}

#[derive(Debug)]
pub struct Granted {
    pub budget: BudgetId,
    first: u64,
    cost: u32,
    pub permits: u16,
    pub asked_at: Instant,
    /// The grant came no earlier than this.
    pub at: Instant,
    pub stale_at: Instant,
    pub cause: Cause,
}

impl Granted {
    pub fn id(&self, index: u16) -> PermitId {
        PermitId {
            budget: self.budget.clone(),
            number: self.first + u64::from(index) * u64::from(self.cost),
        }
    }
}

pub type Verdict = Result<Granted, Fault>;

/// Where a verdict goes.
pub enum Reply {
    Alone(oneshot::Sender<Verdict>),
    /// To an Exchange stream, under the ask's id.
    Tagged(mpsc::UnboundedSender<(u64, Verdict)>, u64),
}

impl Reply {
    /// Returns the verdict if nobody listens any more.
    fn send(self, verdict: Verdict) -> Option<Verdict> {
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
pub struct Desk(Arc<Shared>);

struct Shared {
    lanes: Mutex<Lanes>,
    /// Tells the driver that a lane needs a step, or an earlier timer.
    bell: Notify,
    /// Tells [`Desk::flush`] that a call has ended.
    progress: Notify,
}

impl Desk {
    pub fn new(max_waiters: usize) -> Self {
        Self(Arc::new(Shared {
            lanes: Mutex::new(Lanes::new(max_waiters)),
            bell: Notify::new(),
            progress: Notify::new(),
        }))
    }

    /// Steps the lanes until it is dropped.
    pub async fn run(self, store: Store) {
        driver::run(&self.0, &store).await;
    }

    fn with<T>(&self, change: impl FnOnce(&mut Lanes) -> T) -> T {
        let mut lanes = self.0.lanes.lock();
        let result = change(&mut lanes);
        if lanes.take_news() {
            self.0.bell.notify_one();
        }
        result
    }

    /// Joins the queue, or is refused at once.
    pub fn ask(&self, want: Want, reply: Reply) -> Result<Ticket, Fault> {
        let waiter = Waiter::new(&want, reply, Instant::now());
        let place = self.with(|lanes| lanes.admit(&want, waiter))?;
        Ok(Ticket { budget: want.budget, place })
    }

    /// [`Self::ask`] for one caller, who leaves the queue by dropping the future.
    pub fn wait(&self, want: Want) -> Result<Wait, Fault> {
        let (sender, verdict) = oneshot::channel();
        Ok(Wait {
            ticket: Some(self.ask(want, Reply::Alone(sender))?),
            verdict,
            desk: self.clone(),
        })
    }

    pub fn cancel(&self, ticket: &Ticket) {
        self.with(|lanes| lanes.cancel(&ticket.budget, ticket.place));
    }

    /// With a receipt the report goes at once. Without, it may wait for its lane's next step.
    pub fn report(&self, notice: Notice, receipt: Option<Receipt>) -> Result<(), Fault> {
        self.with(|lanes| lanes.report(notice, receipt))
    }

    /// Frees the permits of a grant from index `used` on.
    pub fn give_back(&self, granted: &Granted, used: u16) {
        if used < granted.permits {
            self.with(|lanes| lanes.give_back(granted, used));
        }
    }

    pub fn waiters(&self) -> usize {
        self.0.lanes.lock().waiters
    }

    /// Refuses all waiters, now and from now on.
    pub fn close(&self) {
        self.with(Lanes::close);
    }

    /// Waits until Redis has every report.
    pub async fn flush(&self) {
        loop {
            let progress = self.0.progress.notified();
            if self.with(Lanes::hurry_reports) {
                return;
            }
            progress.await;
        }
    }
}

pub struct Wait {
    desk: Desk,
    ticket: Option<Ticket>,
    verdict: oneshot::Receiver<Verdict>,
}

impl Future for Wait {
    type Output = Verdict;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Verdict> {
        let verdict = std::task::ready!(Pin::new(&mut self.verdict).poll(context));
        self.ticket = None;
        Poll::Ready(verdict.unwrap_or(Err(Fault::Stopping)))
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        let Some(ticket) = &self.ticket else { return };
        self.desk.cancel(ticket);
        if let Ok(Ok(granted)) = self.verdict.try_recv() {
            self.desk.give_back(&granted, 0);
        }
    }
}
