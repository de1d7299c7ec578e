//! The Redis processes behind one `redis.url`: one alone, a Sentinel set or a Cluster.

mod resharding;
mod roles;

use std::{net::SocketAddr, path::Path};

pub use resharding::SlotMove;

use crate::{Certificates, Link, Port, Redis, block_until};

/// What the ACL user of a secured set may do. docs/redis.md gives operators the same rules.
pub const ACL_RULES: &str = "~ritmo:* &ritmo:* +@all -@dangerous +info +config|get";
const ROOT_PASSWORD: &str = "root-password";
const GROUP: &str = "ritmo";
const SHARDS: [[&str; 2]; 3] = [["0", "5460"], ["5461", "10922"], ["10923", "16383"]];
/// How long a node may be silent before its peers fail over.
const DOWN_AFTER_MS: u32 = 2000;
/// The same with TLS. On a busy machine a short wait makes nodes reconnect, and their handshakes
/// then keep it busy for good.
const SECURED_DOWN_AFTER_MS: u32 = 15_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topology {
    Single,
    /// A primary and a replica behind one address, as a cloud sells them.
    OneAddress,
    /// A primary, two replicas and three sentinels.
    Sentinel,
    /// Three shards with no replicas.
    Cluster,
    /// Three shards with one replica each.
    ReplicatedCluster,
}

pub struct RedisSetBuilder {
    topology: Topology,
    certificates: Option<Certificates>,
    linked: bool,
}

/// Running nodes that fsync every write.
pub struct RedisSet {
    pub topology: Topology,
    /// Those that hold data. The first primaries come first.
    pub nodes: Vec<Redis>,
    pub sentinels: Vec<Redis>,
    /// One before each node, if the set is [linked](RedisSetBuilder::linked).
    pub links: Vec<Link>,
    /// The one address, in [`Topology::OneAddress`].
    pub front: Option<Link>,
    /// The ports of the cluster bus, which stay reserved while a node is down.
    buses: Vec<Port>,
    certificates: Option<Certificates>,
}

impl RedisSetBuilder {
    /// TLS only, an ACL user with [`ACL_RULES`], and a password on the sentinels.
    pub fn secured(self) -> Self {
        Self { certificates: Some(Certificates::generate()), ..self }
    }

    /// The same, with a certificate that has this name and no address.
    pub fn secured_as(self, name: &str) -> Self {
        Self { certificates: Some(Certificates::naming(&[name])), ..self }
    }

    /// Clients, replicas and sentinels reach each node through a [`Link`].
    pub fn linked(self) -> Self {
        Self { linked: true, ..self }
    }

    pub fn start(self) -> RedisSet {
        let Self { topology, certificates, linked } = self;
        let mut set = RedisSet { certificates, ..RedisSet::empty(topology) };
        match topology {
            Topology::Single => set.add_node(linked, |_| String::new()),
            Topology::OneAddress => set.form_pair(linked),
            Topology::Sentinel => set.form_sentinel_set(linked),
            Topology::Cluster => set.form_cluster(linked, 3),
            Topology::ReplicatedCluster => set.form_cluster(linked, 6),
        }
        set.await_health();
        set
    }
}

impl RedisSet {
    pub const PASSWORD: &str = "ritmo-password";
    pub const SENTINEL_PASSWORD: &str = "sentinel-password";

    pub fn builder(topology: Topology) -> RedisSetBuilder {
        RedisSetBuilder { topology, certificates: None, linked: false }
    }

    pub fn start(topology: Topology) -> Self {
        Self::builder(topology).start()
    }

    /// The value for `redis.url`, with the user and its password if the set is secured.
    pub fn url(&self) -> String {
        let (scheme, user) = self.scheme_and_user();
        let join = |all: Vec<SocketAddr>| {
            all.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
        };
        let nodes = join((0..self.nodes.len()).map(|node| self.address(node)).collect());
        let sentinels = join(self.sentinels.iter().map(Redis::address).collect());
        match self.topology {
            Topology::Single | Topology::OneAddress => self.plain_url(),
            Topology::Sentinel => format!("{scheme}+sentinel://{user}{sentinels}/{GROUP}"),
            _ => format!("{scheme}+cluster://{user}{nodes}"),
        }
    }

    /// A URL that names one server, and says nothing of the topology.
    pub fn plain_url(&self) -> String {
        let (scheme, user) = self.scheme_and_user();
        format!("{scheme}://{user}{}", self.front.as_ref().map_or(self.address(0), Link::address))
    }

    fn scheme_and_user(&self) -> (&str, String) {
        match self.certificates {
            Some(_) => ("rediss", format!("ritmo:{}@", Self::PASSWORD)),
            None => ("redis", String::new()),
        }
    }

    /// The value for `redis.ca_file`, if the set is secured.
    pub fn ca_file(&self) -> Option<&Path> {
        self.certificates.as_ref().map(|certificates| certificates.ca_file.as_path())
    }

    /// The running nodes that call themselves primary.
    pub fn primaries(&self) -> Vec<&Redis> {
        self.nodes.iter().filter(|node| node.is_primary()).collect()
    }

