//! Reading `registries.conf` and its drop-ins as containers/image does.
//!
//! A file is at most 8 MiB, as every file that the probe reads.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::{
    model::{
        Host, ImageName, Quoted,
        crio::{Mirror, Registries, RegistryTable, Serves},
    },
    node::host::Root,
};

/// What podman has recorded of a user's choices. It beats every other alias.
const RECORDED_ALIASES: &str = "/var/cache/containers/short-name-aliases.conf";
/// The "helper" that stands for the auth files.
const AUTH_FILES: &str = "containers-auth.json";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    registry: Option<Vec<Entry>>,
    unqualified_search_registries: Option<Vec<String>>,
    credential_helpers: Option<Vec<String>>,
    short_name_mode: Option<String>,
    aliases: Option<BTreeMap<String, String>>,
    /// The first version of the format.
    registries: Option<BTreeMap<String, OldList>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldList {
    registries: Option<Vec<String>>,
}

/// A `[[registry]]` or one of its mirrors.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Entry {
    prefix: String,
    location: String,
    insecure: bool,
    blocked: bool,
    mirror_by_digest_only: bool,
    pull_from_mirror: String,
    mirror: Vec<Entry>,
}

/// One file's settings. A list that it does not set is None.
#[derive(Debug, Default)]
pub struct Parsed {
    tables: Vec<RegistryTable>,
    search: Option<Vec<String>>,
    helpers: Option<Vec<String>>,
    aliases: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("line {line}: {message}")]
    Syntax { line: usize, message: String },
    #[error("a drop-in may not have the old format, [registries.…]")]
    OldFormatInDropIn,
    #[error("it mixes the old format, [registries.…], with the new one")]
    MixedFormats,
    #[error("{0} has a scheme, which a location or prefix may not have")]
    Scheme(String),
    #[error("a registry or a mirror has no location")]
    NoLocation,
    #[error("the wildcard {0} may have no port or path")]
    Wildcard(String),
    #[error(
        "pull-from-mirror of {0} is outside a mirror, beside mirror-by-digest-only, or unknown"
    )]
    PullFromMirror(String),
    #[error("the tables for {0} differ in insecure or blocked")]
    Conflict(String),
    #[error("{0} in unqualified-search-registries is not a host")]
    Search(String),
    #[error("the alias {0} must map a short name to a full one, with no tag")]
    Alias(String),
    #[error("short-name-mode is not enforcing, permissive or disabled")]
    ShortNameMode,
}

pub fn load(root: &Root, main_file: PathBuf, directories: Vec<PathBuf>) -> Registries {
    let is_conf = |file: &PathBuf| {
        file.extension().is_some_and(|extension| extension == "conf")
            && root.metadata(file).is_ok_and(|found| !found.is_dir())
    };
    let drop_ins = directories.iter().flat_map(|directory| root.list(directory)).filter(is_conf);
    let files: Vec<_> = [main_file.clone()].into_iter().chain(drop_ins).collect();
    let mut all = Registries { main_file, directories, ..Registries::default() };
    for (at, file) in files.into_iter().enumerate() {
        let parsed = match root.read_text(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => Err(Quoted::of(error)),
            Ok(text) => parse(&text, &file, at > 0).map_err(Quoted::of),
        };
        match parsed {
            Ok(parsed) => merge(&mut all, parsed, &file),
            Err(problem) => drop(all.invalid.get_or_insert((file.clone(), problem))),
        }
        all.files.push(file);
    }
    let recorded = root.read_text(RECORDED_ALIASES).ok();
    if let Some(Ok(parsed)) = recorded.map(|text| parse(&text, RECORDED_ALIASES.as_ref(), true)) {
        merge(
            &mut all,
            Parsed { aliases: parsed.aliases, ..Parsed::default() },
            RECORDED_ALIASES.as_ref(),
        );
    }
    all
}

/// A later table replaces an earlier one with its prefix whole, and a later list an earlier list.
fn merge(all: &mut Registries, parsed: Parsed, file: &Path) {
    for table in parsed.tables {
        match all.tables.binary_search_by(|old| old.prefix.cmp(&table.prefix)) {
            Ok(at) => {
                let old = &all.tables[at];
                let is_kept =
                    |old: &Mirror| table.mirrors.iter().any(|it| it.location == old.location);
                let drops_mirrors_of = (!old.mirrors.iter().all(is_kept)).then(|| old.file.clone());
                all.tables[at] = RegistryTable { drops_mirrors_of, ..table };
            }
            Err(at) => all.tables.insert(at, table),
        }
    }
    if let Some(search) = parsed.search {
        (all.search, all.search_file) = (search, Some(file.to_owned()));
    }
    if let Some(helpers) = parsed.helpers {
        all.helpers = helpers.into_iter().filter(|helper| helper != AUTH_FILES).collect();
    }
    for (short, full) in parsed.aliases {
        if full.is_empty() {
            all.aliases.remove(&short);
        } else {
            all.aliases.insert(short, (full, file.to_owned()));
        }
    }
}

