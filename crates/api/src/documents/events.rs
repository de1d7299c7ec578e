//! Events and webhooks.

use ritmo_proto::{Event, EventType, ReadResponse, SetWebhookResponse, Webhook};
use serde::{Deserialize, Serialize};
use utoipa::{
    IntoParams, ToSchema,
    openapi::{Object, ObjectBuilder, Type},
};

use super::{jobs::JobDocument, values::Moment};

/// One thing that happened in an account. It is also the body of a webhook's post.
#[derive(Serialize, ToSchema)]
#[schema(as = Event)]
pub struct EventDocument {
    #[schema(schema_with = type_schema)]
    pub r#type: String,
    /// When Ritmo stored it.
    timestamp: Option<Moment>,
    /// Unique to this event. Give it as `after` to go on from here.
    cursor: String,
    /// How many events between the cursor that was given and this one have passed the retention.
    missed: u64,
    data: EventData,
}

/// What an event is about.
#[derive(Serialize, ToSchema)]
pub struct EventData {
    account: String,
    /// The job that it happened to, or empty.
    job_id: String,
    /// That job as it is now, which may be later than the event. Null once the job has gone.
    job: Option<JobDocument>,
    /// Why the account was halted, or empty.
    reason: String,
}

/// `job.sent`, as Standard Webhooks names types.
fn dotted(its_type: EventType) -> String {
    its_type.word().replacen('_', ".", 1)
}

fn type_schema() -> Object {
    let types = (1..).map_while(|number| EventType::try_from(number).ok()).map(dotted);
    ObjectBuilder::new().schema_type(Type::String).enum_values(Some(types)).build()
}

impl From<&Event> for EventDocument {
    fn from(event: &Event) -> Self {
        Self {
            r#type: dotted(event.r#type()),
            timestamp: event.timestamp.map(Moment),
            cursor: event.cursor.clone(),
            missed: event.missed,
            data: EventData {
                account: event.account.clone(),
                job_id: event.job_id.clone(),
                job: event.job.as_ref().map(JobDocument::from),
                reason: event.reason.clone(),
            },
        }
    }
}

/// An event as one line of JSON.
pub fn event_json(event: &Event) -> String {
    serde_json::json!(EventDocument::from(event)).to_string()
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct EventQuery {
    /// Whose events.
    pub account: String,
    /// A cursor, or `now` to skip all events so far. The default is to start at the oldest.
    pub after: Option<String>,
    /// The most events on a page. The default is 100.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
}

/// A page of events, oldest first. It may hold fewer than were asked for, even when more follow.
#[derive(Serialize, ToSchema)]
#[schema(as = EventPage)]
pub(crate) struct EventPageDocument {
    events: Vec<EventDocument>,
    /// The `after` of the next page. It is there even when there are no events.
    cursor: String,
    /// Whether more events are there already.
    more: bool,
}

impl From<ReadResponse> for EventPageDocument {
    fn from(ReadResponse { events, cursor, more }: ReadResponse) -> Self {
        Self { events: events.iter().map(EventDocument::from).collect(), cursor, more }
    }
}

/// Where an account's events are posted, and how that is going.
#[derive(Serialize, ToSchema)]
#[schema(as = Webhook)]
pub struct WebhookDocument {
    account: String,
    url: String,
    /// The receiver has taken every event up to this one.
    cursor: String,
    /// How many events it has yet to take.
    pending: u64,
    /// Why the last try failed, or empty.
    problem: String,
    /// When the first of the tries that have failed in a row did.
    failing_since: Option<Moment>,
    /// The secret that signs its posts. It is shown only when the webhook is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
}

impl From<Webhook> for WebhookDocument {
    fn from(Webhook { account, url, cursor, pending, problem, failing_since }: Webhook) -> Self {
        let failing_since = failing_since.map(Moment);
        Self { account, url, cursor, pending, problem, failing_since, secret: None }
    }
}

impl From<SetWebhookResponse> for WebhookDocument {
    fn from(set: SetWebhookResponse) -> Self {
        Self { secret: Some(set.secret), ..set.webhook.unwrap_or_default().into() }
    }
}

/// Where to post an account's events.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewWebhook {
    /// An https URL.
    #[schema(examples("http://127.0.0.1:3000/ritmo"))]
    pub url: String,
    /// `whsec_` and 24 to 64 bytes in base64. Without it, a webhook keeps its secret, and a new one
    /// gets a random one.
    pub secret: Option<String>,
    /// A cursor or `now`, to post from there. Without it, a webhook goes on where it was, and a new
    /// one starts now.
    pub after: Option<String>,
    /// Allows a plain http URL that is not on loopback.
    pub allow_http: Option<bool>,
}

/// The account has no webhook.
#[derive(Serialize, ToSchema)]
pub struct WebhookRemoved {
    /// Whether it had one.
    pub removed: bool,
}
