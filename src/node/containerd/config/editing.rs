//! Where the config can be changed without losing a setting. Each change is tried on a copy.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::{
    imports::not_imported_files,
    migration::{CRI_PLUGINS, images_plugin, is_cri, merged_plugins, plugin_of_version},
};
use crate::{
    model::containerd::{ConfigFiles, Rule, Rules},
    node::{
        containerd::{
            outline::read_outline,
            toml_text::{self, at, strings},
        },
        host::Root,
    },
};

/// The files that are read, the main one first.
pub struct Files<'a> {
    pub tables: &'a [(PathBuf, Table)],
    pub version: i64,
    pub rules: Rules,
}

impl Files<'_> {
    /// `is_unreadable` says that one of them did not load.
    pub fn describe(&self, root: &Root, main: &Path, is_unreadable: bool) -> ConfigFiles {
        let merged = self.merged(self.tables);
        let list = |table: &Table, key| strings(table.get(key)).map(String::from).collect();
        let disables_cri = self.tables.iter().filter_map(|(file, table)| {
            let all: Vec<String> = list(table, "disabled_plugins");
            let (cri, others): (Vec<_>, _) = all.into_iter().partition(|id| is_cri(id));
            (!cri.is_empty()).then(|| (file.clone(), others))
        });
        let unread = not_imported_files(root, main, self.tables);
        ConfigFiles {
            outlines: self.tables.iter().filter_map(|it| read_outline(root, &it.0)).collect(),
            registry_place: self.registry_place(main),
            has_legacy_hosts: self.has_legacy_hosts(&merged),
            is_broken: is_unreadable || self.has_both_kinds(&merged),
            disables_cri: disables_cri.collect(),
            importable: unread.filter(|it| self.only_adds(it)).map(|(file, _)| file).collect(),
            imports: self.tables.first().map(|it| list(&it.1, "imports")).unwrap_or_default(),
        }
    }

    /// CRI's image settings, as the daemon would have them.
    fn merged(&self, tables: &[(PathBuf, Table)]) -> Table {
        let mut plugins = merged_plugins(tables, self.version, self.rules);
        match plugins.remove(images_plugin(self.version, self.rules)) {
            Some(Value::Table(images)) => images,
            _ => Table::new(),
        }
    }

    fn has_legacy_hosts(&self, images: &Table) -> bool {
        let entries = |key| at(images, &["registry", key]).and_then(Value::as_table);
        let has_tls = |configs: &Table| configs.values().any(|host| host.get("tls").is_some());
        entries("mirrors").is_some_and(|mirrors| !mirrors.is_empty())
            || (!self.rules.has(Rule::Version2) && entries("configs").is_some_and(has_tls))
    }

    fn has_both_kinds(&self, images: &Table) -> bool {
        let path = at(images, &["registry", "config_path"]).and_then(Value::as_str);
        self.has_legacy_hosts(images) && path.is_some_and(|path| !path.is_empty())
    }

    /// A table that is there already comes first, and of those the one that is read last.
    fn registry_place(&self, main: &Path) -> Option<(PathBuf, &'static str)> {
        let usual = plugin_of_version(self.version);
        if self.tables.is_empty() {
            return Some((main.to_owned(), usual));
        }
        let files = 0..self.tables.len();
        let has_table = |&(file, id): &(usize, &str)| {
            at(&self.tables[file].1, &["plugins", id, "registry"]).is_some()
        };
        let existing = files.clone().rev().flat_map(|file| CRI_PLUGINS.map(|id| (file, id)));
        let mut expected = self.merged(self.tables);
        mark(&mut expected, &["registry"]);
        let counts = |&(file, id): &(usize, &str)| {
            let mut tables = self.tables.to_vec();
            mark(&mut tables[file].1, &["plugins", id, "registry"]);
            self.merged(&tables) == expected
        };
        let (file, id) =
            existing.filter(has_table).chain(files.map(|file| (file, usual))).find(counts)?;
        Some((self.tables[file].0.clone(), id))
    }

    /// Whether importing this file too would add legacy host settings, and change nothing else.
    fn only_adds(&self, (file, table): &(PathBuf, Table)) -> bool {
        let Some((_, main)) = self.tables.first() else { return false };
        let has_only = |table: &Table, keys: &[&str]| table.keys().all(|it| keys.contains(&&**it));
        let only_registry = |plugin: &Value| {
            let registry = plugin.get("registry").and_then(Value::as_table);
            plugin.as_table().is_some_and(|plugin| has_only(plugin, &["registry"]))
                && registry.is_some_and(|it| has_only(it, &["mirrors", "configs"]))
        };
        let plugins = table.get("plugins").and_then(Value::as_table);
        let is_own = |id: &String| id == plugin_of_version(self.version);
        let before = self.merged(self.tables);
        let after = self.merged(&[self.tables, &[(file.clone(), table.clone())]].concat());
        let mut kept = after.clone();
        toml_text::merge(&mut kept, before.clone());
        let has_default_path =
            self.rules.has(Rule::DefaultPaths) && !self.has_legacy_hosts(&before);
        has_only(table, &["version", "plugins"])
            && table.get("version").is_none_or(|version| Some(version) == main.get("version"))
            && plugins.is_some_and(|it| it.iter().all(|(id, it)| is_own(id) && only_registry(it)))
            && after != before
            && kept == after
            && !self.has_both_kinds(&after)
            && !(has_default_path && self.has_legacy_hosts(&after))
            && !skips_verification(&after)
    }
}

