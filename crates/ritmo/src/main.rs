//! The `ritmo` command.

mod check;
mod client_commands;
mod config;
mod demo;
mod private_redis;
mod sandbox;
mod saved_answer;
mod sealing_key;
mod serve;
mod signals;
mod telemetry;

use std::{
    ffi::OsString,
    io::{Write, stderr},
    path::Path,
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use ritmo_core::access::Role;
use tracing::{Instrument, Level};

use crate::{
    config::Config,
    private_redis::{BackupArgs, DataDir},
    serve::Parts,
    telemetry::Telemetry,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    /// A TOML file. Variables such as RITMO_REDIS__URL override its keys
    #[arg(long, global = true, env = "RITMO_CONFIG", value_name = "FILE")]
    config: Option<OsString>,
    /// Print results as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a coordinator, a worker, the proxy and the HTTP API in one process
    Up(DataDir),
    /// Run a coordinator, which grants permits and keeps the outbox
    Coordinator,
    /// Run a worker, which sends the jobs of configured and stored accounts
    Worker,
    /// Run the proxy, which paces any HTTP client, and the HTTP API
    Proxy,
    #[command(flatten)]
    Client(Box<client_commands::Command>),
    /// Check the config, the tokens, Redis and the coordinators, without calling a provider
    Check {
        #[command(flatten)]
        data_dir: DataDir,
        #[command(flatten)]
        answer: saved_answer::AnswerArgs,
    },
    /// Save the private Redis to a file, whether or not `ritmo up` is running
    Backup(BackupArgs),
    /// Replace the private Redis's data with a backup, whose jobs are held until `ritmo resume`
    Restore(BackupArgs),
    /// Watch a small fleet share one limit at a simulated provider; needs no account
    Demo {
        /// Stay up with lifelike traffic, and print the address of the console
        #[arg(long)]
        console: bool,
    },
    /// Run simulated providers to try things against
    Sandbox(sandbox::Args),
}

fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    run(cli, matches.subcommand_name().unwrap_or_default()).unwrap_or_else(|error| {
        let _ = writeln!(stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(Cli { config: file, json, command }: Cli, name: &str) -> Result<ExitCode> {
    let _ = config::crypto().install_default();
    let file = path(&file);
    let variables = config::variables();
    let mut config = match command {
        // Its customers' mishaps are meant, and the console shows them.
        Command::Demo { console: true } => Config::logging(Level::ERROR),
        // `check` reports a bad config as a finding, and the demo brings its own.
        Command::Check { .. } | Command::Demo { .. } => Config::logging(Level::WARN),
        _ => Config::load(file, &variables)?,
    };
    let service = match command {
        Command::Coordinator | Command::Worker | Command::Proxy => format!("ritmo-{name}"),
        Command::Client(_) | Command::Check { .. } | Command::Backup(_) | Command::Restore(_) => {
            "ritmo-cli".into()
        }
        Command::Up(_) | Command::Demo { .. } | Command::Sandbox(_) => "ritmo".into(),
    };
    let telemetry = Telemetry::start(&config.telemetry, service)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let none = Parts::default();
        match command {
            Command::Up(data_dir) => serve::up(&mut config, &data_dir).await,
            Command::Coordinator => {
                serve::serve(&config, Parts { coordinator: true, ..none }).await
            }
            Command::Worker => serve::serve(&config, Parts { worker: true, ..none }).await,
            Command::Proxy => serve::serve(&config, Parts { proxy: true, ..none }).await,
            Command::Client(command) => call(&config, *command, name, json).await,
            Command::Check { answer, .. } if answer.is_given() => {
                answer.explain(&Config::load(file, &variables)?, json)
            }
            Command::Check { data_dir, .. } => check::run(file, &variables, &data_dir, json).await,
            Command::Backup(args) => args.back_up(&config, json).await,
            Command::Restore(args) => args.restore(&config, json).await,
            Command::Demo { console: false } => demo::run(json).await,
            Command::Demo { console: true } => demo::console::run(json).await,
            Command::Sandbox(args) => sandbox::run(args).await,
        }
    });
    // Ends the tasks, and so their spans, without waiting for a name lookup that hangs.
    runtime.shutdown_background();
    telemetry.finish();
    result
}

/// An empty variable counts as unset.
fn path(option: &Option<OsString>) -> Option<&Path> {
    option.as_deref().filter(|path| !path.is_empty()).map(Path::new)
}

/// Runs a client command as the root of a trace, or under the caller's `TRACEPARENT`.
async fn call(
    config: &Config,
    command: client_commands::Command,
    name: &str,
    json: bool,
) -> Result<ExitCode> {
    let client = config.client(&[Role::Admin, Role::Enqueue, Role::Read])?;
    let span = tracing::info_span!(
        "ritmo",
        otel.name = format!("ritmo {name}"),
        otel.status_code = tracing::field::Empty
    );
    if let Ok(parent) = std::env::var("TRACEPARENT") {
        ritmo_client::trace::set_parent(&span, &parent);
    }
    let result = client_commands::run(command, &client, json).instrument(span.clone()).await;
    if result.is_err() {
        span.record("otel.status_code", "error");
    }
    result
}
