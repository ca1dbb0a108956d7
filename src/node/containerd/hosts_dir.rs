//! Finding a registry's directory under `config_path`, and the ones that containerd misses.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use super::{
    config::Registries,
    hosts_toml::{self, HostEntry},
};
use crate::{
    model::{
        Host, Quoted,
        containerd::{ContainerdNotice, IgnoredFile, Rule, Rules},
        profile::{ANY_REGISTRY, BadFile, Distribution, FileKind, FileProblem, Notice},
    },
    node::host::Root,
};

const HOSTS_TOML: &str = "hosts.toml";
pub const DOCKER_CERTS: &str = "/etc/docker/certs.d";

#[derive(Debug, Default)]
pub struct HostsDir {
    pub directory: Option<PathBuf>,
    /// The `hosts.toml` in force.
    pub file: Option<PathBuf>,
    pub entries: Vec<HostEntry>,
    pub notices: Vec<Notice>,
    /// What keeps containerd from reading the directory at all.
    pub obstacle: Option<BadFile>,
}

impl HostsDir {
    fn cannot_read(&mut self, root: &Root, path: PathBuf, error: &io::Error) {
        let is_directory = |path: &Path| root.metadata(path).ok().map(|found| found.is_dir());
        let misplaced = match path.ancestors().skip(1).find(|up| is_directory(up) == Some(false)) {
            Some(file) => Some((file.to_owned(), FileProblem::NotADirectory)),
            None => (is_directory(&path) == Some(true))
                .then(|| (path.clone(), FileProblem::IsADirectory)),
        };
        match misplaced {
            Some((path, problem)) => {
                self.obstacle = Some(BadFile { path, kind: FileKind::Hosts, problem });
            }
            None => self.notices.push(Notice::Unreadable { path, problem: Quoted::of(error) }),
        }
    }
}

/// The directories under `config_path`, as one puller sees them.
pub struct HostsDirs {
    pub root: Root,
    pub cwd: PathBuf,
    pub rules: Rules,
    pub registries: Registries,
    pub uses_transfer: bool,
    pub distribution: Distribution,
}

impl HostsDirs {
    /// The directories that hold a directory for each registry, as the puller splits them.
    pub fn hosts_roots(&self) -> Vec<PathBuf> {
        let path = &self.registries.config_path;
        let parts = if self.uses_transfer { vec![&**path] } else { path.split(':').collect() };
        parts.into_iter().filter(|part| !part.is_empty()).map(|part| self.cwd.join(part)).collect()
    }

    /// Where a `hosts.toml` for this registry belongs.
    pub fn hosts_file_for(&self, registry: &Host) -> PathBuf {
        let first = self.registries.config_path.split(':').next().filter(|first| !first.is_empty());
        Path::new(first.unwrap_or(self.distribution.layout().hosts_dir))
            .join(registry.to_string())
            .join(HOSTS_TOML)
    }

    /// Every directory that someone may have meant for this registry.
    pub fn likely_hosts_dirs(&self, registry: &Host) -> Vec<PathBuf> {
        let listed = self.registries.config_path.split(':').filter(|part| !part.is_empty());
        let mut roots = Vec::new();
        for root in listed.chain([
            self.distribution.layout().hosts_dir,
            Distribution::Stock.layout().hosts_dir,
            DOCKER_CERTS,
        ]) {
            if !roots.contains(&root) {
                roots.push(root);
            }
        }
        let resembles = |path: &PathBuf| {
            path.file_name().is_some_and(|name| resembles(&name.to_string_lossy(), registry))
        };
        roots.into_iter().flat_map(|root| self.root.list(root)).filter(resembles).collect()
    }

    /// The registries that have settings, or something that looks like them.
    pub fn configured_registries(&self) -> BTreeSet<Host> {
        let listed = self.registries.config_path.split(':').filter(|part| !part.is_empty());
        let directories = listed
            .chain([self.distribution.layout().hosts_dir])
            .flat_map(|root| self.root.list(root));
        let names = directories.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
        let legacy = self.registries.mirrors.keys().chain(self.registries.configs.keys());
        names.chain(legacy.cloned()).filter_map(|name| registry_of(&name)).collect()
    }

