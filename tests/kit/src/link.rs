//! A TCP proxy that fails on request.

use std::{io, net::SocketAddr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::{AbortHandle, JoinSet},
};

use crate::background;

#[derive(Debug, Clone, Copy, Default)]
struct Faults {
    /// How many times the connections were cut.
    cuts: u64,
    swallows_requests: bool,
    swallows_answers: bool,
    delay: Duration,
}

/// The network between clients and one server. Dropping it closes every connection.
pub struct Link {
    address: SocketAddr,
    faults: watch::Sender<Faults>,
    task: AbortHandle,
}

impl Link {
    pub fn to(server: SocketAddr) -> Self {
        let _runtime = background().enter();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let listener = TcpListener::from_std(listener).unwrap();
        let address = listener.local_addr().unwrap();
        let (faults, watched) = watch::channel(Faults::default());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, server, watched.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, faults, task: task.abort_handle() }
    }

    /// Where clients connect in place of the server.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Closes the open connections. New ones work.
    pub fn cut(&self) {
        self.faults.send_modify(|faults| faults.cuts += 1);
    }

    /// Drops everything both ways, and tells neither end. A connection that has lost bytes stays
    /// open and silent for ever, as when a NAT forgets it.
    pub fn black_hole(&self) {
        self.faults.send_modify(|faults| faults.swallows_requests = true);
        self.swallow_answers();
    }

    /// A black hole on the way back only: the server acts, and the client never hears of it.
    pub fn swallow_answers(&self) {
        self.faults.send_modify(|faults| faults.swallows_answers = true);
    }

    /// Holds each chunk back for so long, both ways.
    pub fn delay(&self, delay: Duration) {
        self.faults.send_modify(|faults| faults.delay = delay);
    }

    /// Ends the black hole and the delay.
    pub fn heal(&self) {
        self.faults
            .send_modify(|faults| *faults = Faults { cuts: faults.cuts, ..Faults::default() });
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn carry(
    mut client: TcpStream,
    server: SocketAddr,
    faults: watch::Receiver<Faults>,
) -> io::Result<()> {
    let (mut cutter, cuts) = (faults.clone(), faults.borrow().cuts);
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let both_ways = async {
        tokio::try_join!(
            pump(from_client, to_server, &faults, |faults| faults.swallows_requests),
            pump(from_server, to_client, &faults, |faults| faults.swallows_answers),
        )
    };
    tokio::select! {
        biased;
        _ = cutter.wait_for(|faults| faults.cuts != cuts) => Ok(()),
        result = both_ways => result.map(drop),
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    faults: &watch::Receiver<Faults>,
    swallows: fn(&Faults) -> bool,
) -> io::Result<()> {
    let mut chunk = vec![0; 64 * 1024];
    let mut lost = false;
    loop {
        let length = from.read(&mut chunk).await.unwrap_or(0);
        let now = *faults.borrow();
        lost |= swallows(&now);
        if !lost && !now.delay.is_zero() {
            tokio::time::sleep(now.delay).await;
        }
        match (length, lost) {
            (0, true) => return Ok(()),
            (0, false) => return to.shutdown().await,
            (_, true) => {}
            (_, false) => to.write_all(&chunk[..length]).await?,
        }
    }
}
