//! Decides what becomes of each request.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant, SystemTime},
};

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE, request::Parts};
use serde_json::Value;

use crate::{
    Arrival, Dialect, Settings,
    dialect::{ChatLimit, Posted, Route, Trouble},
    log::{Log, hash},
    webhooks::Webhooks,
    window::{Pairs, Standing, Windows},
};

/// How many instances, and how many `#429` messages, are remembered.
pub const REMEMBERED: usize = 10_000;

pub struct Provider {
    pub settings: Settings,
    pub log: Log,
    pub revoked: HashMap<String, bool>,
    connected: BTreeMap<String, bool>,
    started: Instant,
    /// From the clock, so that no message gets the id of one from before a restart.
    first_id: u64,
    windows: Windows<u64>,
    pairs: Pairs,
    webhooks: Webhooks,
    throttled_once: HashSet<u64>,
}

pub struct Answer {
    pub after: Duration,
    /// None cuts the connection.
    pub response: Option<Response<Bytes>>,
}

impl Provider {
    pub fn new(settings: Settings, webhooks: Webhooks) -> Self {
        Self {
            settings,
            webhooks,
            log: Log::default(),
            revoked: HashMap::new(),
            connected: BTreeMap::new(),
            started: Instant::now(),
            first_id: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
            windows: Windows::new(),
            pairs: Pairs::default(),
            throttled_once: HashSet::new(),
        }
    }

    pub fn connect(&mut self, instance: &str, connected: bool) {
        self.connected.insert(instance.into(), connected);
        self.webhooks.of_instance(instance, connected, &self.settings);
    }

    pub fn receive(&mut self, request: &Parts, body: &[u8]) -> Answer {
        let path = Vec::from_iter(request.uri.path().split('/').skip(1));
        let dialect = self.settings.only.unwrap_or(Dialect::of(&path));
        let wire = dialect.wire();
        let token = wire.token(request);
        let fields = serde_json::from_slice(body).unwrap_or(Value::Null);
        let route = wire.route(request, &path, &fields);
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
            reference: String::new(),
            message_id: String::new(),
        };
        if let Route::Send(Posted {
            instance: Some(instance),
            to: Some(to),
            text: Some(text),
            reference,
        }) = &route
        {
            (arrival.instance, arrival.to, arrival.text) =
                ((*instance).into(), to.clone(), (*text).into());
            arrival.reference = reference.unwrap_or_default().into();
        }

        let limit = self.settings.limit.or(wire.limit(token.is_some()));
        let standing = limit.map(|limit| {
            let owner =
                if wire.counts_instances() { Some(arrival.instance.as_str()) } else { token };
            let standing = self.windows.count(hash((dialect, owner)), limit, now);
            self.throttle_on_request(&arrival, standing)
        });
        let served = match standing.filter(|standing| standing.throttled) {
            Some(standing) => Err(Trouble::Throttled(standing)),
            None => self.serve(&route, &mut arrival, now),
        };
        arrival.throttled =
            matches!(served, Err(Trouble::Throttled(_) | Trouble::ChatThrottled(_)));
        // A limiter answers before the provider does any work.
        let mut after =
            if arrival.throttled { Duration::ZERO } else { self.settings.latency.draw() };
        let mut response = served.unwrap_or_else(|it| Some(answer(wire.refusal(it, &arrival))));
        if let Some(response) = &mut response {
            arrival.status = response.status().as_u16();
            if let Some(standing) = standing.filter(|_| self.settings.headers) {
                wire.write_headers(standing, response.headers_mut());
            }
        }
        if arrival.delivered && arrival.text.contains("#slow") {
            after = after.saturating_add(self.settings.slow);
        }
        self.webhooks.of_message(&arrival, &self.settings);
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

    fn serve(
        &mut self,
        route: &Route,
        arrival: &mut Arrival,
        now: Duration,
    ) -> Result<Option<Response<Bytes>>, Trouble> {
        let (wire, token) = (arrival.provider.wire(), &arrival.token);
        if token.is_empty() || *self.revoked.get(token).unwrap_or(&token.starts_with("revoked")) {
            return Err(Trouble::BadToken);
        }
        let data = |data| Ok(Some(answer((200, wire.data(data)))));
        match *route {
            Route::Unknown => Err(Trouble::NoRoute),
            Route::Instance(id) | Route::Send(Posted { instance: Some(id), .. })
                if id.starts_with("missing") =>
            {
                Err(Trouble::NoInstance)
            }
            Route::Instance(id) => data(wire.instance(id, self.is_connected(id))),
            Route::Instances => {
                data(self.connected.iter().map(|(id, on)| wire.instance(id, *on)).collect())
            }
            Route::Send(_) if arrival.to.is_empty() || arrival.text.contains("#invalid") => {
                Err(Trouble::Invalid)
            }
            Route::Send(_) if !self.is_connected(&arrival.instance) => Err(Trouble::NotConnected),
            Route::Send(_) if arrival.text.contains("#dead") => Err(Trouble::DeadRecipient),
            Route::Send(_) => {
                self.count_in_chat(arrival, now).map_err(Trouble::ChatThrottled)?;
                arrival.delivered = true;
                arrival.message_id = wire.message_id(self.first_id + self.log.score.arrivals);
                Ok(confirm(arrival))
            }
        }
    }

    /// An error holds the time until the chat has room.
    fn count_in_chat(&mut self, arrival: &Arrival, now: Duration) -> Result<(), Duration> {
        let Some(own) = arrival.provider.wire().chat_limit(&arrival.to) else { return Ok(()) };
        let chat = hash((&arrival.token, &arrival.instance, &arrival.to));
        match self.settings.chat_limit.map_or(own, ChatLimit::Window) {
            ChatLimit::Pair => self.pairs.count(chat, now),
            ChatLimit::Window(limit) => {
                let standing = self.windows.count(chat, limit, now);
                if standing.throttled { Err(standing.reset) } else { Ok(()) }
            }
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

/// The answer to a message that was delivered.
fn confirm(arrival: &Arrival) -> Option<Response<Bytes>> {
    let text = &arrival.text;
    if text.contains("#drop") {
        None
    } else if text.contains("#504") {
        let page = "<h1>Gateway Timeout</h1>";
        Some(typed(StatusCode::GATEWAY_TIMEOUT, "text/html", page.into()))
    } else if text.contains("#empty") {
        Some(Response::default())
    } else {
        Some(answer(arrival.provider.wire().accepted(arrival)))
    }
}

fn answer((status, body): (u16, Value)) -> Response<Bytes> {
    reply(StatusCode::from_u16(status).unwrap_or_default(), &body)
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
