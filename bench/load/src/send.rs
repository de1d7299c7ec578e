//! Zapster sends over HTTP/1.1, with one connection a caller.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::{Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::time::sleep;

use crate::{Callers, LoadRun, connect};

pub async fn start(load: &Rc<LoadRun>, callers: &mut Callers) -> Result<()> {
    let bearers: Rc<[String]> = load.tokens().map(|token| format!("Bearer {token}")).collect();
    for caller in 0..load.args.callers {
        let url = &load.args.urls[load.place(caller)];
        let path = format!("{}/v1/wa/messages", url.path().trim_end_matches('/'));
        let mut sender = open(url).await?;
        let (load, bearers) = (load.clone(), bearers.clone());
        callers.spawn_local(async move {
            let pause = Duration::from_millis(load.args.pause_ms);
            sleep(pause.mul_f64(fastrand::f64())).await;
            loop {
                let body =
                    format!(r#"{{"recipient":"5511900000000","text":"{}"}}"#, fastrand::u64(..));
                let request = Request::post(&path)
                    .header(header::HOST, "localhost")
                    .header(header::AUTHORIZATION, &bearers[load.pick(caller)])
                    .header(header::CONTENT_TYPE, "application/json")
                    .header("x-instance-id", "i")
                    .body(Full::<Bytes>::from(body))?;
                let began = Instant::now();
                let (status, body) = call(&mut sender, request).await?;
                let sent = status == 200 && str::from_utf8(&body)?.contains("message_id");
                ensure!(sent, "the send got {status}: {body:?}");
                load.meter.record(began, Instant::now());
                if !pause.is_zero() {
                    sleep(pause).await;
                }
            }
        });
    }
    Ok(())
}

type Connection = http1::SendRequest<Full<Bytes>>;

pub async fn open(url: &Uri) -> Result<Connection> {
    let (sender, connection) = http1::handshake(TokioIo::new(connect(url).await?)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

pub async fn call(
    sender: &mut Connection,
    request: Request<Full<Bytes>>,
) -> Result<(StatusCode, Bytes)> {
    sender.ready().await?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    Ok((head.status, body.collect().await?.to_bytes()))
}
