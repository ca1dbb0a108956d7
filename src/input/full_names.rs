//! Image names that stand in other text: an argument, a variable or a config file.
//!
//! A database's address, a taint and a label can all be valid image names, and must get no request.
//! So a name counts only with a registry's host, a tag or a digest, and one more sign of an image.

use std::sync::LazyLock;

use regex::Regex;

use super::patterns::regex;
use crate::model::Reference;

/// Of databases, caches and brokers.
const OTHER_PORTS: [u16; 20] = [
    1433, 1521, 1883, 2181, 2379, 3306, 4222, 5432, 5671, 5672, 6379, 6432, 7687, 8123, 9042, 9092,
    9200, 11211, 26257, 27017,
];
/// What follows the colon of a taint or a label.
const NOT_TAGS: [&str; 5] = ["NoSchedule", "PreferNoSchedule", "NoExecute", "true", "false"];
/// How much of the text before a name counts as its label.
const LABEL_BYTES: usize = 80;

static IMAGE_LABEL: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)image|\bimg|_img"));
static OTHER_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?i)passw|token|credential|dsn|jdbc|database|(\b|_)db(\b|_)|selector|toleration")
});

pub struct Found<'a> {
    pub name: &'a str,
    /// The lines of the text that come before it.
    pub lines_before: usize,
}

/// A quick test, which passes all text in which [`in_text`] or [`is_full`] could find a name.
pub fn may_hold_one(text: &str) -> bool {
    static SHAPE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"[a-z0-9]/[A-Za-z0-9._-]+[:@][A-Za-z0-9_]"));
    SHAPE.is_match(text)
}

/// Whether all of it is a name with a registry's host, and a tag or a digest. It need not be valid.
pub fn is_full(name: &str) -> bool {
    static FULL: LazyLock<Regex> = LazyLock::new(|| {
        let host = r"(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+)(:[0-9]+)?|[a-z0-9-]+:[0-9]+";
        let digest = "@sha(256|512):[0-9a-f]+";
        let tag = ":[A-Za-z0-9_][A-Za-z0-9_.-]*";
        regex(&format!(r"^({host})(/[A-Za-z0-9._-]+)+({tag}({digest})?|{digest})$"))
    });
    FULL.is_match(name)
}

/// `label` is what the text is the value of, such as a variable's name or the argument before it.
pub fn in_text<'a>(text: &'a str, label: &'a str) -> impl Iterator<Item = Found<'a>> {
    // An escape, such as `\n` in embedded JSON, is no part of the word after it.
    static WORD: LazyLock<Regex> = LazyLock::new(|| regex(r#"\\.|[^\s"'`,;=()\[\]{}<>|\\]+"#));
    let label = tail(label);
    let is_one_line = !text.trim_end().contains('\n');
    let lines = text.lines().enumerate();
    let lines = lines.filter(|(_, line)| may_hold_one(line) && !line.trim_start().starts_with('#'));
    lines.flat_map(move |(lines_before, line)| {
        let words = WORD.find_iter(line).filter(|word| is_full(word.as_str()));
        words.filter_map(move |word| {
            let (before, after) = (&line[..word.start()], &line[word.end()..]);
            let is_part_of_template = before.ends_with(['}', ')']) || after.starts_with(['{', '(']);
            let labels = [tail(before), label];
            // A file's name says little against each of its lines.
            let is_other =
                labels[..=usize::from(is_one_line)].iter().any(|own| OTHER_LABEL.is_match(own));
            let hint = if labels.iter().any(|own| IMAGE_LABEL.is_match(own)) {
                Hint::Image
            } else if is_other {
                Hint::Other
            } else {
                Hint::None
            };
            let name = word.as_str();
            (!is_part_of_template && is_image(name, hint)).then_some(Found { name, lines_before })
        })
    })
}

fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(LABEL_BYTES))..]
}

/// What the label says of a name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hint {
    Image,
    Other,
    None,
}

