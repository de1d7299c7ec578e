//! API keys and certificates: those that servers ask for, and those that clients show.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use ritmo_client::Client;
use ritmo_core::{
    Invalid,
    access::{KeyHash, Keys, Rights, Role},
};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

use super::Config;

/// Room for a system's whole bundle of certificates, many times over.
const FILE_BYTES: u64 = 16 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuthConfig {
    pub keys: BTreeMap<String, KeyConfig>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyConfig {
    key: Option<SecretString>,
    key_file: Option<PathBuf>,
    roles: Vec<Role>,
    accounts: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientConfig {
    api_key: Option<SecretString>,
    api_key_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    cert_file: PathBuf,
    key_file: PathBuf,
    pub client_ca_file: Option<PathBuf>,
}

/// The cryptography behind every TLS connection of the process.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without cmake")]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

impl AuthConfig {
    pub fn read(&self) -> Result<Keys, Invalid> {
        let mut keys = Keys::default();
        for (name, key) in &self.keys {
            let field = format!("auth.keys.{name}");
            let rights = Rights::new(name, &key.roles, key.accounts.as_deref());
            let mut rights = rights.map_err(|fault| fault.within(&field))?;
            let hash = KeyHash::of(key.read(name)?.expose_secret());
            // One key under two names has the roles of both.
            if let Some(same) = keys.get(&hash) {
                if same.accounts != rights.accounts {
                    let problem = format!("is the same key as `{}`, for other accounts", same.name);
                    return Err(Invalid::new(field, problem));
                }
                rights.roles.extend(&same.roles);
            }
            keys.insert(hash, rights);
        }
        Ok(keys)
    }
}

impl KeyConfig {
    fn read(&self, name: &str) -> Result<SecretString, Invalid> {
        let field = format!("auth.keys.{name}.key");
        api_key(&field, &self.key, &self.key_file)?
            .ok_or_else(|| Invalid::new(field, "is missing; set it or key_file"))
    }
}

impl Config {
    /// The key that a client shows: `[client]`'s, or else an unconfined one from `[auth.keys]` with
    /// the first of `roles` that any has. So one file serves a whole machine.
    pub fn client_key(&self, roles: &[Role]) -> Result<Option<SecretString>, Invalid> {
        let client = &self.client;
        if let Some(key) = api_key("client.api_key", &client.api_key, &client.api_key_file)? {
            return Ok(Some(key));
        }
        let unconfined = self.auth.keys.iter().filter(|(_, key)| key.accounts.is_none());
        let with = |role| unconfined.clone().find(|(_, key)| key.roles.contains(role));
        roles.iter().find_map(with).map(|(name, key)| key.read(name)).transpose()
    }

    /// The key that the parts beside a coordinator show at `coordinator.urls`, where others may
    /// answer too: a configured one with all of `roles`, since no other coordinator knows `own`.
    pub fn fleet_key(&self, roles: &[Role], own: SecretString) -> Result<SecretString, Invalid> {
        let keys = self.auth.read()?;
        let listed = self.auth.keys.iter().map(|(name, key)| key.read(name));
        for key in self.client_key(&[])?.map(Ok).into_iter().chain(listed) {
            let key = key?;
            let rights = keys.get(&KeyHash::of(key.expose_secret())).filter(|it| !it.is_confined());
            let has = |role| rights.is_some_and(|it| it.roles.contains(role));
            if keys.is_empty() || has(&Role::Admin) || roles.iter().all(has) {
                return Ok(key);
            }
        }
        if !keys.is_empty() && self.coordinator_urls()?.len() > 1 {
            let problem = "needs a key with the roles worker and permits, \
                           since coordinator.urls names other coordinators";
            return Err(Invalid::new("auth.keys", problem));
        }
        Ok(own)
    }

    /// A client of the configured coordinators.
    pub fn client(&self, roles: &[Role]) -> anyhow::Result<Client> {
        let build = || self.client_of(&self.coordinator_urls()?, self.client_key(roles)?);
        build().map_err(|fault| self.blame(fault))
    }

    pub fn client_of(&self, urls: &[String], key: Option<SecretString>) -> Result<Client, Invalid> {
        let mutual = self.coordinator.tls.as_ref().is_some_and(|tls| tls.client_ca_file.is_some());
        if mutual && self.client.cert_file.is_none() {
            let problem = "is needed, with key_file, since coordinator.tls asks for a certificate";
            return Err(Invalid::new("client.cert_file", problem));
        }
        let mut builder = Client::builder(urls);
        if let Some(key) = key {
            builder = builder.api_key(key.expose_secret());
        }
        if let Some(tls) = self.client.tls().map_err(|fault| fault.within("client"))? {
            builder = builder.tls(tls);
        }
        builder.build().map_err(|error| match error {
            ritmo_client::Error::Invalid(fault) => fault,
            other => Invalid::new("coordinator.urls", other.to_string()),
        })
    }
}

impl ClientConfig {
    fn tls(&self) -> Result<Option<ClientTlsConfig>, Invalid> {
        let tls = match &self.ca_file {
            Some(path) => ClientTlsConfig::new().ca_certificate(authority("ca_file", path)?),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        match (&self.cert_file, &self.key_file) {
            (Some(cert), Some(key)) => Ok(Some(tls.identity(identity(cert, key)?))),
            (Some(_), None) => Err(Invalid::new("cert_file", "needs key_file beside it")),
            (None, Some(_)) => Err(Invalid::new("key_file", "needs cert_file beside it")),
            (None, None) => Ok(self.ca_file.is_some().then_some(tls)),
        }
    }
}

impl TlsConfig {
    pub fn for_http(&self) -> Result<ServerConfig, Invalid> {
        let builder = ServerConfig::builder_with_provider(crypto().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| Invalid::new("cert_file", error.to_string()))?;
        let builder = match &self.client_ca_file {
            Some(path) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates("client_ca_file", path)?);
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), crypto().into())
                        .build();
                let fault = |_| Invalid::new("client_ca_file", "holds no usable certificate");
                builder.with_client_cert_verifier(verifier.map_err(fault)?)
            }
            None => builder.with_no_client_auth(),
        };
        let chain = certificates("cert_file", &self.cert_file)?;
        let key = PrivateKeyDer::from_pem_slice(text("key_file", &self.key_file)?.as_bytes())
            .map_err(|_| Invalid::new("key_file", "holds no unencrypted PEM private key"))?;
        let unfit = |error| Invalid::new("key_file", format!("does not fit cert_file: {error}"));
        builder.with_single_cert(chain, key).map_err(unfit)
    }

    pub fn for_grpc(&self) -> Result<ServerTlsConfig, Invalid> {
        // tonic would find the same faults only once it serves, and name no file.
        self.for_http()?;
        let tls = ServerTlsConfig::new().identity(identity(&self.cert_file, &self.key_file)?);
        Ok(match &self.client_ca_file {
            Some(path) => tls.client_ca_root(authority("client_ca_file", path)?),
            None => tls,
        })
    }
}

