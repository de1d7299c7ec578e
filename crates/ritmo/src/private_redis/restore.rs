//! Puts a backup in the place of a private Redis's data.
//!
//! The backup is loaded, upgraded and held in a folder of its own, and then changes places with the
//! data in one step. So a restore that fails or is killed leaves the data as it was.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use ritmo_store::{Store, registry::Registry};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{
    backup::is_snapshot,
    folder::{DATA, Folder},
    server::{self, Server},
};
use crate::sealing_key;

/// Redis takes a snapshot as the base of an append-only file, given this list of the file's parts.
const BASE: &str = "appendonly.aof.1.base.rdb";
const MANIFEST: &str = "appendonly.aof.manifest";

pub struct Restored {
    pub held: Vec<String>,
    /// The stored accounts whose tokens are sealed to a key that is not here.
    pub unopened: Vec<String>,
    /// A data folder with the data that was replaced, if there was any.
    pub earlier: Option<PathBuf>,
}

/// Each account of a backup, with the key that its token is sealed to if it is a stored one.
type Accounts = BTreeMap<String, Option<String>>;

/// `named_keys` are the files of sealing keys that the config names.
pub async fn restore(file: &Path, data_dir: &Path, named_keys: &[PathBuf]) -> Result<Restored> {
    let shown = file.display();
    let is_snapshot = is_snapshot(file).with_context(|| format!("cannot read {shown}"))?;
    ensure!(is_snapshot, "{shown} is not a backup: it does not begin as a Redis snapshot does");
    let folder = Folder::claim(data_dir).await?;
    let staging = folder.path.join("restoring");
    if staging.exists() {
        fs::remove_dir_all(&staging)?;
    }
    let held = prepare(file, &staging).await.inspect_err(|_| _ = fs::remove_dir_all(&staging));
    let held = held.with_context(|| format!("{shown} is not restored, and nothing has changed"))?;
    // The folder keeps its own keys too, for the data that is being replaced.
    let own_keys = sealing_key::in_data_dir(data_dir);
    sealing_key::copy(&sealing_key::beside_backup(file), &own_keys)?;
    let own_keys = Vec::from_iter(Some(own_keys).filter(|file| file.exists()));
    let keys = sealing_key::read(if named_keys.is_empty() { &own_keys } else { named_keys })?
        .public_keys();
    let unopened =
        held.iter().filter(|(_, key)| key.as_ref().is_some_and(|key| !keys.contains(key)));
    let unopened = unopened.map(|(account, _)| account.clone()).collect();
    let earlier =
        change_places(&folder.path, &staging).context("cannot put the restored data in place")?;
    Ok(Restored { held: held.into_keys().collect(), unopened, earlier })
}

/// Makes `staging` a data folder with the backup's data, and returns the accounts that it has held.
async fn prepare(file: &Path, staging: &Path) -> Result<Accounts> {
    let (program, folder) = (server::program()?, Folder::claim(staging).await?);
    let data = folder.path.join(DATA);
    fs::create_dir(&data)?;
    io::copy(&mut File::open(file)?, &mut File::create(data.join(BASE))?)?;
    fs::write(data.join(MANIFEST), format!("file {BASE} seq 1 type b\n"))?;
    for part in [BASE, MANIFEST] {
        File::open(data.join(part))?.sync_all()?;
    }
    let server = Server::start(&program, &folder).await;
    let server = server.context("it is damaged, or was saved by a newer Redis than this one")?;
    let held = hold(&folder).await;
    server.stop().await;
    held
}

async fn hold(folder: &Folder) -> Result<Accounts> {
    // Asked before a store connects, as that marks an empty Redis as Ritmo's.
    let mut redis = server::connect(&folder.socket).await?;
    let is_ours: bool =
        redis::cmd("EXISTS").arg(ritmo_store::FORMAT_KEY).query_async(&mut redis).await?;
    ensure!(is_ours, "it holds no data of Ritmo's");

    let store = Store::new(&super::config(folder))?;
    store.upgrade().await?;
    store.until_ready_is(true).await;
    let registry = Registry::new(store.clone());
    registry.loaded().await?;
    let mut accounts = store.outbox_names().await?;
    accounts.extend(registry.read().account_names().cloned());
    for account in &accounts {
        store.outbox(account).hold().await?;
    }
    let contents = registry.read();
    let key = |name: &str| Some(contents.account(name)?.stored()?.token.sealing_key.clone());
    Ok(accounts.into_iter().map(|name| (name.clone(), key(&name))).collect())
}

/// Returns the data folder that has the earlier data, if there was any.
fn change_places(folder: &Path, staging: &Path) -> io::Result<Option<PathBuf>> {
    let data_in = |data_dir| super::folder::within(data_dir).map(|folder| folder.join(DATA));
    let data = folder.join(DATA);
    let earlier = if data.exists() {
        // Renamed first, since the next restore deletes whatever is left in `staging`.
        let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        let earlier = folder.join(format!("before-restore-{time}"));
        fs::rename(staging, &earlier)?;
        renameat_with(CWD, data_in(&earlier)?, CWD, &data, RenameFlags::EXCHANGE)?;
        Some(earlier)
    } else {
        fs::rename(data_in(staging)?, &data)?;
        fs::remove_dir_all(staging)?;
        None
    };
    File::open(folder)?.sync_all()?;
    Ok(earlier)
}
