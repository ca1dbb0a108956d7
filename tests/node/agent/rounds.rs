//! Rounds, reloads, and what they cost a registry and the node.

use std::{
    fs,
    os::unix::fs::symlink,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use rustix::process::{Pid, Signal, kill_process};

use super::{
    Agent, CONFIG, FAST, PAUSE, fails_with, get, image_ok, log, metric, ready_node,
    sandbox_registry, status, wait_rounds,
};
use crate::{
    APP, CI, MIRROR, TAG,
    support::{Cert, ImageSpec, Registry, Response, Site, sealed, wait_until, write},
};

const OTHER: &str = "registry.example.test/team/other:1";

fn requests(registry: &Registry, method: &str, part: &str) -> usize {
    registry.log().iter().filter(|(request, _)| request.is(method, part)).count()
}

#[test]
fn steady_rounds_get_no_manifest_until_the_digest_changes() {
    sealed(|node| {
        let registry = ready_node(node);
        registry.push(TAG);
        let foreign = ImageSpec { architectures: vec!["s390x"], ..ImageSpec::default() };
        registry.push_image("team/other:1", &foreign.build());
        let (before, pause) = (node.inventory(), requests(&registry, "HEAD", "/pause/"));
        let agent = Agent::start(node, &[&FAST, &["--image", APP, "--image", OTHER]]);
        wait_rounds(1);
        let counts = || ["GET", "HEAD"].map(|method| requests(&registry, method, "/manifests/"));
        let [gets, heads] = counts();
        wait_rounds(4);
        assert_eq!(counts()[0], gets);
        assert!(counts()[1] >= heads + 6);
        assert_eq!((image_ok(APP), image_ok(PAUSE)), (Some(1), Some(1)));
        assert!(fails_with(OTHER, "manifest.no_platform"), "{}", get("/metrics"));
        assert_eq!(requests(&registry, "HEAD", "/pause/"), pause, "the node has its sandbox image");

        registry.push("team/other:1");
        wait_until("the new digest passes", || image_ok(OTHER) == Some(1));
        assert!(!get("/metrics").contains("no_platform"));
        agent.stop(node);
        node.assert_store_is(&before);
    });
}

#[test]
fn a_manifest_that_is_deleted_below_an_unchanged_index_is_noticed() {
    sealed(|node| {
        let registry = ready_node(node);
        registry.push(TAG);
        let agent = Agent::start(node, &[&FAST, &["--image", APP]]);
        wait_until("the image passes", || image_ok(APP) == Some(1));
        registry.answer("/manifests/sha256:", Response::error(404, "MANIFEST_UNKNOWN", "gone"));
        wait_until("the loss is noticed", || fails_with(APP, "manifest.not_found"));
        agent.stop(node);
    });
}

#[test]
fn a_config_map_is_reloaded_and_a_bad_one_changes_nothing() {
    sealed(|node| {
        ready_node(node).push(TAG);
        // As kubelet updates a ConfigMap's volume.
        let publish = |version: &str, text: String| {
            write(&format!("/etc/pullprobe/{version}/config.toml"), text);
            symlink(version, "/etc/pullprobe/..data_tmp").unwrap();
            fs::rename("/etc/pullprobe/..data_tmp", "/etc/pullprobe/..data").unwrap();
        };
        publish("..1", format!("images = [{OTHER:?}]\ninterval = '1h'"));
        symlink("..data/config.toml", CONFIG).unwrap();
        let agent = Agent::start(node, &[]);
        wait_until("the image fails", || fails_with(OTHER, "manifest.not_found"));

        publish("..2", format!("images = [{APP:?}]\ninterval = '1h'"));
        wait_until("the new image passes", || image_ok(APP) == Some(1));
        assert!(!get("/metrics").contains(OTHER));

        publish("..3", "images = []\nintervall = '1s'".into());
        wait_until("the bad file is noticed", || metric("config_ok") == Some(0));
        assert!(log().contains("config.toml: line 2: unknown field `intervall`"), "{}", log());
        status(node, "text").assert(0, &[APP, "last good settings"]);

        publish("..4", format!("images = [{APP:?}]\ninterval = '1h'"));
        wait_until("the good file is noticed", || metric("config_ok") == Some(1));
        agent.signal(Signal::HUP);
        wait_rounds(1);
        agent.stop(node);
    });
}

#[test]
fn bad_settings_at_the_start_are_a_usage_error() {
    sealed(|node| {
        node.keep_secret(CI);
        let with_login = format!("ci:{}@{APP}", CI.password);
        let cases: [(&[&str], _); 3] = [
            (&["--config", "/etc/none.toml"], "/etc/none.toml: No such file"),
            (&["--config", &write("/etc/bad.toml", "\n\ndepth = 3")], "/etc/bad.toml: line 3"),
            (&["--image", &with_login], "login"),
        ];
        for (args, problem) in cases {
            let run = node.run(&[&["agent"], args].concat());
            assert!(run.code == Some(2) && run.stderr.contains(problem), "{run}");
        }
    });
}

#[test]
fn a_registry_that_answers_429_is_left_alone_for_as_long_as_it_asks() {
    sealed(|node| {
        let (registry, other) = (ready_node(node), node.registry(MIRROR));
        registry.push(TAG);
        other.push(TAG);
        let is_limited = Arc::new(AtomicBool::new(true));
        let refusal = Response::error(429, "TOOMANYREQUESTS", "slow").header("retry-after", "8");
        let limit = is_limited.clone();
        registry.rule(move |_| limit.load(SeqCst).then(|| refusal.clone()));
        let elsewhere = format!("{MIRROR}/{TAG}");
        let agent = Agent::start(node, &[&FAST, &["--image", APP, "--image", &elsewhere]]);
        wait_until("the limit is met", || fails_with(APP, "manifest.rate_limited"));
        let (asked, asked_elsewhere) = (registry.log().len(), other.log().len());
        status(node, "json").assert(1, &["\"registry\": \"registry.example.test\""]);
        assert!(get("/readyz").starts_with("HTTP/1.1 200"));

        wait_rounds(2);
        assert_eq!(registry.log().len(), asked);
        assert!(other.log().len() > asked_elsewhere);
        is_limited.store(false, SeqCst);
        wait_until("the pause is over", || image_ok(APP) == Some(1));
        assert!(!get("/metrics").contains("pullprobe_registry_backoff{"));
        agent.stop(node);
    });
}

#[test]
fn it_outlives_containerd() {
    sealed(|node| {
        ready_node(node).push(TAG);
        node.containerd.signal(Signal::KILL);
        let agent = Agent::start(node, &[&FAST, &["--image", APP]]);
        wait_until("the daemon is missed", || fails_with(APP, "runtime.unreachable"));
        let run = status(node, "line");
        assert!(run.assert(1, &[]).stdout.starts_with("runtime "), "{run}");

        for _ in 0..2 {
            node.containerd.restart();
            wait_rounds(2);
            status(node, "line").assert(0, &[&format!("pass {APP}"), &format!("pass {PAUSE}")]);
            assert!(!get("/metrics").contains("registry.k8s.io"));
        }
        agent.stop(node);
    });
}

#[test]
fn a_round_before_containerd_starts_does_not_stand_for_a_whole_interval() {
    sealed(|node| {
        ready_node(node);
        node.containerd.signal(Signal::KILL);
        let agent = Agent::start(node, &[&["--interval", "1h"]]);
        wait_until("the daemon is missed", || fails_with(PAUSE, "runtime.unreachable"));
        node.containerd.restart();
        wait_until("it is found", || image_ok(PAUSE) == Some(1));
        agent.stop(node);
    });
}

fn leaks_no_mount(depth: &str) {
    sealed(|node| {
        let scanner = node.scanner("avd");
        let registry = sandbox_registry(node);
        node.containerd.start();
        registry.push(TAG);
        registry.push("team/other:1");
        node.launcher = ["setpriv", "--bounding-set=-sys_admin"].map(String::from).into();
        let images = ["--image", APP, "--image", OTHER, "--depth", depth];
        let agent = Agent::start(node, &[&FAST, &images]);
        wait_rounds(4);
        assert!(fails_with(APP, "unmount.busy") && fails_with(OTHER, "unmount.busy"));
        assert_eq!(node.tmpmounts(), [""; 0]);
        assert_eq!(metric("leaked_tmpmounts"), Some(0));
        status(node, "text").assert(1, &["avd"]);

        kill_process(Pid::from_raw(scanner.try_into().unwrap()).unwrap(), Signal::KILL).unwrap();
        wait_until("a round passes", || image_ok(APP) == Some(1));
        agent.stop(node);
    });
}

#[test]
fn rounds_beside_a_scanner_leak_no_mount_and_pass_once_it_is_gone() {
    leaks_no_mount("sample");
}

#[test]
fn so_they_do_at_full_depth() {
    leaks_no_mount("full");
}

#[test]
fn the_unmount_is_tested_even_when_no_image_needs_a_pull() {
    sealed(|node| {
        node.disk("");
        // As if it were side-loaded.
        ready_node(node).answer("/pause/", Response::error(404, "NAME_UNKNOWN", ""));
        let scanner = node.scanner_in_place("avd");
        node.launcher = ["setpriv", "--bounding-set=-sys_admin"].map(String::from).into();
        let agent = Agent::start(node, &[&FAST]);
        wait_rounds(3);
        status(node, "text").assert(0, &["unmount.busy", "avd"]);
        assert_eq!(metric("leaked_tmpmounts"), Some(0));

        kill_process(Pid::from_raw(scanner.try_into().unwrap()).unwrap(), Signal::KILL).unwrap();
        wait_until("a round passes", || !get("/metrics").contains("unmount.busy"));
        agent.stop(node);
    });
}

#[test]
fn new_settings_cut_a_long_round_short() {
    sealed(|node| {
        let registry = ready_node(node);
        registry.push(TAG);
        registry.delay("/slow/", 2);
        let slow: Vec<_> = (0..40).map(|n| format!("{}/slow/{n}", crate::REGISTRY)).collect();
        write(CONFIG, format!("images = {slow:?}\ninterval = '1s'"));
        let agent = Agent::start(node, &[]);
        wait_until("the round is under way", || image_ok(&slow[0]).is_some());

        write(CONFIG, format!("images = [{APP:?}]\ninterval = '1s'"));
        wait_until("the new image passes", || image_ok(APP) == Some(1));
        assert_eq!(requests(&registry, "HEAD", "/slow/39/"), 0);
        agent.stop(node);
    });
}

#[test]
fn a_registrys_text_adds_no_series_and_no_log_line() {
    sealed(|node| {
        let registry = ready_node(node);
        let forged = "\"} 1\npullprobe_forged 1\n\x1b[2J\\";
        let odd = "a\"}{,=.example.test";
        let cert = Cert::named(forged).sans(vec![odd.into()]).signed_by(&node.public_ca);
        node.server(Site::https("cdn.example.test").cert(cert));
        write("/etc/hosts", format!("{} {odd}\n", node.address("cdn.example.test")));
        registry.answer("/team/app/", Response::redirect(&format!("https://{odd}/")));
        let refusal = Response::error(403, forged, forged).header("RateLimit-Remaining", "1\"} 2");
        registry.answer("/team/other/", refusal);
        let agent = Agent::start(node, &[&FAST, &["--image", APP, "--image", OTHER]]);
        wait_rounds(1);
        assert!(fails_with(OTHER, "manifest.forbidden") && image_ok(APP) == Some(0));

        let label = r#"[a-z]+="([^"\\\p{Cc}]|\\["\\n])*""#;
        let series = format!(r"^pullprobe_[a-z_]+(\{{{label}(,{label})*\}})? [0-9.e-]+$");
        let (series, page) = (regex::Regex::new(&series).unwrap(), get("/metrics"));
        for line in page.split_once("\r\n\r\n").unwrap().1.lines() {
            assert!(line.starts_with("# ") || series.is_match(line), "{line:?}");
        }
        assert!(!page.contains("forged"), "{page}");
        assert!(!log().contains("\npullprobe_forged") && !log().contains('\x1b'), "{}", log());
        agent.stop(node);
    });
}
