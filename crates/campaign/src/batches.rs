//! Looks at and steers one batch.

use ritmo_client::{Client, Error};
use ritmo_core::hours::Hours;
use ritmo_proto::{
    BatchStatus, GetBatchRequest, PauseBatchRequest, ResumeBatchRequest, SetHoursRequest,
};

/// With an empty `batch`, only the account's hours count.
pub async fn get(client: &Client, account: &str, batch: &str) -> Result<BatchStatus, Error> {
    let request = &GetBatchRequest { account: account.into(), batch: batch.into() };
    let response = client.campaigns(|mut api| async move { api.get_batch(request.clone()).await });
    Ok(response.await?.into_inner().batch.unwrap_or_default())
}

pub async fn pause(client: &Client, account: &str, batch: &str) -> Result<BatchStatus, Error> {
    let request = &PauseBatchRequest { account: account.into(), batch: batch.into() };
    let response =
        client.campaigns(|mut api| async move { api.pause_batch(request.clone()).await });
    Ok(response.await?.into_inner().batch.unwrap_or_default())
}

pub async fn resume(client: &Client, account: &str, batch: &str) -> Result<BatchStatus, Error> {
    let request = &ResumeBatchRequest { account: account.into(), batch: batch.into() };
    let response =
        client.campaigns(|mut api| async move { api.resume_batch(request.clone()).await });
    Ok(response.await?.into_inner().batch.unwrap_or_default())
}

/// With an empty `batch`, they are the hours of the account's bulk messages.
pub async fn set_hours(
    client: &Client,
    account: &str,
    batch: &str,
    hours: Option<&Hours>,
) -> Result<(), Error> {
    let (account, batch, hours) = (account.into(), batch.into(), hours.map(Into::into));
    let request = &SetHoursRequest { account, batch, hours };
    client.campaigns(|mut api| async move { api.set_hours(request.clone()).await }).await.map(drop)
}
