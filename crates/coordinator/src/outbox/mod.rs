//! The `Outbox` service.

mod edit;
mod enqueue;
mod list;
mod search;
mod watch;

use ritmo_core::access::Need;
use ritmo_proto::{
    CancelRequest, CancelResponse, EnqueueRequest, EnqueueResponse, GetRequest, GetResponse,
    ListRequest, ListResponse, ResolveRequest, ResolveResponse, RetryRequest, RetryResponse,
    WatchRequest, WatchResponse, WorkRequest, WorkResponse, outbox_server::Outbox,
};
use tonic::{Request, Response, Status, Streaming};

use crate::{access::Gate, dispatch, streams::Outgoing};

#[tonic::async_trait]
impl Outbox for Gate {
    type WatchStream = Outgoing<WatchResponse>;
    type WorkStream = Outgoing<WorkResponse>;

    async fn enqueue(
        &self,
        request: Request<EnqueueRequest>,
    ) -> Result<Response<EnqueueResponse>, Status> {
        self.call(("Outbox", "Enqueue"), Need::Enqueue, request, enqueue::enqueue).await
    }

    async fn get(&self, request: Request<GetRequest>) -> Result<Response<GetResponse>, Status> {
        self.call(("Outbox", "Get"), Need::Follow, request, async |caller, request| {
            Ok(GetResponse { job: Some(list::get(&caller, &request.job_id.parse()?).await?) })
        })
        .await
    }

    async fn watch(
        &self,
        request: Request<WatchRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        self.stream(Need::Follow, request, watch::watch).await
    }

    async fn list(&self, request: Request<ListRequest>) -> Result<Response<ListResponse>, Status> {
        self.call(("Outbox", "List"), Need::Read, request, list::list).await
    }

    async fn retry(
        &self,
        request: Request<RetryRequest>,
    ) -> Result<Response<RetryResponse>, Status> {
        self.call(("Outbox", "Retry"), Need::Edit, request, edit::retry).await
    }

    async fn cancel(
        &self,
        request: Request<CancelRequest>,
    ) -> Result<Response<CancelResponse>, Status> {
        self.call(("Outbox", "Cancel"), Need::Edit, request, edit::cancel).await
    }

    async fn resolve(
        &self,
        request: Request<ResolveRequest>,
    ) -> Result<Response<ResolveResponse>, Status> {
        self.call(("Outbox", "Resolve"), Need::Edit, request, edit::resolve).await
    }

    async fn work(
        &self,
        request: Request<Streaming<WorkRequest>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        self.stream(Need::Work, request, dispatch::serve).await
    }
}
