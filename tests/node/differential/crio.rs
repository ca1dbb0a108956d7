//! Combinations of registries.conf, short names, certs.d, auth files and the signature policy.

use std::{fmt, fs};

use serde_json::json;

use super::{
    PER_DAEMON, compare_all,
    generate::{Fault, Host, PathPrefix, Proxying, choice, rng},
    served::{self, Served},
    turns::{self, Common, Turn},
};
use crate::support::{
    Image, Node, Proxy, Runtime, Signer,
    crio::{self, mirror, table},
};

choice! {
    /// What the table's prefix covers. `HalfAName` ends inside a path's element.
    Prefix { Host: 10, Namespace: 4, Repository: 2, Wildcard: 2, HalfAName: 1 }
}
choice! {
    /// Where the table is. A later file's table replaces a `Replaced` one, and a table for a
    /// longer prefix hides an `Outranked` one.
    Place { MainFile: 8, DropIn: 6, OverAnEarlierOne: 2, Replaced: 1, Outranked: 1, WrongSuffix: 1 }
}
choice! {
    /// `Relocated` has a host that is only a prefix. The last four are short names.
    Name { Full: 14, Relocated: 4, Alias: 2, Searched: 2, SearchedSecond: 2, Unlisted: 1 }
}
choice!(Blocked { Nothing: 14, Registry: 2, FirstMirror: 1 });
choice!(Serves { Unsaid: 6, All: 1, DigestOnly: 2, TagOnly: 1 });
choice!(Certificates { Containers: 12, Docker: 4, HiddenByAnEmptyDirectory: 1, NamedPem: 1 });
choice! {
    Policy {
        Open: 30, AllowsIt: 3, AllowsOthers: 1, RejectsIt: 1, RejectsAllButIt: 2, RejectsMirrors: 2,
        WantsSignature: 1, Invalid: 1,
    }
}

/// What is in CRI-O's own config and environment.
#[derive(Clone, Copy, Debug)]
struct Daemon {
    proxying: Proxying,
    short_name_mode: &'static str,
    auth_file: &'static str,
    policy: &'static str,
}

const DEFAULT_AUTH_FILE: &str = "/run/containers/0/auth.json";

impl Daemon {
    fn generate(seed: u64, number: u64) -> Self {
        let rng = &mut rng(seed, 0, number);
        Self {
            proxying: Proxying::draw(rng),
            short_name_mode: rng.choice(["enforcing", "disabled"]).unwrap(),
            auth_file: rng.choice([DEFAULT_AUTH_FILE, "/etc/crio/config.json"]).unwrap(),
            policy: rng.choice([crio::POLICY, "/etc/crio/policy.json"]).unwrap(),
        }
    }

    fn set_up(self, node: &mut Node) -> Proxy {
        node.use_runtime(Runtime::Crio);
        crio::set("short_name_mode", self.short_name_mode);
        if self.auth_file != DEFAULT_AUTH_FILE {
            crio::set("global_auth_file", self.auth_file);
        }
        if self.policy != crio::POLICY {
            crio::set("signature_policy", self.policy);
        }
        Signer::use_attachments();
        let (proxy, env) = served::proxy(node, self.proxying);
        node.daemon.env = env;
        proxy
    }
}

#[derive(Debug)]
struct Files {
    prefix: Prefix,
    place: Place,
    name: Name,
    blocked: Blocked,
    /// `mirror-by-digest-only`, in place of each mirror's own setting.
    digests_only: bool,
    certificates: Certificates,
    policy: Policy,
}

struct Combination {
    daemon: Daemon,
    proxy: Proxy,
    common: Common,
    files: Files,
    mirrors: Vec<(Serves, Host)>,
    upstream: Host,
}

