//! Ports for servers that cannot listen on port 0, or must come back on the same one.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    ops::Range,
};

use tokio::net::TcpSocket;

/// Below the range from which the kernel serves port 0 and outgoing connections.
const PORTS: Range<u16> = 20_000..30_000;

/// A loopback TCP port that no other test takes, even while its server is down.
///
/// The UDP port of the same number is the lock: it holds across processes, and dies with its owner.
pub struct Port(UdpSocket);

impl Port {
    pub fn reserve() -> Self {
        let lock = |_| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(PORTS)));
            let lock = UdpSocket::bind(address).ok()?;
            let trial = TcpSocket::new_v4().ok()?;
            trial.set_reuseaddr(true).ok()?;
            trial.bind(address).ok()?;
            Some(Self(lock))
        };
        PORTS.into_iter().find_map(lock).expect("no port is free")
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn number(&self) -> u16 {
        self.address().port()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number().fmt(f)
    }
}
