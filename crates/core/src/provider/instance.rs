//! Builds the send and probe requests of one WhatsApp instance.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Method, Request, Uri, header};
use ritmo_proto::Message;

use super::{
    Provider, header_name,
    path::{self, INSTANCE},
    sending::Sending,
};
use crate::{Invalid, bounds};

/// One instance at one provider. Its requests lack only `Host` and the token.
#[derive(Debug, Clone)]
pub struct Instance {
    provider: Arc<Provider>,
    sending: Arc<Sending>,
    id: String,
    headers: HeaderMap,
    /// For each of the provider's paths.
    targets: Vec<(String, Uri)>,
}

impl Instance {
    /// A fault names the account's key: `provider` or `instance`.
    pub fn new(provider: &Arc<Provider>, id: &str) -> Result<Self, Invalid> {
        let (Some(base_url), Some(sending)) = (&provider.base_url, &provider.sending) else {
            let keys = if provider.sending.is_some() { "base_url" } else { "base_url and send" };
            let problem = format!("needs {keys} under [providers.{}]", provider.name);
            return Err(Invalid::new("provider", problem));
        };
        let probe_path = provider.probe.as_ref().map(|probe| &probe.path);
        if id.is_empty()
            && (sending.needs_instance() || probe_path.is_some_and(|path| path.contains(INSTANCE)))
        {
            return Err(Invalid::new("instance", "is missing: give the provider's id for it"));
        }
        bounds::label("instance", id)?;
        let unfit = || Invalid::new("instance", "is not an instance's id");
        // Servers resolve these in a path even when they are escaped.
        if matches!(id, "." | "..") {
            return Err(unfit());
        }
        let mut targets: Vec<(String, Uri)> = Vec::new();
        for path in sending.forms().map(|form| &form.path).chain(probe_path) {
            if !targets.iter().any(|(known, _)| known == path) {
                let target = base_url.target(&path.replace(INSTANCE, &path::escape(id)));
                targets.push((path.clone(), target.ok_or_else(unfit)?));
            }
        }
        let mut headers = HeaderMap::new();
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        let agent = concat!("ritmo/", env!("CARGO_PKG_VERSION"));
        headers.insert(header::USER_AGENT, HeaderValue::from_static(agent));
        for (name, value) in &sending.config.headers {
            let value = HeaderValue::from_bytes(value.replace(INSTANCE, id).as_bytes())
                .map_err(|_| unfit())?;
            headers.insert(header_name("provider", name)?, value);
        }
        let (provider, sending) = (provider.clone(), sending.clone());
        Ok(Self { provider, sending, id: id.into(), headers, targets })
    }

    pub fn provider(&self) -> &Arc<Provider> {
        &self.provider
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The route of a text or a probe with its placeholders left in, which is safe to record.
    pub fn route(&self, probe: bool) -> &str {
        let probe = self.provider.probe.as_ref().filter(|_| probe);
        probe.map_or(&self.sending.config.path, |probe| &probe.path)
    }

    /// The request that sends a message whose `to` is in plain form. A provider that can gives
    /// `reference` back in the message's receipts.
    pub fn send(&self, message: &Message, reference: &str) -> Result<Request<Vec<u8>>, Invalid> {
        let (path, body) = self.sending.render(message, &self.id, reference)?;
        let mut request = self.request(Method::POST, path, body.to_string().into());
        let json = HeaderValue::from_static("application/json");
        request.headers_mut().entry(header::CONTENT_TYPE).or_insert(json);
        Ok(request)
    }

    /// The harmless request that shows whether the instance is well, if the provider has one.
    pub fn probe(&self) -> Option<Request<Vec<u8>>> {
        Some(self.request(Method::GET, &self.provider.probe.as_ref()?.path, Vec::new()))
    }

    fn request(&self, method: Method, path: &str, body: Vec<u8>) -> Request<Vec<u8>> {
        let target = self.targets.iter().find(|(known, _)| known == path);
        let mut request = Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = target.map(|(_, uri)| uri.clone()).unwrap_or_default();
        *request.headers_mut() = self.headers.clone();
        request
    }
}
