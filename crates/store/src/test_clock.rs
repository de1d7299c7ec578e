//! The clock that this crate's own tests give to the scripts. No other build holds it.

use std::cell::Cell;

use ritmo_testkit::Redis;

use crate::{RedisConfig, Store};

/// The Unix time, in milliseconds, at which every test starts.
pub const START: f64 = 1_800_000_000_000.0;

thread_local! {
    static NOW: Cell<f64> = const { Cell::new(0.0) };
}

/// Sets the milliseconds since [`START`].
pub fn set(now: f64) {
    NOW.set(now);
}

pub fn now() -> f64 {
    NOW.get()
}

pub fn epoch_millis() -> f64 {
    START + now()
}

pub fn store(redis: &Redis) -> Store {
    let url = Some(redis.url().into());
    let config = RedisConfig { url, allow_job_loss: true, ..Default::default() };
    Store::with_clock(&config, epoch_millis).unwrap()
}
