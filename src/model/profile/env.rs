//! The environment of the process that pulls.

use std::{collections::BTreeMap, path::PathBuf};

use crate::model::Secret;

/// Where an environment was read from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EnvSource {
    /// The daemon's own, in this file under `/proc`.
    Daemon(PathBuf),
    /// A guess at the daemon's, from the files of its service.
    ServiceFiles,
    Caller,
}

/// Environment variables. Any value may hold a login.
#[derive(Clone, Debug, Default)]
pub struct Env(BTreeMap<String, Secret>);

impl Env {
    /// Reads `NAME=value` lines, as in an environment file or a unit's `Environment=`.
    pub fn parse_file(text: &str) -> Self {
        let mut pairs = Vec::new();
        let text = text.replace("\\\n", " ");
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            let words = match line.strip_prefix("Environment=") {
                Some(rest) => {
                    let mut is_quoted = false;
                    let ends_word = |c: char| {
                        is_quoted ^= c == '"';
                        c.is_whitespace() && !is_quoted
                    };
                    rest.split(ends_word).collect()
                }
                None => vec![line.strip_prefix("export ").unwrap_or(line)],
            };
            let unquoted = |text: &str| text.trim_matches(['"', '\'']).to_owned();
            pairs.extend(
                words
                    .iter()
                    .filter_map(|word| word.split_once('='))
                    .map(|(k, v)| (unquoted(k), unquoted(v))),
            );
        }
        pairs.into_iter().collect()
    }

    /// A variable's value, unless it is unset or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(Secret::expose).filter(|value| !value.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.expose()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(
            pairs
                .into_iter()
                .map(|(name, value)| (name.into(), Secret::from(value.into())))
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_units_value_may_hold_spaces_and_its_line_may_go_on() {
        let env = Env::parse_file("Environment=\"A=1, 2\" \\\n  B=3\n");
        assert_eq!(["A", "B"].map(|name| env.get(name)), [Some("1, 2"), Some("3")]);
    }

    #[test]
    fn reads_units_and_environment_files() {
        let env =
            Env::parse_file("[Service]\nEnvironment=\"A=1\" \"B=x=2\"\n# C=3\nexport D='4'\nE=\n");
        assert_eq!(
            ["A", "B", "C", "D", "E"].map(|name| env.get(name)),
            [Some("1"), Some("x=2"), None, Some("4"), None]
        );
    }
}
