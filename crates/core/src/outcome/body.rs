//! Reads an answer's body as JSON, even if only its start is at hand.

use serde_json::Value;

/// What is not JSON reads as null.
pub(super) fn parse(body: &[u8]) -> Value {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // Some servers write their texts in Latin-1, and a cut may fall inside a character.
    let text = String::from_utf8_lossy(body);
    match serde_json::from_str(&text) {
        Ok(whole) => whole,
        Err(error) if error.is_eof() => serde_json::from_str(&closed(&text)).unwrap_or_default(),
        Err(_) => Value::Null,
    }
}

/// Ends cut JSON after its last whole value, so that `130429` is never read as `1304`.
fn closed(start: &str) -> String {
    let (mut closers, mut end) = (String::new(), 0);
    let (mut quoted, mut escaped) = (false, false);
    for (at, byte) in start.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b',' => end = at,
            b'{' | b'[' => {
                closers.push(if byte == b'{' { '}' } else { ']' });
                end = at + 1;
            }
            b'}' | b']' => {
                closers.pop();
                end = at + 1;
            }
            _ => {}
        }
    }
    start[..end].chars().chain(closers.chars().rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_that_is_cut_anywhere_gives_whole_values_or_none() {
        let body = r#"{"a":"é\"}, [","error":{"code":130429,"list":[1,{"b":null}]},"z":"tail"}"#;
        let after_code = body.find(",\"list").unwrap();
        for end in 0..=body.len() {
            let value = parse(&body.as_bytes()[..end]);
            let code = value.pointer("/error/code").and_then(Value::as_u64);
            assert_eq!(code, (end > after_code).then_some(130_429), "{end}");
            assert!(value.get("z").is_none_or(|tail| tail == "tail"), "{end}");
        }
    }
}
