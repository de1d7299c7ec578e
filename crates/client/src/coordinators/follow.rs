//! Keeps the view in step with DNS, and with each coordinator's health.
//!
//! Health is polled, since a `Watch` stream would hold a connection open through a drain.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout, timeout_at},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{
    Coordinators, Remote, Seed,
    view::{FleetView, LastCheck},
};
use crate::Error;

/// How long a DNS answer is trusted while some coordinator serves.
const DNS_LIFE: Duration = Duration::from_secs(5);
/// The gap between checks of a coordinator that is serving.
const SERVING_GAP: Duration = Duration::from_secs(1);
/// The gap between checks of one that is not, and between look-ups while none is.
pub(super) const AWAY_GAP: Duration = Duration::from_millis(250);
/// The least gap between checks, so that calls which break at once are not repeated in a spin.
const LEAST_GAP: Duration = Duration::from_millis(25);
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

impl Coordinators {
    fn publish(&self, change: impl FnOnce(&mut FleetView) -> bool) {
        if self.view.send_if_modified(change)
            && let Some(ready) = self.view.borrow().is_ready()
        {
            self.ready.send_if_modified(|was| std::mem::replace(was, ready) != ready);
        }
    }
}

/// Closes the view when its task ends, so that no call waits on a runtime that has stopped.
pub(super) struct Following(pub(super) Arc<Coordinators>);

impl Drop for Following {
    fn drop(&mut self) {
        self.0.view.send_modify(|view| {
            view.closed = true;
            view.last_fault = Some(Error::Unavailable("the client's runtime has stopped".into()));
        });
    }
}

/// Runs until it is aborted, and its checks end with it.
pub(super) async fn dns(following: Following) {
    let coordinators = &following.0;
    let Coordinators { seeds, credentials, ready, look_up_now, .. } = &**coordinators;
    let (mut checks, mut ready) = (JoinSet::new(), ready.subscribe());
    loop {
        let answers = join_all(seeds.iter().map(Seed::resolve)).await;
        let mut new = Vec::new();
        coordinators.publish(|view| {
            for (seed, answer) in seeds.iter().zip(answers) {
                let connect = |address| seed.connect(address, credentials.clone());
                match answer {
                    Ok(addresses) => new.extend(view.set_addresses(&seed.url, &addresses, connect)),
                    // A DNS outage must not cut off coordinators that still answer.
                    Err(fault) => view.last_fault = Some(fault),
                }
            }
            view.looked_up = Some(Instant::now());
            true
        });
        for remote in new {
            checks.spawn(health(coordinators.clone(), remote));
        }
        while checks.try_join_next().is_some() {}
        sleep(AWAY_GAP).await;
        tokio::select! {
            _ = timeout(DNS_LIFE, ready.wait_for(|ready| !ready)) => {}
            () = look_up_now.notified() => {}
        }
    }
}

/// Runs for as long as DNS shows the coordinator.
async fn health(coordinators: Arc<Coordinators>, remote: Arc<Remote>) {
    let (mut shown, mut silences) = (true, 0u32);
    while shown {
        let began = Instant::now();
        let mut result = check(&remote).await;
        // A call that meets a closing connection fails at once, and says nothing of the next.
        if result.is_err() && began.elapsed() < AWAY_GAP {
            result = check(&remote).await;
        }
        let silent = result.is_err() && began.elapsed() >= SERVING_GAP;
        silences = if silent { silences.saturating_add(1) } else { 0 };
        // The first silence may be that of one dead connection.
        let failed = if silences > 1 { LastCheck::Silent } else { LastCheck::Away };
        let last_check = *result.as_ref().unwrap_or(&failed);
        coordinators.publish(|view| {
            let Some(member) = view.member(&remote) else {
                shown = false;
                return false;
            };
            let news = member.in_doubt || member.last_check != last_check;
            if news {
                tracing::debug!(address = %remote.address, ?last_check, "coordinator checked");
            }
            (member.last_check, member.in_doubt) = (last_check, false);
            view.last_fault = result.err().or(view.last_fault.take());
            news
        });
        let gap = if last_check == LastCheck::Serving { SERVING_GAP } else { AWAY_GAP };
        sleep(LEAST_GAP).await;
        let _ = timeout_at((began + gap).into(), remote.check_now.notified()).await;
    }
}

async fn check(remote: &Remote) -> Result<LastCheck, Error> {
    let mut client = HealthClient::new(remote.transport.clone());
    let response = timeout(CHECK_TIMEOUT, client.check(HealthCheckRequest::default()))
        .await
        .unwrap_or_else(|late| Err(tonic::Status::from_error(late.into())));
    match response.map_err(|status| Error::at(&remote.url, status)) {
        Ok(health) if health.get_ref().status() != ServingStatus::Serving => {
            Ok(LastCheck::NotServing)
        }
        Err(fault @ Error::Unavailable(_)) => Err(fault),
        // A gateway may refuse health checks, and still pass calls on.
        _ => Ok(LastCheck::Serving),
    }
}
