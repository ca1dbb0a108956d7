//! `resolv.conf`, `hosts` and `nsswitch.conf`, as Go's resolver reads them.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::PathBuf,
    time::Duration,
};

pub const RESOLV_CONF: &str = "/etc/resolv.conf";
pub const HOSTS: &str = "/etc/hosts";
const MAX_SERVERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameSource {
    Files,
    Dns,
    /// The C library's resolver, where files do not say whom it asks.
    System,
}

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a setting of its own")]
pub struct ResolverSettings {
    pub servers: Vec<IpAddr>,
    /// Servers past the third, which no resolver asks.
    pub unused_servers: Vec<IpAddr>,
    /// No server is named, so the loopback addresses are asked.
    pub defaulted: bool,
    pub search: Vec<String>,
    pub ndots: usize,
    pub timeout: Duration,
    pub attempts: usize,
    pub tcp_only: bool,
    pub no_aaaa: bool,
    /// Questions carry an EDNS record, which some old servers refuse.
    pub edns: bool,
    pub order: Vec<NameSource>,
    /// Sources that only the C library can consult.
    pub other_sources: Vec<String>,
    /// Where `resolv.conf` leads, if it is a link, and the servers behind systemd's stub.
    pub link: Option<PathBuf>,
    pub behind_stub: Vec<IpAddr>,
    hosts: HashMap<String, Vec<IpAddr>>,
}

impl ResolverSettings {
    pub fn parse(resolv_conf: &str, hosts: &str, nsswitch: &str, hostname: &str) -> Self {
        let (order, other_sources) = parse_nsswitch(nsswitch);
        let mut settings = Self {
            servers: Vec::new(),
            unused_servers: Vec::new(),
            defaulted: false,
            search: Vec::new(),
            ndots: 1,
            timeout: Duration::from_secs(5),
            attempts: 2,
            tcp_only: false,
            no_aaaa: false,
            edns: true,
            order,
            other_sources,
            link: None,
            behind_stub: Vec::new(),
            hosts: parse_hosts(hosts),
        };
        let mut search = None;
        for line in resolv_conf.lines() {
            let mut words = line.split_whitespace();
            match words.next() {
                Some("nameserver") => settings.servers.extend(words.next().and_then(address)),
                Some("domain") => search = Some(words.take(1).collect::<Vec<_>>()),
                Some("search") => search = Some(words.collect()),
                Some("options") => words.for_each(|option| settings.set(option)),
                _ => {}
            }
        }
        let search = search.unwrap_or_else(|| {
            hostname.split_once('.').map(|(_, domain)| domain).into_iter().collect()
        });
        settings.search =
            search.iter().map(|domain| domain.trim_end_matches('.').to_owned()).collect();
        settings.search.retain(|domain| !domain.is_empty());
        settings.unused_servers =
            settings.servers.split_off(settings.servers.len().min(MAX_SERVERS));
        if settings.servers.is_empty() {
            settings.servers = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
            settings.defaulted = true;
        }
        settings
    }

    fn set(&mut self, option: &str) {
        let (name, value) = option.split_once(':').unwrap_or((option, ""));
        let number = value.parse::<u16>().unwrap_or(0);
        match name {
            "ndots" => self.ndots = number.min(15).into(),
            "timeout" => self.timeout = Duration::from_secs(number.max(1).into()),
            "attempts" => self.attempts = number.max(1).into(),
            "use-vc" | "usevc" | "tcp" => self.tcp_only = true,
            "no-aaaa" => self.no_aaaa = true,
            _ => {}
        }
    }

    pub fn in_hosts_file(&self, name: &str) -> Option<&[IpAddr]> {
        self.hosts.get(&name.trim_end_matches('.').to_lowercase()).map(Vec::as_slice)
    }

    /// The source that takes a name such as `harbor.local` for multicast DNS, if there is one.
    pub fn multicast_source_for(&self, name: &str) -> Option<&str> {
        let is_multicast = name.split_once('.').is_some_and(|(_, rest)| rest == "local");
        let source = self.other_sources.iter().find(|source| source.starts_with("mdns"));
        source.filter(|_| is_multicast && self.in_hosts_file(name).is_none()).map(String::as_str)
    }

    /// The names to ask for, in order.
    pub fn candidates(&self, name: &str) -> Vec<String> {
        if let Some(rooted) = name.strip_suffix('.') {
            return vec![rooted.to_owned()];
        }
        let mut names: Vec<_> =
            self.search.iter().map(|domain| format!("{name}.{domain}")).collect();
        let at = if name.matches('.').count() >= self.ndots { 0 } else { names.len() };
        names.insert(at, name.to_owned());
        names
    }
}

fn address(word: &str) -> Option<IpAddr> {
    word.split('%').next()?.parse().ok()
}

fn uncommented(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| line.split('#').next())
}

fn parse_hosts(text: &str) -> HashMap<String, Vec<IpAddr>> {
    let mut hosts = HashMap::<_, Vec<_>>::new();
    for line in uncommented(text) {
        let mut words = line.split_whitespace();
        if let Some(ip) = words.next().and_then(address) {
            words.for_each(|name| {
                hosts.entry(name.trim_end_matches('.').to_lowercase()).or_default().push(ip);
            });
        }
    }
    hosts
}

fn parse_nsswitch(text: &str) -> (Vec<NameSource>, Vec<String>) {
    let line = uncommented(text)
        .find_map(|line| line.trim_start().strip_prefix("hosts:"))
        .unwrap_or_default();
    let (mut order, mut others) = (Vec::new(), Vec::new());
    for word in line.split_whitespace().filter(|word| !word.contains(['[', ']', '='])) {
        match word {
            "files" => order.push(NameSource::Files),
            // systemd-resolved answers the same on its stub address.
            "dns" | "resolve" if !order.contains(&NameSource::Dns) => order.push(NameSource::Dns),
            "dns" | "resolve" => {}
            other => others.push(other.to_owned()),
        }
    }
    (if order.is_empty() { vec![NameSource::Files, NameSource::Dns] } else { order }, others)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ndots_decides_whether_the_bare_name_goes_first() {
        let settings =
            ResolverSettings::parse("search a.test b.test.\noptions ndots:2\n", "", "", "");
        assert_eq!(settings.candidates("quay.io"), ["quay.io.a.test", "quay.io.b.test", "quay.io"]);
        assert_eq!(settings.candidates("x.quay.io")[0], "x.quay.io");
    }

    #[test]
    fn only_three_servers_count() {
        let text = "nameserver 10.0.0.1\n#nameserver 10.0.0.9\nnameserver junk\n\
            nameserver 10.0.0.2\r\nnameserver fe80::1%eth0\nnameserver 10.0.0.4";
        let settings = ResolverSettings::parse(text, "", "", "");
        assert_eq!(crate::model::text::list(&settings.servers), "10.0.0.1, 10.0.0.2, fe80::1");
        assert_eq!(crate::model::text::list(&settings.unused_servers), "10.0.0.4");
    }

    #[test]
    fn an_empty_file_means_loopback_and_the_hosts_own_domain() {
        let settings = ResolverSettings::parse(
            "",
            "10.0.0.5 Quay.io # old",
            "hosts: dns [NOTFOUND=return] sss files",
            "n1.corp",
        );
        assert!(settings.defaulted);
        assert_eq!(settings.search, ["corp"]);
        assert_eq!(settings.order, [NameSource::Dns, NameSource::Files]);
        assert_eq!(settings.other_sources, ["sss"]);
        assert_eq!(settings.in_hosts_file("quay.io").unwrap().len(), 1);
    }
}
