//! `ritmo check`: looks for what would stop Ritmo, without calling a provider.

use std::{
    fmt::Display,
    io::{Write, stdout},
    path::Path,
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use ritmo_api::documents::status::{CheckDocument, severity};
use ritmo_core::{Invalid, access::Role};
use ritmo_proto::{CheckRequest, Finding, Severity};
use ritmo_worker::check_accounts;
use serde_json::json;
use tokio::time::timeout;
use tonic::Code;

use crate::{
    config::{Config, Listener, Variables, store},
    private_redis::{self, DataDir},
};

/// How long a coordinator has to answer.
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn run(
    file: Option<&Path>,
    variables: &Variables,
    data_dir: &DataDir,
    json: bool,
) -> Result<ExitCode> {
    let mut report = Report::default();
    match Config::load(file, variables) {
        Ok(config) => {
            let source = file.map_or("no file".into(), |file| file.display().to_string());
            report.add("config", Ok(format!("valid ({source})")));
            report.misspelt(file, variables);
            report.files_and_listeners(&config);
            report.redis(&config, data_dir).await;
            report.coordinators(&config).await;
        }
        Err(error) => report.add("config", Err::<&str, _>(error)),
    }
    report.print(json)?;
    Ok(if report.document().ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[derive(Default)]
struct Report(Vec<Finding>);

impl Report {
    fn note(&mut self, subject: &str, severity: Severity, detail: impl Display) {
        let (subject, detail) = (subject.into(), format!("{detail:#}"));
        self.0.push(Finding { subject, severity: severity.into(), detail });
    }

    fn add(&mut self, subject: &str, result: Result<impl Display>) {
        match result {
            Ok(detail) => self.note(subject, Severity::Unspecified, detail),
            Err(error) => self.note(subject, Severity::Error, error),
        }
    }

    /// Adds a Redis's findings. Every coordinator of that Redis gives the same ones.
    fn merge(&mut self, findings: Vec<Finding>) {
        for finding in findings {
            if !self.0.contains(&finding) {
                self.0.push(finding);
            }
        }
    }

    /// A variable with one `_` after its section is no key, and so is ignored without a word.
    fn misspelt(&mut self, file: Option<&Path>, variables: &Variables) {
        for (name, value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
            let Some(rest) = name.strip_prefix("RITMO_").filter(|rest| !rest.contains("__")) else {
                continue;
            };
            let meant = format!("RITMO_{}", rest.replacen('_', "__", 1));
            let tried = Variables::from([(meant.clone(), value.clone())]);
            if meant != *name && Config::load(file, &tried).is_ok() {
                self.note(
                    "config",
                    Severity::Warning,
                    format!("{name} is ignored; the key is {meant}"),
                );
            }
        }
    }

    fn files_and_listeners(&mut self, config: &Config) {
        let blame = |fault| config.blame(fault);
        if !config.auth.keys.is_empty() {
            let count = config.auth.keys.len();
            self.add("keys", config.auth.read().map(|_| format!("{count} live")).map_err(blame));
        }
        if let (Ok(providers), count @ 1..) = (config.providers(), config.accounts.len()) {
            // Together they load the system's certificates once. Apart they show every fault.
            if check_accounts(&providers, config.accounts.clone()).is_ok() {
                self.add("accounts", Ok(format!("{count}, each with a token that can be read")));
            } else {
                let apart = config.accounts.clone().into_iter();
                for fault in apart.filter_map(|one| check_accounts(&providers, [one].into()).err())
                {
                    self.note("accounts", Severity::Error, blame(fault));
                }
            }
        }
        if !config.worker.sealing_key_files.is_empty() {
            let keys = crate::sealing_key::read(&config.worker.sealing_key_files).map_err(blame);
            self.add("sealing keys", keys.map(|keys| format!("{} read", keys.public_keys().len())));
        }
        for listener in config.listeners() {
            self.add(&format!("{}.listen", listener.service), describe(listener).map_err(blame));
            if let Some(exposure) = listener.exposure() {
                self.note(&format!("{}.tls", listener.service), Severity::Warning, exposure);
            }
        }
    }

    async fn redis(&mut self, config: &Config, data_dir: &DataDir) {
        if config.redis.url.is_some() {
            match store(&config.redis) {
                Ok(store) => self.merge(store.check().await),
                Err(fault) => self.note("redis", Severity::Error, config.blame(fault)),
            }
        } else if config.coordinator.urls.is_none() {
            self.add("redis", private_redis::check(data_dir));
        }
    }

    async fn coordinators(&mut self, config: &Config) {
        // Coordinators that the config does not name may be yet to start from this very config.
        let named = config.coordinator.urls.is_some();
        let absent = if named { Severity::Error } else { Severity::Warning };
        let urls = match config.coordinator_urls() {
            Ok(urls) => urls,
            Err(fault) => return self.note("coordinator", absent, config.blame(fault)),
        };
        for url in urls.chunks(1) {
            let key = config.client_key(&[Role::Admin]);
            let client = match key.and_then(|key| config.client_of(url, key)) {
                Ok(client) => client,
                Err(fault) => {
                    return self.note("coordinator", Severity::Error, config.blame(fault));
                }
            };
            let url = url.concat();
            let asked = client.admin(|mut admin| async move { admin.check(CheckRequest {}).await });
            match timeout(PATIENCE, asked).await {
                Ok(Ok(answer)) => {
                    self.add("coordinator", Ok(format!("{url} answers")));
                    self.merge(answer.into_inner().findings);
                }
                Ok(Err(error)) => match error.code() {
                    Code::Unavailable => self.note("coordinator", absent, error),
                    Code::PermissionDenied => {
                        let detail = format!("{url} answers, but not about its Redis: {error}");
                        self.note("coordinator", Severity::Warning, detail);
                    }
                    _ => self.note("coordinator", Severity::Error, format!("{url}: {error}")),
                },
                Err(_) => {
                    self.note("coordinator", Severity::Error, format!("no answer from {url}"))
                }
            }
        }
    }

    fn document(&self) -> CheckDocument {
        self.0.as_slice().into()
    }

    fn print(&self, json: bool) -> std::io::Result<()> {
        if json {
            return writeln!(stdout(), "{}", json!(self.document()));
        }
        let width = self.0.iter().map(|finding| finding.subject.chars().count()).max().unwrap_or(0);
        self.0.iter().try_for_each(|finding| {
            writeln!(
                stdout(),
                "{:7}  {:width$}  {}",
                severity(finding),
                finding.subject,
                finding.detail
            )
        })
    }
}

fn describe(listener: Listener) -> Result<String, Invalid> {
    let guard = listener.guard()?;
    listener.http_tls()?;
    Ok(format!("{}, guarded by {guard}", listener.address))
}
