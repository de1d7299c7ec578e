//! A provider's `send` table, checked: how a message becomes a path and a body.

use http::HeaderValue;
use ritmo_proto::Message;
use serde_json::{Map, Value};

use super::{
    SendConfig, check_pointer, header_name,
    media::{self, MediaFile},
    path::{self, INSTANCE},
    template::Template,
};
use crate::{Invalid, message::Recipient};

const PLACEHOLDERS: [&str; 9] = [
    "{to}",
    "{to_id}",
    "{text}",
    INSTANCE,
    "{reference}",
    "{media_url}",
    "{media_type}",
    "{file_name}",
    "{mime_type}",
];

/// How one kind of message is sent.
#[derive(Debug, Clone)]
pub(super) struct SendForm {
    pub path: String,
    body: Template,
}

#[derive(Debug, Clone)]
pub(super) struct Sending {
    pub config: SendConfig,
    text: SendForm,
    /// For each media type that can be sent.
    media: Vec<(&'static str, SendForm)>,
}

impl Sending {
    pub fn new(config: SendConfig) -> Result<Self, Invalid> {
        path::check("path", &config.path)?;
        config.media_path.iter().try_for_each(|it| path::check("media_path", it))?;
        for (name, value) in &config.headers {
            header_name("headers", name)?;
            if HeaderValue::from_str(value).is_err() || value.contains(path::TOKEN) {
                let problem = format!("{name} must be printable ASCII, with no {{token}}");
                return Err(Invalid::new("headers", problem));
            }
        }
        for (field, form) in [("person", &config.person), ("group", &config.group)] {
            if form.as_ref().is_some_and(|form| !form.contains("{id}")) {
                return Err(Invalid::new(field, "must hold {id}"));
            }
        }
        check_pointer("message_id", &config.message_id)?;
        check_pointer("error_code", &config.error_code)?;
        let body = template("text_body", &config.text_body, "{text}")?;
        let text = SendForm { path: config.path.clone(), body };
        let media_body = |field: &str, json: &Option<String>| {
            json.as_ref().map(|json| template(field, json, "{media_url}")).transpose()
        };
        let usual_body = media_body("media_body", &config.media_body)?;
        let mut media = Vec::new();
        for (media_type, own) in media::TYPES.into_iter().zip(config.media()) {
            let path = own.path.as_ref().or(config.media_path.as_ref()).unwrap_or(&config.path);
            path::check(&format!("{media_type}.path"), path)?;
            let body = media_body(&format!("{media_type}.body"), &own.body)?;
            let form =
                body.or(usual_body.clone()).map(|body| SendForm { path: path.clone(), body });
            media.extend(form.map(|form| (media_type, form)));
        }
        Ok(Self { config, text, media })
    }

    pub fn forms(&self) -> impl Iterator<Item = &SendForm> {
        self.media.iter().map(|(_, form)| form).chain([&self.text])
    }

    pub fn needs_instance(&self) -> bool {
        self.config.headers.values().any(|value| value.contains(INSTANCE))
            || self.forms().any(|form| form.path.contains(INSTANCE) || form.body.holds(INSTANCE))
    }

    /// The path, with its placeholders still in it, and the body.
    pub fn render(
        &self,
        message: &Message,
        instance: &str,
        reference: &str,
    ) -> Result<(&str, Value), Invalid> {
        let mut extra: Map<String, Value> = match message.extra_json.as_str() {
            "" => Map::new(),
            json => serde_json::from_str(json)
                .map_err(|_| Invalid::new("extra_json", "must be a JSON object"))?,
        };
        let reserved = &self.config.reserved;
        extra.retain(|key, _| !reserved.iter().any(|kept| kept.eq_ignore_ascii_case(key)));
        let (form, file) = match message.media_url.as_str() {
            "" => (&self.text, MediaFile::default()),
            url => {
                let file = MediaFile::at(url, extra.get("type").and_then(Value::as_str));
                (self.media_form(file.media_type, &message.text)?, file)
            }
        };
        let (to, to_id) = match Recipient::of(&message.to) {
            Recipient::Number(digits) => (self.person().replace("{id}", digits), ""),
            Recipient::Group(id) => (self.group().replace("{id}", id), ""),
            Recipient::Id(id) if form.body.holds("{to_id}") => (String::new(), id),
            Recipient::Id(id) => (id.into(), ""),
        };
        let mut body = form.body.fill(&[
            ("{to}", &to),
            ("{to_id}", to_id),
            ("{text}", &message.text),
            (INSTANCE, instance),
            ("{reference}", reference),
            ("{media_url}", &message.media_url),
            ("{media_type}", file.media_type),
            ("{file_name}", &file.name),
            ("{mime_type}", file.mime_type),
        ]);
        form.body.merge(&mut body, extra);
        Ok((&form.path, body))
    }

    fn media_form(&self, media_type: &str, caption: &str) -> Result<&SendForm, Invalid> {
        match self.media.iter().find(|(known, _)| *known == media_type) {
            Some((_, form)) if caption.is_empty() || form.body.holds("{text}") => Ok(form),
            Some(_) => Err(Invalid::new("text", "the provider takes no caption with this media")),
            None => Err(Invalid::new("media_url", "the provider has no body for this media")),
        }
    }

    fn person(&self) -> &str {
        self.config.person.as_deref().unwrap_or("{id}")
    }

    fn group(&self) -> &str {
        self.config.group.as_deref().unwrap_or("{id}@g.us")
    }

    /// What a caller's body has where a text's has this placeholder.
    pub fn value_in(&self, body: &Value, placeholder: &str) -> Option<String> {
        self.text.body.find(body, placeholder)
    }
}

fn template(field: &str, json: &str, content: &str) -> Result<Template, Invalid> {
    if json.is_empty() {
        return Err(Invalid::new(field, "is missing"));
    }
    let template = Template::new(field, json, &PLACEHOLDERS)?;
    match ["{to}", content].into_iter().find(|needed| !template.holds(needed)) {
        Some(missing) => Err(Invalid::new(field, format!("must hold \"{missing}\""))),
        None => Ok(template),
    }
}
