//! Stands in for CRI-O. podman, which is built on the same libraries, makes each pull; what CRI-O
//! adds is here: its config, what it keeps in memory, short names, and the words around an error.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex, Once},
};

use k8s_cri::v1 as cri;
use serde_json::{Map, Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::{Answer, Pull, Puller, serve, split_name, strings};
use crate::support::{
    crio::{REGISTRIES, SOCKET, STUBS},
    docker::listen,
    items, lock, seal, sh, sha256, write,
};

const ROLE: &str = "PULLPROBE_STANDS_IN_FOR_CRIO";
const STORE: &str = "/var/lib/containers/storage";
/// Copies of the files that CRI-O would have read once.
const MEMORY: &str = "/run/stand-in/memory";

/// Runs podman on its own libraries, with the registries in `$1` and the roots in `$2`.
const PODMAN: &str = r#"set -e
mount -t overlay -o "lowerdir=$1:/etc/containers" overlay /etc/containers
mount --bind "$1/registries.conf.d" /etc/containers/registries.conf.d
[ ! -d "$2" ] || mount --bind "$2" /etc/ssl/certs
mount -t overlay -o lowerdir=/run/podman:/usr overlay /usr
shift 2
exec /usr/bin/podman --storage-driver=overlay "$@""#;

/// The test binary again, as a process with CRI-O's name.
pub fn command() -> Command {
    let is_there = Path::new(seal::PODMAN).exists();
    assert!(is_there, "PULLPROBE_TEST_PODMAN is not set; `make test-runtimes` gets podman");
    let program = seal::bind(&format!("{}/node-tests", seal::BIN), "/run/stand-in/crio");
    let mut command = Command::new(program);
    command.args(seal::this_test()).env_clear().env(ROLE, "yes");
    // The test's first lines run again there, and may read these.
    command.envs(env::vars().filter(|(name, _)| name.starts_with("PULLPROBE_TEST_")));
    command
}

/// Never returns in the process that [`command`] starts.
pub fn play_role_if_asked() {
    if env::var_os(ROLE).is_none() {
        return;
    }
    let crio = Arc::new(Crio::start());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut hangups = signal(SignalKind::hangup()).unwrap();
        tokio::spawn(serve(listen(SOCKET), crio.clone()));
        loop {
            hangups.recv().await;
            match crio.reload() {
                Ok(()) => println!("Configuration reload completed"),
                Err(error) => println!("Unable to reload configuration: {error}"),
            }
        }
    });
}

/// registries.conf and its drop-ins, as they were when CRI-O last read them.
#[derive(Clone)]
struct Registries {
    copy: String,
    search: Vec<String>,
    aliases: Map<String, Value>,
}

impl Registries {
    fn load() -> Answer<Self> {
        let copy = format!("{MEMORY}/{:016x}", fastrand::u64(..));
        fs::create_dir_all(format!("{copy}/registries.conf.d")).unwrap();
        let mut loaded = Self { copy, search: Vec::new(), aliases: Map::new() };
        for path in [vec![REGISTRIES.into()], files(&format!("{REGISTRIES}.d/*.conf"))].concat() {
            let text = fs::read_to_string(&path).unwrap_or_default();
            let file: Value = toml::from_str(&text).map_err(|error| error.to_string())?;
            if let Some(list) = file.get("unqualified-search-registries") {
                loaded.search = strings(list);
            }
            loaded.aliases.extend(file["aliases"].as_object().cloned().unwrap_or_default());
            write(&path.to_str().unwrap().replace("/etc/containers", &loaded.copy), text);
        }
        Ok(loaded)
    }
}

fn files(pattern: &str) -> Vec<PathBuf> {
    glob::glob(pattern).unwrap().flatten().filter(|path| path.is_file()).collect()
}

/// `[crio.image]`, from the defaults and the files.
fn image_settings() -> Value {
    let mut settings = json!({
        "global_auth_file": "",
        "namespaced_auth_dir": "/etc/crio/auth",
        "pause_image": "registry.k8s.io/pause:3.10.1",
        "pause_image_auth_file": "",
        "signature_policy": "",
        "signature_policy_dir": "/etc/crio/policies",
        "big_files_temporary_dir": "",
        "auto_reload_registries": false,
        "pull_progress_timeout": "0s",
        "short_name_mode": "enforcing",
    });
    for path in ["/etc/crio/crio.conf", "/etc/crio/crio.conf.d/**/*"].into_iter().flat_map(files) {
        let file: Value = toml::from_str(&fs::read_to_string(path).unwrap()).unwrap();
        for (key, value) in file["crio"]["image"].as_object().into_iter().flatten() {
            settings[key] = value.clone();
        }
    }
    settings
}

