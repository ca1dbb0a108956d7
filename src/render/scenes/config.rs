//! Settings that are broken, have no effect, or are out of the probe's sight.

use super::*;

fn bad_file(title: &'static str, path: &str, kind: FileKind, problem: FileProblem) -> Scene {
    scene(title).route(|route| {
        route.endpoints = Err(BadFile { path: path.into(), kind, problem }.into());
        route.source = Some(HOSTS_FILE.into());
    })
}

pub fn hosts_files() -> Vec<Scene> {
    let missing = || FileProblem::Unreadable(Quoted::of("no such file or directory"));
    let unread = || {
        Notice::from(ContainerdNotice::HostsIgnored {
            file: HOSTS_FILE.into(),
            why: IgnoredFile::NoConfigPath,
        })
    };
    let misnamed = Notice::from(ContainerdNotice::HostsIgnored {
        file: HOSTS_FILE.replace("hosts.toml", "host.toml").into(),
        why: IgnoredFile::Misnamed { expected: HOSTS_FILE.into() },
    });
    let invalid = Notice::from(ContainerdNotice::HostsInvalid {
        file: HOSTS_FILE.into(),
        problem: Quoted::of("line 3: expected `]`"),
    });
    let misspelt = Notice::from(ContainerdNotice::IgnoredSetting {
        file: HOSTS_FILE.into(),
        key: Quoted::of("skip_verfiy"),
        why: IgnoredKey::Unknown,
    });
    vec![
        bad_file("a CA file is missing", "/etc/pki/corp.crt", FileKind::Ca, missing()),
        bad_file("a CA file is missing on k3s", "/etc/pki/corp.crt", FileKind::Ca, missing()).node(
            |node| {
                node.distribution = Distribution::K3s;
                fixtures::containerd(node).daemon.unit = Some(Quoted::of("k3s-agent"));
            },
        ),
        bad_file(
            "hosts.toml is a directory",
            HOSTS_FILE,
            FileKind::Hosts,
            FileProblem::IsADirectory,
        ),
        scene("hosts.toml does not parse").route(|route| route.notices.push(invalid)),
        scene("hosts.toml has a misspelt key").route(|route| route.notices.push(misspelt)),
        scene("hosts.toml has the wrong name").route(|route| route.notices.push(misnamed)),
        scene("config_path is not set, and upstream is out of reach")
            .node(|node| fixtures::containerd(node).config_path.clear())
            .route(|route| route.notices.push(unread()))
            .meets(fixtures::down(UPSTREAM)),
        scene("no host may resolve a tag")
            .route(|route| route.source = Some(HOSTS_FILE.into()))
            .meets(fault(Want::Resolve, Cause::NoHosts, Detail::NoHosts)),
    ]
}

pub fn daemon_settings() -> Vec<Scene> {
    let login_file = LoginSource::File("/var/lib/kubelet/config.json".into());
    vec![
        scene("the config is newer than the daemon")
            .notice(Notice::Stale { file: CONFIG_FILE.into(), newer_by: Duration::from_hours(3) }),
        scene("a drop-in is not imported").notice(Notice::from(ContainerdNotice::NotImported {
            file: "/etc/containerd/conf.d/mirrors.toml".into(),
        })),
        scene("the snapshotter fetches layers itself")
            .notice(Notice::from(ContainerdNotice::RemoteSnapshotter(Quoted::of("stargz")))),
        scene("the config cannot be read").notice(Notice::Unreadable {
            path: CONFIG_FILE.into(),
            problem: Quoted::of("permission denied"),
        }),
        scene("the daemon's process is hidden").notice(Notice::HiddenDaemon),
        scene("the probe is on another network").notice(Notice::OtherNetwork),
        scene("kubelet's Docker config does not parse").walk(|walk| {
            walk.logins.unusable.push(LoginProblem::new(login_file, "it is not valid JSON"));
        }),
    ]
}
