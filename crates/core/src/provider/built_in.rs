//! The providers that Ritmo knows, each a file in the format that users write.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{BodyShape, ProviderConfig};
use crate::Invalid;

pub(super) const FILES: [(&str, &str); 5] = [
    ("evolution", include_str!("built_in/evolution.toml")),
    ("meta", include_str!("built_in/meta.toml")),
    ("waha", include_str!("built_in/waha.toml")),
    ("wappfy", include_str!("built_in/wappfy.toml")),
    ("zapster", include_str!("built_in/zapster.toml")),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProviderFile {
    providers: BTreeMap<String, ProviderConfig>,
}

fn read(file: &str) -> Result<ProviderConfig, Invalid> {
    let ProviderFile { providers } =
        toml::from_str(file).map_err(|error| Invalid::new("built_in", error.to_string()))?;
    Ok(providers.into_values().next().unwrap_or_default())
}

/// What every provider has, unless it says otherwise.
pub(super) fn defaults() -> Result<ProviderConfig, Invalid> {
    read(include_str!("built_in/defaults.toml"))
}

/// What a provider of this name has before config is laid over it.
pub(super) fn config(name: &str, shape: Option<BodyShape>) -> Result<ProviderConfig, Invalid> {
    let file = FILES.iter().find(|(known, _)| *known == name);
    let config = file.map(|(_, file)| read(file)).transpose()?.unwrap_or_default();
    match shape {
        Some(_) if name != "wappfy" => Err(Invalid::new("body_shape", "is only for wappfy")),
        Some(BodyShape::Guide) => {
            let send = read(include_str!("built_in/wappfy-guide.toml"))?.send;
            Ok(ProviderConfig { send, ..config })
        }
        Some(BodyShape::Reference) | None => Ok(config),
    }
}
