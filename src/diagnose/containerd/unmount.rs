//! Temporary mounts that containerd cannot release.

use crate::{
    diagnose::{
        remedy::{Command, Remedy},
        words,
    },
    model::{
        Cause, Finding, Quoted,
        containerd::ContainerdNode,
        observation::{BusyMount, HeldFiles, Hold, Holder},
        runtime::RuntimeProfile,
        text,
    },
};

const TEST_ON_NODE: &str = "To test with a real mount, run pullprobe as root on the node itself, \
                            or set detachMounts=true in the Helm chart.";

/// `what` is the layer that was unpacked.
pub fn busy(busy: &BusyMount, what: &str, leaked: &[Quoted], node: &ContainerdNode<'_>) -> Finding {
    let culprit = culprit(&busy.holders, &busy.watchers);
    let summary = format!(
        "containerd unpacked {what}, and cannot unmount its temporary mount (\"device or resource \
         busy\"): {culprit}. An on-access virus scanner or security agent does this."
    );
    let own_mount = busy
        .not_detached
        .as_ref()
        .map_or("detached again".into(), |why| format!("still there: {why}"));
    let is_unexplained = busy.holders.is_empty();
    let finding = Finding::new(Cause::Busy, summary)
        .with("holders", busy.holders.iter().map(holding).collect::<Vec<_>>())
        .with(
            "watchers",
            is_unexplained.then(|| text::list(busy.watchers.iter().map(words::holder))),
        )
        .with("mount", &busy.mount)
        .with("probe_mount", own_mount)
        .with("containerd_said", is_unexplained.then_some(&busy.said))
        .with("leaked_mounts", leaked);
    let finding = exclude_root(finding, busy.holders.iter().chain(&busy.watchers), node);
    if busy.not_detached.is_none() {
        return finding;
    }
    let release = Remedy::Run(Command::DetachMount(&busy.mount));
    finding.remedy("Then release the mount that this probe left:", release, node)
}

fn culprit(holders: &[Holder], watchers: &[Holder]) -> String {
    match (holders.first(), watchers.first()) {
        (Some(holder), _) => format!("{} holds files in it", words::holder(holder)),
        (None, Some(watcher)) => format!(
            "no holder was caught, but {} watches containerd's root and is the likely one",
            words::holder(watcher)
        ),
        (None, None) => "the process that holds it was not caught; it may be a kernel module, or \
                         out of the probe's sight"
            .into(),
    }
}

pub fn held(held: &HeldFiles, leaked: &[Quoted], node: &ContainerdNode<'_>) -> Finding {
    let HeldFiles { directory, holders, watchers, may_miss_mounts } = held;
    let effect = if *may_miss_mounts { "may be unable to" } else { "cannot" };
    let summary = format!(
        "containerd {effect} unmount a layer after unpacking it (\"device or resource busy\"). A \
         test layer under {} was still in use after the 2.5 s that containerd waits: {}. An \
         on-access virus scanner or security agent does this.",
        node.containerd.tmpmounts().display(),
        culprit(holders, watchers)
    );
    let likely = holders.is_empty().then(|| text::list(watchers.iter().map(words::holder)));
    let finding = Finding::new(Cause::Busy, summary)
        .with("holders", holders.iter().map(holding).collect::<Vec<_>>())
        .with("watchers", likely)
        .with("directory", directory)
        .with("probe_mount", "none was made")
        .with("leaked_mounts", leaked);
    let finding = exclude_root(finding, holders.iter().chain(watchers), node);
    if *may_miss_mounts { finding.fix(TEST_ON_NODE) } else { finding }
}

pub fn not_mounted(scanners: &[Holder], leaked: &[Quoted], node: &ContainerdNode<'_>) -> Finding {
    let root = node.containerd.daemon.data_dir.display();
    let risk = match scanners.first() {
        Some(scanner) => format!("{} watches {root}", words::holder(scanner)),
        None if leaked.is_empty() => format!("A scanner may be watching {root}"),
        None => "An unmount has failed on this node before".into(),
    };
    let summary = format!(
        "{risk}, so a layer's temporary mount could stay busy. This probe lacks the rights to \
         detach such a mount, so it made none, and cannot tell whether this image would unmount."
    );
    let finding = Finding::new(Cause::Scanner, summary)
        .with("watchers", scanners.iter().map(holding).collect::<Vec<_>>())
        .with("leaked_mounts", leaked)
        .fix(TEST_ON_NODE);
    exclude_root(finding, scanners.iter(), node)
}

pub fn scanners(scanners: &[Holder], node: &ContainerdNode<'_>) -> Finding {
    let (first, root) =
        (text::list(scanners.iter().take(3).map(words::holder)), &node.containerd.daemon.data_dir);
    let summary = format!(
        "Files written under {} are watched by {first}, as by an on-access scanner. One that \
         falls behind holds a layer's temporary mount, and the pull fails with \"device or \
         resource busy\". The probe cannot see an exclusion that the scanner applies by itself.",
        root.display()
    );
    let finding = Finding::new(Cause::Scanner, summary)
        .with("watchers", scanners.iter().map(holding).collect::<Vec<_>>());
    exclude_root(finding, scanners.iter(), node)
}

fn exclude_root<'a>(
    finding: Finding,
    mut scanners: impl Iterator<Item = &'a Holder>,
    node: &ContainerdNode<'_>,
) -> Finding {
    let lead = "Exclude all of containerd's root from on-access scanning. Excluding tmpmounts \
                alone is not enough, since the same files lie in the snapshotter's directory:";
    let finding =
        finding.command(lead, Command::ExcludeFromScanning(&node.containerd.daemon.data_dir));
    match scanners.find_map(|scanner| own_setting(scanner.name.as_str())) {
        Some(setting) => finding.fix(setting),
        None => finding,
    }
}

/// Where the scanner whose process has this name takes an exclusion.
fn own_setting(process: &str) -> Option<&'static str> {
    match process {
        "clamonacc" | "clamd" => Some(
            "For ClamAV, give that directory as OnAccessExcludePath in clamd.conf, and restart \
             clamonacc. It applies to OnAccessIncludePath, and not to OnAccessMountPath.",
        ),
        "wdavdaemon" => Some("For Microsoft Defender, add it as a folder exclusion with mdatp."),
        _ => None,
    }
}

fn holding(holder: &Holder) -> String {
    let how = match holder.how {
        Hold::WorkingDirectory => "works in",
        Hold::OpenFile => "has open",
        Hold::MappedFile => "has mapped",
        Hold::Fanotify => "watches with fanotify",
        Hold::Inotify => "watches with inotify",
    };
    format!("{} {how} {}", words::holder(holder), holder.path).trim_end().into()
}

pub fn leaked(mounts: &[Quoted], node: &ContainerdNode<'_>) -> Finding {
    let (count, directory) = (text::count(mounts.len(), "mount"), node.containerd.tmpmounts());
    let summary = format!(
        "Earlier pulls left {count} under {}, so an unmount has failed here before.",
        directory.display()
    );
    let finding = Finding::new(Cause::Leaked, summary).with("mounts", mounts);
    // Behind another runtime, the restart would be that one's, and release nothing.
    if !matches!(node.runtime, RuntimeProfile::Containerd(_)) {
        return finding.fix("The probe leaves them alone. Release each with umount -l.");
    }
    let lead = "The probe leaves them alone. Release each with umount -l, or restart:";
    finding.remedy(lead, Remedy::Reload, node)
}
