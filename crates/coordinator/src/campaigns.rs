//! The `Campaigns` service.

use jiff::Timestamp;
use ritmo_core::{Invalid, access::Need, bounds, hours::Hours, message};
use ritmo_proto::{
    AddOptOutsRequest, AddOptOutsResponse, BatchStatus, GetBatchRequest, GetBatchResponse,
    ListBatchesRequest, ListBatchesResponse, ListFingerprintsRequest, ListFingerprintsResponse,
    ListOptOutsRequest, ListOptOutsResponse, PauseBatchRequest, PauseBatchResponse,
    ReadSheetRequest, ReadSheetResponse, RemoveOptOutsRequest, RemoveOptOutsResponse,
    ResumeBatchRequest, ResumeBatchResponse, SaveSheetRequest, SaveSheetResponse, SetHoursRequest,
    SetHoursResponse, campaigns_server::Campaigns,
};
use tonic::{Request, Response, Status};

use crate::{
    access::{Caller, Gate},
    fault::Fault,
};

const SERVICE: &str = "Campaigns";
/// More than the largest file has.
const MOST_PARTS: u32 = 100_000;

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Campaigns for Gate {
    async fn get_batch(&self, request: Request<GetBatchRequest>) -> Answer<GetBatchResponse> {
        self.call((SERVICE, "GetBatch"), Need::Follow, request, async |caller, it| {
            let outbox = caller.account(&it.account).await?.outbox();
            bounds::label("batch", &it.batch)?;
            Ok(GetBatchResponse { batch: Some(outbox.batch(&it.batch).await?) })
        })
        .await
    }

    async fn list_batches(
        &self,
        request: Request<ListBatchesRequest>,
    ) -> Answer<ListBatchesResponse> {
        self.call((SERVICE, "ListBatches"), Need::Read, request, crate::batch_list::list).await
    }

    async fn pause_batch(&self, request: Request<PauseBatchRequest>) -> Answer<PauseBatchResponse> {
        self.call((SERVICE, "PauseBatch"), Need::Edit, request, async |caller, it| {
            Ok(PauseBatchResponse {
                batch: Some(pause(caller, &it.account, &it.batch, true).await?),
            })
        })
        .await
    }

    async fn resume_batch(
        &self,
        request: Request<ResumeBatchRequest>,
    ) -> Answer<ResumeBatchResponse> {
        self.call((SERVICE, "ResumeBatch"), Need::Edit, request, async |caller, it| {
            Ok(ResumeBatchResponse {
                batch: Some(pause(caller, &it.account, &it.batch, false).await?),
            })
        })
        .await
    }

    async fn set_hours(&self, request: Request<SetHoursRequest>) -> Answer<SetHoursResponse> {
        // Whoever may queue a batch may say when it goes.
        let need = if request.get_ref().batch.is_empty() { Need::Steer } else { Need::Enqueue };
        self.call((SERVICE, "SetHours"), need, request, async |caller, it| {
            let outbox = caller.account(&it.account).await?.outbox();
            bounds::label("batch", &it.batch)?;
            let hours = it.hours.as_ref().map(Hours::try_from).transpose()?;
            outbox.set_hours(&it.batch, hours.as_ref(), Timestamp::now()).await?;
            Ok(SetHoursResponse {})
        })
        .await
    }

    async fn add_opt_outs(
        &self,
        request: Request<AddOptOutsRequest>,
    ) -> Answer<AddOptOutsResponse> {
        self.call((SERVICE, "AddOptOuts"), Need::Enqueue, request, async |caller, it| {
            Ok(AddOptOutsResponse {
                changed: opt_out(caller, &it.account, &it.recipients, true).await?,
            })
        })
        .await
    }

    async fn remove_opt_outs(
        &self,
        request: Request<RemoveOptOutsRequest>,
    ) -> Answer<RemoveOptOutsResponse> {
        self.call((SERVICE, "RemoveOptOuts"), Need::Edit, request, async |caller, it| {
            let changed = opt_out(caller, &it.account, &it.recipients, false).await?;
            Ok(RemoveOptOutsResponse { changed })
        })
        .await
    }

    async fn list_opt_outs(
        &self,
        request: Request<ListOptOutsRequest>,
    ) -> Answer<ListOptOutsResponse> {
        self.call((SERVICE, "ListOptOuts"), Need::Read, request, async |caller, it| {
            let outbox = caller.account(&it.account).await?.outbox();
            let to = (!it.to.is_empty()).then(|| message::recipient(&it.to)).transpose()?;
            Ok(outbox.opt_outs(to.as_deref(), cursor(&it.page_token)?).await?)
        })
        .await
    }

    async fn list_fingerprints(
        &self,
        request: Request<ListFingerprintsRequest>,
    ) -> Answer<ListFingerprintsResponse> {
        self.call((SERVICE, "ListFingerprints"), Need::Enqueue, request, async |caller, it| {
            let account = caller.account(&it.account).await?;
            let (after, retention) = (cursor(&it.page_token)?, account.coordinator().retention);
            let (groups, next) = account.outbox().fingerprints(after, retention).await?;
            let next_page_token = next.map(|after| after.to_string()).unwrap_or_default();
            Ok(ListFingerprintsResponse { groups, next_page_token })
        })
        .await
    }

    async fn save_sheet(&self, request: Request<SaveSheetRequest>) -> Answer<SaveSheetResponse> {
        self.call((SERVICE, "SaveSheet"), Need::Enqueue, request, async |caller, it| {
            let account = caller.account(&it.account).await?;
            account.admit_messages().await?;
            check_part(&it.batch, &it.sheet, it.part_number)?;
            let part = it.part.unwrap_or_default();
            account.outbox().save_sheet(&it.batch, &it.sheet, it.part_number, &part).await?;
            Ok(SaveSheetResponse {})
        })
        .await
    }

    async fn read_sheet(&self, request: Request<ReadSheetRequest>) -> Answer<ReadSheetResponse> {
        self.call((SERVICE, "ReadSheet"), Need::Read, request, async |caller, it| {
            let outbox = caller.account(&it.account).await?.outbox();
            check_part(&it.batch, &it.sheet, it.part_number)?;
            Ok(ReadSheetResponse {
                part: outbox.read_sheet(&it.batch, &it.sheet, it.part_number).await?,
            })
        })
        .await
    }
}

