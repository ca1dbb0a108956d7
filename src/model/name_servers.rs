//! The name servers of a node, as a key that tells kinds of node apart.

use std::{collections::BTreeSet, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::profile::ResolverSettings;

/// Where a node's questions go, in no order. It has the servers behind systemd's stub, whose own
/// address is the same on every node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NameServers(BTreeSet<IpAddr>);

impl NameServers {
    pub fn of(resolver: &ResolverSettings) -> Self {
        Self(resolver.servers.iter().chain(&resolver.behind_stub).copied().collect())
    }

    /// Leaves out a cache on the node's own address, which would make each node a kind of its own.
    #[must_use]
    pub fn without_own(mut self, is_own: impl Fn(IpAddr) -> bool) -> Self {
        self.0.retain(|&server| server.is_loopback() || !is_own(server));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(servers: &[&str], behind_stub: &[&str], own: &str) -> NameServers {
        let addresses = |all: &[&str]| all.iter().map(|text| text.parse().unwrap()).collect();
        let mut resolver = ResolverSettings::parse("", "", "", "");
        resolver.servers = addresses(servers);
        resolver.behind_stub = addresses(behind_stub);
        NameServers::of(&resolver).without_own(|server| server.to_string() == own)
    }

    #[test]
    fn other_servers_make_another_kind_but_their_order_and_a_local_cache_do_not() {
        let [one, two, stub] = ["10.0.0.1", "10.0.0.2", "127.0.0.53"];
        assert_ne!(key(&[one], &[], ""), key(&[two], &[], ""));
        assert_ne!(key(&[stub], &[one], ""), key(&[stub], &[two], ""));
        assert_eq!(key(&[one, two], &[], ""), key(&[two, one], &[], ""));
        assert_eq!(key(&[one], &[], one), key(&[two], &[], two));
    }
}
