//! `diagnose` may read a verdict, or pass on the one that it was given. It never chooses one.

use crate::{
    CRATE, assert_none,
    source::{Crate, File, is_within, regex},
};

/// Each piece of `file` that makes a verdict, or an outcome, of its own.
fn verdicts_set(file: &File) -> Vec<String> {
    let variant = r"\b(?:Verdict|Outcome)::\w+";
    let reads = [
        format!(r"[=!<>]=\s*{variant}|{variant}\s*[=!<>]="),
        // A pattern runs to its arrow, or to the `=` of its `let`.
        format!(r"(?m)^\s*[(|]?[^\n=]*{variant}[^\n=]*?(=>|\bif\b)"),
        format!(r"\blet\s+[^=;]*{variant}[^=;]*="),
        format!(r"\bmatches!\([^,;]*,[^;)]*{variant}"),
    ];
    let rest = regex(&reads.join("|")).replace_all(&file.code, " ").into_owned();
    let sets = regex(&format!(r"{variant}|\.verdict\s*=[^=]"));
    let mut found: Vec<_> = sets.find_iter(&rest).map(|set| set.as_str().trim().into()).collect();
    // An empty result is `incomplete`, unless its verdict is given.
    let empty = regex(r"(\bImageResult \{[^;]*?)?\bImageResult::empty");
    let unjudged = empty.find_iter(&rest).filter(|literal| !literal.as_str().contains("verdict"));
    found.extend(unjudged.map(|_| "ImageResult::empty".into()));
    // A variant that is imported could be used under its bare name.
    let imported =
        file.uses.iter().filter(|used| regex(r"\b(Verdict|Outcome)::").is_match(&used.path));
    found.extend(imported.map(|used| used.path.clone()));
    found
}

#[test]
fn diagnose_sets_no_verdict() {
    let files = CRATE.files.values().filter(|file| is_within(&file.module, "diagnose"));
    let faults = files.flat_map(|file| {
        verdicts_set(file).into_iter().map(|set| format!("{} has {set}", file.path))
    });
    assert_none("verdicts that belong in verdict or fleet", faults);
}

#[test]
fn setting_a_verdict_is_told_from_reading_one() {
    for (code, is_set) in [
        ("ImageResult { verdict: Verdict::Pass, ..result }", true),
        ("result.verdict = other;", true),
        ("let verdict = Verdict::Fail;", true),
        ("if failed { Verdict::Fail } else { other }", true),
        ("Err(_) => (Verdict::Incomplete, None),", true),
        ("Verdict::Fail => Verdict::Pass,", true),
        ("Outcome::fail(fault)", true),
        ("ImageResult { warnings, ..ImageResult::empty(image, depth) }", true),
        ("use crate::model::Verdict::Pass;", true),
        ("ImageResult { verdict: judged.verdict, ..ImageResult::empty(image, depth) }", false),
        ("if result.verdict == Verdict::Fail && other != Verdict::Pass {}", false),
        ("(Verdict::Fail, Some(failure)) => text,", false),
        ("Verdict::Pass | Verdict::Incomplete if is_late => text,", false),
        ("let (Outcome::Fail(problem), Some(at)) = judged else { return };", false),
        ("matches!(result.verdict, Verdict::Pass | Verdict::Fail)", false),
    ] {
        let krate = Crate::of(&[("src/lib.rs", code)]);
        assert_eq!(!verdicts_set(&krate.files[""]).is_empty(), is_set, "{code}");
    }
}
