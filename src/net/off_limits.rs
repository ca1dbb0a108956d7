//! Where a probe does not go on a pod's behalf, since a tenant chose the name and the registry
//! chooses each redirect and token service.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use super::dns::Resolver;
use crate::{
    memo::Memo,
    model::{Host, observation::OffLimits},
};

/// The metadata services of AWS, Google and Alibaba that are not on a link-local address.
const METADATA: [IpAddr; 3] = [
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
];
/// Behind a proxy, name servers often give no answer about the world outside.
const LOOK_UP_LIMIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Guard {
    /// By the name of a host behind a proxy.
    proxied: Memo<String, Result<(), OffLimits>>,
}

impl Guard {
    /// A proxy resolves the name itself, so this goes by what the name means here, if anything.
    pub async fn check_proxied(&self, host: &Host, resolver: &Resolver) -> Result<(), OffLimits> {
        let look_up = async {
            match resolver.look_up(host.name(), LOOK_UP_LIMIT).await {
                Ok(Ok(found)) => check_addresses(&found.addresses),
                _ => Ok(()),
            }
        };
        self.proxied.get(host.name().into(), Box::pin(look_up)).await
    }
}

/// A name that merely resolves to a loopback address is the caller's own tunnel, and may be used.
pub fn check_name(host: &Host) -> Result<(), OffLimits> {
    let name = host.name().trim_end_matches('.').to_lowercase();
    let is_own = |ip: IpAddr| ip.to_canonical().is_loopback() || ip.to_canonical().is_unspecified();
    if name == "localhost" || name.ends_with(".localhost") || host.ip().is_some_and(is_own) {
        return Err(OffLimits::Loopback);
    }
    check_addresses(host.ip().as_slice())
}

pub fn check_addresses(addresses: &[IpAddr]) -> Result<(), OffLimits> {
    let is_link_local = |address: &IpAddr| match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    let mut addresses = addresses.iter().map(IpAddr::to_canonical);
    let found = addresses.find(|address| is_link_local(address) || METADATA.contains(address));
    found.map_or(Ok(()), |address| Err(OffLimits::LinkLocal(address)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_counts() {
        let link_local = |address: &str| Err(OffLimits::LinkLocal(address.parse().unwrap()));
        for (authority, expected) in [
            ("LocalHost.:5000", Err(OffLimits::Loopback)),
            ("registry.localhost", Err(OffLimits::Loopback)),
            ("127.1", Err(OffLimits::Loopback)),
            ("2130706433", Err(OffLimits::Loopback)),
            ("0.0.0.0", Err(OffLimits::Loopback)),
            ("[::]", Err(OffLimits::Loopback)),
            ("[::ffff:127.0.0.1]", Err(OffLimits::Loopback)),
            ("0xa9fe0102", link_local("169.254.1.2")),
            ("[::ffff:169.254.1.2]", link_local("169.254.1.2")),
            ("[fe80::1]", link_local("fe80::1")),
            ("[fd00:ec2::254]", link_local("fd00:ec2::254")),
            ("10.0.0.1", Ok(())),
            ("localhost.example.test", Ok(())),
        ] {
            let url = format!("http://{authority}/").parse().unwrap();
            assert_eq!(check_name(&Host::of(&url)), expected, "{authority}");
        }
    }
}
