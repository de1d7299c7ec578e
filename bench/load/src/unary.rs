//! Unary gRPC calls straight on `h2`, with the same code for Ritmo and for its peer.

use std::{rc::Rc, time::Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use http::{HeaderValue, Request, Uri, header};
use prost::Message;
use ritmo_proto::AcquireResponse;

use crate::{Callers, Load, check, connect};

const CALLERS_PER_CONNECTION: usize = 64;
/// The flag and the length before each gRPC message.
const PREFIX: usize = 5;

#[derive(Message)]
struct RateLimitRequest {
    #[prost(string, tag = "1")]
    domain: String,
    #[prost(message, repeated, tag = "2")]
    descriptors: Vec<Descriptor>,
}

#[derive(Message)]
struct Descriptor {
    #[prost(btree_map = "string, string", tag = "1")]
    entries: std::collections::BTreeMap<String, String>,
}

pub async fn limitador(load: &Rc<Load>, callers: &mut Callers) -> Result<()> {
    let requests = load.tokens().map(|token| RateLimitRequest {
        domain: "bench".into(),
        descriptors: vec![Descriptor { entries: [("k".into(), token)].into() }],
    });
    let method = "envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";
    start(load, callers, method, requests, |reply| {
        // Field 1 is the overall code, and 1 means OK.
        ensure!(reply == [8, 1], "the peer refused");
        Ok(())
    })
    .await
}

pub async fn acquire(load: &Rc<Load>, callers: &mut Callers) -> Result<()> {
    start(load, callers, "ritmo.v1.Permits/Acquire", load.requests(), |reply| {
        check(AcquireResponse::decode(reply)?.permit.as_ref())
    })
    .await
}

async fn start(
    load: &Rc<Load>,
    callers: &mut Callers,
    method: &str,
    requests: impl Iterator<Item = impl Message>,
    check: fn(&[u8]) -> Result<()>,
) -> Result<()> {
    let bodies: Rc<[Bytes]> = requests.map(|request| frame(&request.encode_to_vec())).collect();
    for first in (0..load.args.callers).step_by(CALLERS_PER_CONNECTION) {
        let url = &load.args.urls[load.place(first)];
        let uri: Uri = format!("{url}{method}").parse()?;
        let (sender, connection) = h2::client::Builder::new()
            .initial_connection_window_size(4 << 20)
            .handshake(connect(url).await?)
            .await?;
        tokio::spawn(connection);
        for caller in (first..load.args.callers).take(CALLERS_PER_CONNECTION) {
            let (load, sender, uri, bodies) =
                (load.clone(), sender.clone(), uri.clone(), bodies.clone());
            callers.spawn_local(async move {
                loop {
                    let began = Instant::now();
                    let reply = call(&sender, &uri, load.pick(caller, &bodies).clone()).await?;
                    check(reply.get(PREFIX..).context("the reply is empty")?)?;
                    load.meter.record(began, Instant::now());
                }
            });
        }
    }
    Ok(())
}

fn frame(message: &[u8]) -> Bytes {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}

async fn call(sender: &SendRequest<Bytes>, uri: &Uri, body: Bytes) -> Result<Vec<u8>> {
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
    Ok(reply)
}
