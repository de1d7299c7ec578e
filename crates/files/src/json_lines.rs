//! A file with one JSON object on each line.

use std::{
    fmt,
    io::{self, BufRead, Read},
};

use ritmo_core::Invalid;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{
    Error, Options, ROW_BYTES,
    checked::Checker,
    fields::{Field, Fields},
    header::{Columns, Headings},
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
    let headings = Headings::new(options);
    // Most lines have the keys of the line before, so these are matched once.
    let (mut keys, mut columns) = (Vec::new(), Columns(Vec::new()));
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        match text.by_ref().take(ROW_BYTES as u64).read_until(b'\n', &mut bytes)? {
            0 => break,
            ROW_BYTES => {
                let problem = format!("the line is longer than {} MiB", ROW_BYTES >> 20);
                return checker.add(number, Err(Invalid::new("json", problem)));
            }
            _ if bytes.trim_ascii().is_empty() => continue,
            _ => {}
        }
        let fields = parse(&bytes).and_then(|object| {
            if object.keys != keys {
                keys = object.keys;
                columns = headings.columns(&keys);
                checker.ignore(&keys, &columns);
            }
            columns.check_unique()?;
            let values =
                columns.0.iter().zip(object.values).map(|(field, json)| value(*field, json));
            Ok(Fields::new(&columns, values.collect::<Result<_, _>>()?))
        });
        checker.add(number, fields)?;
    }
    Ok(())
}

fn parse(line: &[u8]) -> Result<Object<'_>, Invalid> {
    // The parser's own message may quote the line.
    serde_json::from_slice(line.trim_ascii_end()).map_err(|error| {
        let problem = format!("the line is not one whole object (column {})", error.column());
        Invalid::new("json", problem)
    })
}

/// A value as a spreadsheet's cell would hold it. A number keeps the digits it was written with.
fn value(field: Option<Field>, json: &RawValue) -> Result<String, Invalid> {
    let (Some(field), json) = (field, json.get()) else { return Ok(String::new()) };
    match (field, json.as_bytes().first()) {
        (_, Some(b'"')) => {
            serde_json::from_str(json).map_err(|_| field.fault("holds half of an escaped emoji"))
        }
        (_, Some(b'n')) => Ok(String::new()),
        (Field::ExtraJson, _) | (_, Some(b'0'..=b'9')) => Ok(json.to_owned()),
        _ => Err(field.fault("must be a string")),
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
