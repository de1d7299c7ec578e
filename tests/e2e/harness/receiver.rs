//! A webhook's receiver, which checks each post with the Standard Webhooks library.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use http::Request;
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use ritmo_proto::SetWebhookRequest;
use serde_json::Value;
use tokio::net::TcpListener;

use super::{Api, reply};

/// Lasts as long as the test's runtime.
pub struct Receiver {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// What it answers, or `None` while it hangs.
    status: Option<u16>,
    taken: Vec<Value>,
    posts: usize,
}

impl Receiver {
    pub const SECRET: &str = "whsec_dGhlIHNlY3JldCBvZiB0aGUgdGVzdCByZWNlaXZlcg==";

    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let receiver = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        receiver.answer(Some(204));
        let state = receiver.state.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let state = state.clone();
                let service = service_fn(move |request| take(state.clone(), request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        receiver
    }

    pub fn url(&self) -> String {
        format!("http://{}/ritmo", self.address)
    }

    /// Becomes the webhook of an account.
    pub async fn subscribe(&self, api: &Api, account: &str) {
        let (account, url, secret) = (account.into(), self.url(), Self::SECRET.into());
        let request = SetWebhookRequest { account, url, secret, ..Default::default() };
        api.events().set_webhook(request).await.unwrap();
    }

    /// Sets the status of its answers. With none, it hangs.
    pub fn answer(&self, status: Option<u16>) {
        self.state.lock().unwrap().status = status;
    }

    /// How many posts have come, answered or not.
    pub fn posts(&self) -> usize {
        self.state.lock().unwrap().posts
    }

    /// The events that it has answered with a 2xx.
    pub fn taken(&self) -> Vec<Value> {
        self.state.lock().unwrap().taken.clone()
    }
}

async fn take(
    state: Arc<Mutex<State>>,
    request: Request<Incoming>,
) -> Result<http::Response<String>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap_or_default().to_bytes();
    let verifier = standardwebhooks::Webhook::new(Receiver::SECRET).unwrap();
    if verifier.verify(&body, &head.headers).is_err() {
        return Ok(reply(401, ""));
    }
    state.lock().unwrap().posts += 1;
    let Some(status) = state.lock().unwrap().status else { return std::future::pending().await };
    let event: Value = serde_json::from_slice(&body).unwrap();
    assert_eq!(event["cursor"], head.headers["webhook-id"].to_str().unwrap());
    state.lock().unwrap().taken.extend((status < 300).then_some(event));
    Ok(reply(status, ""))
}
