//! Whether an account still takes new messages.
//!
//! The registry keeps an account for as long as its jobs may be read. It takes messages only while
//! it is stored or some config names it, since nothing else would ever send them.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use ritmo_store::registry::{Origin, Workers};
use tokio::time::{Instant, timeout};

use super::removed;
use crate::{access::AllowedAccount, fault::Fault};

/// How long a list of the workers is good for admitting messages. A refusal always reads a new one.
const LIST_LASTS: Duration = Duration::from_secs(2);
/// On a Cluster the registry's shard may be away alone, and messages do not wait for it.
const PATIENCE: Duration = Duration::from_millis(250);

/// The last list of the workers, and when it was asked for. There is none while it cannot be read.
#[derive(Default)]
pub struct Admissions(Mutex<Option<(Instant, Option<Arc<Workers>>)>>);

impl AllowedAccount {
    pub async fn admit_messages(&self) -> Result<(), Fault> {
        let (coordinator, name) = (self.coordinator(), self.name());
        let (directory, last) = (&coordinator.directory, &coordinator.admissions.0);
        if directory.is_kept(name) {
            return Ok(());
        }
        let origin = directory.account(name).await?.origin;
        if matches!(origin, Origin::Removed | Origin::Purging) {
            // It may have been stored again just now, through another coordinator.
            directory.refresh().await?;
            return if directory.is_kept(name) { Ok(()) } else { Err(removed(name)) };
        }
        // With no worker running, what only their configs name must wait for them in the queue.
        let is_named = |workers: &Option<Arc<Workers>>| {
            workers.as_ref().is_none_or(|workers| match origin {
                Origin::Workers => workers.that_names(name).is_some() || workers.is_empty(),
                _ => workers.is_named_now(name),
            })
        };
        let is_good = |(at, workers): &(Instant, _)| at.elapsed() < LIST_LASTS && is_named(workers);
        if last.lock().as_ref().is_some_and(is_good) {
            return Ok(());
        }
        let workers = timeout(PATIENCE, directory.workers()).await.ok().and_then(Result::ok);
        let workers = workers.map(Arc::new);
        *last.lock() = Some((Instant::now(), workers.clone()));
        if is_named(&workers) || directory.is_kept(name) {
            return Ok(());
        }
        Err(Fault::NotFound(format!(
            "no config names the account `{name}` any more, so it takes no new message"
        )))
    }
}
