//! The two ways to pace a request. Both return a refusal, and leave the retry to their caller.

use std::time::Duration;

use http::{Request, Uri, header::HOST};
use http_body_util::BodyExt;
use hyper::client::conn::http1;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{client::legacy, rt::TokioExecutor};
use ritmo_client::{Budget, Client, PaceLayer, Scopes};
use serde_json::{Value, json};
use tower::{BoxError, Layer, ServiceExt};

use crate::text;

/// The status and the body.
type Answer = (u16, String);

pub async fn call(ritmo: Client, ask: &Value) -> Result<Value, BoxError> {
    let is_layer = std::env::args().nth(1).as_deref() == Some("layer");
    let mut refusal = None;
    loop {
        let once = async {
            if is_layer { through_layer(&ritmo, ask).await } else { by_permit(&ritmo, ask).await }
        };
        let (status, body) = match tokio::time::timeout(seconds(ask, "leave_after"), once).await? {
            Ok(answer) => answer,
            Err(error) => return refusal.ok_or(error),
        };
        let shown = json!({ "status": status, "body": body });
        // Of the provider's answers, only the refusals that a body explains are JSON.
        if status != 429 && !body.starts_with('{') {
            return Ok(shown);
        }
        refusal = Some(shown);
    }
}

fn seconds(ask: &Value, field: &str) -> Duration {
    Duration::from_secs_f64(ask[field].as_f64().unwrap_or(600.0))
}

fn budget(ask: &Value) -> Budget {
    Budget::token(text(ask, "provider"), text(ask, "token")).instance(text(ask, "instance"))
}

fn chat(ask: &Value) -> Option<(String, String)> {
    (ask["scoped"] == true).then(|| ("chat".into(), text(ask, "text")))
}

async fn through_layer(ritmo: &Client, ask: &Value) -> Result<Answer, BoxError> {
    let http = legacy::Client::builder(TokioExecutor::new()).build_http();
    let layer = PaceLayer::new(ritmo.clone(), budget(ask)).max_wait(seconds(ask, "max_wait"));
    let request = Request::post(text(ask, "url")).extension(Scopes(Vec::from_iter(chat(ask))));
    let request = request.body(text(ask, "text"))?;
    let (head, body) = layer.layer(http).oneshot(request).await?.into_parts();
    let body = body.collect().await.unwrap_or_default().to_bytes();
    Ok((head.status.as_u16(), String::from_utf8(body.into())?))
}

async fn by_permit(ritmo: &Client, ask: &Value) -> Result<Answer, BoxError> {
    let uri: Uri = text(ask, "url").parse()?;
    let request = Request::post(uri.path()).header(HOST, uri.host().unwrap_or_default());
    let request = request.body(text(ask, "text"))?;
    let mut acquire = ritmo.acquire(&budget(ask)).max_wait(seconds(ask, "max_wait"));
    if let Some((scope, key)) = chat(ask) {
        acquire = acquire.scope(scope, key);
    }
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds without cmake")]
    let connector = HttpsConnectorBuilder::new().with_native_roots()?.https_or_http();

    let mut permit = acquire.clone().await?;
    let socket = connector.enable_http1().build().oneshot(uri).await?;
    let (mut sender, connection) = http1::handshake(socket).await?;
    tokio::spawn(connection);
    while !permit.is_fresh() {
        drop(permit);
        permit = acquire.clone().await?;
    }
    permit.written();
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = body.collect().await.unwrap_or_default().to_bytes();
    permit.answered_with_body(head.status, &head.headers, &body);
    Ok((head.status.as_u16(), String::from_utf8(body.into())?))
}
