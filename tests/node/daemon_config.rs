//! containerd's config file: versions, imports, legacy tables, and edits that it has not read.

use std::{thread::sleep, time::Duration};

use crate::{
    APP, CI, MIRROR, NGINX, NGINX_TAG, REGISTRY, TAG, app_under_private_ca, host_table,
    support::{Layout, Node, Site, Version, agrees, fails, passes, sealed, write},
};

fn legacy_mirror(registry: &str, endpoint: &str) -> String {
    format!("[{{images}}.registry.mirrors.\"{registry}\"]\nendpoint = [\"{endpoint}\"]\n")
}

/// Writes a config fragment of the main file's version.
fn fragment(node: &Node, path: &str, toml: &str) {
    let containerd = &node.containerd;
    write(path, containerd.expand(&format!("version = {}\n{toml}\n", containerd.config_version)));
}

/// [`NGINX`] is only on a mirror, which only the hosts directory names.
fn nginx_by_hosts_directory(node: &Node) {
    node.registry(MIRROR).push(NGINX_TAG);
    node.hosts_toml("docker.io", host_table(MIRROR, ""));
}

#[test]
fn a_version_2_file_works_on_every_release() {
    sealed(|node| {
        nginx_by_hosts_directory(node);
        node.containerd.config_version = 2;
        node.check(NGINX, passes());
    });
}

#[test]
fn version_2_tables_in_a_newer_file() {
    sealed(|node| {
        nginx_by_hosts_directory(node);
        node.containerd.config_path = None;
        node.containerd.extra_config =
            "[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = \"{hosts}\"".into();
        let ignored = fails("dns.nxdomain").warns("config").mentions(&["config_path"]);
        let expect = if node.containerd.version.0 == 1 { passes() } else { ignored };
        node.check(NGINX, expect);
    });
}

#[test]
fn imports_are_globbed_nested_and_the_later_wins() {
    sealed(|node| {
        nginx_by_hosts_directory(node);
        node.containerd.config_path = Some("/etc/overridden");
        node.containerd.imports = vec!["/etc/containerd/conf.d/*.toml"];
        let path = |value: &str| format!("[{{images}}.registry]\nconfig_path = \"{value}\"");
        fragment(node, "/etc/containerd/conf.d/10.toml", "imports = [\"more/last.toml\"]");
        fragment(node, "/etc/containerd/conf.d/20.toml", &path("/etc/also-overridden"));
        fragment(node, "/etc/containerd/conf.d/more/last.toml", &path("{hosts}"));
        node.check(NGINX, passes());
    });
}

#[test]
fn an_import_replaces_cris_whole_table_in_1_x_and_merges_since() {
    sealed(|node| {
        nginx_by_hosts_directory(node);
        node.containerd.imports = vec!["extra.toml"];
        fragment(node, "/etc/containerd/extra.toml", "[{images}]\nstats_collect_period = 20");
        let replaces = node.containerd.version < Version(2, 0, 0);
        node.check(
            NGINX,
            if replaces { fails("dns.nxdomain").warns("config.hosts_ignored") } else { passes() },
        );
    });
}

#[test]
fn legacy_mirrors_by_name_and_by_wildcard_with_a_login() {
    sealed(|node| {
        let mirror = node.registry(MIRROR);
        mirror.push(NGINX_TAG);
        mirror.require(CI);
        node.keep_secret(CI);
        node.registry(Site::http("any.test")).push("all/team/app:1.0");
        node.containerd.config_path = None;
        node.containerd.extra_config = [
            legacy_mirror("docker.io", &mirror.url),
            legacy_mirror("*", "http://any.test/v2/all"),
            format!(
                "[{{images}}.registry.configs.\"{MIRROR}\".auth]\nauth = \"{}\"\n",
                CI.encoded()
            ),
        ]
        .concat();
        node.check(NGINX, passes());
        node.check(APP, passes());

        // Upstream comes after the mirrors.
        node.registry("quay.io").push("team/other:1");
        node.check("quay.io/team/other:1", passes().may_warn());
    });
}

