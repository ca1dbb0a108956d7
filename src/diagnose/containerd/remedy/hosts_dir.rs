//! What must hold of a registry's directory, so that a change to it reaches no other pull.

use std::path::{Path, PathBuf};

use crate::{
    diagnose::remedy::plan::{Condition, Plan, Step, separate},
    model::{
        containerd::{ContainerdNode, HostsDirRisk},
        profile::Snapshot,
    },
};

fn find<'a>(directory: &Path, node: &'a ContainerdNode<'a>) -> Option<&'a HostsDirRisk> {
    node.containerd.setup.hosts_dirs.iter().find(|found| found.directory == directory)
}

/// What comes before any step that writes in `directory`.
pub fn guard(directory: &Path, node: &ContainerdNode<'_>) -> Plan {
    let shared = find(directory, node).and_then(|found| found.shared_with.as_ref());
    let roots = node.containerd.config_path.split(':').filter(|root| root.starts_with('/'));
    let mut neighbours: Vec<_> = roots.map(|root| Path::new(root).join("*")).collect();
    neighbours.insert(0, directory.with_file_name("*"));
    neighbours.dedup();
    let other_name = other_name(directory);
    Plan::of(shared.map(|other| separate(directory, other)))
        .provided(Condition::NotShared {
            directory: directory.into(),
            file: "hosts.toml",
            other_name,
            neighbours,
        })
        .provided(hides_no_new_default(directory, node))
}

/// containerd reads `host:5000` and `host_5000_` for the same registry.
fn other_name(directory: &Path) -> String {
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    match name.strip_suffix('_').and_then(|name| name.rsplit_once('_')) {
        Some((host, port)) => format!("{host}:{port}"),
        None => {
            name.rsplit_once(':').map(|(host, port)| format!("{host}_{port}_")).unwrap_or_default()
        }
    }
}

fn default_beside(directory: &Path) -> PathBuf {
    directory.with_file_name("_default")
}

/// A new directory would hide a `_default` that has appeared since the probe.
fn hides_no_new_default(directory: &Path, node: &ContainerdNode<'_>) -> Option<Condition> {
    let default = default_beside(directory);
    (find(directory, node).is_none() && find(&default, node).is_none())
        .then_some(Condition::Absent(default))
}

/// Makes a directory or a file appear at `expected`. A link, so that the paths in the file still
/// lead where they did.
pub fn link(found: &Path, expected: &Path, node: &ContainerdNode<'_>) -> Plan {
    let is_file = expected.ends_with("hosts.toml");
    let directory_of = |path| if is_file { Path::parent(path).unwrap_or(path) } else { path };
    let source = directory_of(found);
    let directory = directory_of(expected);
    let default = default_beside(directory);
    let displaced = match find(directory, node) {
        Some(own) => own.has_loose_files.then(|| {
            format!(
                "First name the certificates of {} in that file: beside a hosts.toml they no \
                 longer count.",
                directory.display()
            )
        }),
        None => find(&default, node).map(|_| {
            format!(
                "First copy what this registry needs from {} into that file: the link takes its \
                 place.",
                default.display()
            )
        }),
    };
    let first = if is_file {
        guard(directory, node)
    } else {
        Plan::default().provided(hides_no_new_default(directory, node))
    };
    let files = find(source, node).map(|found| found.toml_files.clone()).unwrap_or_default();
    let link = Step::Link { target: found.into(), link: expected.into() };
    let advice = displaced.map(|advice| Step::by_hand(advice, []));
    first
        .then(Plan::of(advice.into_iter().chain([link])))
        .provided(Condition::Unchanged(Snapshot { patterns: vec![source.join("*.toml")], files }))
}
