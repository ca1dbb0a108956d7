//! The service of a distribution that starts containerd itself, and how it was started.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::{
    model::profile::{Distribution, Env, EnvSource, ServiceFiles},
    node::host::{Environment, Flags, Process, Root},
};

/// The first that has a file of some name hides the others'.
const UNIT_DIRS: [&str; 4] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
];
/// The variables that bear on a pull.
const OF_A_PULL: [&str; 9] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
    "GODEBUG",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

pub struct Service {
    pub distribution: Distribution,
    /// Without `.service`.
    pub unit: Option<String>,
    process: Option<Process>,
}

impl Service {
    /// `member` is the service's own process, or one that it started.
    pub fn find(distribution: Distribution, member: Option<Process>, root: &Root) -> Self {
        let Some(program) = distribution.layout().program else {
            // Only the innermost unit, as a node may itself run under another containerd.
            let cgroups = member.and_then(|it| it.text("cgroup")).unwrap_or_default();
            let mut innermost = cgroups.lines().filter_map(|line| line.rsplit('/').next());
            let unit = innermost.find_map(|name| unit_name(distribution.layout().daemon, name));
            return Self { distribution, unit, process: None };
        };
        let process = member.and_then(|member| main_process(program, member));
        let of_cgroup = |it: Process| unit_in_cgroup(program, &it.text("cgroup")?);
        let of_role = || unit_for_role(distribution, &process?.name()?, &process?.flags());
        let unit = (process.into_iter().chain(member).find_map(of_cgroup))
            .or_else(of_role)
            .or_else(|| installed_unit(program, root));
        Self { distribution, unit, process }
    }

    /// k3s overwrites its command line with a title, and then only its unit has the flags.
    pub fn flags(&self, root: &Root) -> Flags {
        let own = self.process.map(Process::flags);
        own.filter(|flags| flags.0.iter().any(|word| word.starts_with('-')))
            .unwrap_or_else(|| exec_start(&self.unit_text(root)))
    }

    /// From the process, or else from where its unit takes variables.
    pub fn variable(&self, name: &str, root: &Root) -> Option<String> {
        let files = self.unit.iter().flat_map(|unit| {
            let patterns = self.distribution.layout().env_files.iter();
            patterns.filter_map(move |pattern| root.read_text(for_unit(pattern, unit)?).ok())
        });
        let texts = files.chain([self.unit_text(root)]);
        let mut all = (self.process.and_then(Process::env).into_iter())
            .chain(texts.map(|text| Env::parse_file(&text)));
        all.find_map(|env| env.get(name).map(String::from))
    }

    /// The unit's file, and then its drop-ins.
    fn unit_text(&self, root: &Root) -> String {
        let Some(unit) = &self.unit else { return String::new() };
        let files = unit_files(unit, root);
        files.iter().filter_map(|file| root.read_text(file).ok()).collect::<Vec<_>>().join("\n")
    }
}

/// The unit's file, and then its drop-ins, in the order in which systemd applies them.
fn unit_files(unit: &str, root: &Root) -> Vec<PathBuf> {
    let files = UNIT_DIRS.map(|directory| PathBuf::from(format!("{directory}/{unit}.service")));
    let in_directory = |file: &PathBuf| root.glob(&file.with_extension("service.d").join("*.conf"));
    let by_name = |file: PathBuf| (file.file_name().map(ToOwned::to_owned), file);
    let drop_ins: BTreeMap<_, _> = files.iter().rev().flat_map(in_directory).map(by_name).collect();
    let main = files.into_iter().find(|file| root.exists(file));
    main.into_iter().chain(drop_ins.into_values()).collect()
}

