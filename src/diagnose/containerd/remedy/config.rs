//! Changes to containerd's own config file.

use std::path::Path;

use crate::{
    diagnose::{
        containerd::place::config_source,
        remedy::{
            edit,
            plan::{Condition, Edit, Place, Plan, Step},
            quote,
        },
    },
    model::{
        Platform,
        containerd::{ConfigFiles, ContainerdNode},
        profile::{Distribution, Snapshot},
        text,
    },
};

const UNPACK_CONFIG: [&str; 3] = ["plugins", "io.containerd.transfer.v1.local", "unpack_config"];

/// None where an edit would not last, or where the files are not what the daemon runs with.
fn editable<'a>(node: &ContainerdNode<'a>) -> Option<&'a ConfigFiles> {
    let containerd = node.containerd;
    let is_stale = node.notices.iter().any(|it| it.is_stale(&containerd.daemon.config_files));
    (node.distribution == Distribution::Stock && !is_stale).then_some(&containerd.setup.config)
}

/// `advice` and `lines` stand in for an `edit` that cannot be made.
fn change(edit: Option<Edit>, advice: &str, lines: Vec<String>, node: &ContainerdNode<'_>) -> Plan {
    let Some(edit) = edit else {
        let advice = format!("In {}, {advice}", config_source(node));
        let template = node.distribution.is_k3s_family().then(|| {
            format!(
                "{} writes config.toml from that template at each start. A new template also needs \
                 the line {{{{ template \"base\" . }}}}, for the generated config: after any \
                 imports, and before any table.",
                node.distribution.layout().name
            )
        });
        return Plan::of([Step::by_hand(advice, lines), Step::Restart]).note(template);
    };
    let kubespray = node.containerd.daemon.has_kubespray.then(|| {
        "Kubespray seems to manage this node, and its next run writes that file again. Make the \
         change in its inventory too."
            .to_owned()
    });
    Plan::of([Step::Edit(edit), Step::Restart]).note(kubespray)
}

/// The lines that set `key` in the table `below` CRI's `registry` table.
pub fn registry_lines(
    below: &[&str],
    key: &str,
    value: &str,
    node: &ContainerdNode<'_>,
) -> Vec<String> {
    let table = &node.containerd.registry_table;
    let header = match below {
        [] => table.clone(),
        _ => format!("{}.{}", table.trim_end_matches(']'), &quote::header(below)[1..]),
    };
    vec![header, format!("  {key} = {value}")]
}

pub fn set_registry_key(below: &[&str], key: &str, value: &str, node: &ContainerdNode<'_>) -> Plan {
    let (containerd, lines) = (node.containerd, registry_lines(below, key, value, node));
    let place = editable(node).and_then(|it| Some((it, it.registry_place.as_ref()?)));
    if place.is_some() && containerd.daemon.config_files.is_empty() {
        let lines = [format!("version = {}", containerd.config_version)].into_iter().chain(lines);
        return Plan::of([Step::create(containerd.config_file.clone(), lines), Step::Restart]);
    }
    let edit = place.and_then(|(config, (file, plugin))| {
        let table = [&["plugins", plugin, "registry"], below].concat();
        edit::set(config.outline(file)?, &table, key, value)
    });
    change(edit, "set this, in that table if the file has it already:", lines, node)
}

pub fn has_legacy_hosts(node: &ContainerdNode<'_>) -> bool {
    node.containerd.has_legacy_mirrors || node.containerd.setup.config.has_legacy_hosts
}

/// `directory` is that of one registry.
pub fn config_path(directory: &Path, node: &ContainerdNode<'_>) -> Plan {
    let root = directory.parent().unwrap_or(directory);
    let mut first = Plan::default();
    if has_legacy_hosts(node) {
        let advice = format!(
            "First move the legacy mirrors and configs.*.tls tables from {} to hosts.toml files. \
             Beside them, config_path stops the CRI plugin from loading, and every pull fails.",
            config_source(node)
        );
        first.steps.push(Step::by_hand(advice, []));
    }
    let all = node.containerd.setup.hosts_dirs.iter();
    let woken: Vec<_> = all.filter(|found| found.directory.parent() == Some(root)).collect();
    let is_for_others = |found: &Path| found != directory || found.ends_with("_default");
    let risky: Vec<_> = (woken.iter())
        .filter(|found| found.is_unsafe || (found.diverts && is_for_others(&found.directory)))
        .map(|found| found.directory.display())
        .collect();
    if !risky.is_empty() {
        let advice = format!(
            "First check {}. Once read, those settings would send other pulls to other hosts, \
             skip verification or need a file that does not load.",
            text::list(risky.iter().take(8))
        );
        first.steps.push(Step::by_hand(advice, []));
    }
    let files = woken.iter().flat_map(|found| found.toml_files.clone()).collect();
    first
        .provided(Condition::Unchanged(Snapshot { patterns: vec![root.join("*/*.toml")], files }))
        .then(set_registry_key(&[], "config_path", &quote::string(root.display()), node))
}

