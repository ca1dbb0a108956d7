//! Giving one host a CA, a client certificate or plain HTTP, in the way that this node sets hosts.

use std::path::{Path, PathBuf};

use super::{config, hosts_dir};
use crate::{
    diagnose::{
        containerd::place::{config_source, hosts_source},
        remedy::{
            change::{Ca, HostSetting},
            edit, plain_url,
            plan::{Condition, Edit, Input, Line, Place, Plan, Step},
            quote, trust,
        },
    },
    model::{
        containerd::{ContainerdNode, HostsFiles, HostsToml, RegistriesYaml},
        profile::{Address, Endpoint, NodeProfile, Outline, Route, Scheme},
    },
};

/// The endpoint to change, and where it stands.
struct Target<'a> {
    route: &'a Route,
    files: &'a HostsFiles,
    endpoint: &'a Endpoint,
    node: &'a ContainerdNode<'a>,
}

pub fn plan(
    route: &Route,
    files: &HostsFiles,
    endpoint: &Endpoint,
    setting: &HostSetting<'_>,
    node: &ContainerdNode<'_>,
) -> Plan {
    let target = Target { route, files, endpoint, node };
    match (hosts_source(node), setting) {
        (_, HostSetting::Ca(ca)) => target.ca(ca),
        (Some(file), _) => target.in_registries_yaml(&file, setting),
        (None, HostSetting::PlainHttp) => target.plain_http(),
        (None, HostSetting::ClientCertificate) => target.client_certificate(),
    }
}

/// For a client such as `ctr`, which needs no daemon's settings.
pub fn plan_for_client(
    route: &Route,
    files: &HostsFiles,
    endpoint: &Endpoint,
    setting: &HostSetting<'_>,
    node: &NodeProfile,
) -> Plan {
    let directory = directory(route, files, files.is_read);
    let guard = ContainerdNode::of(node).map(|node| hosts_dir::guard(directory, &node));
    let unread = (!files.is_read).then(|| {
        "Give that file's grandparent directory to the client, as in pullprobe IMAGE --view caller \
         --hosts-dir DIR."
            .to_owned()
    });
    let entry = Plan::of([entry_by_hand(directory, endpoint, setting)]);
    guard.unwrap_or_default().then(entry).note(hides_default(route)).note(unread)
}

/// The registry's own, which need not exist.
fn directory<'a>(route: &'a Route, files: &'a HostsFiles, reads_dirs: bool) -> &'a Path {
    let in_force = route.source.as_deref().filter(|_| reads_dirs);
    let in_force =
        in_force.map(|path| if path.ends_with("hosts.toml") { parent(path) } else { path });
    in_force.filter(|path| !path.ends_with("_default")).unwrap_or(parent(&files.hosts_file))
}

fn entry_by_hand(directory: &Path, endpoint: &Endpoint, setting: &HostSetting<'_>) -> Step {
    let header = host_header(&endpoint.to_string());
    let lines = match setting {
        HostSetting::PlainHttp => vec![host_header(&plain_url(endpoint))],
        HostSetting::Ca(ca) => {
            let file = ca.file.unwrap_or("/path/to/ca.crt".as_ref());
            vec![header, format!("  ca = {}", quote::string(file.display()))]
        }
        HostSetting::ClientCertificate => {
            let pair = quote::list(["/path/to/client.crt", "/path/to/client.key"]);
            vec![header, format!("  client = [{pair}]")]
        }
    };
    let file = directory.join("hosts.toml");
    Step::by_hand(format!("In {}, give the host this entry, and no other:", file.display()), lines)
}

fn hides_default(route: &Route) -> Option<String> {
    let note =
        "That file takes the place of the one in _default, so start from a copy of that one.";
    route.uses_default().then(|| note.to_owned())
}

