//! Where a mirror can be added to the `registries.yaml` of k3s or RKE2.

use std::path::Path;

use serde_json::{Value, json};

use crate::{model::containerd::RegistriesYaml, node::host::Root};

pub fn read_registries_yaml(root: &Root, path: &Path) -> RegistriesYaml {
    if !root.exists(path) {
        return RegistriesYaml::Absent;
    }
    let editable = root.read_with_state(path).and_then(|(file, text)| {
        let (mirrors, names) = place_for_mirror(&text)?;
        Some(RegistriesYaml::Editable { file, mirrors, names })
    });
    editable.unwrap_or(RegistriesYaml::Opaque)
}

type Place = Option<(usize, usize)>;

/// Adds an entry to a copy, to see that YAML reads it as that and as nothing else.
fn place_for_mirror(text: &str) -> Option<(Place, Vec<String>)> {
    let is_content = |line: &&str| !matches!(line.trim().chars().next(), None | Some('#'));
    let parse = |text: &str| serde_saphyr::from_str::<Value>(text).ok();
    let mut lines: Vec<_> = text.lines().collect();
    let before = if lines.iter().any(is_content) { parse(text)? } else { Value::Null };
    let mut expected = if before.is_null() { json!({}) } else { before };
    let mirrors = expected.as_object_mut()?.entry("mirrors").or_insert(Value::Null);
    if mirrors.is_null() {
        *mirrors = json!({});
    }
    let names = mirrors.as_object()?.keys().cloned().collect();
    mirrors["trial"] = json!({"endpoint": ["trial"]});

    let place = lines.iter().position(|line| line.starts_with("mirrors:")).map(|at| {
        let next = lines[at + 1..].iter().copied().find(is_content).unwrap_or_default();
        let indent = next.len() - next.trim_start().len();
        (at + 1, if indent == 0 { 2 } else { indent })
    });
    let (after, indent) = place.unwrap_or((lines.len(), 2));
    let key = if place.is_some() { "" } else { "mirrors:\n" };
    let entry = format!("{key}{0:indent$}trial:\n{0:indent$}  endpoint: [trial]", "");
    lines.insert(after, &entry);
    (parse(&lines.join("\n"))? == expected).then_some((place, names))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_is_added_only_where_yaml_allows_it() {
        for (text, expected) in [
            ("", Some(None)),
            ("---\nconfigs:\n  a: {}\n", Some(None)),
            ("# c\nmirrors:\n\n    docker.io:\n      endpoint: [x]\n", Some(Some((2, 4)))),
            ("mirrors:\nconfigs: {}", Some(Some((1, 2)))),
            ("mirrors: {docker.io: {}}", None),
            ("{\"mirrors\": {}}", None),
            ("- a", None),
        ] {
            assert_eq!(place_for_mirror(text).map(|(place, _)| place), expected, "{text}");
        }
    }
}
