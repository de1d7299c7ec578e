//! One Work stream.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use ritmo_core::{Invalid, access::Denied, bounds};
use ritmo_proto::{Outcome, WorkRequest, WorkResponse, WorkResult};
use ritmo_store::{
    StoreError,
    outbox::JobId,
    registry::{Opener, Presence},
};
use tokio::time::{Instant, timeout};
use tonic::Streaming;

use super::{
    Event, Inbox,
    hello::{self, Service},
    stored::StoredStream,
    worker::WorkerLink,
};
use crate::{Coordinator, access::Caller, fault::Fault, permits::terms, streams::Sender};

/// Each side speaks at least this often.
const HEARTBEAT: Duration = Duration::from_millis(400);
/// A worker that is silent for this long is frozen or cut off.
const SILENCE: Duration = Duration::from_secs(2);
/// Leaves room in a gRPC message for one more job of the largest size.
const RESPONSE_BYTES: usize = bounds::GRPC_BYTES / 2;
/// More results than a worker can have under way.
const MOST_UNTAKEN: usize = 200_000;

/// A stream's ties to the dispatchers, which end with it, however it ends.
struct Stream {
    caller: Caller,
    coordinator: Coordinator,
    worker: Arc<WorkerLink>,
    services: Vec<(Inbox, Arc<Service>)>,
    stored: Arc<StoredStream>,
    /// The worker has said that it is stopping, and not only moving to another stream.
    stopping: AtomicBool,
}

pub async fn serve(
    caller: Caller,
    mut requests: Streaming<WorkRequest>,
    out: Sender<WorkResponse>,
) -> Result<(), Fault> {
    let Some(mut first) = next(&mut requests).await? else { return Ok(()) };
    let mut hello =
        first.hello.take().ok_or_else(|| Invalid::new("hello", "must open the stream"))?;
    let coordinator = caller.allow_worker(&mut hello).await?.clone();
    let worker = WorkerLink::new(&hello, Instant::now());
    let services = hello::check(&hello, &worker, &coordinator.directory)?;
    if !hello.sealing_keys.is_empty() {
        coordinator.directory.loaded().await?;
    }
    // A worker also remembers the marks of accounts that have since been purged.
    let configured = HashSet::<&String>::from_iter(hello.accounts.iter().map(|it| &it.account));
    for (account, mark) in &hello.marks {
        let is_served = configured.contains(account) || coordinator.directory.is_stored(account);
        if is_served && caller.rights().covers(account) {
            coordinator.store.outbox(account).remember(*mark);
        }
    }
    let opener = Opener::new(&hello, caller.rights().clone());
    let stored = StoredStream::open(&coordinator, worker.clone(), opener);
    let tie = |it: Arc<Service>| (coordinator.dispatcher(&it.registration.account), it);
    let services = services.into_iter().map(tie).collect();
    let stream =
        Stream { caller, coordinator, worker, services, stored, stopping: AtomicBool::new(false) };
    for (inbox, service) in &stream.services {
        inbox.send(Event::Joined(service.clone(), stream.worker.reserve(0)));
    }
    stream.hear(first)?;

    let mut presence = None;
    let stay_present = async {
        let registrations = stream.services.iter().map(|(_, it)| it.registration.clone());
        let (directory, rights) = (&stream.coordinator.directory, stream.caller.rights());
        let joined = directory.join(&hello, rights, registrations.collect()).await?;
        tracing::debug!(worker = hello.worker, "worker joined");
        stream.worker.bell.notify_one();
        presence.insert(joined).keep().await;
        Ok(())
    };
    let listen = async {
        while let Some(request) = next(&mut requests).await? {
            stream.hear(request)?;
        }
        Ok(())
    };
    let speak = async {
        loop {
            let _ = timeout(HEARTBEAT, stream.worker.bell.notified()).await;
            let (response, reseal) =
                (stream.worker.next_response(RESPONSE_BYTES), stream.stored.take_to_reseal());
            out.send(WorkResponse { reseal, ..response }).await?;
        }
    };
    let result = tokio::select! {
        biased;
        // So that the worker shows as unready, and tries a coordinator that can reach Redis.
        () = stream.coordinator.store.until_ready_is(false) => {
            Err(StoreError::Unavailable("no primary answers".into()).into())
        }
        result = listen => result,
        result = speak => result,
        result = stay_present => result,
    };
    presence
        .iter_mut()
        .filter(|_| stream.stopping.load(Ordering::Relaxed))
        .for_each(Presence::leave);
    result
}

async fn next(requests: &mut Streaming<WorkRequest>) -> Result<Option<WorkRequest>, Fault> {
    let request = timeout(SILENCE, requests.message()).await.map_err(|_| Fault::Silent)?;
    Ok(request.unwrap_or_default())
}

impl Stream {
    fn hear(&self, request: WorkRequest) -> Result<(), Fault> {
        let longest = Duration::from_secs(u32::MAX.into());
        let clock = bounds::seconds("clock_seconds", request.clock_seconds, longest)?;
        self.stopping.store(request.stopping, Ordering::Relaxed);
        if self.worker.heard(&request, clock, Instant::now()) {
            self.tell_dispatchers();
        }
        if self.worker.untaken() > MOST_UNTAKEN {
            return Err(Fault::Overloaded("results"));
        }
        self.stored.hear_resealed(request.resealed);
        request.results.into_iter().try_for_each(|result| self.take(result))
    }

    fn take(&self, mut result: WorkResult) -> Result<(), Fault> {
        check(&mut result).map_err(|invalid| invalid.within("results"))?;
        if !self.caller.rights().covers(&result.account) {
            return Err(Denied::Confined.into());
        }
        let coordinator = &self.coordinator;
        let notice = |it| terms::notice(&self.caller, it, &result.traceparent);
        let (is_alone, mut own_wait) = (self.worker.take_throttled_alone(&result.attempt), None);
        // A malformed report must not keep the job's result from being stored.
        if let Some(Ok(mut notice)) = result.report.as_ref().map(notice) {
            if is_alone {
                own_wait = notice.take_throttle();
            }
            let _ = coordinator.waiting.report(notice, None);
        }
        let inbox = coordinator.dispatcher(&result.account);
        inbox.send(Event::Result(self.worker.clone(), Box::new(result), own_wait));
        Ok(())
    }

    /// The worker takes no more assignments.
    fn tell_dispatchers(&self) {
        self.services.iter().for_each(|(inbox, _)| inbox.send(Event::Left));
        self.stored.tell_dispatchers();
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.worker.close();
        self.tell_dispatchers();
    }
}

fn check(result: &mut WorkResult) -> Result<(), Invalid> {
    bounds::name("account", &result.account)?;
    bounds::name("attempt", &result.attempt)?;
    bounds::name("token_fingerprint", &result.token_fingerprint)?;
    if result.outcome() == Outcome::Unspecified {
        return Err(Invalid::new("outcome", "is missing"));
    }
    if !result.job_id.is_empty() && result.job_id.parse::<JobId>()?.account != result.account {
        return Err(Invalid::new("job_id", "is of another account"));
    }
    // These come from the provider, whose oddities must not stop a result.
    for text in [&mut result.code, &mut result.message_id] {
        text.truncate(text.floor_char_boundary(bounds::NAME_BYTES));
    }
    Ok(())
}
