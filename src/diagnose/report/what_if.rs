//! Settings that an operator is only trying, and a candidate config that could pull nothing.

use crate::{
    diagnose::words::puller,
    model::{
        Finding,
        observation::{CandidateFault, ConfigFlaw},
        profile::{CaFile, NodeProfile, Proxy},
        text,
    },
};

/// Each way in which the settings differ from the node's.
pub fn changes(node: &NodeProfile) -> Vec<String> {
    let what_if = &node.what_if;
    let config = what_if.config.iter().map(|candidate| {
        let replaced = node.containerd.config_file.display();
        format!("{} in place of {replaced}", candidate.path.display())
    });
    let config_path = what_if.config_path.iter().map(|path| format!("config_path = \"{path}\""));
    let no_proxy = what_if.no_proxy.iter().map(|list| format!("NO_PROXY = \"{list}\""));
    (config.chain(config_path).chain(proxies(node)).chain(no_proxy))
        .chain(what_if.ca_files.iter().map(|file| ca_file(file, node)))
        .map(|change| text::printable(&change, 2000))
        .collect()
}

/// The proxies that are tried, in one line if both schemes get the same.
fn proxies(node: &NodeProfile) -> Vec<String> {
    let describe = |proxy: Option<&Proxy>| {
        proxy.map(|proxy| {
            let login = if proxy.login.is_some() { " (with a login)" } else { "" };
            format!("{proxy}{login}")
        })
    };
    let https = node.what_if.https_proxy.as_ref().map(|_| describe(node.proxy.https.as_ref()));
    let http = node.what_if.http_proxy.as_ref().map(|_| describe(node.proxy.http.as_ref()));
    let line = |names: &str, proxy: Option<String>| {
        proxy.map_or_else(|| format!("no {names}"), |proxy| format!("{names} = {proxy}"))
    };
    match (https, http) {
        (Some(None), Some(None)) => vec!["no proxy".into()],
        (Some(https), Some(http)) if https == http => {
            vec![line("HTTPS_PROXY and HTTP_PROXY", https)]
        }
        (https, http) => [("HTTPS_PROXY", https), ("HTTP_PROXY", http)]
            .into_iter()
            .filter_map(|(name, tried)| Some(line(name, tried?)))
            .collect(),
    }
}

fn ca_file(CaFile { path, anchors, needs_converting }: &CaFile, node: &NodeProfile) -> String {
    let advice = if *needs_converting {
        let puller = puller(node);
        format!(" (save it as plain PEM before you install it: {puller} cannot read it as it is)")
    } else {
        String::new()
    };
    format!("{} from {}{advice}", text::count(anchors.len(), "more root"), path.display())
}

/// A script is for the node as it is, so none may be made from settings that it does not have.
pub fn drop_script(finding: &mut Finding, node: &NodeProfile) {
    if node.what_if.is_set() {
        finding.script = None;
    }
}

pub fn candidate(fault: &CandidateFault, node: &NodeProfile) -> Finding {
    let (containerd, config) = (&node.containerd, node.what_if.config.as_ref());
    let (version, snapshotter) = (containerd.version, &containerd.snapshotter);
    let not_loaded = |why: &str| {
        format!("containerd's CRI plugin would not load, so kubelet could pull nothing: {why}.")
    };
    let (summary, fix) = match fault {
        CandidateFault::WouldNotStart(flaw) => {
            let (why, fix) = config_flaw(flaw);
            (format!("containerd {version} would not start: {why}."), fix)
        }
        CandidateFault::CriDisabled => {
            (not_loaded("disabled_plugins names it"), "Take CRI out of disabled_plugins.".into())
        }
        CandidateFault::MirrorsWithConfigPath => (
            not_loaded("`mirrors` cannot be set when `config_path` is provided"),
            "Move each of registry.mirrors into a hosts.toml, and remove that table. Try both at \
             once with pullprobe IMAGE --containerd-config FILE --hosts-dir DIR."
                .into(),
        ),
        CandidateFault::TlsWithConfigPath => (
            not_loaded("`configs.tls` cannot be set when `config_path` is provided"),
            "Move each tls table of registry.configs into a hosts.toml, and remove it. Try both \
             at once with pullprobe IMAGE --containerd-config FILE --hosts-dir DIR."
                .into(),
        ),
        CandidateFault::NoUnpackConfig => (
            format!(
                "Every pull would end in \"no unpack platforms defined\": the transfer service \
                 has no unpack_config for the snapshotter {snapshotter}."
            ),
            "Add an unpack_config for it, or set use_local_image_pull = true.".into(),
        ),
        CandidateFault::SnapshotterNotLoaded(why) => (
            format!(
                "The running containerd has not loaded the snapshotter {snapshotter} ({why}), so \
                 nothing could be unpacked with it. The network stages were checked."
            ),
            "Check its name. Only a restart shows whether it loads, so try that on one node \
             first."
                .into(),
        ),
    };
    let file = config.map_or(&containerd.config_file, |candidate| &candidate.path);
    Finding::new(fault.cause(), "With the settings that are tried:")
        .and(summary)
        .about(file.display())
        .with("config", file)
        .fix(fix)
}

/// What is wrong, and the fix.
fn config_flaw(flaw: &ConfigFlaw) -> (String, String) {
    match flaw {
        ConfigFlaw::ByteOrderMark => {
            ("the file starts with a byte-order mark".into(), "Save it without one.".into())
        }
        ConfigFlaw::NewSyntax(problem) => {
            (problem.to_string(), "Write that table as TOML 1.0 has it.".into())
        }
        ConfigFlaw::WrongType(problem) => (
            problem.to_string(),
            "Compare it with the output of containerd config default. A mirror's endpoint is a \
             list, and config_path is a string."
                .into(),
        ),
        ConfigFlaw::VersionNotANumber => {
            ("version is not a number".into(), "Write it without quotes.".into())
        }
        ConfigFlaw::VersionTooNew { newest } => (
            format!("it reads no config version above {newest}"),
            format!("Write the config in version {newest}, or upgrade containerd first."),
        ),
        ConfigFlaw::ShortPluginName(name) => (
            format!("\"{name}\" is not a plugin's full name"),
            "From config version 2 on, write such a name in full, as in io.containerd.grpc.v1.cri."
                .into(),
        ),
    }
}
