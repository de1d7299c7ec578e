//! What a text in a search box may stand for.

use ritmo_core::bounds;
use ritmo_files::Country;

use super::{parts, visit::Visit};

/// Where a number without a country code is also looked for, since many there browse in English.
const HOME: &str = "BR";

#[derive(Debug, PartialEq, Eq)]
pub enum Meaning {
    /// In plain form.
    Recipient(String),
    Key,
    MessageId,
}

impl Meaning {
    pub fn label(&self, v: &Visit) -> String {
        match self {
            Self::Recipient(plain) => parts::recipient(plain),
            Self::Key => v.say("A message key", "Uma chave de mensagem").into(),
            Self::MessageId => v.say("A provider’s id", "Um ID do provedor").into(),
        }
    }
}

/// The likeliest first.
pub async fn meanings(v: &Visit, typed: &str) -> std::io::Result<Vec<Meaning>> {
    let (typed, country) = (typed.to_owned(), v.country().map(String::from));
    // The numbering plans take a while to load, the first time.
    Ok(tokio::task::spawn_blocking(move || read(&typed, country.as_deref())).await?)
}

fn read(typed: &str, country: Option<&str>) -> Vec<Meaning> {
    let mut all = Vec::new();
    for meaning in recipients(typed, country).into_iter().map(Meaning::Recipient) {
        if !all.contains(&meaning) {
            all.push(meaning);
        }
    }
    let is_only_a_number = !all.is_empty() && typed.contains(['+', '(', ' ']);
    let is_whatsapps = typed.starts_with("wamid.") || typed.contains("3EB0");
    match () {
        () if is_only_a_number || typed.len() > bounds::KEY_BYTES => {}
        () if is_whatsapps => all.extend([Meaning::MessageId, Meaning::Key]),
        () => all.extend([Meaning::Key, Meaning::MessageId]),
    }
    all
}

fn recipients(typed: &str, country: Option<&str>) -> Vec<String> {
    let linked = typed.split_once("wa.me/").and_then(|(_, rest)| rest.split('?').next());
    let linked = linked.map(|digits| format!("+{}", digits.trim_start_matches('+')));
    if let Ok(plain) = ritmo_files::recipient(linked.as_deref().unwrap_or(typed), None) {
        return vec![plain];
    }
    let countries = match country {
        Some("US") => [Some(HOME), country],
        _ => [country, Some(HOME)],
    };
    let countries = countries.into_iter().flatten().filter_map(|it| it.parse::<Country>().ok());
    let national = countries.map(|country| ritmo_files::recipient(typed, Some(&country)));
    // Brazil's numbering plan no longer knows mobiles without their ninth digit, but WhatsApp does.
    let with_code = ritmo_files::recipient(&format!("+55{typed}"), None);
    let short = with_code.into_iter().filter(|plain| plain.len() == 12);
    // Its phones keep contacts with a 0 and the two digits of a carrier in front.
    let digits = String::from_iter(typed.matches(|c: char| c.is_ascii_digit()));
    let dialled =
        (digits.starts_with('0') && (13..=14).contains(&digits.len())).then(|| &digits[3..]);
    let dialled = dialled.and_then(|rest| ritmo_files::recipient(&format!("+55{rest}"), None).ok());
    national
        .flatten()
        .chain(short)
        .chain(dialled)
        .chain(ritmo_core::message::recipient(typed))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::{Meaning::*, *};

    #[test]
    fn a_number_is_found_as_people_type_it_whatever_their_browser_says() {
        for typed in ["(11) 99999-0001", "11999990001", "011 99999 0001", "+55 11 99999-0001"] {
            for country in [None, Some("BR"), Some("US"), Some("ZZ")] {
                assert_eq!(read(typed, country)[0], Recipient("5511999990001".into()), "{typed}");
            }
        }
        assert!(read("(212) 555-0123", Some("US")).contains(&Recipient("12125550123".into())));
        for typed in ["0 21 11 99999-0001", "https://wa.me/5511999990001?text=Oi"] {
            assert_eq!(read(typed, None)[0], Recipient("5511999990001".into()), "{typed}");
        }
        assert_eq!(read("(11) 3333-0001", Some("BR")).len(), 1);
    }

    #[test]
    fn other_text_is_a_key_or_a_providers_id() {
        assert_eq!(read("order-17", None), [Key, MessageId]);
        assert_eq!(read("3EB0C767D26A", None), [MessageId, Key]);
    }
}
