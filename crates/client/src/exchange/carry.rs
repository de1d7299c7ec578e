//! Runs the gRPC call of one stream, and hands on what it still carried at its end.

use std::{sync::Arc, task::Poll, time::Duration};

use futures_util::stream::poll_fn;
use ritmo_proto::permits_client::PermitsClient;
use tonic::Status;

use super::{Streams, stream::PendingReport};
use crate::{
    Error,
    coordinators::{FailedTry, Remote},
    report::Fate,
};

/// An open stream pins its connection past a GOAWAY, which tonic does not show. A new stream
/// takes a new connection if there was one, and so lets a load balancer spread the fleet.
const LIFE: Duration = Duration::from_secs(30);

impl Streams {
    pub(super) async fn carry(self: Arc<Self>, id: u64, remote: Arc<Remote>) {
        let retire = async {
            tokio::time::sleep(LIFE).await;
            if let Some(stream) = self.queues.lock().stream(id) {
                stream.retire();
            }
            std::future::pending().await
        };
        let end = tokio::select! {
            end = self.exchange(id, &remote) => end,
            never = retire => never,
        };
        self.ended(id, &remote, end.map_err(|status| Error::at(&remote.url, status)));
    }

    async fn exchange(self: &Arc<Self>, id: u64, remote: &Remote) -> Result<(), Status> {
        let outgoing = self.clone();
        let requests = poll_fn(move |context| match outgoing.queues.lock().stream(id) {
            Some(stream) => stream.poll_next(context.waker()),
            None => Poll::Ready(None),
        });
        let mut permits = PermitsClient::new(remote.transport.clone());
        let mut responses = permits.exchange(requests).await?.into_inner();
        while let Some(response) = responses.message().await? {
            let mut queues = self.queues.lock();
            let Some(stream) = queues.stream(id) else { break };
            let unwanted = response.answers.into_iter().filter_map(|answer| stream.answer(answer));
            for permit_id in Vec::from_iter(unwanted) {
                self.place(&mut queues, PendingReport::new(id, permit_id, Fate::Unused));
            }
        }
        Ok(())
    }

    fn ended(self: &Arc<Self>, id: u64, remote: &Arc<Remote>, end: Result<(), Error>) {
        let mut queues = self.queues.lock();
        let Some(stream) = queues.streams.extract_if(.., |stream| stream.id == id).next() else {
            return;
        };
        if end.is_ok() && stream.is_spent() {
            return stream.tell_flushers();
        }
        let error = end.err().unwrap_or(Error::Unavailable("the coordinator is stopping".into()));
        tracing::debug!(address = %remote.address, %error, "stream ended");
        if matches!(error, Error::Unavailable(_)) {
            self.coordinators.doubt(remote);
            stream
                .fail(&FailedTry::Broken(error))
                .for_each(|report| self.place(&mut queues, report));
        } else {
            // Another coordinator would refuse a wrong API key all the same.
            drop(stream.fail(&FailedTry::Answered(error)));
        }
    }
}
