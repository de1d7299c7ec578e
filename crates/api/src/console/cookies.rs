//! The viewer's key, and a notice that is carried over one redirect. No script can read either.

use http::{HeaderMap, HeaderValue, header::COOKIE};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
pub use ritmo_core::access::KEY_COOKIE as KEY;

pub const NOTICE: &str = "ritmo_notice";

pub fn read(headers: &HeaderMap, name: &str) -> Option<String> {
    // Another program on this host may have set a cookie that is not ASCII.
    let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let all = Vec::from_iter(lines).join(";");
    let value =
        all.split(';').find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))?;
    Some(percent_decode_str(value).decode_utf8().ok()?.into())
}

/// An empty value deletes the cookie. With `Lax`, a link from a ticket opens its page, and a form
/// of another site comes without the key.
pub fn write(name: &str, value: &str, is_secure: bool) -> Option<HeaderValue> {
    let end = if value.is_empty() { "; Max-Age=0" } else { "" };
    let secure = if is_secure { "; Secure" } else { "" };
    let value = utf8_percent_encode(value, NON_ALPHANUMERIC);
    format!("{name}={value}; Path=/; HttpOnly; SameSite=Lax{secure}{end}").try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_comes_back_from_among_other_cookies() {
        let (value, set) = ("a; b=\r\nç%", write(KEY, "a; b=\r\nç%", true).unwrap());
        let (pair, attributes) = set.to_str().unwrap().split_once("; ").unwrap();
        assert_eq!(attributes, "Path=/; HttpOnly; SameSite=Lax; Secure");
        let line = format!("{KEY}s=1; nome=João; {pair}");
        let headers =
            HeaderMap::from_iter([(COOKIE, HeaderValue::from_bytes(line.as_bytes()).unwrap())]);
        assert_eq!(read(&headers, KEY).as_deref(), Some(value));
        assert_eq!(read(&headers, NOTICE), None);
    }
}
