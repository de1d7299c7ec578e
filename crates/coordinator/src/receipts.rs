//! The `Receipts` service.

use ritmo_core::{Invalid, access::Need, bounds};
use ritmo_proto::{ReceiptKind, RecordRequest, RecordResponse, receipts_server::Receipts};
use tonic::{Request, Response, Status};

use crate::{
    access::{Caller, Gate},
    fault::Fault,
};

#[tonic::async_trait]
impl Receipts for Gate {
    async fn record(
        &self,
        request: Request<RecordRequest>,
    ) -> Result<Response<RecordResponse>, Status> {
        self.call(("Receipts", "Record"), Need::Receipts, request, record).await
    }
}

async fn record(caller: Caller, request: RecordRequest) -> Result<RecordResponse, Fault> {
    let RecordRequest { account, mut receipts } = request;
    let account = caller.allow(&account)?;
    if receipts.len() > bounds::PAGE {
        return Err(Invalid::new("receipts", format!("takes at most {}", bounds::PAGE)).into());
    }
    if let Some(place) = receipts.iter().position(|it| it.kind() == ReceiptKind::Unspecified) {
        return Err(Invalid::new(format!("receipts[{place}].kind"), "is missing").into());
    }
    let record = account.coordinator().directory.account(account.name()).await?;
    // One webhook at a provider often serves all the instances of a token.
    receipts.retain(|it| it.instance.is_empty() || ["", &it.instance].contains(&&*record.instance));
    account.outbox().record(&receipts).await?;
    Ok(RecordResponse { provider: record.budget.provider().into() })
}