fn skips_verification(images: &Table) -> bool {
    let configs = at(images, &["registry", "configs"]).and_then(Value::as_table);
    let mut switches = configs
        .into_iter()
        .flatten()
        .filter_map(|(_, host)| host.get("tls")?.get("insecure_skip_verify")?.as_bool());
    switches.any(|is_on| is_on)
}

/// Sets `config_path` in the table at `path` to a value that no file has.
fn mark(table: &mut Table, path: &[&str]) {
    let inner = Table::from_iter([("config_path".to_owned(), Value::from("\0"))]);
    let nest = |inner: Table, key: &&str| Table::from_iter([((*key).to_owned(), inner.into())]);
    toml_text::merge(table, path.iter().rev().fold(inner, nest));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::{containerd::config::DaemonConfig, host::fixture};

    const OLD: &str = "plugins.'io.containerd.grpc.v1.cri'";
    const NEW: &str = "plugins.'io.containerd.cri.v1.images'";

    fn read(version: &str, main: &str, other: &str) -> ConfigFiles {
        let (_base, root) = fixture(&[("/c/main.toml", main), ("/c/conf.d/other.toml", other)]);
        DaemonConfig::load(&root, "/c/main.toml".as_ref(), Rules::of(version)).on_disk
    }

    #[test]
    fn a_registry_setting_goes_where_it_counts_and_displaces_nothing() {
        let imports = "version = 2\nimports = ['conf.d/*.toml']\n";
        let (old, new) =
            (format!("[{OLD}]\nsandbox_image = 'p'"), format!("[{NEW}.registry]\na = 1"));
        for (version, main, other, file, plugin) in [
            ("1.7.24", format!("{imports}{old}"), "", "main", "grpc.v1.cri"),
            ("1.7.24", format!("{imports}[{OLD}.registry]"), &old, "other", "grpc.v1.cri"),
            ("1.7.24", String::new(), "", "main", "cri"),
            ("2.1.9", imports.into(), &old, "main", "grpc.v1.cri"),
            ("2.1.9", format!("{imports}{new}"), "", "main", "v1.images"),
            ("2.1.9", format!("version = 3\n[{OLD}.registry]"), "", "main", "v1.images"),
        ] {
            let (path, id) = read(version, &main, other).registry_place.unwrap();
            assert!(path.file_stem().unwrap() == file && id.ends_with(plugin), "{main}: {id}");
        }
    }

    #[test]
    fn a_file_is_importable_only_if_nothing_is_lost() {
        let mirror = format!("[{OLD}.registry.mirrors.m]\nendpoint = ['https://m']");
        let runtime = format!("version = 2\n[{OLD}]\nsandbox_image = 'p'");
        let path = format!("version = 2\n[{OLD}.registry]\nconfig_path = '/d'");
        let unverified = format!("[{OLD}.registry.configs.m.tls]\ninsecure_skip_verify = true");
        for (version, main, other, expected) in [
            ("1.7.24", "version = 2", &mirror, true),
            ("1.7.24", &runtime, &mirror, false),
            ("2.1.9", &runtime, &mirror, true),
            ("2.1.9", &path, &mirror, false),
            ("1.7.24", "version = 2", &unverified, false),
        ] {
            assert_eq!(!read(version, main, other).importable.is_empty(), expected, "{main}");
        }
    }

    #[test]
    fn knows_a_config_that_a_restart_would_not_load() {
        let path = format!("version = 2\n[{OLD}.registry]\nconfig_path = '/d'\n");
        let tls = format!("{path}[{OLD}.registry.configs.m.tls]\nca_file = '/ca'");
        for (version, main, expected) in
            [("1.7.24", &*path, false), ("1.7.24", &tls, true), ("2.1.9", &tls, false)]
        {
            assert_eq!(read(version, main, "").is_broken, expected, "{version} {main}");
        }
        assert!(read("2.1.9", "version = ", "").is_broken);
    }
}
