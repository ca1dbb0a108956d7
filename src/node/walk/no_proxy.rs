//! The `NO_PROXY` that must come with a new proxy, so that what works without one goes on working.

use std::collections::BTreeSet;

use super::{context::Context, rehearsal::other_pulls};
use crate::model::{Quoted, observation::Path, profile::ProxySettings};

/// CNI plugins inherit containerd's environment, and call the API server at such an address.
const CLUSTER: [&str; 9] = [
    "localhost",
    "127.0.0.1",
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "169.254.0.0/16",
    "fc00::/7",
    ".svc",
    ".cluster.local",
];

/// `source` has the proxy that containerd lacks, and `needy` is the path that needs it.
pub async fn entries(context: &Context, source: &ProxySettings, needy: &Path) -> Vec<Quoted> {
    let own = &context.profile().proxy;
    let paths = other_pulls::survey(context).await.pulls.iter().flat_map(|pull| &pull.reached);
    let direct = paths.filter(|path| path.proxy.is_none() && !path.target.is_loopback());
    let direct: BTreeSet<_> = direct.map(Path::target_with_port).collect();
    // Both proxy variables share the list, so a wider entry would take hosts off the other.
    let added: Vec<_> = if own.http.is_some() || own.https.is_some() {
        direct.iter().map(ToString::to_string).collect()
    } else {
        let names = direct.iter().map(|host| host.name().to_owned());
        CLUSTER.map(String::from).into_iter().chain(names).collect()
    };
    let url = format!("http://{}", needy.target_with_port()).parse().ok();
    let covers_needy = |entry: &str| {
        let settings = ProxySettings::from_env(&[("NO_PROXY", entry)].into_iter().collect());
        url.as_ref().is_some_and(|url| settings.exempts(url))
    };
    let added = added.iter().map(String::as_str).filter(|entry| !covers_needy(entry));
    source.no_proxy_entries().chain(added).map(Quoted::of).collect()
}
