//! Where a provider is, and whether a token may travel there.

use std::net::IpAddr;

use http::{HeaderValue, Uri};

use crate::Invalid;

/// A checked `base_url`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BaseUrl {
    pub tls: bool,
    /// A name or an address, without brackets.
    pub host: String,
    pub port: u16,
    /// The value of the `Host` header.
    pub authority: HeaderValue,
    /// What comes before every route. Empty, or with a leading slash and no trailing one.
    pub path: String,
}

impl BaseUrl {
    pub(super) fn new(url: &str, allow_http: bool) -> Result<Self, Invalid> {
        let fault = |problem| Invalid::new("base_url", problem);
        let form = || fault("must be an https URL, such as https://api.example.com");
        let uri: Uri = url.trim().parse().map_err(|_| form())?;
        let (tls, authority) = match (uri.scheme_str(), uri.authority()) {
            (Some("https"), Some(authority)) => (true, authority),
            (Some("http"), Some(authority)) => (false, authority),
            _ => return Err(form()),
        };
        if authority.as_str().contains('@') || url.contains(['?', '#']) {
            return Err(fault("cannot hold a user, a password, a query or a fragment"));
        }
        if url.contains('{') {
            return Err(fault("takes no placeholder; put {token} in send.path or token_path"));
        }
        let port = match authority.port_u16() {
            _ if authority.host().is_empty() => return Err(form()),
            Some(port) => port,
            None if authority.as_str() != authority.host() => return Err(fault("has a bad port")),
            None if tls => 443,
            None => 80,
        };
        let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        let loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if !(tls || loopback || allow_http) {
            return Err(fault(
                "would carry tokens unencrypted: use https, or set allow_http = true",
            ));
        }
        Ok(Self {
            tls,
            host,
            port,
            authority: authority.as_str().parse().map_err(|_| form())?,
            path: uri.path().trim_end_matches('/').into(),
        })
    }

    /// The request target for a route and its query, if they are fit for one.
    pub fn target(&self, route: &str) -> Option<Uri> {
        let slash = if self.path.is_empty() && !route.starts_with('/') { "/" } else { "" };
        let target = [&self.path, slash, route].concat();
        http::uri::PathAndQuery::try_from(target).ok().map(Uri::from)
    }
}
