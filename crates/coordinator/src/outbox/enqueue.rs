//! Checks messages and queues them.

use ritmo_core::{Invalid, bounds, message};
use ritmo_proto::{EnqueueRequest, EnqueueResponse};
use ritmo_store::outbox::{Admission, Admit};
use tracing::{Instrument, Span};

use crate::{access::Caller, fault::Fault, trace};

pub async fn enqueue(caller: Caller, request: EnqueueRequest) -> Result<EnqueueResponse, Fault> {
    let EnqueueRequest { account, batch, mut messages, dry_run, fingerprints } = request;
    bounds::label("batch", &batch)?;
    if messages.len() > bounds::PAGE {
        return Err(Invalid::new(
            "messages",
            format!("takes at most {} in one call", bounds::PAGE),
        )
        .into());
    }
    if !fingerprints.is_empty() && fingerprints.len() != messages.len() {
        return Err(Invalid::new("fingerprints", "must be one for each message, or none").into());
    }
    for (place, message) in messages.iter_mut().enumerate() {
        message::normalize(message)
            .map_err(|invalid| invalid.within(&format!("messages[{place}]")))?;
        if message.key.is_empty() {
            message.key = ritmo_core::random_key();
        }
    }
    let account = caller.allow(&account)?;
    account.admit_messages().await?;
    let coordinator = account.coordinator();

    let traceparents =
        if dry_run { Vec::new() } else { trace::of_messages(&Span::current(), messages.len()) };
    let admit = Admit {
        batch: &batch,
        traceparents: &traceparents,
        history: (!fingerprints.is_empty()).then_some((&fingerprints, coordinator.retention)),
        dry_run,
        max_backlog: coordinator.max_backlog,
    };
    let span = tracing::info_span!(
        "redis enqueue",
        otel.kind = "client",
        db.system.name = "redis",
        db.operation.name = "EVALSHA"
    );
    match account.outbox().enqueue(&messages, admit).instrument(span).await? {
        Admission::Queued(jobs) => Ok(EnqueueResponse { jobs }),
        Admission::Conflicts(places) => Err(Fault::Conflicts(places)),
        Admission::BacklogFull => Err(Fault::BacklogFull(coordinator.max_backlog)),
    }
}
