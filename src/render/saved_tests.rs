//! Saved answers, as `show` reads and prints them.

use serde_json::Value;

use super::{
    Answer, Detail, markdown,
    tests::{keeps, rendered},
};
use crate::{
    cli::show,
    model::{About, Cluster, NodeSummary, samples},
};

/// Saved by release 0.1.0 on a sealed cluster, and never regenerated. Each has what it must show.
const SAVED_BY_0_1_0: [(&str, &str, &[&str]); 7] = [
    ("why", include_str!("testdata/0.1.0/why.json"), &["why: fail", "late", "regcred", "`node1`"]),
    (
        "audit",
        include_str!("testdata/0.1.0/audit.json"),
        &["cronjob/nightly", "report:2", "`containerd "],
    ),
    ("compare", include_str!("testdata/0.1.0/compare.json"), &["node1 and before.json disagree"]),
    ("cluster", include_str!("testdata/0.1.0/cluster.json"), &["1 fail at auth", "`containerd "]),
    ("settings", include_str!("testdata/0.1.0/settings.json"), &["snapshotter", "`linux/amd64`"]),
    ("pulls", include_str!("testdata/0.1.0/pulls.json"), &["No download is under way"]),
    ("explain", include_str!("testdata/0.1.0/explain.json"), &["a.test/app:1 fails at dns"]),
];

fn page(answer: &Answer, about: &About) -> String {
    rendered(|out| markdown::render(answer, about, Detail::default(), out))
}

fn shown(file: impl AsRef<[u8]>) -> Result<String, String> {
    let (answer, about) = show::read(file.as_ref()).map_err(|error| error.to_string())?;
    Ok(page(&answer, &about))
}

#[test]
fn each_answer_of_an_earlier_release_opens_whole_and_is_shown() {
    for (command, saved, terms) in SAVED_BY_0_1_0 {
        let (answer, about) = show::read(saved.as_bytes()).unwrap();
        assert_eq!(answer.command(), command);
        let again: Value =
            serde_json::from_str(&rendered(|out| answer.write_json(&about, out))).unwrap();
        let mut old: Value = serde_json::from_str(saved).unwrap();
        // Neither an absent field nor a node's note to its client is written again.
        if let Some(report) = old.pointer_mut("/nodes/node1").and_then(Value::as_object_mut) {
            report.retain(|key, value| !value.is_null() && key != "lacked_provider");
        }
        assert!(keeps(&old, &again), "{command}");
        let page = page(&answer, &about);
        assert!(terms.iter().all(|term| page.contains(term)), "{page}");
    }
}

#[test]
fn a_file_is_read_however_it_was_saved() {
    let (_, saved, _) = SAVED_BY_0_1_0[0];
    let pretty = format!("{:#}", saved.parse::<Value>().unwrap());
    let windows = format!("\u{feff}{}\r\n", pretty.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [windows.into_bytes(), utf16, format!("```json\n{pretty}\n```\n").into_bytes()] {
        assert_eq!(shown(file).unwrap(), shown(saved).unwrap());
    }
}

#[test]
fn what_is_no_answer_is_refused_with_the_cause() {
    for (file, expected) in [
        (" \n", "it is empty"),
        ("✗ 1 pod cannot pull", "save the answer with -o json"),
        ("{\n\"schema_version\": 1,\n\"pods\": [", "cut short: EOF while parsing a list at line 3"),
        (r#"{"kind": "Pod"}"#, "not an answer of pullprobe"),
        ("[]", "not an answer of pullprobe"),
        (r#"{"schema_version": 2, "pods": []}"#, "newer release"),
        (r#"{"schema_version": 1, "pods": []}"#, "missing field"),
        (&format!("[{}0]", "0,".repeat(100_000)), "limit of 100000"),
    ] {
        let refusal = shown(file).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn others_text_stays_code() {
    let hostile = "``` @all [a](http://a.test) <img> | #1";
    let mut report = samples::report();
    report.results[0].failure.as_mut().unwrap().fix = format!("{hostile}\n  ````");
    let nodes = vec![NodeSummary { runtime: Some("`".into()), ..NodeSummary::named(hostile) }];
    let cluster = Cluster { context: Some("a\n@all".into()), nodes, ..Cluster::default() };
    let page = page(&Answer::Check(report), &About { cluster: Some(cluster), ..About::default() });
    let [before, text, after] = page.split("`````").collect::<Vec<_>>()[..] else {
        panic!("{page}")
    };
    assert_eq!(before, "## ✗ pullprobe check: fail\n\n");
    assert!(text.contains(hostile) && !text.contains('\x1b'));
    let expected = "

| Nodes | Runtime | Platform | System |
|---|---|---|---|
| ```` ``` @all [a](http://a.test) <img> ¦ #1 ```` | `` ` `` | unknown | unknown |

- Context: `a\\n@all`
";
    assert_eq!(after, expected);
}
