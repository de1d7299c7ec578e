//! Plain HTTP calls, each on a connection of its own.

use http::{Request, Response, request::Builder};
use http_body_util::BodyExt;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use ritmo_testkit::PATIENCE;

use super::Server;

pub async fn request(request: Request<String>) -> anyhow::Result<Response<String>> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let (head, body) = tokio::time::timeout(PATIENCE, client.request(request)).await??.into_parts();
    let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
    Ok(Response::from_parts(head, body))
}

pub async fn get(url: &str) -> anyhow::Result<Response<String>> {
    request(Request::get(url).body(String::new())?).await
}

/// Sends a Zapster message through a proxy, with any more `headers`.
pub async fn send_through(
    proxy: &Server,
    token: &str,
    text: &str,
    headers: &[(&str, &str)],
) -> Response<String> {
    let head = Request::post(format!("{}/zapster/v1/wa/messages", proxy.url()))
        .header("authorization", format!("Bearer {token}"))
        .header("x-instance-id", "phone");
    let head = headers.iter().fold(head, |head: Builder, (name, value)| head.header(*name, *value));
    let body = serde_json::json!({ "recipient": super::number(0), "text": text });
    request(head.body(body.to_string()).unwrap()).await.unwrap()
}
