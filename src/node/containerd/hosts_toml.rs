//! The `hosts.toml` format.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use regex::Regex;
use toml::{Table, Value};

use super::{
    config::cleaned,
    toml_text::{self, SyntaxError},
};
use crate::model::{
    Secret,
    containerd::{IgnoredKey, Rule, Rules},
    go_duration,
    profile::{Address, InvalidAddress, TlsFiles, Version},
};

#[derive(Clone, Debug)]
pub struct HostEntry {
    /// None stands for the registry itself.
    pub address: Option<Address>,
    pub pulls: bool,
    pub resolves: bool,
    pub tls: TlsFiles,
    pub headers: Vec<(String, Secret)>,
    pub dial_timeout: Option<Duration>,
    pub rewrites: Vec<(Regex, String)>,
}

impl Default for HostEntry {
    fn default() -> Self {
        Self {
            address: None,
            pulls: true,
            resolves: true,
            tls: TlsFiles::default(),
            headers: Vec::new(),
            dial_timeout: None,
            rewrites: Vec::new(),
        }
    }
}

#[derive(Debug, Default)]
pub struct HostsFile {
    pub entries: Vec<HostEntry>,
    /// What has no effect, and why.
    pub ignored: Vec<(String, IgnoredKey)>,
}

/// What makes containerd pass over the whole file.
#[derive(Debug, thiserror::Error)]
pub enum InvalidHosts {
    #[error("it starts with a byte-order mark")]
    ByteOrderMark,
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("containerd {0} needs at least one [host] table in it")]
    NoHostTable(Version),
    #[error("host is not a table")]
    HostNotATable,
    #[error("an entry under host is not a table")]
    EntryNotATable,
    #[error("server is not a string")]
    ServerNotAString,
    #[error("{0} has the wrong type")]
    WrongType(String),
    #[error("dial_timeout is not a duration")]
    NotADuration,
    #[error("{0:?} is not a capability")]
    UnknownCapability(String),
    #[error(transparent)]
    Address(#[from] InvalidAddress),
}

pub fn parse(text: &str, directory: &Path, rules: Rules) -> Result<HostsFile, InvalidHosts> {
    if text.starts_with('\u{feff}') && rules.has(Rule::Version2) {
        return Err(InvalidHosts::ByteOrderMark);
    }
    let mut top = toml_text::parse(text)?;
    if let Some(problem) = toml_text::too_new(text, !rules.has(Rule::Version2)) {
        return Err(problem.into());
    }
    let hosts = match top.remove("host") {
        Some(Value::Table(hosts)) => hosts,
        None if rules.has(Rule::HostTableOptional) => Table::new(),
        None => return Err(InvalidHosts::NoHostTable(rules.version)),
        Some(_) => return Err(InvalidHosts::HostNotATable),
    };
    let server = top.remove("server");
    let server = server
        .as_ref()
        .map(|server| server.as_str().ok_or(InvalidHosts::ServerNotAString))
        .transpose()?;
    let mut parser = Parser { directory, rules, file: HostsFile::default() };
    let has_headers =
        text.lines().any(|line| line.replace([' ', '\t', '"'], "").starts_with("[host."));
    for (name, settings) in &hosts {
        if !has_headers && rules.has(Rule::Version2) {
            parser
                .file
                .ignored
                .push((format!("the inline table for {}", shown(name)), IgnoredKey::InlineHost));
            continue;
        }
        if lacks_scheme(name) {
            parser
                .file
                .ignored
                .push((format!("the host {}", shown(name)), IgnoredKey::HostLacksScheme));
            continue;
        }
        parser.entry(name, settings.as_table().ok_or(InvalidHosts::EntryNotATable)?)?;
    }
    if server.is_some() || hosts.is_empty() || !rules.k3s {
        parser.entry(server.filter(|server| !lacks_scheme(server)).unwrap_or_default(), &top)?;
    }
    Ok(parser.file)
}

/// containerd takes any name that starts with `http` to have a scheme.
fn lacks_scheme(name: &str) -> bool {
    name.starts_with("http") && !name.contains("://")
}

/// Without any login.
fn shown(name: &str) -> &str {
    name.rsplit('@').next().unwrap_or(name)
}

struct Parser<'a> {
    directory: &'a Path,
    rules: Rules,
    file: HostsFile,
}