    fn empty(topology: Topology) -> Self {
        let (nodes, sentinels, links, buses) = Default::default();
        Self { topology, nodes, sentinels, links, buses, front: None, certificates: None }
    }

    /// Where others reach a node.
    fn address(&self, node: usize) -> SocketAddr {
        self.links.get(node).map_or(self.nodes[node].address(), Link::address)
    }

    /// `config` is given the port at which others will reach the node.
    fn add_node(&mut self, linked: bool, config: impl FnOnce(u16) -> String) {
        let port = Port::reserve();
        self.links.extend(linked.then(|| Link::to(port.address())));
        let public = self.links.last().map_or(port.address(), Link::address).port();
        let mut config = config(public) + &self.tls(&port);
        config += "appendonly yes\nappendfsync always\n";
        if linked {
            // By default a replica takes a minute to give up a connection that has gone silent.
            config += "repl-timeout 6\nrepl-ping-replica-period 1\n";
        }
        let password = self.certificates.as_ref().map(|_| ROOT_PASSWORD);
        if let Some(root) = password {
            config += &format!("requirepass {root}\nmasterauth {root}\n");
            config += &format!("user ritmo on >{} {ACL_RULES}\n", Self::PASSWORD);
        }
        self.nodes.push(Redis::configured(port, &config, &[], password));
    }

    fn down_after_ms(&self) -> u32 {
        if self.certificates.is_some() { SECURED_DOWN_AFTER_MS } else { DOWN_AFTER_MS }
    }

    fn tls(&self, port: &Port) -> String {
        let Some(Certificates { ca_file, cert_file, key_file, .. }) = &self.certificates else {
            return String::new();
        };
        format!(
            "port 0\ntls-port {port}\ntls-ca-cert-file {ca_file:?}\ntls-cert-file {cert_file:?}\n\
             tls-key-file {key_file:?}\ntls-auth-clients no\ntls-replication yes\ntls-cluster yes\n"
        )
    }

    fn form_pair(&mut self, linked: bool) {
        (0..2).for_each(|_| self.add_node(linked, |_| String::new()));
        self.front = Some(Link::to(self.address(0)));
        self.reunite();
    }

    fn form_sentinel_set(&mut self, linked: bool) {
        let announce = |public| format!("replica-announce-port {public}\n");
        self.add_node(linked, announce);
        let primary = format!("127.0.0.1 {}", self.address(0).port());
        for _ in 0..2 {
            self.add_node(linked, |public| announce(public) + &format!("replicaof {primary}\n"));
        }
        // A sentinel that finds no replica at first looks again only after ten seconds.
        block_until("the replicas attach", || self.nodes[0].says(&["INFO"], "connected_slaves:2"));
        let down_after = self.down_after_ms();
        for _ in 0..3 {
            let port = Port::reserve();
            let mut config = self.tls(&port);
            config += &format!(
                "sentinel monitor {GROUP} {primary} 2\n\
                 sentinel down-after-milliseconds {GROUP} {down_after}\n\
                 sentinel failover-timeout {GROUP} {}\n",
                2 * down_after
            );
            let password = self.certificates.as_ref().map(|_| Self::SENTINEL_PASSWORD);
            if let Some(own) = password {
                config +=
                    &format!("requirepass {own}\nsentinel auth-pass {GROUP} {ROOT_PASSWORD}\n");
            }
            self.sentinels.push(Redis::configured(port, &config, &["--sentinel"], password));
        }
    }

    fn form_cluster(&mut self, linked: bool, size: usize) {
        let announce = if self.certificates.is_some() { "announce-tls" } else { "announce" };
        let down_after = self.down_after_ms();
        let buses: Vec<_> = (0..size).map(|_| Port::reserve()).collect();
        for bus in &buses {
            self.add_node(linked, |public| {
                format!(
                    "cluster-enabled yes\ncluster-port {bus}\ncluster-announce-bus-port {bus}\n\
                     cluster-announce-ip 127.0.0.1\ncluster-{announce}-port {public}\n\
                     cluster-node-timeout {down_after}\ncluster-require-full-coverage no\n\
                     cluster-replica-validity-factor 0\ncluster-allow-replica-migration no\n"
                )
            });
        }
        for (shard, (node, [first, last])) in self.nodes.iter().zip(SHARDS).enumerate() {
            node.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", first, last]).unwrap();
            node.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(shard + 1).to_string()]).unwrap();
        }
        for (index, bus) in buses.iter().enumerate() {
            let (port, bus) = (self.address(index).port().to_string(), bus.to_string());
            for node in &self.nodes[..index] {
                node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]).unwrap();
            }
        }
        for (replica, primary) in self.nodes[SHARDS.len()..].iter().zip(&self.nodes) {
            let id: String = primary.query(&["CLUSTER", "MYID"]).unwrap();
            block_until("a replica meets its primary", || {
                replica.query::<()>(&["CLUSTER", "REPLICATE", &id]).is_ok()
            });
        }
        self.buses = buses;
    }
}

/// For a test that needs a Redis with options of its own.
impl From<Redis> for RedisSet {
    fn from(redis: Redis) -> Self {
        Self { nodes: vec![redis], ..Self::empty(Topology::Single) }
    }
}
