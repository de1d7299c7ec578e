//! One request to the console: who makes it, in which language, and with which fields.

use std::{fs::File, ops::Deref};

use axum::{
    RequestExt,
    extract::{RawPathParams, Request},
};
use http::{
    HeaderMap, Method, StatusCode, Uri,
    header::{ACCEPT_LANGUAGE, CONTENT_TYPE, ORIGIN},
};
use ritmo_client::Client;
use ritmo_core::{
    Invalid,
    access::{Need, Rights},
};
use ritmo_proto::VerifyKeyRequest;
use tokio::sync::{Mutex, SemaphorePermit};

use super::{
    cookies,
    language::{self, Language},
};
use crate::{Shared, calls, guard, input, problem::Problem, relay::Relay, upload};

const FORM_BYTES: usize = 1 << 20;

pub struct Visit {
    pub shared: Shared,
    pub headers: HeaderMap,
    pub uri: Uri,
    pub is_post: bool,
    /// The script has posted a file, and shows the answer within its page.
    pub is_upload: bool,
    /// The script asks for the page again, so an answer of a moment ago will do.
    pub is_live: bool,
    language: Language,
    viewer: Option<Viewer>,
    /// Those of the path, then of the form, then of the query.
    fields: Vec<(String, String)>,
    upload: Mutex<Request>,
}

/// Someone whom a coordinator has let in.
pub struct Viewer {
    relay: Relay,
    pub rights: Rights,
}

impl Deref for Visit {
    type Target = Language;

    fn deref(&self) -> &Language {
        &self.language
    }
}

impl Visit {
    pub fn new(shared: Shared, headers: &HeaderMap, method: &Method, uri: &Uri) -> Self {
        let is_post = method == Method::POST;
        let is_file = guard::text(headers, CONTENT_TYPE.as_str()) == "application/octet-stream";
        Self {
            shared,
            headers: headers.clone(),
            uri: uri.clone(),
            is_post,
            is_upload: is_post && is_file,
            is_live: headers.contains_key("ritmo-live"),
            language: Language::of(guard::text(headers, ACCEPT_LANGUAGE.as_str())),
            viewer: None,
            fields: Vec::new(),
            upload: Mutex::default(),
        }
    }

    /// Checks where the request comes from and, if it `needs_viewer`, its key. Then reads its fields.
    pub async fn begin(&mut self, mut request: Request, needs_viewer: bool) -> Result<(), Problem> {
        guard::check_origin(&self.headers)?;
        if needs_viewer {
            self.identify().await?;
        }
        let path = request.extract_parts::<RawPathParams>().await;
        let path = path.map_err(|_| Invalid::new("path", "is not percent-encoded UTF-8"))?;
        self.fields.extend(path.iter().map(|(name, value)| (name.into(), value.into())));
        if self.is_upload {
            self.upload = request.into();
        } else if self.is_post {
            let form = input::bytes(request.into_body(), FORM_BYTES).await?;
            self.fields.extend(form_urlencoded::parse(&form).into_owned());
        }
        let query = self.uri.query().unwrap_or_default();
        self.fields.extend(form_urlencoded::parse(query.as_bytes()).into_owned());
        Ok(())
    }

    /// Lets the viewer in by the key in the cookie.
    pub async fn identify(&mut self) -> Result<(), Problem> {
        let key = cookies::read(&self.headers, cookies::KEY);
        self.viewer = Some(self.admit(key.as_deref()).await?);
        Ok(())
    }

    /// Asks a coordinator what a key may do.
    pub async fn admit(&self, key: Option<&str>) -> Result<Viewer, Problem> {
        let relay = Relay::showing(key, &self.shared, &self.headers)?;
        let key = calls::verify_key(&relay, VerifyKeyRequest::default()).await?.key;
        Ok(Viewer { relay, rights: Rights::try_from(&key.unwrap_or_default())? })
    }

    /// The only way to the coordinators.
    pub fn client(&self) -> Result<&Client, Problem> {
        let nobody = || Problem::new(StatusCode::UNAUTHORIZED, "bad_key", "sign in first");
        self.viewer.as_ref().map(|viewer| &*viewer.relay).ok_or_else(nobody)
    }

    pub fn rights(&self) -> Option<&Rights> {
        self.viewer.as_ref().map(|viewer| &viewer.rights)
    }

    /// Whether to offer something. The coordinator decides by the same rule.
    pub fn may(&self, need: Need) -> bool {
        self.rights().is_some_and(|rights| rights.allow(need).is_ok())
    }

    /// For a page that only holds a form, and so makes no call that could be refused.
    pub fn require(&self, need: Need) -> Result<(), Problem> {
        let allowed = self.rights().map_or(Ok(()), |rights| rights.allow(need));
        allowed.map_err(|why| Problem::new(StatusCode::FORBIDDEN, "forbidden", why.to_string()))
    }

    /// The name that is kept with a job that the viewer changes.
    pub fn name(&self) -> String {
        let name = self.rights().map(|rights| rights.name.as_str()).filter(|it| !it.is_empty());
        name.unwrap_or("console").into()
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.fields().filter(move |field| field.0 == name).map(|field| field.1)
    }

    /// Empty if it was not given.
    pub fn field(&self, name: &str) -> &str {
        self.fields().find(|field| field.0 == name).map_or("", |field| field.1)
    }

    /// Of a text area, without the blank ones.
    pub fn lines(&self, name: &str) -> impl Iterator<Item = String> {
        self.field(name).lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from)
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.field(name)).filter(|value| !value.is_empty())
    }

    /// The country in the name of the browser's first language, such as `BR`.
    pub fn country(&self) -> Option<&str> {
        let wanted = language::wanted(guard::text(&self.headers, ACCEPT_LANGUAGE.as_str()));
        let is_country = |it: &&str| it.len() == 2 && it.bytes().all(|it| it.is_ascii_uppercase());
        wanted.first().copied()?.split('-').skip(1).find(is_country)
    }

    /// Whether the browser speaks TLS, to this process or to an ingress.
    pub fn is_secure(&self) -> bool {
        self.shared.has_tls || guard::text(&self.headers, ORIGIN.as_str()).starts_with("https:")
    }

    /// Takes the posted file, once the key is known to reach the field `account`.
    pub async fn file(&self) -> Result<(File, SemaphorePermit<'static>), Problem> {
        ritmo_campaign::batches::get(self.client()?, self.field("account"), "").await?;
        let request = std::mem::take(&mut *self.upload.lock().await);
        upload::receive(request).await
    }
}
