//! Compares what Ritmo acknowledged with what the provider received.

use std::{
    collections::HashMap,
    fmt,
    time::{Duration, SystemTime},
};

use ritmo_core::Limit;
use ritmo_proto::{Attempt, Job, JobState};
use ritmo_sandbox::Arrival;
use ritmo_store::outbox::LONGEST_AHEAD;

use super::{
    faults::{Damage, Fault, LINK_DELAY, Struck},
    listeners::{Ends, end_of},
    load::Acknowledged,
    stage::TIMEOUT,
};

/// A job may have been claimed this long before a fault and still be out.
const OUT_BEFORE: Duration = LONGEST_AHEAD.saturating_add(Duration::from_secs(TIMEOUT));
/// A coordinator may go on handing jobs to a dead worker for this long.
const OUT_AFTER: Duration = Duration::from_secs(1);

pub struct History {
    pub acknowledged: Vec<Acknowledged>,
    pub jobs: Vec<Job>,
    /// What the webhook's receiver and the reader of events have heard.
    pub posted: Ends,
    pub read: Ends,
    pub arrivals: Vec<Arrival>,
    /// Of each token.
    pub limit: Limit,
    pub faults: Vec<Struck>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    /// Acknowledged, and neither delivered nor shown as unknown.
    Lost,
    DeliveredTwice,
    /// Delivered, and its job says otherwise or is gone.
    Misreported,
    /// Unknown, though no fault hit its worker or the way to the provider while it was out.
    UnknownWithoutCause,
    /// A job that no acknowledgement names, such as a second one for a key.
    StrayJob,
    OutOfOrder,
    /// A request that the provider refused, or one too many in any span as long as its window.
    OverLimit,
    /// A job whose end never reached the webhook's receiver.
    NotPosted,
    /// A job whose end never reached the reader of events.
    NotRead,
}

pub struct Violation<'a> {
    pub breach: Breach,
    text: &'a str,
    job: Option<&'a Job>,
}

impl History {
    /// The worst kind first.
    pub fn violations<'a>(&'a self) -> Vec<Violation<'a>> {
        let mut jobs: HashMap<_, _> = self.jobs.iter().map(|job| (&job.id, job)).collect();
        let (mut received, mut latest) = (HashMap::new(), HashMap::new());
        let mut found = Vec::new();
        for Arrival { token, to, text, .. } in self.deliveries() {
            *received.entry(text).or_insert(0) += 1;
            let seq: u64 = text.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap();
            if latest.insert((token, to), seq).is_some_and(|before| seq < before) {
                found.push(Violation { breach: Breach::OutOfOrder, text, job: None });
            }
        }
        for Acknowledged { job_id, text } in &self.acknowledged {
            let job = jobs.remove(job_id).filter(|job| text_of(job) == text);
            let breach = match (job.map(Job::state), received.get(text).unwrap_or(&0)) {
                (_, 2..) => Breach::DeliveredTwice,
                (Some(JobState::Sent), 1) => continue,
                (Some(JobState::Unknown), _) if job.is_some_and(|job| self.explains(job)) => {
                    continue;
                }
                (Some(JobState::Unknown), _) => Breach::UnknownWithoutCause,
                (_, 1) => Breach::Misreported,
                _ => Breach::Lost,
            };
            found.push(Violation { breach, text, job });
        }
        let stray =
            |job| Violation { breach: Breach::StrayJob, text: text_of(job), job: Some(job) };
        found.extend(jobs.into_values().map(stray));
        let over =
            |it: &'a Arrival| Violation { breach: Breach::OverLimit, text: &it.text, job: None };
        found.extend(self.over_limit().into_iter().map(over));
        for (breach, heard) in [(Breach::NotPosted, &self.posted), (Breach::NotRead, &self.read)] {
            let ended = self.jobs.iter().filter(|job| !job.state().is_open());
            let unheard = ended.filter(|job| !heard.contains(&end_of(job)));
            found.extend(unheard.map(|job| Violation {
                breach,
                text: text_of(job),
                job: Some(job),
            }));
        }
        found.sort_by_key(|violation| violation.breach);
        found
    }

    fn deliveries(&self) -> impl Iterator<Item = &Arrival> {
        self.arrivals.iter().filter(|arrival| arrival.delivered)
    }

    /// Each request, and how many of its token's came in the span that ends with it. The span is
    /// a window, less the delay that a fault puts on the way to the provider.
    fn crowding(&self) -> impl Iterator<Item = (&Arrival, usize)> {
        let span = (self.limit.window() - LINK_DELAY).as_secs_f64();
        let mut times = HashMap::<_, Vec<f64>>::new();
        self.arrivals.iter().map(move |arrival| {
            let times = times.entry(&arrival.token).or_default();
            times.push(arrival.at);
            (arrival, times.len() - times.partition_point(|at| *at <= arrival.at - span))
        })
    }

    fn over_limit(&self) -> Vec<&Arrival> {
        let most = self.limit.requests() as usize;
        let over = self.crowding().filter(|(arrival, count)| arrival.throttled || *count > most);
        over.map(|(arrival, _)| arrival).collect()
    }

    fn explains(&self, job: &Job) -> bool {
        let Some(attempt) = job.attempts.last() else { return false };
        let claimed = SystemTime::try_from(attempt.started_at.unwrap()).unwrap();
        self.faults.iter().any(|Struck { fault, from, until }| {
            (*from - OUT_BEFORE..*until + OUT_AFTER).contains(&claimed)
                && hides_answer(*fault, attempt)
        })
    }

    pub fn summary(&self) -> String {
        let count = |state| self.jobs.iter().filter(|job| job.state() == state).count();
        let mut summary = format!(
            "{} faults, {} acknowledged, {} delivered, {} sent, {} unknown, {} 429s, at most {} in a window of {}",
            self.faults.len(),
            self.acknowledged.len(),
            self.deliveries().count(),
            count(JobState::Sent),
            count(JobState::Unknown),
            self.arrivals.iter().filter(|arrival| arrival.throttled).count(),
            self.crowding().map(|(_, count)| count).max().unwrap_or(0),
            self.limit,
        );
        for kind in self.violations().chunk_by(|one, other| one.breach == other.breach) {
            summary += &format!(", {} {:?}", kind.len(), kind[0].breach);
        }
        summary
    }
}

