//! Settings that are only tried: each answer is held against containerd, once it really has them.

use std::{fs, process::Command};

use crate::{
    APP, CI, MIRROR, REGISTRY, TAG, app_under_private_ca, host_table,
    support::{Answer, BUNDLE, Cert, Node, Proxy, Response, Run, Version, items, sealed, write},
};

const BANNER: &str = "not the node's real settings";

/// Probes [`APP`] with what-if `flags`, and asserts the exit code and that the report says so.
#[track_caller]
fn what_if(node: &mut Node, flags: &[&str], code: i32, facts: &[&str]) -> Run {
    let run = node.probe(&[&["-o", "json"], flags, &[APP]].concat());
    run.assert(code, facts);
    assert!(!items(&run.report()["node"]["what_if"]).is_empty(), "{run}");
    run
}

/// The node's config with `extra` at its end, saved beside it.
fn candidate(node: &mut Node, extra: &str) -> String {
    node.containerd.start();
    let config = fs::read_to_string(&node.containerd.layout.config).unwrap();
    write("/run/new/config.toml", config + &node.containerd.expand(extra))
}

#[test]
fn a_ca_file_is_tried_and_every_output_says_so() {
    sealed(|node| {
        let ca = app_under_private_ca(node);
        let other = write("/run/other.pem", Cert::root("Another CA").pem());
        let file = write("/run/ca.pem", format!("\u{feff}{}", ca.pem().replace('\n', "\r\n")));
        node.pull(APP).unwrap_err();
        what_if(node, &["--ca-file", &other], 1, &["tls.unknown_authority", &other]);
        what_if(node, &["--ca-file", &other, "--ca-file", &file], 0, &["save it as plain PEM"]);
        node.probe(&["--ca-file", &file, APP]).assert(0, &[BANNER, &file]);
        let line = node.probe(&["-o", "line", "--ca-file", &file, APP]);
        assert!(line.assert(0, &[BANNER]).stdout.starts_with(&format!("pass {APP} - - ")));
        for format in ["text", "line"] {
            node.probe(&["settings", "-o", format, "--ca-file", &file]).assert(0, &[BANNER, &file]);
        }
        let real = node.probe(&["-o", "json", APP]);
        assert!(real.assert(1, &[]).report()["node"].get("what_if").is_none());

        write(BUNDLE, fs::read_to_string(BUNDLE).unwrap() + &ca.pem());
        node.containerd.restart();
        node.pull(APP).unwrap();
    });
}

#[test]
fn a_proxy_is_tried_with_its_password_kept_secret() {
    sealed(|node| {
        let proxy = node.proxy();
        node.registry(REGISTRY).push(TAG);
        node.dns.set(REGISTRY, Answer::NoSuchName);
        proxy.require(CI);
        node.keep_secret(CI);
        let (url, bare) = (proxy.url(), format!("http://{}:3128", Proxy::NAME));
        what_if(node, &["-v", "--proxy", &url], 0, &[&bare, "with a login"]);
        node.probe(&["settings", "--proxy", &url]).assert(0, &[&bare]);
        what_if(node, &["--proxy", &bare], 1, &["connect.proxy_auth", "what-if"]);
        what_if(node, &["--proxy", &url, "--no-proxy", ".example.test"], 1, &["dns.nxdomain"]);
        node.probe(&["--proxy", &url.replace('@', " @"), APP]).assert(2, &[]);
        node.shell.push(("HTTPS_PROXY", url.clone()));
        what_if(node, &["--proxy", &bare], 0, &[]);

        node.containerd.env.push(("https_proxy", url));
        node.containerd.restart();
        node.pull(APP).unwrap();
        // The daemon gets through, and would overrule this failure if it were asked.
        node.shell.clear();
        let asked = proxy.asked().len();
        what_if(node, &["--proxy", ""], 1, &["dns.nxdomain", "no proxy"]);
        assert_eq!(proxy.asked().len(), asked);
    });
}

#[test]
fn each_proxy_variable_is_taken_from_the_shell_by_itself() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let proxy = node.proxy();
        proxy.require(CI);
        proxy.deny(REGISTRY);
        node.keep_secret(CI);
        node.shell.push(("http_proxy", proxy.url()));
        let both = ["--proxy-env", "HTTPS_PROXY,HTTP_PROXY"];
        what_if(node, &both, 0, &["no HTTPS_PROXY", "HTTP_PROXY = http://", "with a login"]);
        node.shell.push(("HTTPS_PROXY", proxy.url()));
        what_if(node, &["--proxy-env", "HTTP_PROXY"], 0, &[]);
        what_if(node, &both, 1, &["connect.proxy_denied"]);
    });
}

#[test]
fn another_hosts_directory_takes_the_place_of_the_nodes() {
    sealed(|node| {
        let ca = Cert::root("Example Corp Root");
        node.registry(crate::Site::https(MIRROR).cert(ca.issue(MIRROR))).push(TAG);
        node.server(REGISTRY).answer("/", Response::status(503));
        node.hosts_toml(REGISTRY, host_table("gone.example.test", ""));
        let (new, hosts) = ("/run/new/certs.d", host_table(MIRROR, "ca = \"corp.pem\""));
        write(&format!("{new}/{REGISTRY}/hosts.toml"), hosts.replace('\n', "\r\n"));
        what_if(node, &["--hosts-dir", new], 1, &["config.ca_unreadable"]);
        write(&format!("{new}/{REGISTRY}/corp.pem"), ca.pem());
        let run = what_if(node, &["--hosts-dir", new], 0, &[MIRROR]);
        assert!(items(&run.result()["warnings"]).is_empty(), "{run}");
        node.probe(&["settings", "--hosts-dir", new]).assert(0, &[BANNER, MIRROR]);
        node.pull(APP).unwrap_err();

        node.containerd.config_path = Some(new);
        node.containerd.restart();
        node.pull(APP).unwrap();
    });
}

