//! What CRI-O calls things, and where each of its settings is on this node.

use std::path::Path;

use crate::{
    diagnose::runtime::vocabulary::{GENERIC, Vocabulary},
    model::{Cause, Host, Setting, crio::CrioProfile, text},
};

pub const VOCABULARY: Vocabulary = Vocabulary {
    name: "CRI-O",
    capitalised: "CRI-O",
    hosts_file: "registries.conf",
    logins_table: "its auth file",
    other_clients: "curl and podman",
    not_asked: "CRI-O unpacks only in its own pull, and mounts nothing for it",
    import_hint: " (podman load)",
    loose_ca: "a CA counts only as *.crt, in the first directory that has the host's name and port \
               under /etc/containers/certs.d or /etc/docker/certs.d",
    decoder: "CRI-O",
    ..GENERIC
};

/// Where OpenShift's registry settings are changed.
pub const OPENSHIFT_HOSTS_SOURCE: &str =
    "the cluster's ImageDigestMirrorSet, ImageTagMirrorSet or image.config.openshift.io/cluster";

pub const OPENSHIFT_PROXY: &str = "the cluster's proxy/cluster";

/// It completes "Give CRI-O a login, as …".
pub fn own_login(host: &Host, is_for_sandbox: bool, crio: &CrioProfile) -> String {
    let (setting, file) = match (&crio.pause_auth_file, &crio.auth_file) {
        (Some(file), _) if is_for_sandbox => ("pause_image_auth_file", Some(file)),
        (None, None) if is_for_sandbox => ("pause_image_auth_file", None),
        (_, file) => ("global_auth_file", file.as_ref()),
    };
    let entry = format!("an entry for {host}");
    match file {
        _ if crio.is_openshift => {
            format!("{entry} in the secret pull-secret of openshift-config, which is its {setting}")
        }
        Some(file) if crio.daemon.has_kubespray && setting == "global_auth_file" => {
            format!(
                "{entry} in kubespray's crio_registry_auth, which becomes {} ({setting})",
                file.display()
            )
        }
        Some(file) => format!("{entry} in {} ({setting})", file.display()),
        None => {
            format!(
                "{entry} in a Docker config that {setting} names, under [crio.image] in \
                /etc/crio/crio.conf.d; then restart crio"
            )
        }
    }
}

/// Where a change to `file`, which is one of `registries.conf`, lasts; and what must follow it.
pub fn registries_place(file: &Path, crio: &CrioProfile) -> String {
    if crio.daemon.has_kubespray {
        format!(
            "{} (kubespray writes it from crio_registries); then run systemctl reload crio",
            file.display()
        )
    } else {
        format!("{}; then run systemctl reload crio", file.display())
    }
}

pub fn settings(crio: &CrioProfile) -> Vec<Setting> {
    let registries = &crio.registries;
    let mode = if crio.enforces_short_names {
        "refused if several registries could serve one"
    } else {
        "tried at each registry"
    };
    let aliases = text::count(registries.aliases.len(), "alias name");
    let search = if registries.search.is_empty() {
        "no search list".into()
    } else {
        text::list(&registries.search)
    };
    let search_file = registries.search_file.as_ref().map(|file| file as &dyn AsRef<Path>);
    vec![
        Setting::new("temporary files", [crio.temporary_dir.display()], None),
        Setting::new("progress timeout", crio.progress_timeout.map(text::duration), None),
        Setting::new("registries files", registries.files.iter().map(|it| it.display()), None),
        Setting::new("edited since start", crio.edited.iter().map(|it| it.display()), None),
        Setting::new("registries", &registries.tables, None),
        Setting::new("short names", [search, mode.into(), aliases], search_file),
        Setting::new("signature policy", &crio.policies, None),
    ]
}

/// The fix for a cause that is known only from CRI-O's error, where it has a place of its own.
pub fn usual_fix(cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::UnknownAuthority => {
            "Put the CA in /etc/containers/certs.d/HOST:PORT/ca.crt; no restart is needed. On \
             OpenShift, add it to additionalTrustedCA of image.config.openshift.io/cluster."
        }
        Cause::PlainHttp => {
            "Serve TLS there, or set insecure = true for that host in a drop-in of \
             /etc/containers/registries.conf.d and reload crio. On OpenShift, add it to \
             insecureRegistries of image.config.openshift.io/cluster."
        }
        Cause::ClientCertRequired | Cause::CaUnreadable => {
            "In /etc/containers/certs.d/HOST:PORT, a CA is NAME.crt, and a client certificate is \
             NAME.cert with NAME.key."
        }
        Cause::RefusedByPolicy => {
            "Use an image that the node allows: see blocked in registries.conf, and the signature \
             policy (signature_policy in crio.conf, /etc/crio/policies, or \
             /etc/containers/policy.json)."
        }
        Cause::LayerNoSpace => {
            "Free space in /var/tmp, where CRI-O first writes each layer, or name another \
             directory as big_files_temporary_dir."
        }
        _ => return None,
    })
}
