//! The faults of a file, by row.

use std::process::ExitCode;

use anyhow::{Result, bail};
use ritmo_files::{Fault, Faults};
use serde_json::{Value, json};

use crate::client_commands::{
    output::{Output, warn},
    words,
};

/// Up to so many faults, each has its own line.
const IN_FULL: usize = 10;
/// Groups of faults with one cause, and rows that each names.
const GROUPS: usize = 20;

/// Reports the faults, and fails.
pub fn refuse(faults: &Faults, out: &Output) -> Result<ExitCode> {
    let listed = faults.listed.iter().map(|Fault { row, cause }| {
        json!({ "row": row, "field": cause.field, "problem": cause.problem })
    });
    out.document(&json!({ "faults": Value::from_iter(listed), "fault_count": faults.count }))?;
    if let [only] = &faults.listed[..] {
        bail!("{only}. Nothing was queued");
    }
    print(faults);
    bail!("{} rows have a fault. Nothing was queued", faults.count)
}

/// A whole column is often wrong in one way, which must not scroll another cause off the screen.
pub fn print(faults: &Faults) {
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
