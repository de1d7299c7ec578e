//! A file with one JSON object on each line.

use std::{
    fmt,
    io::{self, BufRead, Read},
    mem,
};

use ritmo_core::Invalid;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{
    Error, Options, ROW_BYTES,
    cells::{Cells, Note},
    checked::Checker,
    fields::Field,
    header::Columns,
};

/// Whether the text opens as JSON Lines do.
pub fn begins(text: impl BufRead) -> Result<bool, Error> {
    let marks = text.bytes().filter(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
    match &marks.take(2).collect::<io::Result<Vec<_>>>()?[..] {
        b"[{" => Err(Error::File(
            "is one JSON array; put each object on a line of its own, as `jq -c '.[]'` does".into(),
        )),
        marks => Ok(marks == b"{\""),
    }
}

pub fn read(mut text: impl BufRead, options: &Options, checker: &mut Checker) -> Result<(), Error> {
    // Most lines have the keys of the line before, so these are matched once.
    let mut columns = Columns::new(Vec::new(), options);
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        let mut row = Cells { number, ..Cells::default() };
        match text.by_ref().take(ROW_BYTES as u64).read_until(b'\n', &mut bytes)? {
            0 => break,
            ROW_BYTES => {
                let problem = format!("the line is longer than {} MiB", ROW_BYTES >> 20);
                checker.refuse_file(row.fault(None, Invalid::new("json", problem)));
                break;
            }
            _ if bytes.trim_ascii().is_empty() => continue,
            _ => {}
        }
        let read = parse(&bytes).and_then(|object| {
            if object.keys != columns.headings {
                checker.leave(&mem::replace(&mut columns, Columns::new(object.keys, options)));
            }
            for (column, json) in object.values.into_iter().enumerate() {
                let (value, problem) = value(columns.of(Field::ExtraJson) == Some(column), json);
                row.values.push(value);
                row.notes.extend(problem.map(|problem| (column, Note::Unshown(problem))));
            }
            columns.check_unique()
        });
        let fault = read.err().map(|cause| row.fault(None, cause));
        checker.weigh(&row)?;
        checker.add(&columns, row, fault)?;
    }
    checker.leave(&columns);
    Ok(())
}

fn parse(line: &[u8]) -> Result<Object<'_>, Invalid> {
    // The parser's own message may quote the line.
    serde_json::from_slice(line.trim_ascii_end()).map_err(|error| {
        let problem = format!("the line is not one whole object (column {})", error.column());
        Invalid::new("json", problem)
    })
}

/// A value as a spreadsheet's cell would hold it, and what keeps it out of a message. A number keeps
/// the digits it was written with.
fn value(is_extra: bool, json: &RawValue) -> (String, Option<&'static str>) {
    let json = json.get();
    match json.as_bytes().first() {
        Some(b'"') => match serde_json::from_str(json) {
            Ok(text) => (text, None),
            Err(_) => (json.into(), Some("holds half of an escaped emoji")),
        },
        Some(b'n') => (String::new(), None),
        Some(b'0'..=b'9') => (json.into(), None),
        _ => (json.into(), (!is_extra).then_some("must be a string")),
    }
}

/// Unlike a map, this keeps a key that is given twice.
#[derive(Default)]
struct Object<'a> {
    keys: Vec<String>,
    values: Vec<&'a RawValue>,
}

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry()? {
            self.keys.push(key);
            self.values.push(value);
        }
        Ok(self)
    }
}
