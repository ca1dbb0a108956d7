//! Runs a test's body as the first process of new network, mount, PID and UTS namespaces.
//!
//! A threaded process cannot enter those, so the test binary starts itself again under `unshare`,
//! naming the same test. When the body ends, the kernel ends every process and mount that it made.

use std::{
    cell::Cell,
    env,
    ffi::CString,
    fs::{self, File},
    io::{self, Read},
    os::{fd::AsRawFd, unix::fs::symlink},
    path::{Path, PathBuf},
    process::{self, Command, Stdio},
    thread,
};

use rustix::mount::{MountFlags, mount, mount_bind};
use serde::{Serialize, de::DeserializeOwned};

use super::{Node, processes, sh};

/// Where the node's programs appear, whatever hides or guards their real directories.
pub const BIN: &str = "/run/bin";
pub const PATH: &str = "/run/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Where the `usr` of podman and its libraries appears.
pub const PODMAN: &str = "/run/podman";

/// The machine's own settings, which would make a test depend on the packages that it has.
const SETTINGS: [&str; 13] = [
    "/etc/cni",
    "/etc/containerd",
    "/etc/containers",
    "/etc/crio",
    "/etc/docker",
    "/etc/k0s",
    "/etc/kubernetes",
    "/etc/pki",
    "/etc/rancher",
    "/etc/ssl/certs",
    "/root/.config/containers",
    "/root/.docker",
    "/root/.kube",
];

/// Which of a test's calls to [`sealed`] this process is to run.
const ORDINAL: &str = "PULLPROBE_SEALED_CALL";
const RETURNED: &str = "\nthe sealed node returned: ";

/// Runs `body` on a fresh node and returns its value. A test may call this any number of times.
///
/// The code before the call runs again in the node, so it must be repeatable; there, earlier calls
/// return the default value at once.
#[track_caller]
pub fn sealed<T: Serialize + DeserializeOwned + Default>(body: impl FnOnce(&mut Node) -> T) -> T {
    thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });
    processes::play_role_if_asked();
    let ordinal = CALLS.replace(CALLS.get() + 1).to_string();
    match env::var(ORDINAL) {
        Err(_) => from_outside(&ordinal),
        Ok(wanted) if wanted != ordinal => T::default(),
        Ok(_) => {
            isolate();
            let mut node = Node::new();
            let value = body(&mut node);
            if node.failed_checks > 0 {
                process::exit(1)
            }
            println!("{RETURNED}{}", serde_json::to_string(&value).unwrap());
            process::exit(0)
        }
    }
}

/// The arguments that make the test binary run the current test alone.
pub fn this_test() -> [String; 4] {
    let name = thread::current().name().expect("a test's thread has its name").to_owned();
    [name, "--exact".into(), "--include-ignored".into(), "--nocapture".into()]
}

#[track_caller]
fn from_outside<T: DeserializeOwned>(ordinal: &str) -> T {
    assert!(
        rustix::process::geteuid().is_root(),
        "the sealed node needs root for its namespaces and mounts; `make test` uses sudo"
    );
    let inherited = env::vars_os().filter(|(name, _)| {
        let prefixes = ["PULLPROBE_TEST_", "RUST_BACKTRACE", "CLICOLOR_FORCE"];
        prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix))
    });
    let (mut reader, writer) = io::pipe().unwrap();
    let mut child = Command::new("unshare")
        .args(["--net", "--mount", "--pid", "--uts", "--fork", "--mount-proc", "--kill-child"])
        .arg(env::current_exe().unwrap())
        .args(this_test())
        .env_clear()
        .envs(inherited)
        .envs([("PATH", PATH), (ORDINAL, ordinal)])
        .env("PULLPROBE_TEST_CONTAINERD", directory_of("containerd", "PULLPROBE_TEST_CONTAINERD"))
        .env("PULLPROBE_TEST_REGISTRY", directory_of("docker-registry", "PULLPROBE_TEST_REGISTRY"))
        .stdin(Stdio::piped())
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .expect("the sealed node needs util-linux's unshare");
    let mut output = Vec::new();
    reader.read_to_end(&mut output).unwrap();
    let status = child.wait().unwrap();
    let output = String::from_utf8_lossy(&output);
    let output = output.trim_start().trim_start_matches("running 1 test\n");
    let Some((printed, value)) = output.rsplit_once(RETURNED) else {
        panic!("the sealed node failed ({status}):\n{output}");
    };
    print!("{printed}");
    serde_json::from_str(value.lines().next().unwrap()).unwrap()
}

