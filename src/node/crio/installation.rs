//! The node's CRI-O as it is installed: its process, its running config and its files.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{
    config::{ConfigFiles, ImageConfig, image_table},
    policy::Policy,
    registries_conf,
};
use crate::{
    model::{
        Quoted,
        crio::{CrioNotice, CrioProfile, LAYOUT, Registries},
        profile::{DaemonProfile, Env, Notice, Restart, Version},
    },
    node::{
        cri::{
            Cri,
            http::{self, Page},
        },
        host::{DaemonProcess, Environment, Flags, Process},
    },
};

/// From here on it has `short_name_mode`, which refuses to choose by default.
const ENFORCES_SHORT_NAMES: Version = Version(1, 34, 0);
/// OpenShift's operator writes these, and nothing else does.
const OPENSHIFT_FILES: [&str; 2] =
    ["/etc/crio/crio.conf.d/00-default", "/etc/machine-config-daemon"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    #[serde(rename = "storage_driver")]
    driver: String,
    #[serde(rename = "storage_root")]
    root: String,
    /// `imagestore`, where images are kept apart from containers.
    #[serde(rename = "storage_image")]
    image_root: String,
}

/// What a running daemon says of itself.
struct Reported {
    version: Quoted,
    info: Info,
    config: ImageConfig,
    process: Option<Process>,
}

pub struct Installation {
    pub daemon: DaemonProcess,
    pub environment: Environment,
    pub config: ImageConfig,
    /// The daemon's home directory, whose files come before those in `/etc`.
    pub home: PathBuf,
    pub profile: CrioProfile,
    pub notices: Vec<Notice>,
}

impl Installation {
    /// None if what serves `cri` does not give its config, as CRI-O does.
    pub async fn of_daemon(socket: &Path, cri: &Cri, host_root: Option<&Path>) -> Option<Self> {
        let get = |page| http::get(socket, &cri.0.reached, page);
        let (version, info, config) =
            tokio::join!(cri.version(), get(Page::Info), get(Page::Config));
        let (info, config) = (info.ok()?, config.ok()?);
        let serving = || Process::serving("crio", socket, host_root?);
        let reported = Reported {
            version: version?,
            info: serde_json::from_slice(&info.body).ok()?,
            config: ImageConfig::of(&image_table(&String::from_utf8_lossy(&config.body))?)?,
            process: info.peer.map(Process::with_pid).or_else(serving),
        };
        Some(Self::read(socket, Some(reported), host_root))
    }

    /// For a daemon that does not answer.
    pub fn of_files(socket: &Path, host_root: Option<&Path>) -> Self {
        Self::read(socket, None, host_root)
    }

