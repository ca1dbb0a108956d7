//! The running kubelet's settings: its runtime, its credential sources and its disk thresholds.

mod endpoint;
mod pulling;

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, de::DeserializeOwned};

use self::pulling::Pulling;
use super::{
    Flags, Process, Root,
    distribution::{rancher, service::Service},
};
use crate::model::profile::{Distribution, Env, Eviction, Threshold};

const PROGRAMS: [&str; 5] = ["kubelet", "kubelite", "k3s", "k3s-server", "k3s-agent"];
const DEFAULT_EVICTION: &str =
    "nodefs.available<10%,imagefs.available<15%,nodefs.inodesFree<5%,imagefs.inodesFree<5%";
const K3S_EVICTION: &str = "nodefs.available<5%,imagefs.available<5%";
const DEFAULT_IMAGE_GC_PERCENT: u8 = 85;
pub const DEFAULT_ROOT_DIR: &str = "/var/lib/kubelet";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConfigFile {
    eviction_hard: Option<BTreeMap<String, serde_json::Value>>,
    eviction_soft: Option<BTreeMap<String, serde_json::Value>>,
    merge_default_eviction_settings: bool,
    #[serde(rename = "imageGCHighThresholdPercent")]
    image_gc_percent: Option<u8>,
}

#[derive(Clone, Debug)]
pub struct Kubelet {
    pub process: Process,
    /// Its program is a kubelet by name too, and not only its process, which can be renamed.
    pub genuine: bool,
    pub root: Root,
    pub env: Env,
    /// k3s overwrites its environment, so `env` is then taken from the service's files.
    pub env_is_guess: bool,
    pub cwd: PathBuf,
    pub root_dir: PathBuf,
    pub runtime_socket: Option<PathBuf>,
    /// None where its images come from `runtime_socket`.
    pub image_socket: Option<PathBuf>,
    /// The credential providers' config and the directory of their programs.
    pub providers: Option<(PathBuf, PathBuf)>,
    pub eviction: Eviction,
    pub pulling: Pulling,
}

impl Kubelet {
    /// The thresholds to assume of a kubelet that is installed, but out of sight.
    pub fn default_eviction() -> Eviction {
        eviction(&Flags::default(), &[], DEFAULT_EVICTION)
    }

    /// The runtime's socket by kubelet's files, for one that is not running or is out of sight.
    pub fn installed_socket(root: &Root) -> Option<PathBuf> {
        endpoint::installed_socket(root)
    }

    /// Whether one runs that only root could read.
    pub fn is_out_of_reach() -> bool {
        let is_kubelet = |process: &Process| {
            process.name().is_some_and(|name| PROGRAMS.contains(&name.as_str()))
        };
        !Process::own().is_root() && Process::all().filter(is_kubelet).any(Process::is_root)
    }

    /// The oldest process with a kubelet's name that is root in `beside`'s PID and user namespaces.
    pub fn find(beside: Process, node: &Root) -> Option<Self> {
        let shares = |process: Process, kind| {
            process.namespace(kind).is_some() && process.namespace(kind) == beside.namespace(kind)
        };
        let process = beside
            .and_all_others()
            .filter(|process| process.name().is_some_and(|name| PROGRAMS.contains(&name.as_str())))
            .filter(|&process| {
                process.is_root() && shares(process, "pid") && shares(process, "user")
            })
            .filter(|process| {
                !process
                    .flags()
                    .0
                    .iter()
                    .any(|word| ["kubectl", "crictl", "ctr"].contains(&word.as_str()))
            })
            .filter_map(|process| Some((process.start_ticks()?, process)))
            .min_by_key(|&(started, _)| started)?
            .1;
        let root = process.root().unwrap_or_else(|| node.clone());
        let name = process.name()?;
        let flags = all_flags(&name, process, &root);
        let cwd = process.link("cwd").unwrap_or_else(|| "/".into());
        let path = |flag| flags.path(&[flag]).map(|path| cwd.join(path));

        let config_files = endpoint::config_files(&flags, &cwd, &root);
        let texts: Vec<_> = config_files.iter().filter_map(|it| root.read_text(it).ok()).collect();
        let program = process.link("exe").unwrap_or_default();
        let program = program.file_name().unwrap_or_default().to_string_lossy();
        let providers =
            path("image-credential-provider-config").zip(path("image-credential-provider-bin-dir"));
        Some(Self {
            genuine: PROGRAMS.iter().any(|known| program.starts_with(known)),
            env: process.env().unwrap_or_default(),
            env_is_guess: false,
            root_dir: path("root-dir").unwrap_or_else(|| DEFAULT_ROOT_DIR.into()),
            runtime_socket: endpoint::runtime_socket(&flags, &config_files, &root),
            image_socket: endpoint::image_socket(&flags, &parse_all(&texts)),
            providers: providers
                .filter(|(config, _)| !name.starts_with("k3s") || root.exists(config)),
            eviction: eviction(
                &flags,
                &parse_all(&texts),
                if name.starts_with("k3s") { K3S_EVICTION } else { DEFAULT_EVICTION },
            ),
            pulling: Pulling::read(&flags, &parse_all(&texts), !name.starts_with("k3s")),
            process,
            root,
            cwd,
        })
    }
}

fn parse_all<T: DeserializeOwned>(texts: &[String]) -> Vec<T> {
    texts.iter().filter_map(|text| serde_saphyr::from_str(text).ok()).collect()
}

