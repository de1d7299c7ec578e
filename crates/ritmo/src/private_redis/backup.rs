//! `ritmo backup` and `ritmo restore`. A backup is a snapshot in Redis's own format, RDB, which ends
//! in a checksum.

use std::{
    fs::{self, File},
    io::{self, Read, Write, stdout},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use redis::{InfoDict, aio::MultiplexedConnection};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::time::sleep;

use super::{
    DataDir, disk,
    folder::{self, DATA, Folder, InUse},
    restore::{Restored, restore},
    server::{self, Server},
};
use crate::{config::Config, sealing_key};

/// Where Redis puts a snapshot, in its folder.
const SNAPSHOT: &str = "dump.rdb";

#[derive(clap::Args)]
pub struct BackupArgs {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    data_dir: DataDir,
}

impl BackupArgs {
    pub async fn back_up(self, config: &Config, json: bool) -> Result<ExitCode> {
        let data_dir = self.private_data_dir(config)?;
        let bytes = back_up(&data_dir, &self.file).await?;
        let (file, keys) =
            (self.file.display().to_string(), sealing_key::beside_backup(&self.file));
        let mut text = format!("Saved {file} ({bytes} bytes). It holds phone numbers and texts.");
        let has_keys = sealing_key::copy(&sealing_key::in_data_dir(&data_dir), &keys)?;
        let keys = has_keys.then(|| keys.display().to_string());
        if let Some(keys) = &keys {
            text +=
                &format!("\nSaved {keys}, without which its stored accounts' tokens do not open.");
        }
        print(
            json.then(|| json!({ "file": file, "bytes": bytes, "sealing_key_file": keys })),
            &text,
        )
    }

    pub async fn restore(self, config: &Config, json: bool) -> Result<ExitCode> {
        let named_keys = &config.worker.sealing_key_files;
        let Restored { held, unopened, earlier } =
            restore(&self.file, &self.private_data_dir(config)?, named_keys).await?;
        let earlier = earlier.map(|folder| folder.display().to_string());
        let mut text = format!(
            "Restored {}. Its {} account(s) are held, since what was sent after the backup would go \
             out again.\nStart `ritmo up`, cancel the jobs that have gone out, and then run \
             `ritmo resume ACCOUNT` or `ritmo resume --held`.",
            self.file.display(),
            held.len()
        );
        if !unopened.is_empty() {
            text += &format!(
                "\nNo sealing key here opens the tokens of {} stored account(s). Restore again with {} \
                 beside the backup, or give each its token with `ritmo accounts rotate`.",
                unopened.len(),
                sealing_key::beside_backup(&self.file).display()
            );
        }
        if let Some(earlier) = &earlier {
            text += &format!("\nThe data that it replaced is kept, for --data-dir {earlier}");
        }
        let document = json!({ "held": held, "unopened": unopened, "earlier_data_dir": earlier });
        print(json.then_some(document), &text)
    }

    fn private_data_dir(&self, config: &Config) -> Result<PathBuf> {
        ensure!(
            config.redis.url.is_none(),
            "this is only for the private Redis of `ritmo up`; for the one at redis.url, use its own tools"
        );
        self.data_dir.path()
    }
}

fn print(document: Option<serde_json::Value>, text: &str) -> Result<ExitCode> {
    writeln!(stdout(), "{}", document.map_or_else(|| text.into(), |it| it.to_string()))?;
    Ok(ExitCode::SUCCESS)
}

/// Whether a file begins as the snapshots of Redis and Valkey do.
pub(super) fn is_snapshot(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    if path.metadata()?.is_file() {
        File::open(path)?.take(6).read_to_end(&mut start)?;
    }
    Ok(start.starts_with(b"REDIS0") || start.starts_with(b"VALKEY"))
}

/// Returns the backup's size. `file` is replaced only by a whole one.
async fn back_up(data_dir: &Path, file: &Path) -> Result<u64> {
    let path = folder::within(data_dir)?;
    ensure!(
        path.join(DATA).is_dir(),
        "`ritmo up` keeps no data in {}; pass its --data-dir",
        data_dir.display()
    );
    let is_empty = file.metadata().is_ok_and(|it| it.is_file() && it.len() == 0);
    ensure!(
        !file.exists() || is_empty || is_snapshot(file)?,
        "{} exists and is not a backup, so it is left as it is",
        file.display()
    );
    let unwritable = || format!("cannot write {}", file.display());
    let beside = std::path::absolute(file)?.with_file_name("");
    let mut draft = NamedTempFile::new_in(&beside).with_context(unwritable)?;
    let lock = File::create(path.join("backup.lock")).context("cannot write in the data folder")?;
    ensure!(folder::try_lock(&lock)?, "another backup of {} is under way", data_dir.display());

    let saved = match Folder::claim(data_dir).await {
        Ok(folder) => {
            let server = Server::start(&server::program()?, &folder).await?;
            let saved = save(&folder.socket).await;
            server.stop().await;
            saved
        }
        Err(error) if error.is::<InUse>() => {
            let (socket, _link) = folder::reach(&path)?;
            save(&socket).await
        }
        Err(error) => return Err(error),
    };
    saved.map_err(|error| disk::shortage(&path).map_or(error, |shortage| anyhow!(shortage)))?;

    let mut snapshot = File::open(path.join(SNAPSHOT))?;
    fs::remove_file(path.join(SNAPSHOT))?;
    let bytes = io::copy(&mut snapshot, &mut draft).with_context(unwritable)?;
    draft.as_file().sync_all().with_context(unwritable)?;
    draft.persist(file).with_context(unwritable)?;
    File::open(beside)?.sync_all()?;
    Ok(bytes)
}

/// Has Redis write a snapshot of this moment, while it goes on serving.
async fn save(socket: &Path) -> Result<()> {
    let mut redis = server::connect(socket).await.context("the private Redis does not answer")?;
    // A snapshot that is under way is of an earlier moment.
    let saves = |info: &InfoDict| info.get::<u64>("rdb_saves");
    let before = saves(&when_idle(&mut redis).await?);
    // Redis puts it off while it rewrites its append-only file.
    redis::cmd("BGSAVE").arg("SCHEDULE").exec_async(&mut redis).await?;
    loop {
        let info = when_idle(&mut redis).await?;
        let is_ok = info.get::<String>("rdb_last_bgsave_status").is_some_and(|it| it == "ok");
        if saves(&info) != before {
            ensure!(is_ok, "Redis could not write a snapshot; redis.log in its folder says why");
            return Ok(());
        }
    }
}

/// What Redis says of its files once it is writing no snapshot.
async fn when_idle(redis: &mut MultiplexedConnection) -> Result<InfoDict> {
    loop {
        sleep(Duration::from_millis(20)).await;
        let info: InfoDict = redis::cmd("INFO").arg("persistence").query_async(redis).await?;
        if info.get::<u8>("rdb_bgsave_in_progress") == Some(0) {
            return Ok(info);
        }
    }
}
