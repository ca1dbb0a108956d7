//! Lists of insecure registries, as Docker defined them and CRI-O took over.

use ipnet::IpNet;

use super::Client;
use crate::model::Host;

/// An entry is a name with the port as the image spells it, or a range. A range is compared with
/// the addresses that the name resolves to.
pub async fn is_listed(entries: &[String], registry: &Host, client: &Client) -> bool {
    if entries.contains(&registry.to_string()) {
        return true;
    }
    let ranges: Vec<IpNet> = entries.iter().filter_map(|entry| entry.parse().ok()).collect();
    if ranges.is_empty() {
        return false;
    }
    let addresses = client.addresses(registry.name(), client.limits().handshake).await;
    addresses.iter().any(|address| ranges.iter().any(|range| range.contains(address)))
}
