//! Seals a token to a key that only workers hold, as `SealedToken` in `accounts.proto` lays it down.
//!
//! The account and the provider are a part of the seal, so a record that is edited, or a token that
//! is copied to another record, does not open.

use hpke::{
    Deserializable, Kem, OpModeR, OpModeS, Serializable, aead::ChaCha20Poly1305, kdf::HkdfSha256,
    kem::X25519HkdfSha256 as X25519,
};
use ritmo_core::{Fingerprint, Invalid, bounds};
use ritmo_proto::SealedToken;
use secrecy::SecretString;

const INFO: &[u8] = b"ritmo token";
/// The encapsulated key, with which a sealed token starts.
const ENCAPSULATED_BYTES: usize = 32;
/// A key is any line of random text. One that is shorter than this was more likely typed.
const LEAST_KEY_CHARS: usize = 32;

/// The account and the provider that a token is sealed for.
#[derive(Debug, Clone, Copy)]
pub struct Binding<'a> {
    pub account: &'a str,
    pub provider: &'a str,
}

impl Binding<'_> {
    /// No provider's name holds a zero byte.
    fn bytes(self) -> Vec<u8> {
        [self.provider, "\0", self.account].concat().into_bytes()
    }
}

/// Seals a token to the public half of a sealing key.
pub fn seal(token: &str, binding: Binding, sealing_key: &str) -> Result<SealedToken, Invalid> {
    let token = token.trim_start_matches('\u{feff}').trim();
    if token.is_empty() || token.len() > bounds::TOKEN_BYTES {
        return Err(Invalid::new("token", format!("must have 1 to {} bytes", bounds::TOKEN_BYTES)));
    }
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let problem = "must be the token alone, in ASCII and with no word such as Bearer";
        return Err(Invalid::new("token", problem));
    }
    let sealed = hex::decode(sealing_key).ok().and_then(|key| {
        let key = <X25519 as Kem>::PublicKey::from_bytes(&key).ok()?;
        let seal = hpke::single_shot_seal::<ChaCha20Poly1305, HkdfSha256, X25519>;
        seal(&OpModeS::Base, &key, INFO, token.as_bytes(), &binding.bytes()).ok()
    });
    let (encapsulated, ciphertext) =
        sealed.ok_or_else(|| Invalid::new("sealing_key", "is not an X25519 public key"))?;
    Ok(SealedToken {
        sealing_key: sealing_key.into(),
        sealed: [&encapsulated.to_bytes()[..], &ciphertext].concat(),
        fingerprint: Fingerprint::of(token).to_string(),
    })
}

/// A worker's sealing keys, each with its public half. Tokens are sealed anew to the first.
#[derive(Clone, Default)]
pub struct SealingKeys(Vec<(String, <X25519 as Kem>::PrivateKey)>);

impl SealingKeys {
    /// Adds the keys of a file, one a line. The problem repeats none of it.
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
        let is_key = |line: &&str| line.len() >= LEAST_KEY_CHARS && !line.contains(' ');
        if lines.is_empty() || !lines.iter().all(is_key) {
            return Err(format!(
                "must hold one key a line, each of at least {LEAST_KEY_CHARS} random characters; \
                 make one with `openssl rand -hex 32`"
            ));
        }
        for line in lines {
            let (private, public) = X25519::derive_keypair(line.as_bytes());
            self.0.push((hex::encode(public.to_bytes()), private));
        }
        Ok(())
    }

    pub fn public_keys(&self) -> Vec<String> {
        self.0.iter().map(|(public, _)| public.clone()).collect()
    }

    /// `None` unless the token was sealed to one of these keys, for this very account and provider.
    pub fn open(&self, token: &SealedToken, binding: Binding) -> Option<SecretString> {
        let (_, key) = self.0.iter().find(|(public, _)| *public == token.sealing_key)?;
        let (encapsulated, ciphertext) = token.sealed.split_at_checked(ENCAPSULATED_BYTES)?;
        let encapsulated = <X25519 as Kem>::EncappedKey::from_bytes(encapsulated).ok()?;
        let open = hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, X25519>;
        let plain = open(&OpModeR::Base, key, &encapsulated, INFO, ciphertext, &binding.bytes());
        let plain = String::from_utf8(plain.ok()?).ok()?;
        // Its budget goes by the fingerprint, so a false one would slip past the token's limit.
        (Fingerprint::of(&plain).to_string() == token.fingerprint).then(|| plain.into())
    }

    /// The same token, sealed to the first key. It is never sealed to a key that someone else names.
    pub fn reseal(&self, token: &SealedToken, binding: Binding) -> Option<SealedToken> {
        let plain = self.open(token, binding)?;
        seal(secrecy::ExposeSecret::expose_secret(&plain), binding, &self.0.first()?.0).ok()
    }
}

impl std::fmt::Debug for SealingKeys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.public_keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    const CLINIC: Binding = Binding { account: "clinic", provider: "zapster" };

    fn keys(letters: &str) -> SealingKeys {
        let lines = letters.chars().map(|letter| letter.to_string().repeat(32) + "\r\n");
        let mut keys = SealingKeys::default();
        keys.add(&String::from_iter(lines)).unwrap();
        keys
    }

    #[test]
    fn a_token_opens_only_with_its_key_for_its_account_and_provider() {
        let sealed = seal(" secret\n", CLINIC, &keys("a").public_keys()[0]).unwrap();
        assert_eq!(keys("ba").open(&sealed, CLINIC).unwrap().expose_secret(), "secret");
        assert!(keys("b").open(&sealed, CLINIC).is_none());
        assert!(keys("a").open(&sealed, Binding { account: "shop", ..CLINIC }).is_none());
        assert!(keys("a").open(&sealed, Binding { provider: "wappfy", ..CLINIC }).is_none());
        let fingerprint = Fingerprint::of("other").to_string();
        assert!(keys("a").open(&SealedToken { fingerprint, ..sealed.clone() }, CLINIC).is_none());
        for length in 0..sealed.sealed.len() {
            let cut = SealedToken { sealed: sealed.sealed[..length].into(), ..sealed.clone() };
            assert!(keys("a").open(&cut, CLINIC).is_none());
        }
    }

    #[test]
    fn a_token_that_is_sealed_anew_needs_the_old_key_no_more() {
        let sealed = seal("secret", CLINIC, &keys("a").public_keys()[0]).unwrap();
        let resealed = keys("ba").reseal(&sealed, CLINIC).unwrap();
        assert_eq!(keys("b").open(&resealed, CLINIC).unwrap().expose_secret(), "secret");
    }

    #[test]
    fn what_is_no_token_or_no_key_is_refused_and_not_repeated() {
        let key = &keys("a").public_keys()[0];
        for token in ["", "Bearer secret", "secret\u{1}", "secrét", &"secret".repeat(3000)] {
            let fault = seal(token, CLINIC, key).unwrap_err();
            assert!(fault.field == "token" && !fault.problem.contains("secr"), "{fault}");
        }
        for key in ["", "zz", &"00".repeat(32)] {
            assert_eq!(seal("secret", CLINIC, key).unwrap_err().field, "sealing_key");
        }
        for text in ["", "\n", "secret"] {
            assert!(!SealingKeys::default().add(text).unwrap_err().contains("secret"));
        }
    }
}
