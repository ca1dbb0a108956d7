//! A containerd that runs and cannot pull, or that would not with a config that is tried.

use super::{place::config_source, remedy::Change};
use crate::{
    diagnose::{remedy::Remedy, runtime::daemon::describe},
    model::{
        Cause, Finding, Quoted,
        containerd::{CandidateFault, ConfigFlaw, ContainerdFault, ContainerdNode},
        observation::CallFailure,
    },
};

pub fn fault(fault: &ContainerdFault, node: &ContainerdNode<'_>) -> Finding {
    let containerd = node.containerd;
    let found = |summary: &str| Finding::new(fault.cause(), summary);
    let file = config_source(node);
    let snapshotter = &containerd.snapshotter;
    match fault {
        ContainerdFault::Candidate(fault) => candidate(fault, node),
        ContainerdFault::CriDisabled { disabled_in } => {
            let lead = "Take CRI out of disabled_plugins (Docker's package ships with it there):";
            found(
                "containerd runs without its CRI plugin: ctr and Docker work, but kubelet can \
                 pull nothing.",
            )
            .with(
                "disabled_plugins",
                disabled_in.as_ref().map(|it| format!("names CRI in {}", it.display())),
            )
            .change(lead, &Change::EnableCri, node)
        }
        ContainerdFault::CriFailed { said, snapshotter_error } => {
            let lead = format!("Correct what containerd objects to in {file}, and restart:");
            found(&format!(
                "containerd's CRI plugin failed to load, so kubelet can pull nothing: {said}"
            ))
            .with(
                "snapshotter",
                snapshotter_error.as_ref().map(|it| format!("{snapshotter}: {it}")),
            )
            .with("config", &containerd.daemon.config_files)
            .remedy(&lead, Remedy::Restart, node)
        }
        ContainerdFault::SnapshotterFailed(error) => {
            let lead = format!(
                "Give the snapshotter what it lacks, or choose another in {file}; then restart:"
            );
            found(&format!(
                "containerd's snapshotter {snapshotter} did not load, so no layer can be unpacked."
            ))
            .with("snapshotter", format!("{snapshotter}: {error}"))
            .remedy(&lead, Remedy::Restart, node)
        }
        ContainerdFault::NoUnpackConfig => {
            let summary = format!(
                "containerd pulls through its transfer service, which has no unpack_config for \
                 the snapshotter {snapshotter}, so every pull ends in \"no unpack platforms \
                 defined\"."
            );
            let lead = "Give it one (or set use_local_image_pull = true):";
            found(&summary).with("config", &containerd.daemon.config_files).change(
                lead,
                &Change::AddUnpackConfig,
                node,
            )
        }
    }
}

pub fn leftover(namespace: &Quoted, failure: &CallFailure) -> Finding {
    let summary = format!("containerd did not remove the probe's namespace {namespace}.");
    Finding::new(Cause::RuntimeLeftover, summary)
        .with("error", describe(failure))
        .fix("The next run of pullprobe sweeps it, and its lease expires within six hours anyway.")
}

fn candidate(fault: &CandidateFault, node: &ContainerdNode<'_>) -> Finding {
    let (containerd, config) = (node.containerd, node.what_if.config.as_ref());
    let (version, snapshotter) = (containerd.rules.version, &containerd.snapshotter);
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
