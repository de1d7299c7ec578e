//! The sealing keys: those that the config names, and the one that `ritmo up` keeps with its data.

use std::{
    fs::{DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use ritmo_core::{Invalid, random_secret};
use ritmo_seal::SealingKeys;
use ritmo_worker::read_secret_file;
use secrecy::ExposeSecret;
use tempfile::NamedTempFile;

const FILE_BYTES: u64 = 64 * 1024;

pub fn read(files: &[PathBuf]) -> Result<SealingKeys, Invalid> {
    let mut keys = SealingKeys::default();
    for file in files {
        let added = read_secret_file(file, FILE_BYTES).and_then(|text| keys.add(&text));
        added.map_err(|problem| Invalid::new("worker.sealing_key_files", problem))?;
    }
    Ok(keys)
}

pub fn in_data_dir(data_dir: &Path) -> PathBuf {
    data_dir.join("sealing.key")
}

/// Where the keys of a backup are kept. Apart from them, a backup gives no token away.
pub fn beside_backup(backup: &Path) -> PathBuf {
    backup.with_added_extension("sealing.key")
}

/// The key file of a data folder, which is made on first use.
pub fn of_data_dir(data_dir: &Path) -> Result<PathBuf> {
    let file = in_data_dir(data_dir);
    if !file.exists() {
        let key = random_secret("")?;
        let made = draft(&file, &[key.expose_secret()]).map(|it| it.persist_noclobber(&file));
        match made.and_then(|made| made.map_err(|error| error.error)) {
            // Another `ritmo up` with this folder was first.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => made.and_then(|_| sync_folder(&file)).with_context(|| unwritable(&file))?,
        }
    }
    Ok(file)
}

/// Adds to one file the keys of another, if that exists, and keeps those that it has. Returns whether
/// it does.
pub fn copy(from: &Path, to: &Path) -> Result<bool> {
    if !from.exists() {
        return Ok(false);
    }
    let text = |file: &Path| {
        let text = read_secret_file(file, FILE_BYTES);
        let text = text.and_then(|text| SealingKeys::default().add(&text).map(|()| text));
        text.map_err(|problem| anyhow!("{}: {problem}", file.display()))
    };
    let (kept, added) = (to.exists().then(|| text(to)).transpose()?, text(from)?);
    let mut keys = Vec::new();
    for key in kept.iter().chain([&added]).flat_map(|text| text.split_whitespace()) {
        keys.extend(Some(key).filter(|key| !keys.contains(key)));
    }
    let written = draft(to, &keys).and_then(|it| it.persist(to).map_err(|error| error.error));
    written.and_then(|_| sync_folder(to)).with_context(|| unwritable(to))?;
    Ok(true)
}

/// A file beside `file` that only its owner may read.
fn draft(file: &Path, keys: &[&str]) -> io::Result<NamedTempFile> {
    let folder = folder_of(file)?;
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    writeln!(draft, "{}", keys.join("\n"))?;
    draft.as_file().sync_all().map(|()| draft)
}

fn folder_of(file: &Path) -> io::Result<PathBuf> {
    Ok(std::path::absolute(file)?.with_file_name(""))
}

fn sync_folder(file: &Path) -> io::Result<()> {
    File::open(folder_of(file)?)?.sync_all()
}

fn unwritable(file: &Path) -> String {
    format!("cannot write the sealing key to {}", file.display())
}