impl Target<'_> {
    fn directory(&self) -> &Path {
        directory(self.route, self.files, self.reads_dirs())
    }

    fn reads_dirs(&self) -> bool {
        self.node.containerd.reads_hosts_dirs()
    }

    fn make_directory(&self) -> Option<Step> {
        (self.route.source.is_none() || self.route.uses_default())
            .then(|| Step::MakeHostsDir(self.directory().into()))
    }

    fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.route.endpoints.iter().flatten().map(|endpoint| &**endpoint)
    }

    fn is_same(&self, other: &Endpoint) -> bool {
        (&other.address, other.resolves) == (&self.endpoint.address, self.endpoint.resolves)
    }

    /// The table that has the endpoint's settings. The last endpoint takes those at the top.
    fn table<'o>(&self, outline: &'o Outline) -> Option<Vec<&'o str>> {
        if self.endpoints().position(|it| self.is_same(it))? + 1 == self.endpoints().count() {
            return Some(Vec::new());
        }
        let own = &self.endpoint.address;
        let is_own = |name: &str| {
            let url = if name.contains("://") { name.into() } else { format!("https://{name}") };
            Address::parse(&url).is_ok_and(|Address { scheme, host, path }| {
                let path = path.trim_end_matches('/');
                host == own.host
                    && (scheme == Scheme::Http) == self.endpoint.falls_back_to_http
                    && (path == own.path || format!("{path}/v2") == own.path)
            })
        };
        outline.headers.iter().find_map(|header| match &header.table[..] {
            [host, name] if host == "host" && is_own(name) => Some(vec!["host", &**name]),
            _ => None,
        })
    }

    fn set(&self, key: &str, value: &str) -> Option<Step> {
        let HostsToml::InForce(outline) = &self.files.hosts_toml else { return None };
        edit::set(outline, &self.table(outline)?, key, value).map(Step::Edit)
    }

    /// With no restart where the registry's own directory can take it. Otherwise it goes to the
    /// system's roots, which no tool generates and no other setting conflicts with.
    fn ca(&self, ca: &Ca<'_>) -> Plan {
        let file = self.directory().join(format!("pullprobe-{}.crt", quote::tag(&ca.name)));
        let copy = || self.make_directory().into_iter().chain([trust::copy(ca, &file)]);
        if self.route.takes_own_ca(self.node) {
            if matches!(self.files.hosts_toml, HostsToml::Absent) {
                let note = "containerd reads that file only while no hosts.toml lies beside it.";
                let is_alone = Condition::Absent(file.with_file_name("hosts.toml"));
                return self.in_directory(copy()).provided(is_alone).note(note.to_owned());
            }
            let all = self.endpoint.tls.files.ca.iter().chain([&file]);
            return match self.set("ca", &quote::list(all.map(|path| path.display()))) {
                Some(edit) => self.in_directory(copy().chain([edit])),
                None => self.by_hand(&HostSetting::Ca(ca.clone())),
            };
        }
        let host = &self.endpoint.address.host;
        trust::system_wide(ca, self.node).note(hosts_source(self.node).map(|source| {
            format!(
                "To trust it for this host alone, name it as configs.\"{host}\".tls.ca_file in \
                 {source} instead."
            )
        }))
    }

    fn client_certificate(&self) -> Plan {
        let setting = HostSetting::ClientCertificate;
        if !self.reads_dirs() && config::has_legacy_hosts(self.node) {
            return self.legacy_client_certificate();
        }
        let old = &self.endpoint.tls.files.clients;
        let stem = quote::file_stem(&self.endpoint.address.host, &format!("{old:?}"));
        let [certificate, key] =
            ["cert", "key"].map(|end| self.directory().join(format!("{stem}.{end}")));
        let pair = format!("[{}]", quote::list([certificate.display(), key.display()]));
        let named = match self.files.hosts_toml {
            _ if self.route.uses_default() => return self.by_hand(&setting),
            HostsToml::Absent if old.is_empty() => None,
            _ => match self.set("client", &pair) {
                None => return self.by_hand(&setting),
                edit => edit,
            },
        };
        // The key comes first, since a certificate without one fails every pull.
        let copies = [
            Step::Copy { from: Input::ClientKey, to: key },
            Step::Copy { from: Input::ClientCertificate, to: certificate },
        ];
        self.in_directory(self.make_directory().into_iter().chain(copies).chain(named))
    }

    fn legacy_client_certificate(&self) -> Plan {
        if self.node.containerd.rules.version.0 >= 2 {
            return self.by_hand(&HostSetting::ClientCertificate);
        }
        let table = ["configs", &self.endpoint.address.host.to_string(), "tls"];
        let file = quote::string("/path/to/client.crt");
        let mut lines = config::registry_lines(&table, "cert_file", &file, self.node);
        lines.push("  key_file = \"/path/to/client.key\"".into());
        let advice = format!("In {}, set:", config_source(self.node));
        Plan::of([Step::by_hand(advice, lines), Step::Restart])
    }

    fn plain_http(&self) -> Plan {
        let url = plain_url(self.endpoint);
        if !self.reads_dirs() && config::has_legacy_hosts(self.node) {
            let table = ["mirrors", &self.route.registry.to_string()];
            return config::set_registry_key(&table, "endpoint", &self.legacy_urls(), self.node);
        }
        let file = self.directory().join("hosts.toml");
        let step = match &self.files.hosts_toml {
            // Loose files would stop counting. containerd 1.x needs a host table.
            HostsToml::Absent if self.endpoint.tls.files.ca.is_empty() => {
                let lines = [format!("server = {}", quote::string(&url)), host_header(&url)];
                Some(Step::create(file, lines))
            }
            HostsToml::InForce(outline) => self.to_plain_http(outline, file).map(Step::Edit),
            HostsToml::Absent | HostsToml::Other => None,
        };
        let Some(step) = step else { return self.by_hand(&HostSetting::PlainHttp) };
        let is_new = !matches!(step, Step::Edit(Edit { save_as: None, .. }));
        let for_all = (self.route.uses_default() && !is_new).then(|| {
            let advice = "First check that every registry's images and logins may go to this host \
                          unprotected: the file in _default is for all of them.";
            Step::by_hand(advice, [])
        });
        let directory = self.make_directory().filter(|_| is_new);
        self.in_directory(for_all.into_iter().chain(directory).chain([step]))
    }

    /// `own_file` is the registry's own, where `outline` is that of `_default`.
    fn to_plain_http(&self, outline: &Outline, own_file: PathBuf) -> Option<Edit> {
        let (table, mut url) = (self.table(outline)?, plain_url(self.endpoint));
        if outline.key(&table, "override_path").is_some() && self.endpoint.address.path == "/v2" {
            url.push_str("/v2");
        }
        if table.is_empty() {
            let edit = edit::set(outline, &[], "server", &quote::string(url))?;
            if !self.route.uses_default() || self.endpoint.is_mirror {
                return Some(edit);
            }
            // A path in a copy could lead somewhere else.
            let has_files = |it: &Endpoint| it.tls.files.ca.len() + it.tls.files.clients.len() > 0;
            return (!self.endpoints().any(has_files))
                .then_some(Edit { save_as: Some(own_file), ..edit });
        }
        let headers = outline.headers.iter().map(|header| &header.table);
        let has_inner = headers.into_iter().any(|it| it.len() > 2 && it[..2] == table[..]);
        let line = outline.header(&table)?.line;
        let place = Place::InsteadOf { first: line, last: line, what: "its header".into() };
        (!has_inner && outline.header(&["host", &url]).is_none())
            .then(|| edit::at(outline, place, [host_header(&url)]))
    }

    /// All of the registry's endpoints, since an entry of its own hides that of `*`.
    fn legacy_urls(&self) -> String {
        let url = |it| if self.is_same(it) { plain_url(it) } else { it.to_string() };
        quote::list(self.endpoints().map(url))
    }

    /// Adds what makes containerd read the registry's directory.
    fn in_directory(&self, steps: impl IntoIterator<Item = Step>) -> Plan {
        let kubespray = self.node.containerd.daemon.has_kubespray.then(|| {
            "Kubespray seems to manage this node. Add this host to containerd_registries_mirrors \
             in its inventory too, or its next run may undo the change."
                .to_owned()
        });
        let plan =
            hosts_dir::guard(self.directory(), self.node).then(Plan::of(steps)).note(kubespray);
        if self.reads_dirs() {
            return plan;
        }
        plan.then(config::config_path(self.directory(), self.node))
    }

    fn by_hand(&self, setting: &HostSetting<'_>) -> Plan {
        let step = entry_by_hand(self.directory(), self.endpoint, setting);
        self.in_directory([step]).note(hides_default(self.route))
    }

    fn in_registries_yaml(&self, source: &str, setting: &HostSetting<'_>) -> Plan {
        let (registry, host) = (self.route.registry.to_string(), &self.endpoint.address.host);
        let entry = |indent: usize| {
            let urls = quote::list([plain_url(self.endpoint)]);
            [format!("{}:", quote::string(&registry)), format!("  endpoint: {urls}")]
                .map(|line| format!("{:indent$}{line}", ""))
        };
        let whole = || ["mirrors:".to_owned()].into_iter().chain(entry(2));
        let advice = format!("Merge this into {source}, which generates hosts.toml:");
        let step = match (setting, &self.node.containerd.setup.registries) {
            (HostSetting::PlainHttp, RegistriesYaml::Absent) if !self.endpoint.is_mirror => {
                Step::create(source.into(), whole())
            }
            (HostSetting::PlainHttp, RegistriesYaml::Editable { file, mirrors, names })
                if !self.endpoint.is_mirror
                    && !names.iter().any(|it| *it == registry || it == "*") =>
            {
                let (place, lines): (_, Vec<_>) = match *mirrors {
                    Some((line, indent)) => {
                        (Place::Under { line, header: "mirrors:".into() }, entry(indent).into())
                    }
                    None => (Place::End, whole().collect()),
                };
                let lines = lines.into_iter().map(Line::Text).collect();
                Step::Edit(Edit { file: file.clone(), save_as: None, place, lines })
            }
            (HostSetting::PlainHttp, _) => {
                let urls = format!("    endpoint: {}", self.legacy_urls());
                Step::by_hand(advice, whole().take(2).chain([urls]))
            }
            _ => {
                let files = "    tls: {cert_file: /path/to/crt, key_file: /path/to/key}".into();
                Step::by_hand(
                    advice,
                    ["configs:".into(), format!("  {}:", quote::string(host)), files],
                )
            }
        };
        Plan::of([step, Step::Restart])
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn host_header(url: &str) -> String {
    quote::header(&["host", url])
}
