//! Builds the send and probe requests of one WhatsApp instance.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ritmo_proto::Message;
use serde_json::{Map, Value};

use super::{Provider, SendConfig, template::Template};
use crate::{Invalid, bounds};

const INSTANCE: &str = "{instance}";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A checked [`SendConfig`].
#[derive(Debug, Clone)]
pub(super) struct Sending {
    config: SendConfig,
    text_body: Template,
    media_body: Option<Template>,
}

impl Sending {
    pub fn new(config: SendConfig) -> Result<Self, Invalid> {
        check_path("path", &config.path)?;
        for (name, value) in &config.headers {
            header_name("headers", name)?;
            HeaderValue::from_str(value)
                .map_err(|_| Invalid::new("headers", format!("{name} must be printable ASCII")))?;
        }
        for (field, form) in [("person", &config.person), ("group", &config.group)] {
            if form.as_ref().is_some_and(|form| !form.contains("{id}")) {
                return Err(Invalid::new(field, "must hold {id}"));
            }
        }
        check_pointer("message_id", &config.message_id)?;
        check_pointer("error_code", &config.error_code)?;
        let body = |field, json: &str, content| {
            let placeholders = ["{to}", "{text}", INSTANCE, "{media_url}", "{media_type}"];
            let template = Template::new(field, json, &placeholders)?;
            match ["{to}", content].into_iter().find(|needed| !template.holds(needed)) {
                Some(missing) => Err(Invalid::new(field, format!("must hold \"{missing}\""))),
                None => Ok(template),
            }
        };
        let media_body = config.media_body.as_ref();
        Ok(Self {
            text_body: body("text_body", &config.text_body, "{text}")?,
            media_body: media_body
                .map(|json| body("media_body", json, "{media_url}"))
                .transpose()?,
            config,
        })
    }

    fn needs_instance(&self) -> bool {
        let mut texts = self.config.headers.values().chain([&self.config.path]);
        texts.any(|text| text.contains(INSTANCE)) || self.text_body.holds(INSTANCE)
    }
}

/// One instance at one provider. Its requests lack only `Host` and the token.
#[derive(Debug, Clone)]
pub struct Instance {
    provider: Arc<Provider>,
    sending: Sending,
    id: String,
    headers: HeaderMap,
    send_target: Uri,
    probe_target: Option<Uri>,
}

impl Instance {
    /// A fault names the account's key: `provider` or `instance`.
    pub fn new(provider: &Arc<Provider>, id: &str) -> Result<Self, Invalid> {
        let (Some(base_url), Some(sending)) = (&provider.base_url, &provider.sending) else {
            let problem = format!("needs base_url and send under [providers.{}]", provider.name);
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
        let escaped = utf8_percent_encode(id, ESCAPED).to_string();
        let target =
            |path: &String| base_url.target(&path.replace(INSTANCE, &escaped)).ok_or_else(unfit);
        let mut headers = HeaderMap::new();
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        let agent = concat!("ritmo/", env!("CARGO_PKG_VERSION"));
        headers.insert(header::USER_AGENT, HeaderValue::from_static(agent));
        for (name, value) in &sending.config.headers {
            let value = HeaderValue::from_bytes(value.replace(INSTANCE, id).as_bytes())
                .map_err(|_| unfit())?;
            headers.insert(header_name("provider", name)?, value);
        }
        Ok(Self {
            send_target: target(&sending.config.path)?,
            probe_target: probe_path.map(target).transpose()?,
            provider: provider.clone(),
            sending: sending.clone(),
            id: id.into(),
            headers,
        })
    }

    pub fn provider(&self) -> &Arc<Provider> {
        &self.provider
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn config(&self) -> &SendConfig {
        &self.sending.config
    }

    /// The route of a send or a probe with its placeholder left in, which is safe to record.
    pub fn route(&self, probe: bool) -> &str {
        let probe = self.provider.probe.as_ref().filter(|_| probe);
        probe.map_or(&self.config().path, |probe| &probe.path)
    }

    /// The request that sends a message whose `to` is in plain form.
    pub fn send(&self, message: &Message) -> Result<Request<Vec<u8>>, Invalid> {
        let config = self.config();
        let to = match message.to.strip_prefix("group:") {
            Some(group) => config.group.as_deref().unwrap_or("{id}@g.us").replace("{id}", group),
            None => config.person.as_deref().unwrap_or("{id}").replace("{id}", &message.to),
        };
        let template = match &self.sending.media_body {
            _ if message.media_url.is_empty() => &self.sending.text_body,
            Some(template) if message.text.is_empty() || template.holds("{text}") => template,
            Some(_) => {
                return Err(Invalid::new("text", "the provider's media_body has no caption"));
            }
            None => return Err(Invalid::new("media_url", "the provider has no media_body")),
        };
        let mut body = template.fill(&[
            ("{to}", &to),
            ("{text}", &message.text),
            (INSTANCE, &self.id),
            ("{media_url}", &message.media_url),
            ("{media_type}", media_type(&message.media_url)),
        ]);
        if !message.extra_json.is_empty() {
            let mut extra: Map<String, Value> = serde_json::from_str(&message.extra_json)
                .map_err(|_| Invalid::new("extra_json", "must be a JSON object"))?;
            extra.retain(|key, _| {
                !config.reserved.iter().any(|kept| kept.eq_ignore_ascii_case(key))
            });
            template.merge(&mut body, extra);
        }
        let mut request = self.request(Method::POST, &self.send_target, body.to_string().into());
        let json = HeaderValue::from_static("application/json");
        request.headers_mut().entry(header::CONTENT_TYPE).or_insert(json);
        Ok(request)
    }

    /// The harmless request that shows whether the instance is well, if the provider has one.
    pub fn probe(&self) -> Option<Request<Vec<u8>>> {
        Some(self.request(Method::GET, self.probe_target.as_ref()?, Vec::new()))
    }

    fn request(&self, method: Method, target: &Uri, body: Vec<u8>) -> Request<Vec<u8>> {
        let mut request = Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = target.clone();
        *request.headers_mut() = self.headers.clone();
        request
    }
}

/// WhatsApp shows only a few formats in the chat. Anything goes as a document.
fn media_type(url: &str) -> &'static str {
    let path = url.split(['?', '#']).next().unwrap_or_default();
    match path.rsplit('.').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "jpg" | "jpeg" | "png" | "webp" => "image",
        "mp4" | "3gp" => "video",
        "mp3" | "ogg" | "opus" | "m4a" | "aac" | "amr" => "audio",
        _ => "document",
    }
}

pub(super) fn check_path(field: &str, path: &str) -> Result<(), Invalid> {
    let plain = path.replace(INSTANCE, "i");
    if !plain.starts_with('/') || plain.contains(['{', '#']) || plain.parse::<Uri>().is_err() {
        return Err(Invalid::new(field, "must be a path, such as /v1/{instance}/messages"));
    }
    Ok(())
}

pub(super) fn check_pointer(field: &str, pointer: &Option<String>) -> Result<(), Invalid> {
    if pointer.as_ref().is_some_and(|pointer| !pointer.starts_with('/')) {
        return Err(Invalid::new(field, "must be a JSON pointer, such as /data/id"));
    }
    Ok(())
}

pub(super) fn header_name(field: &str, name: &str) -> Result<HeaderName, Invalid> {
    name.parse().map_err(|_| Invalid::new(field, format!("{name:?} is not a header's name")))
}
