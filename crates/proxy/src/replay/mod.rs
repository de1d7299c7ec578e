//! Tells a caller's retry from a new message, on any replica.
//!
//! A send is noted in Redis as its permit comes and before it is written, so even a proxy that
//! is killed leaves word of it. The note is removed when the caller has its answer. Otherwise the
//! answer joins it, for the retry. A request that meets the note of a send under way waits for the
//! end of that send, since only then is it clear whether its caller was still there.

mod caller;
mod identity;
mod kept;
mod recording;
mod steps;

use std::{pin::pin, sync::Arc, time::Duration};

pub(crate) use caller::Caller;
use http::StatusCode;
pub(crate) use identity::SendIdentity;
pub(crate) use recording::{Recording, ReplyBody};
use ritmo_client::{
    Permit,
    proto::{ReplayFinding, ReplayVerb},
};
pub(crate) use steps::{Note, Notes, until_supported};
use tokio::time::{sleep, timeout};

use crate::reply::{MarkedAnswer, Refusal};

/// How long a claim is kept for a permit that has not come with it.
const AT_ONCE: Duration = Duration::from_millis(20);
/// The gap between looks at a send under way doubles from the first of these to the second.
const LOOK_GAPS: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(200));

/// What a request may do next.
pub(crate) enum Clearance {
    Send(Permit, Option<Note>),
    Replay(MarkedAnswer),
}

enum Earlier {
    None(Note),
    UnderWay,
    Ended(Box<MarkedAnswer>),
}

impl Earlier {
    fn without_permit(self) -> Option<Clearance> {
        match self {
            Self::Ended(answer) => Some(Clearance::Replay(*answer)),
            Self::None(_) | Self::UnderWay => None,
        }
    }
}

impl Notes {
    /// Waits for a permit and claims the send, unless it turns out to be a retry.
    pub async fn clear<F: Future<Output = Result<Permit, Refusal>>>(
        &self,
        send: &Arc<SendIdentity>,
        permit: impl Fn() -> F,
    ) -> Result<Clearance, Refusal> {
        loop {
            if let Some(clearance) = self.claim(send, permit()).await? {
                return Ok(clearance);
            }
            if let Some(answer) = self.replay(send).await? {
                return Ok(Clearance::Replay(answer));
            }
        }
    }

    /// Gives nothing while a send that this one may repeat is under way.
    async fn claim(
        &self,
        send: &Arc<SendIdentity>,
        permit: impl Future<Output = Result<Permit, Refusal>>,
    ) -> Result<Option<Clearance>, Refusal> {
        let (mut permit, mut claim) = (pin!(permit), pin!(self.earlier(ReplayVerb::Claim, send)));
        // Both go in one round trip, since most permits come at once.
        let (granted, earlier) = tokio::select! {
            biased;
            granted = &mut permit => (Some(granted), claim.await),
            earlier = &mut claim => (None, earlier),
        };
        let note = match earlier {
            Ok(Earlier::None(note)) => Ok(note),
            // A retry needs no permit, so a backlog does not turn it away.
            Ok(other) => return Ok(other.without_permit()),
            Err(refusal) => Err(refusal),
        };
        let granted = match granted {
            Some(granted) => Some(granted),
            None => timeout(AT_ONCE, &mut permit).await.ok(),
        };
        if let Some(granted) = granted {
            return Ok(Some(Clearance::Send(granted?, Some(note?))));
        }
        // Were this proxy killed during the wait, the note would leave an unwritten send in doubt.
        note?.release();
        let permit = permit.await?;
        Ok(match self.earlier(ReplayVerb::Claim, send).await? {
            Earlier::None(note) => Some(Clearance::Send(permit, Some(note))),
            other => other.without_permit(),
        })
    }

    /// The answer to a retry, once the sends that it may repeat have ended.
    async fn replay(&self, send: &Arc<SendIdentity>) -> Result<Option<MarkedAnswer>, Refusal> {
        let (mut gap, longest) = LOOK_GAPS;
        loop {
            match self.earlier(ReplayVerb::Look, send).await? {
                Earlier::None(_) => return Ok(None),
                Earlier::Ended(answer) => return Ok(Some(*answer)),
                Earlier::UnderWay => sleep(gap).await,
            }
            gap = longest.min(2 * gap);
        }
    }

    async fn earlier(
        &self,
        verb: ReplayVerb,
        send: &Arc<SendIdentity>,
    ) -> Result<Earlier, Refusal> {
        let (result, note) = self.ask(verb, send).await;
        match result.finding() {
            ReplayFinding::New => Ok(Earlier::None(note)),
            ReplayFinding::UnderWay => Ok(Earlier::UnderWay),
            ReplayFinding::Retry => Ok(Earlier::Ended(kept::open(send, result.answer).into())),
            ReplayFinding::Taken => {
                Ok(Earlier::Ended(Recording::start(kept::open(send, result.answer), note).into()))
            }
            ReplayFinding::KeyReused => {
                let message = "the Idempotency-Key has been used for another request";
                Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, "key_reused", message))
            }
            ReplayFinding::NoRoom => {
                let message = "this token's Idempotency-Keys have used up a day's room";
                Err(Refusal::new(StatusCode::INSUFFICIENT_STORAGE, "too_many_keys", message))
            }
            ReplayFinding::Unspecified => {
                let message = format!("cannot tell whether this is a retry: {}", result.fault);
                Err(Refusal::busy("unavailable", message))
            }
        }
    }
}
