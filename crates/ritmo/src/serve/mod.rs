//! `ritmo up`, `coordinator`, `worker` and `proxy`: start, serve until a signal, drain.

mod parts;

use std::process::ExitCode;

use anyhow::{Result, anyhow};
pub use parts::{Parts, Running};
use ritmo_core::Invalid;
use ritmo_store::RedisConfig;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    config::Config,
    private_redis::{DataDir, PrivateRedis},
    sealing_key,
    signals::Signals,
};

/// Serves all three parts, on a private Redis unless the config names one.
pub async fn up(config: &mut Config, data_dir: &DataDir) -> Result<ExitCode> {
    let parts =
        |config: &Config| Parts { coordinator: true, worker: config.has_work(), proxy: true };
    if config.redis.url.is_some() {
        // It has never needed a data folder with a Redis of its own, and may have no disk to write.
        if let Err(error) = keep_sealing_key(config, data_dir) {
            tracing::warn!(error = format!("{error:#}"), "no sealing key, so no stored accounts");
        }
        return serve(config, parts(config)).await;
    }
    let folder = data_dir.path()?;
    let mut signals = Signals::catch()?;
    let redis = tokio::select! {
        redis = PrivateRedis::start(&folder) => redis?,
        () = signals.next() => return Ok(ExitCode::SUCCESS),
    };
    let result = match keep_sealing_key(config, data_dir) {
        Ok(()) => serve_on(config, parts(config), &redis.config(), signals).await,
        Err(error) => Err(error),
    };
    redis.stop().await;
    result
}

/// Unless the config names sealing keys, `ritmo up` has its own.
fn keep_sealing_key(config: &mut Config, data_dir: &DataDir) -> Result<()> {
    if config.worker.sealing_key_files.is_empty() {
        config.worker.sealing_key_files.push(sealing_key::of_data_dir(&data_dir.path()?)?);
    }
    Ok(())
}

pub async fn serve(config: &Config, parts: Parts) -> Result<ExitCode> {
    if parts.coordinator && config.redis.url.is_none() {
        let problem = "is needed by a coordinator; `ritmo up` runs a private Redis without it";
        return Err(config.blame(Invalid::new("redis.url", problem)));
    }
    if parts.worker && !config.has_work() {
        let problem = "a worker needs at least one [accounts.NAME], or worker.sealing_key_files for stored accounts";
        return Err(config.blame(Invalid::new("accounts", problem)));
    }
    serve_on(config, parts, &config.redis, Signals::catch()?).await
}

async fn serve_on(
    config: &Config,
    parts: Parts,
    redis: &RedisConfig,
    mut signals: Signals,
) -> Result<ExitCode> {
    raise_open_files();
    let mut running = Running::start(config, parts, redis)?;
    let ready = running.ready();
    tokio::spawn(async {
        ready.await;
        tracing::info!("ready");
    });
    let outcome = tokio::select! {
        () = signals.next() => Ok(ExitCode::SUCCESS),
        error = running.failure() => Err(error),
    };
    let deadline = config.shutdown.deadline;
    tracing::info!(?deadline, "draining");
    tokio::select! {
        () = running.drain() => tracing::info!("stopped"),
        () = tokio::time::sleep(deadline) => {
            return Err(anyhow!("work was still in flight at shutdown.deadline ({deadline:?})"));
        }
        () = signals.another() => return Err(anyhow!("a second signal cut the drain short")),
    }
    outcome
}

/// The usual soft limit of 1,024 is below the connections of one busy proxy.
fn raise_open_files() {
    let limit = getrlimit(Resource::Nofile);
    // macOS reports no maximum, and refuses anything above this.
    let current = limit.maximum.or(limit.current.max(Some(10_240)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}