struct Crio {
    settings: Value,
    registries: Mutex<Registries>,
    has_roots: Once,
}

impl Crio {
    fn start() -> Self {
        let _ = fs::remove_dir_all(MEMORY);
        // podman's usual locks are in /dev/shm, which is not private to the node.
        let engine = format!(
            "[engine]\nlock_type = 'file'\nevents_logger = 'none'\ncgroup_manager = 'cgroupfs'\n\
            runtime = '{STUBS}/runc'\nconmon_path = ['{STUBS}/conmon']\n\
            helper_binaries_dir = ['{STUBS}']\n"
        );
        write(&format!("{MEMORY}/containers.conf"), engine);
        let registries = Mutex::new(Registries::load().unwrap());
        let crio = Self { settings: image_settings(), registries, has_roots: Once::new() };
        // That makes the store.
        crio.podman(&["images"], "").unwrap();
        crio
    }

    fn reload(&self) -> Answer<()> {
        *lock(&self.registries) = Registries::load()?;
        Ok(())
    }

    fn setting(&self, key: &str) -> &str {
        self.settings[key].as_str().unwrap()
    }

    fn podman(&self, args: &[&str], auth_file: &str) -> Answer<String> {
        let (copy, roots) = (lock(&self.registries).copy.clone(), format!("{MEMORY}/roots"));
        let temporary = Some(self.setting("big_files_temporary_dir")).filter(|it| !it.is_empty());
        let output = Command::new("unshare")
            .args(["--mount", "sh", "-c", PODMAN, "sh", &copy, &roots])
            .args(args)
            .env("CONTAINERS_CONF", format!("{MEMORY}/containers.conf"))
            .env("TMPDIR", temporary.unwrap_or("/var/tmp"))
            .env("REGISTRY_AUTH_FILE", auth_file)
            .output()
            .unwrap();
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
        }
        let printed = String::from_utf8_lossy(&output.stderr);
        let error = printed.split_once("Error: ").map_or(&*printed, |(_, error)| error).trim();
        let own_words = error.strip_prefix("unable to copy from source ");
        Err(own_words.and_then(|it| it.split_once(": ")).map_or(error, |(_, rest)| rest).into())
    }

    /// The full names that `name` may stand for, in order.
    fn candidates(&self, name: &str) -> Answer<Vec<String>> {
        let Registries { search, aliases, .. } = lock(&self.registries).clone();
        let (repository, version) = split_name(name);
        let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
        let repositories = if repository.split_once('/').is_some_and(|(first, _)| is_host(first)) {
            vec![repository.to_owned()]
        } else if let Some(alias) = aliases.get(repository).and_then(Value::as_str) {
            vec![alias.to_owned()]
        } else if search.is_empty() {
            return Err(format!(
                "short-name {name:?} did not resolve to an alias and no unqualified-search \
                registries are defined in {REGISTRIES:?}"
            ));
        } else if search.len() > 1 && self.setting("short_name_mode") == "enforcing" {
            return Err(format!(
                "short name mode is enforcing, but image name {name} returns ambiguous list"
            ));
        } else {
            search.iter().map(|registry| format!("{registry}/{repository}")).collect()
        };
        let version = if version.is_empty() { ":latest" } else { version };
        let in_full = |repository: &String| match repository.strip_prefix("docker.io/") {
            Some(path) if !path.contains('/') => format!("docker.io/library/{path}{version}"),
            _ => format!("{repository}{version}"),
        };
        Ok(repositories.iter().map(in_full).collect())
    }

    fn pull_with(&self, pull: &Pull, auth_file: &str) -> Answer<String> {
        let roots = format!("{MEMORY}/roots");
        self.has_roots.call_once(|| drop(sh(&["cp", "-rL", "/etc/ssl/certs", &roots])));
        let own = format!("{}/{}.json", self.setting("signature_policy_dir"), pull.namespace);
        let policy = if Path::new(&own).exists() { &own } else { self.setting("signature_policy") };
        let policy = format!("--signature-policy={policy}");
        let login = pull.login.as_ref().map(|(user, secret)| format!("--creds={user}:{secret}"));
        let mut outcome = Err(String::new());
        for candidate in self.candidates(&pull.image)? {
            let mut args = vec!["pull", "--quiet", "--retry=0", &policy, &candidate];
            args.extend(login.as_deref());
            outcome = outcome.or_else(|_| self.podman(&args, auth_file));
        }
        outcome.map_err(|error| in_crios_words(&error))
    }
}

