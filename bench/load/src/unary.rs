//! Unary gRPC calls straight on `h2`, with the same code for Ritmo and for its peer.

use std::{rc::Rc, time::Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use http::{HeaderValue, Request, StatusCode, Uri, header};
use prost::Message;
use ritmo_client::{Budget, report::Fate};
use ritmo_proto::{AcquireRequest, AcquireResponse};

use crate::{Callers, LoadRun, connect};

const CALLERS_PER_CONNECTION: usize = 64;
/// The flag and the length before each gRPC message.
const PREFIX: usize = 5;

#[derive(Message)]
struct RateLimitRequest {
    #[prost(string, tag = "1")]
    domain: String,
    #[prost(message, repeated, tag = "2")]
    descriptors: Vec<RequestDescriptor>,
}

#[derive(Message)]
struct RequestDescriptor {
    #[prost(btree_map = "string, string", tag = "1")]
    entries: std::collections::BTreeMap<String, String>,
}

pub async fn limitador(load: &Rc<LoadRun>, callers: &mut Callers) -> Result<()> {
    let request = |token| RateLimitRequest {
        domain: "bench".into(),
        descriptors: vec![RequestDescriptor { entries: [("k".into(), token)].into() }],
    };
    let requests: Rc<[Bytes]> = load.tokens().map(|token| frame(&request(token))).collect();
    for (caller, (url, sender)) in connections(load).await?.into_iter().enumerate() {
        let method = format!("{url}envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit");
        let (load, requests, method) = (load.clone(), requests.clone(), method.parse()?);
        callers.spawn_local(async move {
            loop {
                let began = Instant::now();
                let reply = call(&sender, &method, requests[load.pick(caller)].clone()).await?;
                // Field 1 is the overall code, and 1 means OK.
                ensure!(reply[..] == [8, 1], "the peer refused");
                load.meter.record(began, Instant::now());
            }
        });
    }
    Ok(())
}

/// As a stock client does it, with no time of the write. Only Acquire is timed, since only that
/// holds a request back, and the caller's next one follows the Report's answer.
pub async fn acquire_and_report(load: &Rc<LoadRun>, callers: &mut Callers) -> Result<()> {
    let request = |budget: Budget| AcquireRequest {
        budget: Some(budget.to_proto()),
        will_report: true,
        ..Default::default()
    };
    let requests: Rc<[Bytes]> = load.budgets().map(|budget| frame(&request(budget))).collect();
    let provider = load.provider()?;
    for (caller, (url, sender)) in connections(load).await?.into_iter().enumerate() {
        let method = |name| format!("{url}ritmo.v1.Permits/{name}").parse::<Uri>();
        let (acquire, report) = (method("Acquire")?, method("Report")?);
        let (load, requests, provider) = (load.clone(), requests.clone(), provider.clone());
        callers.spawn_local(async move {
            loop {
                let (token, began) = (load.pick(caller), Instant::now());
                let reply = call(&sender, &acquire, requests[token].clone()).await?;
                let permit = AcquireResponse::decode(reply)?.permit.unwrap_or_default();
                ensure!(permit.fresh_seconds > 0.0, "the reply holds no permit");
                let now = Instant::now();
                load.meter.record(began, now);
                let fate =
                    Fate::answered(None, StatusCode::OK, provider.borrow_mut().answer(token, now));
                call(&sender, &report, frame(&fate.into_request(permit.id, now))).await?;
            }
        });
    }
    Ok(())
}

/// Each caller's URL and connection.
async fn connections(load: &LoadRun) -> Result<Vec<(&Uri, SendRequest<Bytes>)>> {
    let mut all = Vec::new();
    while all.len() < load.args.callers {
        let url = &load.args.urls[load.place(all.len())];
        let (sender, connection) = h2::client::Builder::new()
            .initial_connection_window_size(4 << 20)
            .handshake(connect(url).await?)
            .await?;
        tokio::spawn(connection);
        all.resize(load.args.callers.min(all.len() + CALLERS_PER_CONNECTION), (url, sender));
    }
    Ok(all)
}

fn frame(message: &impl Message) -> Bytes {
    let message = message.encode_to_vec();
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat().into()
}

async fn call(sender: &SendRequest<Bytes>, uri: &Uri, body: Bytes) -> Result<Bytes> {
    let request = Request::post(uri.clone())
        .header(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"))
        .header(header::TE, HeaderValue::from_static("trailers"))
        .body(())?;
    let (response, mut outgoing) = sender.clone().ready().await?.send_request(request, false)?;
    outgoing.send_data(body, true)?;
    let (head, mut incoming) = response.await?.into_parts();
    let mut reply = Vec::with_capacity(128);
    while let Some(data) = incoming.data().await.transpose()? {
        incoming.flow_control().release_capacity(data.len())?;
        reply.extend_from_slice(&data);
    }
    let trailers = incoming.trailers().await?.unwrap_or(head.headers);
    let ok = head.status == 200 && trailers.get("grpc-status").is_some_and(|code| code == "0");
    ensure!(ok, "the call failed: {trailers:?}");
    ensure!(reply.len() >= PREFIX, "the reply is empty");
    Ok(Bytes::from(reply).slice(PREFIX..))
}