/// No fault of a coordinator or of Redis can: a worker keeps its results through those.
fn hides_answer(fault: Fault, attempt: &Attempt) -> bool {
    match fault {
        Fault::KillWorker(which) | Fault::FreezeWorker(which) => {
            attempt.worker.starts_with(&format!("w{which}"))
        }
        Fault::ProviderLink(damage) => damage != Damage::Delay,
        _ => false,
    }
}

fn text_of(job: &Job) -> &str {
    &job.message.as_ref().unwrap().text
}

impl fmt::Display for Violation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.breach, self.text)?;
        let Some(job) = self.job else { return Ok(()) };
        write!(f, ", job {} is {}", job.id, job.state().word())?;
        job.attempts.iter().try_for_each(|it| {
            let started = it.started_at.unwrap_or_default();
            write!(f, "; {started} {} {} {}", it.worker, it.outcome().word(), it.code)
        })
    }
}

#[test]
fn the_checker_finds_each_kind_of_breach() {
    let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    let text = |n| format!("seq={n}");
    let job = |(n, state, worker, claimed): (u32, JobState, &str, u64)| Job {
        id: n.to_string(),
        state: state.into(),
        message: Some(crate::harness::message(0, text(n))),
        attempts: vec![Attempt {
            worker: worker.into(),
            started_at: Some(at(claimed).into()),
            ..Attempt::default()
        }],
        ..Job::default()
    };
    let delivery = |(n, at)| Arrival {
        text: text(n),
        at,
        provider: ritmo_sandbox::Dialect::Zapster,
        token: String::new(),
        method: String::new(),
        path: String::new(),
        body: String::new(),
        status: 200,
        throttled: false,
        delivered: true,
        instance: String::new(),
        reference: String::new(),
        message_id: String::new(),
        to: String::new(),
    };
    let struck = |fault| Struck { fault, from: at(100), until: at(101) };
    let (sent, unknown) = (JobState::Sent, JobState::Unknown);
    let mut history = History {
        acknowledged: (0..10)
            .map(|n| Acknowledged { job_id: n.to_string(), text: text(n) })
            .collect(),
        jobs: Vec::from(
            [
                (0, sent, "w0", 0),
                (1, sent, "w0", 0),
                (2, sent, "w0", 0),
                (3, sent, "w0", 0),
                (4, JobState::Queued, "w0", 0),
                (5, unknown, "w0", 100),
                (6, unknown, "w1", 100),
                (7, unknown, "w0", 50),
                (10, sent, "w0", 0),
            ]
            .map(job),
        ),
        posted: Ends::new(),
        read: Ends::new(),
        arrivals: [(1, 0.0), (0, 0.5), (2, 1.0), (2, 1.9), (5, 2.1), (8, 2.2)].map(delivery).into(),
        limit: "2/1s".parse().unwrap(),
        faults: [Fault::KillWorker(0), Fault::KillCoordinator(1)].map(struck).into(),
    };
    history.posted = history.jobs[1..].iter().map(end_of).collect();
    history.read = history.jobs[..8].iter().map(end_of).collect();

    let violations = history.violations();
    let found: Vec<_> =
        violations.iter().map(|it| format!("{:?} {}", it.breach, it.text)).collect();
    let expected = "Lost seq=3, Lost seq=4, Lost seq=9, DeliveredTwice seq=2, Misreported seq=8, \
        UnknownWithoutCause seq=6, UnknownWithoutCause seq=7, StrayJob seq=10, OutOfOrder seq=0, \
        OverLimit seq=8, NotPosted seq=0, NotRead seq=10";
    assert_eq!(found.join(", "), expected);
}
