//! The Redis that `ritmo up` starts and looks after when no `redis.url` is set.

mod backup;
mod disk;
mod folder;
mod restore;
mod server;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
pub use backup::BackupArgs;
pub use folder::DataDir;
use folder::Folder;
use ritmo_store::RedisConfig;
use server::Server;
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(10);
const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(500);

pub struct PrivateRedis {
    config: RedisConfig,
    stop: CancellationToken,
    keeper: JoinHandle<(Server, Keeper)>,
}

impl PrivateRedis {
    /// Returns once Redis has loaded its data.
    pub async fn start(data_dir: &Path) -> Result<Self> {
        let program = server::program()?;
        let folder = Folder::claim(data_dir).await?;
        let server = Server::start(&program, &folder).await?.announced(&folder);
        let (why_away, told) = watch::channel(None);
        let config = RedisConfig { why_away: Some(told), ..config(&folder) };
        let stop = CancellationToken::new();
        let keeper = Keeper { program, folder, why_away, pause: FIRST_RETRY };
        Ok(Self { config, keeper: tokio::spawn(keeper.keep(server, stop.clone())), stop })
    }

    pub fn config(&self) -> RedisConfig {
        self.config.clone()
    }

    /// Returns once Redis has ended. Call it last, as it blocks the thread.
    pub async fn stop(self) {
        self.stop.cancel();
        if let Ok((server, _holds_the_folder)) = self.keeper.await {
            server.stop().await;
        }
    }
}

fn config(folder: &Folder) -> RedisConfig {
    // Its data may be restored from a Redis that has had replicas.
    let (url, replicas) = (Some(server::url(&folder.socket).into()), Some(0));
    RedisConfig { url, replicas, ..RedisConfig::default() }
}

/// For `ritmo check`: what `ritmo up` would run, or what stops it.
pub fn check(data_dir: &DataDir) -> Result<String> {
    let program = server::program()?;
    if let Some(shortage) = data_dir.path().ok().and_then(|path| disk::shortage(&path)) {
        bail!(shortage);
    }
    Ok(format!("no redis.url, so `ritmo up` runs {}", program.display()))
}

struct Keeper {
    program: PathBuf,
    folder: Folder,
    /// Gives the coordinator's errors a better cause than that nothing answers.
    why_away: watch::Sender<Option<String>>,
    /// Grows for as long as Redis ends soon after each start.
    pause: Duration,
}

impl Keeper {
    /// Starts Redis again whenever it ends, until `stop`.
    async fn keep(mut self, mut server: Server, stop: CancellationToken) -> (Server, Self) {
        let mut started = Instant::now();
        while let Some(status) = stop.run_until_cancelled(server.ended()).await {
            tracing::error!(status, log = self.folder.log_tail(), "the private Redis ended");
            if started.elapsed() > LAST_RETRY {
                self.pause = FIRST_RETRY;
            }
            match stop.run_until_cancelled(self.restart()).await {
                Some(next) => (server, started) = (next, Instant::now()),
                None => break,
            }
        }
        (server, self)
    }

    async fn restart(&mut self) -> Server {
        loop {
            self.wait_for_room().await;
            sleep(self.pause).await;
            self.pause = LAST_RETRY.min(2 * self.pause);
            match Server::start(&self.program, &self.folder).await {
                Ok(server) => return server.announced(&self.folder),
                Err(error) => tracing::error!(error = format!("{error:#}"), "no private Redis yet"),
            }
        }
    }

    /// Redis ends when it cannot write, and would end again at its next write.
    async fn wait_for_room(&self) {
        let Some(shortage) = disk::shortage(&self.folder.path) else { return };
        tracing::error!(error = shortage, "the private Redis waits for room");
        self.why_away.send_replace(Some(shortage));
        while disk::shortage(&self.folder.path).is_some() {
            sleep(LOOK_FOR_ROOM_EVERY).await;
        }
        tracing::info!("the disk has room again");
        self.why_away.send_replace(None);
    }
}
