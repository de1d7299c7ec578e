//! Paths with placeholders, and finding a placeholder's value in a caller's path.

use std::borrow::Cow;

use http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::Invalid;

pub(super) const INSTANCE: &str = "{instance}";
pub(super) const TOKEN: &str = "{token}";

/// A colon stays, as in Telegram's tokens.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b':');

pub(super) fn escape(value: &str) -> Cow<'_, str> {
    utf8_percent_encode(value, ESCAPED).into()
}

pub(super) fn check(field: &str, path: &str) -> Result<(), Invalid> {
    let plain = path.replace(INSTANCE, "i").replace(TOKEN, "t");
    if !plain.starts_with('/') || plain.contains(['{', '#']) || plain.parse::<Uri>().is_err() {
        let problem = "must be a path such as /v1/messages, which may hold {instance} and {token}";
        return Err(Invalid::new(field, problem));
    }
    Ok(())
}

/// Where a placeholder stands in a path or its query.
#[derive(Debug, Clone)]
pub(super) struct PathPlace {
    /// The segments that lead to it, or `None` in the query.
    leading: Option<Vec<String>>,
    /// What surrounds it in its own segment or parameter.
    before: String,
    after: String,
}

impl PathPlace {
    pub fn of(placeholder: &str, template: &str) -> Option<Self> {
        let (start, end) = template.split_once(placeholder)?;
        let in_query = start.contains('?');
        let separators: &[char] = if in_query { &['?', '&'] } else { &['/', '?'] };
        let (leading, before) = start.rsplit_once(separators)?;
        Some(Self {
            leading: (!in_query).then(|| leading.split('/').map(Into::into).collect()),
            before: before.into(),
            after: end.split(separators).next()?.into(),
        })
    }

    /// The value in a route, which may go on in any way after it.
    pub fn find<'a>(&self, route: &'a str) -> Option<Cow<'a, [u8]>> {
        let (path, query) = route.split_once('?').unwrap_or((route, ""));
        let inside = |part: &'a str| part.strip_prefix(&self.before)?.strip_suffix(&self.after);
        let value = match &self.leading {
            None => query.split('&').find_map(inside)?,
            Some(leading) => {
                let mut segments = path.split('/');
                let fits = |known: &String| segments.next().is_some_and(|it| is_like(known, it));
                leading.iter().all(fits).then_some(())?;
                inside(segments.next()?)?
            }
        };
        (!value.is_empty()).then(|| percent_decode_str(value).into())
    }
}

/// A caller may use another version of the API than Ritmo's own sends do.
fn is_like(known: &str, segment: &str) -> bool {
    let is_version = |it: &str| it.strip_prefix('v').is_some_and(|it| it.parse::<f32>().is_ok());
    known == segment || known.contains('{') || (is_version(known) && is_version(segment))
}
