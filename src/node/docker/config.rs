//! `daemon.json`: what a reload or a restart would load.

use std::{collections::BTreeMap, sync::LazyLock};

use ipnet::IpNet;
use regex::Regex;
use serde::Deserialize;

use crate::model::{
    Quoted, Secret,
    docker::{ConfigOutline, RegistrySettings},
    profile::{Address, FileState},
};

/// dockerd adds these to every list.
pub const LOOPBACK: [&str; 2] = ["127.0.0.0/8", "::1/128"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct DaemonConfig {
    registry_mirrors: Option<Vec<String>>,
    insecure_registries: Option<Vec<String>>,
    /// By `http-proxy`, `https-proxy` and `no-proxy`.
    pub proxies: BTreeMap<String, Secret>,
}

impl DaemonConfig {
    /// The error never quotes the file. dockerd takes an empty one, and a byte order mark.
    pub fn parse(text: &str) -> Result<Self, Quoted> {
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        serde_json::from_str(text).map_err(|error| {
            let what =
                if error.is_data() { "a value has the wrong type" } else { "it is not JSON" };
            Quoted::of(format!("{what} (line {}, column {})", error.line(), error.column()))
        })
    }

    /// A reload leaves a setting as it is where the file lacks its key.
    pub fn after_reload(&self, running: &RegistrySettings) -> RegistrySettings {
        let (mirrors, insecure) = (&self.registry_mirrors, &self.insecure_registries);
        let written = settings_of(mirrors.iter().flatten(), insecure.iter().flatten());
        RegistrySettings {
            mirrors: if mirrors.is_some() { written.mirrors } else { running.mirrors.clone() },
            insecure: if insecure.is_some() { written.insecure } else { running.insecure.clone() },
        }
    }
}

/// In one spelling, so that the file's can be compared with the daemon's.
pub fn settings_of<'a>(
    mirrors: impl Iterator<Item = &'a String>,
    insecure: impl Iterator<Item = &'a String>,
) -> RegistrySettings {
    let mut settings = RegistrySettings::default();
    for mut mirror in mirrors.filter_map(|url| Address::parse(url).ok()) {
        mirror.path = format!("{}/v2", mirror.path.trim_end_matches('/'));
        if !settings.mirrors.contains(&mirror) {
            settings.mirrors.push(mirror);
        }
    }
    let plain = |entry: &String| match entry.parse::<IpNet>() {
        Ok(range) => range.trunc().to_string(),
        Err(_) => entry.rsplit("://").next().unwrap_or(entry).to_owned(),
    };
    settings.insecure = insecure.map(plain).filter(|it| !LOOPBACK.contains(&it.as_str())).collect();
    settings.insecure.sort();
    settings.insecure.dedup();
    settings
}

/// `text` has parsed, so the first match of a key is that key.
pub fn outline(file: FileState, text: &str) -> ConfigOutline {
    static LIST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""insecure-registries"\s*:\s*\["#).expect("valid"));
    let list = LIST.find(text).map(|found| found.end());
    let object = text.find('{').map(|at| at + 1);
    let mentions = text.matches("\"insecure-registries\"").count();
    let is_plain = mentions == usize::from(list.is_some()) && text.len() as u64 == file.size;
    match list.or(object).filter(|_| is_plain) {
        Some(offset) => {
            let is_empty = text[offset..].trim_start().starts_with([']', '}']);
            ConfigOutline::Object { file, offset, has_list: list.is_some(), is_empty }
        }
        None => ConfigOutline::Opaque,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reload_keeps_what_the_file_leaves_out() {
        let strings = |text: &str| [text.to_owned()];
        let running = settings_of(strings("https://m.test/").iter(), strings("10.0.0.0/8").iter());
        let after = |text| DaemonConfig::parse(text).unwrap().after_reload(&running);
        for same in [
            "",
            "\u{feff}{\r\n}\r\n",
            r#"{"registry-mirrors": ["https://m.test"], "debug": true}"#,
            r#"{"insecure-registries": ["10.1.2.3/8", "127.0.0.0/8"]}"#,
        ] {
            assert_eq!(after(same), running, "{same}");
        }
        assert!(after(r#"{"registry-mirrors": []}"#).mirrors.is_empty());
        assert_eq!(after(r#"{"insecure-registries": ["http://a:1"]}"#).insecure, ["a:1"]);
        assert!(DaemonConfig::parse(r#"{"debug": true,}"#).is_err());
    }

    #[test]
    fn where_an_entry_can_be_added() {
        for (text, expected) in [
            ("{}", Some((1, false, true))),
            (r#" {"debug": true}"#, Some((2, false, false))),
            (r#"{"insecure-registries" : [ ]}"#, Some((26, true, true))),
            (r#"{"insecure-registries":["a"]}"#, Some((24, true, false))),
            (r#"{"insecure-registries": null}"#, None),
            ("", None),
        ] {
            let file = FileState { size: text.len() as u64, ..FileState::default() };
            let found = match outline(file, text) {
                ConfigOutline::Object { offset, has_list, is_empty, .. } => {
                    Some((offset, has_list, is_empty))
                }
                _ => None,
            };
            assert_eq!(found, expected, "{text}");
        }
    }
}
