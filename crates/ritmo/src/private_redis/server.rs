//! One run of the Redis program.

use std::{
    env,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use redis::{AsyncConnectionConfig, RedisResult, aio::MultiplexedConnection};
use tokio::{
    process::{Child, ChildStdin, Command},
    time::sleep,
};

use super::{
    disk,
    folder::{Folder, SOCKET},
};

/// The shell leaves a watcher behind and becomes Redis. The watcher reads a pipe whose other end
/// only this process holds, and ends their process group once it closes: so even after `kill -9`.
const TETHER: &str = r#"exec 3<&0
{ read -r _ <&3; kill -TERM 0; } >/dev/null 2>&1 &
exec "$@" 3<&- </dev/null"#;

const OPTIONS: [[&str; 2]; 8] = [
    ["--port", "0"],
    // Relative to its folder, so that the folder's path may have any length.
    ["--unixsocket", SOCKET],
    ["--unixsocketperm", "700"],
    ["--appendonly", "yes"],
    ["--appendfsync", "always"],
    ["--save", ""],
    ["--maxmemory-policy", "noeviction"],
    ["--loglevel", "warning"],
];

/// What Redis, or a version manager's wrapper of it, needs. Other variables may hold tokens.
const INHERITED: [&str; 3] = ["PATH", "HOME", "LD_LIBRARY_PATH"];
/// Every write is already on disk, so a Redis that takes longer to stop can be killed.
const STOP_WITHIN: Duration = Duration::from_secs(5);

/// The first `redis-server` on `PATH`, or else the first `valkey-server`.
pub fn program() -> Result<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let runs = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let found = ["redis-server", "valkey-server"]
        .into_iter()
        .find_map(|name| env::split_paths(&folders).map(|folder| folder.join(name)).find(runs));
    Ok(path::absolute(found.context(
        "neither redis-server nor valkey-server is on PATH. Install one (version 7 or later):
  Debian, Ubuntu   sudo apt-get install redis-server
  Fedora           sudo dnf install valkey
  Arch             sudo pacman -S valkey
  Alpine           sudo apk add redis
  macOS            brew install redis
or, for `ritmo up`, set redis.url to a Redis that you already run",
    )?)?)
}

/// One run of Redis. Dropping it, or its tether, ends Redis.
pub struct Server {
    child: Child,
    tether: Option<ChildStdin>,
}

impl Server {
    /// Returns once Redis has loaded its data.
    pub async fn start(program: &Path, folder: &Folder) -> Result<Self> {
        let mut child = Command::new("/bin/sh")
            .args(["-c", TETHER, "ritmo-tether"])
            .arg(program)
            .args(OPTIONS.as_flattened())
            .current_dir(&folder.path)
            .env_clear()
            .envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))))
            .stdin(Stdio::piped())
            .stdout(folder.log.try_clone()?)
            .stderr(folder.log.try_clone()?)
            // Ctrl-C goes to the terminal's whole group, and the drain still needs Redis.
            .process_group(0)
            .spawn()
            .context("cannot run /bin/sh to start the private Redis")?;
        let tether = child.stdin.take();
        while connect(&folder.socket).await.is_err() {
            if let Some(status) = child.try_wait()? {
                let (program, path) = (program.display(), folder.path.display());
                let why = disk::shortage(&folder.path).unwrap_or_else(|| folder.log_tail());
                bail!("{program} ended as it started in {path} ({status}):\n{why}");
            }
            sleep(Duration::from_millis(10)).await;
        }
        Ok(Self { child, tether })
    }

    /// For a Redis that stays up, unlike that of a backup or a restore.
    pub fn announced(self, folder: &Folder) -> Self {
        let pid = self.child.id();
        tracing::info!(pid, folder = %folder.path.display(), "private Redis started");
        self
    }

    /// Waits until Redis has ended by itself, and says how.
    pub async fn ended(&mut self) -> String {
        let ended = self.child.wait().await;
        // This also ends a child that was rewriting its files.
        self.tether = None;
        ended.map_or_else(|error| error.to_string(), |status| status.to_string())
    }

    /// Returns once Redis has ended. It blocks the thread meanwhile, so that tasks which still hold
    /// a connection do not log the end as an outage.
    pub async fn stop(mut self) {
        self.tether = None;
        let deadline = Instant::now() + STOP_WITHIN;
        while matches!(self.child.try_wait(), Ok(None)) {
            if Instant::now() > deadline {
                let _ = self.child.kill().await;
            }
            thread::sleep(Duration::from_millis(5));
        }
    }
}

pub fn url(socket: &Path) -> String {
    format!("unix://{}", socket.display())
}

/// Fails while Redis loads its data.
pub async fn connect(socket: &Path) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let client = redis::Client::open(url(socket))?;
    let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
    redis::cmd("PING").exec_async(&mut connection).await?;
    Ok(connection)
}
