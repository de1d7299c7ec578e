//! Does what the scenarios ask with the Rust SDK. `../drivers.mjs` describes the commands.
//!
//! Usage: `ritmo-sdk-driver layer|permits`

mod calls;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use ritmo_client::{
    Certificate, Client, ClientTlsConfig, Error, Message, proto::watch_response::Update,
};
use serde_json::{Value, json};
use tonic::Code;
use tower::BoxError;
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

fn text(ask: &Value, field: &str) -> String {
    ask[field].as_str().unwrap_or_default().into()
}

fn client(ask: &Value) -> Result<Client, Error> {
    let mut builder = Client::builder([text(ask, "urls")]).api_key(text(ask, "api_key"));
    if let Some(ca) = ask["ca"].as_str() {
        builder = builder.tls(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca)));
    }
    builder.build()
}

async fn run(shared: Client, ask: &Value) -> Result<Value, BoxError> {
    let ritmo = if ask["urls"].is_string() { client(ask)? } else { shared };
    match ask["command"].as_str() {
        Some("call") => calls::call(ritmo, ask).await,
        Some("send") => {
            let [to, text, key, account] = ["to", "text", "key", "account"].map(|it| text(ask, it));
            let message = Message { to, text, key, ..Message::default() };
            let queued = ritmo.enqueue(account, "", [message]).await?.remove(0);
            Ok(json!({ "job": queued.job_id, "already_there": queued.already_there }))
        }
        Some("wait") => {
            let (mut watch, mut shown) = (ritmo.watch_job(text(ask, "job")), Value::Null);
            while let Some(Update::Job(job)) = watch.next().await? {
                let message_id = job.attempts.last().map(|attempt| &attempt.message_id);
                shown = json!({ "state": job.state().word(), "message_id": message_id });
            }
            Ok(shown)
        }
        _ => {
            let mut follow = ritmo.follow(text(ask, "account"), text(ask, "after"));
            let mut events = Vec::new();
            while ask["count"] != events.len() {
                let event = follow.next().await?;
                let kind = event.r#type().word().replacen('_', ".", 1);
                let key = event.job.and_then(|job| job.message).map(|message| message.key);
                events.push(json!({ "cursor": event.cursor, "type": kind, "key": key }));
            }
            Ok(json!({ "events": events }))
        }
    }
}

fn shown(error: &BoxError) -> Value {
    let ours = error.downcast_ref::<Error>();
    let kind = match ours.map(Error::code) {
        Some(Code::ResourceExhausted) => "RefusedError",
        Some(Code::Unavailable) => "UnavailableError",
        Some(Code::InvalidArgument) => "InvalidError",
        Some(Code::AlreadyExists) => "ConflictError",
        Some(Code::NotFound) => "NotFoundError",
        Some(Code::Unauthenticated | Code::PermissionDenied) => "DeniedError",
        _ => "other",
    };
    let retry_after = match ours {
        Some(Error::Refused { retry_after, .. }) => Some(retry_after.as_secs_f64()),
        _ => None,
    };
    json!({ "error": kind, "message": error.to_string(), "retry_after": retry_after })
}

#[tokio::main(worker_threads = 1)]
async fn main() -> Result<(), BoxError> {
    let spans = tracing_opentelemetry::layer().with_tracer(SdkTracerProvider::default().tracer(""));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(spans))?;
    let shared = Client::new(std::env::var("RITMO_COORDINATOR__URLS")?.split(','))?;
    for line in std::io::stdin().lines() {
        let (ask, shared): (Value, _) = (serde_json::from_str(&line?)?, shared.clone());
        tokio::spawn(async move {
            let span = tracing::info_span!("command");
            let parent = format!("00-{}-{}-01", text(&ask, "trace_id"), "1".repeat(16));
            ritmo_core::trace::set_parent(&span, &parent);
            let span = if ask["trace_id"].is_string() { span } else { tracing::Span::none() };
            let mut result =
                run(shared, &ask).instrument(span).await.unwrap_or_else(|error| shown(&error));
            result["id"] = ask["id"].clone();
            println!("{result}");
        });
    }
    shared.flush().await;
    Ok(())
}
