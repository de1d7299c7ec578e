//! A child process that cannot outlive its test.

use std::{
    io,
    process::{Child, Command, ExitStatus, Stdio},
    sync::Mutex,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::block_until;

/// Waits for the test's end of a pipe to close, which it does even when the test is killed.
const WATCHDOG: &str = r#"trap '' HUP INT TERM; read -r _; kill -9 "$0""#;

/// A running program, killed on drop.
pub struct Process {
    child: Mutex<Child>,
    watchdog: Mutex<Child>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let child = command.spawn()?;
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, &child.id().to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { child: child.into(), watchdog: watchdog.into() })
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// How it ended, or `None` while it runs.
    pub fn status(&self) -> Option<ExitStatus> {
        let status = self.child.lock().unwrap().try_wait().unwrap();
        if status.is_some() {
            // The id is free for another process now, so nothing may signal it any more.
            let mut watchdog = self.watchdog.lock().unwrap();
            let _ = watchdog.kill();
            let _ = watchdog.wait();
        }
        status
    }

    /// Waits for it to end by itself.
    pub fn wait(&self) -> ExitStatus {
        block_until("the process ends", || self.status().is_some());
        self.status().unwrap()
    }

    /// SIGKILL, and waits for the end.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        let _ = self.child.lock().unwrap().wait();
        self.status();
    }

    /// SIGTERM, without waiting.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// SIGINT, as from Ctrl-C, without waiting.
    pub fn interrupt(&self) {
        self.signal(Signal::INT);
    }

    /// SIGSTOP: its sockets stay open, and nothing answers on them.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        let mut child = self.child.lock().unwrap();
        if child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
