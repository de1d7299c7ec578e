//! Opens the files that commands read, and tells of their faults.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use ritmo_api::documents::campaigns::FaultsDocument;
use ritmo_campaign::CampaignError;
use ritmo_files::{Error, Fault, Faults, Summary};

use super::{
    output::{Output, warn},
    words,
};

/// Up to so many faults, each has its own line.
const IN_FULL: usize = 10;
/// Groups of faults with one cause, and rows that each names.
const GROUPS: usize = 20;

/// The file and its name, which is `stdin` for a pipe.
pub fn open(path: &Path) -> Result<(File, PathBuf)> {
    let pipe = |copy| (copy, "stdin".into());
    let opened = || {
        if path == Path::new("-") {
            return ritmo_files::seekable(io::stdin()).map(pipe);
        }
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            Ok((file, path.into()))
        } else {
            ritmo_files::seekable(file).map(pipe)
        }
    };
    opened().with_context(|| path.display().to_string())
}

/// Reports why nothing of a file was `done`, as in "queued".
pub fn refuse(error: CampaignError, path: &Path, done: &str, out: &Output) -> anyhow::Error {
    match error {
        CampaignError::File(Error::Rows { faults, skippable }) => {
            if let Err(error) = out.document(&FaultsDocument::from(&faults)) {
                return error.into();
            }
            let mend = if skippable { "; --skip-invalid goes on with the other rows" } else { "" };
            if let [only] = &faults.listed[..] {
                return anyhow!("{only}. Nothing was {done}{mend}");
            }
            print_faults(&faults);
            anyhow!("{} rows have a fault. Nothing was {done}{mend}", faults.count)
        }
        CampaignError::File(error) => anyhow!(error).context(path.display().to_string()),
        CampaignError::Repeat(repeat) => anyhow!(
            "{} is a repeat: {repeat}. Nothing was {done}; to send them again, pass --again",
            path.display()
        ),
        CampaignError::OtherText(_) => anyhow!(
            "{error}. Nothing was {done}; run `ritmo jobs cancel` on the batch first, or send both with another --batch or with --again"
        ),
        CampaignError::Client(error) => error.into(),
        other => other.into(),
    }
}

pub fn tell_what_is_left_out(summary: &Summary) {
    if summary.hidden > 0 {
        warn(format!("Left out {} that the workbook hides.", words::count(summary.hidden, "row")));
    }
    if summary.skipped.count > 0 {
        warn(format!("Skipped {} with a fault:", words::count(summary.skipped.count, "row")));
        print_faults(&summary.skipped);
    }
}

/// A whole column is often wrong in one way, which must not scroll another cause off the screen.
pub fn print_faults(faults: &Faults) {
    let in_full = if faults.listed.len() > IN_FULL { 3 } else { faults.listed.len() };
    let (first, rest) = faults.listed.split_at(in_full);
    first.iter().for_each(|fault| warn(words::inert(&fault.to_string())));
    let mut rest = Vec::from_iter(rest);
    let mut untold = faults.count - first.len() as u64;
    for _ in 0..GROUPS {
        let Some(&Fault { cause, .. }) = rest.first() else { break };
        let alike = Vec::from_iter(rest.extract_if(.., |fault| fault.cause == *cause));
        let rows = Vec::from_iter(alike.iter().take(GROUPS).map(|fault| fault.row.to_string()));
        let label = if rows.len() == 1 { "row" } else { "rows" };
        warn(format!("{label} {}: {}", rows.join(", "), words::inert(&cause.to_string())));
        untold -= rows.len() as u64;
    }
    if untold > 0 {
        warn(format!("and {untold} more; --json lists up to {}", ritmo_files::LISTED_FAULTS));
    }
}
