//! The node's files, and its processes' flags and environments.

use std::{fs, path::Path, time::Duration};

use crate::{
    classify,
    model::{
        Keyring, KeyringFormat, LoginSource, PullSecrets, Reference,
        containerd::Rules,
        docker::ConfigOutline,
        go_duration,
        observation::PullRecord,
        profile::{Address, Env, FileState, ProxySettings, ResolverSettings},
    },
    node::{
        containerd::{
            DaemonConfig, hosts_toml,
            store::{
                bolt,
                holders::{Cgroup, parse_cgroup},
            },
        },
        credentials::records::{self, Claim},
        crio, docker,
        host::{Flags, Kubelet, Root, parse_threshold},
    },
};

fn releases() -> [Rules; 3] {
    ["1.6.20", "1.7.24", "2.1.4"].map(Rules::of)
}

pub fn duration(text: &str) {
    let Some(time) = go_duration(text) else { return };
    assert!(i64::try_from(time.as_nanos()).is_ok());
    // Parts add up.
    if let Some(longer) = go_duration(&format!("1h{text}")) {
        assert!(longer.abs_diff(time + Duration::from_hours(1)) < Duration::from_millis(1));
    }
}

pub fn database(data: &[u8]) {
    for bucket in [b"a", b"z"] {
        let value = bolt::get(&data, &[b"v1", bucket], b"id");
        assert!(value.is_none_or(|value| value.len() < data.len()));
    }
}

pub fn threshold(text: &str) {
    let Some(threshold) = parse_threshold(text) else { return };
    assert!(threshold.of(1 << 20) <= threshold.of(1 << 40));
    assert!(!text.ends_with('%') || threshold.of(1 << 40) <= 1 << 40);
}

pub fn address(text: &str) {
    if let Ok(address) = Address::parse(text) {
        assert!(!address.host.name().is_empty() && !address.host.name().contains(['/', '@']));
    }
}

pub fn hosts_toml(text: &str) {
    for rules in releases() {
        match hosts_toml::parse(text, Path::new("/etc/hosts.d"), rules) {
            // The last entry is the registry's own, and the only one that may lack an address.
            Ok(file) => {
                let (_, mirrors) = file.entries.split_last().expect("the registry's own entry");
                assert!(mirrors.iter().all(|mirror| mirror.address.is_some()));
            }
            Err(problem) => assert!(!problem.to_string().is_empty()),
        }
    }
}

pub fn crio_files(data: &[u8], text: &str) {
    let image: Reference = "registry.example.test/team/app:1".parse().expect("a name");
    let file = Path::new("/f");
    if let Err(problem) = crio::registries_conf::parse(text, file, false) {
        assert!(!problem.to_string().is_empty());
    }
    if let Ok(policy) = crio::policy::Policy::parse(data) {
        drop(policy.demand(&image, file));
        assert!(!policy.summary(file).is_empty());
    }
    if let Ok(logins) = crio::auth_file::AuthFile::parse(data, file, "") {
        drop((logins.list(), logins.find(&image)));
    }
    let config = crio::config::image_table(text).and_then(|it| crio::config::ImageConfig::of(&it));
    assert_ne!(config.and_then(|it| it.progress_timeout()), Some(Duration::ZERO));
    drop(crio::signatures::parse(text));
    assert!(classify::crio_sources(text).len() <= 65);
}

/// An entry that is added where the outline says leaves a file that parses.
pub fn docker_config(text: &str) {
    let file = FileState { size: text.len() as u64, ..FileState::default() };
    if docker::config::DaemonConfig::parse(text).is_ok()
        && let ConfigOutline::Object { offset, has_list: true, is_empty, .. } =
            docker::config::outline(file, text)
    {
        let comma = if is_empty { "" } else { "," };
        let edited = format!("{}\"a:1\"{comma}{}", &text[..offset], &text[offset..]);
        assert!(docker::config::DaemonConfig::parse(&edited).is_ok());
    }
}

pub fn daemon_config(data: &[u8]) {
    let name = format!("pullprobe-fuzz-{}-{:x}", std::process::id(), fastrand::u64(..));
    let directory = std::env::temp_dir().join(name);
    fs::create_dir(&directory).expect("a new directory");
    fs::write(directory.join("config.toml"), data).expect("a new file");
    let root = Root::at(&directory);
    let configs = releases().map(|rules| DaemonConfig::load(&root, "/config.toml".as_ref(), rules));
    kubelet_files(&directory, data);
    fs::remove_dir_all(directory).expect("our own directory");
    for (mut config, rules) in configs.into_iter().zip(releases()) {
        config.adopt_reported(&String::from_utf8_lossy(data), rules);
        // With no download allowed, or no snapshotter named, a probe could not finish.
        assert!(config.downloads > 0 && !config.snapshotter.is_empty());
        assert!(config.files.len() <= 256);
    }
}

