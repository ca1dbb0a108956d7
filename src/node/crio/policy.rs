//! `policy.json`: which images CRI-O takes, and which must be signed.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;

use crate::model::{
    Quoted, Reference,
    crio::{Demand, PolicyRule},
};

/// The fields of the signed kinds differ between releases, so only their type is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(tag = "type", rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
enum Requirement {
    InsecureAcceptAnything,
    Reject,
    SignedBy,
    SigstoreSigned,
    /// It is not implemented, and so refuses everything.
    SignedBaseLayer,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    default: Vec<Requirement>,
    #[serde(default)]
    transports: BTreeMap<String, BTreeMap<String, Vec<Requirement>>>,
}

impl Policy {
    pub fn parse(json: &[u8]) -> Result<Self, Quoted> {
        let policy: Self = serde_json::from_slice(json).map_err(Quoted::of)?;
        let mut lists = policy.transports.values().flat_map(BTreeMap::values);
        if policy.default.is_empty() || lists.any(Vec::is_empty) {
            return Err(Quoted::of("a list of requirements is empty"));
        }
        Ok(policy)
    }

    fn scopes(&self) -> impl Iterator<Item = (&String, &Vec<Requirement>)> {
        self.transports.get("docker").into_iter().flatten()
    }

    /// The most specific scope applies, and all its requirements must hold.
    pub fn demand(&self, image: &Reference, file: &Path) -> Demand {
        let docker = self.transports.get("docker");
        let mut scopes = scopes_of(image).into_iter().chain([String::new()]);
        let found = scopes.find_map(|scope| docker?.get_key_value(&scope));
        let all = found.map_or(&self.default, |(_, requirements)| requirements);
        let scope = found.map(|(scope, _)| scope.clone()).filter(|scope| !scope.is_empty());
        let rule = PolicyRule { file: file.into(), scope };
        let needs_gpg = all.contains(&Requirement::SignedBy);
        if all.contains(&Requirement::Reject) || all.contains(&Requirement::SignedBaseLayer) {
            Demand::Rejects(rule)
        } else if needs_gpg || all.contains(&Requirement::SigstoreSigned) {
            Demand::Signature { rule, needs_gpg }
        } else {
            Demand::Nothing
        }
    }

    /// A line for the default, and one for each scope.
    pub fn summary(&self, file: &Path) -> Vec<String> {
        let scopes = self.scopes().map(|(scope, all)| (scope.as_str(), all));
        let line = |(scope, all): (&str, &Vec<Requirement>)| {
            let all: Vec<_> = all.iter().map(ToString::to_string).collect();
            format!("{}, {scope}: {}", file.display(), all.join(" and "))
        };
        [("default", &self.default)].into_iter().chain(scopes).map(line).collect()
    }
}

/// The most specific first: the image, each part of its path, its registry, and each wildcard.
pub fn scopes_of(image: &Reference) -> Vec<String> {
    let name = image.name();
    let paths = std::iter::successors(Some(&*name), |path| Some(path.rsplit_once('/')?.0));
    let host = image.registry.name();
    let domains = std::iter::successors(Some(host), |domain| Some(domain.split_once('.')?.1));
    let wildcards = domains.skip(1).map(|domain| format!("*.{domain}"));
    [image.to_string()].into_iter().chain(paths.map(String::from)).chain(wildcards).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_scope_decides() {
        let policy = br#"{"default": [{"type": "reject"}], "transports": {"docker": {
            "a.test": [{"type": "insecureAcceptAnything"}],
            "a.test/team": [{"type": "sigstoreSigned", "keyPath": "/k"}],
            "a.test/team/app:old": [{"type": "reject"}],
            "*.b.test": [{"type": "insecureAcceptAnything"}, {"type": "signedBy"}]
        }, "docker-daemon": {"": [{"type": "insecureAcceptAnything"}]}}}"#;
        let policy = Policy::parse(policy).unwrap();
        let rule = |scope: &str| PolicyRule { file: "/p".into(), scope: Some(scope.into()) };
        let by_default = Demand::Rejects(PolicyRule { file: "/p".into(), scope: None });
        for (image, expected) in [
            ("a.test/teams/app", Demand::Nothing),
            ("a.test/team/app", Demand::Signature { rule: rule("a.test/team"), needs_gpg: false }),
            ("a.test/team/app:old", Demand::Rejects(rule("a.test/team/app:old"))),
            ("x.y.b.test:5000/app", Demand::Signature { rule: rule("*.b.test"), needs_gpg: true }),
            ("a.test:5000/app", by_default.clone()),
            ("b.test/app", by_default),
        ] {
            assert_eq!(policy.demand(&image.parse().unwrap(), "/p".as_ref()), expected, "{image}");
        }
    }

    #[test]
    fn what_crio_refuses_to_read() {
        for json in [
            "",
            "{}",
            r#"{"default": []}"#,
            r#"{"default": [{"type": "accept"}]}"#,
            r#"{"default": [{"type": "reject"}], "comment": ""}"#,
            r#"{"default": [{"type": "reject"}], "transports": {"docker": {"a.test": []}}}"#,
        ] {
            assert!(Policy::parse(json.as_bytes()).is_err(), "{json}");
        }
    }
}