#[test]
fn an_ignored_table_is_told_only_on_the_pulls_that_it_would_change() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        node.docker_hub().push(NGINX_TAG);
        let other = if node.containerd.version.0 == 1 { "cri.v1.images" } else { "grpc.v1.cri" };
        let table = format!("plugins.'io.containerd.{other}'.registry");
        node.containerd.extra_config = format!(
            "[{table}]\nconfig_path = '{{hosts}}'\nheaders.X-Team = ['blue']\n\
             mirrors.'docker.io'.endpoint = ['https://{MIRROR}']"
        );
        node.check(APP, passes());
        node.check(NGINX, passes().warns("config.unknown_setting"));
        let missing = fails("manifest.not_found").warns("config.unknown_setting");
        node.check(&format!("{REGISTRY}/team/app:2"), missing);
        node.probe(&["settings"]).assert(0, &[other]);
    });
}

#[test]
fn legacy_tls_settings_are_gone_in_2_x() {
    for setting in ["insecure_skip_verify = true", "ca_file = \"/etc/corp.pem\""] {
        sealed(|node| {
            write("/etc/corp.pem", app_under_private_ca(node).pem());
            node.containerd.config_path = None;
            node.containerd.extra_config =
                format!("[{{images}}.registry.configs.\"{REGISTRY}\".tls]\n{setting}");
            let gone = fails("tls.unknown_authority").warns("config.unknown_setting");
            node.check(
                APP,
                if node.containerd.version < Version(2, 0, 0) { passes() } else { gone },
            );
        });
    }
}

#[test]
fn headers_in_the_daemons_config_are_sent() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        registry.rule(|request| {
            request.header("x-team").is_none().then(|| crate::support::Response::status(403))
        });
        node.containerd.extra_config = "[{images}.registry.headers]\nX-Team = [\"blue\"]".into();
        node.check(APP, passes());
    });
}

/// A process's start time is known only to the second or so.
fn start_well_before_an_edit(node: &mut Node) {
    node.containerd.start();
    sleep(Duration::from_millis(2500));
}

#[test]
fn config_path_added_without_a_restart() {
    sealed(|node| {
        nginx_by_hosts_directory(node);
        node.containerd.config_path = Some("/etc/old");
        start_well_before_an_edit(node);
        node.containerd.config_path = Some("{hosts}");
        node.containerd.write_config();
        node.check(
            NGINX,
            fails("dns.nxdomain")
                .warns("config.stale")
                .mentions(&["/etc/containerd/config.toml", "restart"]),
        );
        node.containerd.restart();
        node.check(NGINX, passes());
    });
}

#[test]
fn config_path_removed_without_a_restart() {
    sealed(|node| {
        nginx_by_hosts_directory(node);
        start_well_before_an_edit(node);
        node.containerd.config_path = Some("/etc/new");
        node.containerd.write_config();
        let run = node.probe(&["-o", "json", NGINX]);
        node.pull(NGINX).unwrap();
        // containerd 2 does not tell which settings it loaded, so the probe may be unable to finish.
        assert!(matches!(run.code, Some(0 | 3)) && run.stdout.contains("config.stale"), "{run}");
    });
}

#[test]
fn hosts_toml_needs_no_restart() {
    sealed(|node| {
        start_well_before_an_edit(node);
        nginx_by_hosts_directory(node);
        node.check(NGINX, passes());
    });
}

#[test]
fn registries_yaml_edited_after_k3s_started() {
    sealed(|node| {
        node.containerd.layout = Layout::rancher("k3s");
        node.registry(MIRROR).push(NGINX_TAG);
        start_well_before_an_edit(node);
        let path = write(
            "/etc/rancher/k3s/registries.yaml",
            format!("mirrors:\n  docker.io:\n    endpoint: [https://{MIRROR}]\n"),
        );
        node.check(
            NGINX,
            fails("dns.nxdomain").warns("config.stale").mentions(&[&path, "restart"]),
        );
    });
}

