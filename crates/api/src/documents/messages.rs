//! Messages, as they are handed in and as they are shown.

use ritmo_core::Invalid;
use ritmo_files::Country;
use ritmo_proto::{EnqueueRequest, Enqueued, Message, Priority};
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::{Map, Value};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{
        ArrayBuilder, Object, ObjectBuilder, OneOfBuilder, RefOr, Schema, Type,
        schema::AdditionalProperties,
    },
};

use super::{
    jobs::JobDocument,
    values::{Moment, PriorityWord},
};

/// A message as it was queued.
#[derive(Serialize, ToSchema)]
#[schema(as = Message)]
pub struct MessageDocument {
    /// The recipient, in plain form.
    to: String,
    text: String,
    media_url: String,
    priority: PriorityWord,
    key: String,
    not_before: Option<Moment>,
    expires_at: Option<Moment>,
    extra_json: String,
}

impl From<&Message> for MessageDocument {
    fn from(message: &Message) -> Self {
        Self {
            to: message.to.clone(),
            text: message.text.clone(),
            media_url: message.media_url.clone(),
            priority: PriorityWord(Priority::ALL[message.priority().rank()]),
            key: message.key.clone(),
            not_before: message.not_before.map(Moment),
            expires_at: message.expires_at.map(Moment),
            extra_json: message.extra_json.clone(),
        }
    }
}

/// One WhatsApp message. It needs `text`, `media_url` or `extra_json`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    /// A number with its country code, or a group.
    #[schema(examples("+55 11 99999-9999"))]
    to: String,
    /// The text, or the caption of the media.
    #[schema(examples("Your order has shipped"))]
    text: Option<String>,
    /// An http or https URL that the provider fetches.
    media_url: Option<String>,
    /// The default is `normal`.
    priority: Option<PriorityWord>,
    /// One key gives one job, for as long as the job is kept.
    key: Option<String>,
    /// It is not sent before this time.
    not_before: Option<Moment>,
    /// It is not sent after this time, which must be in the future.
    expires_at: Option<Moment>,
    #[serde(default, deserialize_with = "object_as_text")]
    #[schema(schema_with = extra_json_schema)]
    extra_json: String,
}

fn object_as_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text),
        object @ Value::Object(_) => Ok(object.to_string()),
        _ => Err(D::Error::custom("must be a JSON object")),
    }
}

fn extra_json_schema() -> Object {
    let description = "The provider's own fields, such as buttons: an object, or its JSON as text.";
    let types = [Type::Object, Type::String, Type::Null].into_iter();
    let types: utoipa::openapi::schema::SchemaType = types.collect();
    ObjectBuilder::new().schema_type(types).description(Some(description)).build()
}

impl NewMessage {
    pub(crate) fn build(self, country: Option<&Country>) -> Result<Message, Invalid> {
        Ok(Message {
            to: ritmo_files::recipient(&self.to, country)?,
            text: self.text.unwrap_or_default(),
            media_url: self.media_url.unwrap_or_default(),
            priority: self.priority.map_or(Priority::Normal, |word| word.0).into(),
            key: self.key.unwrap_or_default(),
            not_before: self.not_before.map(|time| time.0),
            expires_at: self.expires_at.map(|time| time.0),
            extra_json: self.extra_json,
        })
    }
}

/// What a request says of all its messages.
#[derive(Deserialize, ToSchema)]
pub(crate) struct SendOptions {
    /// A label for the jobs. Within a priority, batches take turns.
    batch: Option<String>,
    /// Where numbers without a + are from: `BR` or `55`.
    country: Option<String>,
    /// Checks and answers as usual, but queues nothing.
    dry_run: Option<bool>,
}

impl SendOptions {
    /// Moves its own members out of a request's body.
    pub fn take_from(body: &mut Map<String, Value>) -> Map<String, Value> {
        static NAMES: std::sync::LazyLock<Vec<String>> =
            std::sync::LazyLock::new(|| object::<SendOptions>().properties.into_keys().collect());
        NAMES.iter().filter_map(|name| body.remove_entry(name)).collect()
    }

    pub fn country(&self) -> Result<Option<Country>, Invalid> {
        let country = self.country.as_deref().map(str::parse::<Country>).transpose();
        country.map_err(|problem| Invalid::new("country", problem))
    }

    pub fn request(self, account: String, messages: Vec<Message>) -> EnqueueRequest {
        let (batch, dry_run) = (self.batch.unwrap_or_default(), self.dry_run.unwrap_or_default());
        EnqueueRequest { account, batch, messages, dry_run, fingerprints: Vec::new() }
    }
}

fn object<T: PartialSchema>() -> Object {
    match T::schema() {
        RefOr::T(Schema::Object(object)) => object,
        _ => Object::default(),
    }
}

/// Describes the two forms of a request: one message, or a list of them, beside the options.
pub(crate) struct SendBody;

impl PartialSchema for SendBody {
    fn schema() -> RefOr<Schema> {
        let list = ArrayBuilder::new().items(NewMessage::schema()).min_items(Some(1));
        let many = ObjectBuilder::new()
            .property("messages", list.max_items(Some(ritmo_core::bounds::PAGE)))
            .required("messages")
            .additional_properties(Some(AdditionalProperties::FreeForm(false)));
        let with_options = |mut form: Object| {
            form.properties.extend(object::<SendOptions>().properties);
            form
        };
        let forms = OneOfBuilder::new().item(with_options(object::<NewMessage>()));
        Schema::OneOf(forms.item(with_options(many.build())).build()).into()
    }
}

impl ToSchema for SendBody {}

/// What became of one message.
#[derive(Serialize, ToSchema)]
#[schema(as = Enqueued)]
pub struct EnqueuedDocument {
    /// Its job. It is empty for a new message in a dry run.
    pub job_id: String,
    /// Its key already had this job, so nothing new was queued.
    pub already_there: bool,
    /// With `wait`, the job as it was last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobDocument>,
}

impl From<Enqueued> for EnqueuedDocument {
    fn from(enqueued: Enqueued) -> Self {
        Self { job_id: enqueued.job_id, already_there: enqueued.already_there, job: None }
    }
}

impl EnqueuedDocument {
    pub(crate) fn has_ended(&self) -> bool {
        self.job.as_ref().is_some_and(|job| !job.state.0.is_open())
    }
}

/// What became of a list of messages.
#[derive(Serialize, ToSchema)]
pub(crate) struct ManyEnqueued {
    /// How many new jobs there are.
    queued: usize,
    /// How many keys already had their jobs.
    already_there: usize,
    /// In the order of the request.
    jobs: Vec<EnqueuedDocument>,
}

impl ManyEnqueued {
    pub fn new(jobs: Vec<EnqueuedDocument>, dry_run: bool) -> Self {
        let already_there = jobs.iter().filter(|job| job.already_there).count();
        Self { queued: if dry_run { 0 } else { jobs.len() - already_there }, already_there, jobs }
    }
}

/// It has the form of the request.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum SendAnswer {
    One(Box<EnqueuedDocument>),
    Many(ManyEnqueued),
}
