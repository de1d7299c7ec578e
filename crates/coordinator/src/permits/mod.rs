//! The `Permits` service.

mod exchange;
pub mod terms;

use ritmo_core::access::Need;
use ritmo_law::End;
use ritmo_proto::{
    AcquireRequest, AcquireResponse, ExchangeRequest, ExchangeResponse, ReportRequest,
    ReportResponse, permits_server::Permits,
};
use tokio::sync::oneshot;
use tonic::{Request, Response, Status, Streaming};

use crate::{access::Gate, fault::Fault, streams::Outgoing, trace};

#[tonic::async_trait]
impl Permits for Gate {
    type ExchangeStream = Outgoing<ExchangeResponse>;

    async fn acquire(
        &self,
        request: Request<AcquireRequest>,
    ) -> Result<Response<AcquireResponse>, Status> {
        self.call(("Permits", "Acquire"), Need::Permits, request, async |caller, request| {
            caller.budgets_loaded().await?;
            let want = terms::want(&caller, &request)?;
            let success_may_throttle = want.pace.success_may_throttle;
            let granted = caller.waiting().wait(want)?.await?;
            trace::waited_for_permit(
                &ritmo_core::trace::traceparent(&tracing::Span::current()),
                &granted,
            );
            Ok(AcquireResponse { permit: Some(terms::permit(&granted, success_may_throttle)) })
        })
        .await
    }

    async fn report(
        &self,
        request: Request<ReportRequest>,
    ) -> Result<Response<ReportResponse>, Status> {
        self.call(("Permits", "Report"), Need::Permits, request, async |caller, request| {
            let (receipt, stored) = oneshot::channel();
            let traceparent = ritmo_core::trace::traceparent(&tracing::Span::current());
            let notice = terms::notice(&caller, &request, &traceparent)?;
            let throttled = matches!(&notice.end, End::Answered(reading) if reading.throttled);
            caller.waiting().report(notice, Some(receipt))?;
            stored.await.map_err(|_| Fault::Stopping)??;
            Ok(ReportResponse { throttled })
        })
        .await
    }

    async fn exchange(
        &self,
        request: Request<Streaming<ExchangeRequest>>,
    ) -> Result<Response<Self::ExchangeStream>, Status> {
        self.stream(Need::Permits, request, exchange::serve).await
    }
}
