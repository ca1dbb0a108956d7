//! What dockerd's `/info` says of its running settings.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;

use super::config::settings_of;
use crate::model::{Secret, docker::RegistrySettings};

/// It gives null for a list that is empty.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Info {
    pub server_version: String,
    pub driver: String,
    driver_status: Option<Vec<Vec<String>>>,
    pub docker_root_dir: PathBuf,
    /// Each with its login masked.
    pub http_proxy: Secret,
    pub https_proxy: Secret,
    pub no_proxy: Secret,
    pub live_restore_enabled: bool,
    registry_config: Option<RegistryConfig>,
    #[serde(rename = "Containerd")]
    store: Option<StoreInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct RegistryConfig {
    mirrors: Option<Vec<String>>,
    #[serde(rename = "InsecureRegistryCIDRs")]
    ranges: Option<Vec<String>>,
    index_configs: Option<BTreeMap<String, Index>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Index {
    secure: bool,
}

/// The daemon behind dockerd. A release before 27 does not report it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct StoreInfo {
    pub address: PathBuf,
    namespaces: BTreeMap<String, String>,
}

impl StoreInfo {
    pub fn namespace(&self) -> &str {
        self.namespaces.get("Containers").map_or("moby", String::as_str)
    }
}

impl Info {
    pub fn registries(&self) -> RegistrySettings {
        let Some(config) = &self.registry_config else { return RegistrySettings::default() };
        let names = config.index_configs.iter().flatten().filter(|(_, index)| !index.secure);
        let insecure = names.map(|(name, _)| name).chain(config.ranges.iter().flatten());
        settings_of(config.mirrors.iter().flatten(), insecure)
    }

    /// None with the classic store.
    pub fn image_store(&self) -> Option<StoreInfo> {
        let mut status = self.driver_status.iter().flatten();
        let is_new = status.any(|row| row.first().is_some_and(|key| key == "driver-type"));
        is_new.then(|| self.store.clone().unwrap_or_default())
    }
}