pub fn imports(file: &Path, node: &ContainerdNode<'_>) -> String {
    let old = node.containerd.setup.config.imports.iter().cloned();
    quote::list(old.chain([file.display().to_string()]))
}

pub fn import(file: &Path, node: &ContainerdNode<'_>) -> Plan {
    let (containerd, value) = (node.containerd, imports(file, node));
    let is_safe = containerd.setup.config.importable.iter().any(|it| it == file);
    let edit = editable(node).filter(|_| is_safe).and_then(|config| {
        edit::set(config.outline(&containerd.config_file)?, &[], "imports", &value)
    });
    let caution = if containerd.rules.version.0 < 2 {
        "First copy all other settings of the CRI plugin into that file: containerd 1.x lets an \
         import replace the plugin's whole table."
    } else {
        "First check that it has the main file's version, and that the two do not set both \
         mirrors and config_path."
    };
    let first = Plan::of((!is_safe).then(|| Step::by_hand(caution, [])));
    first.then(change(edit, "set this before any table:", vec![format!("imports = {value}")], node))
}

pub fn enable_cri(node: &ContainerdNode<'_>) -> Plan {
    let disabled = &node.containerd.setup.config.disables_cri;
    let edit = |(file, others): &(_, Vec<String>)| {
        let outline = editable(node)?.outline(Path::new(file))?;
        edit::set(outline, &[], "disabled_plugins", &quote::list(others))
    };
    let is_main = |file: &Path| file == node.containerd.config_file;
    let edits: Option<Vec<_>> = disabled.iter().map(edit).map(|it| it.map(Step::Edit)).collect();
    let steps = edits.filter(|edits| !edits.is_empty()).unwrap_or_else(|| {
        // An import is edited where it is, and the main file where it is generated from.
        let import = disabled.iter().map(|(file, _)| file).rfind(|file| !is_main(file));
        let file = import.map_or_else(|| config_source(node), |file| file.display().to_string());
        vec![Step::by_hand(format!("Edit that list in {file}."), [])]
    });
    Plan::of(steps.into_iter().chain([Step::Restart]))
}

/// An entry replaces the default one, which `ctr` and Docker may need, so that is written too.
pub fn unpack_config(node: &ContainerdNode<'_>) -> Vec<String> {
    let outlines = &node.containerd.setup.config.outlines;
    let has_entries = outlines.iter().any(|it| it.header(&UNPACK_CONFIG).is_some());
    let own = node.containerd.snapshotter.as_str();
    let default = Some("overlayfs").filter(|&it| !has_entries && it != own);
    let entry = |snapshotter| {
        [
            format!("[{}]", quote::header(&UNPACK_CONFIG)),
            format!("  platform = {}", quote::string(Platform::native())),
            format!("  snapshotter = {}", quote::string(snapshotter)),
        ]
    };
    [own].into_iter().chain(default).flat_map(entry).collect()
}

pub fn add_unpack_config(node: &ContainerdNode<'_>) -> Plan {
    let lines = unpack_config(node);
    let edit = editable(node).and_then(|ConfigFiles { outlines, .. }| {
        let last = outlines.iter().rfind(|it| it.header(&UNPACK_CONFIG).is_some());
        let is_plain = outlines.len() == node.containerd.daemon.config_files.len()
            && !outlines.iter().any(|it| it.is_inline(&UNPACK_CONFIG));
        Some(edit::at(last.or(outlines.first()).filter(|_| is_plain)?, Place::End, lines.clone()))
    });
    change(edit, "add this:", lines, node)
}
