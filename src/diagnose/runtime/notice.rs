//! Settings that look configured and are not, and files that cannot be used.

use std::{fmt::Display, path::Path};

use crate::{
    diagnose::{
        context::PullContext,
        remedy::{Remedy, config_source, hosts_source},
        words::{capitalised_puller, env_source, puller},
    },
    model::{
        Cause, Finding, LoginProblem, Quoted,
        profile::{
            BadFile, FileKind, FileProblem, IgnoredFile, IgnoredKey, NodeProfile, Notice,
            Unfollowed,
        },
        text,
    },
};

fn about_file(cause: Cause, summary: String, file: &Path) -> Finding {
    Finding::new(cause, summary).about(file.display()).with("file", file)
}

/// Where `hosts.toml` is generated, an edit to it would not last: `lead` then replaces `by_hand`.
fn mend_hosts(finding: Finding, by_hand: &str, lead: &str, node: &NodeProfile) -> Finding {
    let Some(source) = hosts_source(node) else { return finding.fix(by_hand) };
    let lead = format!("{lead} in {source} (which generates hosts.toml), and restart:");
    finding.remedy(&lead, Remedy::Restart, node)
}

pub fn notice(notice: &Notice, node: &NodeProfile) -> Finding {
    let (cause, puller) = (notice.cause(), puller(node));
    match notice {
        Notice::OnlyFor { notice: inner, .. } => self::notice(inner, node),
        Notice::HostsIgnored { file, why } => hosts_ignored(file, why, node),
        Notice::HostsInvalid { file, problem } => {
            let summary = format!(
                "{} does not parse, so {puller} pulls as if it were not there: {problem}.",
                file.display()
            );
            let by_hand =
                "Correct the file. It is read again on every pull, so no restart is needed.";
            mend_hosts(about_file(cause, summary, file), by_hand, "Correct it", node)
        }
        Notice::IgnoredSetting { file, key, why } => ignored_key(file, key, *why, node),
        Notice::NotImported { file } => {
            let summary = format!(
                "containerd never reads the registry settings in {}: no imports line names that \
                 file, and conf.d is not read by default.",
                file.display()
            );
            about_file(cause, summary, file).remedy("Import it:", Remedy::Import(file), node)
        }
        Notice::Unfollowed(setting) => unfollowed(setting),
        Notice::Unreadable { path, problem } => unreadable(path, problem, node),
        Notice::HiddenDaemon => {
            let summary = "containerd's process is out of the probe's sight, so its environment \
                           and command line are guessed from files.";
            Finding::new(cause, summary).fix(
                "Run as root in the node's PID namespace (hostPID, with SYS_PTRACE), or name the \
                 node's files: pullprobe IMAGE --host-root DIR.",
            )
        }
        Notice::OtherNetwork => {
            let summary = "The probe is not in containerd's network namespace, so it may reach \
                           other hosts than containerd does.";
            Finding::new(cause, summary).fix("Run it on the node's network (hostNetwork: true).")
        }
        Notice::Stale { file, newer_by } => {
            let summary = format!(
                "{} is {} newer than the running containerd, which may still use the old contents.",
                file.display(),
                text::duration(*newer_by)
            );
            let lead = "If the change matters, restart; running containers go on:";
            about_file(cause, summary, file).remedy(lead, Remedy::Reload, node)
        }
        Notice::ProxyMalformed { variable } => {
            let summary = format!(
                "{variable} is set, but is no URL that Go can parse, so {puller} goes direct or \
                 looks for a proxy under a wrong name."
            );
            let fix = "Write it as http://HOST:PORT without quotes or spaces, and percent-encode \
                       special characters in a password (in a systemd unit, % is written %%).";
            Finding::new(cause, summary)
                .about(variable)
                .with("environment", env_source(node))
                .fix(fix)
        }
        Notice::CredentialsUnusable(LoginProblem { source, why }) => {
            let fix = "Mend it, if the image needs a login. Kubelet passes over it without a word \
                       in the pod's events.";
            Finding::new(cause, format!("Kubelet gets no login from {source}: {why}."))
                .about(source)
                .fix(fix)
        }
    }
}

