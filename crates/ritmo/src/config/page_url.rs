//! An address that the console links to.

use http::Uri;
use serde::Deserialize;

/// An http or https URL that a path can follow. Everyone who signs in sees it.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct PageUrl(pub String);

impl TryFrom<String> for PageUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = text.trim().trim_end_matches('/');
        let is_web = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        if !url.parse().is_ok_and(is_web) {
            return Err("must be an http or https URL, such as http://127.0.0.1:16686");
        }
        if url.contains(['@', '?', '#']) {
            return Err("cannot hold a user, a password, a query or a fragment");
        }
        Ok(Self(url.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_web_address_is_taken() {
        let read = |text: &str| PageUrl::try_from(text.to_owned()).ok().map(|url| url.0);
        assert_eq!(read("https://example.com/jaeger/ ").unwrap(), "https://example.com/jaeger");
        for text in ["", "jaeger:16686", "javascript:alert(1)", "http://a:b@c", "http://a/?b"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
