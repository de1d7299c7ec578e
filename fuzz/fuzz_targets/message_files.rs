//! A file that passes its check gives rows that can all be queued, in order and under distinct keys.
#![no_main]

use std::{collections::HashSet, io::Cursor};

use ritmo_core::message;
use ritmo_files::{Error, Options};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let mut checked = match ritmo_files::check(Cursor::new(file), &Options::default()) {
        Ok(checked) => checked,
        Err(Error::Io(error)) => panic!("no fault of a file is an I/O error: {error}"),
        Err(Error::File(_) | Error::Rows { .. }) => return,
    };
    let mut chunks = checked.rows.chunks().unwrap();
    let chunks = std::iter::from_fn(|| Some(chunks.read().unwrap()).filter(|c| !c.is_empty()));
    let (mut keys, mut last) = (HashSet::new(), 0);
    for mut row in chunks.flatten() {
        assert_eq!(message::normalize(&mut row.message), Ok(()));
        assert!(row.number > last && keys.insert(row.message.key));
        last = row.number;
    }
    assert_eq!(keys.len() as u64, checked.summary.messages);
});