/// Where the environment of containerd's `unit` is set. `running` is the daemon's.
pub fn service_files(
    distribution: Distribution,
    unit: Option<&str>,
    root: &Root,
    running: &Environment,
) -> ServiceFiles {
    let usual = distribution.layout().env_files.first().copied().unwrap_or_default();
    let env_file = match distribution {
        Distribution::K3s | Distribution::Rke2 => unit.and_then(|unit| for_unit(usual, unit)),
        Distribution::MicroK8s => Some(usual.into()),
        _ => None,
    };
    let unit = unit.unwrap_or(distribution.layout().daemon);
    let files = unit_files(unit, root);
    let mut assigned = Vec::new();
    let mut env_files = Vec::new();
    for file in &files {
        let text = root.read_text(file).unwrap_or_default().replace("\\\n", " ").replace("%%", "%");
        for line in text.lines().map(str::trim) {
            if let Some(named) = line.strip_prefix("EnvironmentFile=") {
                env_files.push(PathBuf::from(named.trim_start_matches('-')));
            } else if line.starts_with("Environment=") {
                assigned.push((file.clone(), Env::parse_file(line)));
            }
        }
    }
    env_files.extend(env_file.iter().map(PathBuf::from));
    let mut from_files = Vec::new();
    for file in &env_files {
        let env = Env::parse_file(&root.read_text(file).unwrap_or_default());
        from_files.extend(env.iter().map(|(name, _)| (name.to_owned(), file.clone())));
        assigned.push((file.clone(), env));
    }
    let directory = PathBuf::from(format!("{}/{unit}.service.d", UNIT_DIRS[0]));
    let sources = [&files[..], &env_files, std::slice::from_ref(&directory)].concat();
    let identity = root.identity(&directory);
    let is_same = |other: &PathBuf| *other != directory && root.identity(other) == identity;
    let of_unit =
        |directory| ["", ".d/*.conf"].map(|end| format!("{directory}/{unit}.service{end}"));
    let drop_ins = files.iter().filter(|file| file.extension().is_some_and(|end| end == "conf"));
    let name = |file: &PathBuf| Some(file.file_name()?.to_str()?.to_owned());
    let with_state = |file: String| {
        let state = root.read_with_state(file.as_ref()).map(|(state, _)| state);
        (file.into(), state)
    };
    ServiceFiles {
        drop_ins: drop_ins.filter_map(name).collect(),
        drop_ins_shared_with: root.list(UNIT_DIRS[0]).into_iter().find(is_same),
        pending: pending(distribution, &assigned, &sources, running),
        patterns: UNIT_DIRS.iter().flat_map(of_unit).map(PathBuf::from).chain(env_files).collect(),
        from_files,
        env_file: env_file.map(with_state),
        go_debug: None,
    }
}

/// The variables of a pull that a restart would change. `assigned` is what each of the service's
/// files sets, the one that wins last, and `sources` are all places where a variable could be set.
fn pending(
    distribution: Distribution,
    assigned: &[(PathBuf, Env)],
    sources: &[PathBuf],
    running: &Environment,
) -> Vec<(String, PathBuf)> {
    if !matches!(running.source, EnvSource::Daemon(_)) {
        return Vec::new();
    }
    let is_new = |file: &&PathBuf| running.changed(file).is_some();
    let is_passed_on = distribution.layout().program.is_some();
    let set = |name: &str| {
        assigned
            .iter()
            .rev()
            .find_map(|(file, env)| Some((file, env.iter().find(|(own, _)| *own == name)?.1)))
    };
    let changed_by = |name: &str| {
        let now = running.env.get(name).unwrap_or_default();
        let own =
            set(&format!("{}{name}", distribution.layout().env_prefix)).filter(|_| is_passed_on);
        match own.or_else(|| set(name)) {
            Some((_, value)) if value == now => None,
            // k3s adds to the value, and a shell expands it, so only the file's age can tell.
            Some((file, value)) if is_passed_on || value.contains('$') => Some(file).filter(is_new),
            Some((file, _)) => Some(file),
            // It was taken out, or else it comes from systemd itself.
            None => sources.iter().find(is_new).filter(|_| !now.is_empty()),
        }
    };
    OF_A_PULL
        .iter()
        .filter_map(|&name| Some((name.to_owned(), changed_by(name)?.clone())))
        .collect()
}

/// A pattern such as `/etc/default/k3s*` for one unit.
fn for_unit(pattern: &str, unit: &str) -> Option<String> {
    let (start, end) = pattern.split_once('*')?;
    Some(format!("{}/{unit}{end}", start.rsplit_once('/')?.0))
}

fn main_process(program: &str, member: Process) -> Option<Process> {
    let is_named = |process: &Process| {
        let name = process.name().unwrap_or_default();
        name.strip_prefix(program).is_some_and(|rest| ["", "-server", "-agent"].contains(&rest))
    };
    let is_beside = |process: &Process| {
        ["pid", "user"].iter().all(|kind| process.namespace(kind) == member.namespace(kind))
    };
    let named = member.and_all_others().filter(is_named).filter(is_beside);
    let aged = named.filter(|it| it.is_root()).filter_map(|it| Some((it.start_ticks()?, it)));
    aged.min_by_key(|&(started, _)| started).map(|(_, process)| process)
}

