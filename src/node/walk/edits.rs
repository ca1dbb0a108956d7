//! When the settings that a pull went by were last written, which may be after kubelet's last try.

use std::{os::unix::fs::MetadataExt, path::Path};

use jiff::Timestamp;

use super::context::Context;
use crate::model::{
    observation::{Edit, SettingKind},
    profile::{HOSTS, RESOLV_CONF, Route},
};

/// A file that the daemon reads at its start is left out until the daemon has read it.
pub fn find(context: &Context, route: &Route) -> Vec<Edit> {
    let (node, environment) = (context.profile(), &context.settings.environment);
    let is_in_force = |file: &&Path| environment.changed(file).is_none();
    let mut files: Vec<(SettingKind, &Path)> = Vec::new();
    files.extend(route.source.as_deref().map(|source| (SettingKind::Route, source)));
    for tls in route.endpoints.iter().flatten().map(|endpoint| &endpoint.tls.files) {
        let own = tls.ca.iter().chain(tls.clients.iter().map(|(certificate, _)| certificate));
        files.extend(own.map(|file| (SettingKind::Trust, file.as_path())));
    }
    let mut roots: Vec<_> = node.roots.anchors.iter().map(|root| root.file.as_path()).collect();
    roots.dedup();
    files.extend(roots.into_iter().filter(is_in_force).map(|file| (SettingKind::Trust, file)));
    let at_start = node.daemon().into_iter().flat_map(|daemon| &daemon.loaded_at_start.files);
    let at_start = at_start.map(|file| file.path.as_path()).filter(is_in_force);
    files.extend(at_start.map(|file| (SettingKind::Daemon, file)));
    files.extend([RESOLV_CONF, HOSTS].map(|file| (SettingKind::Names, Path::new(file))));

    // A file that was copied in may have kept its old date, but not its old status time.
    let edit = |(kind, file): (SettingKind, &Path)| {
        let time = Timestamp::from_second(environment.root.metadata(file).ok()?.ctime()).ok()?;
        Some(Edit { kind, file: file.to_owned(), time })
    };
    files.into_iter().filter_map(edit).collect()
}
