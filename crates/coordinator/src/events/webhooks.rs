//! Sets, shows and removes an account's webhook.

use std::net::IpAddr;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;
use ritmo_core::{Invalid, bounds, random_secret};
use ritmo_proto::{
    GetWebhookRequest, GetWebhookResponse, RemoveWebhookRequest, RemoveWebhookResponse,
    SetWebhookRequest, SetWebhookResponse, Webhook,
};
use ritmo_store::outbox::{Outbox, Progress};
use secrecy::ExposeSecret;

use crate::{access::Caller, fault::Fault};

/// How Standard Webhooks writes a secret, and the sizes that it allows.
const SECRET_PREFIX: &str = "whsec_";
const SECRET_BYTES: std::ops::RangeInclusive<usize> = 24..=64;

pub async fn set(caller: Caller, request: SetWebhookRequest) -> Result<SetWebhookResponse, Fault> {
    let outbox = caller.account(&request.account).await?.outbox();
    let (url, secret) =
        (request.url.trim(), Some(request.secret.trim()).filter(|it| !it.is_empty()));
    check_url(url, request.allow_http)?;
    secret.map(check_secret).transpose()?;
    let after = outbox.after(&request.after)?;
    // Its hex digits are also base64.
    let random = random_secret(SECRET_PREFIX)?;
    let (receiver, progress) =
        outbox.set_webhook(url, secret, random.expose_secret(), after).await?;
    tracing::info!(account = request.account, "webhook set");
    let secret = receiver.secret.expose_secret().into();
    Ok(SetWebhookResponse { webhook: Some(describe(&outbox, receiver.url, progress)), secret })
}

pub async fn get(caller: Caller, request: GetWebhookRequest) -> Result<GetWebhookResponse, Fault> {
    let outbox = caller.account(&request.account).await?.outbox();
    let none = || Fault::NotFound(format!("account `{}` has no webhook", request.account));
    let (receiver, progress) = outbox.webhook().await?.ok_or_else(none)?;
    Ok(GetWebhookResponse { webhook: Some(describe(&outbox, receiver.url, progress)) })
}

pub async fn remove(
    caller: Caller,
    request: RemoveWebhookRequest,
) -> Result<RemoveWebhookResponse, Fault> {
    let removed = caller.account(&request.account).await?.outbox().remove_webhook().await?;
    tracing::info!(account = request.account, removed, "webhook removed");
    Ok(RemoveWebhookResponse { removed })
}

/// A sentence for `status`, if the receiver does not take its events.
pub fn problem(progress: &Progress) -> Option<String> {
    let (problem, pending) = (progress.problem.as_ref()?, progress.pending);
    Some(format!("its webhook is failing ({problem}); events that wait: {pending}"))
}

fn describe(outbox: &Outbox, url: String, progress: Progress) -> Webhook {
    Webhook {
        account: outbox.account().into(),
        url,
        cursor: outbox.cursor(progress.taken),
        pending: progress.pending,
        failing_since: progress.failing_since(),
        problem: progress.problem.unwrap_or_default(),
    }
}

fn check_url(url: &str, allow_http: bool) -> Result<(), Invalid> {
    let fault = |problem| Err(Invalid::new("url", problem));
    let uri =
        url.parse::<Uri>().ok().filter(|_| url.len() <= bounds::URL_BYTES).unwrap_or_default();
    let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority())
    else {
        return fault("must be an https URL, such as https://example.com/ritmo");
    };
    let host = authority.host().trim_matches(['[', ']']);
    if authority.as_str().contains('@') {
        return fault("cannot hold a user or a password; the signature shows who posts");
    }
    if host.is_empty() || authority.port_u16().is_none() && authority.as_str() != authority.host() {
        return fault("has a bad host or port");
    }
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if scheme == "http" && !is_loopback && !allow_http {
        return fault("would carry numbers and texts unencrypted: use https, or set allow_http");
    }
    Ok(())
}

fn check_secret(secret: &str) -> Result<(), Invalid> {
    let bytes = secret.strip_prefix(SECRET_PREFIX).and_then(|it| BASE64_STANDARD.decode(it).ok());
    if bytes.is_some_and(|bytes| SECRET_BYTES.contains(&bytes.len())) {
        return Ok(());
    }
    Err(Invalid::new("secret", "must be whsec_ and then 24 to 64 bytes in base64"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_must_be_on_the_web_and_encrypted_unless_it_is_local_or_allowed() {
        for url in ["https://a.example/in?code=1", "http://localhost:81", "http://[::1]:81/in"] {
            assert_eq!(check_url(url, false), Ok(()), "{url}");
        }
        assert_eq!(check_url("http://a.example", true), Ok(()));
        for (url, cause) in [
            ("", "https URL"),
            ("a.example/in", "https URL"),
            ("ftp://a.example", "https URL"),
            ("https://me:canary@a.example", "password"),
            ("https://a.example:99999", "port"),
            ("http://a.example", "unencrypted"),
        ] {
            let problem = check_url(url, false).unwrap_err().problem;
            assert!(problem.contains(cause), "{url}: {problem}");
        }
    }

    #[test]
    fn a_secret_must_have_the_standard_form() {
        let random = random_secret(SECRET_PREFIX).unwrap();
        assert_eq!(check_secret(random.expose_secret()), Ok(()));
        for secret in ["hunter2", "whsec_c2hvcnQ=", &random.expose_secret()[SECRET_PREFIX.len()..]]
        {
            assert!(check_secret(secret).is_err(), "{secret}");
        }
    }
}
