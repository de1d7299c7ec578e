//! Follows which coordinators exist and how each is doing.
//!
//! Health is polled, since a `Watch` stream would hold a connection open through a drain.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    sync::Notify,
    task::{AbortHandle, JoinSet},
    time::{sleep, timeout},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::Exchange;
use crate::{
    Error,
    budget::shared_hash,
    coordinators::{Coordinator, DNS_LIFE},
    lock,
};

/// The gap between checks of a coordinator that is serving.
const SERVING_GAP: Duration = Duration::from_secs(1);
/// The gap between checks of one that is not, and between look-ups while none is.
const AWAY_GAP: Duration = Duration::from_millis(250);
/// The least gap between checks, so that streams which break at once are not reopened in a spin.
pub(super) const LEAST_GAP: Duration = Duration::from_millis(25);
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// Worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Away,
    /// Still asked when no other serves: its refusal names the cause, and on a Redis Cluster that
    /// lacks one shard it can grant from the others.
    NotServing,
    /// It is being checked. Asks wait for the result unless another is serving.
    Unknown,
    Serving,
}

/// A coordinator as the router sees it.
pub(super) struct Member {
    pub(super) coordinator: Arc<Coordinator>,
    pub(super) health: Health,
    pub(super) lane: Option<u64>,
    salt: u64,
    check_now: Arc<Notify>,
    follower: AbortHandle,
}

impl Member {
    /// Rendezvous hashing: a budget goes to the member that weighs most for it. Every client picks
    /// the same one, which lets a coordinator batch the budget's Redis calls.
    pub(super) fn weight(&self, budget_hash: u64) -> u64 {
        let product = u128::from(budget_hash ^ self.salt) * 0x9e37_79b9_7f4a_7c15;
        ((product >> 64) ^ product) as u64
    }

    pub(super) fn doubt(&mut self) {
        if self.health != Health::Away {
            self.health = Health::Unknown;
            self.check_now.notify_one();
        }
    }
}

/// Keeps the router's members in step with DNS until the client is dropped.
pub(super) async fn follow_all(exchange: Arc<Exchange>) {
    let mut followers = JoinSet::new();
    let mut ready = lock(&exchange.router).ready.subscribe();
    let follow_dns = async {
        loop {
            let found = exchange.coordinators.find(AWAY_GAP).await;
            update(&exchange, found, &mut followers);
            while followers.try_join_next().is_some() {}
            sleep(AWAY_GAP).await;
            let _ = timeout(DNS_LIFE, ready.wait_for(|ready| !ready)).await;
        }
    };
    let mut closed = exchange.closed.subscribe();
    tokio::select! {
        () = follow_dns => {}
        _ = closed.wait_for(|closed| *closed) => {}
    }
}

fn update(
    exchange: &Arc<Exchange>,
    found: Result<Vec<Arc<Coordinator>>, Error>,
    followers: &mut JoinSet<()>,
) {
    let mut router = lock(&exchange.router);
    let mut found = found.unwrap_or_else(|fault| {
        router.fault = Some(fault);
        Vec::new()
    });
    let is_gone =
        |member: &mut Member| !found.iter().any(|it| Arc::ptr_eq(it, &member.coordinator));
    for gone in router.members.extract_if(.., is_gone).collect::<Vec<_>>() {
        gone.follower.abort();
        gone.lane.into_iter().for_each(|lane| router.retire(lane));
    }
    found.retain(|it| !router.members.iter().any(|member| Arc::ptr_eq(it, &member.coordinator)));
    for coordinator in found {
        let check_now = Arc::new(Notify::new());
        let follower =
            followers.spawn(follow(exchange.clone(), coordinator.clone(), check_now.clone()));
        let salt = shared_hash(coordinator.address);
        let health = Health::Unknown;
        router.members.push(Member { coordinator, health, lane: None, salt, check_now, follower });
    }
    router.settle();
}

async fn follow(exchange: Arc<Exchange>, coordinator: Arc<Coordinator>, check_now: Arc<Notify>) {
    loop {
        let began = Instant::now();
        let mut result = check(&coordinator).await;
        // A call that meets a closing connection fails at once, and says nothing of the next.
        if result.is_err() && began.elapsed() < AWAY_GAP {
            result = check(&coordinator).await;
        }
        let serving = matches!(result, Ok(Health::Serving));
        coordinator.set_failed(!serving);
        note(&exchange, &coordinator, result);
        sleep(LEAST_GAP).await;
        let _ = timeout(if serving { SERVING_GAP } else { AWAY_GAP }, check_now.notified()).await;
    }
}

async fn check(coordinator: &Coordinator) -> Result<Health, Error> {
    let mut client = HealthClient::new(coordinator.transport.clone());
    let response = timeout(CHECK_TIMEOUT, client.check(HealthCheckRequest::default()))
        .await
        .unwrap_or_else(|late| Err(tonic::Status::from_error(late.into())))
        .map_err(|status| Error::at(&coordinator.url, status))?;
    let serving = response.get_ref().status() == ServingStatus::Serving;
    Ok(if serving { Health::Serving } else { Health::NotServing })
}

fn note(exchange: &Exchange, coordinator: &Arc<Coordinator>, result: Result<Health, Error>) {
    let mut router = lock(&exchange.router);
    let health = result.unwrap_or_else(|fault| {
        router.fault = Some(Error::Unavailable(fault.to_string()));
        Health::Away
    });
    let member = router.members.iter_mut().find(|it| Arc::ptr_eq(&it.coordinator, coordinator));
    if let Some(member) = member.filter(|member| member.health != health) {
        tracing::debug!(address = %coordinator.address, ?health, "coordinator changed");
        member.health = health;
        router.settle();
    }
}
