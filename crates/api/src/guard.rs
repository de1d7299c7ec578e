//! Keeps the pages of other sites from driving the API through a browser.

use std::net::IpAddr;

use http::{
    HeaderMap, StatusCode,
    header::{HOST, ORIGIN},
    uri::Authority,
};

use crate::problem::Problem;

/// What lets a caller in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    /// Being on this machine.
    Loopback,
    /// A client certificate.
    Certificate,
    /// An API key that a coordinator knows.
    Key,
}

/// Whether a request must show a key that the coordinators know, even if they ask for none.
pub fn needs_key(entry: Entry, headers: &HeaderMap) -> bool {
    // Another site can point its own name at 127.0.0.1, and is then this API's origin.
    entry == Entry::Key || (entry == Entry::Loopback && !is_loopback(text(headers, HOST.as_str())))
}

/// Refuses a request that a page of another site has made.
pub fn check_origin(headers: &HeaderMap) -> Result<(), Problem> {
    let (origin, host) = (text(headers, ORIGIN.as_str()), text(headers, HOST.as_str()));
    // An ingress may rewrite Host, but no page can forge what the browser says of its site.
    let is_own = match text(headers, "sec-fetch-site") {
        "" => origin.split_once("://").is_some_and(|(_, name)| name.eq_ignore_ascii_case(host)),
        site => site == "same-origin",
    };
    if is_own || !headers.contains_key(ORIGIN) {
        return Ok(());
    }
    let detail = "Origin is another site, whose pages may not call this API";
    Err(Problem::new(StatusCode::FORBIDDEN, "bad_origin", detail))
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        let pair = |(name, value): &(&'static str, &str)| {
            (http::HeaderName::from_static(name), value.parse().unwrap())
        };
        pairs.iter().map(pair).collect()
    }

    #[test]
    fn only_a_loopback_name_or_a_certificate_does_without_a_key() {
        let needs = |host| {
            let entries = [Entry::Loopback, Entry::Certificate, Entry::Key];
            entries.map(|entry| needs_key(entry, &headers(&[("host", host)])))
        };
        for host in ["localhost", "LocalHost:7424", "127.0.0.1:7424", "127.8.0.1", "[::1]:7424"] {
            assert_eq!(needs(host), [false, false, true], "{host}");
        }
        for host in ["", "shop.example", "localhost.shop.example", "127.0.0.1.shop.example:7424"] {
            assert_eq!(needs(host), [true, false, true], "{host}");
        }
    }

    #[test]
    fn only_its_own_pages_may_call_it() {
        let passes = |more: &[(&'static str, &str)]| {
            check_origin(&headers(&[&[("host", "localhost:7424")], more].concat())).is_ok()
        };
        assert!(passes(&[]) && passes(&[("origin", "http://localhost:7424")]));
        for origin in ["null", "", "http://localhost:7421", "https://shop.example"] {
            assert!(!passes(&[("origin", origin)]), "{origin}");
        }
        let behind_an_ingress = ("origin", "https://ritmo.example");
        assert!(passes(&[behind_an_ingress, ("sec-fetch-site", "same-origin")]));
        assert!(!passes(&[behind_an_ingress, ("sec-fetch-site", "same-site")]));
    }
}