/// The same bytes as k3s's config, a drop-in, its unit, and kubeadm's flags.
fn kubelet_files(directory: &Path, data: &[u8]) {
    for file in [
        "etc/rancher/k3s/config.yaml",
        "etc/rancher/k3s/config.yaml.d/a.yml",
        "etc/systemd/system/k3s.service",
        "var/lib/kubelet/kubeadm-flags.env",
    ] {
        let file = directory.join(file);
        fs::create_dir_all(file.parent().expect("a directory")).expect("a new directory");
        fs::write(file, data).expect("a new file");
    }
    let socket = Kubelet::installed_socket(&Root::at(directory));
    assert!(socket.is_none_or(|socket| !socket.to_string_lossy().starts_with("unix://")));
}

pub fn resolver(text: &str) {
    let settings = ResolverSettings::parse(text, text, text, "node1.example.test");
    assert!((1..=3).contains(&settings.servers.len()) && settings.ndots <= 15);
    assert!(settings.attempts > 0 && !settings.timeout.is_zero());
    assert_eq!(settings.candidates("a.example.").len(), 1, "a rooted name is never searched for");
    assert!(settings.candidates("a").iter().all(|name| name.starts_with('a')));
}

pub fn environment(text: &str) {
    for (name, value) in Env::parse_file(text).iter() {
        assert!(text.contains(name) && text.contains(value) && !value.contains('\n'));
    }
}

pub fn proxies(text: &str) {
    let settings = ProxySettings::from_env(&Env::parse_file(text));
    let url = |text| url::Url::parse(text).expect("a URL");
    assert!(settings.choose(&url("https://127.0.0.1/")).is_none(), "loopback is never proxied");
    for url in ["https://registry.example.test/", "http://10.0.0.1:5000/"].map(url) {
        assert!(settings.choose(&url).is_none() || !settings.exempts(&url));
    }

    let with_login = format!("http://user:hunter2-{text}@proxy.example.test:3128");
    let env = [("HTTPS_PROXY", with_login)].into_iter().collect();
    for settings in [ProxySettings::from_env(&env), ProxySettings::as_python_reads(&env)] {
        if let Some(proxy) = settings.https.filter(|_| !text.contains("hunter2")) {
            assert!(!format!("{proxy} {proxy:?}").contains("hunter2"));
        }
    }
}

pub fn flags(text: &str) {
    let flags = Flags(text.split_whitespace().map(String::from).collect());
    let all = flags.all(&["config", "c"]);
    assert!(all.iter().all(|value| text.contains(value)));
    assert_eq!(flags.path(&["config", "c"]).is_some(), all.last().is_some_and(|v| !v.is_empty()));
}

pub fn keyring(data: &[u8]) {
    let image = "registry.example.test/team/app:1".parse().expect("a valid name");
    for format in [KeyringFormat::ConfigJson, KeyringFormat::Dockercfg] {
        let Ok(keyring) = Keyring::parse(data, format, &LoginSource::Kubelet) else { continue };
        let logins = keyring.lookup(&image);
        for login in &logins {
            assert!(login.name().expires.is_none() || login.secret.expose().contains("eyJ"));
        }
        // A login goes only to a host that its key names.
        let may_match = |key: &str| key.contains("example") || key.contains(['*', '?', '[', '\\']);
        assert!(logins.is_empty() || keyring.keys().any(may_match));
    }
}

pub fn pull_record(data: &[u8]) {
    let (image, secrets) = ("a.test/app:1", &PullSecrets::default());
    let reference = &image.parse().expect("a valid name");
    let record = records::read_record(data, &Claim { image, reference, image_id: "", secrets });
    // A pod with no secret is admitted only to what every pod may use.
    assert!(record != PullRecord::Admits || String::from_utf8_lossy(data).contains("true"));
}

pub fn cgroup(text: &str) {
    match parse_cgroup(text) {
        Some(Cgroup::Pod(uid)) => assert!(text.replace('_', "-").contains(&format!("pod{uid}"))),
        Some(Cgroup::Unit(unit)) => assert!(text.contains(&unit) && !unit.contains(['/', '\n'])),
        None => {}
    }
}