    pub fn hosts_dir(&self, registry: &Host) -> HostsDir {
        let names = self.directory_names(registry);
        let mut found = HostsDir::default();
        for path in
            self.hosts_roots().iter().flat_map(|root| names.iter().map(|name| root.join(name)))
        {
            match self.root.metadata(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => found.cannot_read(&self.root, path, &error),
                Ok(_) => self.read_hosts_dir(path, &mut found),
            }
            break;
        }
        if found.entries.is_empty() {
            found.entries.push(HostEntry::default());
        }
        found
    }

    fn directory_names(&self, registry: &Host) -> Vec<String> {
        let plain = registry.to_string();
        let escaped = plain.rsplit_once(':').map(|(name, port)| format!("{name}_{port}_"));
        escaped
            .into_iter()
            .chain([plain])
            .chain(self.rules.has(Rule::DefaultDirectory).then(|| "_default".into()))
            .collect()
    }

    pub fn read_hosts_dir(&self, directory: PathBuf, found: &mut HostsDir) {
        let file = directory.join(HOSTS_TOML);
        match self.root.read_text(&file) {
            Ok(text) if !text.is_empty() => {
                match hosts_toml::parse(&text, &directory, self.rules) {
                    Ok(parsed) => {
                        let ignored = parsed.ignored.into_iter();
                        found.notices.extend(ignored.map(|(key, why)| {
                            Notice::from(ContainerdNotice::IgnoredSetting {
                                file: file.clone(),
                                key: Quoted::of(key),
                                why,
                            })
                        }));
                        (found.entries, found.file) = (parsed.entries, Some(file));
                    }
                    Err(problem) => {
                        let problem = Quoted::of(problem);
                        found.notices.push(ContainerdNotice::HostsInvalid { file, problem }.into());
                    }
                }
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                found.cannot_read(&self.root, file, &error);
            }
            _ => {}
        }
        if found.file.is_none() {
            found.entries.push(self.loose_files(&directory));
        }
        found.directory = Some(directory);
    }

    /// Docker's layout, which counts only without a usable `hosts.toml`.
    fn loose_files(&self, directory: &Path) -> HostEntry {
        let mut entry = HostEntry::default();
        for file in self.root.list(directory) {
            match file.extension().and_then(|extension| extension.to_str()) {
                Some("crt") => entry.tls.ca.push(file),
                Some("cert") => {
                    let key = Some(file.with_extension("key")).filter(|key| self.root.exists(key));
                    entry.tls.clients.push((file.clone(), key.unwrap_or(file)));
                }
                _ => {}
            }
        }
        entry
    }

    /// The files that were probably meant for `registry`, and are not read.
    pub fn missed_files(&self, registry: &Host, used: &HostsDir) -> Vec<Notice> {
        let names = self.directory_names(registry);
        let config_path = &self.registries.config_path;
        let is_own = |directory: &Path| !directory.ends_with("_default");
        let has_own_file = used.file.is_some() && used.directory.as_deref().is_some_and(is_own);
        let why = |file: &Path, directory: &Path| {
            let root = directory.parent()?;
            let named_right =
                names.iter().any(|name| directory.ends_with(name)) && file.ends_with(HOSTS_TOML);
            let is_read = self.hosts_roots().iter().any(|read| self.root.same_file(read, root));
            if named_right
                && used.directory.as_ref().is_some_and(|used| self.root.same_file(used, directory))
            {
                None
            } else if !named_right {
                (!has_own_file && is_own(directory))
                    .then(|| IgnoredFile::Misnamed { expected: self.hosts_file_for(registry) })
            } else if config_path.is_empty() {
                Some(IgnoredFile::NoConfigPath)
            } else if is_read {
                used.directory
                    .clone()
                    .filter(|_| is_own(directory))
                    .map(|by| IgnoredFile::Shadowed { by })
            } else if config_path.split(':').any(|part| Path::new(part) == root) {
                Some(IgnoredFile::ColonList)
            } else {
                (!has_own_file).then_some(IgnoredFile::OutsideConfigPath)
            }
        };
        let is_hosts_file = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            [
                HOSTS_TOML,
                "host.toml",
                "config.toml",
                "hosts.yaml",
                "hosts.yml",
                "hosts.tml",
                "hosts",
            ]
            .contains(&name.as_str())
        };
        let mut missed = Vec::new();
        for directory in self.likely_hosts_dirs(registry) {
            for file in self.root.list(&directory).into_iter().filter(is_hosts_file) {
                missed.extend(
                    why(&file, &directory)
                        .map(|why| Notice::from(ContainerdNotice::HostsIgnored { file, why })),
                );
            }
        }
        missed
    }
}