/// Where `program` is: in the directory that `variable` names, or else first on `PATH`.
fn directory_of(program: &str, variable: &str) -> PathBuf {
    let search = env::var_os(variable).or_else(|| env::var_os("PATH")).unwrap_or_default();
    let found = env::split_paths(&search).find(|directory| directory.join(program).is_file());
    found.unwrap_or_else(|| panic!("no {program} in {}; `make test` gets it", search.display()))
}

/// Replaces everything that could tie the node to the machine that runs the tests.
fn isolate() {
    assert!(
        process::id() == 1 && sh(&["ip", "-o", "address"]).is_empty(),
        "{ORDINAL} is set outside new namespaces; refusing to mount over /etc"
    );
    // PID 1 ignores Ctrl-C, so it leaves when the test that started it has gone.
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1)
    });
    rustix::system::sethostname(b"node1").unwrap();
    sh(&["ip", "link", "set", "lo", "up"]);
    sh(&["ip", "address", "add", "198.18.0.1/16", "dev", "lo"]);

    let probe = env::var_os("PULLPROBE_TEST_BINARY");
    let in_directory = |variable, program| directory_of(program, variable).join(program);
    let mut programs = vec![
        ("pullprobe", probe.unwrap_or(env!("CARGO_BIN_EXE_pullprobe").into()).into()),
        ("containerd", in_directory("PULLPROBE_TEST_CONTAINERD", "containerd")),
        ("docker-registry", in_directory("PULLPROBE_TEST_REGISTRY", "docker-registry")),
        ("ctr", in_directory("PULLPROBE_TEST_CONTAINERD", "ctr")),
        ("node-tests", env::current_exe().unwrap()),
    ];
    let given = |variable| env::var_os(variable).map(PathBuf::from);
    programs.extend(given("PULLPROBE_TEST_CRIO").map(|program| ("crio", program)));
    programs.extend(given("PULLPROBE_TEST_DOCKER").map(|it| ("dockerd", it.join("dockerd"))));
    let open = |path: PathBuf| {
        File::open(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    };
    let programs: Vec<_> = programs.into_iter().map(|(name, path)| (name, open(path))).collect();
    let podman = given("PULLPROBE_TEST_PODMAN").map(open);
    env::set_current_dir("/").unwrap();
    tmpfs("/run", "");
    for (name, file) in programs {
        install(&format!("/proc/self/fd/{}", file.as_raw_fd()), name);
    }
    if let Some(directory) = podman {
        fs::create_dir(PODMAN).unwrap();
        mount_bind(format!("/proc/self/fd/{}", directory.as_raw_fd()), PODMAN).unwrap();
    }

    tmpfs("/var", "");
    for directory in ["/var/lib/home", "/var/log", "/var/tmp", "/run/etc/upper", "/run/etc/work"] {
        fs::create_dir_all(directory).unwrap();
    }
    symlink("/run", "/var/run").unwrap();
    let layers = c"lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work";
    mount("overlay", "/etc", "overlay", MountFlags::empty(), layers)
        .expect("the sealed node needs overlayfs");
    for directory in SETTINGS {
        if Path::new(directory).is_dir() {
            tmpfs(directory, "");
        }
    }
}

/// Makes `program` appear in [`BIN`] as `name`, and returns that path.
pub fn install(program: &str, name: &str) -> String {
    bind(program, &format!("{BIN}/{name}"))
}

/// Makes `program` appear as `target`, and returns that path.
pub fn bind(program: &str, target: &str) -> String {
    if !Path::new(target).exists() {
        super::write(target, "");
        mount_bind(program, target).unwrap();
    }
    target.to_owned()
}

pub fn tmpfs(directory: &str, options: &str) {
    fs::create_dir_all(directory).unwrap();
    let options = CString::new(format!("mode=755,{options}").trim_end_matches(',')).unwrap();
    mount("tmpfs", directory, "tmpfs", MountFlags::empty(), options.as_c_str())
        .unwrap_or_else(|error| panic!("cannot mount a tmpfs on {directory}: {error}"));
}
