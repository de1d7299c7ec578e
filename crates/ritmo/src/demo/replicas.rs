//! Replicas as people first write them: each keeps to the limit by itself, and obeys `Retry-After`.

use std::{cell::RefCell, time::Duration};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use http::{Request, StatusCode, header::RETRY_AFTER};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use ritmo_core::Limit;
use ritmo_proto::Message;
use ritmo_sandbox::Sandbox;
use serde_json::json;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::{INSTANCE, SENDERS, TOKEN};

/// Sends the messages from one shared queue.
pub async fn send(sandbox: &Sandbox, limit: Limit, messages: &[Message]) -> Result<()> {
    let queue = RefCell::new(messages.iter());
    let replicas = (0..SENDERS).map(|_| replica(sandbox, limit, || queue.borrow_mut().next()));
    try_join_all(replicas).await.map(drop)
}

async fn replica<'a>(
    sandbox: &Sandbox,
    limit: Limit,
    next: impl Fn() -> Option<&'a Message>,
) -> Result<()> {
    let client: Client<HttpConnector, String> = Client::builder(TokioExecutor::new()).build_http();
    let mut pace = interval(limit.window() / limit.requests());
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while let Some(message) = next() {
        loop {
            pace.tick().await;
            let request = Request::post(format!("{}/v1/wa/messages", sandbox.url()))
                .header("authorization", format!("Bearer {TOKEN}"))
                .header("x-instance-id", INSTANCE)
                .body(json!({ "recipient": message.to, "text": message.text }).to_string())?;
            let answer = client.request(request).await?;
            let Some(wait) = answer.headers().get(RETRY_AFTER) else {
                ensure!(answer.status() == StatusCode::OK, "the sandbox said {}", answer.status());
                break;
            };
            sleep(Duration::from_secs(wait.to_str()?.parse()?)).await;
        }
    }
    Ok(())
}