/// Reads a key from `field`, or from the file that `field` with `_file` names.
fn api_key(
    field: &str,
    key: &Option<SecretString>,
    file: &Option<PathBuf>,
) -> Result<Option<SecretString>, Invalid> {
    let file_field = format!("{field}_file");
    let (field, key) = match (key, file) {
        (None, None) => return Ok(None),
        (Some(key), None) => (field, key.clone()),
        (None, Some(path)) => (file_field.as_str(), text(&file_field, path)?.into()),
        (Some(_), Some(_)) => {
            return Err(Invalid::new(field, format!("cannot be set together with {file_field}")));
        }
    };
    let key = key.expose_secret().trim();
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Invalid::new(field, "must hold one word of ASCII letters, digits and signs"));
    }
    Ok(Some(key.into()))
}

fn identity(cert: &Path, key: &Path) -> Result<Identity, Invalid> {
    certificates("cert_file", cert)?;
    Ok(Identity::from_pem(text("cert_file", cert)?, text("key_file", key)?))
}

fn authority(field: &str, path: &Path) -> Result<Certificate, Invalid> {
    certificates(field, path)?;
    Ok(Certificate::from_pem(text(field, path)?))
}

fn certificates(field: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Invalid> {
    CertificateDer::pem_slice_iter(text(field, path)?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| Invalid::new(field, "holds no PEM certificate"))
}

fn text(field: &str, path: &Path) -> Result<String, Invalid> {
    ritmo_worker::read_secret_file(path, FILE_BYTES).map_err(|problem| Invalid::new(field, problem))
}
