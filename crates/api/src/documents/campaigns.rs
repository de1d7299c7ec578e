//! Campaigns, batches, sending hours and opt-outs.

use ritmo_campaign::{Campaign, Plan, Queued};
use ritmo_files::{Fault, Faults};
use ritmo_proto::{BatchStatus, ListOptOutsResponse, OptOut, SendingHours, WaitingBatch};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{jobs::CountsDocument, messages::MessageDocument, values::Moment};

/// The part of each day in which messages may go.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = SendingHours)]
pub struct HoursDocument {
    /// By the local clock. `22:00-06:00` runs over midnight.
    #[schema(examples("08:00-20:00"))]
    pub range: String,
    /// A name from the IANA database.
    #[schema(examples("America/Sao_Paulo"))]
    pub tz: String,
}

impl From<&SendingHours> for HoursDocument {
    fn from(hours: &SendingHours) -> Self {
        Self { range: hours.range.clone(), tz: hours.zone.clone() }
    }
}

/// The hours of a batch, or those of an account's bulk messages.
#[derive(Serialize, ToSchema)]
pub struct HoursInForce {
    pub hours: Option<HoursDocument>,
}

impl From<&BatchStatus> for HoursInForce {
    fn from(status: &BatchStatus) -> Self {
        let hours = if status.batch.is_empty() { &status.bulk_hours } else { &status.hours };
        Self { hours: hours.as_ref().map(Into::into) }
    }
}

/// How a batch stands.
#[derive(Serialize, ToSchema)]
#[schema(as = Batch)]
pub struct BatchDocument {
    /// Its jobs by state.
    #[serde(flatten)]
    counts: CountsDocument,
    paused: bool,
    /// Its own hours, which bind all its messages.
    hours: Option<HoursDocument>,
    /// The account's hours, which bind its bulk messages unless it has its own.
    bulk_hours: Option<HoursDocument>,
}

impl From<&BatchStatus> for BatchDocument {
    fn from(status: &BatchStatus) -> Self {
        Self {
            counts: (&status.counts.unwrap_or_default()).into(),
            paused: status.paused,
            hours: status.hours.as_ref().map(Into::into),
            bulk_hours: status.bulk_hours.as_ref().map(Into::into),
        }
    }
}

/// A batch that is paused or outside its hours.
#[derive(Serialize, ToSchema)]
#[schema(as = WaitingBatch)]
pub struct WaitingBatchDocument {
    batch: String,
    queued: u64,
    /// When its hours open, or null if it is paused.
    opens_at: Option<Moment>,
}

impl From<&WaitingBatch> for WaitingBatchDocument {
    fn from(it: &WaitingBatch) -> Self {
        Self { batch: it.batch.clone(), queued: it.queued, opens_at: it.opens_at.map(Moment) }
    }
}

/// What is wrong with one row of a file.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = RowFault)]
pub struct RowFaultDocument {
    /// As a spreadsheet numbers it.
    row: u64,
    /// In a workbook, the cell at fault, such as `C5`.
    #[serde(skip_serializing_if = "Option::is_none")]
    cell: Option<String>,
    /// The field of the message, or the heading of a placeholder's column.
    field: String,
    problem: String,
}

/// The rows of a file that have a fault.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = RowFaults)]
pub struct FaultsDocument {
    /// The first 10,000.
    faults: Vec<RowFaultDocument>,
    fault_count: u64,
}

impl From<&Faults> for FaultsDocument {
    fn from(faults: &Faults) -> Self {
        let one = |fault: &Fault| RowFaultDocument {
            row: fault.row,
            cell: fault.cell(),
            field: fault.cause.field.clone(),
            problem: crate::problem::with_fields(&fault.cause.problem),
        };
        Self { faults: faults.listed.iter().map(one).collect(), fault_count: faults.count }
    }
}

