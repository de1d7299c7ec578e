//! Queues a file, and gives its results back as one.

use std::{fs::File, io::Seek};

use axum::{
    Json,
    body::Body,
    response::{IntoResponse, Response},
};
use http::{
    StatusCode,
    header::{CONTENT_DISPOSITION, CONTENT_TYPE},
};
use ritmo_campaign::{Campaign, Queued, Wishes, batches};
use ritmo_client::Client;
use ritmo_core::{Invalid, hours};
use ritmo_files::{Form, Options};
use serde::Deserialize;
use tokio_util::io::ReaderStream;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Routes;
use crate::{
    documents::{
        campaigns::CampaignDocument,
        values::{Moment, PriorityWord},
    },
    input::{Path, Query},
    problem::Problem,
    relay::Relay,
    upload::{self, FileBytes, parse},
};

const XLSX: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

pub fn routes() -> Routes {
    Routes::default().routes(routes!(send_file)).routes(routes!(export_batch))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FileQuery {
    /// The file's name. Without its extension, it names the batch.
    #[param(example = "march.xlsx")]
    name: String,
    /// Another name for the batch. With it, a file that repeats other batches is not refused.
    batch: Option<String>,
    /// One text for every row, with `{Column}` placeholders.
    text: Option<String>,
    /// For rows that give none.
    media_url: Option<String>,
    /// The sheet of a workbook. The default is the only one that has a header.
    sheet: Option<String>,
    /// The heading that stands for `to`.
    to_column: Option<String>,
    /// The heading that stands for `text`.
    text_column: Option<String>,
    /// Where numbers without a + are from: `BR` or `55`.
    country: Option<String>,
    /// How a workbook's amounts and dates are seen, such as `pt-BR`. The default follows `country`.
    locale: Option<String>,
    /// The encoding of a text file. The default is to detect it.
    encoding: Option<String>,
    /// For rows that give none. The default is `bulk`.
    priority: Option<PriorityWord>,
    /// For rows that give none.
    not_before: Option<Moment>,
    /// For rows that give none.
    expires_at: Option<Moment>,
    /// The batch's sending hours, such as `08:00-20:00`. They need `tz`.
    hours: Option<String>,
    /// The zone of `hours`, and of times in the file that have none, such as `America/Sao_Paulo`.
    tz: Option<String>,
    /// Leaves out the rows that have a fault, and queues the rest.
    skip_invalid: Option<bool>,
    /// Sends rows that have been queued before.
    again: Option<bool>,
    /// Checks and answers as usual, but queues nothing.
    dry_run: Option<bool>,
}

impl FileQuery {
    pub fn wishes(self, account: String) -> Result<Wishes, Invalid> {
        if self.text.is_some() && self.text_column.is_some() {
            return Err(Invalid::new("text", "takes the place of text_column"));
        }
        let encoding = self.encoding.as_deref().map(ritmo_files::encoding).transpose();
        let reading = Options {
            text: parse("text", self.text)?,
            media_url: self.media_url,
            sheet: self.sheet,
            to_column: self.to_column,
            text_column: self.text_column,
            country: parse("country", self.country)?,
            locale: parse("locale", self.locale)?,
            encoding: encoding.map_err(|problem| Invalid::new("encoding", problem))?,
            priority: self.priority.map(|word| word.0),
            not_before: self.not_before.map(|time| time.0),
            expires_at: self.expires_at.map(|time| time.0),
            zone: self.tz.as_deref().map(hours::zone).transpose()?,
            skip_invalid: self.skip_invalid.unwrap_or_default(),
            ..Options::default()
        };
        let (file_name, again) = (self.name.into(), self.again.unwrap_or_default());
        Ok(Wishes { account, file_name, batch: self.batch, hours: self.hours, again, reading })
    }
}

/// Queues a workbook, a CSV file or JSON Lines
///
/// The body is the file, of up to 512 MiB. A repeat of the request queues only what is missing. A
/// fault in a row gives 400 with `rows`, and a file that has been sent before gives 409.
#[utoipa::path(post, path = "/v1/accounts/{account}/campaigns", tag = "campaigns",
    params(("account" = String, Path), FileQuery),
    request_body(content = FileBytes, content_type = "application/octet-stream"),
    responses(
        (status = 202, body = CampaignDocument, description = "The messages are in the outbox."),
        (status = 200, body = CampaignDocument, description = "With `dry_run`, the file is sound."),
    ))]
