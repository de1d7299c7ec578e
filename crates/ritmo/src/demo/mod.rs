//! `ritmo demo`: the same messages sent by a Ritmo fleet, and by replicas that each pace themselves.

pub mod console;
mod customers;
mod fleet;
mod replicas;
mod summary;

use std::{
    io::{Write, stdout},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use ritmo_core::Limit;
use ritmo_proto::Message;
use ritmo_sandbox::{Delay, Sandbox, Settings};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use self::{fleet::Fleet, summary::Summary};
use crate::{
    config::{Config, Variables},
    private_redis::PrivateRedis,
    signals::Signals,
};

const MESSAGES: u64 = 36;
const COORDINATORS: usize = 2;
const SENDERS: usize = 4;
/// Zapster's own.
const LIMIT: &str = "3/1s";
const TOKEN: &str = "demo-token";
const INSTANCE: &str = "demo";
/// Four times what the messages need at that limit, so that only a fault reaches it.
const DEADLINE: Duration = Duration::from_secs(48);

pub async fn run(json: bool) -> Result<ExitCode> {
    let mut signals = Signals::catch()?;
    let folder = temporary_folder()?;
    let redis = PrivateRedis::start(folder.path()).await?;
    if !json {
        writeln!(
            stdout(),
            "A simulated Zapster allows a token {LIMIT}. The same {MESSAGES} messages go to it in two ways:\n  \
             Ritmo       {SENDERS} workers share the limit through {COORDINATORS} coordinators and a Redis\n  \
             Self-paced  {SENDERS} replicas each keep to {LIMIT}, and retry after a 429\n"
        )?;
    }
    let compared = tokio::select! {
        compared = timeout(DEADLINE, compare(&redis, json)) => {
            compared.unwrap_or_else(|_| Err(anyhow!("the demo did not finish in {DEADLINE:?}")))
        }
        () = signals.next() => Err(anyhow!("the demo was interrupted")),
    };
    redis.stop().await;
    let summary = compared?;
    match json {
        true => writeln!(stdout(), "{}", serde_json::to_string(&summary)?)?,
        false => write!(stdout(), "{summary}")?,
    }
    Ok(ExitCode::SUCCESS)
}

fn temporary_folder() -> Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("ritmo-demo-").tempdir();
    folder.context("cannot make a temporary folder")
}

/// A sandbox that takes as long as a real provider.
fn far_away() -> Settings {
    let ms = Duration::from_millis;
    Settings {
        transit: Delay::between(ms(30), ms(45)),
        latency: Delay::between(ms(150), ms(400)),
        ..Settings::default()
    }
}

/// Free ports, and the sandbox in the place of every provider.
fn config_for(sandbox: &Sandbox) -> Result<Config> {
    let ports = ["COORDINATOR", "PROXY", "API", "TELEMETRY"]
        .map(|server| (format!("RITMO_{server}__LISTEN"), "127.0.0.1:0".to_owned()));
    let providers = Config::default().providers()?;
    let urls = providers.iter().map(|provider| {
        (format!("RITMO_PROVIDERS__{}__BASE_URL", provider.name.to_uppercase()), sandbox.url())
    });
    let variables = ports.into_iter().chain(urls).map(|(name, value)| (name, value.into()));
    Config::load(None, &Variables::from_iter(variables))
}

/// Runs both at once, each against a sandbox of its own.
async fn compare(redis: &PrivateRedis, quiet: bool) -> Result<Summary> {
    let limit: Limit = LIMIT.parse()?;
    let settings = Settings { limit: Some(limit), ..far_away() };
    let (shared, alone) = (Sandbox::start(settings.clone())?, Sandbox::start(settings)?);
    let messages = (1..=MESSAGES).map(|number| Message {
        to: format!("55119000000{number:02}"),
        text: format!("Your order {number} is on its way"),
        ..Message::default()
    });
    let messages = messages.collect::<Vec<_>>();

    let fleet = Fleet::start(redis, &shared).await?;
    let sending =
        async { tokio::try_join!(fleet.send(&messages), replicas::send(&alone, limit, &messages)) };
    let watched = [("Ritmo", &shared), ("Self-paced", &alone)];
    let sent = tokio::select! {
        sent = sending => sent.map(drop),
        failed = show_progress(watched), if !quiet => failed,
    };
    fleet.drain().await;
    sent.map(|()| Summary::new(limit, &shared, &alone))
}

/// Draws until it is dropped.
async fn show_progress(watched: [(&'static str, &Sandbox); 2]) -> Result<()> {
    let bars = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
    let style = ProgressStyle::with_template("  {prefix:10}  {bar:36} {pos:>2}/{len}  {msg}")?;
    let bar =
        |name| bars.add(ProgressBar::new(MESSAGES).with_style(style.clone()).with_prefix(name));
    let watched = watched.map(|(name, sandbox)| (bar(name), sandbox));
    for tick in 1.. {
        sleep(Duration::from_millis(100)).await;
        for (bar, sandbox) in &watched {
            let score = sandbox.score();
            bar.set_position(score.delivered);
            bar.set_message(format!("429s: {}", score.throttled));
        }
        // A pipe shows no bars, so it gets a line now and then.
        if bars.is_hidden() && tick % 30 == 0 {
            let both = watched.iter().map(|(bar, _)| {
                format!("{} {}/{MESSAGES}, {}", bar.prefix(), bar.position(), bar.message())
            });
            writeln!(stdout(), "  {}", both.collect::<Vec<_>>().join("    "))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_provider_a_visitor_picks_is_the_sandbox() {
        let sandbox = Sandbox::start(Settings::default()).unwrap();
        let providers = config_for(&sandbox).unwrap().providers().unwrap();
        let places = providers.iter().map(|it| it.base_url.clone().unwrap().authority);
        assert_eq!(Vec::from_iter(places), vec![sandbox.address().to_string().as_str(); 5]);
    }
}
