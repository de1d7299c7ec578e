//! Reads the permit protocol's requests into the terms of `waiting`, and writes its permits.

use std::{
    fmt::Write,
    time::{Duration, SystemTime},
};

use http::HeaderMap;
use ritmo_core::{Invalid, PermitId, Provider, bounds, headers, outcome::HttpAnswer};
use ritmo_law::{End, Reading};
use ritmo_proto::{
    AcquireRequest, Header, Permit, Priority, ReportRequest, Ruling, report_request,
};

use crate::{
    access::Caller,
    fault::Fault,
    trace,
    waiting::{Granted, Notice, Pacing, ScopeWant, Want},
};

/// No request lasts this long, and a report this old changes nothing.
const OLDEST_REPORT: Duration = Duration::from_secs(31 * 86_400);
/// Room for the id of a permit on a token's budget.
const ID_BYTES: usize = 112;

pub fn want(caller: &Caller, request: &AcquireRequest) -> Result<Want, Fault> {
    let (budget, pace) = caller.budget(request.budget.as_ref())?;
    let priority =
        Priority::try_from(request.priority).map_err(|_| Invalid::new("priority", "is unknown"))?;
    if request.cost > bounds::COST {
        return Err(Invalid::new("cost", format!("is over {}", bounds::COST)).into());
    }
    let max_wait = match request.max_wait_seconds {
        Some(seconds) => bounds::seconds("max_wait_seconds", seconds, bounds::LONGEST_WAIT)?,
        None => bounds::DEFAULT_WAIT,
    };
    let scopes = scopes(&pace, request)?;
    if !request.will_report && (!scopes.is_empty() || pace.plan.in_flight.most > 0) {
        let problem = "must be set with scopes, and where the provider has max_in_flight";
        return Err(Invalid::new("will_report", problem).into());
    }
    Ok(Want {
        rank: priority.rank(),
        cost: request.cost.max(1),
        will_report: request.will_report,
        max_wait: Some(max_wait),
        scopes,
        ..Want::one(budget, pace)
    })
}

fn scopes(pace: &Pacing, request: &AcquireRequest) -> Result<Vec<ScopeWant>, Invalid> {
    if request.scopes.keys().any(|name| pace.scope(name).is_none()) {
        let known = Vec::from_iter(pace.scopes.iter().map(|it| &*it.scope.name)).join(", ");
        return Err(Invalid::new("scopes", format!("takes only the provider's scopes: [{known}]")));
    }
    let wants = pace.scopes.iter().filter_map(|it| {
        Some(it.want(request.scopes.get(&*it.scope.name).filter(|key| !key.is_empty())?, true))
    });
    Ok(wants.collect())
}

pub fn permit(granted: &Granted, success_may_throttle: bool) -> Permit {
    // A grant that was under way for another may predate the one who gets it.
    let from = granted.at.max(granted.asked_at);
    let mut id = String::with_capacity(ID_BYTES);
    let _ = write!(id, "{}", granted.id());
    Permit {
        id,
        waited_seconds: (from - granted.asked_at).as_secs_f64(),
        fresh_seconds: granted.stale_at.saturating_duration_since(from).as_secs_f64(),
        cause: granted.cause.into(),
        success_may_throttle,
    }
}

/// Reads a report, and counts it. A 429 shows as a pause under `traceparent`.
pub fn notice(caller: &Caller, report: &ReportRequest, traceparent: &str) -> Result<Notice, Fault> {
    let permit: PermitId = report.permit_id.parse()?;
    let pace = caller.pacing(&permit.budget)?;
    let answered_ago =
        bounds::seconds("answered_seconds_ago", report.answered_seconds_ago, OLDEST_REPORT)?;
    let written_ago = report
        .written_seconds_ago
        .map(|ago| bounds::seconds("written_seconds_ago", ago, OLDEST_REPORT));
    let written_ago = written_ago.transpose()?.filter(|written_ago| *written_ago >= answered_ago);
    if report.headers.len() > bounds::REPORT_HEADERS {
        return Err(
            Invalid::new("headers", format!("takes at most {}", bounds::REPORT_HEADERS)).into()
        );
    }
    let mut about = String::new();
    let (end, status) = match report.fate {
        Some(report_request::Fate::Unused(true)) => (End::Unused, 0),
        Some(report_request::Fate::NoAnswer(true)) => (End::NoAnswer, 0),
        Some(report_request::Fate::Status(status @ 100..=999)) => {
            let lines =
                report.headers.iter().map(|header| (header.name.as_str(), header.value.as_str()));
            let mut hints = headers::read(lines, SystemTime::now() - answered_ago);
            let ruling = match report.ruling.clone() {
                Some(ruling) => ruling,
                None => read(caller.provider(&permit.budget)?, status as u16, report),
            };
            let wait = ruling.wait_seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
            hints.retry_after = hints.retry_after.max(wait);
            about = ruling.scope;
            let has_it = permit.scopes.iter().any(|(scope, _)| scope.name() == about);
            let plan = pace.scope(&about).filter(|_| has_it).map_or(&pace.plan, |it| &it.pace.plan);
            let reading = Reading::new(plan, ruling.throttled, hints);
            if reading.throttled {
                trace::throttled(traceparent, reading.wait);
            }
            (End::Answered(reading), status as u16)
        }
        _ => return Err(Invalid::new("fate", "set unused, no_answer, or an HTTP status").into()),
    };
    pace.meter.reported(&end, status);
    Ok(Notice::new(permit, pace, (end, &about), written_ago, answered_ago))
}

/// Applies a provider's rules to an answer that its caller has not read.
fn read(provider: &Provider, status: u16, report: &ReportRequest) -> Ruling {
    if !provider.answers.may_steer(status) {
        return Ruling::default();
    }
    let line = |it: &Header| Some((it.name.parse().ok()?, it.value.trim().parse().ok()?));
    let headers = &HeaderMap::from_iter(report.headers.iter().filter_map(line));
    let body = &report.body[..report.body.len().min(bounds::REPORT_BODY)];
    provider.answers.read(HttpAnswer { status, headers, body }).ruling()
}
