//! One Redis process that a test owns.

use std::{
    env, fs,
    net::SocketAddr,
    process::{Command, Stdio},
    sync::Mutex,
};

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::{PATIENCE, Port, Process, block_until};

/// A Redis on a free loopback port, killed on drop. `TEST_REDIS_SERVER` names the program.
pub struct Redis {
    process: Mutex<Process>,
    options: Vec<String>,
    /// The password of the user `default`, if it has one.
    password: Option<&'static str>,
    port: Port,
    dir: TempDir,
}

impl Redis {
    /// Starts one that fsyncs every write.
    pub fn start() -> Self {
        Self::with(&["--appendonly", "yes", "--appendfsync", "always"])
    }

    /// Starts one that stores nothing unless `options` say so.
    pub fn with(options: &[&str]) -> Self {
        Self::configured(Port::reserve(), "", options, None)
    }

    /// Starts a replica of this one, with `options`, and waits until it has its copy.
    pub fn add_replica(&self, options: &[&str]) -> Self {
        let replica = Self::with(options);
        replica.follow(self.address());
        let listed = format!("port={},state=online", replica.port);
        block_until("the replica has its copy", || self.says(&["INFO"], &listed));
        replica
    }

    /// Makes it a replica of the server at `primary`.
    pub fn follow(&self, primary: SocketAddr) {
        self.query::<()>(&["REPLICAOF", "127.0.0.1", &primary.port().to_string()]).unwrap();
    }

    pub fn promote(&self) {
        self.query::<()>(&["REPLICAOF", "NO", "ONE"]).unwrap();
    }

    pub fn is_primary(&self) -> bool {
        self.says(&["INFO"], "role:master")
    }

    /// How often it has run a command, such as `wait`.
    pub fn calls_of(&self, command: &str) -> u64 {
        let stats: String = self.query(&["INFO", "commandstats"]).unwrap();
        let rest = stats.split(&format!("cmdstat_{command}:calls=")).nth(1);
        rest.and_then(|rest| rest.split(',').next()?.parse().ok()).unwrap_or(0)
    }

    /// Stops its fsyncs. The result cuts the power: it kills Redis, and drops all that was appended since.
    pub fn stop_syncing(&self) -> impl FnOnce() {
        self.query::<()>(&["CONFIG", "SET", "appendfsync", "no"]).unwrap();
        let files = fs::read_dir(self.dir.path().join("appendonlydir")).unwrap();
        let open = |path| fs::File::options().write(true).open(path).unwrap();
        let files = files.map(|file| open(file.unwrap().path()));
        let synced: Vec<_> = files.map(|file| (file.metadata().unwrap().len(), file)).collect();
        move || {
            self.kill();
            synced.iter().for_each(|(length, file)| file.set_len(*length).unwrap());
        }
    }

    /// `config` goes into a file, where Sentinel's changes to it survive a restart.
    pub(crate) fn configured(
        port: Port,
        config: &str,
        options: &[&str],
        password: Option<&'static str>,
    ) -> Self {
        let dir = TempDir::new().unwrap();
        let basics = format!(
            "bind 127.0.0.1\nport {port}\nunixsocket redis.sock\nsave \"\"\n\
             repl-diskless-sync-delay 0\n"
        );
        fs::write(dir.path().join("redis.conf"), basics + config).unwrap();
        let options: Vec<_> = options.iter().map(ToString::to_string).collect();
        let redis = Self { process: spawn(&dir, &options).into(), options, password, port, dir };
        redis.await_start();
        redis
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// Runs one command on a connection of its own, which TLS and ACL rules do not hinder.
    pub fn query<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let password = self.password.map(|word| format!("?pass={word}")).unwrap_or_default();
        let url = format!("unix://{}/redis.sock{password}", self.dir.path().display());
        let mut connection = redis::Client::open(url)?.get_connection()?;
        connection.set_read_timeout(Some(PATIENCE))?;
        redis::Cmd::new().arg(words).query(&mut connection)
    }

    /// Whether the text that a command such as `INFO` answers holds `part`.
    pub fn says(&self, words: &[&str], part: &str) -> bool {
        self.query::<String>(words).is_ok_and(|text| text.contains(part))
    }

    /// Everything that it has ever written to its append-only files.
    pub fn appended(&self) -> Vec<u8> {
        let files = fs::read_dir(self.dir.path().join("appendonlydir")).unwrap();
        files.flat_map(|file| fs::read(file.unwrap().path()).unwrap()).collect()
    }

    /// SIGKILL. Its port and its files are kept for [`Self::restart`].
    pub fn kill(&self) {
        self.process.lock().unwrap().kill();
    }

    /// Kills it if it runs, and starts it again on the same port and files.
    pub fn restart(&self) {
        self.kill();
        *self.process.lock().unwrap() = spawn(&self.dir, &self.options);
        self.await_start();
    }

    /// Starts it again on this snapshot. It must have no append-only file.
    pub fn load(&self, snapshot: &[u8]) {
        fs::write(self.dir.path().join("dump.rdb"), snapshot).unwrap();
        self.restart();
    }

    /// Stops it without closing its sockets. [`Self::query`] blocks until it thaws.
    pub fn freeze(&self) {
        self.process.lock().unwrap().freeze();
    }

    pub fn thaw(&self) {
        self.process.lock().unwrap().thaw();
    }

    pub(crate) fn print_log(&self) {
        let (log, address) = (self.log(), self.address());
        let lines: Vec<_> = log.lines().collect();
        eprintln!("--- Redis at {address}\n{}", lines[lines.len().saturating_sub(12)..].join("\n"));
        eprintln!("{}", self.query::<String>(&["CLUSTER", "NODES"]).unwrap_or_default());
    }

    fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("redis.log")).unwrap()
    }

    fn await_start(&self) {
        block_until("Redis starts", || {
            let ended = self.process.lock().unwrap().status();
            assert!(ended.is_none(), "Redis did not start:\n{}", self.log());
            self.query::<String>(&["PING"]).is_ok()
        });
    }
}

fn spawn(dir: &TempDir, options: &[String]) -> Process {
    let log = fs::File::create(dir.path().join("redis.log")).unwrap();
    let mut command = Command::new(env::var("TEST_REDIS_SERVER").unwrap_or("redis-server".into()));
    command.arg("redis.conf").args(options).current_dir(dir);
    command.stdin(Stdio::null()).stderr(log.try_clone().unwrap()).stdout(log);
    Process::spawn(&mut command).expect("these tests need redis-server; `make test` installs it")
}
