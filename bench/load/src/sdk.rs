//! Load through `ritmo-client`, as a user's program would make it.

use std::{rc::Rc, time::Instant};

use anyhow::{Result, ensure};
use http::StatusCode;
use ritmo_client::{Budget, Client, Message};
use ritmo_core::bounds;

use crate::{Callers, LoadRun};

/// One client a coordinator, so that even a single budget goes through all of them.
fn clients(load: &LoadRun) -> Result<Vec<Client>> {
    load.args.urls.iter().map(|url| Ok(Client::new([url.to_string()])?)).collect()
}

/// Each permit is reported as written and answered at the moment that it came.
pub fn acquire(load: &Rc<LoadRun>, callers: &mut Callers) -> Result<()> {
    let clients = clients(load)?;
    let budgets: Rc<[Budget]> = load.budgets().collect();
    let provider = load.provider()?;
    for caller in 0..load.args.callers {
        let client = clients[load.place(caller)].clone();
        let (load, budgets, provider) = (load.clone(), budgets.clone(), provider.clone());
        callers.spawn_local(async move {
            let mut began = Instant::now();
            loop {
                let token = load.pick(caller);
                let mut permit =
                    client.acquire(&budgets[token]).max_wait(bounds::LONGEST_WAIT).await?;
                let now = Instant::now();
                permit.written_at(now);
                permit.answered(StatusCode::OK, provider.borrow_mut().answer(token, now));
                load.meter.record(began, now);
                began = now;
            }
        });
    }
    Ok(())
}

pub fn enqueue(load: &Rc<LoadRun>, callers: &mut Callers) -> Result<()> {
    let clients = clients(load)?;
    for caller in 0..load.args.callers {
        let (load, client) = (load.clone(), clients[load.place(caller)].clone());
        callers.spawn_local(async move {
            loop {
                let to = fastrand::u64(5_511_900_000_000..5_512_000_000_000).to_string();
                let message =
                    Message { to, text: "Your order has shipped".into(), ..Message::default() };
                let began = Instant::now();
                let jobs = client.enqueue("a0", "", [message]).await?;
                ensure!(matches!(&jobs[..], [job] if !job.already_there), "no new job was made");
                load.meter.record(began, Instant::now());
            }
        });
    }
    Ok(())
}