/// What became of a file, or would in a dry run.
#[derive(Serialize, ToSchema)]
#[schema(as = Campaign)]
pub struct CampaignDocument {
    account: String,
    batch: String,
    /// How many messages the file gives.
    count: u64,
    /// The first of them.
    preview: Vec<MessageDocument>,
    /// The names of the file's columns, and the sheet that was read.
    headings: Vec<String>,
    sheet: Option<String>,
    /// The rows that were skipped.
    #[serde(flatten)]
    skipped: FaultsDocument,
    /// Rows that the workbook hides, which are left out.
    hidden: u64,
    /// Rows that are the same as an earlier one. Each is a message of its own.
    duplicates: u64,
    /// Rows that already had their jobs.
    already_there: Option<u64>,
    /// Rows that the batch has had before, and whose jobs have gone. They are left out.
    forgotten: Option<u64>,
    /// Until the last message has gone, counting the sending hours.
    expected_seconds: Option<f64>,
    /// Rows that are likely to expire before their turn.
    expiring: Option<u64>,
    hours: Option<HoursDocument>,
    /// How many new jobs there are. A dry run leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    queued: Option<u64>,
    dry_run: bool,
}

impl CampaignDocument {
    /// There is no `plan` without a coordinator, and nothing is `queued` in a dry run.
    pub fn new(campaign: &Campaign, plan: Option<&Plan>, queued: Option<&Queued>) -> Self {
        let (summary, forecast) = (campaign.summary(), plan.map(|plan| &plan.forecast));
        let hours = forecast.and_then(|it| it.hours.as_ref()).map(SendingHours::from);
        Self {
            account: campaign.account.clone(),
            batch: campaign.batch.clone(),
            count: summary.messages,
            preview: summary.first_rows.iter().map(|row| (&row.message).into()).collect(),
            headings: campaign.file.headings.names.clone(),
            sheet: summary.sheet.clone(),
            skipped: (&summary.skipped).into(),
            hidden: summary.hidden,
            duplicates: summary.repeats,
            already_there: queued.map(|it| it.already_there).or(plan.map(|it| it.already_there)),
            forgotten: plan.map(|plan| plan.forgotten.as_ref().map_or(0, |it| it.rows)),
            expected_seconds: forecast.map(|it| it.seconds),
            expiring: forecast.map(|it| it.expiring),
            hours: hours.as_ref().map(Into::into),
            queued: queued.map(|it| it.queued),
            dry_run: queued.is_none(),
        }
    }
}

/// Someone who gets only urgent messages.
#[derive(Serialize, ToSchema)]
#[schema(as = OptOut)]
pub struct OptOutDocument {
    /// In plain form.
    to: String,
    since: Option<Moment>,
}

impl From<&OptOut> for OptOutDocument {
    fn from(entry: &OptOut) -> Self {
        Self { to: entry.to.clone(), since: entry.since.map(Moment) }
    }
}

/// A page of an opt-out list, in no order.
#[derive(Serialize, ToSchema)]
pub struct OptOutList {
    opt_outs: Vec<OptOutDocument>,
    /// How many the whole list has.
    total: u64,
    /// Empty on the last page.
    next_page_token: String,
}

impl From<ListOptOutsResponse> for OptOutList {
    fn from(page: ListOptOutsResponse) -> Self {
        let opt_outs = page.opt_outs.iter().map(Into::into).collect();
        Self { opt_outs, total: page.total, next_page_token: page.next_page_token }
    }
}

/// What became of a file of opt-outs.
#[derive(Serialize, ToSchema)]
pub struct Imported {
    /// How many recipients it has.
    count: u64,
    /// How many were not on the list before.
    changed: u64,
    /// Rows that the workbook hides, which are left out.
    hidden: u64,
    /// The rows that were skipped.
    #[serde(flatten)]
    skipped: FaultsDocument,
}

impl Imported {
    pub fn new(summary: &ritmo_files::Summary, changed: u64) -> Self {
        let skipped = (&summary.skipped).into();
        Self { count: summary.messages, changed, hidden: summary.hidden, skipped }
    }
}
