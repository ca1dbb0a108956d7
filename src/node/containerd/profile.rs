//! containerd's profile: its settings, and what a fix must know of its files.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    Installation,
    hosts_dir::{DOCKER_CERTS, HostsDir, HostsDirs, registry_of},
    hosts_toml::{self, HostEntry},
    legacy_mirrors::upstream_host,
    registries_yaml::read_registries_yaml,
};
use crate::{
    model::{
        Quoted,
        containerd::{ContainerdProfile, HostsDirRisk, RegistriesYaml, Setup},
        profile::{DaemonProfile, Distribution, Scheme, ServiceFiles, Snapshot, TlsFiles, WhatIf},
    },
    node::host::{Environment, TlsLoader, has_kubespray, service_files},
};

pub fn read_profile(
    installation: &Installation,
    environment: &Environment,
    what_if: &WhatIf,
) -> ContainerdProfile {
    let Installation { root, config, distribution, unit, registries_file, .. } = installation;
    let registries = registries_file.as_ref().map(|file| read_registries_yaml(root, file));
    let service = ServiceFiles {
        go_debug: environment.env.get("GODEBUG").map(Quoted::of),
        ..service_files(*distribution, unit.as_deref(), root, environment)
    };
    ContainerdProfile {
        daemon: DaemonProfile {
            loaded_at_start: loaded_at_start(installation, &service),
            service,
            has_kubespray: has_kubespray(root),
            ..installation.daemon_profile(environment, what_if)
        },
        rules: installation.rules,
        registries_file: registries_file.clone(),
        config_file: installation.config_file.clone(),
        config_version: config.version,
        registry_table: config.registry_table(),
        config_path: config.registries.config_path.clone(),
        has_legacy_mirrors: !config.registries.mirrors.is_empty(),
        uses_transfer: config.uses_transfer,
        progress_timeout: config.progress_timeout,
        snapshotter: Quoted::of(&config.snapshotter),
        names_sandbox_image: config.sandbox_image.as_ref().is_some_and(|image| !image.is_empty()),
        setup: Setup {
            config: config.on_disk.clone(),
            hosts_dirs: hosts_dirs(installation),
            registries: registries.unwrap_or(RegistriesYaml::Opaque),
        },
    }
}

fn loaded_at_start(installation: &Installation, service: &ServiceFiles) -> Snapshot {
    let Installation { root, config, config_file, registries_file, .. } = installation;
    let mut patterns = service.patterns.clone();
    patterns.extend(registries_file.clone());
    // The others write the config anew at each start.
    if installation.distribution == Distribution::Stock {
        let imports = config.on_disk.imports.iter().map(String::as_str).chain(["conf.d/*.toml"]);
        patterns.extend(imports.map(|pattern| config_file.with_file_name("").join(pattern)));
        patterns.extend(config.files.iter().chain([config_file]).cloned());
    }
    patterns.retain(|pattern| pattern.is_absolute());
    root.snapshot(patterns)
}

fn hosts_dirs(installation: &Installation) -> Vec<HostsDirRisk> {
    let dirs = HostsDirs {
        root: installation.root.clone(),
        cwd: installation.cwd.clone(),
        rules: installation.rules,
        registries: installation.config.registries.clone(),
        uses_transfer: installation.config.uses_transfer,
        distribution: installation.distribution,
    };
    let usual = [dirs.distribution, Distribution::Stock].map(|it| it.layout().hosts_dir);
    let named = dirs.registries.config_path.split(':').filter(|part| !part.is_empty());
    let roots: BTreeSet<_> = named.chain(usual).chain([DOCKER_CERTS]).map(PathBuf::from).collect();
    let loader = TlsLoader { root: &dirs.root, is_strict: true, refuses_negative_serials: true };
    let registry_at = |directory: &Path| registry_of(directory.file_name()?.to_str()?);
    let all: Vec<_> = roots.iter().flat_map(|root| dirs.root.list(root)).collect();
    let identity = |directory: &PathBuf| dirs.root.identity(&directory.join("hosts.toml"));
    let identities: Vec<_> = all.iter().map(identity).collect();
    let describe = |(directory, own): (&PathBuf, &Option<_>)| {
        let directory = directory.clone();
        let registry = registry_at(&directory)?;
        let same = all.iter().zip(&identities).filter(|(_, other)| own.is_some() && *other == own);
        let is_another = |other: &&PathBuf| registry_at(other).is_some_and(|name| name != registry);
        let shared_with = same.map(|(other, _)| other).find(is_another).cloned();
        let mut found = HostsDir::default();
        dirs.read_hosts_dir(directory.clone(), &mut found);
        let is_upstream = |entry: &HostEntry| {
            entry.address.as_ref().is_none_or(|address| {
                (address.scheme, &address.host) == (Scheme::Https, &upstream_host(&registry))
                    && address.path == "/v2"
                    && entry.pulls
                    && entry.resolves
            })
        };
        let is_unsafe = |it: &HostEntry| it.tls.skip_verify || loader.load(&it.tls).is_err();
        // A fix may put a misnamed file in force too.
        let is_toml = |file: &PathBuf| file.extension().is_some_and(|it| it == "toml");
        let parse =
            |file| hosts_toml::parse(&dirs.root.read_text(file).ok()?, &directory, dirs.rules).ok();
        let files = dirs.root.list(&directory).into_iter().filter(is_toml).filter_map(parse);
        let written: Vec<_> = files.flat_map(|file| file.entries).collect();
        Some(HostsDirRisk {
            shared_with,
            toml_files: dirs.root.snapshot(vec![directory.join("*.toml")]).files,
            has_loose_files: found.file.is_none()
                && found.entries.iter().any(|entry| entry.tls != TlsFiles::default()),
            directory,
            diverts: !found.entries.iter().all(is_upstream),
            is_unsafe: found.obstacle.is_some()
                || found.entries.iter().chain(&written).any(is_unsafe),
        })
    };
    all.iter().zip(&identities).filter_map(describe).collect()
}
