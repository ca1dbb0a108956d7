//! `registries.conf` with its drop-ins, and which of its tables a name falls under.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use crate::model::Quoted;

#[derive(Clone, Debug, Default)]
pub struct Registries {
    /// The main file, whether or not it exists.
    pub main_file: PathBuf,
    /// The directories of drop-ins, in the order in which they are read.
    pub directories: Vec<PathBuf>,
    /// The files that were read, in that order.
    pub files: Vec<PathBuf>,
    /// Sorted by prefix, with one for each.
    pub tables: Vec<RegistryTable>,
    pub search: Vec<String>,
    pub search_file: Option<PathBuf>,
    /// For each short name, its full name and the file that says so.
    pub aliases: BTreeMap<String, (String, PathBuf)>,
    /// Programs that CRI-O asks for credentials.
    pub helpers: Vec<String>,
    /// The first file that CRI-O would refuse, and why. It is left out of the other fields.
    pub invalid: Option<(PathBuf, Quoted)>,
}

/// One `[[registry]]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RegistryTable {
    pub prefix: String,
    /// It takes the place of the prefix. Empty only with a wildcard, and the name then stays.
    pub location: String,
    pub is_insecure: bool,
    pub is_blocked: bool,
    pub mirrors: Vec<Mirror>,
    pub file: PathBuf,
    /// An earlier file whose table for this prefix had mirrors that this one lacks.
    pub drops_mirrors_of: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    pub location: String,
    pub is_insecure: bool,
    pub serves: Serves,
}

/// `pull-from-mirror`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Serves {
    All,
    DigestOnly,
    TagOnly,
}

impl Serves {
    pub fn includes(self, is_digest: bool) -> bool {
        self != if is_digest { Self::TagOnly } else { Self::DigestOnly }
    }
}

impl Registries {
    /// The table with the longest prefix of `name`, which has no tag or digest.
    pub fn table_for(&self, name: &str) -> Option<&RegistryTable> {
        let matching = self.tables.iter().rev().filter(|table| table.rest_of(name).is_some());
        matching.max_by_key(|table| table.prefix.len())
    }
}

impl RegistryTable {
    /// What follows the prefix in `name`. It may start with a port, so `host` covers `host:5000`.
    pub fn rest_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        let rest = match self.prefix.strip_prefix('*').filter(|domain| domain.starts_with('.')) {
            Some(domain) => name.split_once(domain).filter(|(start, _)| !start.contains('/'))?.1,
            None => name.strip_prefix(&self.prefix)?,
        };
        (rest.is_empty() || rest.starts_with([':', '/', '@'])).then_some(rest)
    }
}

impl fmt::Display for RegistryTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let insecure = |is_insecure| if is_insecure { " (insecure)" } else { "" };
        write!(f, "{}: ", self.prefix)?;
        for Mirror { location, is_insecure, serves } in &self.mirrors {
            write!(f, "{location}{}", insecure(*is_insecure))?;
            if *serves != Serves::All {
                write!(f, " ({serves})")?;
            }
            f.write_str(", then ")?;
        }
        let own = if self.location.is_empty() { "the registry itself" } else { &self.location };
        let blocked = if self.is_blocked { " (blocked)" } else { "" };
        write!(f, "{own}{}{blocked}", insecure(self.is_insecure))
    }
}
