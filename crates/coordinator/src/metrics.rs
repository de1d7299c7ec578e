//! The coordinator's Prometheus metrics. Labels come only from config and from fixed lists.

use std::{sync::atomic::AtomicU64, time::Duration};

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};
use ritmo_law::End;
use ritmo_proto::{AccountStatus, Cause, JobState, Outcome, Priority};

use crate::fault::Fault;

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

/// The client library writes label values as they are.
fn escaped(name: &str) -> String {
    name.replace('\\', r"\\").replace('"', "\\\"")
}

fn attempt_labels(account: &str, outcome: Outcome) -> Labels {
    labels([("account", &escaped(account)), ("outcome", &outcome.word())])
}

fn webhook_labels(account: &str, was_taken: bool) -> Labels {
    let outcome = if was_taken { "taken" } else { "failed" };
    labels([("account", &escaped(account)), ("outcome", outcome)])
}

pub struct Metrics {
    permits: Counters,
    refusals: Counters,
    reports: Counters,
    attempts: Counters,
    webhook_posts: Counters,
    permit_wait: Histograms,
    redis: Histograms,
    redis_errors: Counter,
    pub waiters: Gauge,
    pub ready: Gauge,
    jobs: Gauges,
    oldest_wait: Gauges,
    budget_used: Gauges,
    halted: Gauges,
    paused: Gauges,
    workers: Gauges,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(format!("ritmo_{name}"), help, metric.clone());
    metric
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let waits = Histograms::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.001, 3.0, 12))
        });
        let calls = Histograms::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.0001, 2.5, 11))
        });
        let mut counters = |name, help| add(registry, name, help, Counters::default());
        let permits = counters("permits", "Permits granted");
        let refusals = counters("refusals", "Requests for a permit that got none");
        let reports = counters("reports", "Reports, by what became of the permit");
        let attempts = counters("attempts", "Attempts at jobs, by outcome");
        let webhook_posts = counters("webhook_posts", "Events posted to webhooks, by outcome");
        let mut gauges = |name, help| add(registry, name, help, Gauges::default());
        Self {
            permits,
            refusals,
            reports,
            attempts,
            webhook_posts,
            jobs: gauges("jobs", "Jobs by state, across the fleet"),
            oldest_wait: gauges("oldest_wait_seconds", "The longest wait of a job that is due"),
            budget_used: gauges(
                "budget_used_ratio",
                "The share of the tightest limit that is in use",
            ),
            halted: gauges("halted", "1 while the account is halted or held"),
            paused: gauges("paused", "1 while an operator has paused the account"),
            workers: gauges("workers", "Workers that serve the account"),
            permit_wait: add(registry, "permit_wait_seconds", "From asking to the grant", waits),
            redis: add(registry, "redis_seconds", "The round trip of a script call", calls),
            redis_errors: add(
                registry,
                "redis_errors",
                "Script calls that failed",
                Counter::default(),
            ),
            waiters: add(registry, "waiters", "Waiters at this coordinator", Gauge::default()),
            ready: add(
                registry,
                "ready",
                "1 while this coordinator can reach Redis",
                Gauge::default(),
            ),
        }
    }

    pub fn meter(&self, provider: &str) -> Meter {
        let by = |name, value: &str| labels([("provider", provider), (name, value)]);
        let priorities = Priority::ALL.map(|priority| by("priority", &priority.word()));
        Meter {
            permits: priorities.each_ref().map(|labels| self.permits.get_or_create_owned(labels)),
            waits: priorities.each_ref().map(|labels| self.permit_wait.get_or_create_owned(labels)),
            refusals: ["budget", "throttled", "paused", "error"]
                .map(|cause| self.refusals.get_or_create_owned(&by("cause", cause))),
            reports: ["ok", "throttled", "error", "none", "unused"]
                .map(|answer| self.reports.get_or_create_owned(&by("answer", answer))),
        }
    }

    pub fn script_call(&self) -> impl Fn(&'static str, Duration, bool) + use<> {
        let (times, errors) = (self.redis.clone(), self.redis_errors.clone());
        move |script, time, succeeded| {
            times.get_or_create(&labels([("script", script)])).observe(time.as_secs_f64());
            errors.inc_by((!succeeded).into());
        }
    }

    pub fn attempt(&self, account: &str, outcome: Outcome) {
        self.attempts.get_or_create(&attempt_labels(account, outcome)).inc();
    }

    pub fn webhook_post(&self, account: &str, was_taken: bool) {
        self.webhook_posts.get_or_create(&webhook_labels(account, was_taken)).inc();
    }

    /// Ends the series of an account that has been purged.
    pub fn forget(&self, account: &str) {
        let outcomes = (0..).map_while(|number| Outcome::try_from(number).ok());
        outcomes.for_each(|outcome| _ = self.attempts.remove(&attempt_labels(account, outcome)));
        for was_taken in [true, false] {
            self.webhook_posts.remove(&webhook_labels(account, was_taken));
        }
    }

    /// Replaces the fleet-wide gauges. Those of an account that Redis does not answer for vanish
    /// rather than go stale.
    pub fn show(&self, statuses: &[AccountStatus]) {
        let single =
            [&self.oldest_wait, &self.budget_used, &self.halted, &self.paused, &self.workers];
        single.into_iter().chain([&self.jobs]).for_each(Family::clear);
        for status in statuses.iter().filter(|status| status.counts.is_some()) {
            let (account, budget) =
                (escaped(&status.account), status.budget.clone().unwrap_or_default());
            let used =
                budget.limits.iter().map(|limit| f64::from(limit.used) / f64::from(limit.requests));
            let halted = !status.halt_reason.is_empty() || status.cause() == Cause::Held;
            let values = [
                status.oldest_wait_seconds,
                used.fold(0.0, f64::max),
                halted.into(),
                budget.paused.into(),
                status.workers.into(),
            ];
            for (gauges, value) in single.into_iter().zip(values) {
                gauges.get_or_create(&labels([("account", &account)])).set(value);
            }
            let counts = status.counts.unwrap_or_default();
            for (state, count) in [
                (JobState::Queued, counts.queued),
                (JobState::Sending, counts.sending),
                (JobState::Sent, counts.sent),
                (JobState::Failed, counts.failed),
                (JobState::Unknown, counts.unknown),
                (JobState::Cancelled, counts.cancelled),
                (JobState::Expired, counts.expired),
            ] {
                self.jobs
                    .get_or_create(&labels([("account", &account), ("state", &state.word())]))
                    .set(count as f64);
            }
        }
    }
}

