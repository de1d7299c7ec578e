//! The `Outbox` service.

mod enqueue;
mod jobs;

use ritmo_core::access::Role;
use ritmo_proto::{
    CancelRequest, CancelResponse, EnqueueRequest, EnqueueResponse, GetRequest, GetResponse,
    ListRequest, ListResponse, RetryRequest, RetryResponse, WatchRequest, WatchResponse,
    WorkRequest, WorkResponse, outbox_server::Outbox,
};
use tonic::{Request, Response, Status, Streaming};

use crate::{Coordinator, dispatch, streams::Outgoing};

#[tonic::async_trait]
impl Outbox for Coordinator {
    type WatchStream = Outgoing<WatchResponse>;
    type WorkStream = Outgoing<WorkResponse>;

    async fn enqueue(
        &self,
        request: Request<EnqueueRequest>,
    ) -> Result<Response<EnqueueResponse>, Status> {
        self.call(("Outbox", "Enqueue"), Role::Enqueue, request, |request| {
            enqueue::enqueue(self, request)
        })
        .await
    }

    async fn get(&self, request: Request<GetRequest>) -> Result<Response<GetResponse>, Status> {
        self.call(("Outbox", "Get"), Role::Enqueue, request, async |request| {
            Ok(GetResponse { job: Some(jobs::get(self, &request.job_id.parse()?).await?) })
        })
        .await
    }

    async fn watch(
        &self,
        request: Request<WatchRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        self.allow(request.metadata(), Role::Enqueue)?;
        self.open_stream(|this, updates| jobs::watch(this, request.into_inner(), updates))
    }

    async fn list(&self, request: Request<ListRequest>) -> Result<Response<ListResponse>, Status> {
        self.call(("Outbox", "List"), Role::Admin, request, |request| jobs::list(self, request))
            .await
    }

    async fn retry(
        &self,
        request: Request<RetryRequest>,
    ) -> Result<Response<RetryResponse>, Status> {
        self.call(("Outbox", "Retry"), Role::Admin, request, |request| jobs::retry(self, request))
            .await
    }

    async fn cancel(
        &self,
        request: Request<CancelRequest>,
    ) -> Result<Response<CancelResponse>, Status> {
        self.call(("Outbox", "Cancel"), Role::Admin, request, |request| jobs::cancel(self, request))
            .await
    }

    async fn work(
        &self,
        request: Request<Streaming<WorkRequest>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        self.allow(request.metadata(), Role::Worker)?;
        self.open_stream(|this, out| dispatch::serve(this, request.into_inner(), out))
    }
}
