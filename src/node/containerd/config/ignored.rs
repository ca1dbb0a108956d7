//! Registry settings that stand in a config file, and that containerd passes over.

use std::path::Path;

use toml::{Table, Value};

use super::{migration::CRI_PLUGINS, reach::InForce};
use crate::{
    model::{
        Quoted,
        containerd::{ContainerdNotice, IgnoredKey, Rule, Rules},
        profile::Notice,
    },
    node::containerd::toml_text::at,
};

/// Those in `table`, which is one file. `read_from` is the plugin whose table counts there.
pub fn ignored_keys(
    file: &Path,
    table: &Table,
    merged: &Table,
    read_from: &str,
    in_force: InForce<'_>,
    rules: Rules,
) -> Vec<Notice> {
    let mut found = Vec::new();
    // `part` is the `registry` table cut down to what is passed over.
    let mut ignored = |key: String, why, part: &Table| {
        let notice = Notice::from(ContainerdNotice::IgnoredSetting {
            file: file.to_owned(),
            key: Quoted::of(key),
            why,
        });
        found.push(in_force.narrow(notice, [part]));
    };
    let only = |key: &str, value: Value| Table::from_iter([(key.to_owned(), value)]);
    for id in CRI_PLUGINS {
        let Some(registry) = at(table, &["plugins", id, "registry"]).and_then(Value::as_table)
        else {
            continue;
        };
        let is_set = |value: &Value| {
            value.as_str() != Some("") && value.as_table().is_none_or(|table| !table.is_empty())
        };
        if !registry.values().any(is_set) {
            continue;
        }
        let name = format!("plugins.\"{id}\".registry");
        if id != read_from {
            ignored(name, IgnoredKey::OtherPlugin, registry);
            continue;
        }
        if !rules.has(Rule::Version2) && at(merged, &[id, "registry"]).is_none() {
            ignored(name, IgnoredKey::ReplacedByImport, registry);
            continue;
        }
        for (key, value) in registry.iter().filter(|(key, _)| {
            !["config_path", "mirrors", "configs", "auths", "headers"].contains(&key.as_str())
        }) {
            ignored(format!("{name}.{key}"), IgnoredKey::Unknown, &only(key, value.clone()));
        }
        for (section, known) in [
            ("mirrors", ["endpoint", if rules.k3s { "rewrite" } else { "" }]),
            ("configs", ["auth", "tls"]),
        ] {
            for (host, settings) in
                registry.get(section).and_then(Value::as_table).into_iter().flatten()
            {
                for key in settings.as_table().into_iter().flat_map(Table::keys) {
                    let key_path = format!("{name}.{section}.\"{host}\".{key}");
                    let part = only(section, only(host, key.as_str().into()).into());
                    if !known.contains(&key.as_str()) {
                        ignored(key_path, IgnoredKey::Unknown, &part);
                    } else if key == "tls" && rules.has(Rule::Version2) {
                        ignored(key_path, IgnoredKey::LegacyTls, &part);
                    }
                }
            }
        }
    }
    found
}
