//! Grants alone over Exchange, on the generated client, since the SDK always reports.

use std::{rc::Rc, time::Instant};

use anyhow::{Context, Result, bail};
use futures_util::stream::poll_fn;
use http::Uri;
use ritmo_proto::{Ask, ExchangeRequest, answer::Verdict, permits_client::PermitsClient};
use tokio::sync::mpsc;
use tonic::transport::Channel;

use crate::{Callers, Load, check};

/// As the SDK batches.
const BATCH: usize = 256;

pub fn start(load: &Rc<Load>, callers: &mut Callers) {
    for url in &load.args.urls {
        callers.spawn_local(stream(load.clone(), url.clone()));
    }
}

/// An ask's id is the number of its caller, who asks again as soon as it is answered.
async fn stream(load: Rc<Load>, url: Uri) -> Result<()> {
    let requests: Vec<_> = load.requests().collect();
    let (outgoing, mut queue) = mpsc::unbounded_channel();
    let send = |ids: &[u64]| {
        ids.chunks(BATCH).try_for_each(|ids| {
            let ask = |&id: &u64| {
                let request = Some(load.pick(id as usize, &requests).clone());
                Ask { id, request, traceparent: String::new() }
            };
            outgoing
                .send(ExchangeRequest { asks: ids.iter().map(ask).collect(), ..Default::default() })
        })
    };
    let mut client = PermitsClient::new(Channel::builder(url).connect().await?);
    let mut responses = client.exchange(poll_fn(move |cx| queue.poll_recv(cx))).await?.into_inner();

    let mut idle: Vec<u64> = (0..load.args.callers.div_ceil(load.args.urls.len()) as u64).collect();
    let mut asked = vec![None; idle.len()];
    loop {
        let now = Instant::now();
        send(&idle)?;
        idle.drain(..).for_each(|id| asked[id as usize] = Some(now));
        let answers = responses.message().await?.context("the stream ended")?.answers;
        let now = Instant::now();
        for answer in answers {
            match &answer.verdict {
                Some(Verdict::Permit(permit)) => check(Some(permit))?,
                other => bail!("the ask was refused: {other:?}"),
            }
            let began = asked.get_mut(answer.id as usize).and_then(Option::take);
            load.meter.record(began.context("an answer came for no open ask")?, now);
            idle.push(answer.id);
        }
    }
}
