//! `ritmo sandbox`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use ritmo_core::Limit;
use ritmo_sandbox::{Delay, Dialect, ReceiptAddress, Sandbox, Settings};

use crate::{config::Listen, signals::Signals};

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen. Anyone who can connect can read the log, so send it no real data
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7423")]
    listen: Listen,
    /// Play only zapster, wappfy, meta, evolution, waha or telegram [default: all, each on its own paths]
    #[arg(long, value_name = "NAME")]
    provider: Option<Dialect>,
    /// The limit of each token, such as 3/1s [default: the provider's own]
    #[arg(long)]
    limit: Option<Limit>,
    /// The limit of each chat on Meta and Telegram [default: the provider's own]
    #[arg(long, value_name = "LIMIT")]
    chat_limit: Option<Limit>,
    /// The delay before a request is counted, such as 30ms or 30ms..50ms
    #[arg(long, value_name = "DELAY", default_value = "0ms")]
    transit: Delay,
    /// The delay from then to the answer
    #[arg(long, value_name = "DELAY", default_value = "0ms")]
    latency: Delay,
    /// Send no rate-limit headers
    #[arg(long)]
    no_headers: bool,
    /// Post each provider's webhooks to this URL, or those of one instance as INSTANCE=URL
    #[arg(long, value_name = "URL")]
    receipts: Vec<ReceiptAddress>,
    /// The memory for /_log, past which it forgets the oldest requests
    #[arg(long, value_name = "MIB", default_value_t = 16)]
    log_mib: u16,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let settings = Settings {
        only: args.provider,
        limit: args.limit,
        chat_limit: args.chat_limit,
        transit: args.transit,
        latency: args.latency,
        headers: !args.no_headers,
        log_bytes: usize::from(args.log_mib) << 20,
        receipts: args.receipts,
        ..Settings::default()
    };
    let mut signals = Signals::catch()?;
    let Listen(address) = args.listen;
    let sandbox =
        Sandbox::bind(address, settings).with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!(service = "sandbox", address = %sandbox.address(), "listening");
    signals.next().await;
    Ok(ExitCode::SUCCESS)
}
