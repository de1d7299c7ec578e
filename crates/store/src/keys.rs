//! Every Redis key and channel that Rust names. An outbox's other keys extend its own, in
//! `lua/outbox/keys.lua`.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use ritmo_core::{BudgetId, message};
use sha2::{Digest, Sha256};

/// Has no version in its name, so that every Ritmo finds it.
pub const FORMAT: &str = "ritmo:format";

pub(crate) const REGISTRY_RECORDS: &str = "ritmo:{registry}:records";
pub(crate) const REGISTRY_LOG: &str = "ritmo:{registry}:log";
/// In the order of `lua/registry/presence.lua`.
pub(crate) const PRESENCE: [&str; 4] = [
    "ritmo:{registry}:presence",
    "ritmo:{registry}:workers",
    "ritmo:{registry}:sessions",
    "ritmo:{registry}:hellos",
];

pub(crate) const TRAFFIC: &str = "ritmo:{traffic}";
pub(crate) const HISTORY: &str = "ritmo:{traffic}:history";

pub(crate) const OUTBOX_CHANNEL: &str = "ritmo:outbox";
pub(crate) const REGISTRY_CHANNEL: &str = "ritmo:registry";

/// A brace in a name would end its hash tag early.
const BRACES: &AsciiSet = &CONTROLS.add(b'{').add(b'}').add(b'%');

pub(crate) fn tagged(kind: &str, name: &str) -> String {
    let mut key = String::with_capacity(kind.len() + name.len() + 2);
    key.extend([kind, "{"].into_iter().chain(utf8_percent_encode(name, BRACES)).chain(["}"]));
    key
}

/// The name of the budget or the account that a key belongs to.
pub(crate) fn name_in(key: &str) -> Option<String> {
    let (tag, _) = key.split_once('{')?.1.split_once('}')?;
    Some(percent_decode_str(tag).decode_utf8().ok()?.into())
}

/// Appends the key of a budget's ledger. A call makes hundreds, so they share one string.
pub(crate) fn push_ledger(keys: &mut String, id: &BudgetId) {
    keys.push_str("ritmo:ledger:{");
    keys.extend(utf8_percent_encode(id.as_str(), BRACES));
    keys.push('}');
}

pub(crate) fn outbox(account: &str) -> String {
    tagged("ritmo:outbox:", account)
}

/// The record of a request through the proxy. Its other keys are in `lua/replays`.
pub(crate) fn replay(token: &[u8], name: &[u8]) -> String {
    format!("ritmo:replay:{{{}}}:{}", hex::encode(token), hex::encode(name))
}

/// Stands for a recipient in indexes, whose commands Redis repeats in its errors and its slow log.
pub(crate) fn recipient(to: &str) -> String {
    hex::encode(&Sha256::digest(&*message::identity(to))[..12])
}

/// One of the keys that a primary's own record may have.
pub(crate) fn primary(number: u32) -> String {
    format!("ritmo:primary:{{{number}}}")
}

/// How the keys start that are never written, and that no script is shown.
pub(crate) const ABSENT: &str = "ritmo:absent:";

/// A key in the slot of `key` that does not exist.
pub(crate) fn absent(key: &str) -> String {
    [ABSENT, "{", tag(key), "}"].concat()
}

pub(crate) const SLOTS: u16 = 16384;

fn tag(key: &str) -> &str {
    key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map_or(key, |(tag, _)| tag)
}

/// The Cluster slot of a key that was made here.
pub(crate) fn slot(key: &str) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(tag(key).as_bytes()) % SLOTS
}

#[cfg(test)]
mod tests {
    use ritmo_testkit::Redis;

    use super::*;

    #[test]
    fn slots_agree_with_redis_even_for_names_with_braces() {
        let bus = ritmo_testkit::Port::reserve();
        let redis =
            Redis::with(&["--cluster-enabled", "yes", "--cluster-port", &bus.number().to_string()]);
        for key in [FORMAT.to_owned(), outbox("shop"), outbox("}{a}é"), outbox("{}")] {
            let job = format!("{key}:state:1:{{batch}}");
            assert_eq!(redis.query::<u16>(&["CLUSTER", "KEYSLOT", &key]).unwrap(), slot(&key));
            assert_eq!(slot(&absent(&key)), slot(&key));
            if key != FORMAT {
                assert_eq!(redis.query::<u16>(&["CLUSTER", "KEYSLOT", &job]).unwrap(), slot(&key));
            }
        }
    }
}
