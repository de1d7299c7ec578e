//! Sends the dispatch steps of many accounts in one script call.

use std::{collections::VecDeque, sync::LazyLock};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Outbox;
use crate::{
    Store, StoreError,
    link::Primary,
    script::{Script, WhenFull},
};

/// The most that one call carries, counting each account, result and claimed job as one. It keeps
/// a call to a few milliseconds.
const CALL_SIZE: usize = 200;
/// Calls overlap, so that a step waits for a fraction of a round trip. More would only queue inside
/// Redis, ahead of the calls for permits.
const CALLS_IN_FLIGHT: usize = 4;

static DISPATCH: LazyLock<Script> =
    LazyLock::new(|| Script::new("dispatch", "outbox.scripts.dispatch", WhenFull::Runs));

type CallResult = Result<(Vec<u8>, Primary), StoreError>;

struct Queued {
    key: String,
    request: Vec<u8>,
    size: usize,
    answer: oneshot::Sender<CallResult>,
}

#[derive(Default)]
pub(super) struct Steps(Mutex<StepQueue>);

#[derive(Default)]
struct StepQueue {
    queued: VecDeque<Queued>,
    callers: usize,
}

impl Steps {
    /// The steps of the next call. With none, this caller is done.
    fn next_call(&self) -> Option<Vec<Queued>> {
        let mut queue = self.0.lock();
        let mut size = 0;
        let fitting = queue.queued.iter().take_while(|step| {
            size += step.size;
            size == step.size || size <= CALL_SIZE
        });
        let fitting = fitting.count();
        queue.callers -= usize::from(fitting == 0);
        (fitting > 0).then(|| queue.queued.drain(..fitting).collect())
    }
}

impl Outbox {
    pub(super) async fn share_call(&self, request: Vec<u8>, size: usize) -> CallResult {
        // On a Cluster, accounts lie in different slots and cannot share a call.
        if self.store.is_cluster() {
            return self.send(&DISPATCH, &request, &[]).await;
        }
        let (answer, answered) = oneshot::channel();
        {
            let mut queue = self.store.1.steps.0.lock();
            queue.queued.push_back(Queued { key: self.key.clone(), request, size, answer });
            if queue.callers < CALLS_IN_FLIGHT {
                queue.callers += 1;
                // The task starts after the others that are ready, whose steps then join this one.
                tokio::spawn(call_until_done(self.store.clone()));
            }
        }
        answered.await.unwrap_or_else(|_| Err(StoreError::unavailable("shutting down")))
    }
}

async fn call_until_done(store: Store) {
    while let Some(steps) = store.1.steps.next_call() {
        match call(&store, &steps).await {
            Ok((replies, primary)) => {
                for (step, reply) in steps.into_iter().zip(replies) {
                    let _ = step.answer.send(Ok((reply, primary.clone())));
                }
            }
            Err(error) => steps.into_iter().for_each(|it| _ = it.answer.send(Err(error.clone()))),
        }
    }
}

async fn call(store: &Store, steps: &[Queued]) -> Result<(Vec<Vec<u8>>, Primary), StoreError> {
    let keys = Vec::from_iter(steps.iter().map(|step| step.key.as_str()));
    let primary = store.0.primary(keys.first().unwrap_or(&"")).await?;
    let fill =
        |command: &mut redis::Cmd| steps.iter().for_each(|it| _ = command.arg(&it.request[..]));
    Ok((primary.run(&DISPATCH, &keys, fill).await?, primary))
}
