//! Closed-loop load on one thread. Every reply is checked, and a wrong one ends the run.
//!
//! It prints `start` and `end` around the measured span, then one line of JSON. Then it waits to be
//! stopped, so that whoever ran it can read its CPU time at both moments.

mod exchange;
mod meter;
mod sdk;
mod send;
mod unary;

use std::{rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use http::Uri;
use ritmo_client::Budget;
use ritmo_core::Limit;
use ritmo_proto::{AcquireRequest, Permit};
use tokio::{
    net::TcpStream,
    task::{JoinSet, LocalSet},
};

use crate::meter::Meter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// Limitador's ShouldRateLimit
    Limitador,
    /// Unary Acquire
    Acquire,
    /// Asks over Exchange, with no reports
    Exchange,
    /// Acquire and report through the SDK
    Sdk,
    /// One message a call, through the SDK
    Enqueue,
    /// Zapster sends over HTTP
    Send,
}

#[derive(Parser)]
struct Args {
    mode: Mode,
    /// Callers are split evenly between these
    #[arg(long, required = true, value_delimiter = ',')]
    urls: Vec<Uri>,
    #[arg(long, default_value_t = 64)]
    callers: usize,
    /// How many tokens the callers pick from at random
    #[arg(long, default_value_t = 10_000)]
    tokens: usize,
    /// Give each caller one token for the whole run
    #[arg(long)]
    pinned: bool,
    #[arg(long, default_value = "token")]
    prefix: String,
    /// Report the rate-limit headers that Zapster would send for this limit
    #[arg(long)]
    headers: Option<Limit>,
    /// What each sender waits between sends
    #[arg(long, default_value_t = 0)]
    pause_ms: u64,
    #[arg(long, default_value_t = 1)]
    warm_up: u64,
    #[arg(long, default_value_t = 5)]
    seconds: u64,
}

/// What the callers of a run share.
struct Load {
    args: Args,
    meter: Meter,
}

type Callers = JoinSet<Result<()>>;

impl Load {
    fn tokens(&self) -> impl Iterator<Item = String> {
        (0..self.args.tokens).map(|n| format!("{}-{n:05}", self.args.prefix))
    }

    fn budgets(&self) -> impl Iterator<Item = Budget> {
        self.tokens().map(|token| Budget::token("zapster", token))
    }

    /// A request for each token that promises no report, as the peer's callers make none.
    fn requests(&self) -> impl Iterator<Item = AcquireRequest> {
        self.budgets()
            .map(|budget| AcquireRequest { budget: Some(budget.to_proto()), ..Default::default() })
    }

    /// The caller's next item from a list that has one for each token.
    fn pick<'a, T>(&self, caller: usize, items: &'a [T]) -> &'a T {
        &items[if self.args.pinned { caller % items.len() } else { fastrand::usize(..items.len()) }]
    }

    /// The index of the caller's URL. The callers of one pinned token get different URLs.
    fn place(&self, caller: usize) -> usize {
        caller * self.args.urls.len() / self.args.callers
    }
}

async fn connect(url: &Uri) -> Result<TcpStream> {
    let socket =
        TcpStream::connect(url.authority().context("a URL needs a host")?.as_str()).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

fn check(permit: Option<&Permit>) -> Result<()> {
    let valid = permit.is_some_and(|permit| !permit.id.is_empty() && permit.fresh_seconds > 0.0);
    ensure!(valid, "the reply holds no permit");
    Ok(())
}

async fn run(args: Args) -> Result<()> {
    let load = Rc::new(Load { args, meter: Meter::default() });
    let mut callers = Callers::new();
    match load.args.mode {
        Mode::Limitador => unary::limitador(&load, &mut callers).await?,
        Mode::Acquire => unary::acquire(&load, &mut callers).await?,
        Mode::Exchange => exchange::start(&load, &mut callers),
        Mode::Sdk => sdk::acquire(&load, &mut callers)?,
        Mode::Enqueue => sdk::enqueue(&load, &mut callers)?,
        Mode::Send => send::start(&load, &mut callers).await?,
    }
    let [warm_up, length] = [load.args.warm_up, load.args.seconds].map(Duration::from_secs);
    tokio::select! {
        Some(ended) = callers.join_next() => return ended?,
        summary = load.meter.measure(warm_up, length) => println!("{}", summary?),
    }
    // Blocking the thread stops the load, with no clean-up to be counted as its cost.
    loop {
        std::thread::park();
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    LocalSet::new().run_until(run(Args::parse())).await
}