/// k3s and MicroK8s embed kubelet, and keep its flags elsewhere.
fn all_flags(program: &str, process: Process, root: &Root) -> Flags {
    let own = process.flags();
    if let Some(file) = own.path(&["kubelet-args-file"]) {
        let text = root.read_text(file).unwrap_or_default().replace(['"', '\''], "");
        let text = text
            .replace("${SNAP_COMMON}", "/var/snap/microk8s/common")
            .replace("${SNAP_DATA}", "/var/snap/microk8s/current");
        return Flags(text.split_whitespace().map(String::from).collect());
    }
    if !program.starts_with("k3s") {
        return own;
    }
    let service = Service::find(Distribution::K3s, Some(process), root);
    rancher::kubelet_flags(&rancher::settings(&service, root))
}

/// Every disk threshold in force. Which of kubelet's file systems containerd uses is not worked
/// out: the strictest threshold is the safe one.
fn eviction(flags: &Flags, files: &[ConfigFile], defaults: &str) -> Eviction {
    type Signals = BTreeMap<String, String>;
    let listed = |list: &str| -> Signals {
        list.split(',')
            .filter_map(|rule| rule.split_once('<'))
            .map(|(signal, least)| (signal.into(), least.into()))
            .collect()
    };
    let set =
        |flag: &str, field: fn(&ConfigFile) -> Option<&BTreeMap<String, serde_json::Value>>| {
            let plain = |value: &serde_json::Value| {
                value.as_str().map_or_else(|| value.to_string(), String::from)
            };
            let maps: Vec<_> = files.iter().filter_map(field).collect();
            let merged: Signals = maps
                .iter()
                .copied()
                .flatten()
                .map(|(signal, least)| (signal.clone(), plain(least)))
                .collect();
            flags.get(&[flag]).map(listed).or((!maps.is_empty()).then_some(merged))
        };
    let given = set("eviction-hard", |file| file.eviction_hard.as_ref());
    let keeps_defaults =
        given.is_none() || files.iter().any(|file| file.merge_default_eviction_settings);
    let mut hard = if keeps_defaults { listed(defaults) } else { Signals::new() };
    hard.extend(given.into_iter().flatten());
    let soft = set("eviction-soft", |file| file.eviction_soft.as_ref()).unwrap_or_default();
    let of = |suffix: &str| {
        let signals = hard.iter().chain(&soft).filter(|(signal, _)| signal.ends_with(suffix));
        signals.filter_map(|(_, least)| parse_threshold(least)).collect()
    };
    Eviction {
        bytes: of("fs.available"),
        inodes: of("fs.inodesFree"),
        image_gc: image_gc(flags, files),
    }
}

/// A share such as `10%`, or an amount such as `500Mi`.
pub fn parse_threshold(text: &str) -> Option<Threshold> {
    let Some(percent) = text.strip_suffix('%') else {
        return parse_size::parse_size(text).ok().map(Threshold::Amount);
    };
    // To kubelet, 100% switches the signal off.
    let percent = percent.parse::<f64>().ok().filter(|&percent| percent < 100.0)?;
    Some(Threshold::Share(percent / 100.0))
}

fn image_gc(flags: &Flags, files: &[ConfigFile]) -> Option<Threshold> {
    let used = flags
        .get(&["image-gc-high-threshold"])
        .and_then(|percent| percent.parse().ok())
        .or_else(|| files.iter().rev().find_map(|file| file.image_gc_percent))
        .unwrap_or(DEFAULT_IMAGE_GC_PERCENT);
    // 100 switches it off. Kubelet rounds the used share up, so 85 is reached below 16% free.
    (used < 100).then(|| Threshold::Share(f64::from(101 - used) / 100.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floors(flags: &[&str], file: &str) -> (Vec<u64>, Vec<u64>) {
        let flags = Flags(flags.iter().map(ToString::to_string).collect());
        let found = eviction(&flags, &[serde_saphyr::from_str(file).unwrap()], DEFAULT_EVICTION);
        let amounts = |all: Vec<Threshold>| all.into_iter().map(|least| least.of(1000)).collect();
        (amounts(found.bytes), amounts(found.inodes))
    }

    #[test]
    fn setting_one_signal_drops_the_other_defaults() {
        assert_eq!(floors(&[], "kind: KubeletConfiguration"), (vec![150, 100], vec![50, 50]));
        assert_eq!(floors(&[], "evictionHard: {memory.available: 1Mi}"), (vec![], vec![]));
        assert_eq!(
            floors(
                &[],
                "evictionHard: {nodefs.available: 2Ki}\nmergeDefaultEvictionSettings: true"
            )
            .0,
            [150, 2048]
        );
    }

    #[test]
    fn image_collection_starts_where_kubelets_rounding_puts_it() {
        let floor = |flags: &[&str], file| {
            let flags = Flags(flags.iter().map(ToString::to_string).collect());
            image_gc(&flags, &[serde_saphyr::from_str(file).unwrap()]).map(|least| least.of(100))
        };
        assert_eq!(floor(&[], "kind: KubeletConfiguration"), Some(16));
        assert_eq!(floor(&[], "imageGCHighThresholdPercent: 51"), Some(50));
        assert_eq!(
            floor(&["--image-gc-high-threshold=100"], "imageGCHighThresholdPercent: 51"),
            None
        );
    }

    #[test]
    fn flags_win_and_soft_thresholds_count() {
        let file = "evictionHard: {nodefs.available: 50%}\nevictionSoft: {imagefs.inodesFree: 7}";
        assert_eq!(
            floors(&["--eviction-hard=nodefs.available<1k,imagefs.available<100%"], file),
            (vec![1000], vec![7])
        );
    }
}
