//! Tells a caller's retry from a new message, on any replica.
//!
//! A send is noted in Redis after its permit has come and before it is written, so even a proxy that
//! is killed leaves word of it. The note is removed when the caller has its answer. Otherwise the
//! answer joins it, for the retry. A request that meets the note of a send under way waits for the
//! end of that send, since only then is it clear whether its caller was still there.

mod caller;
mod identity;
mod kept;
mod recording;
mod steps;

use std::{future::pending, sync::Arc, time::Duration};

pub(crate) use caller::Caller;
use http::StatusCode;
pub(crate) use identity::SendIdentity;
pub(crate) use recording::{Recording, ReplyBody};
use ritmo_client::{
    Permit,
    proto::{ReplayFinding, ReplayVerb},
};
pub(crate) use steps::{Note, Notes};
use tokio::time::sleep;

use crate::reply::{MarkedAnswer, Refusal};

/// A request whose permit comes sooner than this is looked up only as it is claimed.
const LOOK_AFTER: Duration = Duration::from_millis(20);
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

impl Notes {
    /// Waits for a permit and claims the send, unless it turns out to be a retry.
    pub async fn clear<F: Future<Output = Result<Permit, Refusal>>>(
        &self,
        send: &Arc<SendIdentity>,
        permit: impl Fn() -> F,
    ) -> Result<Clearance, Refusal> {
        loop {
            let replay = async {
                sleep(LOOK_AFTER).await;
                match self.replay(send).await.transpose() {
                    Some(replay) => replay,
                    None => pending().await,
                }
            };
            let permit = tokio::select! {
                biased;
                permit = permit() => permit,
                replay = replay => return replay.map(Clearance::Replay),
            };
            let refusal = match permit {
                Ok(permit) => match self.earlier(ReplayVerb::Claim, send).await? {
                    Earlier::None(note) => return Ok(Clearance::Send(permit, Some(note))),
                    Earlier::Ended(answer) => return Ok(Clearance::Replay(*answer)),
                    Earlier::UnderWay => None,
                },
                // A retry needs no permit, so a backlog does not turn it away.
                Err(refusal) if refusal.status == StatusCode::TOO_MANY_REQUESTS => Some(refusal),
                Err(refusal) => return Err(refusal),
            };
            match (self.replay(send).await?, refusal) {
                (Some(answer), _) => return Ok(Clearance::Replay(answer)),
                (None, Some(refusal)) => return Err(refusal),
                (None, None) => {}
            }
        }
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
