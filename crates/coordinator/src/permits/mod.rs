//! The `Permits` service.

mod exchange;
pub mod terms;

use ritmo_core::access::Role;
use ritmo_proto::{
    AcquireRequest, AcquireResponse, ExchangeRequest, ExchangeResponse, ReportRequest,
    ReportResponse, permits_server::Permits,
};
use tokio::sync::oneshot;
use tonic::{Request, Response, Status, Streaming};

use crate::{Coordinator, fault::Fault, streams::Outgoing, trace};

#[tonic::async_trait]
impl Permits for Coordinator {
    type ExchangeStream = Outgoing<ExchangeResponse>;

    async fn acquire(
        &self,
        request: Request<AcquireRequest>,
    ) -> Result<Response<AcquireResponse>, Status> {
        self.call(("Permits", "Acquire"), Role::Permits, request, async |request| {
            self.directory.loaded().await?;
            let granted = self.waiting.wait(terms::want(&self.directory, &request)?)?.await?;
            trace::waited_for_permit(
                &ritmo_core::trace::traceparent(&tracing::Span::current()),
                &granted,
            );
            Ok(AcquireResponse { permit: Some(terms::permit(&granted)) })
        })
        .await
    }

    async fn report(
        &self,
        request: Request<ReportRequest>,
    ) -> Result<Response<ReportResponse>, Status> {
        self.call(("Permits", "Report"), Role::Permits, request, async |request| {
            let (receipt, stored) = oneshot::channel();
            let traceparent = ritmo_core::trace::traceparent(&tracing::Span::current());
            self.waiting
                .report(terms::notice(&self.directory, &request, &traceparent)?, Some(receipt))?;
            stored.await.map_err(|_| Fault::Stopping)??;
            Ok(ReportResponse {})
        })
        .await
    }

    async fn exchange(
        &self,
        request: Request<Streaming<ExchangeRequest>>,
    ) -> Result<Response<Self::ExchangeStream>, Status> {
        self.allow(request.metadata(), Role::Permits)?;
        self.open_stream(|this, answers| exchange::serve(this, request.into_inner(), answers))
    }
}
