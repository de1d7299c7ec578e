//! A TCP proxy that fails on request.

use std::{io, net::SocketAddr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::{mpsc, watch},
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep_until},
};

use crate::background;

const CHUNKS_ON_THE_WAY: usize = 1024;

#[derive(Debug, Clone, Copy, Default)]
struct Faults {
    /// How many times the connections were cut.
    cuts: u64,
    swallows_requests: bool,
    swallows_answers: bool,
    delay: Duration,
    /// A delay that is no fault, and so is never healed.
    distance: Duration,
}

/// The network between clients and one server. Dropping it closes every connection.
pub struct Link {
    address: SocketAddr,
    server: watch::Sender<SocketAddr>,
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
        let (server, target) = watch::channel(server);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, *target.borrow(), watched.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, server, faults, task: task.abort_handle() }
    }

    /// Where clients connect in place of the server.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where new connections go.
    pub fn server(&self) -> SocketAddr {
        *self.server.borrow()
    }

    /// Leads new connections to another server, and leaves the open ones as they are.
    pub fn redirect(&self, server: SocketAddr) {
        self.server.send_replace(server);
    }

    /// Puts the server so far away, there and back.
    pub fn set_round_trip(&self, round_trip: Duration) {
        self.faults.send_modify(|faults| faults.distance = round_trip / 2);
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
        self.faults.send_modify(|faults| {
            *faults = Faults { cuts: faults.cuts, distance: faults.distance, ..Faults::default() };
        });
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

/// Chunks are on their way side by side, so a delay does not narrow the link.
async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    faults: &watch::Receiver<Faults>,
    swallows: fn(&Faults) -> bool,
) -> io::Result<()> {
    let (depart, mut arrive) = mpsc::channel(CHUNKS_ON_THE_WAY);
    let read = async move {
        let (mut chunk, mut lost) = (vec![0; 64 * 1024], false);
        loop {
            let length = from.read(&mut chunk).await.unwrap_or(0);
            let now = *faults.borrow();
            lost |= swallows(&now);
            if !lost {
                let due = Instant::now() + now.distance + now.delay;
                let _ = depart.send((due, chunk[..length].to_vec())).await;
            }
            if length == 0 {
                return Ok(());
            }
        }
    };
    let write = async {
        while let Some((due, chunk)) = arrive.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            match &chunk[..] {
                [] => to.shutdown().await?,
                bytes => to.write_all(bytes).await?,
            }
        }
        Ok(())
    };
    tokio::try_join!(read, write).map(drop)
}