#[test]
fn a_mirror_that_the_daemon_may_not_have_loaded_gives_no_pass() {
    sealed(|node| {
        node.registry(crate::MIRROR).push(crate::TAG);
        node.registry(crate::REGISTRY);
        node.hosts_toml(crate::REGISTRY, crate::host_table(crate::MIRROR, ""));
        node.containerd.config_path = None;
        node.containerd.start();
        let plugin = if node.containerd.version.0 == 1 { "grpc.v1.cri" } else { "cri.v1.images" };
        let file = "/etc/containerd/config.toml";
        let table = format!(
            "\n[plugins.\"io.containerd.{plugin}\".registry]\nconfig_path = \"/etc/containerd/certs.d\"\n"
        );
        crate::support::write(file, std::fs::read_to_string(file).unwrap() + &table);
        let run = node.probe(&["-o", "json", crate::APP]);
        node.pull(crate::APP).unwrap_err();
        assert!(matches!(run.code, Some(1 | 3)) && run.stdout.contains("config.stale"), "{run}");
    });
}

#[test]
fn conf_d_is_read_only_where_it_is_imported() {
    sealed(|node| {
        nginx_by_hosts_directory(node);
        let elsewhere = "[{images}.registry]\nconfig_path = \"/etc/elsewhere\"";
        fragment(node, "/etc/containerd/conf.d/mirrors.toml", elsewhere);
        node.check(NGINX, passes().warns("config.unknown_setting").mentions(&["imports"]));
    });
}

#[test]
fn files_of_different_versions_are_migrated_as_this_release_does_it() {
    const OLD: &str = "[plugins.'io.containerd.grpc.v1.cri'.registry]\nconfig_path = '{hosts}'";
    const NEW: &str = "[plugins.'io.containerd.cri.v1.images'.registry]\nconfig_path = '{hosts}'";
    const FIRST: &str = "[plugins.cri.registry]\nconfig_path = '{hosts}'";
    for (version, main, import) in [
        (0, FIRST, String::new()),
        (0, OLD, String::new()),
        (2, OLD, "version = 3".into()),
        (2, "", OLD.into()),
        (2, "", FIRST.into()),
        (3, OLD, String::new()),
        (3, "", OLD.into()),
        (3, "", format!("version = 2\n{OLD}")),
        (3, NEW, "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry.headers]".into()),
        (3, NEW, FIRST.replace("{hosts}", "/etc/elsewhere")),
    ] {
        sealed(|node| {
            // 1.x knows no version 3, and takes the first format only in a config of that format.
            let daemon = node.containerd.version;
            let version = match daemon.0 {
                1 if import.starts_with("[plugins.cri.") => 0,
                1 => version.min(2),
                _ => version,
            };
            // Other releases do not start with an import that is newer than the config.
            let takes_newer_import = (Version(2, 0, 0)..Version(2, 3, 0)).contains(&daemon);
            let import = if takes_newer_import {
                import.clone()
            } else {
                import.replace("version = 3", "version = 2")
            };
            nginx_by_hosts_directory(node);
            write("/etc/containerd/extra.toml", node.containerd.expand(&import));
            node.containerd.imports = vec!["extra.toml"];
            (node.containerd.config_version, node.containerd.config_path) = (version, None);
            node.containerd.extra_config = main.into();
            println!("version {version}: {main}\nimporting: {import}");
            let run = node.check(NGINX, agrees());
            assert!(run.code == Some(0) || run.stdout.contains("config.hosts_ignored"), "{run}");
        });
    }
}

#[test]
fn the_default_config_path_of_2_2_serves_only_the_local_pull() {
    for local in [false, true] {
        sealed(|node| {
            nginx_by_hosts_directory(node);
            node.containerd.config_path = None;
            node.containerd.extra_config = format!("[{{images}}]\nuse_local_image_pull = {local}");
            let is_read = local && node.containerd.version >= Version(2, 2, 0);
            let ignored = fails("dns.nxdomain").warns("config.hosts_ignored");
            node.check(NGINX, if is_read { passes() } else { ignored });
        });
    }
}
