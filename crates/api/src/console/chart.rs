//! A budget's rate over the last minutes, against its limit.

use std::fmt::Write;

use maud::{Markup, html};
use ritmo_proto::{BudgetStatus, HistoryPoint};

use super::{visit::Visit, words::accounts};

const HEIGHT: f64 = 100.0;
/// The room above the limit or the peak, in which 429s are marked.
const HEADROOM: f64 = 1.25;

pub fn chart(v: &Visit, budget: &BudgetStatus) -> Markup {
    let Some(history) = budget.history.as_ref().filter(|it| !it.points.is_empty()) else {
        return html! {};
    };
    let (points, first) = (&history.points, budget.limits.first());
    let limit = first.map_or(0.0, |it| f64::from(it.requests) / it.window_seconds);
    let peak = points.iter().map(|it| it.permits_per_second).fold(0.0, f64::max);
    let top = HEADROOM * limit.max(peak).max(f64::MIN_POSITIVE);
    let y = |rate: f64| HEIGHT - HEIGHT * rate / top;
    let width = points.len();
    let mut line = format!("M0 {:.1}", y(points[0].permits_per_second));
    for (x, point) in points.iter().enumerate() {
        let _ = write!(line, "L{x}.5 {:.1}", y(point.permits_per_second));
    }
    let _ = write!(line, "H{width}");

    let span = v.duration(history.step_seconds * width as f64);
    let throttled = v.number(points.iter().map(|it| u64::from(it.throttled)).sum::<u64>());
    let waits = points.iter().filter(|it| it.paused || it.throttled_wait).count();
    let (most, paused) =
        (accounts::rate(v, peak, Some(budget)), v.duration(history.step_seconds * waits as f64));
    let summary = fill!(
        v,
        "The last {span}. Highest rate: {most}. 429 answers: {throttled}. Paused for {paused}.",
        "Últimos {span}. Maior velocidade: {most}. Respostas 429: {throttled}. Em pausa por {paused}.",
    );
    html! {
        figure.chart {
            svg viewBox={ "0 0 " (width) " 100" } preserveAspectRatio="none" role="img"
                aria-label=(summary) {
                path.paused d=(bands(points, |it| it.paused)) {}
                path.waiting d=(bands(points, |it| it.throttled_wait)) {}
                path.area d={ (line) "V100H0z" } {}
                path.rate d=(line) {}
                @if first.is_some() { path.limit d=(format!("M0 {:.1}H{width}", y(limit))) {} }
                path.throttled d=(marks(points)) {}
            }
            figcaption {
                span { (fill!(v, "{span} ago", "há {span}")) }
                @if let Some(first) = first {
                    span.key.limit { (v.say("Limit: ", "Limite: ")) (accounts::limit(v, first)) }
                }
                span { (v.say("now", "agora")) }
            }
        }
    }
}

/// What the colours of all charts on a page mean.
pub fn legend(v: &Visit) -> Markup {
    html! {
        p.legend {
            span.key.rate { (v.say("Rate", "Velocidade")) }
            span.key.throttled { (v.say("“Too fast” (429)", "“Rápido demais” (429)")) }
            span.key.waiting { (v.say("Provider’s pause", "Pausa do provedor")) }
            span.key.paused { (v.say("Paused by a person", "Pausa manual")) }
        }
    }
}

/// One rectangle for each run of points.
fn bands(points: &[HistoryPoint], is_in: fn(&HistoryPoint) -> bool) -> String {
    let (mut path, mut x) = (String::new(), 0);
    for run in points.chunk_by(|one, next| is_in(one) == is_in(next)) {
        if is_in(&run[0]) {
            let _ = write!(path, "M{x} 0h{}V100H{x}z", run.len());
        }
        x += run.len();
    }
    path
}

/// A line of no length, whose round cap makes a dot that stretching leaves round.
fn marks(points: &[HistoryPoint]) -> String {
    let throttled = points.iter().enumerate().filter(|(_, point)| point.throttled > 0);
    throttled.map(|(x, _)| format!("M{x}.5 8v.01")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_and_429s_are_drawn_where_they_fell() {
        let point = |(paused, throttled)| HistoryPoint { paused, throttled, ..Default::default() };
        let points = [(false, 0), (true, 2), (true, 0), (false, 0), (true, 1)].map(point);
        assert_eq!(bands(&points, |it| it.paused), "M1 0h2V100H1zM4 0h1V100H4z");
        assert_eq!(marks(&points), "M1.5 8v.01M4.5 8v.01");
    }
}
