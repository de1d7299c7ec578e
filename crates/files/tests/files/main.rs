//! Message files, from their bytes to the messages or the faults that they give.
#![allow(clippy::unwrap_used, clippy::panic)]

mod faults;
mod keys;
mod lists;
mod merged_cells;
mod numbers;
mod saved_forms;
mod workbooks;

use std::io::Cursor;

use ritmo_files::{Checked, Error, Options, Row};
use ritmo_proto::Message;

fn check(file: impl AsRef<[u8]>, options: &Options) -> Result<Checked, Error> {
    ritmo_files::check(Cursor::new(file), options)
}

fn chunks(file: impl AsRef<[u8]>, options: &Options) -> Vec<Vec<Row>> {
    let mut checked = check(file, options).unwrap();
    let mut chunks = checked.rows.chunks().unwrap();
    std::iter::from_fn(|| Some(chunks.read().unwrap()).filter(|rows| !rows.is_empty())).collect()
}

fn messages_with(file: impl AsRef<[u8]>, options: &Options) -> Vec<Message> {
    chunks(file, options).concat().into_iter().map(|row| row.message).collect()
}

fn messages(file: impl AsRef<[u8]>) -> Vec<Message> {
    messages_with(file, &Options::default())
}

fn with_text(text: &str) -> Options {
    Options { text: Some(text.parse().unwrap()), ..Options::default() }
}

fn faults(file: impl AsRef<[u8]>) -> Vec<String> {
    faults_with(file, &Options::default())
}

/// Every fault as it is printed.
fn faults_with(file: impl AsRef<[u8]>, options: &Options) -> Vec<String> {
    match check(file, options).unwrap_err() {
        Error::Rows { faults, .. } => faults.listed.iter().map(ToString::to_string).collect(),
        other => vec![other.to_string()],
    }
}
