use std::io::{self, Write};

use super::{json, layout, line, script, text};
use crate::model::{Cause, Finding, ImageResult, Node, Report, samples};

/// Saved by the first release. It is never regenerated: every later one must open it whole.
const SAVED: &str = include_str!("testdata/report-v1.json");

fn saved() -> Report {
    serde_json::from_str(SAVED).unwrap()
}

pub fn rendered(render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut out = anstream::StripStream::new(Vec::new());
    render(&mut out).unwrap();
    String::from_utf8(out.into_inner()).unwrap()
}

/// Whether `new` has all that `old` has.
pub fn keeps(old: &serde_json::Value, new: &serde_json::Value) -> bool {
    match (old.as_object(), old.as_array()) {
        (Some(fields), _) => {
            fields.iter().all(|(key, value)| new.get(key).is_some_and(|kept| keeps(value, kept)))
        }
        (_, Some(items)) => items.iter().enumerate().all(|(at, item)| keeps(item, &new[at])),
        _ => old == new,
    }
}

#[test]
fn a_saved_report_opens_whole() {
    let again = serde_json::from_str(&rendered(|out| json::render(&saved(), out))).unwrap();
    assert!(keeps(&serde_json::from_str(SAVED).unwrap(), &again));
}

/// Saved from sealed nodes, and never regenerated: a failure with a script, one that a warning
/// explains, an incomplete verdict, and a pass.
const SAVED_BY_0_1_0: [&str; 4] = [
    include_str!("testdata/0.1.0/tls.unknown_authority.json"),
    include_str!("testdata/0.1.0/config.no_proxy_range.json"),
    include_str!("testdata/0.1.0/layers.disk_pressure.json"),
    include_str!("testdata/0.1.0/unmount.scanner.json"),
];

#[test]
fn reports_of_an_earlier_release_open_whole_and_render() {
    let mut texts = Vec::new();
    for saved in SAVED_BY_0_1_0 {
        let report: Report = serde_json::from_str(saved).unwrap();
        let mut old: serde_json::Value = serde_json::from_str(saved).unwrap();
        // A field that is absent is not written again as `null`.
        old.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let again = serde_json::from_str(&rendered(|out| json::render(&report, out))).unwrap();
        assert!(keeps(&old, &again), "{saved}");
        if let Some(own) = report.results[0].reason().and_then(|reason| reason.script.as_ref()) {
            let body = own.trim_start_matches("#!/bin/sh\n");
            assert!(rendered(|out| script::render(&report, out)).ends_with(body));
        }
        texts.push(rendered(|out| text::render(&report, false, out)));
    }
    insta::assert_snapshot!(texts.join("\n"));
}

#[test]
fn text_groups_problems_within_the_width() {
    let text = rendered(|out| text::render(&saved(), false, out));
    assert!(text.lines().all(|line| line.chars().count() <= layout::WIDTH));
    insta::assert_snapshot!(text);
}

#[test]
fn each_line_starts_with_its_stage() {
    let lines = rendered(|out| line::render(&saved(), out));
    let firsts: Vec<_> = lines.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(firsts, ["pass", "dns", "dns", "pass", "reference"]);
}

fn text_of(results: Vec<ImageResult>) -> String {
    rendered(|out| text::render(&Report::new(Node::default(), results), false, out))
}

#[test]
fn each_missing_ca_file_is_a_problem_of_its_own() {
    let missing = |file: &str| {
        let (subject, summary) = (Some(file.into()), format!("Cannot load {file}."));
        samples::result(Some(Finding { subject, summary, ..samples::finding(Cause::CaUnreadable) }))
    };
    let text = text_of(["/a.pem", "/b.pem", "/a.pem"].map(missing).into());
    assert_eq!(["/a.pem", "/b.pem", "(2 problems)"].map(|it| text.matches(it).count()), [1; 3]);
}

#[test]
fn every_image_that_a_mirror_lacks_gets_its_target() {
    let lacking = |name: &str| {
        let push_to = Some(format!("mirror.test/{name}"));
        samples::result(Some(Finding { push_to, ..samples::finding(Cause::ManifestNotFound) }))
    };
    assert!(text_of(["a", "b"].map(lacking).into()).contains(" to mirror.test/b"));
}

#[test]
fn a_stage_and_cause_from_a_newer_release_are_shown() {
    let result = samples::failure("verify.unsigned".parse().unwrap());
    assert!(
        line::line(&result)
            .starts_with("verify registry.example.test/team/app:1.0 verify.unsigned -")
    );
    assert!(text_of(vec![result]).contains("fails at verify"));
}

fn worded(cause: Cause, summary: &str, fix: &str) -> Finding {
    Finding { summary: summary.into(), fix: fix.into(), ..samples::finding(cause) }
}

#[test]
fn the_cause_and_the_fix_come_before_the_trail_and_an_idle_warning_waits_for_v() {
    let summary = "It is issued by \"Example Inc. Root\". Nobody trusts that.";
    let failure = worded(Cause::UnknownAuthority, summary, "Trust it.");
    let warnings = vec![worded(Cause::Leaked, "A mount is left.", "")];
    let report = Report::new(
        Node::default(),
        vec![ImageResult { warnings, ..samples::result(Some(failure)) }],
    );
    let [plain, verbose] = [false, true].map(|it| rendered(|out| text::render(&report, it, out)));
    let places = ["fails at tls", "Inc. Root\".\n", "Trust it.", "Nobody", "unmount.leaked"];
    assert!(places.map(|it| plain.find(it).expect(it)).is_sorted(), "{plain}");
    assert!(!plain.contains("A mount is left.") && verbose.contains("A mount is left."));
}
