//! Sends five messages with a paced HTTP client, and one through the outbox.

use std::env;

use http::Request;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{client::legacy, rt::TokioExecutor};
use ritmo_client::{Budget, Client, Message, PaceLayer, proto::watch_response::Update};
use tower::{BoxError, Layer, ServiceExt};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (token, to) = (env::var("ZAPSTER_TOKEN")?, env::var("RECIPIENT")?);
    let coordinator = env::var("COORDINATOR").unwrap_or("127.0.0.1:7420".into());
    let ritmo = Client::new([format!("http://{coordinator}")])?;

    #[allow(deprecated, reason = "rustls has one provider here, so there is none to choose")]
    let https = HttpsConnectorBuilder::new().with_native_roots()?.https_or_http().enable_http1();
    let http = legacy::Client::builder(TokioExecutor::new()).build(https.build());
    let paced = PaceLayer::new(ritmo.clone(), Budget::token("zapster", &token)).layer(http);
    for n in 0..5 {
        let body = serde_json::json!({ "recipient": to, "text": format!("Hello from Rust {n}") });
        let request = Request::post(env::var("ZAPSTER_URL")? + "/v1/wa/messages")
            .header("authorization", format!("Bearer {token}"))
            .header("x-instance-id", env::var("ZAPSTER_INSTANCE")?)
            .header("content-type", "application/json")
            .body(body.to_string())?;
        println!("{}", paced.clone().oneshot(request).await?.status());
    }
    ritmo.flush().await;

    let message = Message { to, text: "Hello from the outbox".into(), ..Message::default() };
    for queued in ritmo.enqueue("shop", "examples", [message]).await? {
        let mut watch = ritmo.watch_job(queued.job_id);
        while let Some(Update::Job(job)) = watch.next().await? {
            println!("{} is {}", job.id, job.state().word());
        }
    }
    Ok(())
}