impl Parser<'_> {
    fn entry(&mut self, name: &str, settings: &Table) -> Result<(), InvalidHosts> {
        let (mut entry, mut override_path) = (HostEntry::default(), false);
        for (key, value) in settings {
            let wrong = || InvalidHosts::WrongType(key.clone());
            match key.to_lowercase().as_str() {
                "capabilities" => self.capabilities(
                    &mut entry,
                    &texts(value).filter(|_| value.is_array()).ok_or_else(wrong)?,
                )?,
                "ca" => {
                    entry.tls.ca = texts(value)
                        .ok_or_else(wrong)?
                        .into_iter()
                        .map(|ca| self.path(ca))
                        .collect();
                }
                "client" => entry.tls.clients = self.clients(value).ok_or_else(wrong)?,
                "skip_verify" => entry.tls.set_skip_verify(value.as_bool().ok_or_else(wrong)?),
                "override_path" => override_path = value.as_bool().ok_or_else(wrong)?,
                "header" => {
                    for (name, values) in value.as_table().ok_or_else(wrong)? {
                        entry.headers.extend(
                            texts(values)
                                .ok_or_else(wrong)?
                                .into_iter()
                                .map(|text| (name.clone(), text.into())),
                        );
                    }
                }
                "dial_timeout" if self.rules.has(Rule::DialTimeout) => {
                    let limit =
                        value.as_str().and_then(go_duration).ok_or(InvalidHosts::NotADuration)?;
                    entry.dial_timeout = Some(limit).filter(|limit| !limit.is_zero());
                }
                "dial_timeout" => self.file.ignored.push((key.clone(), IgnoredKey::DialTimeout)),
                "rewrite" if self.rules.k3s => {
                    for (from, to) in value.as_table().ok_or_else(wrong)? {
                        let to = to.as_str().ok_or_else(wrong)?.to_owned();
                        match Regex::new(from) {
                            Ok(from) => entry.rewrites.push((from, to)),
                            Err(_) => self
                                .file
                                .ignored
                                .push((format!("the rewrite of {from}"), IgnoredKey::BadRewrite)),
                        }
                    }
                }
                _ => self.file.ignored.push((key.clone(), IgnoredKey::Unknown)),
            }
        }
        if !name.is_empty() {
            let mut address = Address::parse(&if name.starts_with("http") {
                name.into()
            } else {
                format!("https://{name}")
            })?;
            if name.contains('@') && !address.path.contains('@') {
                self.file.ignored.push((
                    format!("the login in the URL of {}", address.host),
                    IgnoredKey::LoginInUrl,
                ));
            }
            let path = cleaned(address.path.as_ref());
            address.path = path.to_string_lossy().trim_end_matches('/').into();
            if !override_path && !address.path.ends_with("/v2") {
                address.path.push_str("/v2");
            }
            entry.address = Some(address);
        }
        self.file.entries.push(entry);
        Ok(())
    }

    fn capabilities(&self, entry: &mut HostEntry, names: &[&str]) -> Result<(), InvalidHosts> {
        (entry.pulls, entry.resolves) = (names.is_empty(), names.is_empty());
        for name in names {
            match name.to_lowercase().as_str() {
                "pull" => entry.pulls = true,
                "resolve" => entry.resolves = true,
                "push" => {}
                "referrers" if self.rules.has(Rule::ReferrersCapability) => {}
                _ => return Err(InvalidHosts::UnknownCapability((*name).into())),
            }
        }
        Ok(())
    }

    /// Certificate and key files; one file may hold both.
    fn clients(&self, value: &Value) -> Option<Vec<(PathBuf, PathBuf)>> {
        let pair = |value: &Value| match texts(value)?[..] {
            [both] if value.is_str() => Some((self.path(both), self.path(both))),
            [certificate, key] => Some((self.path(certificate), self.path(key))),
            _ => None,
        };
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
            .iter()
            .map(pair)
            .collect()
    }

    fn path(&self, text: &str) -> PathBuf {
        cleaned(&self.directory.join(text))
    }
}

/// A string, or a list of nothing but strings.
fn texts(value: &Value) -> Option<Vec<&str>> {
    match value {
        Value::String(text) => Some(vec![text]),
        Value::Array(items) => items.iter().map(Value::as_str).collect(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(version: &str, text: &str) -> Result<Vec<String>, InvalidHosts> {
        let file = parse(text, "/d".as_ref(), Rules::of(version))?;
        let show = |at: Address| format!("{}://{}{}", at.scheme, at.host, at.path);
        Ok(file
            .entries
            .into_iter()
            .map(|entry| entry.address.map_or("upstream".into(), show))
            .collect())
    }

    #[test]
    fn hosts_keep_their_order_and_the_server_comes_last() {
        let text = "server = 's'\n[host.'z:5000/p/']\n[host.'http://a/v2/p']\n\
            override_path = true\n[host.'https://b/v2/']";
        assert_eq!(
            addresses("1.7.24", text).unwrap(),
            ["https://z:5000/p/v2", "http://a/v2/p", "https://b/v2", "https://s/v2"]
        );
    }

    #[test]
    fn some_hosts_are_passed_over() {
        assert_eq!(
            addresses("1.7.24", "[host.'httpd.corp']\n[host.m]").unwrap(),
            ["https://m/v2", "upstream"]
        );
        assert_eq!(addresses("1.7.24", "host = {m = {}}").unwrap().len(), 2);
        assert_eq!(addresses("2.1.9", "host = {m = {}}").unwrap(), ["upstream"]);
    }

    #[test]
    fn only_the_k3s_fork_drops_upstream() {
        assert_eq!(addresses("2.1.4", "[host.m]").unwrap(), ["https://m/v2", "upstream"]);
        assert_eq!(addresses("v2.1.4-k3s1", "[host.m]").unwrap(), ["https://m/v2"]);
        assert_eq!(addresses("v2.1.4-k3s1", "server = ''\n[host.m]").unwrap().len(), 2);
    }

    #[test]
    fn refuses_what_containerd_refuses() {
        assert!(
            addresses("1.7.24", "skip_verify = true").unwrap_err().to_string().contains("[host]")
        );
        assert_eq!(addresses("2.1.9", "skip_verify = true").unwrap(), ["upstream"]);
        for line in [
            "skip_verify = 'true'",
            "capabilities = ['fetch']",
            "capabilities = 'pull'",
            "client = [['a']]",
            "ca = 1",
            "header = {a = 'b',}",
            "header = {\na = 'b'}",
        ] {
            assert!(addresses("2.1.9", &format!("[host.m]\n{line}")).is_err(), "{line}");
        }
    }

    #[test]
    fn paths_start_at_the_directory_and_unknown_keys_are_kept() {
        let text =
            "[host.m]\nca = ['../ca.pem']\nclient = ['both.pem', ['/c', 'k']]\ninsecure = true";
        let file = parse(text, "/d/m".as_ref(), Rules::of("2.1.9")).unwrap();
        assert_eq!(file.entries[0].tls.ca, [Path::new("/d/ca.pem")]);
        assert_eq!(file.entries[0].tls.clients[1], ("/c".into(), "/d/m/k".into()));
        assert_eq!(file.ignored[0].0, "insecure");
    }
}