/// CRI-O tries again as an artifact, unless the policy's file, the network or a download's disk failed.
fn in_crios_words(error: &str) -> String {
    if ["invalid policy in", "no policy.json file found"].iter().any(|it| error.contains(it)) {
        return error.trim_start_matches("obtaining default signature policy: ").into();
    }
    let last = error.rsplit("]): ").next().unwrap();
    let mark = if last.ends_with("connection refused") {
        "RegistryUnavailable: "
    } else if last.contains("Source image rejected") {
        "SignatureValidationFailed: "
    } else {
        ""
    };
    if last.contains("Get \"") || last.contains("\": write /") {
        return format!("{mark}unable to pull image: {error}");
    }
    let again = match error.strip_prefix("initializing source ").and_then(|it| it.split_once(": "))
    {
        Some((_, sources)) => format!("get manifest from ref: create image source: {sources}"),
        None => "reference is a container image, not an OCI artifact".into(),
    };
    format!(
        "{mark}unable to pull image or OCI artifact: pull image err: {error}; \
        artifact err: image reference: {again}"
    )
}

fn image(record: &Value) -> cri::Image {
    let (names, data) = (strings(&record["names"]), strings(&record["big-data-names"]));
    let digests = data.iter().filter_map(|name| name.strip_prefix("manifest-"));
    let pinned =
        digests.flat_map(|it| names.iter().map(move |name| format!("{}@{it}", split_name(name).0)));
    cri::Image {
        id: record["id"].as_str().unwrap().into(),
        repo_tags: names.iter().filter(|name| !name.contains('@')).cloned().collect(),
        repo_digests: pinned.collect(),
        size: 1,
        ..Default::default()
    }
}

impl Puller for Crio {
    fn version(&self) -> Answer<(&'static str, String)> {
        Ok(("cri-o", "1.36.0".into()))
    }

    fn pause_image(&self) -> String {
        self.setting("pause_image").into()
    }

    fn file_system(&self) -> Answer<String> {
        Ok(format!("{STORE}/overlay-images"))
    }

    fn images(&self) -> Answer<Vec<cri::Image>> {
        let index = fs::read(format!("{STORE}/overlay-images/images.json")).unwrap_or_default();
        Ok(items(&serde_json::from_slice(&index).unwrap_or_default()).iter().map(image).collect())
    }

    fn find(&self, name: &str) -> Answer<Option<cri::Image>> {
        let images = self.images()?;
        if let Some(image) = images.iter().find(|image| image.id == name) {
            return Ok(Some(image.clone()));
        }
        let names = self.candidates(name)?;
        Ok(images.into_iter().find(|image| {
            image.repo_tags.iter().chain(&image.repo_digests).any(|it| names.contains(it))
        }))
    }

    fn pull(&self, pull: &Pull) -> Answer<String> {
        let hash = &sha256(split_name(&pull.image).0.as_bytes())["sha256:".len()..];
        let own = format!("{}/{}-{hash}.json", self.setting("namespaced_auth_dir"), pull.namespace);
        if !Path::new(&own).exists() {
            return self.pull_with(pull, self.setting("global_auth_file"));
        }
        let outcome = self.pull_with(pull, &own);
        fs::remove_file(own).unwrap();
        outcome
    }

    fn remove(&self, name: &str) -> Answer<()> {
        self.find(name)?.map_or(Ok(()), |it| self.podman(&["rmi", "-f", &it.id], "").map(drop))
    }

    fn pull_pause_image(&self) -> Answer<()> {
        let files = ["pause_image_auth_file", "global_auth_file"].map(|key| self.setting(key));
        let pull = Pull { image: self.pause_image(), login: None, namespace: String::new() };
        let pulled = self.pull_with(&pull, files.iter().find(|it| !it.is_empty()).unwrap_or(&""));
        pulled.map(drop).map_err(|error| format!("creating pod sandbox with name \"web\": {error}"))
    }

    fn page(&self, path: &str) -> Option<String> {
        let info = json!({
            "storage_driver": "overlay", "storage_image": "", "storage_root": STORE,
            "cgroup_driver": "cgroupfs",
        });
        let top = format!(
            "[crio]\nroot = {STORE:?}\nrunroot = \"/run/containers/storage\"\nimagestore = \"\"\n\
            storage_driver = \"overlay\"\n[crio.image]\n"
        );
        let settings = self.settings.as_object()?.iter();
        match path {
            "/info" => Some(info.to_string()),
            "/config" => Some(settings.fold(top, |all, (key, it)| format!("{all}{key} = {it}\n"))),
            _ => None,
        }
    }
}
