//! Normalising a message, so that neither names nor line breaks can change which rule matches.
//!
//! The result is lower case and has no white space. Each URL, path, digest and image name becomes a
//! marker of its kind, such as `<blob>`: an image called `team/forbidden` is not a refusal.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::pattern::regex;

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"((?:image|reference) ?)"[^"\s]*"|[^\s"(\[=]*/(?:[^\s"]*[^\s":,;)])?"#)
});

/// Its last digits could be read as a status.
static DIGEST: LazyLock<Regex> = LazyLock::new(|| regex("sha(?:256|512):[0-9a-f]*"));

/// Words with a slash that are not paths.
const WORDS: &[&str] = &[
    "i/o",
    "input/output",
    "net/http",
    "archive/tar",
    "text/html",
    "text/plain",
    "username/password",
];

/// Markers, and the parts of a URL or path that select each one.
const MARKERS: &[(&str, &[&str])] = &[
    ("<socket>", &["containerd.sock", "crio.sock", "docker.sock", "dockerd.sock", "shim.sock"]),
    // containerd parses an image's name as a URL with this scheme.
    ("<reference>", &["dummy://"]),
    ("<policy>", &["/policy.json"]),
    ("<manifest>", &["/manifests/"]),
    ("<manifest-type>", &[".manifest.", ".image.index."]),
    ("<layer-type>", &[".image.layer.", ".image.rootfs."]),
    ("<snapshot>", &["io.containerd.snapshotter", "/docker/overlay2/", "/storage/overlay"]),
    ("<content>", &["io.containerd.content", "/getimageblob"]),
    ("<blob>", &["/blobs/", "/blobs-", "/sha256:", "/sha256/"]),
    ("<tmpmount>", &["tmpmounts/"]),
    ("<token>", &["scope=repository", "/token?"]),
    ("<url>", &["://"]),
];

pub fn normalize(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let masked = NAME.replace_all(&lower, |found: &Captures| {
        let name = &found[0];
        if let Some(lead) = found.get(1) {
            return format!("{}<name>", lead.as_str());
        }
        if WORDS.iter().any(|word| name.starts_with(word)) {
            return name.to_owned();
        }
        let marker = MARKERS.iter().find(|(_, signs)| signs.iter().any(|s| name.contains(s)));
        marker.map_or("<name>", |(marker, _)| marker).to_owned()
    });
    let masked = DIGEST.replace_all(&masked, "<digest>");
    masked.chars().filter(|c| !c.is_whitespace() && !matches!(c, '"' | '\\')).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_become_markers() {
        let text = r#"pull image "denied:1": Get "https://r.test/v2/a/blobs/b": i/o timeout"#;
        assert_eq!(super::normalize(text), "pullimage<name>:get<blob>:i/otimeout");
    }
}
