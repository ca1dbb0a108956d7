//! `WWW-Authenticate`, read as containerd reads it.
//!
//! That is one challenge a line, and whatever parses up to the first flaw. A parser that follows
//! the RFC refuses headers that containerd takes, and takes some that it does not.

use std::sync::LazyLock;

use http::{HeaderMap, header};
use regex::Regex;

use crate::model::observation::AuthScheme;

const TOKEN: &str = r"[!#$%&'*+.^_`|~0-9A-Za-z-]";

static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r#"^\s*({TOKEN}+)=(?:"((?:[^"\\]|\\.)*)"|({TOKEN}*))\s*(,?)"#))
        .expect("valid")
});

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Challenge {
    pub scheme: AuthScheme,
    pub realm: Option<String>,
    pub service: String,
    pub scope: Option<String>,
    pub error: String,
}

impl Challenge {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let lines = headers.get_all(header::WWW_AUTHENTICATE).iter();
        Self::best(lines.filter_map(|line| str::from_utf8(line.as_bytes()).ok()))
    }

    /// The one that containerd answers: Bearer before Basic.
    pub fn best<'a>(lines: impl Iterator<Item = &'a str>) -> Option<Self> {
        lines.filter_map(Self::parse).min_by_key(|challenge| challenge.scheme)
    }

    fn parse(line: &str) -> Option<Self> {
        let (scheme, mut rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        let scheme = match scheme.to_lowercase().as_str() {
            "bearer" => AuthScheme::Bearer,
            "basic" => AuthScheme::Basic,
            _ => return None,
        };
        let mut challenge = Self { scheme, ..Self::default() };
        while let Some(found) = PARAMETER.captures(rest) {
            let value = unescape(found.get(2).or(found.get(3)).map_or("", |value| value.as_str()));
            match found[1].to_lowercase().as_str() {
                "realm" => challenge.realm = Some(value),
                "service" => challenge.service = value,
                "scope" => challenge.scope = Some(value),
                "error" => challenge.error = value,
                _ => {}
            }
            rest = if found[4].is_empty() { "" } else { &rest[found[0].len()..] };
        }
        Some(challenge)
    }

    /// The challenge's own scopes and the repository's, sorted.
    pub fn scopes(&self, repository: &str) -> Vec<String> {
        let own = self.scope.iter().flat_map(|list| list.split_whitespace()).map(String::from);
        let mut scopes: Vec<_> = own.chain([pull_scope(repository)]).collect();
        scopes.sort();
        scopes.dedup();
        scopes
    }
}

pub fn pull_scope(repository: &str) -> String {
    format!("repository:{repository}:pull")
}

fn unescape(text: &str) -> String {
    let mut chars = text.chars();
    std::iter::from_fn(|| chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) }))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bearer_wins_whatever_its_case() {
        let lines = [
            "Basic realm=x",
            "Negotiate",
            r#"BEARER Realm="https://a/\"t", service=s,scope="b a""#,
        ];
        let challenge = Challenge::best(lines.into_iter()).unwrap();
        assert_eq!((challenge.realm.as_deref(), &*challenge.service), (Some("https://a/\"t"), "s"));
        assert_eq!(challenge.scopes("r"), ["a", "b", "repository:r:pull"]);
    }

    #[test]
    fn reading_stops_at_the_first_flaw() {
        let challenge = Challenge::parse(r#"Basic realm="x", Bearer realm="y""#).unwrap();
        assert_eq!((challenge.scheme, challenge.realm.as_deref()), (AuthScheme::Basic, Some("x")));
        assert_eq!(Challenge::parse(r#"Bearer realm="r" service="s""#).unwrap().service, "");
    }
}
