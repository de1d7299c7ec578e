//! The folder of a private Redis, and its locks.

use std::{
    env,
    ffi::OsString,
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt, symlink},
    path::{self, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

pub const SOCKET: &str = "redis.sock";
/// Where in its folder Redis keeps all its data.
pub const DATA: &str = "appendonlydir";
/// A socket's path may have 107 bytes on Linux and 103 on macOS.
const SOCKET_PATH_BYTES: usize = 100;
/// How long the Redis of a killed `ritmo up` may take to finish its last write.
const HANDOVER: Duration = Duration::from_secs(30);

/// A folder that this process alone runs a Redis in.
pub struct Folder {
    pub path: PathBuf,
    /// Where to connect: short, and safe to put in a URL.
    pub socket: PathBuf,
    /// Locked. Redis gets it as its output, and so holds the lock until it has really ended.
    pub log: File,
    _lock: File,
    _shortcut: Option<TempDir>,
}

/// Another process runs a Redis in this data folder.
#[derive(Debug, thiserror::Error)]
#[error("another `ritmo up` is using {0}; stop it, or pass another --data-dir")]
pub struct InUse(String);

/// The option that names the data folder.
#[derive(clap::Args)]
pub struct DataDir {
    /// Where the private Redis keeps its data, unless redis.url is set
    /// [default: ~/.local/share/ritmo]
    #[arg(long, env = "RITMO_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<OsString>,
}

impl DataDir {
    /// An empty variable counts as unset.
    pub fn path(&self) -> Result<PathBuf> {
        if let Some(given) = self.data_dir.as_ref().filter(|given| !given.is_empty()) {
            return Ok(given.into());
        }
        let xdg = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let base = xdg.or_else(|| Some(env::home_dir()?.join(".local/share")));
        Ok(base.context("there is no home folder to keep data in; pass --data-dir")?.join("ritmo"))
    }
}

/// A folder of its own inside, since --data-dir may be one whose mode is not ours to change.
pub fn within(data_dir: &Path) -> io::Result<PathBuf> {
    Ok(path::absolute(data_dir)?.join("private-redis"))
}

impl Folder {
    pub async fn claim(data_dir: &Path) -> Result<Self> {
        let shown = data_dir.display();
        let unusable = || format!("cannot keep data in {shown}; pass another --data-dir");
        let path = within(data_dir).with_context(unusable)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&path).with_context(unusable)?;
        fs::set_permissions(&path, Permissions::from_mode(0o700)).with_context(unusable)?;
        let open = |name| File::options().create(true).append(true).open(path.join(name));

        let lock = open("ritmo.lock").with_context(unusable)?;
        if !try_lock(&lock).with_context(unusable)? {
            bail!(InUse(shown.to_string()));
        }
        let log = open("redis.log").with_context(unusable)?;
        let deadline = Instant::now() + HANDOVER;
        while !try_lock(&log).with_context(unusable)? {
            ensure!(Instant::now() < deadline, "an earlier Redis is still running in {shown}");
            sleep(Duration::from_millis(20)).await;
        }
        log.set_len(0).with_context(unusable)?;

        let (socket, shortcut) = reach(&path).context("cannot make a short link to the data")?;
        Ok(Self { path, socket, log, _lock: lock, _shortcut: shortcut })
    }

    /// The last words of a Redis that ended.
    pub fn log_tail(&self) -> String {
        let log = fs::read(self.path.join("redis.log")).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        // Redis warns of this at most starts, and it would pass for the cause.
        let tells = |line: &&str| !line.is_empty() && !line.contains("overcommit_memory");
        let lines = log.lines().filter(tells).collect::<Vec<_>>();
        lines[lines.len().saturating_sub(4)..].join("\n")
    }
}

pub fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// The socket's own path, or one through a link if that is too long or no part of a URL.
pub fn reach(folder: &Path) -> io::Result<(PathBuf, Option<TempDir>)> {
    let socket = folder.join(SOCKET);
    let bytes = socket.as_os_str().as_encoded_bytes();
    let plain = bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(byte));
    // A URL's reader resolves `..` by itself, and does not know about links.
    let direct = !socket.components().any(|part| part == path::Component::ParentDir);
    if plain && direct && bytes.len() <= SOCKET_PATH_BYTES {
        return Ok((socket, None));
    }
    // Not TMPDIR, which may itself be long.
    let mut shortcut = tempfile::Builder::new();
    let shortcut = shortcut.prefix("ritmo-").permissions(Permissions::from_mode(0o700));
    let shortcut = shortcut.tempdir_in("/tmp")?;
    let link = shortcut.path().join("data");
    symlink(folder, &link)?;
    Ok((link.join(SOCKET), Some(shortcut)))
}
