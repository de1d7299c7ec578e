//! Sends an account's events to one follower: first those after its cursor, and then each new one.

use ritmo_core::bounds;
use ritmo_proto::{FollowRequest, FollowResponse};
use ritmo_store::outbox::{After, EventPage, Outbox, Position};
use tokio::sync::broadcast::error::RecvError;

use super::feed::Stretch;
use crate::{access::Caller, fault::Fault, streams::Sender};

/// Small pages keep down what a follower that does not read can make the coordinator hold.
const PAGE: usize = bounds::PAGE / 5;

struct Follower {
    outbox: Outbox,
    out: Sender<FollowResponse>,
    /// It has been sent every event up to this one.
    position: Position,
}

pub async fn serve(
    caller: Caller,
    request: FollowRequest,
    out: Sender<FollowResponse>,
) -> Result<(), Fault> {
    let account = caller.account(&request.account).await?;
    let outbox = account.outbox();
    let after = outbox.after(&request.after)?;
    let (mut stretches, mut pacer) = account.stretches().await?;
    let first = outbox.events(after, PAGE).await?;
    let events = first.events.into_iter().map(|(_, event)| event).collect();
    out.send(FollowResponse { events, cursor: outbox.cursor(first.next) }).await?;

    let mut follower = Follower { outbox, out, position: first.next };
    let mut is_behind = first.more;
    loop {
        while is_behind {
            let page = follower.outbox.events(After::Position(follower.position), PAGE).await?;
            is_behind = follower.send(&page).await?;
        }
        let must_wait = stretches.is_empty();
        let stretch = stretches.recv().await;
        if must_wait {
            pacer.turn().await;
        }
        // It may have been purged.
        caller.account(account.name()).await?;
        is_behind = match stretch {
            Ok(stretch) => follower.share(&stretch).await?,
            Err(RecvError::Lagged(_)) => true,
            Err(RecvError::Closed) => {
                (stretches, pacer) = account.stretches().await?;
                true
            }
        };
    }
}

impl Follower {
    /// Returns whether it must read on by itself.
    async fn share(&mut self, stretch: &Stretch) -> Result<bool, Fault> {
        if !(stretch.from..stretch.to).contains(&self.position) {
            return Ok(self.position < stretch.from);
        }
        let read = || self.outbox.events(After::Position(stretch.from), PAGE);
        let page = stretch.page.get_or_init(read).await.as_ref().map_err(Clone::clone)?;
        self.send(page).await
    }

    /// Sends the events that it has not had yet. Returns whether more follow the page.
    async fn send(&mut self, page: &EventPage) -> Result<bool, Fault> {
        if page.next > self.position {
            let new = page.events.iter().filter(|(position, _)| *position > self.position);
            let events = new.map(|(_, event)| event.clone()).collect();
            self.position = page.next;
            self.out.send(FollowResponse { events, cursor: self.outbox.cursor(page.next) }).await?;
        }
        Ok(page.more)
    }
}