/// One provider's series, looked up once since they are touched for every permit.
pub struct Meter {
    permits: [Counter; 3],
    waits: [Histogram; 3],
    refusals: [Counter; 4],
    reports: [Counter; 5],
}

impl Meter {
    /// One whose counts are shown nowhere.
    pub fn unseen() -> Self {
        Metrics::new(&mut Registry::default()).meter("")
    }

    pub fn granted(&self, rank: usize, wait: Duration) {
        self.permits[rank].inc();
        self.waits[rank].observe(wait.as_secs_f64());
    }

    pub fn refused(&self, fault: &Fault) {
        let [budget, throttled, paused, error] = &self.refusals;
        match fault {
            Fault::Wait { cause: Cause::Throttled, .. } => throttled.inc(),
            Fault::Wait { cause: Cause::Paused, .. } => paused.inc(),
            Fault::Wait { .. } => budget.inc(),
            _ => error.inc(),
        };
    }

    pub fn reported(&self, end: &End, status: u16) {
        let [ok, throttled, error, none, unused] = &self.reports;
        match end {
            End::Answered(reading) if reading.throttled => throttled.inc(),
            End::Answered(_) if status < 400 => ok.inc(),
            End::Answered(_) => error.inc(),
            End::NoAnswer => none.inc(),
            End::Unused => unused.inc(),
        };
    }
}
