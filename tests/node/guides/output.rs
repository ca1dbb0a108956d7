//! Compares the output that a guide shows with the real one.

use std::sync::LazyLock;

use regex::Regex;

/// What differs from run to run.
const VARYING: &[&str] = &[
    // The ends of pods' names, which Kubernetes makes without vowels.
    r"(-[b-df-hj-np-tv-z2-9]{8,10})?-[b-df-hj-np-tv-z2-9]{5}\b",
    r"\b[0-9a-f]{8,64}\b",
    r"\b\d{4}-\d\d-\d\d\b",
    r"\b198\.18\.\d+\.\d+",
    r"<?\b\d+(\.\d+)? ?(ms|s|m\d+s|([KMG]i)?B(/s)?)\b",
    r"\bpid \d+",
    r"\bcontainerd v?\d[\w.~+-]*",
    "ErrImagePull|ImagePullBackOff",
];

/// The first line of `shown` that `printed` lacks. The lines must come in order, but may be wrapped
/// otherwise. `…` stands for anything.
pub fn missing_line<'a>(shown: &'a str, printed: &str) -> Option<&'a str> {
    let printed = steady(printed);
    let mut rest = printed.as_str();
    for line in shown.lines() {
        for part in steady(line).split('…').map(str::trim) {
            let Some((_, after)) = rest.split_once(part) else { return Some(line) };
            rest = after;
        }
    }
    None
}

fn steady(text: &str) -> String {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(&VARYING.join("|")).unwrap());
    let words: Vec<_> = text.split_whitespace().collect();
    PATTERN.replace_all(&words.join(" "), "*").into_owned()
}

#[test]
fn only_times_names_and_wrapping_may_differ() {
    let printed = "web-7c5ddbdf54-x2x9k fails\n  at tls, after 12 ms\nfix it";
    assert_eq!(missing_line("web-5b8d9c6f7-q4z7m fails at\n… after 1.5 s", printed), None);
    assert_eq!(missing_line("fails\nat dns", printed), Some("at dns"));
    assert_eq!(missing_line("fix it\nfails", printed), Some("fails"));
}
