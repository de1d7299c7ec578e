//! Runs a dispatcher: gives it its events and the time, and takes its steps to Redis.

use std::pin::pin;

use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, OptionFuture},
    stream::FuturesUnordered,
};
use ritmo_store::outbox::Outbox;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::{
    Event, Inbox,
    dispatcher::{Dispatcher, Permits},
};
use crate::{
    Coordinator,
    fault::Fault,
    waiting::{Decision, Granted, Reply, Ticket, Waiting, Want},
};

struct Asker(Waiting, mpsc::UnboundedSender<(u64, Decision)>);

impl Permits for Asker {
    fn ask(&self, id: u64, want: Want) -> Result<Ticket, Fault> {
        self.0.ask(want, Reply::Tagged(self.1.clone(), id))
    }

    fn cancel(&self, ticket: &Ticket) {
        self.0.cancel(ticket);
    }

    fn give_back(&self, granted: &Granted) {
        self.0.give_back(granted);
    }
}

pub async fn run(
    coordinator: Coordinator,
    outbox: Outbox,
    inbox: Inbox,
    mut events: mpsc::UnboundedReceiver<Event>,
) {
    let (replies, mut decisions) = mpsc::unbounded_channel();
    let (permits, now) = (Box::new(Asker(coordinator.waiting.clone(), replies)), Instant::now());
    let mut dispatcher = Dispatcher::new(coordinator.clone(), outbox.clone(), inbox, permits, now);
    let mut stepping: Option<BoxFuture<_>> = None;
    let mut confirming = FuturesUnordered::new();
    let mut timer = pin!(sleep_until(now));
    loop {
        // All that has come meanwhile goes into one step.
        let now = Instant::now();
        while let Ok(event) = events.try_recv() {
            dispatcher.hear(event, now);
        }
        while let Ok((id, decision)) = decisions.try_recv() {
            dispatcher.decided(id, decision, now);
        }
        if let Some(mut step) = dispatcher.act(now) {
            let outbox = &outbox;
            stepping = Some(async move { (outbox.dispatch(&mut step).await, step) }.boxed());
        }
        if dispatcher.is_idle()
            && confirming.is_empty()
            && coordinator.retire_dispatcher(outbox.account(), &events)
        {
            return;
        }
        let wake_at = dispatcher.wake_at(now);
        if wake_at != timer.deadline() {
            timer.as_mut().reset(wake_at);
        }
        tokio::select! {
            biased;
            Some((reply, step)) = OptionFuture::from(stepping.as_mut()) => {
                stepping = None;
                if let Some((unconfirmed, written)) = dispatcher.stepped(step, reply, Instant::now()) {
                    confirming.push(written.confirm().map(|result| (unconfirmed, result)).boxed());
                }
            }
            Some((unconfirmed, result)) = confirming.next() => {
                dispatcher.confirmed(unconfirmed, result, Instant::now());
            }
            Some(event) = events.recv() => dispatcher.hear(event, Instant::now()),
            Some((id, decision)) = decisions.recv() => dispatcher.decided(id, decision, Instant::now()),
            () = &mut timer => {}
        }
    }
}