    fn read(socket: &Path, reported: Option<Reported>, host_root: Option<&Path>) -> Self {
        let daemon = DaemonProcess::new(reported.as_ref().and_then(|it| it.process), host_root);
        let environment = daemon.environment(&LAYOUT);
        let flags = daemon.process.map(Process::flags).unwrap_or_default();
        let root = &daemon.root;
        let home = PathBuf::from(environment.env.get("HOME").unwrap_or("/root"));
        let files = ConfigFiles::read(root, &flags);
        let registries = read_registries(&daemon, &flags, &environment.env, &home);

        let (reported_version, info, mut config) = match reported {
            Some(Reported { version, info, config, .. }) => (Some(version), info, config),
            None => (None, Info::default(), files.merged()),
        };
        let stale = files.differing_from(&config).filter_map(|file| environment.stale(file));
        let invalid = registries.invalid.clone();
        let invalid =
            invalid.map(|(file, problem)| CrioNotice::RegistriesInvalid { file, problem });
        let notices = stale.chain(invalid.map(Notice::from)).collect();
        // The daemon shows these two flags in its config, and acts only on its files.
        if flags.get(&["short-name-mode"]).is_some() {
            config.short_name_mode = files.merged().short_name_mode;
        }
        if flags.get(&["big-files-temporary-dir"]).is_some() {
            config.big_files_temporary_dir = files.merged().big_files_temporary_dir;
        }

        let version = reported_version.as_ref().and_then(|it| Version::parse(it.as_str()));
        let version = version.unwrap_or(ENFORCES_SHORT_NAMES);
        let path = |text: &str| (!text.is_empty()).then(|| daemon.cwd.join(text));
        let own_policy =
            Some(home.join(".config/containers/policy.json")).filter(|it| root.exists(it));
        let policy_file = path(&config.signature_policy).or(own_policy);
        let policy_file = policy_file.unwrap_or_else(|| "/etc/containers/policy.json".into());
        let of_namespaces =
            path(&config.signature_policy_dir).map(|it| root.glob(&it.join("*.json")));
        let summary =
            |file: &PathBuf| Some(Policy::parse(&root.read(file).ok()?).ok()?.summary(file));
        let policies = [&policy_file].into_iter().chain(of_namespaces.iter().flatten());
        // A directory changes when a drop-in is removed.
        let watched = registries.files.iter().chain(&registries.directories);
        let patterns = registries.directories.iter().map(|directory| directory.join("*.conf"));
        let patterns = patterns.chain([registries.main_file.clone()]).chain(files.patterns);
        let pause_image = Some(&*config.pause_image).filter(|image| !image.is_empty());
        let profile = CrioProfile {
            daemon: DaemonProfile {
                socket: socket.to_owned(),
                config_is_reported: reported_version.is_some(),
                reported_version,
                config_files: files.files.into_iter().map(|(file, _)| file).collect(),
                data_dir: path(&info.image_root).or(path(&info.root)).unwrap_or(LAYOUT.root.into()),
                sandbox_image: pause_image.unwrap_or("registry.k8s.io/pause:3.10").into(),
                restart: Restart::KeepsContainers,
                ..daemon.profile(&LAYOUT, &environment, patterns.collect())
            },
            version,
            is_openshift: OPENSHIFT_FILES.iter().any(|file| root.exists(file)),
            storage_driver: Quoted::of(if info.driver.is_empty() {
                "overlay"
            } else {
                &info.driver
            }),
            temporary_dir: path(&config.big_files_temporary_dir).unwrap_or("/var/tmp".into()),
            progress_timeout: config.progress_timeout(),
            auth_file: path(&config.global_auth_file),
            pause_auth_file: path(&config.pause_image_auth_file),
            policies: policies.filter_map(summary).flatten().collect(),
            policy_file,
            enforces_short_names: version >= ENFORCES_SHORT_NAMES
                && config.short_name_mode != "disabled",
            edited: watched.filter(|path| environment.changed(path).is_some()).cloned().collect(),
            registries,
        };
        Self { daemon, environment, config, home, profile, notices }
    }
}

fn read_registries(daemon: &DaemonProcess, flags: &Flags, env: &Env, home: &Path) -> Registries {
    let given = |flag, variable| Some(daemon.cwd.join(flags.get(&[flag]).or(env.get(variable))?));
    let own_file = home.join(".config/containers/registries.conf");
    let own_directory = own_file.with_extension("conf.d");
    let usual_file = PathBuf::from("/etc/containers/registries.conf");
    let usual_directories = vec![usual_file.with_extension("conf.d"), own_directory.clone()];
    let (file, directories) = match given("registries-conf", "CONTAINER_REGISTRIES_CONF") {
        Some(file) => (file, usual_directories),
        // The user's own file displaces both of the system's places.
        None if daemon.root.exists(&own_file) => (own_file, vec![own_directory]),
        None => (usual_file, usual_directories),
    };
    let directory = given("registries-conf-dir", "CONTAINER_REGISTRIES_CONF_DIR");
    registries_conf::load(&daemon.root, file, directory.map_or(directories, |it| vec![it]))
}