async fn pause(
    caller: Caller,
    account: &str,
    batch: &str,
    paused: bool,
) -> Result<BatchStatus, Fault> {
    let outbox = caller.account(account).await?.outbox();
    bounds::name("batch", batch)?;
    if !outbox.pause_batch(batch, paused).await? {
        return Err(Fault::NotFound("the account has no jobs in a batch of that name".into()));
    }
    Ok(outbox.batch(batch).await?)
}

async fn opt_out(
    caller: Caller,
    account: &str,
    written: &[String],
    listed: bool,
) -> Result<u64, Fault> {
    let outbox = caller.account(account).await?.outbox();
    if written.len() > bounds::PAGE {
        return Err(Invalid::new("recipients", format!("takes at most {}", bounds::PAGE)).into());
    }
    let plain = written.iter().enumerate().map(|(place, to)| {
        message::recipient(to)
            .map_err(|it| Invalid::new(format!("recipients[{place}]"), it.problem))
    });
    Ok(outbox.opt_out(&plain.collect::<Result<Vec<_>, _>>()?, listed).await?)
}

fn cursor(page_token: &str) -> Result<u64, Invalid> {
    let cursor = if page_token.is_empty() { Some(0) } else { page_token.parse().ok() };
    let exact_in_lua = cursor.filter(|cursor| *cursor < 1 << 53);
    exact_in_lua.ok_or_else(|| Invalid::new("page_token", "is not one that a page gave"))
}

fn check_part(batch: &str, sheet: &str, number: u32) -> Result<(), Invalid> {
    if number >= MOST_PARTS {
        return Err(Invalid::new("part_number", format!("must be below {MOST_PARTS}")));
    }
    bounds::name("batch", batch).and(bounds::label("sheet", sheet))
}
