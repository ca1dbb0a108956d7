use super::{DaemonConfig, load::DEFAULT_CONFIG_PATH, migration::CRI_V3};
use crate::{
    model::{
        containerd::{ContainerdNotice, Rules},
        profile::Notice,
        runtime::RuntimeNotice,
    },
    node::host::fixture,
};

fn load(version: &str, files: &[(&str, &str)]) -> DaemonConfig {
    let (_base, root) = fixture(files);
    DaemonConfig::load(&root, "/etc/containerd/config.toml".as_ref(), Rules::of(version))
}

fn ignored(config: &DaemonConfig) -> Vec<&str> {
    fn key(notice: &Notice) -> Option<&str> {
        match notice {
            Notice::OnlyFor { notice, .. } => key(notice),
            Notice::Runtime(RuntimeNotice::Containerd(ContainerdNotice::IgnoredSetting {
                key,
                ..
            })) => Some(key.as_str()),
            _ => None,
        }
    }
    config.notices.iter().filter_map(key).collect()
}

const MAIN: &str = "/etc/containerd/config.toml";
const OLD: &str = "[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = \"/old\"\n";

#[test]
fn an_import_replaces_the_table_in_1_and_merges_in_2() {
    let main = format!("version = 2\nimports = [\"d/*.toml\", \"config.toml\"]\n{OLD}");
    let files = [
        (MAIN, &*main),
        (
            "/etc/containerd/d/a.toml",
            "[plugins.\"io.containerd.grpc.v1.cri\"]\nsandbox_image = \"p\"",
        ),
    ];
    let (one, two) = (load("1.7.24", &files), load("2.0.5", &files));
    assert_eq!((&*one.registries.config_path, ignored(&one).len()), ("", 1));
    assert_eq!((&*two.registries.config_path, two.sandbox_image.as_deref()), ("/old", Some("p")));
    assert_eq!(two.notices, []);
}

#[test]
fn a_table_of_another_config_version_is_named() {
    for (version, text) in [("2.1.9", format!("version = 3\n{OLD}")), ("1.7.24", OLD.to_owned())] {
        let config = load(version, &[(MAIN, &text)]);
        assert_eq!(config.registries.config_path, "");
        assert_eq!(ignored(&config), ["plugins.\"io.containerd.grpc.v1.cri\".registry"]);
    }
}

#[test]
fn some_settings_turn_the_transfer_service_off() {
    let with = |line| {
        load("2.1.9", &[(MAIN, &format!("version = 3\n[plugins.\"{CRI_V3}\"]\n{line}"))])
            .uses_transfer
    };
    let lines = [
        "",
        "discard_unpacked_layers = true",
        "max_concurrent_downloads = 5",
        "registry.auths.\"https://a\".username = \"u\"",
    ];
    assert_eq!(lines.map(with), [true, false, false, false]);
}

#[test]
fn the_transfer_service_has_its_own_limit_on_downloads() {
    let text =
        "version = 3\n[plugins.'io.containerd.transfer.v1.local']\nmax_concurrent_downloads = 10";
    assert_eq!(load("2.1.9", &[(MAIN, text)]).downloads, 10);
}

#[test]
fn newer_daemons_have_a_default_config_path_and_no_default_import() {
    let drop_in = format!("version = 4\n[plugins.\"{CRI_V3}\"]\nsnapshotter = \"native\"");
    let config =
        load("2.3.4", &[(MAIN, "version = 4"), ("/etc/containerd/conf.d/a.toml", &drop_in)]);
    assert_eq!(
        (&*config.registries.config_path, &*config.snapshotter),
        (DEFAULT_CONFIG_PATH, "overlayfs")
    );
}

#[test]
fn an_old_table_is_migrated_by_the_last_version_and_from_2_3_by_its_own_files() {
    for (main, is_read) in [
        (OLD.to_owned(), [false, true]),
        (format!("version = 2\n{OLD}"), [true, true]),
        (format!("version = 3\n{OLD}"), [false, true]),
    ] {
        let read = |daemon| load(daemon, &[(MAIN, &main)]).registries.config_path == "/old";
        assert_eq!(["2.2.7", "2.3.4"].map(read), is_read, "{main}");
    }
}

#[test]
fn what_a_1_daemon_reports_beats_its_files() {
    let mut config = load("1.6.20", &[(MAIN, &format!("version = 2\n{OLD}"))]);
    let status = r#"{"containerd": {"snapshotter": "zfs"},
        "registry": {"configPath": "/loaded", "mirrors": null}}"#;
    assert!(config.adopt_reported(status, Rules::of("1.6.20")));
    assert_eq!((&*config.registries.config_path, &*config.snapshotter), ("/loaded", "zfs"));
}

#[test]
fn imports_are_bounded() {
    let chain: Vec<_> = (0..300)
        .map(|n| (format!("/{n}.toml"), format!("imports = [\"/{}.toml\"]", n + 1)))
        .collect();
    let files: Vec<_> = chain
        .iter()
        .map(|(path, text)| (&**path, &**text))
        .chain([(MAIN, "imports = [\"/0.toml\"]")])
        .collect();
    let config = load("2.1.9", &files);
    let [Notice::Unreadable { problem, .. }] = &config.notices[..] else { panic!("no notice") };
    assert!(problem.as_str().contains("limit of 256"));
}
