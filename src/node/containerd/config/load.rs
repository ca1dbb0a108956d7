//! The settings that containerd pulls with, once its files are merged and its defaults applied.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use toml::{Table, Value};

use super::{
    editing::Files,
    ignored::ignored_keys,
    imports::{not_imported, read_with_imports},
    migration::{
        CRI_V2, CRI_V3, images_plugin, is_cri, merged_plugins, registry_plugin, version_in_force,
    },
    reach::InForce,
    tables::{Images, Registries},
    verifiers::VerifierConfig,
};
use crate::{
    model::{
        Quoted, Secret,
        containerd::{ConfigFiles, ContainerdNotice, Rule, Rules},
        go_duration,
        profile::Notice,
    },
    node::{
        containerd::toml_text::{at, strings},
        host::Root,
    },
};

const TRANSFER: &str = "io.containerd.transfer.v1.local";
pub(super) const DEFAULT_CONFIG_PATH: &str = "/etc/containerd/certs.d:/etc/docker/certs.d";

#[derive(Clone, Debug)]
pub struct DaemonConfig {
    /// The files that were read, the main one first.
    pub files: Vec<PathBuf>,
    pub version: i64,
    pub root_dir: Option<PathBuf>,
    pub socket: Option<PathBuf>,
    /// The file whose `disabled_plugins` names CRI.
    pub cri_disabled_in: Option<PathBuf>,
    pub registries: Registries,
    pub snapshotter: String,
    pub sandbox_image: Option<String>,
    pub progress_timeout: Option<Duration>,
    pub downloads: usize,
    pub uses_transfer: bool,
    /// Every download starts with a `Range` header.
    pub asks_for_ranges: bool,
    /// The transfer service has no `unpack_config` for the snapshotter, so every pull fails.
    pub lacks_unpack_config: bool,
    /// Only the transfer service runs image verifiers.
    pub verifiers: Option<VerifierConfig>,
    pub on_disk: ConfigFiles,
    pub notices: Vec<Notice>,
}

impl DaemonConfig {
    /// The settings of a daemon with no config file.
    pub fn empty(rules: Rules) -> Self {
        let mut config = Self {
            files: Vec::new(),
            version: if rules.has(Rule::Version2) { 3 } else { 2 },
            root_dir: None,
            socket: None,
            cri_disabled_in: None,
            registries: Registries::default(),
            snapshotter: String::new(),
            sandbox_image: None,
            progress_timeout: None,
            downloads: 0,
            uses_transfer: false,
            asks_for_ranges: false,
            lacks_unpack_config: false,
            verifiers: None,
            on_disk: ConfigFiles::default(),
            notices: Vec::new(),
        };
        config.adopt(Images::default(), rules);
        config
    }

    pub fn load(root: &Root, main: &Path, rules: Rules) -> Self {
        Self::load_with(root, main, None, rules)
    }

    /// As if `candidate` were the text of `main`, so its imports start from there.
    pub fn load_with(root: &Root, main: &Path, candidate: Option<&str>, rules: Rules) -> Self {
        let mut config = Self::empty(rules);
        let files = read_with_imports(root, main, candidate, &mut config.notices);
        config.version = version_in_force(&files, rules).unwrap_or(config.version);
        let plugins = merged_plugins(&files, config.version, rules);
        let registry = at(&plugins, &[images_plugin(config.version, rules), "registry"]);
        let in_force = InForce { registry: registry.and_then(Value::as_table), root };
        for (file, table) in &files {
            let path =
                |keys| at(table, keys)?.as_str().filter(|text| !text.is_empty()).map(PathBuf::from);
            config.root_dir = path(&["root"]).or(config.root_dir);
            let server = ["plugins", "io.containerd.server.v1.grpc", "address"];
            config.socket = path(&["grpc", "address"]).or_else(|| path(&server)).or(config.socket);
            if strings(table.get("disabled_plugins")).any(is_cri) {
                config.cri_disabled_in = Some(file.clone());
            }
            let read_from = registry_plugin(table, &plugins, config.version, rules);
            config.notices.extend(ignored_keys(file, table, &plugins, read_from, in_force, rules));
        }
        config.notices.extend(not_imported(main, &files, in_force));
        let images = images_plugin(config.version, rules);
        let table = plugins.get(images).and_then(Value::as_table).cloned().unwrap_or_default();
        // The error is not shown, since it would quote the value.
        match serde_json::to_value(table).and_then(Images::deserialize) {
            Ok(images) => config.adopt(images, rules),
            Err(_) => config.notices.push(Notice::Unreadable {
                path: main.to_owned(),
                problem: Quoted::of(format!(
                    "a setting under plugins.\"{images}\" has the wrong type"
                )),
            }),
        }
        if files
            .iter()
            .any(|(_, table)| at(table, &["proxy_plugins", &config.snapshotter]).is_some())
        {
            let name = Quoted::of(&config.snapshotter);
            config.notices.push(Notice::from(ContainerdNotice::RemoteSnapshotter(name)));
        }
        config.verifiers =
            config.uses_transfer.then(|| VerifierConfig::read(&plugins, &files)).flatten();
        if config.uses_transfer {
            let number = |key| at(&plugins, &[TRANSFER, key]).and_then(Value::as_integer);
            config.set_downloads(
                number("max_concurrent_downloads").unwrap_or(3),
                number("concurrent_layer_fetch_buffer").unwrap_or(0),
                rules,
            );
        }
        config.lacks_unpack_config =
            config.uses_transfer && !transfer_unpacks_to(&plugins, &config.snapshotter, rules);
        let is_unreadable = config.notices.iter().any(|it| matches!(it, Notice::Unreadable { .. }));
        let on_disk = Files { tables: &files, version: config.version, rules };
        config.on_disk = on_disk.describe(root, main, is_unreadable);
        config.files = files.into_iter().map(|(file, _)| file).collect();
        config
    }

