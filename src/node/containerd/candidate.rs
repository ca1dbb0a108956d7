//! A config that containerd does not run with yet, and what would keep it from pulling.
//!
//! Only the checks that bear on pulls and on common slips are followed, not all of the daemon's.

use toml::{Table, Value};

use super::{Daemon, Installation, toml_text};
use crate::model::{
    Quoted,
    containerd::{CandidateFault, ConfigFlaw, Rule, Rules},
    profile::{Notice, Version, WhatIf},
};

/// The oldest 1.x release that was seen to refuse a newer config version. 1.6.20 takes any.
const CHECKS_CONFIG_VERSION: Version = Version(1, 7, 24);

impl Installation {
    /// What would fail every pull once `daemon` ran with the config that `what_if` has changed.
    pub fn candidate_fault(&self, daemon: &Daemon, what_if: &WhatIf) -> Option<CandidateFault> {
        let (config, registries) = (&self.config, &self.config.registries);
        let text = what_if.config.as_ref().map(|candidate| candidate.text.expose());
        let has_path = !registries.config_path.is_empty();
        // The candidate is known to parse, so only its types can have kept it from being read.
        let wrong_type = config.notices.iter().find_map(|notice| match notice {
            Notice::Unreadable { path, problem } if *path == self.config_file => {
                Some(ConfigFlaw::WrongType(problem.clone()))
            }
            _ => None,
        });
        if let Some(flaw) = text.and_then(|text| flaw(text, self.rules).or(wrong_type)) {
            Some(CandidateFault::WouldNotStart(flaw))
        } else if config.cri_disabled_in.is_some() {
            Some(CandidateFault::CriDisabled)
        } else if has_path && !registries.mirrors.is_empty() {
            Some(CandidateFault::MirrorsWithConfigPath)
        } else if has_path && registries.configs.values().any(|host| host.tls.is_some()) {
            Some(CandidateFault::TlsWithConfigPath)
        } else if config.lacks_unpack_config {
            Some(CandidateFault::NoUnpackConfig)
        } else {
            daemon.snapshotter_error(&config.snapshotter).map(CandidateFault::SnapshotterNotLoaded)
        }
    }
}

fn flaw(text: &str, rules: Rules) -> Option<ConfigFlaw> {
    let is_2 = rules.has(Rule::Version2);
    if is_2 && text.starts_with('\u{feff}') {
        return Some(ConfigFlaw::ByteOrderMark);
    }
    if let Some(problem) = toml_text::too_new(text, true).filter(|_| !is_2) {
        return Some(ConfigFlaw::NewSyntax(Quoted::of(problem)));
    }
    let table = toml_text::parse(text).ok()?;
    let Some(version) = table.get("version")?.as_integer() else {
        return Some(ConfigFlaw::VersionNotANumber);
    };
    let newest = match (rules.has(Rule::MigratesEachFile), is_2) {
        (true, _) => Some(4),
        (_, true) => Some(3),
        _ => (rules.version >= CHECKS_CONFIG_VERSION).then_some(2),
    };
    if let Some(newest) = newest.filter(|&newest| version > newest) {
        return Some(ConfigFlaw::VersionTooNew { newest });
    }
    // 2.x passes over a table that it does not know.
    let tables = table.get("plugins").and_then(Value::as_table).filter(|_| !is_2);
    let mut names = toml_text::strings(table.get("disabled_plugins"))
        .chain(tables.into_iter().flat_map(Table::keys).map(String::as_str));
    let short = names.find(|name| name.split('.').count() < if is_2 { 2 } else { 4 });
    short.filter(|_| version >= 2).map(|name| ConfigFlaw::ShortPluginName(Quoted::of(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is what `containerd config dump` does in that release.
    #[test]
    fn a_file_is_refused_by_the_releases_that_refuse_it() {
        for (text, refused) in [
            ("\u{feff}version = 2", [false, false, true]),
            ("version = 2\r\n[debug]\r\n", [false, false, false]),
            ("version = 2\ndebug = { level = 'info', }", [true, true, false]),
            ("version = '2'", [true, true, true]),
            ("version = 3", [false, true, false]),
            ("version = 4", [false, true, true]),
            ("version = 2\n[plugins.cri]", [true, true, false]),
            ("version = 2\ndisabled_plugins = ['aufs']", [true, true, true]),
            ("disabled_plugins = ['aufs']", [false, false, false]),
        ] {
            let is_refused = |version| flaw(text, Rules::of(version)).is_some();
            assert_eq!(["1.6.20", "1.7.24", "2.1.9"].map(is_refused), refused, "{text}");
        }
    }
}
