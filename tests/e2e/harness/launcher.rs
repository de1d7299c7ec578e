//! Runs the `ritmo` binary with a test's settings, and keeps what it prints.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use ritmo_sandbox::Sandbox;
use ritmo_testkit::{Process, eventually};
use tempfile::{NamedTempFile, TempDir};

/// How many lines of each process's log a failing test prints.
const LOG_TAIL: usize = 40;

/// A working folder and an environment for `ritmo`. Clones share the folder.
#[derive(Clone)]
pub struct Launcher {
    dir: Arc<TempDir>,
    environment: BTreeMap<String, String>,
}

impl Launcher {
    /// All providers point at the sandbox, so that no test can reach a real one.
    pub fn new(sandbox: &Sandbox) -> Self {
        let mut launcher =
            Self { dir: Arc::new(TempDir::new().unwrap()), environment: BTreeMap::new() };
        launcher.env("PATH", std::env::var("PATH").unwrap());
        for provider in ["zapster", "wappfy", "meta", "evolution", "waha"] {
            launcher.set(&format!("providers.{provider}.base_url"), sandbox.url());
        }
        launcher
    }

    /// Sets a config key, such as `outbox.retention`, for the processes that start later.
    pub fn set(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.env(&variable(key), value)
    }

    pub fn unset(&mut self, key: &str) -> &mut Self {
        self.environment.remove(&variable(key));
        self
    }

    /// A copy with one more config key.
    pub fn with(&self, key: &str, value: impl Display) -> Self {
        let mut copy = self.clone();
        copy.set(key, value);
        copy
    }

    pub fn env(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.environment.insert(name.into(), value.to_string());
        self
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Replaces a file in the working folder in one step.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let (draft, path) = (self.dir().join(format!("{name}.draft")), self.dir().join(name));
        fs::write(&draft, content).unwrap();
        fs::rename(draft, &path).unwrap();
        path
    }

    /// `TEST_RITMO` names another build to run.
    pub fn command(&self, args: &[&str]) -> Command {
        let program = std::env::var_os("TEST_RITMO");
        let mut command = Command::new(program.unwrap_or(env!("CARGO_BIN_EXE_ritmo").into()));
        command.args(args).current_dir(self.dir()).env_clear().envs(&self.environment);
        command.env("HOME", self.dir()).stdin(Stdio::null());
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let mut command = self.command(args);
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let process = Process::spawn(&mut command).unwrap();
        Running { process, title: args.join(" "), stdout, stderr }
    }

    /// Runs a command to its end.
    pub async fn run(&self, args: &[&str]) -> Finished {
        self.spawn(args).finish().await
    }
}

fn variable(key: &str) -> String {
    format!("RITMO_{}", key.replace('.', "__").to_uppercase())
}

/// A process that has been started. It is killed on drop.
pub struct Running {
    process: Process,
    title: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        read(&self.stderr)
    }

    /// Waits for it to end by itself.
    pub async fn finish(&self) -> Finished {
        eventually(&format!("`ritmo {}` ends", self.title), async || self.status().is_some()).await;
        Finished { code: self.status().unwrap().code(), stdout: self.stdout(), stderr: self.log() }
    }

    /// Sends SIGTERM, and expects a clean end.
    pub async fn stop(&self) {
        self.terminate();
        self.finish().await.success();
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

impl Deref for Running {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_TAIL)..].join("\n");
            eprintln!("--- ritmo {} (ended: {:?})\n{tail}", self.title, self.status());
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Expects exit code 0, and gives the standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// Expects another exit code and no panic, and gives all that it printed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(!matches!(self.code, None | Some(0 | 101)), "{self:#?}");
        self.stdout + &self.stderr
    }

    /// Expects exit code 0, and reads the standard output as JSON.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.success()).unwrap()
    }
}
