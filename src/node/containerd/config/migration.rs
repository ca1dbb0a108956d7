//! Which of CRI's three tables counts, by the config's version and the daemon's.

use std::path::PathBuf;

use toml::{Table, Value};

use crate::{
    model::containerd::{Rule, Rules},
    node::containerd::toml_text::{self, at},
};

const CRI_V1: &str = "cri";
pub const CRI_V2: &str = "io.containerd.grpc.v1.cri";
pub const CRI_V3: &str = "io.containerd.cri.v1.images";
pub const CRI_PLUGINS: [&str; 3] = [CRI_V1, CRI_V2, CRI_V3];

/// Whether this entry of `disabled_plugins` takes CRI away.
pub fn is_cri(id: &str) -> bool {
    id == CRI_V1 || id == CRI_V2 || id.starts_with("io.containerd.cri.")
}

/// The plugin under which a config of this version has its registry settings.
pub fn plugin_of_version(version: i64) -> &'static str {
    match version {
        ..=1 => CRI_V1,
        2 => CRI_V2,
        _ => CRI_V3,
    }
}

fn version_of(file: &Table) -> i64 {
    file.get("version").and_then(Value::as_integer).unwrap_or(0)
}

/// None where there is no file.
pub fn version_in_force(files: &[(PathBuf, Table)], rules: Rules) -> Option<i64> {
    let mut versions = files.iter().map(|(_, file)| version_of(file));
    let main = versions.clone().next()?;
    Some(if rules.has(Rule::MigratesEachFile) {
        main.max(1)
    } else if rules.has(Rule::Version2) {
        // A version 1 file is relabelled as current, and so CRI's table in it is never migrated.
        versions.rfind(|&version| version > 1).unwrap_or(3)
    } else {
        versions.rfind(|&version| version > 0).unwrap_or(1)
    })
}

/// The plugin that holds the image settings once [`merged_plugins`] is done.
pub fn images_plugin(version: i64, rules: Rules) -> &'static str {
    match version {
        _ if rules.has(Rule::Version2) => CRI_V3,
        ..=1 => CRI_V1,
        _ => CRI_V2,
    }
}

pub fn merged_plugins(files: &[(PathBuf, Table)], version: i64, rules: Rules) -> Table {
    let mut merged = Table::new();
    for (_, file) in files {
        let mut plugins =
            file.get("plugins").and_then(Value::as_table).cloned().unwrap_or_default();
        if !rules.has(Rule::Version2) {
            merged.extend(plugins);
            continue;
        }
        if let Some(first) = plugins.remove(CRI_V1) {
            plugins.insert(CRI_V2.into(), first);
        }
        if rules.has(Rule::MigratesEachFile) && version_of(file) < 4 {
            migrate(&mut plugins);
        }
        toml_text::merge(&mut merged, plugins);
    }
    if rules.has(Rule::Version2) && !rules.has(Rule::MigratesEachFile) && version < 3 {
        migrate(&mut merged);
    }
    merged
}

/// The plugin whose `registry` table counts in this file.
pub fn registry_plugin(file: &Table, merged: &Table, version: i64, rules: Rules) -> &'static str {
    let has = |id: &&str| at(file, &["plugins", id, "registry"]).is_some();
    let old = [CRI_V1, CRI_V2].into_iter().find(has);
    if rules.has(Rule::MigratesEachFile) {
        old.filter(|_| version_of(file) < 4).unwrap_or(CRI_V3)
    } else if rules.has(Rule::Version2)
        && version < 3
        && at(merged, &[CRI_V2, "registry"]).is_some()
    {
        old.unwrap_or(CRI_V2)
    } else {
        images_plugin(version, rules)
    }
}

/// Each old setting replaces the new one whole.
fn migrate(plugins: &mut Table) {
    let table = |id| plugins.get(id).and_then(Value::as_table).cloned().unwrap_or_default();
    let (old, mut images) = (table(CRI_V2), table(CRI_V3));
    let mut copy = |from: &Table, keys: &[&str]| {
        images
            .extend(keys.iter().filter_map(|&key| Some((key.to_owned(), from.get(key)?.clone()))));
    };
    copy(
        &old,
        &[
            "registry",
            "sandbox_image",
            "max_concurrent_downloads",
            "image_pull_progress_timeout",
            "image_pull_with_sync_fs",
        ],
    );
    if let Some(section) = old
        .get("containerd")
        .and_then(Value::as_table)
        .filter(|section| section.contains_key("runtimes"))
    {
        copy(section, &["snapshotter", "disable_snapshot_annotations", "discard_unpacked_layers"]);
    }
    plugins.insert(CRI_V3.into(), images.into());
}
