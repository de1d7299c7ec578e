//! Decides what becomes of each request.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE, request::Parts};
use serde_json::{Value, json};

use crate::{
    Arrival, Dialect, Settings,
    dialect::Route,
    log::{Log, hash},
    window::{Standing, Windows},
};

/// How many instances, and how many `#429` messages, are remembered.
const REMEMBERED: usize = 10_000;

pub struct Provider {
    pub settings: Settings,
    pub log: Log,
    pub revoked: HashMap<String, bool>,
    pub connected: BTreeMap<String, bool>,
    started: Instant,
    windows: Windows<u64>,
    throttled_once: HashSet<u64>,
}

pub struct Answer {
    pub after: Duration,
    /// None cuts the connection.
    pub response: Option<Response<Bytes>>,
}

impl Provider {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            log: Log::default(),
            revoked: HashMap::new(),
            connected: BTreeMap::new(),
            started: Instant::now(),
            windows: Windows::new(),
            throttled_once: HashSet::new(),
        }
    }

    pub fn receive(&mut self, request: &Parts, body: &[u8]) -> Answer {
        let dialect = self.settings.only.unwrap_or(Dialect::of(request.uri.path()));
        let token = dialect.token(&request.headers);
        let fields = serde_json::from_slice(body).unwrap_or(Value::Null);
        let route = dialect.route(request, &fields);
        let now = self.started.elapsed();
        let mut arrival = Arrival {
            at: now.as_secs_f64(),
            provider: dialect,
            token: token.unwrap_or_default().into(),
            method: request.method.as_str().into(),
            path: request.uri.path_and_query().map_or("", |path| path.as_str()).into(),
            body: String::from_utf8_lossy(body).into(),
            status: 0,
            throttled: false,
            delivered: false,
            instance: String::new(),
            to: String::new(),
            text: String::new(),
        };
        if let Route::Send { instance: Some(instance), to: Some(to), text: Some(text) } = route {
            (arrival.instance, arrival.to, arrival.text) =
                (instance.into(), to.into(), text.into());
        }

        let limit = self.settings.limit.or(dialect.limit(token.is_some()));
        let standing = limit.map(|limit| {
            let standing = self.windows.count(hash((dialect, token)), limit, now);
            self.throttle_on_request(&arrival, standing)
        });
        let mut after = self.settings.latency.draw();
        let mut response = match standing.filter(|standing| standing.throttled) {
            Some(standing) => {
                // A limiter answers before the provider does any work.
                after = Duration::ZERO;
                arrival.throttled = true;
                Some(reply(StatusCode::TOO_MANY_REQUESTS, &dialect.throttled(standing.limit)))
            }
            None => self.serve(&route, &mut arrival),
        };
        if let Some(response) = &mut response {
            arrival.status = response.status().as_u16();
            if let Some(standing) = standing.filter(|_| self.settings.headers) {
                dialect.write_headers(standing, response.headers_mut());
            }
        }
        if arrival.delivered && arrival.text.contains("#slow") {
            after = after.saturating_add(self.settings.slow);
        }
        self.log.add(arrival, self.settings.log_bytes);
        Answer { after, response }
    }

    fn throttle_on_request(&mut self, arrival: &Arrival, standing: Standing) -> Standing {
        if self.throttled_once.len() >= REMEMBERED {
            self.throttled_once.clear();
        }
        let first = arrival.text.contains("#429") && self.throttled_once.insert(arrival.message());
        if first && !standing.throttled {
            Standing { remaining: 0, reset: Duration::from_secs(1), throttled: true, ..standing }
        } else {
            standing
        }
    }

    fn serve(&mut self, route: &Route, arrival: &mut Arrival) -> Option<Response<Bytes>> {
        let dialect = arrival.provider;
        let error = |status, code, message| Some(reply(status, &dialect.error(code, message)));
        let token = &arrival.token;
        if token.is_empty() || *self.revoked.get(token).unwrap_or(&token.starts_with("revoked")) {
            return error(StatusCode::UNAUTHORIZED, "UNAUTHORIZED", "The token is not valid");
        }
        let data = |data| Some(reply(StatusCode::OK, &dialect.data(data)));
        match *route {
            Route::Unknown => error(StatusCode::NOT_FOUND, "NOT_FOUND", "No such route"),
            Route::Instance(id) | Route::Send { instance: Some(id), .. }
                if id.starts_with("missing") =>
            {
                error(StatusCode::NOT_FOUND, "INSTANCE_NOT_FOUND", "No such instance")
            }
            Route::Instance(id) => data(describe(id, self.is_connected(id))),
            Route::Instances => {
                data(self.connected.iter().map(|(id, on)| describe(id, *on)).collect())
            }
            Route::Send { .. } if arrival.to.is_empty() || arrival.text.contains("#invalid") => {
                error(StatusCode::BAD_REQUEST, "VALIDATION_ERROR", "Not a valid message")
            }
            Route::Send { .. } if !self.is_connected(&arrival.instance) => {
                let message = "The instance is not connected";
                error(StatusCode::BAD_REQUEST, "INSTANCE_NOT_CONNECTED", message)
            }
            Route::Send { .. } => {
                arrival.delivered = true;
                self.confirm(arrival)
            }
        }
    }

    /// The answer to a message that was delivered.
    fn confirm(&self, arrival: &Arrival) -> Option<Response<Bytes>> {
        let text = &arrival.text;
        if text.contains("#drop") {
            None
        } else if text.contains("#504") {
            let page = "<h1>Gateway Timeout</h1>";
            Some(typed(StatusCode::GATEWAY_TIMEOUT, "text/html", page.into()))
        } else if text.contains("#empty") {
            Some(Response::default())
        } else {
            Some(reply(StatusCode::OK, &arrival.provider.accepted(self.log.score.arrivals + 1)))
        }
    }

    /// Any name is an instance, and is listed from its first use.
    fn is_connected(&mut self, instance: &str) -> bool {
        if let Some(connected) = self.connected.get(instance) {
            return *connected;
        }
        let connected = !instance.starts_with("offline");
        if self.connected.len() < REMEMBERED {
            self.connected.insert(instance.into(), connected);
        }
        connected
    }
}

fn describe(id: &str, connected: bool) -> Value {
    json!({ "id": id, "status": if connected { "connected" } else { "disconnected" } })
}

pub fn reply(status: StatusCode, body: &impl serde::Serialize) -> Response<Bytes> {
    typed(status, "application/json", serde_json::to_vec(body).unwrap_or_default().into())
}

fn typed(status: StatusCode, content_type: &'static str, body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
