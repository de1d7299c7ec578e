//! One Redis process that a test owns.

use std::{
    net::TcpListener,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

use tempfile::TempDir;

/// A Redis on a free loopback port, killed on drop. `TEST_REDIS_SERVER` names the program.
pub struct Redis {
    child: Child,
    port: u16,
    _dir: TempDir,
}

impl Redis {
    /// Starts one that fsyncs every write.
    pub fn start() -> Self {
        Self::with(&["--appendonly", "yes", "--appendfsync", "always"])
    }

    /// Starts one that stores nothing unless `options` say so.
    pub fn with(options: &[&str]) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let dir = TempDir::new().unwrap();
        let program = std::env::var("TEST_REDIS_SERVER").unwrap_or("redis-server".into());
        let child = Command::new(program)
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
            .args(options)
            .current_dir(&dir)
            .stdout(Stdio::null())
            .spawn()
            .expect("these tests need redis-server; `make test` installs it");
        let redis = Self { child, port, _dir: dir };
        let up = (0..2000).any(|_| {
            sleep(Duration::from_millis(10));
            redis.query::<String>(&["PING"]).is_ok()
        });
        assert!(up, "Redis did not start");
        redis
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Runs one command on a connection of its own.
    pub fn query<T: redis::FromRedisValue>(&self, words: &[&str]) -> redis::RedisResult<T> {
        redis::Cmd::new().arg(words).query(&mut redis::Client::open(self.url())?.get_connection()?)
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
