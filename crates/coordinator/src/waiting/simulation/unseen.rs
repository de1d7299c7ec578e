//! The law in worlds that are drawn at random, and how much it depends on each of its constants.

use std::ops::Range;

use ritmo_law::Tuning;
use ritmo_store::Store;
use ritmo_testkit::Redis;

use super::{fleet::simulate, stage::store, world::World};

/// Each world gets as many tokens as make about this many requests.
const REQUESTS: f64 = 300.0;

fn tokens(world: &World) -> u64 {
    (REQUESTS * world.limit.1 / (f64::from(world.limit.0) * world.scored.end)).ceil() as u64
}

fn mean(figures: &[(f64, f64)]) -> (f64, f64) {
    let sum = figures.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    (sum.0 / figures.len() as f64, sum.1 / figures.len() as f64)
}

/// The mean of the budget used and of the 429s per 1,000, over the worlds of these seeds.
async fn ours(store: &Store, tuning: &Tuning, seeds: Range<u64>) -> (f64, f64) {
    let mut figures = Vec::new();
    for (seed, world) in seeds.map(|seed| (seed, World::random(seed))) {
        figures.push(simulate(store, &world, tuning, tokens(&world), seed).await.figures());
    }
    mean(&figures)
}

fn even_gaps(seeds: Range<u64>) -> (f64, f64) {
    let score = |seed| World::random(seed).score_even_gaps(30, seed).figures();
    mean(&seeds.map(score).collect::<Vec<_>>())
}

#[tokio::test]
async fn random_worlds_get_the_budget_of_a_tuned_limiter_at_half_its_429s() {
    let redis = Redis::with(&[]);
    let (ours, tuned) = (ours(&store(&redis), &Tuning::DEFAULT, 0..24).await, even_gaps(0..24));
    assert!(ours.0 >= tuned.0 - 1.5 && ours.1 <= tuned.1 / 2.0, "{ours:.1?} against {tuned:.1?}");
}

/// Run by `make sensitivity`.
#[tokio::test]
#[ignore = "takes minutes"]
async fn any_one_constant_can_move_by_30_percent() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let seeds = number("SEED", 1)..number("SEED", 1) + number("WORLDS", 24);
    let redis = Redis::with(&[]);
    let store = store(&redis);
    let base = ours(&store, &Tuning::DEFAULT, seeds.clone()).await;
    println!("Budget used % and 429s per 1,000, as the mean of the worlds {seeds:?}");
    println!(
        "even gaps, 5% over the limit's: {:.1?}\nRitmo: {base:.1?}\n",
        even_gaps(seeds.clone())
    );

    let mut too_sensitive = Vec::new();
    for index in 0..Tuning::DEFAULT.clone().constants().len() {
        for factor in [0.7, 1.3] {
            let mut tuning = Tuning::DEFAULT;
            let (name, value) = tuning.constants().swap_remove(index);
            *value *= factor;
            let moved = ours(&store, &tuning, seeds.clone()).await;
            println!("{name:>20} x {factor}: {moved:.1?}");
            if moved.0 < base.0 - 2.0 || moved.1 > 2.0 * base.1 {
                too_sensitive.push((name, factor));
            }
        }
    }
    assert_eq!(too_sensitive, []);
}
