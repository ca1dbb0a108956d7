//! containerd is one runtime among several, so shared code does not speak of it.

use std::fs;

use super::{
    CRATE, assert_none,
    source::{File, is_within, regex, without_comments},
};

/// Where an enum chooses between the runtimes. ARCHITECTURE.md says what a new one adds to each.
const DISPATCH: [&str; 7] = [
    "model/runtime.rs",
    "node/puller/choice.rs",
    "node/puller/inspect.rs",
    "node/puller/runtime.rs",
    "node/walk/runtime.rs",
    "diagnose/runtime/terms.rs",
    "diagnose/runtime/dispatch.rs",
];
/// The flags and their errors, and the fixed texts of the manual and of `explain`.
const HELP: [&str; 4] =
    ["cli/args.rs", "cli/error.rs", "diagnose/catalog.rs", "diagnose/pasted.rs"];
/// These define or pass on the published names that have `snapshotter` or `tmpmounts` in them.
const PUBLISHED: [&str; 7] = [
    "model/cause.rs",
    "model/report.rs",
    "diagnose/report/result.rs",
    "fleet/compare.rs",
    "render/layout.rs",
    "agent/metrics.rs",
    "agent/api/wire.rs",
];
const MAX_FILES_THAT_NAME_IT: usize = 15;

fn is_one_of(file: &File, paths: &[&str]) -> bool {
    paths.iter().any(|path| file.path == format!("src/{path}"))
}

/// The product's files outside containerd's folders, each with its code. Docker Engine's are left
/// out too, since it runs on containerd and may keep its images there.
fn shared_files() -> impl Iterator<Item = (&'static File, String)> {
    let is_own =
        |file: &File| file.module.split("::").any(|name| ["containerd", "docker"].contains(&name));
    let shared =
        CRATE.files.values().filter(move |file| !is_own(file) && !is_within(&file.module, "fuzz"));
    shared.map(|file| (file, fs::read_to_string(&file.path).unwrap()))
}

/// containerd's terms in code and wording. The declaration of its folder and a cause's stable name
/// are none.
fn terms(text: &str) -> Vec<String> {
    let code = without_comments(text);
    let code = code.replace("mod containerd;", "").replace("Cause::SnapshotterFailed", "");
    let term = regex(r"(?i)containerd|hosts[._]?toml|config_?path|snapshotter|tmpmounts|\bctr ");
    term.find_iter(&code).map(|found| found.as_str().trim().to_lowercase()).collect()
}

#[test]
fn shared_code_has_none_of_containerds_terms() {
    let mut faults = Vec::new();
    for (file, text) in shared_files() {
        if is_one_of(file, &DISPATCH)
            || is_one_of(file, &HELP)
            || is_within(&file.module, "classify")
        {
            continue;
        }
        let is_published = |term: &str| {
            is_one_of(file, &PUBLISHED) && ["snapshotter", "tmpmounts"].contains(&term)
        };
        let stray = terms(&text).into_iter().filter(|term| !is_published(term));
        faults.extend(stray.map(|term| format!("{}: {term}", file.path)));
    }
    assert_none("move it to a containerd folder, or take the word from `terms(node)`", faults);
}

#[test]
fn few_files_outside_its_folders_name_containerd() {
    let naming = shared_files().filter(|(_, text)| terms(text).contains(&"containerd".to_owned()));
    let paths: Vec<_> = naming.map(|(file, _)| file.path.as_str()).collect();
    assert!(paths.len() <= MAX_FILES_THAT_NAME_IT, "{}", paths.join("\n"));
}

#[test]
fn the_recipe_for_a_runtime_names_every_dispatch_file_and_folder() {
    let page = fs::read_to_string("ARCHITECTURE.md").unwrap();
    let folders = CRATE.files.keys().filter(|module| module.ends_with("::containerd"));
    let places =
        folders.map(|module| module.replace("::", "/") + "/").chain(DISPATCH.map(String::from));
    assert_none(
        "missing from ARCHITECTURE.md",
        places.filter(|place| !page.contains(&format!("`{place}`"))),
    );
}

#[test]
fn a_term_counts_in_code_and_wording_but_not_in_a_comment_or_a_test() {
    for (text, expected) in [
        ("let profile = ContainerdProfile::default();", &["containerd"][..]),
        (r#"fix("See https://a.test, and edit hosts.toml.")"#, &["hosts.toml"]),
        (r#"line("ctr -n k8s.io images ls")"#, &["ctr"]),
        ("// containerd's config_path\npub mod containerd;", &[]),
        ("#[cfg(test)]\nmod tests { const A: &str = \"tmpmounts\"; }", &[]),
    ] {
        assert_eq!(terms(text), expected, "{text}");
    }
}
