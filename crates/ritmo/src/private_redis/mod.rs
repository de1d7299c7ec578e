//! The Redis that `ritmo up` starts and looks after when no `redis.url` is set.

mod folder;

use std::{
    env,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
pub use folder::default_data_dir;
use folder::{Folder, SOCKET};
use ritmo_store::RedisConfig;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    process::{Child, ChildStdin, Command},
    task::JoinHandle,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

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
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(10);
/// Every write is already on disk, so a Redis that takes longer to stop can be killed.
const STOP_WITHIN: Duration = Duration::from_secs(5);

pub struct PrivateRedis {
    url: String,
    stop: CancellationToken,
    keeper: JoinHandle<(Server, Folder)>,
}

impl PrivateRedis {
    /// Returns once Redis has loaded its data.
    pub async fn start(data_dir: &Path) -> Result<Self> {
        let program = program()?;
        let folder = Folder::claim(data_dir).await?;
        let server = Server::start(&program, &folder).await?;
        let url = format!("unix://{}", folder.socket.display());
        let stop = CancellationToken::new();
        let keeper = tokio::spawn(keep(server, program, folder, stop.clone()));
        Ok(Self { url, stop, keeper })
    }

    pub fn config(&self) -> RedisConfig {
        RedisConfig { url: Some(self.url.as_str().into()), ..RedisConfig::default() }
    }

    /// Returns once Redis has ended. Call it last: it blocks the thread meanwhile, so that tasks
    /// which still hold a connection do not log the end as an outage.
    pub async fn stop(self) {
        self.stop.cancel();
        let Ok((mut server, _folder)) = self.keeper.await else { return };
        server.tether = None;
        let deadline = Instant::now() + STOP_WITHIN;
        while matches!(server.child.try_wait(), Ok(None)) {
            if Instant::now() > deadline {
                let _ = server.child.kill().await;
            }
            thread::sleep(Duration::from_millis(5));
        }
    }
}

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

/// Starts Redis again whenever it ends, until `stop`.
async fn keep(
    mut server: Server,
    program: PathBuf,
    folder: Folder,
    stop: CancellationToken,
) -> (Server, Folder) {
    while let Some(ended) = stop.run_until_cancelled(server.child.wait()).await {
        let status = ended.map_or_else(|error| error.to_string(), |status| status.to_string());
        tracing::error!(status, "the private Redis ended; starting it again");
        // This also ends a child that was rewriting its files.
        server.tether = None;
        match stop.run_until_cancelled(restart(&program, &folder)).await {
            Some(next) => server = next,
            None => break,
        }
    }
    (server, folder)
}

async fn restart(program: &Path, folder: &Folder) -> Server {
    let mut pause = FIRST_RETRY;
    loop {
        sleep(pause).await;
        match Server::start(program, folder).await {
            Ok(server) => return server,
            Err(error) => tracing::error!(error = format!("{error:#}"), "no private Redis yet"),
        }
        pause = LAST_RETRY.min(2 * pause);
    }
}

/// One run of Redis. Dropping it, or its tether, ends Redis.
struct Server {
    child: Child,
    tether: Option<ChildStdin>,
}

impl Server {
    async fn start(program: &Path, folder: &Folder) -> Result<Self> {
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
        while !answers(&folder.socket).await.unwrap_or(false) {
            if let Some(status) = child.try_wait()? {
                let (program, path) = (program.display(), folder.path.display());
                bail!("{program} ended as it started in {path} ({status}):\n{}", folder.log_tail());
            }
            sleep(Duration::from_millis(10)).await;
        }
        tracing::info!(pid = child.id(), folder = %folder.path.display(), "private Redis started");
        Ok(Self { child, tether })
    }
}

/// While Redis loads its data, it answers with an error.
async fn answers(socket: &Path) -> std::io::Result<bool> {
    let mut stream = UnixStream::connect(socket).await?;
    stream.write_all(b"PING\r\n").await?;
    Ok(stream.read_u8().await? == b'+')
}