    /// Replaces what the files say with what a 1.x daemon says it loaded. 2.x does not tell.
    pub fn adopt_reported(&mut self, status_config: &str, rules: Rules) -> bool {
        let reported = serde_json::from_str::<serde_json::Value>(status_config)
            .ok()
            .filter(|json| json["registry"].is_object());
        let images = reported
            .filter(|_| !rules.has(Rule::Version2))
            .and_then(|json| Images::deserialize(json).ok());
        images.map(|images| self.adopt(images, rules)).is_some()
    }

    /// Leaves what `ctr` would use: no CRI settings, and the directories that it is given.
    pub fn keep_only_hosts_dir(&mut self, hosts_dir: &str, rules: Rules) {
        *self = Self {
            snapshotter: std::mem::take(&mut self.snapshotter),
            uses_transfer: false,
            progress_timeout: None,
            ..Self::empty(rules)
        };
        hosts_dir.clone_into(&mut self.registries.config_path);
    }

    fn adopt(&mut self, images: Images, rules: Rules) {
        let mut registries = images.registry;
        for (address, auth) in std::mem::take(&mut registries.auths) {
            let host = address
                .split_once("://")
                .map_or(&*address, |(_, rest)| rest.split('/').next().unwrap_or(rest));
            registries.configs.entry(host.to_owned()).or_default().auth = Some(auth);
        }
        if rules.has(Rule::Version2) {
            registries.configs.values_mut().for_each(|host| host.tls = None);
        }
        let yields = rules.has(Rule::DefaultYieldsToMirrors) && !registries.mirrors.is_empty();
        if registries.config_path.is_empty() && rules.has(Rule::DefaultPaths) && !yields {
            DEFAULT_CONFIG_PATH.clone_into(&mut registries.config_path);
        }
        let downloads = images.max_concurrent_downloads.unwrap_or(3);
        let pulls_locally = images.use_local_image_pull
            || images.discard_unpacked_layers
            || images.disable_snapshot_annotations == Some(false)
            || images.image_pull_with_sync_fs
            || downloads != 3
            || !(registries.mirrors.is_empty() && registries.configs.is_empty());
        self.uses_transfer = rules.has(Rule::Transfer) && !pulls_locally;
        self.set_downloads(downloads, images.concurrent_layer_fetch_buffer, rules);
        let snapshotter = if rules.has(Rule::Version2) {
            images.snapshotter
        } else {
            images.containerd.and_then(|old| old.snapshotter)
        };
        self.snapshotter =
            snapshotter.filter(|name| !name.is_empty()).unwrap_or_else(|| "overlayfs".into());
        self.sandbox_image = images.pinned_images.get("sandbox").cloned().or(images.sandbox_image);
        let configured = images.image_pull_progress_timeout.as_deref().and_then(go_duration);
        self.progress_timeout = rules
            .default_progress_timeout()
            .map(|default| configured.unwrap_or(default))
            .filter(|limit| !limit.is_zero());
        self.registries = registries;
    }

    fn set_downloads(&mut self, most: i64, part_size: i64, rules: Rules) {
        let fetches_parts = part_size >= 512 && most > 1;
        self.asks_for_ranges =
            rules.has(Rule::Transfer) && (fetches_parts || !rules.has(Rule::RangeOnlyForParts));
        self.downloads = usize::try_from(most).ok().filter(|&most| most > 0).unwrap_or(usize::MAX);
    }

    /// containerd's own logins, which its error messages may quote.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let logins = self.registries.configs.values().filter_map(|host| host.auth.as_ref());
        logins.flat_map(|auth| [&auth.password, &auth.encoded, &auth.identitytoken])
    }

    /// The table in which this daemon looks for `config_path`.
    pub fn registry_table(&self) -> String {
        match self.version {
            ..=1 => "[plugins.cri.registry]".into(),
            2 => format!("[plugins.\"{CRI_V2}\".registry]"),
            _ => format!("[plugins.\"{CRI_V3}\".registry]"),
        }
    }
}

fn transfer_unpacks_to(plugins: &Table, snapshotter: &str, rules: Rules) -> bool {
    match at(plugins, &[TRANSFER, "unpack_config"]).and_then(Value::as_array) {
        Some(entries) => entries
            .iter()
            .any(|entry| entry.get("snapshotter").and_then(Value::as_str) == Some(snapshotter)),
        None => {
            snapshotter == "overlayfs" || (snapshotter == "erofs" && rules.has(Rule::UnpacksErofs))
        }
    }
}
