//! Pods whose image pulls, and whose container does not start.

use std::{fs, path::Path};

use serde_json::json;

use super::{BUSYBOX, Tenant, assert_holds, eventually, get, why::why, with_agents};
use crate::{
    cannot_start::{foreign, programs, starting_app},
    support::{ImageSpec, sh},
};

#[test]
#[ignore = "make test-kubernetes"]
fn a_wrong_build_is_told_from_a_damaged_copy_and_from_any_other_crash() {
    with_agents(|node| {
        let registry = node.registry("starts.test");
        let program = fs::read("/bin/true").unwrap();
        let wrong = programs(&[("bin/app", &foreign(program.clone()))]);
        registry.push_image("wrong:1", &starting_app(vec![wrong]));
        let sound = programs(&[("bin/app", &program), ("bin/emptied-by-a-test", b"")]);
        registry.push_image("sound:1", &starting_app(vec![sound]));
        registry.push_image("empty:1", &starting_app(vec![programs(&[("bin/app", b"")])]));
        registry.push_image("bare:1", &ImageSpec::default().build());

        let socket = node.containerd.layout.socket.clone();
        let pull = ["ctr", "-a", &socket, "-n", "k8s.io", "images", "pull", "starts.test/sound:1"];
        sh(&pull);
        let marker = sh(&["find", &node.containerd.layout.root, "-name", "emptied-by-a-test"]);
        fs::write(Path::new(marker.trim()).with_file_name("app"), "").unwrap();

        let tenant = Tenant::new("starts");
        for name in ["wrong", "sound", "empty", "bare"] {
            tenant.pod(name, &format!("starts.test/{name}:1"), |_| {});
        }
        tenant.pod("other", BUSYBOX, |spec| {
            spec["containers"][0]["command"] = json!(["sh", "-c", "echo no database; exit 255"]);
        });
        for (pod, cause, terms) in [
            ("wrong", "manifest.no_platform", &["/bin/app", "s390x"][..]),
            ("sound", "unpack.damaged", &["/bin/app"]),
            ("empty", "unpack.not_runnable", &["is empty", "built that way"]),
            ("bare", "unpack.not_runnable", &["no ENTRYPOINT"]),
        ] {
            assert_holds(&tenant.told(pod, "cannot start"), &[cause]);
            // For a moment in each restart, the container counts as running.
            let ask = || Some(why(node, &["-n=starts", &format!("pod/{pod}")]));
            let answer =
                eventually("why has an answer", || ask().filter(|run| run.code != Some(0)));
            println!("{}", answer.stdout);
            let words = answer.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
            assert_eq!(answer.code, Some(1), "{words}");
            assert_holds(&words, terms);
        }
        eventually("the other pod has crashed", || {
            let status = get("starts", &["pod/other"])["status"]["containerStatuses"][0].take();
            (status["restartCount"].as_u64()? > 0).then_some(())
        });
        why(node, &["-n=starts", "pod/other"]).assert(0, &[]);
        assert_eq!(tenant.events("other", "ImagePullDiagnosed"), [] as [serde_json::Value; 0]);
    });
}