fn is_image(name: &str, hint: Hint) -> bool {
    static REGISTRY: LazyLock<Regex> = LazyLock::new(|| {
        let products = "registry|docker|quay|harbor|artifactory|jfrog|nexus";
        regex(&format!(r"{products}|cr\.|(^|\.)(images?|cgr|xpkg)\.|\.pkg\.dev$"))
    });
    // These are the prefixes of labels, or hold source code.
    static NO_REGISTRY: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"(^|[.-])(kubernetes\.io|k8s\.io)$|^(github\.com|gitlab\.com|bitbucket\.org)$")
    });
    static RELEASE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"^latest$|[0-9]\.[0-9]|^v[0-9]|[0-9a-f]{7}"));
    let Ok(reference) = name.parse::<Reference>() else { return false };
    let Some(tag) = reference.tag() else { return true };
    let (authority, path) = name.split_once('/').unwrap_or_default();
    let (host, port) = authority.split_once(':').unwrap_or((authority, ""));
    let is_registry = REGISTRY.is_match(host);
    let is_address = port.parse().is_ok_and(|port| OTHER_PORTS.contains(&port));
    // A range of addresses, such as `10.0.0.0/8:80`.
    let is_range =
        path.starts_with(|c: char| c.is_ascii_digit()) && !path.contains(char::is_alphabetic);
    let is_cut_short = tag.ends_with(['.', '-', '_']);
    if is_address || is_range || is_cut_short || NOT_TAGS.contains(&tag) {
        return false;
    }
    if is_registry {
        return hint != Hint::Other || port.is_empty();
    }
    let has_team = reference.repository.contains('/') && tag.contains(|c: char| c.is_ascii_digit());
    match hint {
        _ if NO_REGISTRY.is_match(host) => false,
        Hint::Image => true,
        Hint::Other => false,
        Hint::None => RELEASE.is_match(tag) || has_team,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Digest, text};

    fn found(label: &str, text: &str) -> String {
        text::list(in_text(text, label).map(|found| found.name))
    }

    #[test]
    fn a_full_name_is_found_wherever_it_stands() {
        let pinned = format!("a.test/app@{}", Digest::zero());
        let tagged_and_pinned = format!("a.test/app:x@{}", Digest::zero());
        for (label, text, name) in [
            ("", "--reloader=@", "a.test/reloader:v0.9"),
            ("", "4.2.0=@\n", "a.test/team/kafka:4"),
            ("", r#"{"helper": "@", "b": 1}"#, "registry.a.test/helper:stable"),
            ("", r#""a\n@\n""#, "quay.io/helper:4"),
            ("", "sidecars: [@]", "10.0.0.1:5000/app:1.0"),
            ("-shell-image", "@", "a.test/shell:nano"),
            ("DATABASE_IMAGE", "@", "a.test/postgres:17"),
            ("db.yaml", "a: 1\nbackup: @", "a.test/backup:1.0"),
            ("", "@", "registry.k8s.io/pause:3"),
            ("", "@", &pinned),
            ("", "@", &tagged_and_pinned),
        ] {
            assert_eq!(found(label, &text.replace('@', name)), name);
        }
    }

    #[test]
    fn what_only_looks_like_a_name_is_left_alone() {
        for (label, text) in [
            ("", "db.corp.test:5432/shop"),
            ("IMAGE_STORE", "db.corp.test:1521/orcl:pooled"),
            ("DATABASE", "db.corp.test:15432/shop:v2"),
            ("", "postgres://db.corp.test/shop:1.0"),
            ("", "user:secret@db.corp.test/shop:1.0"),
            ("ADMIN_PASSWORD", "ab.cd/ef:1.2"),
            ("", "--taint=corp.test/gpu:NoSchedule"),
            ("", "--limit=nvidia.com/gpu:1"),
            ("", "--label=app.kubernetes.io/version:1.2.3"),
            ("", "10.0.0.0/8:80"),
            ("", "github.com/team/app:v1.2"),
            ("", "https://quay.io/team/app:1.0"),
            ("", "quay.io/team/app:1.0-{{ .arch }}"),
            ("", "quay.io/team/app:v$(TAG)"),
            ("", "${ZONE}gcr.io/team/app:1.0"),
            ("", "a: 1\n  # image: quay.io/team/app:1.0"),
            ("IMAGE", "quay.io/team/app"),
            ("IMAGE", "team/app:1.0"),
        ] {
            assert_eq!(found(label, text), "", "{text}");
        }
    }
}
