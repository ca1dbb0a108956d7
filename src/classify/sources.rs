//! Which runtime wrote an error, and what CRI-O's says of each source that it tried.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use super::{error, pattern::regex};
use crate::model::{crio::SourceError, runtime::RuntimeKind};

/// More than any `registries.conf` that people write has for one name.
const MAX_SOURCES: usize = 64;

pub fn runtime(text: &str) -> RuntimeKind {
    const KINDS: [RuntimeKind; 3] =
        [RuntimeKind::CriO, RuntimeKind::Docker, RuntimeKind::Containerd];
    static MARKS: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new([
            "initializing source|pinging container registry|OCI artifact|[sS]ource image \
             rejected|reading manifest .* in |short.name|reading blob \
             sha|policy.json|container_images_storage",
            "Error response from daemon|GetImageBlob|error pulling image configuration",
            "failed to pull and unpack image|failed to resolve (reference|image)",
        ])
        .expect("valid")
    });
    MARKS.matches(text).iter().next().map_or(RuntimeKind::Unknown, |at| KINDS[at])
}

/// In the order in which CRI-O tried them. Empty if it failed before it chose any.
pub fn crio_sources(text: &str) -> Vec<SourceError> {
    static START: LazyLock<Regex> = LazyLock::new(|| regex(r"initializing source docker://\S+: "));
    // It then tries the same sources again, for an artifact.
    let text = text.split("; artifact err: ").next().unwrap_or(text);
    let Some(start) = START.find(text) else { return Vec::new() };
    let rest = &text[start.end()..];
    let listed = rest.strip_prefix("(Mirrors also failed: [").and_then(|it| it.rsplit_once("]): "));
    let Some((mirrors, last)) = listed else { return vec![source(start.as_str(), None, rest)] };
    let entries = mirrors.split("]\n[").take(MAX_SOURCES).chain([last]);
    let named = entries.filter_map(|entry| entry.split_once(": "));
    named.map(|(name, said)| source(start.as_str(), Some(name), said)).collect()
}

/// `start` is the beginning of the whole error, which marks `said` as a pull's.
fn source(start: &str, name: Option<&str>, said: &str) -> SourceError {
    static MANIFEST: LazyLock<Regex> = LazyLock::new(|| regex(r"^reading manifest \S+ in (\S+): "));
    static PING: LazyLock<Regex> = LazyLock::new(|| regex(r"^pinging container registry (\S+): "));
    let captured = |pattern: &Regex| Some(pattern.captures(said)?.get(1)?.as_str());
    SourceError {
        name: name.or_else(|| captured(&MANIFEST)).and_then(|name| name.parse().ok()),
        pinged: captured(&PING).and_then(|host| host.parse().ok()),
        is_blocked: said.starts_with("registry ") && said.contains(" is blocked in "),
        is_misnamed: said.starts_with("rewriting reference: "),
        classified: error(&format!("{start}{said}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Cause;

    #[test]
    fn each_source_has_its_name_and_its_own_error() {
        let text = "unable to pull image or OCI artifact: pull image err: initializing source \
            docker://quay.io/a/b:x: (Mirrors also failed: [m.test/p/b:x: pinging container \
            registry m.test: Get \"https://m.test/v2/\": dial tcp: lookup m.test: no such \
            host]\n[[::1]:5000/b:x: reading manifest x in [::1]:5000/b: manifest unknown]): \
            quay.io/a/b:x: registry quay.io/a is blocked in /etc/a or /etc/b; artifact err: the \
            same again";
        let sources = crio_sources(text);
        let names: Vec<_> = sources.iter().map(|it| it.name.as_ref().unwrap().name()).collect();
        assert_eq!(names, ["m.test/p/b", "[::1]:5000/b", "quay.io/a/b"]);
        let causes: Vec<_> = sources.iter().map(|it| it.classified.as_ref()?.cause).collect();
        assert_eq!(causes[..2], [Some(Cause::Nxdomain), Some(Cause::ManifestNotFound)]);
        assert_eq!(
            sources.iter().map(|it| it.is_blocked).collect::<Vec<_>>(),
            [false, false, true]
        );
        assert_eq!(runtime(text), RuntimeKind::CriO);
    }

    #[test]
    fn a_lone_source_is_known_by_its_host_or_its_repository() {
        let lone =
            |said| crio_sources(&format!("initializing source docker://a:x: {said}")).remove(0);
        let pinged = lone("pinging container registry r.test:5000: Get \"x\": EOF").pinged;
        assert_eq!(pinged, "r.test:5000".parse().ok());
        let named = lone("reading manifest x in r.test/p/a: manifest unknown").name;
        assert_eq!(named.unwrap().name(), "r.test/p/a");
        assert_eq!(crio_sources("short name mode is enforcing"), []);
    }
}
