//! containerd's settings that look configured and are not.

use std::path::Path;

use super::{
    place::{config_source, hosts_source},
    remedy::Change,
};
use crate::{
    diagnose::{
        remedy::Remedy,
        runtime::notice::{about_file, mend_hosts, not_followed},
        words::puller,
    },
    model::{
        Cause, Finding, Quoted,
        containerd::{ContainerdNode, ContainerdNotice, IgnoredFile, IgnoredKey},
        profile::NodeProfile,
    },
};

/// None for a notice about a daemon's settings on a node that has no daemon. A client has only the
/// notices about its own `hosts.toml`.
pub fn notice(notice: &ContainerdNotice, node: &NodeProfile) -> Option<Finding> {
    let cause = notice.cause();
    Some(match notice {
        ContainerdNotice::HostsIgnored { file, why } => {
            hosts_ignored(file, why, &ContainerdNode::of(node)?)
        }
        ContainerdNotice::HostsInvalid { file, problem } => {
            let summary = format!(
                "{} does not parse, so {} pulls as if it were not there: {problem}.",
                file.display(),
                puller(node)
            );
            let by_hand =
                "Correct the file. It is read again on every pull, so no restart is needed.";
            mend_hosts(about_file(cause, summary, file), by_hand, "Correct it", node)
        }
        ContainerdNotice::IgnoredSetting { file, key, why } => ignored_key(file, key, *why, node)?,
        ContainerdNotice::NotImported { file } => {
            let summary = format!(
                "containerd never reads the registry settings in {}: no imports line names that \
                 file, and conf.d is not read by default.",
                file.display()
            );
            let node = ContainerdNode::of(node)?;
            about_file(cause, summary, file).change("Import it:", &Change::Import(file), &node)
        }
        ContainerdNotice::RemoteSnapshotter(name) => {
            let effect = "it may fetch layers by itself, with settings of its own; the probe \
                          downloads and unpacks them whole";
            not_followed(&format!("snapshotter = \"{name}\""), effect, node)
        }
    })
}

fn ignored_key(file: &Path, key: &Quoted, why: IgnoredKey, node: &NodeProfile) -> Option<Finding> {
    let reason = match why {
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
    let summary = format!("{setting} has no effect: {reason}.");
    let finding = Finding::new(Cause::UnknownSetting, summary).about(setting).with("file", file);
    if file.ends_with("hosts.toml") {
        let by_hand = "Correct or remove it. A host takes capabilities, ca, client, skip_verify, \
                       header and override_path.";
        return Some(mend_hosts(finding, by_hand, "Correct or remove it", node));
    }
    let node = &ContainerdNode::of(node)?;
    let place = if file == node.containerd.config_file || hosts_source(node).is_some() {
        config_source(node)
    } else {
        file.display().to_string()
    };
    let table = &node.containerd.registry_table;
    let lead = match why {
        IgnoredKey::LegacyTls => return Some(move_tls_table(finding, &place, node)),
        IgnoredKey::OtherPlugin => format!(
            "This containerd reads config_path, mirrors and configs under {table}. Move it there \
             in {place}, and restart:"
        ),
        IgnoredKey::ReplacedByImport => format!(
            "Move that table out of {place}, into the last imported file that sets the same \
             plugin, and restart:"
        ),
        _ => format!(
            "That table takes config_path, headers, mirrors.HOST.endpoint and configs.HOST.auth. \
             A host's CA and other settings go in its hosts.toml. Correct or remove the key in \
             {place}, and restart:"
        ),
    };
    Some(finding.remedy(&lead, Remedy::Restart, node))
}

/// `place` is the config that has the table.
fn move_tls_table(finding: Finding, place: &str, node: &ContainerdNode<'_>) -> Finding {
    if let Some(source) = hosts_source(node) {
        return finding
            .fix(format!("Set that host's TLS in {source}, and remove the table from {place}."));
    }
    let containerd = node.containerd;
    let is_read = containerd.reads_hosts_dirs();
    let own = containerd.config_path.split(':').next().filter(|_| is_read);
    let directory = own.unwrap_or(node.distribution.layout().hosts_dir);
    let finding = finding.fix(format!(
        "Move its settings to {directory}/HOST/hosts.toml: ca_file becomes ca, cert_file and \
         key_file become client, and insecure_skip_verify becomes skip_verify. Then remove the \
         table from {place}."
    ));
    if is_read {
        return finding;
    }
    let lead = format!(
        "Also set config_path = \"{directory}\" under {}. It cannot stand beside a mirrors table, \
         so move any mirrors to hosts.toml too. Then restart:",
        containerd.registry_table
    );
    finding.remedy(&lead, Remedy::Restart, node)
}

fn hosts_ignored(file: &Path, why: &IgnoredFile, node: &ContainerdNode<'_>) -> Finding {
    let never = |why: &str| {
        let summary = format!("containerd never reads {}: {why}.", file.display());
        about_file(Cause::HostsIgnored, summary, file)
    };
    let directory = file.parent().unwrap_or(file);
    let set_path =
        |why: &str, lead: &str| never(why).change(lead, &Change::SetConfigPath(directory), node);
    let moved =
        |why: &str, by_hand: &str| mend_hosts(never(why), by_hand, "Put its settings", node);
    let containerd = node.containerd;
    let is_unsafe =
        containerd.setup.hosts_dirs.iter().any(|it| it.directory == directory && it.is_unsafe);
    let can_link = containerd.reads_hosts_dirs()
        && hosts_source(node).is_none()
        && !directory.ends_with("_default")
        && !is_unsafe;
    let link = |why: &str, found, expected| {
        let lead = "Make it appear where containerd looks. No restart is needed:";
        never(why).change(lead, &Change::LinkHosts { found, expected }, node)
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