/// The name goes into lines to type, so it must be a plain word.
fn unit_name(program: &str, file: &str) -> Option<String> {
    let name = file.strip_suffix(".service").filter(|name| name.starts_with(program))?;
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    is_plain.then(|| name.to_owned())
}

fn unit_in_cgroup(program: &str, text: &str) -> Option<String> {
    text.split(['/', '\n']).find_map(|part| unit_name(program, part))
}

fn unit_for_role(distribution: Distribution, name: &str, flags: &Flags) -> Option<String> {
    let [server, worker] = distribution.layout().units?;
    let words = flags.0.iter().flat_map(|word| word.split_whitespace());
    name.rsplit('-').take(1).chain(words).find_map(|word| match word {
        "server" | "controller" => Some(server.to_owned()),
        "agent" | "worker" => Some(worker.to_owned()),
        _ => None,
    })
}

/// The only one that is enabled, or else the only one that was set up.
fn installed_unit(program: &str, root: &Root) -> Option<String> {
    let only_one = |directory: &Path| {
        let name = |file: &PathBuf| unit_name(program, file.file_name()?.to_str()?);
        let mut names: Vec<_> = root.list(directory).iter().filter_map(name).collect();
        names.pop().filter(|_| names.is_empty())
    };
    let units = Path::new(UNIT_DIRS[0]);
    only_one(&units.join("multi-user.target.wants")).or_else(|| only_one(units))
}

/// The words of the last `ExecStart`. No value that the probe reads holds a space.
fn exec_start(unit: &str) -> Flags {
    let joined = unit.replace("\\\n", " ").replace(['"', '\''], "");
    let line = joined.lines().rev().find_map(|line| line.trim().strip_prefix("ExecStart="));
    Flags(line.unwrap_or_default().split_whitespace().map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::host::fixture;

    #[test]
    fn a_cgroup_names_only_a_plain_unit_of_the_distribution() {
        for (text, unit) in [
            ("0::/system.slice/k3s-agent.service\n", Some("k3s-agent")),
            ("2:cpu:/\n1:name=systemd:/system.slice/k3s-edge.service/x\n", Some("k3s-edge")),
            ("0::/system.slice/ssh.service\n", None),
            ("0::/k3s;reboot.service\n", None),
        ] {
            assert_eq!(unit_in_cgroup("k3s", text).as_deref(), unit);
        }
    }

    #[test]
    fn a_role_names_its_unit() {
        use Distribution::{K0s, K3s, Rke2};
        for (distribution, name, title, unit) in [
            (K3s, "k3s-server", "", Some("k3s")),
            (K3s, "k3s", "/usr/local/bin/k3s agent", Some("k3s-agent")),
            (Rke2, "rke2", "/usr/bin/rke2 server", Some("rke2-server")),
            (K0s, "k0s", "k0s worker", Some("k0sworker")),
            (K3s, "k3s", "k3s kubectl", None),
        ] {
            let flags = Flags(vec![title.into()]);
            assert_eq!(unit_for_role(distribution, name, &flags).as_deref(), unit);
        }
    }

    #[test]
    fn a_service_that_is_down_is_known_by_its_files() {
        let (_base, root) = fixture(&[
            ("/etc/systemd/system/k3s.service", ""),
            (
                "/etc/systemd/system/k3s-agent.service",
                "ExecStart=/bin/k3s \\\n agent \\\n\t'--data-dir' \\\n\t'/d' \\\n\n",
            ),
            ("/etc/systemd/system/k3s-agent.service.env", "K3S_CONFIG_FILE='/c'"),
            ("/etc/systemd/system/multi-user.target.wants/k3s-agent.service", ""),
        ]);
        let service = Service::find(Distribution::K3s, None, &root);
        assert_eq!(service.unit.as_deref(), Some("k3s-agent"));
        assert_eq!(service.flags(&root).get(&["data-dir"]), Some("/d"));
        assert_eq!(service.variable("K3S_CONFIG_FILE", &root).as_deref(), Some("/c"));
    }
}
