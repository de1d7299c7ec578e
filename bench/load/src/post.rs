//! What `sdk::enqueue` queues, through the HTTP API, with one connection a caller.

use std::{rc::Rc, time::Instant};

use anyhow::{Result, ensure};
use http::{Request, header};

use crate::{Callers, LoadRun, send};

pub async fn start(load: &Rc<LoadRun>, callers: &mut Callers) -> Result<()> {
    for caller in 0..load.args.callers {
        let mut sender = send::open(&load.args.urls[load.place(caller)]).await?;
        let load = load.clone();
        callers.spawn_local(async move {
            loop {
                let to = fastrand::u64(5_511_900_000_000..5_512_000_000_000);
                let request = Request::post("/v1/accounts/a0/messages")
                    .header(header::HOST, "localhost")
                    .header(header::CONTENT_TYPE, "application/json")
                    .body(format!(r#"{{"to":"{to}","text":"Your order has shipped"}}"#).into())?;
                let began = Instant::now();
                let (status, body) = send::call(&mut sender, request).await?;
                let is_new = str::from_utf8(&body)?.contains(r#""already_there":false"#);
                ensure!(status == 202 && is_new, "the message got {status}: {body:?}");
                load.meter.record(began, Instant::now());
            }
        });
    }
    Ok(())
}
