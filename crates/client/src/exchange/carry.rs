//! Runs the gRPC stream of one lane.

use std::{sync::Arc, time::Duration};

use futures_util::stream::poll_fn;
use ritmo_proto::permits_client::PermitsClient;
use tonic::Status;

use super::Exchange;
use crate::{Error, coordinators::Coordinator, lock};

/// An open stream pins its connection past a GOAWAY, which tonic does not show. A new stream
/// takes a new connection if there was one, and so lets a load balancer spread the fleet.
const LIFE: Duration = Duration::from_secs(30);

pub(super) fn spawn(exchange: Arc<Exchange>, coordinator: Arc<Coordinator>, lane: u64) {
    exchange.runtime.clone().spawn(async move {
        let retire = async {
            tokio::time::sleep(LIFE).await;
            lock(&exchange.router).retire(lane);
            std::future::pending().await
        };
        let end = tokio::select! {
            end = carry(&exchange, &coordinator, lane) => end,
            never = retire => never,
        };
        let end = end.map_err(|status| Error::at(&coordinator.url, status));
        if let Err(error) = &end {
            tracing::debug!(address = %coordinator.address, %error, "stream ended");
        }
        lock(&exchange.router).lane_ended(lane, end);
    });
}

async fn carry(
    exchange: &Arc<Exchange>,
    coordinator: &Coordinator,
    lane: u64,
) -> Result<(), Status> {
    let outgoing = exchange.clone();
    let requests = poll_fn(move |cx| lock(&outgoing.router).poll_lane(lane, cx.waker()));
    let mut permits = PermitsClient::new(coordinator.transport.clone());
    let mut responses = permits.exchange(requests).await?.into_inner();
    while let Some(response) = responses.message().await? {
        let mut router = lock(&exchange.router);
        response.answers.into_iter().for_each(|answer| router.answer(lane, answer));
    }
    Ok(())
}
