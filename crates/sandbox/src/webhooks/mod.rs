//! Posts each provider's webhooks to the addresses in [`Settings::receipts`](crate::Settings).

mod payloads;

use std::{collections::HashMap, str::FromStr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Uri, header::CONTENT_TYPE};
use http_body_util::Full;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde::Deserialize;
use serde_json::Value;
use tokio::{
    sync::{Semaphore, mpsc},
    time::{sleep, timeout},
};

use self::payloads::Stage;
use crate::{Arrival, Dialect, Settings, provider::REMEMBERED};

/// The messages whose webhooks may wait. Any more get none.
const BACKLOG: usize = 100_000;
const AT_ONCE: usize = 64;
const TRIES: u32 = 8;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(10);

/// Where webhooks go, written `URL` for those of all instances, or `INSTANCE=URL`.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct ReceiptAddress {
    instance: Option<String>,
    url: Uri,
}

impl FromStr for ReceiptAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = text.split_once('=').filter(|_| !text.starts_with("http://"));
        let url = named.map_or(text, |(_, url)| url).parse::<Uri>().ok();
        let url = url.filter(|url| url.scheme_str() == Some("http"));
        let url = url.ok_or("must be an http:// URL, or INSTANCE=URL")?;
        Ok(Self { instance: named.map(|(instance, _)| instance.into()), url })
    }
}

impl TryFrom<String> for ReceiptAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Webhooks that are posted one after another.
pub(crate) type Posts = (Uri, Vec<Value>);

pub(crate) struct Webhooks {
    queue: mpsc::Sender<Posts>,
    /// The provider as which each instance has last sent.
    dialects: HashMap<String, Dialect>,
}

impl Webhooks {
    pub fn new() -> (Self, mpsc::Receiver<Posts>) {
        let (queue, queued) = mpsc::channel(BACKLOG);
        (Self { queue, dialects: HashMap::new() }, queued)
    }

    pub fn of_message(&mut self, arrival: &Arrival, settings: &Settings) {
        if settings.receipts.is_empty() || !arrival.delivered {
            return;
        }
        if self.dialects.len() < REMEMBERED {
            self.dialects.insert(arrival.instance.clone(), arrival.provider);
        }
        let stages: &[_] = match &arrival.text {
            text if text.contains("#undeliverable") => &[Stage::Sent, Stage::Undeliverable],
            text if text.contains("#unread") => &[Stage::Sent, Stage::Delivered],
            _ => &[Stage::Sent, Stage::Delivered, Stage::Read],
        };
        let bodies = stages.iter().filter_map(|stage| payloads::of_message(arrival, *stage));
        self.post(&arrival.instance, bodies.collect(), settings);
    }

    pub fn of_instance(&self, instance: &str, connected: bool, settings: &Settings) {
        let dialect = settings.only.or(self.dialects.get(instance).copied());
        let body = payloads::of_instance(dialect.unwrap_or(Dialect::Zapster), instance, connected);
        self.post(instance, body.into_iter().collect(), settings);
    }

    fn post(&self, instance: &str, bodies: Vec<Value>, settings: &Settings) {
        for address in &settings.receipts {
            if address.instance.as_ref().is_none_or(|only| only == instance) {
                let _ = self.queue.try_send((address.url.clone(), bodies.clone()));
            }
        }
    }
}

pub(crate) async fn deliver(mut queued: mpsc::Receiver<Posts>) {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let room = Arc::new(Semaphore::new(AT_ONCE));
    while let (Ok(place), Some((url, bodies))) =
        (room.clone().acquire_owned().await, queued.recv().await)
    {
        let client = client.clone();
        tokio::spawn(async move {
            for body in bodies {
                post_until_taken(&client, &url, body.to_string().into()).await;
            }
            drop(place);
        });
    }
}

async fn post_until_taken(client: &Client<HttpConnector, Full<Bytes>>, url: &Uri, body: Bytes) {
    for failures in 0..TRIES {
        let request = Request::post(url).header(CONTENT_TYPE, "application/json");
        let Ok(request) = request.body(body.clone().into()) else { return };
        match timeout(PATIENCE, client.request(request)).await {
            Ok(Ok(answer)) if answer.status().is_success() => return,
            _ => sleep(FIRST_BACKOFF * (1 << failures)).await,
        }
    }
}