pub fn parse(text: &str, path: &Path, is_drop_in: bool) -> Result<Parsed, Invalid> {
    let mut file: File = toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let message = error.message().trim().replace('\n', "; ");
        Invalid::Syntax { line: before.matches('\n').count() + 1, message }
    })?;
    convert_old_format(&mut file, is_drop_in)?;
    if !["", "enforcing", "permissive", "disabled"]
        .contains(&file.short_name_mode.as_deref().unwrap_or(""))
    {
        return Err(Invalid::ShortNameMode);
    }
    let mut tables = Vec::<RegistryTable>::new();
    let mut by_location = BTreeMap::new();
    let mut prefixes = BTreeSet::new();
    for entry in file.registry.unwrap_or_default() {
        let table = table(entry, path)?;
        let place = if table.location.is_empty() { &table.prefix } else { &table.location };
        let switches = (table.is_insecure, table.is_blocked);
        if *by_location.entry(place.clone()).or_insert(switches) != switches {
            return Err(Invalid::Conflict(place.clone()));
        }
        // Within one file the first table for a prefix wins.
        if prefixes.insert(table.prefix.clone()) {
            tables.push(table);
        }
    }
    let host = |text: &String| {
        let host = location(text)?;
        if host.parse::<Host>().is_ok() { Ok(host) } else { Err(Invalid::Search(host)) }
    };
    let search = file.unqualified_search_registries.map(|all| all.iter().map(host).collect());
    let aliases = file.aliases.unwrap_or_default();
    if let Some((short, _)) = aliases.iter().find(|(short, full)| !is_alias(short, full)) {
        return Err(Invalid::Alias(short.clone()));
    }
    Ok(Parsed { tables, search: search.transpose()?, helpers: file.credential_helpers, aliases })
}

fn convert_old_format(file: &mut File, is_drop_in: bool) -> Result<(), Invalid> {
    let mut old = file.registries.take().unwrap_or_default();
    let [search, insecure, blocked] =
        ["search", "insecure", "block"].map(|list| old.remove(list)?.registries);
    if search.is_none() && insecure.is_none() && blocked.is_none() {
        return Ok(());
    }
    if is_drop_in {
        return Err(Invalid::OldFormatInDropIn);
    }
    if file.registry.is_some()
        || file.unqualified_search_registries.is_some()
        || file.credential_helpers.is_some()
        || file.aliases.is_some()
        || file.short_name_mode.as_ref().is_some_and(|mode| !mode.is_empty())
    {
        return Err(Invalid::MixedFormats);
    }
    let (insecure, blocked) = (insecure.unwrap_or_default(), blocked.unwrap_or_default());
    let entry = |location: &String| Entry {
        location: location.clone(),
        insecure: insecure.contains(location),
        blocked: blocked.contains(location),
        ..Entry::default()
    };
    file.registry = Some(blocked.iter().chain(&insecure).map(entry).collect());
    file.unqualified_search_registries = search;
    Ok(())
}

fn table(entry: Entry, file: &Path) -> Result<RegistryTable, Invalid> {
    let own = location(&entry.location)?;
    let prefix = if entry.prefix.is_empty() { own.clone() } else { location(&entry.prefix)? };
    let is_wildcard = prefix.starts_with("*.");
    if own.is_empty() && !is_wildcard {
        return Err(Invalid::NoLocation);
    }
    if is_wildcard && prefix.contains(['/', '@', ':']) {
        return Err(Invalid::Wildcard(prefix));
    }
    if !entry.pull_from_mirror.is_empty() {
        return Err(Invalid::PullFromMirror(prefix));
    }
    let mirror = |mirror: Entry| {
        let location = Some(location(&mirror.location)?).filter(|it| !it.is_empty());
        let location = location.ok_or(Invalid::NoLocation)?;
        let serves = match (mirror.pull_from_mirror.as_str(), entry.mirror_by_digest_only) {
            ("" | "all", false) => Serves::All,
            ("", true) | ("digest-only", false) => Serves::DigestOnly,
            ("tag-only", false) => Serves::TagOnly,
            _ => return Err(Invalid::PullFromMirror(location)),
        };
        Ok(Mirror { location, is_insecure: mirror.insecure, serves })
    };
    Ok(RegistryTable {
        mirrors: entry.mirror.into_iter().map(mirror).collect::<Result<_, _>>()?,
        prefix,
        location: own,
        is_insecure: entry.insecure,
        is_blocked: entry.blocked,
        file: file.to_owned(),
        drops_mirrors_of: None,
    })
}

fn location(text: &str) -> Result<String, Invalid> {
    if text.starts_with("http://") || text.starts_with("https://") {
        return Err(Invalid::Scheme(text.into()));
    }
    Ok(text.trim_end_matches('/').into())
}

/// An empty `full` takes an earlier alias back.
fn is_alias(short: &str, full: &str) -> bool {
    let is_short = |text: &str| {
        let name = text.parse::<ImageName>().ok().filter(|name| name.written != text)?;
        Some(name.short_name().is_some())
    };
    is_short(short) == Some(true) && (full.is_empty() || is_short(full) == Some(false))
}

#[cfg(test)]
mod tests;
