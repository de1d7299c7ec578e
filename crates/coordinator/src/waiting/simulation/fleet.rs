//! Senders that are always backlogged, between the coordinators and a provider.

use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use ritmo_core::{BudgetId, PermitId};
use ritmo_law::{End, Tuning};
use ritmo_store::Store;

use super::{
    network::{Delays, between, exponential},
    server::Headers,
    stage::{Agenda, Stage},
    world::{Score, Token, World},
};

/// The mean time from a grant to its write: a gRPC message, and waking the holder.
const WRITE_LAG: f64 = 1.0;
/// Each coordinator has waiters for this many milliseconds of permits, and two more.
const BACKLOG: f64 = 150.0;

struct Sent {
    token: usize,
    permit: PermitId,
    written: f64,
    delays: Delays,
}

enum Event {
    Start(usize),
    Arrive(Sent),
    Answer(Sent, u16, Headers),
}

/// Each run needs budgets of its own.
fn new_budget() -> BudgetId {
    static BUDGETS: AtomicU64 = AtomicU64::new(0);
    BudgetId::named("test", &BUDGETS.fetch_add(1, Ordering::Relaxed).to_string()).unwrap()
}

pub async fn simulate(
    store: &Store,
    world: &World,
    tuning: &Tuning,
    tokens: u64,
    seed: u64,
) -> Score {
    let mut stage = Stage::new(store, world.plan.clone(), tuning.clone(), world.coordinators);
    stage.redis = world.redis;
    let (mut rng, mut agenda) = (Rng::with_seed(seed), Agenda::new());
    // Each token draws its own delays, so two runs with other constants meet the same network.
    let mut token = |index| {
        agenda.add(1000.0 * rng.f64(), Event::Start(index));
        (new_budget(), Token::new(world, rng.u64(..)), rng.fork())
    };
    let mut tokens: Vec<_> = (0..tokens as usize).map(&mut token).collect();
    let fastest = world.limit.0.max(world.change.map_or(0, |(_, limit)| limit));
    let backlog = 2 + (BACKLOG * f64::from(fastest) / (1000.0 * world.limit.1)) as usize;
    let ask = |stage: &mut Stage, budget: &BudgetId, token: usize, replica: usize| {
        stage.ask(replica, (token * world.coordinators + replica) as u64, stage.want(budget));
    };

    let end = 1000.0 * (world.scored.end + 3.0);
    while stage.now < end {
        if let Some((id, decision)) = stage.run_until(agenda.next_time().min(end)).await {
            let (token, replica) =
                (id as usize / world.coordinators, id as usize % world.coordinators);
            let ((budget, _, rng), granted) = (&mut tokens[token], decision.unwrap());
            ask(&mut stage, budget, token, replica);
            let (delays, stale_at) = (world.network.draw(rng), stage.time_of(granted.stale_at));
            let (prompt, any) =
                (stage.now + exponential(rng, WRITE_LAG), between(rng, stage.now, stale_at));
            let written = if rng.f64() < world.slow_writes { any } else { prompt };
            if written < stale_at && written >= stage.now {
                let sent = Sent { token, permit: granted.id(), written, delays };
                agenda.add(world.after_stalls(written + delays.there), Event::Arrive(sent));
            } else {
                stage.report(replica, granted.id(), End::Unused, None);
            }
            continue;
        }
        match agenda.take() {
            Some(Event::Start(token)) => {
                for waiter in 0..backlog * world.coordinators {
                    ask(&mut stage, &tokens[token].0, token, waiter % world.coordinators);
                }
            }
            Some(Event::Arrive(sent)) => {
                let Delays { work, back, .. } = sent.delays;
                let (passed, headers) = tokens[sent.token].1.arrive(world, stage.now, work);
                let (status, work) = if passed { (200, work) } else { (429, 0.0) };
                agenda.add(stage.now + work + back, Event::Answer(sent, status, headers));
            }
            Some(Event::Answer(sent, status, headers)) => {
                let (replica, end) =
                    (rng.usize(..world.coordinators), stage.answer(status, &headers));
                stage.report(replica, sent.permit, end, world.is_timed.then_some(sent.written));
            }
            None => {}
        }
    }
    let mut score = Score::default();
    tokens.iter().for_each(|(_, token, _)| score += token.score);
    score
}
