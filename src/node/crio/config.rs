//! `[crio.image]`, from the running daemon or from its files.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use toml::{Table, Value};

use crate::{
    model::go_duration,
    node::host::{Flags, Root},
};

/// How deep `crio.conf.d` is searched, so that a link to itself ends.
const MAX_DEPTH: usize = 4;

/// An empty text stands for a setting that is not made.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ImageConfig {
    pub global_auth_file: String,
    pub namespaced_auth_dir: String,
    pub pause_image: String,
    pub pause_image_auth_file: String,
    pub signature_policy: String,
    pub signature_policy_dir: String,
    pub short_name_mode: String,
    pub big_files_temporary_dir: String,
    pub insecure_registries: Vec<String>,
    /// A Go duration, or nanoseconds.
    pull_progress_timeout: Option<Value>,
}

impl ImageConfig {
    pub fn of(table: &Table) -> Option<Self> {
        table.clone().try_into().ok()
    }

    pub fn progress_timeout(&self) -> Option<Duration> {
        let timeout = match self.pull_progress_timeout.as_ref()? {
            Value::Integer(nanoseconds) => Duration::from_nanos((*nanoseconds).try_into().ok()?),
            value => go_duration(value.as_str()?)?,
        };
        (!timeout.is_zero()).then_some(timeout)
    }

    /// Whether the setting `key` is the same in both. Keys that no pull depends on always are.
    pub fn agrees_on(&self, other: &Self, key: &str) -> bool {
        match key {
            "global_auth_file" => self.global_auth_file == other.global_auth_file,
            "pause_image" => self.pause_image == other.pause_image,
            "pause_image_auth_file" => self.pause_image_auth_file == other.pause_image_auth_file,
            "signature_policy" => self.signature_policy == other.signature_policy,
            "signature_policy_dir" => self.signature_policy_dir == other.signature_policy_dir,
            "short_name_mode" => self.short_name_mode == other.short_name_mode,
            "big_files_temporary_dir" => {
                self.big_files_temporary_dir == other.big_files_temporary_dir
            }
            "pull_progress_timeout" => self.progress_timeout() == other.progress_timeout(),
            _ => true,
        }
    }
}

/// The `[crio.image]` of a config, which is empty if it has none. None if it is not TOML.
pub fn image_table(text: &str) -> Option<Table> {
    let config: Table = text.parse().ok()?;
    let image = config.get("crio").and_then(|crio| crio.get("image")?.as_table());
    Some(image.cloned().unwrap_or_default())
}

/// The files that a start reads.
pub struct ConfigFiles {
    /// Each with its `[crio.image]`, the one that wins last.
    pub files: Vec<(PathBuf, Table)>,
    pub patterns: Vec<PathBuf>,
}

impl ConfigFiles {
    pub fn read(root: &Root, flags: &Flags) -> Self {
        let main = flags.path(&["config", "c"]).unwrap_or("/etc/crio/crio.conf".as_ref());
        let directory =
            flags.path(&["config-dir", "d"]).unwrap_or("/etc/crio/crio.conf.d".as_ref());
        let mut paths = vec![main.to_owned()];
        add_files(root, directory, MAX_DEPTH, &mut paths);
        let read = |path: PathBuf| Some((path.clone(), image_table(&root.read_text(path).ok()?)?));
        Self {
            files: paths.into_iter().filter_map(read).collect(),
            patterns: vec![main.to_owned(), directory.join("*")],
        }
    }

    pub fn merged(&self) -> ImageConfig {
        let all = self.files.iter().flat_map(|(_, table)| table.clone());
        ImageConfig::of(&all.collect()).unwrap_or_default()
    }

    /// The files that have the last word on a setting which `running` has otherwise.
    pub fn differing_from<'a>(
        &'a self,
        running: &'a ImageConfig,
    ) -> impl Iterator<Item = &'a Path> {
        let merged = self.merged();
        let differs = move |at: usize, key: &String| {
            let is_last = self.files[at + 1..].iter().all(|(_, later)| !later.contains_key(key));
            is_last && !merged.agrees_on(running, key)
        };
        let files = self.files.iter().enumerate();
        let differing =
            files.filter(move |(at, (_, table))| table.keys().any(|key| differs(*at, key)));
        differing.map(|(_, (path, _))| path.as_path())
    }
}

/// Every file counts, whatever its name.
fn add_files(root: &Root, directory: &Path, depth: usize, paths: &mut Vec<PathBuf>) {
    for path in root.list(directory) {
        if !root.metadata(&path).is_ok_and(|found| found.is_dir()) {
            paths.push(path);
        } else if depth > 0 {
            add_files(root, &path, depth - 1, paths);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::host::fixture;

    #[test]
    fn only_the_file_with_the_last_word_can_differ_from_the_daemon() {
        let (_base, root) = fixture(&[
            (
                "/etc/crio/crio.conf",
                "[crio.image]\npause_image = 'a'\npull_progress_timeout = '1m'",
            ),
            ("/etc/crio/crio.conf.d/old/10.bak", "[crio.image]\npause_image = 'b'"),
        ]);
        let files = ConfigFiles::read(&root, &Flags::default());
        let differing = |running: &str| {
            let running = ImageConfig::of(&running.parse().unwrap()).unwrap();
            files.differing_from(&running).map(Path::to_owned).collect::<Vec<_>>()
        };
        assert!(differing("pause_image = 'b'\npull_progress_timeout = '1m0s'").is_empty());
        assert_eq!(
            differing("pause_image = 'a'\npull_progress_timeout = 60000000000"),
            [Path::new("/etc/crio/crio.conf.d/old/10.bak")]
        );
    }
}
