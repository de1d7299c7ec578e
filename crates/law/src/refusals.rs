//! 429s: how long to pause, and what one says about our pace when nothing else explains it.

use serde::{Deserialize, Serialize};

use crate::{Request, Tuning, limiter::Limiter};

/// Without a hint the pause doubles from the first of these to the second, as is common practice.
const FIRST_BACKOFF: f64 = 1000.0;
const LONGEST_BACKOFF: f64 = 30_000.0;
/// Each failed try to undo a cut doubles the wait for the next, up to this many times.
const MOST_DOUBLINGS: u8 = 4;
/// A raise that is too high is refused within a few windows, so each is tried for this many.
const WINDOWS_PER_RAISE: f64 = 5.0;

/// What a 429 is put down to.
pub(crate) enum Blame {
    /// A request arrived later than it was counted.
    Jitter,
    /// The limiter minds the gap between any two requests.
    Gaps,
    LowerLimit,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Refusals {
    last: Option<Episode>,
    even_gaps: Option<EvenGaps>,
    cut: Option<Cut>,
}

/// A 429, with those of all requests that were already under way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Episode {
    answered: f64,
    resumes: f64,
    /// The number after its last refused permit.
    end: u64,
    /// The requests between the episode before and this one.
    passed_before: u64,
    /// Episodes in a row with nothing let through between them. 0 once a later request has passed.
    streak: u8,
    /// Unexplained episodes in quick succession.
    strikes: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct EvenGaps {
    until: f64,
    /// What further 429s have added to the margin.
    added: f32,
}

/// The shortest limit is lower than we were told.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Cut {
    requests: u32,
    /// From then on it is raised a step at a time.
    raise_at: f64,
    failed_raises: u8,
}

impl Cut {
    fn raises(&self, window: f64, now: f64) -> f64 {
        ((now - self.raise_at) / (WINDOWS_PER_RAISE * window) + 1.0).floor().max(0.0)
    }
}

impl Refusals {
    /// If the limiter minds the gaps, by what share they should exceed the limit's own.
    pub fn even_margin(&self, tuning: &Tuning, now: f64) -> Option<f64> {
        let even = self.even_gaps.filter(|even| now < even.until)?;
        Some(tuning.even_margin + f64::from(even.added))
    }

    /// The most requests in the shortest window that are believed to get through.
    pub fn ceiling(&self, tuning: &Tuning, window: f64, now: f64) -> u32 {
        let Some(cut) = self.cut else { return u32::MAX };
        let step = (tuning.raise * f64::from(cut.requests)).max(1.0).floor();
        (f64::from(cut.requests) + step * cut.raises(window, now)) as u32
    }

    pub fn last_at(&self) -> Option<f64> {
        self.last.map(|last| last.answered)
    }

    /// Undoes what 429s taught, once something else has explained them.
    pub fn forgive(&mut self) {
        (self.even_gaps, self.cut) = (None, None);
        self.last.iter_mut().for_each(|last| last.strikes = 0);
    }

    pub fn note_success(&mut self, tuning: &Tuning, request: &Request) {
        if let Some(last) = self.last.as_mut().filter(|last| request.permit.number >= last.end) {
            last.streak = 0;
        }
        if let Some(even) = &mut self.even_gaps {
            even.added *= 1.0 - 1.0 / tuning.margin_fades_in as f32;
        }
    }

    /// Notes a 429. Returns whether it says anything about our pace: it does not if its request was
    /// under way when the last one came, or if the provider is refusing everything.
    pub fn begins_episode(&mut self, request: &Request, gap: f64) -> bool {
        let (permit, granted) = (request.permit, request.permit.granted as f64);
        let last = self.last.get_or_insert_default();
        if granted < last.answered.floor() || permit.end() == last.end {
            last.end = last.end.max(permit.end());
            return false;
        }
        // A refusal is answered faster than a success, so one may have passed unheard of.
        let passed_before = permit.number.saturating_sub(last.end);
        let is_first = passed_before == 0 || granted < last.resumes + gap / 2.0;
        let streak = if is_first { last.streak.saturating_add(1) } else { 1 };
        *last = Episode {
            answered: request.answered,
            end: permit.end(),
            passed_before,
            streak,
            ..*last
        };
        streak == 1 || (streak == 2 && self.even_gaps.is_some())
    }

    /// Looks for the cause of a new episode. `own` is the part of the shortest limit that we use.
    pub fn blame(
        &mut self,
        tuning: &Tuning,
        request: &Request,
        own: u32,
        is_told: bool,
        limiter: &Limiter,
    ) -> Blame {
        let Request { permit, answered: now, window, .. } = *request;
        let (memory, margin) = (tuning.memory * window, self.even_margin(tuning, now));
        let episode = self.last.get_or_insert_default();
        let is_quick = (episode.passed_before as f64) < tuning.quick * f64::from(own);
        episode.strikes = if is_quick { episode.strikes.saturating_add(1) } else { 1 };
        // A limit that the provider states itself gets the benefit of one more doubt.
        let struck_out = f64::from(episode.strikes) >= tuning.strikes.round() + f64::from(is_told);
        let failed_raise = self.cut.filter(|cut| cut.raises(window, now) == 1.0);
        // A limiter that minds the gaps never refuses twice in a row.
        let is_not_gaps = |margin| margin > tuning.most_margin || episode.streak > 1;
        if margin.map_or(struck_out, is_not_gaps) || failed_raise.is_some() {
            // What got through is the best guess, as long as it is no more than a halving.
            let requests = permit.held.min(own).saturating_sub(1).max(own.div_ceil(2));
            let failed_raises =
                failed_raise.map_or(0, |it| (it.failed_raises + 1).min(MOST_DOUBLINGS));
            let raise_at = now + memory * f64::from(1u8 << failed_raises);
            (self.cut, self.even_gaps) = (Some(Cut { requests, raise_at, failed_raises }), None);
            episode.strikes = 0;
            return Blame::LowerLimit;
        }
        // One that minds the gaps refuses the second or third request of a run, with the window far from full.
        let is_early = (2..=3).contains(&(permit.held / permit.cost.max(1)));
        let had_room = is_early && f64::from(permit.held) <= tuning.not_full * f64::from(own);
        if limiter.is_fixed() || !(had_room || margin.is_some()) {
            return Blame::Jitter;
        }
        let added = margin.map_or(0.0, |margin| margin - tuning.even_margin + tuning.margin_step);
        let until = now + memory * f64::from(1u8 << MOST_DOUBLINGS);
        self.even_gaps = Some(EvenGaps { until, added: added as f32 });
        Blame::Gaps
    }

    /// How long to pause after a 429 that asked for `hint`.
    pub fn pause(&mut self, request: &Request, hint: Option<f64>, gap: f64) -> f64 {
        let has_proved_even = self.even_gaps.is_some_and(|even| even.added > 0.0);
        let last = self.last.get_or_insert_default();
        let wait = match hint {
            // A provider that keeps refusing while it asks for no wait gets the backoff too.
            Some(hint) if hint >= gap.min(FIRST_BACKOFF) || last.streak <= 2 => hint,
            // Such a limiter has room again at the next turn.
            None if last.streak <= 1 && has_proved_even => 0.0,
            _ => {
                // Up to a quarter more, so that budgets that were refused together return apart.
                let jitter = (request.permit.number % 251) as f64 / 1000.0;
                let doubled = FIRST_BACKOFF * 2f64.powi(i32::from(last.streak.max(1)) - 1);
                (doubled * (1.0 + jitter)).min(LONGEST_BACKOFF)
            }
        };
        last.resumes = last.resumes.max(request.answered + wait);
        wait
    }
}
