//! Closed-loop load on one thread. Every reply is checked, and a wrong one ends the run.
//!
//! It prints `start` and `end` around the measured span, then one line of JSON. Then it waits to be
//! stopped, so that whoever ran it can read its CPU time at both moments.

mod answers;
mod meter;
mod post;
mod sdk;
mod send;
mod unary;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use http::Uri;
use ritmo_client::Budget;
use ritmo_core::Limit;
use tokio::{
    net::TcpStream,
    task::{JoinSet, LocalSet},
};

use crate::{answers::ProviderWindows, meter::LoadMeter};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// Limitador's ShouldRateLimit
    Limitador,
    /// Unary Acquire, then unary Report
    Unary,
    /// Acquire and report through the SDK
    Sdk,
    /// One message a call, through the SDK
    Enqueue,
    /// One message a call, through the HTTP API
    Post,
    /// Zapster sends over HTTP
    Send,
}

#[derive(Parser)]
struct LoadArgs {
    mode: Mode,
    /// Callers are split evenly between these
    #[arg(long, required = true, value_delimiter = ',')]
    urls: Vec<Uri>,
    #[arg(long, default_value_t = 64)]
    callers: usize,
    /// How many tokens take turns
    #[arg(long, default_value_t = 10_000)]
    tokens: usize,
    /// Give each caller one token for the whole run
    #[arg(long)]
    pinned: bool,
    #[arg(long, default_value = "token")]
    prefix: String,
    /// Whose budgets they are, and whose rate-limit headers each report carries
    #[arg(long, default_value = "zapster")]
    provider: String,
    /// The limit that those headers tell of, if it is not the provider's own
    #[arg(long)]
    limit: Option<Limit>,
    /// Warm up at least until every token has had a turn, so that none is new when it is measured
    #[arg(long)]
    warm_every_token: bool,
    /// What each sender waits between sends
    #[arg(long, default_value_t = 0)]
    pause_ms: u64,
    #[arg(long, default_value_t = 1)]
    warm_up: u64,
    #[arg(long, default_value_t = 5)]
    seconds: u64,
}

/// What the callers of a run share.
struct LoadRun {
    args: LoadArgs,
    meter: LoadMeter,
    turn: Cell<usize>,
}

type Callers = JoinSet<Result<()>>;

impl LoadRun {
    fn tokens(&self) -> impl Iterator<Item = String> {
        (0..self.args.tokens).map(|n| format!("{}-{n:05}", self.args.prefix))
    }

    fn budgets(&self) -> impl Iterator<Item = Budget> {
        self.tokens().map(|token| Budget::token(&self.args.provider, token))
    }

    fn provider(&self) -> Result<Rc<RefCell<ProviderWindows>>> {
        let LoadArgs { provider, limit, tokens, .. } = &self.args;
        Ok(Rc::new(ProviderWindows::new(provider, *limit, *tokens)?.into()))
    }

    /// The number of the caller's next token.
    fn pick(&self, caller: usize) -> usize {
        let turn = if self.args.pinned { caller } else { self.turn.replace(self.turn.get() + 1) };
        turn % self.args.tokens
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

async fn run(args: LoadArgs) -> Result<()> {
    let load = Rc::new(LoadRun { args, meter: LoadMeter::default(), turn: Cell::new(0) });
    let mut callers = Callers::new();
    match load.args.mode {
        Mode::Limitador => unary::limitador(&load, &mut callers).await?,
        Mode::Unary => unary::acquire_and_report(&load, &mut callers).await?,
        Mode::Sdk => sdk::acquire(&load, &mut callers)?,
        Mode::Enqueue => sdk::enqueue(&load, &mut callers)?,
        Mode::Post => post::start(&load, &mut callers).await?,
        Mode::Send => send::start(&load, &mut callers).await?,
    }
    let [warm_up, length] = [load.args.warm_up, load.args.seconds].map(Duration::from_secs);
    let least = if load.args.warm_every_token { load.args.tokens } else { 0 };
    tokio::select! {
        Some(ended) = callers.join_next() => return ended?,
        summary = load.meter.measure(warm_up, least, length) => println!("{}", summary?),
    }
    // Blocking the thread stops the load, with no clean-up to be counted as its cost.
    loop {
        std::thread::park();
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    LocalSet::new().run_until(run(LoadArgs::parse())).await
}