async fn send_file(
    relay: Relay,
    Path(account): Path<String>,
    Query(query): Query<FileQuery>,
    request: axum::extract::Request,
) -> Result<(StatusCode, Json<CampaignDocument>), Problem> {
    batches::get(&relay, &account, "").await?;
    let (dry_run, wishes) = (query.dry_run.unwrap_or_default(), query.wishes(account)?);
    let (file, turn) = upload::receive(request).await?;
    upload::finish(turn, async move { run(&relay, file, wishes, dry_run).await }).await
}

async fn run(
    client: &Client,
    file: File,
    wishes: Wishes,
    dry_run: bool,
) -> Result<(StatusCode, Json<CampaignDocument>), Problem> {
    let mut campaign = Campaign::read(client, file, wishes).await?;
    let plan = campaign.plan().await?;
    if dry_run {
        return Ok((StatusCode::OK, Json(CampaignDocument::new(&campaign, Some(&plan), None))));
    }
    let queued = queue(&mut campaign).await?;
    Ok((StatusCode::ACCEPTED, Json(CampaignDocument::new(&campaign, Some(&plan), Some(&queued)))))
}

/// Queues a campaign that has been planned.
pub async fn queue(campaign: &mut Campaign) -> Result<Queued, Problem> {
    let queued = campaign.queue(|_| {}).await?;
    if queued.conflicts.count > 0 {
        let detail = "other messages took some of the file's keys meanwhile; the rest are queued";
        let mut problem = Problem::new(StatusCode::CONFLICT, "conflict", detail);
        problem.rows = Some(Box::new((&queued.conflicts).into()));
        return Err(problem);
    }
    Ok(queued)
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum ExportFormat {
    Xlsx,
    Csv,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ExportQuery {
    /// The default is `xlsx`.
    #[param(inline)]
    format: Option<ExportFormat>,
    /// The zone of its times, such as `America/Sao_Paulo`. The default is UTC.
    tz: Option<String>,
}

/// Gives a batch's own rows and columns, with what became of each row
#[utoipa::path(get, path = "/v1/accounts/{account}/batches/{batch}/export", tag = "campaigns",
    params(("account" = String, Path), ("batch" = String, Path), ExportQuery),
    responses((status = 200, description = "The results sheet.", content(
        (FileBytes = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
        (FileBytes = "text/csv"),
    ))))]
async fn export_batch(
    relay: Relay,
    Path((account, batch)): Path<(String, String)>,
    Query(query): Query<ExportQuery>,
) -> Result<Response, Problem> {
    let form = if let Some(ExportFormat::Csv) = query.format { Form::Csv } else { Form::Xlsx };
    results(Client::clone(&relay), (account, batch), form, query.tz.as_deref()).await
}

/// A batch's results, as a file to save.
pub async fn results(
    client: Client,
    (account, batch): (String, String),
    form: Form,
    tz: Option<&str>,
) -> Result<Response, Problem> {
    batches::get(&client, &account, &batch).await?;
    let zone = hours::zone(tz.unwrap_or("UTC"))?;
    let (media_type, name) = match form {
        Form::Csv => ("text/csv; charset=utf-8", "results.csv"),
        Form::Xlsx => (XLSX, "results.xlsx"),
    };
    let mut file = tempfile::tempfile()?;
    let out = file.try_clone()?;
    let export =
        async move { ritmo_campaign::export(&client, (&account, &batch), out, form, zone).await };
    upload::finish(upload::turn().await?, export).await?;
    file.rewind()?;
    let body =
        Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 16));
    let headers = [
        (CONTENT_TYPE, media_type.into()),
        (CONTENT_DISPOSITION, format!("attachment; filename={name}")),
    ];
    Ok((headers, body).into_response())
}
