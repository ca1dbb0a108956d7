//! Snapshots of what people read, from observations that pass through `verdict` and `diagnose`.
//!
//! Each file has the scenes of one part of a pull. A change of a rule or of wording shows as a
//! change of a snapshot, which `cargo insta review` displays.

mod auth;
mod config;
mod engines;
mod file;
mod held;
mod layers;
mod manifest;
mod mistakes;
mod network;
mod pod;
mod runtime;
mod scene;
mod start;
mod store;
mod tls;

use std::{collections::BTreeSet, fmt::Write, sync::Arc, time::Duration};

use self::scene::*;
use super::{script, tests::rendered, text};
use crate::{
    model::{
        containerd::*,
        observation::{Place, *},
        profile::*,
        runtime::*,
        *,
    },
    verdict::fixtures::{self, MIRROR, UPSTREAM, net, refused},
};

/// It is only ever read from an error's text, so the catalog alone words it.
const WITHOUT_A_SCENE: [Cause; 1] = [Cause::PullThrottled];

/// The reports of each snapshot, with their titles.
fn chapters() -> Vec<(&'static str, Vec<Titled>)> {
    let reports = |scenes: Vec<Scene>| scenes.into_iter().map(Scene::report).collect();
    vec![
        ("runtime", reports(runtime::daemon())),
        ("probe", reports(runtime::probe())),
        ("hosts_files", reports(config::hosts_files())),
        ("daemon_settings", reports(config::daemon_settings())),
        ("crio", reports(engines::crio())),
        ("docker", reports(engines::docker())),
        ("proxy", reports(network::proxy())),
        ("dns", reports(network::dns())),
        ("connect", reports(network::connect())),
        ("certificates", reports(tls::certificates())),
        ("handshake", reports(tls::handshake())),
        ("auth", reports(auth::scenes())),
        ("manifest", reports(manifest::scenes())),
        ("mistakes", mistakes::reports()),
        ("audit", reports(manifest::audit())),
        ("layers", reports(layers::scenes())),
        ("disk", reports(store::disk())),
        ("unpack", reports(store::unpack())),
        ("held", reports(held::scenes())),
        ("unmount", reports(store::unmount())),
        ("cannot_start", reports(start::cannot_start())),
        ("odd_images", reports(start::odd_images())),
        ("not_from_a_registry", reports(start::not_from_a_registry())),
        ("pod", reports(pod::probed())),
        ("pod_reports", pod::reports()),
        ("file", file::reports()),
    ]
}

#[test]
fn each_scene_reads_as_its_snapshot() {
    let mut settings = insta::Settings::clone_current();
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let _bound = settings.bind_to_scope();
    for (chapter, reports) in chapters() {
        let mut texts = String::new();
        let mut scripts = String::new();
        for (title, report) in reports {
            let shown = rendered(|out| text::render(&report, false, out));
            writeln!(texts, "=== {title}\n{shown}").unwrap();
            if report.results[0].reason().is_some_and(|reason| reason.script.is_some()) {
                let shown = rendered(|out| script::render(&report, out));
                writeln!(scripts, "=== {title}\n{shown}").unwrap();
            }
        }
        insta::assert_snapshot!(chapter, texts);
        if !scripts.is_empty() {
            insta::assert_snapshot!(format!("{chapter}_scripts"), scripts);
        }
    }
}

#[test]
fn each_cause_is_worded_in_a_scene() {
    let mut worded = BTreeSet::new();
    for (_, report) in chapters().into_iter().flat_map(|(_, reports)| reports) {
        let shown = rendered(|out| text::render(&report, false, out));
        let result = &report.results[0];
        // The text only names a warning that waits for `-v`, which pins none of its words.
        let is_shown = |finding: &&Finding| {
            let label =
                |line: &str| line.split_whitespace().nth(1) == Some(&finding.cause.to_string());
            shown.lines().any(label)
        };
        let findings = result.failure.iter().chain(&result.warnings);
        worded.extend(findings.filter(is_shown).map(|finding| finding.cause));
    }
    let lacking = Cause::ALL.iter().copied().filter(|cause| !worded.contains(cause));
    assert_eq!(lacking.collect::<Vec<_>>(), WITHOUT_A_SCENE, "a new cause needs a scene");
}
