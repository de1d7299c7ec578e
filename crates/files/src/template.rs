//! A text with `{Column}` placeholders.

use std::str::FromStr;

use crate::{ROW_BYTES, header::Name};

/// Bytes between the braces. Past that, a brace in a cell is only a brace.
const LONGEST_NAME: usize = 1024;

#[derive(Debug, Clone, Default)]
pub struct Template {
    /// Each placeholder, with the text before it.
    parts: Vec<(String, Name)>,
    end: String,
}

/// The name in the placeholder that a text begins with, and the text after it. WhatsApp's own
/// templates double their braces, so people do.
fn placeholder(text: &str) -> Option<(Name, &str)> {
    [("{{", "}}"), ("{", "}")].into_iter().find_map(|(open, close)| {
        let inside = text.strip_prefix(open)?;
        let end = inside.bytes().take(LONGEST_NAME).position(|it| it == b'{' || it == b'}')?;
        let rest = inside[end..].strip_prefix(close)?;
        Some((Name::new(&inside[..end]), rest))
    })
}

impl FromStr for Template {
    type Err = &'static str;

    /// Every brace is a placeholder's, unless a backslash comes before it.
    fn from_str(mut text: &str) -> Result<Self, Self::Err> {
        let mut template = Self::default();
        while let Some(at) = text.find(['{', '}']) {
            let (before, from) = text.split_at(at);
            if let Some(before) = before.strip_suffix('\\') {
                template.end.extend([before, &from[..1]]);
                text = &from[1..];
                continue;
            }
            let problem = r"has a brace that is no part of a {Column}; write it as \{ or \}";
            let (name, rest) = placeholder(from).ok_or(problem)?;
            template.push(before, name);
            text = rest;
        }
        template.end.push_str(text);
        Ok(template)
    }
}

impl Template {
    /// In a cell, only the braces around the name of a column are a placeholder's.
    pub(crate) fn of_cell(mut text: &str, is_column: impl Fn(&Name) -> bool) -> Self {
        let mut template = Self::default();
        while let Some(at) = text.find('{') {
            match placeholder(&text[at..]).filter(|(name, _)| is_column(name)) {
                Some((name, rest)) => {
                    template.push(&text[..at], name);
                    text = rest;
                }
                None => {
                    template.end.push_str(&text[..=at]);
                    text = &text[at + 1..];
                }
            }
        }
        template.end.push_str(text);
        template
    }

    pub(crate) fn names_any(text: &str, is_column: impl Fn(&Name) -> bool) -> bool {
        text.contains('{') && !Self::of_cell(text, is_column).parts.is_empty()
    }

    fn push(&mut self, before: &str, name: Name) {
        self.parts.push((std::mem::take(&mut self.end) + before, name));
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        self.parts.iter().map(|(_, name)| name)
    }

    /// Stops once the text is far too long for a message, which the message's own check then says.
    pub(crate) fn fill<'a, E>(
        &self,
        value: impl Fn(&Name) -> Result<&'a str, E>,
    ) -> Result<String, E> {
        let mut text = String::new();
        for (before, name) in &self.parts {
            if text.len() <= ROW_BYTES {
                text.extend([before, value(name)?]);
            }
        }
        Ok(text + &self.end)
    }
}
