//! Follows a job or a batch to its end.

use std::time::Duration;

use ritmo_core::{Invalid, bounds};
use ritmo_proto::{WatchRequest, WatchResponse, watch_request::Subject};
use ritmo_store::outbox::JobId;

use crate::{access::Caller, events::Topic, fault::Fault, streams::Sender};

/// Changes that come quicker than this are merged.
const BETWEEN_UPDATES: Duration = Duration::from_millis(100);

pub async fn watch(
    caller: Caller,
    request: WatchRequest,
    out: Sender<WatchResponse>,
) -> Result<(), Fault> {
    let (account, topic) = match request.subject {
        Some(Subject::JobId(id)) => {
            let id: JobId = id.parse()?;
            (caller.allow(&id.account)?, Topic::Job(id.number))
        }
        Some(Subject::Batch(batch)) => {
            bounds::label("batch.name", &batch.name)?;
            // Boxed, so that thousands of watches do not keep room for reading the registry.
            (Box::pin(caller.account(&batch.account)).await?, Topic::Batch(batch.name))
        }
        None => return Err(Invalid::new("subject", "set job_id or batch").into()),
    };
    let (mut latest, pacer) = account.watch(topic).await?;
    let mut is_first = true;
    loop {
        let update = latest.borrow_and_update().clone()?;
        let is_open = update.is_open();
        out.send(WatchResponse { update: Some(update) }).await?;
        if !is_open {
            return Ok(());
        }
        // Most messages go at once, and their callers wait for this second update.
        if !std::mem::take(&mut is_first) {
            tokio::time::sleep(BETWEEN_UPDATES).await;
        }
        latest.changed().await.map_err(|_| Fault::Stopping)?;
        pacer.turn().await;
    }
}