impl Combination {
    fn generate(seed: u64, number: u64, daemon: Daemon, proxy: Proxy) -> Self {
        let rng = &mut rng(seed, 1, number);
        let files = Files {
            prefix: Prefix::draw(rng),
            place: Place::draw(rng),
            name: Name::draw(rng),
            blocked: Blocked::draw(rng),
            digests_only: rng.u8(..10) == 0,
            certificates: Certificates::draw(rng),
            policy: Policy::draw(rng),
        };
        let mirrors = (0..rng.u8(..3)).map(|_| (Serves::draw(rng), Host::draw(rng))).collect();
        let upstream = Host { prefix: PathPrefix::None, ..Host::draw(rng) };
        Self { daemon, proxy, common: Common::draw(rng, number), files, mirrors, upstream }
    }

    fn serve<'a>(&self, node: &Node, label: &str, host: &'a Host, image: &Image) -> Served<'a> {
        let label = format!("{label}-{}", self.common.number);
        let served = Served::start(node, &self.proxy, &label, host, image);
        if let Some(registry) = &served.registry {
            // Without it, each source waits for half a minute.
            registry
                .alter(|_, it| if it.status == 429 { it.header("Retry-After", "0") } else { it });
        }
        let [own, dockers] =
            ["containers", "docker"].map(|it| format!("/etc/{it}/certs.d/{}", served.authority));
        match self.files.certificates {
            Certificates::Containers => served.write_certificates(&own, "ca.crt"),
            Certificates::Docker => served.write_certificates(&dockers, "ca.crt"),
            Certificates::NamedPem => served.write_certificates(&own, "ca.pem"),
            Certificates::HiddenByAnEmptyDirectory => {
                served.write_certificates(&dockers, "ca.crt");
                fs::create_dir_all(own).unwrap();
            }
        }
        served
    }

    /// The table for the images of `domain`, with its mirrors.
    fn table(&self, domain: &str, upstream: &Served, mirrors: &[Served]) -> String {
        let Files { prefix, blocked, digests_only, .. } = self.files;
        let path = match prefix {
            Prefix::Host | Prefix::Wildcard => "",
            Prefix::Namespace => "/team",
            Prefix::Repository => "/team/app",
            Prefix::HalfAName => "/te",
        };
        let (prefix, location) = match prefix {
            Prefix::Wildcard if domain == upstream.authority => ("*.test".into(), String::new()),
            Prefix::Wildcard => ("*.test".into(), upstream.authority.clone()),
            _ => (format!("{domain}{path}"), format!("{}{path}", upstream.authority)),
        };
        let settings = format!(
            "prefix = {prefix:?}\ninsecure = {}\nblocked = {}\nmirror-by-digest-only = {digests_only}",
            upstream.is_insecure(),
            blocked == Blocked::Registry,
        );
        let mut text = table(&location, &settings);
        for (served, (serves, host)) in mirrors.iter().zip(&self.mirrors) {
            let cache = if host.prefix == PathPrefix::Overridden { "/cache" } else { "" };
            let serves = match serves {
                _ if digests_only => "",
                Serves::Unsaid => "",
                Serves::All => "pull-from-mirror = 'all'",
                Serves::DigestOnly => "pull-from-mirror = 'digest-only'",
                Serves::TagOnly => "pull-from-mirror = 'tag-only'",
            };
            let settings = format!("insecure = {}\n{serves}", served.is_insecure());
            text += &mirror(&format!("{}{cache}{path}", served.authority), &settings);
        }
        if let Some(first) = mirrors.first().filter(|_| blocked == Blocked::FirstMirror) {
            let settings = format!("blocked = true\ninsecure = {}", first.is_insecure());
            text += &table(&first.authority, &settings);
        }
        text
    }

    fn write_registries(&self, domain: &str, text: &str) {
        let search = match self.files.name {
            Name::Searched => vec![domain],
            Name::SearchedSecond => vec!["absent.example.test", domain],
            Name::Unlisted => Vec::new(),
            Name::Full | Name::Relocated | Name::Alias => vec!["docker.io", "quay.io"],
        };
        let prefix = text.lines().find(|line| line.starts_with("prefix")).unwrap();
        let rival = |prefix: &str| table("rival.example.test", prefix);
        let (main, drop_in) = match self.files.place {
            Place::MainFile => (text.into(), String::new()),
            Place::DropIn | Place::WrongSuffix => (String::new(), text.into()),
            Place::OverAnEarlierOne => (rival(prefix), text.into()),
            Place::Replaced => (text.into(), rival(prefix)),
            Place::Outranked => (text.into(), rival(&format!("prefix = '{domain}/team/app:1.0'"))),
        };
        crio::registries(&search, &main);
        let suffix = if self.files.place == Place::WrongSuffix { "toml" } else { "conf" };
        crio::drop_in(&format!("50-site.{suffix}"), &drop_in);
        if self.files.name == Name::Alias {
            crio::drop_in("00-names.conf", &format!("[aliases]\n'team/app' = '{domain}/team/app'"));
        }
    }

    fn write_policy(&self, domain: &str, mirrors: &[Served]) {
        let (accept, reject) = ("insecureAcceptAnything", "reject");
        let [yes, no] = [accept, reject].map(|kind| json!({"type": kind}));
        let repository = format!("{domain}/team/app");
        let (default, scopes) = match self.files.policy {
            Policy::Open => return,
            Policy::AllowsIt => (reject, vec![(domain, yes)]),
            Policy::AllowsOthers => (reject, vec![("quay.io", yes)]),
            Policy::RejectsIt => (accept, vec![(&*repository, no)]),
            Policy::RejectsAllButIt => (accept, vec![("*.test", no), (&*repository, yes)]),
            Policy::RejectsMirrors => {
                (accept, mirrors.iter().map(|it| (&*it.authority, no.clone())).collect())
            }
            Policy::WantsSignature => (accept, vec![(domain, Signer::generate().requirement())]),
            Policy::Invalid => ("accept", Vec::new()),
        };
        crio::policy(self.daemon.policy, default, &scopes);
    }
}

