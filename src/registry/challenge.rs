//! `WWW-Authenticate`, read as containerd reads it.
//!
//! That is one challenge a line, and whatever parses up to the first flaw. A parser that follows
//! the RFC refuses headers that containerd takes, and takes some that it does not.

use http::{HeaderMap, header};

use crate::model::observation::AuthScheme;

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
        while let Some((name, value, after)) = parameter(rest) {
            match name.to_lowercase().as_str() {
                "realm" => challenge.realm = Some(value),
                "service" => challenge.service = value,
                "scope" => challenge.scope = Some(value),
                "error" => challenge.error = value,
                _ => {}
            }
            rest = after.trim_start().strip_prefix(',').unwrap_or_default();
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

/// The name and the value that `text` starts with, and what follows them.
fn parameter(text: &str) -> Option<(&str, String, &str)> {
    let (name, rest) = token(text.trim_start());
    let rest = rest.strip_prefix('=').filter(|_| !name.is_empty())?;
    let (value, rest) = quoted(rest).unwrap_or_else(|| {
        let (value, rest) = token(rest);
        (value.into(), rest)
    });
    Some((name, value, rest))
}

fn token(text: &str) -> (&str, &str) {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    text.split_at(text.find(|c| !is_part(c)).unwrap_or(text.len()))
}

fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.strip_prefix('"')?.chars());
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next()?),
            other => value.push(other),
        }
    }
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
        for unclosed in [r#"Bearer service=s, realm="r"#, r#"Bearer service=s , realm="r\""#] {
            let challenge = Challenge::parse(unclosed).unwrap();
            assert_eq!((challenge.realm.as_deref(), &*challenge.service), (Some(""), "s"));
        }
    }
}