/// The registry that a directory, or a legacy table, of this name is for.
pub fn registry_of(name: &str) -> Option<Host> {
    match name.strip_suffix('_').and_then(|name| name.rsplit_once('_')) {
        _ if name == "_default" || name == "*" => Some(Host::new(ANY_REGISTRY, None)),
        Some((host, port)) => format!("{host}:{port}").parse().ok(),
        None => name.parse().ok(),
    }
}

/// Whether a directory of this name was probably meant for `registry`.
fn resembles(name: &str, registry: &Host) -> bool {
    let name = name.to_lowercase();
    let name = ["https_", "http_", "https:", "http:"]
        .iter()
        .find_map(|scheme| name.strip_prefix(scheme))
        .unwrap_or(&name);
    let name = name.trim();
    let (bare, port) = name.trim_end_matches('_').rsplit_once([':', '_']).unwrap_or((name, ""));
    // Two ports on one name are two registries; a port on one side alone is a slip.
    let port_fits = registry.port().is_none_or(|own| port.is_empty() || port == own.to_string());
    let wanted = registry.name().to_lowercase();
    let hub = [
        "registry-1.docker.io",
        "index.docker.io",
        "registry.docker.io",
        "hub.docker.com",
        "registry.hub.docker.com",
        "dockerhub",
    ];
    let same_digits = bare.matches(char::is_numeric).eq(wanted.matches(char::is_numeric));
    let typo = wanted.len() > 8 && same_digits && strsim::osa_distance(bare, &wanted) == 1;
    name == "_default"
        || (port_fits && (bare == wanted || typo))
        || (wanted == "docker.io" && hub.contains(&bare))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::runtime::RuntimeNotice;

    fn ignored(version: &str, config_path: &str, file: &str, registry: &str) -> Vec<IgnoredFile> {
        let (_base, root) = crate::node::host::fixture(&[(file, "[host.m]")]);
        let (rules, registry) = (Rules::of(version), registry.parse().unwrap());
        let mut dirs = HostsDirs {
            root,
            cwd: "/".into(),
            rules,
            registries: Registries::default(),
            uses_transfer: rules.has(Rule::Transfer),
            distribution: Distribution::Stock,
        };
        dirs.registries.config_path = config_path.into();
        let notices = dirs.missed_files(&registry, &dirs.hosts_dir(&registry)).into_iter();
        notices
            .filter_map(|notice| {
                if let Notice::Runtime(RuntimeNotice::Containerd(
                    ContainerdNotice::HostsIgnored { why, .. },
                )) = notice
                {
                    Some(why)
                } else {
                    None
                }
            })
            .collect()
    }

    const CERTS: &str = "/etc/containerd/certs.d";
    const QUAY: &str = "/etc/containerd/certs.d/quay.io/hosts.toml";

    #[test]
    fn says_why_a_file_is_never_read() {
        let list = format!("{CERTS}:{DOCKER_CERTS}");
        assert_eq!(ignored("1.7.24", CERTS, QUAY, "quay.io"), []);
        assert_eq!(ignored("1.7.24", &list, QUAY, "quay.io"), []);
        assert_eq!(ignored("2.1.9", &list, QUAY, "quay.io"), [IgnoredFile::ColonList]);
        assert_eq!(ignored("1.7.24", "", QUAY, "quay.io"), [IgnoredFile::NoConfigPath]);
        assert_eq!(
            ignored("1.7.24", "/elsewhere", QUAY, "quay.io"),
            [IgnoredFile::OutsideConfigPath]
        );
        let expected = format!("{CERTS}/quay.io:5000/hosts.toml").into();
        assert_eq!(
            ignored("1.7.24", CERTS, QUAY, "quay.io:5000"),
            [IgnoredFile::Misnamed { expected }]
        );
    }

    #[test]
    fn a_neighbour_is_no_near_miss() {
        for (name, registry, near) in [
            ("registry-1.docker.io", "docker.io", true),
            ("harbor.corp:443", "harbor.corp", true),
            ("habror.corp", "harbor.corp", true),
            ("harbor.corp_5001_", "harbor.corp:5000", false),
            ("harbor2.corp", "harbor1.corp", false),
            ("gcr.io", "ghcr.io", false),
        ] {
            assert_eq!(resembles(name, &registry.parse().unwrap()), near, "{name}");
        }
    }
}
