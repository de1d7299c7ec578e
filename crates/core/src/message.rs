//! What makes a message fit to queue.

mod identity;
mod numbering;
mod recipient;

use prost_types::Timestamp;
use ritmo_proto::{Message, Priority};

pub use self::{
    identity::{identity, identity_of_written},
    recipient::{LONGEST_NATIONAL, Recipient, Written, recipient},
};
use crate::{Invalid, bounds};

/// The last second of the year 9999, where protobuf's timestamps end.
const LAST_SECOND: i64 = 253_402_300_799;

/// Checks a message, and puts its recipient in plain form.
pub fn normalize(message: &mut Message) -> Result<(), Invalid> {
    message.to = recipient(&message.to)?;
    text(message)?;
    media_url(&message.media_url)?;
    extra_json(&message.extra_json)?;
    at_most("key", &message.key, bounds::KEY_BYTES)?;
    if Priority::try_from(message.priority).is_err() {
        return Err(Invalid::new("priority", "must be urgent, normal or bulk"));
    }
    match (time("not_before", message.not_before)?, time("expires_at", message.expires_at)?) {
        (Some(first), Some(last)) if last <= first => {
            Err(Invalid::new("expires_at", "must be after not_before"))
        }
        _ => Ok(()),
    }
}

fn text(message: &Message) -> Result<(), Invalid> {
    let Message { text, media_url, extra_json, .. } = message;
    if text.trim().is_empty() && media_url.is_empty() && extra_json.is_empty() {
        return Err(Invalid::new("text", "is empty, and there is no media_url"));
    }
    if text.len() > bounds::TEXT_CHARS && text.chars().nth(bounds::TEXT_CHARS).is_some() {
        let problem = format!("is longer than {} characters", bounds::TEXT_CHARS);
        return Err(Invalid::new("text", problem));
    }
    Ok(())
}

fn media_url(url: &str) -> Result<(), Invalid> {
    at_most("media_url", url, bounds::URL_BYTES)?;
    if url.contains(char::is_whitespace) {
        return Err(Invalid::new("media_url", "holds a space; write it as %20"));
    }
    let on_the_web = |uri: http::Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|host| !host.is_empty())
    };
    if url.is_empty() || url.parse().is_ok_and(on_the_web) {
        return Ok(());
    }
    Err(Invalid::new("media_url", "must be an http or https URL that the provider can fetch"))
}

fn extra_json(json: &str) -> Result<(), Invalid> {
    at_most("extra_json", json, bounds::EXTRA_BYTES)?;
    if json.is_empty() {
        return Ok(());
    }
    let problem = match serde_json::from_str(json) {
        Ok(serde_json::Value::Object(_)) => return Ok(()),
        Ok(_) => "must be a JSON object".to_owned(),
        // A syntax error gives a place and never the text there.
        Err(error) => format!("is not JSON: {error}"),
    };
    Err(Invalid::new("extra_json", problem))
}

/// Checks a time, and gives it in a form that can be compared.
pub fn time(field: &str, time: Option<Timestamp>) -> Result<Option<(i64, i32)>, Invalid> {
    let Some(Timestamp { seconds, nanos }) = time else { return Ok(None) };
    if !(0..=LAST_SECOND).contains(&seconds) || !(0..1_000_000_000).contains(&nanos) {
        return Err(Invalid::new(field, "must be a time in the years 1970 to 9999"));
    }
    Ok(Some((seconds, nanos)))
}

pub fn at_most(field: &str, value: &str, bytes: usize) -> Result<(), Invalid> {
    if value.len() > bytes {
        return Err(Invalid::new(field, format!("is longer than {bytes} bytes")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(change: impl FnOnce(&mut Message)) -> Result<(), Invalid> {
        let mut message =
            Message { to: "5511999999999".into(), text: "canary".into(), ..Message::default() };
        change(&mut message);
        normalize(&mut message)
    }

    fn at(seconds: i64) -> Option<Timestamp> {
        Some(Timestamp { seconds, nanos: 0 })
    }

    #[test]
    fn a_fault_names_its_field_and_repeats_nothing() {
        for (field, result) in [
            ("to", check(|m| m.to = "canary".into())),
            ("text", check(|m| m.text = " \n".into())),
            ("text", check(|m| m.text = "c".repeat(bounds::TEXT_CHARS + 1))),
            ("media_url", check(|m| m.media_url = "file:///canary".into())),
            ("media_url", check(|m| m.media_url = "canary.png".into())),
            ("media_url", check(|m| m.media_url = "https://a.example/my canary.png".into())),
            ("extra_json", check(|m| m.extra_json = r#""canary""#.into())),
            ("extra_json", check(|m| m.extra_json = "{canary}".into())),
            ("key", check(|m| m.key = "k".repeat(bounds::KEY_BYTES + 1))),
            ("priority", check(|m| m.priority = 9)),
            ("not_before", check(|m| m.not_before = at(1_798_876_543_210))),
            ("expires_at", check(|m| m.expires_at = Some(Timestamp { seconds: 1, nanos: -1 }))),
            ("expires_at", check(|m| (m.not_before, m.expires_at) = (at(9), at(9)))),
        ] {
            let fault = result.unwrap_err();
            assert_eq!(fault.field, field);
            assert!(!fault.problem.contains("canary"), "{fault}");
        }
    }

    #[test]
    fn the_limit_on_a_text_counts_characters() {
        assert_eq!(check(|m| m.text = "😀".repeat(bounds::TEXT_CHARS)), Ok(()));
    }

    #[test]
    fn media_or_extra_fields_need_no_text() {
        let url = "HTTPS://a.example/promoção.png?sig=a%2Fb";
        assert_eq!(check(|m| (m.text, m.media_url) = (String::new(), url.into())), Ok(()));
        let poll = r#"{"poll":{}}"#;
        assert_eq!(check(|m| (m.text, m.extra_json) = (String::new(), poll.into())), Ok(()));
    }
}