impl Turn for Combination {
    fn common(&self) -> &Common {
        &self.common
    }

    /// A host that answers for any name could start a real pull.
    fn hides_a_reload(&self) -> bool {
        let mut hosts = self.mirrors.iter().map(|(_, host)| host).chain([&self.upstream]);
        hosts.any(|host| host.fault == Fault::WebPage)
    }

    fn clear(&self, node: &mut Node) {
        crio::registries(&["docker.io"], "");
        crio::remove_drop_ins();
        crio::policy(self.daemon.policy, "insecureAcceptAnything", &[]);
        node.auth_file(self.daemon.auth_file, &[]);
    }

    fn set_up(&self, node: &mut Node, image: &Image) -> String {
        let upstream = self.serve(node, "upstream", &self.upstream, image);
        let mirrors = self.mirrors.iter().enumerate();
        let mirrors: Vec<_> = mirrors
            .map(|(index, (_, host))| self.serve(node, &format!("mirror{index}"), host, image))
            .collect();
        let name = self.files.name;
        let domain =
            if name == Name::Relocated { "moved.example.test" } else { &upstream.authority };
        self.write_registries(domain, &self.table(domain, &upstream, &mirrors));
        self.write_policy(domain, &mirrors);

        // To kubelet, a short name is Docker Hub's.
        let is_short = !matches!(name, Name::Full | Name::Relocated);
        let hosts: Vec<_> = mirrors.iter().chain([&upstream]).map(|it| &*it.authority).collect();
        let key = if is_short { "docker.io" } else { domain };
        self.common.log_in(node, key, self.daemon.auth_file, &hosts);
        let path = self.common.path(image);
        if is_short { path } else { format!("{domain}/{path}") }
    }
}

impl fmt::Debug for Combination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}\n{:?}\n{:?}", self.daemon, self.common, self.files)?;
        for (serves, mirror) in &self.mirrors {
            writeln!(f, "mirror {serves:?} {mirror:?}")?;
        }
        write!(f, "upstream {:?}", self.upstream)
    }
}

#[test]
#[ignore = "needs podman or CRI-O"]
fn the_verdict_is_the_real_pulls() {
    compare_all("CRI-O", |node, seed, numbers| {
        let daemon = Daemon::generate(seed, numbers[0] / PER_DAEMON);
        let proxy = daemon.set_up(node);
        let generate = |&number| Combination::generate(seed, number, daemon, proxy.clone());
        turns::compare(node, seed, numbers.iter().map(generate))
    });
}
