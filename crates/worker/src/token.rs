//! An account's token, and where it comes from.

use std::path::PathBuf;

use ritmo_core::{Fingerprint, Invalid, Provider, bounds, provider::Credential};
use secrecy::{ExposeSecret, SecretString};

use crate::read_secret_file;

#[derive(Debug, Clone)]
pub(crate) enum Source {
    Variable(String),
    File(PathBuf),
    Given(SecretString),
}

/// A token as its provider takes it.
#[derive(Clone, PartialEq)]
pub(crate) struct Token {
    pub credential: Credential,
    pub fingerprint: String,
}

impl Source {
    /// A fault names the account's key.
    pub fn read(&self, provider: &Provider) -> Result<Token, Invalid> {
        let (key, text) = match self {
            Self::Variable(name) => ("token_env", read_variable(name)),
            Self::File(path) => ("token_file", read_secret_file(path, bounds::TOKEN_BYTES as u64)),
            Self::Given(token) => ("token", Ok(token.expose_secret().into())),
        };
        let text = text.map_err(|problem| Invalid::new(key, problem))?;
        let token = text.trim();
        if token.is_empty() {
            return Err(Invalid::new(key, "the token is empty"));
        }
        if token.contains(char::is_whitespace) {
            let problem = "must hold the token alone, on one line and with no word such as Bearer";
            return Err(Invalid::new(key, problem));
        }
        let credential =
            provider.credential(token).map_err(|fault| Invalid::new(key, fault.problem))?;
        Ok(Token { credential, fingerprint: Fingerprint::of(token).to_string() })
    }
}

/// An unusual name is not repeated, as it may be the token itself.
fn read_variable(name: &str) -> Result<String, String> {
    std::env::var(name).map_err(|_| {
        let usual = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
        if name.bytes().all(usual) && name.contains('_') {
            format!("the environment variable {name} is not set")
        } else {
            "names no environment variable that is set; it takes a name, not the token".into()
        }
    })
}

#[cfg(test)]
mod tests {
    use ritmo_core::Providers;

    use super::*;

    fn read(source: Source) -> Result<String, Invalid> {
        let providers = Providers::new([].into()).unwrap();
        source.read(providers.get("zapster").unwrap()).map(|token| token.fingerprint)
    }

    fn from_file(bytes: &[u8]) -> Result<String, Invalid> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read(Source::File(file.path().into()))
    }

    #[test]
    fn a_token_file_is_read_however_it_was_saved() {
        for bytes in
            [&b"abc"[..], b"abc\n", b"\xEF\xBB\xBF abc\r\n\r\n", b"\xFF\xFEa\0b\0c\0\r\0\n\0"]
        {
            assert_eq!(from_file(bytes), Ok(Fingerprint::of("abc").to_string()));
        }
    }

    #[test]
    fn what_is_not_a_token_is_refused_and_not_repeated() {
        for bytes in [
            &b"\n"[..],
            b"Bearer secret",
            b"secret\nsecret",
            b"secret\x01",
            &b"secret".repeat(3000),
        ] {
            let fault = from_file(bytes).unwrap_err();
            assert!(fault.field == "token_file" && !fault.problem.contains("secret"), "{fault}");
        }
        let fault = read(Source::Variable("wappfy_sk_secret".into())).unwrap_err();
        assert!(!fault.problem.contains("secret"), "{fault}");
        let fault = read(Source::File("wappfy_sk_secret".into())).unwrap_err();
        assert!(fault.problem.contains("cannot be read") && !fault.problem.contains("secret"));
        let fault = read(Source::Variable("RITMO_UNSET_TOKEN".into())).unwrap_err();
        assert!(fault.problem.contains("RITMO_UNSET_TOKEN"), "{fault}");
    }
}
