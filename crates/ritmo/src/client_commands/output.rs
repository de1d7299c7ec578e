//! Where a command's words go: results to standard output, as text or as one JSON document.

use std::{
    cell::Cell,
    fmt::{Display, Write as _},
    io::{self, Write},
};

use serde::Serialize;
use serde_json::{Value, json};

use super::words;

pub struct Output {
    pub json: bool,
    closed: Cell<bool>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, closed: Cell::new(false) }
    }

    /// Whether the reader has gone, as `head` does. A listing can stop then; a send must not.
    pub fn is_closed(&self) -> bool {
        self.closed.get()
    }

    pub fn write(&self, text: &str) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.closed.set(true);
                Ok(())
            }
            result => result,
        }
    }

    /// Lines of a table, cut to the width of the terminal if there is one.
    pub fn write_unwrapped(&self, lines: &str) -> io::Result<()> {
        let Some((_, width)) = console::Term::stdout().size_checked() else {
            return self.write(lines);
        };
        let cut = |line| words::excerpt(line, usize::from(width).saturating_sub(1)) + "\n";
        self.write(&String::from_iter(lines.lines().map(cut)))
    }

    /// A line for people. With `--json` it stays out of the document.
    pub fn say(&self, line: impl Display) -> io::Result<()> {
        if self.json {
            warn(line);
            return Ok(());
        }
        self.write(&format!("{line}\n"))
    }

    /// The command's result, if it is wanted as JSON.
    pub fn document(&self, document: &impl Serialize) -> io::Result<()> {
        if self.json { self.write(&(encode(document) + "\n")) } else { Ok(()) }
    }

    /// The command's result, in the form that is wanted.
    pub fn result(&self, document: &impl Serialize, text: impl Display) -> io::Result<()> {
        if self.json { self.document(document) } else { self.say(text) }
    }

    /// Starts a document whose list, under `name`, may be too long to hold in memory.
    pub fn list(&self, name: &str) -> List<'_> {
        List { out: self, pending: format!("{{\"{name}\":["), separator: "\n" }
    }
}

pub struct List<'a> {
    out: &'a Output,
    pending: String,
    separator: &'static str,
}

impl List<'_> {
    pub fn extend(&mut self, items: impl Iterator<Item = impl Serialize>) -> io::Result<()> {
        for item in items {
            self.pending.extend([self.separator, &encode(&item)]);
            self.separator = ",\n";
        }
        self.out.write(&std::mem::take(&mut self.pending))
    }

    /// Ends the list, and the document with the members of the object `rest`.
    pub fn end(self, rest: &Value) -> io::Result<()> {
        self.out.write(&format!("{}\n]{}\n", self.pending, encode(rest).replacen('{', ",", 1)))
    }
}

/// A line on standard error. If that is closed there is nobody left to tell.
pub fn warn(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// JSON escapes only the ASCII controls by itself, and it is often read in a terminal.
fn encode(value: &impl Serialize) -> String {
    let mut json = String::new();
    for c in json!(value).to_string().chars() {
        if words::steers_a_terminal(c) {
            let _ = write!(json, "\\u{:04x}", u32::from(c));
        } else {
            json.push(c);
        }
    }
    json
}
