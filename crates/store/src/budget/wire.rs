//! The packed arguments and replies of `lua/budget`, whose `struct` formats this mirrors.
//! Times travel as milliseconds.

use std::time::Duration;

use bytes::{Buf, BufMut, TryGetError};
use ritmo_core::{Limit, latency::Verdict, lesson::Lesson, provider::Plan};
use ritmo_proto::{BudgetStatus, Cause, LimitStatus};
use sha2::{Digest, Sha256};

use super::{Ask, Described, Fate, Forecast, Grant, Order, Report, Stepped};

/// A plan with its packed form, which every step of its budgets carries.
#[derive(Debug)]
pub struct PackedPlan {
    plan: Plan,
    packed: Vec<u8>,
}

impl PackedPlan {
    pub fn new(plan: Plan) -> Self {
        let mut fields = Vec::new();
        put_limits(&mut fields, &plan.limits);
        fields.put_u8(plan.capped.into());
        fields.put_u32_le(plan.burst.max(1));
        fields.put_u8(plan.strict.into());
        Self { packed: [&Sha256::digest(&fields)[..4], &fields].concat(), plan }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }
}

fn ms(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

fn get_ms(reply: &mut &[u8]) -> Result<Duration, TryGetError> {
    Ok(Duration::try_from_secs_f64(f64::from(reply.try_get_f32_le()?) / 1000.0).unwrap_or_default())
}

fn put_limits(out: &mut Vec<u8>, limits: &[Limit]) {
    out.put_u8(8 * limits.len() as u8);
    for limit in limits {
        out.put_u32_le(limit.requests());
        out.put_u32_le(limit.window().as_millis() as u32);
    }
}

pub(super) fn step<'a>(
    plan: &PackedPlan,
    slow: bool,
    seen: Option<u64>,
    order: Option<&Order>,
    reports: impl ExactSizeIterator<Item = (&'a Report, Duration)>,
    asks: &[Ask],
) -> Vec<u8> {
    let mut out = Vec::with_capacity(64 + 32 * asks.len() + 80 * reports.len());
    out.put_slice(&plan.packed);
    out.put_u8(slow.into());
    out.put_f64_le(seen.unwrap_or(0) as f64);
    let (code, cap) = match order {
        None => (0, &[][..]),
        Some(Order::Pause) => (1, &[][..]),
        Some(Order::Resume) => (2, &[][..]),
        Some(Order::Cap(limits)) => (3, &limits[..]),
        Some(Order::Look) => (4, &[][..]),
    };
    out.put_u8(code);
    put_limits(&mut out, cap);
    out.put_u16_le(reports.len() as u16);
    out.put_u8(asks.len() as u8);
    reports.for_each(|(report, answered_ago)| {
        put_report(&mut out, report, answered_ago, plan.plan.strict)
    });
    for ask in asks {
        out.put_u8(ask.rank as u8 + 1);
        out.put_u16_le(ask.permits);
        out.put_u32_le(ask.cost);
        out.put_u8(ask.will_report.into());
        out.put_u32_le(ask.backlog);
        ask.ages.iter().for_each(|age| out.put_f32_le(ms(*age) as f32));
    }
    out
}

fn put_report(out: &mut Vec<u8>, report: &Report, answered_ago: Duration, strict: bool) {
    out.put_u8(match &report.fate {
        Fate::Unused => 0,
        Fate::NoAnswer => 1,
        Fate::Answered(lesson) => 2 + u8::from(lesson.throttled),
    });
    out.put_f64_le(report.number as f64);
    let written_ago = answered_ago + report.latency.unwrap_or_default();
    let earliest_ago = match report.verdict {
        Verdict::Usual | Verdict::Slow { .. } if !strict => written_ago,
        Verdict::OddlySlow { fastest } if !strict => answered_ago + fastest,
        _ => answered_ago,
    };
    [written_ago, answered_ago, earliest_ago]
        .iter()
        .for_each(|ago| out.put_f32_le(ms(*ago) as f32));
    let Fate::Answered(lesson) = &report.fate else { return out.put_u8(0) };
    let has_news = *lesson != Lesson::default();
    out.put_u8(has_news.into());
    if has_news {
        put_lesson(out, lesson, report.verdict);
    }
}

fn put_lesson(out: &mut Vec<u8>, lesson: &Lesson, verdict: Verdict) {
    const NOT_GIVEN: f64 = -1.0;
    let limit = lesson.room.and_then(|room| room.limit);
    out.put_f32_le(match verdict {
        Verdict::Slow { fastest } | Verdict::OddlySlow { fastest } => ms(fastest),
        Verdict::Usual | Verdict::Unknown => NOT_GIVEN,
    } as f32);
    out.put_f32_le(lesson.wait.map_or(NOT_GIVEN, ms) as f32);
    out.put_f32_le(fastrand::f32());
    out.put_f64_le(limit.map_or(NOT_GIVEN, |limit| limit.requests().into()));
    out.put_f64_le(lesson.room.map_or(NOT_GIVEN, |room| room.remaining.into()));
    out.put_f64_le(limit.map_or(NOT_GIVEN, |limit| limit.window().as_millis() as f64));
    out.put_f64_le(lesson.room.and_then(|room| room.reset).map_or(NOT_GIVEN, ms));
    out.put_u8(lesson.limits.is_some().into());
    put_limits(out, lesson.limits.as_deref().unwrap_or_default());
}

pub(super) fn stepped(mut reply: &[u8], asks: usize) -> Result<Stepped, TryGetError> {
    let reply = &mut reply;
    let (next_number, most) = (reply.try_get_f64_le()? as u64, reply.try_get_f64_le()? as u32);
    let shortest_window = get_ms(reply)?;
    let mut grants = [Grant::default(); 3];
    for grant in grants.iter_mut().take(asks) {
        *grant = Grant { permits: reply.try_get_u16_le()?, fresh: get_ms(reply)? };
    }
    let forecast = if reply.is_empty() { None } else { Some(forecast(reply)?) };
    Ok(Stepped { next_number, most, shortest_window, grants, forecast })
}

fn forecast(reply: &mut &[u8]) -> Result<Forecast, TryGetError> {
    let (next_turn, come_back, gap) = (get_ms(reply)?, get_ms(reply)?, get_ms(reply)?);
    let cause = Cause::try_from(i32::from(reply.try_get_u8()?)).unwrap_or_default();
    let elsewhere =
        [reply.try_get_f32_le()?, reply.try_get_f32_le()?, reply.try_get_f32_le()?].map(f64::from);
    Ok(Forecast { next_turn, come_back, gap, cause, elsewhere })
}

pub(super) fn described(mut reply: &[u8]) -> Result<Described, TryGetError> {
    let reply = &mut reply;
    let (paused, throttled, gap) = (reply.try_get_u8()? == 1, get_ms(reply)?, get_ms(reply)?);
    let mut status =
        BudgetStatus { paused, throttled_seconds: throttled.as_secs_f64(), ..Default::default() };
    while !reply.is_empty() {
        let (requests, window) = (reply.try_get_u32_le()?, reply.try_get_u32_le()?);
        let (source, used, own) =
            (reply.try_get_u8()?.into(), reply.try_get_u32_le()?, reply.try_get_u32_le()?);
        let (window_seconds, yielded) = (f64::from(window) / 1000.0, requests.saturating_sub(own));
        status.limits.push(LimitStatus { requests, window_seconds, source, used, yielded });
    }
    Ok((status, gap))
}
