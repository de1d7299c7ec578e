//! The addresses of pages.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub fn segment(name: &str) -> PercentEncode<'_> {
    utf8_percent_encode(name, RESERVED)
}

pub fn account(account: &str) -> String {
    format!("/accounts/{}", segment(account))
}

pub fn campaign(account_name: &str, batch: &str) -> String {
    format!("{}/campaigns/{}", account(account_name), segment(batch))
}

pub fn message(id: &str) -> String {
    format!("/messages/{}", segment(id))
}

/// Empty fields are left out.
pub fn with(path: &str, fields: &[(&str, &str)]) -> String {
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

/// An address that a form gave, if it stays on this site.
pub fn own(address: &str) -> Option<&str> {
    let is_plain = address.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    (is_plain && address.starts_with('/') && !address.starts_with("//")).then_some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_part_of_an_address() {
        assert_eq!(campaign("a/b", "mar?ço #1"), "/accounts/a%2Fb/campaigns/mar%3F%C3%A7o%20%231");
        assert_eq!(with("/m", &[("q", "+55 &"), ("state", "")]), "/m?q=%2B55+%26");
    }

    #[test]
    fn no_address_leads_off_the_site() {
        assert_eq!(own("/messages?q=1"), Some("/messages?q=1"));
        for address in ["", "//shop.example", "/\\shop.example", "/\t/shop.example", "https://a"] {
            assert_eq!(own(address), None, "{address}");
        }
    }
}
