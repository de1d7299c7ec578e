//! One Work stream.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use ritmo_core::{Invalid, bounds};
use ritmo_proto::{WorkRequest, WorkResponse};
use ritmo_store::StoreError;
use tokio::time::timeout;
use tonic::Streaming;

use super::{
    crew::{Seat, Worker},
    hello::{self, Terms},
    results,
};
use crate::{Coordinator, fault::Fault, streams::Sender};

/// Each side speaks at least this often.
const HEARTBEAT: Duration = Duration::from_millis(400);
/// A worker that is silent for this long is frozen or cut off, and must get no more jobs.
const SILENCE: Duration = Duration::from_secs(2);
/// Leaves room in a gRPC message for one more job of the largest size.
const RESPONSE_BYTES: usize = bounds::GRPC_BYTES / 2;

/// Gives up the worker's seats when its stream ends, however it ends.
struct Seated {
    worker: Arc<Worker>,
    seats: Vec<Arc<Seat>>,
}

pub async fn serve(
    coordinator: Coordinator,
    mut requests: Streaming<WorkRequest>,
    out: Sender<WorkResponse>,
) -> Result<(), Fault> {
    let Some(mut first) = next(&mut requests).await? else { return Ok(()) };
    let hello = first.hello.take().ok_or_else(|| Invalid::new("hello", "must open the stream"))?;
    let terms = hello::check(&hello, &coordinator.directory)?;
    let registrations: Vec<_> = terms.iter().map(|terms| terms.registration.clone()).collect();
    let worker = Arc::new(Worker::new(hello));
    hear(&coordinator, &worker, first)?;
    let mut presence = coordinator.directory.join(&worker.hello, registrations).await?;
    let seated = Seated::new(&coordinator, &worker, terms);
    tracing::debug!(worker = worker.hello.worker, "worker joined");

    let listen = async {
        while let Some(request) = next(&mut requests).await? {
            hear(&coordinator, &worker, request)?;
        }
        Ok(())
    };
    let speak = async {
        loop {
            out.send(worker.next_response(RESPONSE_BYTES)?).await?;
            let _ = timeout(HEARTBEAT, worker.bell.notified()).await;
        }
    };
    let follow_registry = async {
        let mut changes = coordinator.directory.changes();
        while changes.changed().await.is_ok() {
            seated.seats.iter().for_each(|seat| seat.account.bell.notify_one());
        }
    };
    tokio::select! {
        biased;
        // So that the worker shows as unready, and tries a coordinator that can reach Redis.
        () = coordinator.store.until_ready_is(false) => Err(StoreError::Unavailable("no primary answers".into()).into()),
        result = listen => result,
        result = speak => result,
        () = follow_registry => Ok(()),
        () = presence.keep() => Ok(()),
    }
}

async fn next(requests: &mut Streaming<WorkRequest>) -> Result<Option<WorkRequest>, Fault> {
    let request = timeout(SILENCE, requests.message()).await.map_err(|_| Fault::Silent)?;
    Ok(request.unwrap_or_default())
}

fn hear(
    coordinator: &Coordinator,
    worker: &Arc<Worker>,
    request: WorkRequest,
) -> Result<(), Fault> {
    let clock = bounds::seconds(
        "clock_seconds",
        request.clock_seconds,
        Duration::from_secs(u32::MAX.into()),
    )?;
    worker.heard(
        clock,
        request.results.iter().map(|result| result.attempt.as_str()),
        request.drain,
    );
    request.results.into_iter().try_for_each(|result| results::take(coordinator, worker, result))
}

impl Seated {
    fn new(coordinator: &Coordinator, worker: &Arc<Worker>, terms: Vec<Terms>) -> Self {
        let seat = |Terms { registration, token_fingerprint, lease, bulk_gap }| {
            let account = coordinator.dispatcher(&registration.account);
            let seat = Arc::new(Seat {
                worker: worker.clone(),
                account: account.clone(),
                token_fingerprint,
                registration,
                lease,
                bulk_gap,
                disowned: AtomicBool::new(false),
                hungry: AtomicBool::new(false),
            });
            account.seats.lock().push(seat.clone());
            account.bell.notify_one();
            seat
        };
        Self { worker: worker.clone(), seats: terms.into_iter().map(seat).collect() }
    }
}

impl Drop for Seated {
    fn drop(&mut self) {
        self.worker.close();
        for seat in &self.seats {
            seat.account.seats.lock().retain(|other| !Arc::ptr_eq(other, seat));
            seat.account.bell.notify_one();
        }
    }
}