#[test]
fn a_candidate_config_with_its_imports_and_logins() {
    sealed(|node| {
        let registry = node.registry(REGISTRY);
        registry.push(TAG);
        registry.require(CI);
        node.keep_secret(CI);
        let table = format!("[{{images}}.registry.configs.\"{REGISTRY}\".auth]");
        let login = format!("{table}\nusername = \"ci\"\npassword = {:?}\n", CI.password);
        let file = candidate(node, &login);
        what_if(node, &["--containerd-config", &file], 0, &[&file]);
        node.probe(&["settings", "--containerd-config", &file]).assert(0, &[BANNER, REGISTRY]);

        // An import starts from where the file will be, and not from where it is now.
        let version = format!("version = {}\n", node.containerd.config_version);
        write("/etc/containerd/login.toml", version.clone() + &node.containerd.expand(&login));
        let whole = version + "imports = [\"login.toml\"]\n";
        let file = write("/run/new/config.toml", whole.replace('\n', "\r\n"));
        what_if(node, &["--containerd-config", &file], 0, &[]);
        node.pull(APP).unwrap_err();
        node.containerd.whole_config = Some(whole);
        node.containerd.restart();
        node.pull(APP).unwrap();
    });
}

#[test]
fn a_config_that_would_stop_cri_and_one_that_would_bring_it_back() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let sound = write("/run/sound.toml", fs::read(candidate(node, "")).unwrap());
        let mirrors = "[{images}.registry.mirrors.\"docker.io\"]\nendpoint = [\"https://m.test\"]";
        let refused = ["runtime.cri_failed", "`mirrors` cannot be set"];
        let file = candidate(node, mirrors);
        what_if(node, &["--containerd-config", &file], 1, &refused);
        let off = write("/run/off.toml", "disabled_plugins = ['io.containerd.grpc.v1.cri']");
        what_if(node, &["--containerd-config", &off], 1, &["runtime.cri_disabled"]);

        node.containerd.extra_config = mirrors.into();
        node.containerd.restart();
        node.pull(APP).unwrap_err();
        what_if(node, &["--containerd-config", &sound], 0, &[]);

        node.containerd.config_path = None;
        node.containerd.restart();
        what_if(node, &["--hosts-dir", "/run/new"], 1, &refused);
    });
}

#[test]
fn a_snapshotter_that_the_daemon_lacks_gives_no_verdict() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let local = if node.containerd.version >= Version(2, 1, 0) {
            "use_local_image_pull = true"
        } else {
            ""
        };
        node.containerd.start();
        node.containerd.use_snapshotter("stargz");
        let extra = format!("{}{local}", node.containerd.extra_config);
        let file = candidate(node, &extra);
        let run = what_if(node, &["--containerd-config", &file], 3, &["stargz"]);
        assert_eq!([run.stage("layers"), run.stage("unpack")], ["pass", "skip"]);
    });
}

#[test]
fn a_file_fails_where_this_containerd_would_not_start_with_it() {
    sealed(|node| {
        node.registry(REGISTRY).push(TAG);
        let version = node.containerd.config_version;
        let no_list =
            format!("version = {version}\n[{{images}}.registry.mirrors.a]\nendpoint = 'm'");
        for text in [
            &*node.containerd.expand(&no_list),
            "\u{feff}version = 2\n",
            "version = 3\n",
            "version = 9\n",
            "version = '2'\n",
            "version = 2\ndisabled_plugins = ['aufs']\n",
            "version = 2\n[plugins.cri]\n",
        ] {
            let file = write("/run/new.toml", text);
            let dump = Command::new("containerd").args(["-c", &file, "config", "dump"]).output();
            let code = i32::from(!dump.unwrap().status.success());
            let run = what_if(node, &["--depth=manifest", "--containerd-config", &file], code, &[]);
            assert_eq!(run.stdout.contains("would not start"), code == 1, "{text}: {run}");
        }
    });
}

#[test]
fn bad_input_is_refused_with_the_reason() {
    sealed(|node| {
        node.keep_secret(CI);
        let ca = write("/run/ca.pem", Cert::root("A CA").pem());
        let key = write("/run/ca.key", Cert::root("A CA").key_pem());
        let broken = write("/run/broken.toml", format!("version = 2\npassword = {}", CI.password));
        write("/run/one/hosts.toml", "");
        let url = format!("http://ci:{}@proxy.test", CI.password);
        for (args, reason) in [
            (&["--ca-file", "/run/absent", APP][..], "No such file"),
            (&["--ca-file", &key, APP], "no certificate"),
            (&["--ca-file", "/run", APP], "Is a directory"),
            (&["--containerd-config", "/run/absent", APP], "No such file"),
            (&["--containerd-config", &broken, APP], "not valid TOML: line 2"),
            (&["--containerd-config", &broken, "--view", "caller", APP], "--view caller"),
            (&["--hosts-dir", "/run/absent", APP], "No such file"),
            (&["--hosts-dir", "/run/one", APP], "the directory above"),
            (&["--no-proxy", &url, APP], "no login"),
            (&["--ca-file", &ca, "--runtime-pull", APP], "--runtime-pull cannot"),
            (&["agent", "--proxy", &url], "the agent"),
        ] {
            let run = node.run(args);
            assert!(run.code == Some(2) && run.stderr.contains(reason), "{args:?}: {run}");
        }
    });
}
