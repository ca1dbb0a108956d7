//! Writes `docs/causes.md`. Released alerts link to that name, and to each cause's anchor in it.

use std::{env, fmt::Write as _, fs};

use super::literals::{self, Literal};
use crate::{
    diagnose::catalog::{Entry, entry},
    model::{Cause, Stage},
};

const COMMAND: &str = "UPDATE_DOCS=1 cargo test --lib catalog";

const INTRODUCTION: &str = "\
`ErrImagePull` and `ImagePullBackOff` say only that a pull failed. Find the error after them in
`kubectl describe pod`, and search this page for a few of its words. `…` stands for your own names.

The text gives the likely cause. For the evidence and an exact fix, run
[`kubectl pullprobe why`](guides/stuck-pod.md), or [`pullprobe IMAGE`](guides/fix-node.md) on the
node. The causes' names are stable, so scripts and alerts may match on them.
";

/// The causes with no text of their own that keep their fix, since alerts often link to them.
const LISTED_IN_FULL: [Cause; 3] = [Cause::TrustStale, Cause::Queued, Cause::Leaked];

fn page() -> String {
    let literals = literals::all();
    let origin = format!("<!-- Generated from src/diagnose/catalog.rs by `{COMMAND}`. -->");
    let mut page = format!("# Errors and their causes\n\n{origin}\n\n{INTRODUCTION}");
    for &stage in Stage::ALL.iter().chain(&[Stage::File]) {
        page += &section(stage, &literals);
    }
    page
}

fn section(stage: Stage, literals: &[Literal]) -> String {
    let texts_of = |subject: String| -> Vec<_> {
        let own = literals.iter().filter(|literal| literal.subject == subject);
        own.map(|literal| format!("`{}`", literal.shown())).collect()
    };
    let mut section = format!("\n## {stage}\n");
    let vague = texts_of(stage.to_string());
    if !vague.is_empty() {
        writeln!(section, "\n{} can have several of these causes.", vague.join(" or ")).unwrap();
    }
    let mut list = String::new();
    let mut has_headings = false;
    for &cause in Cause::ALL.iter().filter(|cause| cause.stage() == stage) {
        match texts_of(cause.to_string()).split_first() {
            Some((heading, others)) => {
                section += &under_heading(cause, heading, others);
                has_headings = true;
            }
            None => list += &list_item(cause),
        }
    }
    if !list.is_empty() {
        section += if has_headings { "\n### Other causes\n\n" } else { "\n" };
    }
    section + &list
}

fn under_heading(cause: Cause, heading: &str, others: &[String]) -> String {
    let Entry { meaning, fix } = entry(cause);
    let also =
        if others.is_empty() { String::new() } else { format!("Or {}.\n\n", others.join(", or ")) };
    format!("\n### {}{heading}\n\n{also}**`{cause}`**: {meaning} {fix}\n", anchor(cause))
}

fn list_item(cause: Cause) -> String {
    let Entry { meaning, fix } = entry(cause);
    let text = if LISTED_IN_FULL.contains(&cause) {
        format!("{meaning} {fix}")
    } else {
        meaning.split_inclusive(". ").next().unwrap_or(meaning).trim_end().to_owned()
    };
    format!("- {}**`{cause}`**: {text}\n", anchor(cause))
}

/// Alerts make the same from their label `cause`.
fn anchor(cause: Cause) -> String {
    format!("<a id=\"{}\"></a>", cause.to_string().replace('.', ""))
}

#[test]
fn the_manual_is_in_step() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/causes.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, page()).unwrap();
    }
    let in_step = fs::read_to_string(path).unwrap() == page();
    assert!(in_step, "docs/causes.md is stale: run {COMMAND}");
}

#[test]
fn every_cause_has_one_anchor() {
    let page = page();
    assert_eq!(anchor(Cause::ManifestNotFound), r#"<a id="manifestnot_found"></a>"#);
    for &cause in Cause::ALL {
        assert_eq!(page.matches(&anchor(cause)).count(), 1, "{cause}");
    }
}
