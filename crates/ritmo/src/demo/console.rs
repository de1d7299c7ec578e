//! `ritmo demo --console`: a fleet that stays up, with [made-up customers](super::customers).

use std::{
    io::{Write, stdout},
    path::Path,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result};
use ritmo_core::{
    access::{KeyHash, Rights, Role},
    random_secret,
};
use ritmo_sandbox::{Sandbox, Settings};
use secrecy::ExposeSecret;
use serde_json::json;

use super::{config_for, customers, far_away, temporary_folder};
use crate::{
    private_redis::PrivateRedis,
    sealing_key,
    serve::{Parts, Running},
    signals::Signals,
};

/// With these, a demo that is left running does not grow.
const RETENTION: Duration = Duration::from_secs(3600);
const MAX_BACKLOG: u64 = 20_000;
const SANDBOX_LOG_BYTES: usize = 1 << 20;

/// Ctrl-C is the way that it is meant to end.
pub async fn run(json: bool) -> Result<ExitCode> {
    let mut signals = Signals::catch()?;
    let folder = temporary_folder()?;
    let redis = PrivateRedis::start(folder.path()).await?;
    let served = serve(&redis, folder.path(), &mut signals, json).await;
    redis.stop().await;
    served.map(|()| ExitCode::SUCCESS)
}

async fn serve(
    redis: &PrivateRedis,
    folder: &Path,
    signals: &mut Signals,
    json: bool,
) -> Result<()> {
    let sandbox = Sandbox::start(Settings { log_bytes: SANDBOX_LOG_BYTES, ..far_away() })?;
    let mut config = config_for(&sandbox)?;
    config.worker.name = "worker-1".into();
    config.worker.sealing_key_files.push(sealing_key::of_data_dir(folder)?);
    (config.outbox.retention, config.outbox.max_backlog) = (RETENTION, MAX_BACKLOG);
    // So the console needs no key, and the traffic goes on once a visitor has made one.
    let key = random_secret("")?;
    let rights = Rights::new("demo", &[Role::Admin], None)?;
    config.own_keys.insert(KeyHash::of(key.expose_secret()), rights);

    let parts = Parts { coordinator: true, worker: true, proxy: true };
    let mut running = Running::start(&config, parts, &redis.config())?;
    let url = running.api_url.clone().context("the HTTP API has no address")?;
    let client = config.client_of(running.coordinator_url.as_slice(), Some(key.clone()))?;
    let webhook = |account: &str| format!("{url}/v1/receipts/{account}/{}", key.expose_secret());
    let ready = running.ready();
    let traffic = async {
        ready.await;
        customers::open(&client, &sandbox, webhook).await?;
        match json {
            true => writeln!(stdout(), "{}", json!({ "console": format!("{url}/") }))?,
            false => writeln!(
                stdout(),
                "The console is at {url}/\n\n\
                 Five made-up customers send to a simulated provider, so no message reaches a phone.\n\
                 Try anything. Ctrl-C ends the demo, and deletes its data."
            )?,
        }
        customers::keep_sending(&client).await;
        Ok(())
    };
    let ended = tokio::select! {
        ended = traffic => ended,
        error = running.failure() => Err(error),
        () = signals.next() => Ok(()),
    };
    tokio::select! {
        () = running.drain() => {}
        () = signals.another() => {}
    }
    ended
}
