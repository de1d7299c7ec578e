//! What the provider saw, from the sandboxes' logs alone.

use std::fmt;

use ritmo_core::Limit;
use ritmo_sandbox::Sandbox;
use serde::Serialize;

#[derive(Serialize)]
pub struct Summary {
    limit: String,
    ritmo: Seen,
    self_paced: Seen,
}

#[derive(Serialize)]
struct Seen {
    requests: u64,
    delivered: u64,
    throttled: u64,
    duplicates: u64,
    /// The most requests in any span of one window.
    most_in_window: usize,
    /// The shortest time between two deliveries.
    shortest_gap_ms: f64,
    /// From the first request to the last.
    seconds: f64,
}

impl Summary {
    pub fn new(limit: Limit, ritmo: &Sandbox, self_paced: &Sandbox) -> Self {
        let [ritmo, self_paced] = [ritmo, self_paced].map(|sandbox| Seen::new(limit, sandbox));
        Self { limit: limit.to_string(), ritmo, self_paced }
    }
}

impl Seen {
    fn new(limit: Limit, sandbox: &Sandbox) -> Self {
        let score = sandbox.score();
        let [arrivals, deliveries] = [sandbox.arrivals(), sandbox.deliveries()]
            .map(|log| log.iter().map(|arrival| arrival.at).collect::<Vec<_>>());
        let gaps = deliveries.array_windows().map(|[earlier, later]| later - earlier);
        Self {
            requests: score.arrivals,
            delivered: score.delivered,
            throttled: score.throttled,
            duplicates: score.duplicates,
            most_in_window: most_within(&arrivals, limit.window().as_secs_f64()),
            shortest_gap_ms: 1000.0 * gaps.reduce(f64::min).unwrap_or_default(),
            seconds: arrivals
                .last()
                .zip(arrivals.first())
                .map_or(0.0, |(last, first)| last - first),
        }
    }
}

/// `times` must be in order.
fn most_within(times: &[f64], span: f64) -> usize {
    let from = |(index, start)| times.partition_point(|time| *time < start + span) - index;
    times.iter().copied().enumerate().map(from).max().unwrap_or(0)
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n{:34}{:>8}{:>14}", "What the provider saw", "Ritmo", "Self-paced")?;
        let mut row = |name: &str, figure: fn(&Seen) -> String| {
            writeln!(f, "  {name:32}{:>8}{:>14}", figure(&self.ritmo), figure(&self.self_paced))
        };
        row("Messages delivered", |seen| seen.delivered.to_string())?;
        row("Delivered twice", |seen| seen.duplicates.to_string())?;
        row("Requests", |seen| seen.requests.to_string())?;
        row("Refused with a 429", |seen| seen.throttled.to_string())?;
        row("Most requests in one second", |seen| seen.most_in_window.to_string())?;
        row("Shortest gap between messages", |seen| format!("{:.0} ms", seen.shortest_gap_ms))?;
        row("From first request to last", |seen| format!("{:.1} s", seen.seconds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_busiest_span_may_start_anywhere() {
        assert_eq!(most_within(&[0.0, 0.75, 1.25, 1.5, 1.625, 1.75, 4.0], 1.0), 4);
        assert_eq!(most_within(&[], 1.0), 0);
    }
}