fn unreadable(path: &Path, problem: impl Display, node: &NodeProfile) -> Finding {
    let summary = format!(
        "The probe could not read {}, so it may not see what {} does: {problem}.",
        path.display(),
        puller(node)
    );
    about_file(Cause::ConfigUnreadable, summary, path)
        .fix("Run as root. If the file is broken, mend it before containerd next starts.")
}

fn unfollowed(setting: &Unfollowed) -> Finding {
    let (setting, effect) = match setting {
        Unfollowed::GoSwitch(switch) => (
            format!("GODEBUG={switch}"),
            "it changes Go's TLS or resolver, and the probe follows Go's defaults",
        ),
        Unfollowed::RemoteSnapshotter(name) => (
            format!("snapshotter = \"{name}\""),
            "it may fetch layers by itself, with settings of its own; the probe downloads and \
             unpacks them whole",
        ),
        Unfollowed::MulticastDns(source) => (
            format!("{source} in /etc/nsswitch.conf"),
            "it takes a name under .local for multicast DNS, and the probe asks the name servers",
        ),
    };
    Finding::new(Cause::UnknownSetting, format!("The probe does not follow {setting}: {effect}."))
        .about(setting)
        .fix(
            "To have containerd make the real pull as well, run pullprobe IMAGE --runtime-pull \
            on the node.",
        )
}

fn ignored_key(file: &Path, key: &Quoted, why: IgnoredKey, node: &NodeProfile) -> Finding {
    let why = match why {
        IgnoredKey::Unknown | IgnoredKey::DialTimeout => "this containerd has no such setting",
        IgnoredKey::OtherPlugin => {
            "with this config version, containerd reads registry settings from another plugin's \
             table"
        }
        IgnoredKey::ReplacedByImport => {
            "an imported file sets the same plugin, and containerd 1.x then replaces the whole \
             table"
        }
        IgnoredKey::LegacyTls => "containerd 2 takes TLS settings only from hosts.toml",
        IgnoredKey::InlineHost => "containerd 2 takes hosts only from [host.\"…\"] headers",
        IgnoredKey::HostLacksScheme => {
            "a name that starts with \"http\" needs its scheme written out"
        }
        IgnoredKey::BadRewrite => "it is no regular expression",
        IgnoredKey::LoginInUrl => "it is dropped, and only a header table can give a host its own",
    };
    let setting = format!("{key} in {}", file.display());
    let summary = format!("{setting} has no effect: {why}.");
    let finding = Finding::new(Cause::UnknownSetting, summary).about(setting).with("file", file);
    if file.ends_with("hosts.toml") {
        let by_hand = "Correct or remove it. A host takes capabilities, ca, client, skip_verify, \
                       header and override_path.";
        return mend_hosts(finding, by_hand, "Correct or remove it", node);
    }
    let place = if file == node.containerd.config_file || hosts_source(node).is_some() {
        config_source(node)
    } else {
        file.display().to_string()
    };
    let lead = format!(
        "This containerd reads config_path, mirrors and configs under {}. Correct it in {place}, \
         and restart:",
        node.containerd.registry_table
    );
    finding.remedy(&lead, Remedy::Restart, node)
}

