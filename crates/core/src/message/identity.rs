//! When two recipients are one person.

use std::borrow::Cow;

use super::{Recipient, Written, recipient};

/// What all plain forms of one recipient have in common. A message is still sent as it was written.
///
/// Three countries have changed how mobiles are dialled, and WhatsApp takes both forms of a number.
pub fn identity(plain: &str) -> Cow<'_, str> {
    let id = match Recipient::of(plain) {
        Recipient::Number(id) | Recipient::Id(id) => id,
        Recipient::Group(_) => return plain.into(),
    };
    match id.as_bytes() {
        _ if !id.bytes().all(|byte| byte.is_ascii_digit()) => id.into(),
        // Brazil put a 9 before every mobile's eight digits. Fixed lines begin with 2 to 5.
        [b'5', b'5', _, _, b'6'..=b'9', ..] if id.len() == 12 => {
            [&id[..4], "9", &id[4..]].concat().into()
        }
        // Mexico's 1 and Argentina's 9.
        [b'5', b'2', b'1', ..] | [b'5', b'4', b'9', ..] if id.len() == 13 => {
            [&id[..2], &id[3..]].concat().into()
        }
        _ => id.into(),
    }
}

/// The identity of a recipient in any spelling, even one that could not be queued today.
pub fn identity_of_written(to: &str) -> String {
    let plain = recipient(to).unwrap_or_else(|_| match Written::read(to.trim_start_matches('+')) {
        Ok(Written::Unmarked(digits)) => digits,
        _ => to.into(),
    });
    identity(&plain).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mobile_is_one_person_in_both_its_forms() {
        for (one, other) in [
            ("+55 31 98888-0001", "+55 31 8888-0001"),
            ("+55 (011) 96888-0001", "551168880001@s.whatsapp.net"),
            ("+52 1 55 1234 5678", "+52 55 1234 5678"),
            ("+54 9 11 2345-6789", "+54 11 2345-6789"),
            ("id:553188880001", "5531988880001"),
            ("+55 11 9999", "55119999"),
        ] {
            assert_eq!(identity_of_written(one), identity_of_written(other), "{one}");
        }
    }

    #[test]
    fn what_only_looks_alike_is_two() {
        for (one, other) in [
            ("+55 31 3888-0001", "+55 31 93888-0001"),
            ("+55 31 8888-0001", "+55 32 98888-0001"),
            ("5531988880001@lid", "5531988880001"),
            ("553188880001@lid", "5531988880001@lid"),
            ("group:5531988880001", "5531988880001"),
            ("id:Maria", "id:maria"),
        ] {
            assert_ne!(identity_of_written(one), identity_of_written(other), "{one}");
        }
    }
}
