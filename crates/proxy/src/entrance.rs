//! How a caller addresses the proxy: the API key in its base URL, and the way back for the
//! addresses in an answer.

use http::{HeaderMap, HeaderName, HeaderValue, Uri, header, request::Parts};
use memchr::memmem;
use ritmo_core::provider::BaseUrl;

/// No provider's name holds an `=`.
const KEY_SEGMENT: &str = "/key=";

/// What a caller's base URL has before the provider's name.
pub(crate) struct Entrance {
    secure: bool,
    host: Option<HeaderValue>,
    /// `/key=KEY`, or nothing.
    key_segment: String,
}

impl Entrance {
    /// Moves a key from the path into `Ritmo-Key`, and leaves no other trace of it in `head`.
    pub fn read(head: &mut Parts, has_tls: bool) -> Self {
        let headers = &mut head.headers;
        let secure = has_tls || headers.get("x-forwarded-proto").is_some_and(|it| it == "https");
        let host = headers.get(header::HOST).cloned();
        let target = head.uri.path_and_query().map_or("", |target| target.as_str());
        let Some(rest) = target.strip_prefix(KEY_SEGMENT) else {
            return Self { secure, host, key_segment: String::new() };
        };
        let (key, route) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let key_segment = [KEY_SEGMENT, key].concat();
        // `Referer` and a gateway's `X-Original-URI` repeat the path.
        let repeats_it =
            |value: &HeaderValue| memmem::find(value.as_bytes(), key_segment.as_bytes());
        let repeating = headers.iter().filter(|(_, value)| repeats_it(value).is_some());
        for name in Vec::from_iter(repeating.map(|(name, _)| name.clone())) {
            headers.remove(name);
        }
        let key = Vec::from_iter(percent_encoding::percent_decode_str(key));
        if let Ok(key) = HeaderValue::from_bytes(&key) {
            headers.insert("ritmo-key", key);
        }
        head.uri = http::uri::PathAndQuery::try_from(route).map(Uri::from).unwrap_or_default();
        Self { secure, host, key_segment }
    }

    /// Rewrites the addresses that point into the provider, so that following one stays paced.
    pub fn lead_back(&self, headers: &mut HeaderMap, provider: &str, base_url: &BaseUrl) {
        let address = |text: &str| self.address(text, provider, base_url);
        for (name, value) in headers.iter_mut() {
            let rewritten = value.to_str().ok().and_then(|text| rewrite(name, text, address));
            if let Some(rewritten) = rewritten.and_then(|text| HeaderValue::try_from(text).ok()) {
                *value = rewritten;
            }
        }
    }

    /// An absolute address stays absolute, and a path stays a path.
    fn address(&self, text: &str, provider: &str, base_url: &BaseUrl) -> Option<String> {
        let scheme = |secure| if secure { "https:" } else { "http:" };
        let (origin, path) = match text.split_once("//") {
            Some((before, rest)) if !before.contains(['/', '?', '#']) => {
                let (authority, path) =
                    rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
                let before = if before.is_empty() { scheme(base_url.tls) } else { before };
                is_at(before, authority, base_url).then_some(())?;
                let host = self.host.as_ref().and_then(|host| host.to_str().ok());
                (Some(host.map(|host| [scheme(self.secure), "//", host].concat())), path)
            }
            _ if text.starts_with('/') => (None, text),
            _ => return None,
        };
        let route = path.strip_prefix(&base_url.path);
        match (route.filter(|it| it.is_empty() || it.starts_with(['/', '?', '#'])), origin) {
            (Some(route), origin) => {
                let origin = origin.flatten().unwrap_or_default();
                Some(format!("{origin}{}/{provider}{route}", self.key_segment))
            }
            // Left as a path, it would lead to whatever the proxy has there.
            (None, None) => {
                Some([scheme(base_url.tls), "//", base_url.authority.to_str().ok()?, path].concat())
            }
            (None, Some(_)) => None,
        }
    }
}

/// A server behind a gateway often names itself with `http`, though it is called with `https`.
fn is_at(scheme: &str, authority: &str, base_url: &BaseUrl) -> bool {
    let Ok(authority) = http::uri::Authority::try_from(authority) else { return false };
    let is_http = scheme.eq_ignore_ascii_case("http:")
        || (base_url.tls && scheme.eq_ignore_ascii_case("https:"));
    let usual_port = if base_url.tls { 443 } else { 80 };
    is_http
        && authority.host().trim_matches(['[', ']']).eq_ignore_ascii_case(&base_url.host)
        && authority.port_u16().unwrap_or(usual_port) == base_url.port
}

fn rewrite(
    name: &HeaderName,
    text: &str,
    address: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    match name.as_str() {
        "link" => Some(String::from_iter(text.split_inclusive('>').map(|part| {
            let link = part.strip_suffix('>').and_then(|part| part.rsplit_once('<'));
            let link =
                link.and_then(|(before, target)| Some(format!("{before}<{}>", address(target)?)));
            link.unwrap_or_else(|| part.into())
        }))),
        "refresh" => {
            let (before, target) = text.split_once('=')?;
            Some(format!("{before}={}", address(target)?))
        }
        name if name.ends_with("location") => address(text),
        // These name an origin, which nobody follows.
        name if name.ends_with("origin") => None,
        _ if text.starts_with("http") => address(text),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_into_the_provider_lead_back_and_others_stay() {
        let authority = HeaderValue::from_static("api.test");
        let base_url = BaseUrl {
            tls: true,
            host: "api.test".into(),
            port: 443,
            authority,
            path: "/v2".into(),
        };
        let request = http::Request::get("/key=k%2F/acme/x").header("host", "proxy:1").body(());
        let entrance = Entrance::read(&mut request.unwrap().into_parts().0, false);
        for (name, given, wanted) in [
            ("location", "https://API.test:443/v2/a?b#c", "http://proxy:1/key=k%2F/acme/a?b#c"),
            ("location", "//api.test/v2", "http://proxy:1/key=k%2F/acme"),
            ("location", "/v2/a?to=https://b", "/key=k%2F/acme/a?to=https://b"),
            ("location", "/v20/a", "https://api.test/v20/a"),
            ("location", "next", ""),
            ("location", "https://api.test/v1/a", ""),
            ("location", "https://api.test:8443/v2/a", ""),
            ("location", "https://api.test.example/v2/a", ""),
            ("refresh", "5; url=/v2/a", "5; url=/key=k%2F/acme/a"),
            ("x-next-page", "http://api.test/v2?p=2", "http://proxy:1/key=k%2F/acme?p=2"),
            ("x-route", "/v2/a", ""),
            (
                "link",
                "<https://b.test/>; rel=a, </v2/a>; rel=b",
                "<https://b.test/>; rel=a, </key=k%2F/acme/a>; rel=b",
            ),
        ] {
            let line = (HeaderName::from_static(name), HeaderValue::from_static(given));
            let mut headers = HeaderMap::from_iter([line]);
            entrance.lead_back(&mut headers, "acme", &base_url);
            assert_eq!(headers[name], if wanted.is_empty() { given } else { wanted });
        }
    }
}