fn hosts_ignored(file: &Path, why: &IgnoredFile, node: &NodeProfile) -> Finding {
    let never = |why: &str| {
        let summary = format!("containerd never reads {}: {why}.", file.display());
        about_file(Cause::HostsIgnored, summary, file)
    };
    let directory = file.parent().unwrap_or(file);
    let set_path =
        |why: &str, lead: &str| never(why).remedy(lead, Remedy::SetConfigPath(directory), node);
    let moved =
        |why: &str, by_hand: &str| mend_hosts(never(why), by_hand, "Put its settings", node);
    let containerd = &node.containerd;
    let is_unsafe =
        containerd.setup.hosts_dirs.iter().any(|it| it.directory == directory && it.is_unsafe);
    let can_link = containerd.reads_hosts_dirs()
        && hosts_source(node).is_none()
        && !directory.ends_with("_default")
        && !is_unsafe;
    let link = |why: &str, found, expected| {
        let lead = "Make it appear where containerd looks. No restart is needed:";
        never(why).remedy(lead, Remedy::LinkHosts { found, expected }, node)
    };
    let config_path = &containerd.config_path;
    match why {
        IgnoredFile::NoConfigPath => set_path("config_path is not set", "Set config_path:"),
        IgnoredFile::ColonList => {
            let why = format!(
                "config_path is the list \"{config_path}\", which the transfer service takes for \
                 one directory's name"
            );
            set_path(&why, "Name one directory:")
        }
        IgnoredFile::OutsideConfigPath
            if !containerd.reads_hosts_dirs() && hosts_source(node).is_none() =>
        {
            set_path(&format!("config_path is \"{config_path}\""), "Name that one directory:")
        }
        // Another config_path would take away the settings of every other registry.
        IgnoredFile::OutsideConfigPath => {
            let why = format!("config_path is \"{config_path}\"");
            let root = Path::new(config_path.split(':').next().unwrap_or_default());
            match directory.file_name().filter(|_| can_link) {
                Some(name) => link(&why, directory, root.join(name)),
                None => moved(&why, "Check its settings, and move its directory there."),
            }
        }
        IgnoredFile::Misnamed { expected } => {
            let why = format!("for this registry it looks for {}", expected.display());
            // A directory of a like name may be another registry's, with that one's login. Only
            // Docker Hub has no such neighbour.
            if can_link
                && expected.parent() == Some(directory)
                && file.extension().is_some_and(|it| it == "toml")
            {
                return link(&why, file, expected.clone());
            }
            let hub = expected.parent().filter(|it| it.ends_with("docker.io") && *it != directory);
            if let Some(hub) = hub.filter(|_| can_link && file.ends_with("hosts.toml")) {
                return link(&why, directory, hub.into());
            }
            moved(
                &why,
                "Use that path. The directory's name must be the registry exactly as the image's \
                 name has it, with its port if it has one.",
            )
        }
        IgnoredFile::Shadowed { by } => moved(
            &format!("it finds {} first", by.display()),
            "Merge the two, or remove the first. The first directory that exists wins, even if it \
             is empty.",
        ),
    }
}

pub fn file_problem(bad: &BadFile) -> &str {
    match (&bad.problem, bad.kind) {
        (FileProblem::Unreadable(error) | FileProblem::UnreadableForProbe(error), _) => {
            error.as_str()
        }
        (FileProblem::NotADirectory, _) => "it is a file, where a directory belongs",
        (FileProblem::IsADirectory, _) => "it is a directory, where a file belongs",
        (FileProblem::NoCertificate, FileKind::Ca) => {
            "it holds no PEM certificate whose BEGIN and END each have a line to themselves"
        }
        (FileProblem::NoCertificate, _) => "it holds no PEM certificate",
        (FileProblem::NegativeSerial, _) => {
            "its certificate has a negative serial number, which Go refuses"
        }
        (FileProblem::NoKey, _) => "it holds no private key",
        (FileProblem::UnsupportedKey, _) => "the probe cannot sign with this kind of key",
        (FileProblem::KeyMismatch, _) => "the key does not belong to the certificate",
    }
}

pub fn bad_file(bad: &BadFile, pull: &PullContext<'_>) -> Finding {
    let (path, problem, registry) = (bad.path.display(), file_problem(bad), &pull.route.registry);
    let puller = capitalised_puller(pull.node);
    let kind = match bad.kind {
        _ if bad.is_probe_limit() => return unreadable(&bad.path, problem, pull.node),
        FileKind::Ca => "CA file",
        FileKind::Client => "client certificate file",
        FileKind::Hosts => {
            let summary = format!(
                "{puller} cannot read {path}: {problem}. That fails every pull from {registry}."
            );
            let fix = "config_path names a directory, which holds a directory for each registry, \
                       which holds the file hosts.toml.";
            return about_file(bad.cause(), summary, &bad.path).fix(fix);
        }
    };
    let summary = format!(
        "{puller} cannot load the {kind} {path}: {problem}. That fails every pull from \
         {registry}, whichever of its hosts the file is for."
    );
    let fix = "Put the file there, in PEM form, or take out the setting that names it. No restart \
               is needed.";
    let finding = about_file(bad.cause(), summary, &bad.path).with("named_in", &pull.route.source);
    mend_hosts(finding, fix, "Put the file there in PEM form, or correct the setting", pull.node)
}
