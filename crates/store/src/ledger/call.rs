//! One script call, which steps many ledgers.

use std::{sync::LazyLock, time::Duration};

use redis::Cmd;
use ritmo_core::BudgetId;
use tokio::time::Instant;

use super::{
    millis,
    wire::{
        self, CallRecord, DescriptionRecord, EndRecord, FailureRecord, ForecastRecord, GrantRecord,
        Packed, UseRecord,
    },
};
use crate::{
    Store, StoreError, keys,
    script::{Script, WhenFull},
};

static STEP: LazyLock<Script> =
    LazyLock::new(|| Script::new("step", "ledger.step", WhenFull::Runs));

/// The most that one call should carry, counting each budget and each report as one. It keeps a
/// call to a millisecond or two.
pub const CALL_SIZE: usize = 256;
/// What is granted ahead can be neither overtaken by an urgent message nor recalled after another
/// coordinator's 429, so it is kept short. This serves a Redis up to 75 ms away in full.
const LONGEST_HORIZON: Duration = Duration::from_millis(150);
/// A permit can lose this much of its freshness to a slow reply and still be of use.
const TOLERABLE_DELAY: Duration = Duration::from_millis(20);

/// How far Redis is, going by the latest calls.
#[derive(Debug, Clone, Copy, Default)]
pub struct Distance(Duration);

impl Distance {
    /// It follows a slow call at once, and faster ones over about four calls.
    pub fn note(&mut self, round_trip: Duration) {
        self.0 = round_trip.max((3 * self.0 + round_trip) / 4);
    }

    /// One round trip until the next step can leave, and one until its permits are here.
    fn horizon(self) -> Duration {
        (2 * self.0).min(LONGEST_HORIZON)
    }

    /// How long before a turn its step should leave.
    pub(super) fn lead(self) -> Duration {
        self.horizon() / 2
    }

    fn transit(self) -> Duration {
        (self.0 / 2).max(self.0.saturating_sub(TOLERABLE_DELAY))
    }
}

/// The steps of one call. A budget may have at most one step under way.
pub struct StepCall {
    pub(super) started: Instant,
    pub(super) distance: Distance,
    /// All keys, and where each ends.
    keys: String,
    key_ends: Vec<usize>,
    packed: Vec<u8>,
    size: usize,
    /// Space in which a step packs its terms and its law.
    pub(super) scratch: Vec<u8>,
}

impl StepCall {
    /// `caller` tells coordinators apart.
    pub fn new(caller: i32, distance: Distance, now: Instant) -> Self {
        let mut packed = Vec::with_capacity(512);
        let [horizon, transit] =
            [distance.horizon(), distance.transit()].map(|it| millis(it) as f32);
        CallRecord { caller, horizon, transit }.put(&mut packed);
        let (keys, scratch) = (String::with_capacity(128), Vec::with_capacity(256));
        Self { started: now, distance, keys, key_ends: Vec::new(), packed, size: 0, scratch }
    }

    /// In the terms of [`CALL_SIZE`].
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn started(&self) -> Instant {
        self.started
    }

    pub(super) fn add(&mut self, id: &BudgetId, reports: usize, put: impl FnOnce(&mut Vec<u8>)) {
        keys::push_ledger(&mut self.keys, id);
        self.key_ends.push(self.keys.len());
        self.size += 1 + reports;
        0u32.put(&mut self.packed);
        let from = self.packed.len();
        put(&mut self.packed);
        let size = (self.packed.len() - from) as u32;
        self.packed[from - 4..from].copy_from_slice(&size.to_le_bytes());
    }
}

/// The replies to a call's steps, to be taken in their order.
pub struct StepReplies {
    replies: Result<Vec<u8>, StoreError>,
    at: usize,
    /// Stands for the run of Redis that gave them.
    pub(super) primary: u32,
}

/// The reply to one step.
pub(super) struct LedgerReply<'a> {
    /// Packed [`GrantRecord`]s.
    pub grants: &'a [u8],
    pub forecast: Option<ForecastRecord>,
    pub description: Option<(DescriptionRecord, Vec<UseRecord>)>,
    pub end: EndRecord<'a>,
}

impl StepReplies {
    /// Whether Redis ran the call.
    pub fn came(&self) -> bool {
        self.replies.is_ok()
    }

    /// The replies of a call that failed as a whole.
    pub fn failed(error: StoreError) -> Self {
        Self { replies: Err(error), at: 0, primary: 0 }
    }

    pub(super) fn next(&mut self) -> Result<LedgerReply<'_>, StoreError> {
        let replies = self.replies.as_ref().map_err(Clone::clone)?;
        let mut rest = replies.get(self.at..).unwrap_or_default();
        let reply = take_reply(&mut rest);
        // After a malformed reply, nothing tells where the next one starts.
        self.at = replies.len() - reply.as_ref().map_or(0, |_| rest.len());
        reply.ok_or_else(StoreError::malformed)?
    }
}

fn take_reply<'a>(bytes: &mut &'a [u8]) -> Option<Result<LedgerReply<'a>, StoreError>> {
    let (all, mut forecast, mut description) = (*bytes, None, None);
    while bytes.first() == Some(&wire::GRANTED) {
        GrantRecord::take(bytes)?;
    }
    let grants = &all[..all.len() - bytes.len()];
    loop {
        match *bytes.first()? {
            wire::WAITING => forecast = Some(ForecastRecord::take(bytes)?),
            wire::DESCRIBED => {
                let record = DescriptionRecord::take(bytes)?;
                let uses = (0..record.limits).map(|_| UseRecord::take(bytes));
                description = Some((record, uses.collect::<Option<_>>()?));
            }
            wire::ENDED => {
                let end = EndRecord::take(bytes)?;
                return Some(Ok(LedgerReply { grants, forecast, description, end }));
            }
            wire::FAILED => {
                let problem = String::from_utf8_lossy(FailureRecord::take(bytes)?.problem);
                return Some(Err(StoreError::Script(problem.into())));
            }
            _ => return None,
        }
    }
}

impl Store {
    /// On a Cluster, a call can step only one budget.
    pub fn is_cluster(&self) -> bool {
        self.0.is_cluster()
    }

    /// A call is never repeated. If its reply is lost, so are its permits, which is the safe side.
    pub async fn step(&self, call: &StepCall) -> StepReplies {
        let starts = [0].into_iter().chain(call.key_ends.iter().copied());
        let keys: Vec<_> =
            starts.zip(&call.key_ends).map(|(from, to)| &call.keys[from..*to]).collect();
        let run = async {
            let first = keys.first().ok_or_else(StoreError::malformed)?;
            let primary = self.0.primary(first).await?;
            let fill = |command: &mut Cmd| _ = command.arg(&call.packed[..]).arg(primary.number());
            let replies = primary.run(&STEP, &keys, fill).await;
            Ok(StepReplies { replies, at: 0, primary: primary.number() })
        };
        run.await.unwrap_or_else(StepReplies::failed)
    }
}
