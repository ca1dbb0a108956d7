//! CRI-O's own credentials. Their keys match in another way than kubelet's, and a file that does
//! not parse fails the pull.

use std::{collections::BTreeMap, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;

use crate::model::{
    Login, LoginList, LoginProblem, LoginSource, Quoted, Reference, Secret, crio::CrioFault,
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: Secret,
    identitytoken: Secret,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Json {
    auths: Option<BTreeMap<String, Entry>>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

pub struct AuthFile<'a> {
    path: &'a Path,
    entries: BTreeMap<String, Entry>,
    helpers: BTreeMap<String, String>,
    source: LoginSource,
}

pub enum Found {
    Login(Login),
    /// CRI-O would run a program for it, which the probe does not.
    Helper(LoginProblem),
}

impl<'a> AuthFile<'a> {
    /// `setting` is what makes CRI-O read this file. No error quotes it.
    pub fn parse(json: &[u8], path: &'a Path, setting: &'static str) -> Result<Self, CrioFault> {
        let parsed = if path.ends_with(".dockercfg") {
            serde_json::from_slice(json).map(|auths| Json { auths, cred_helpers: None })
        } else {
            serde_json::from_slice(json)
        };
        let Json { auths, cred_helpers } = parsed.map_err(|error| {
            let (line, column) = (error.line(), error.column());
            fault(
                path,
                &format!("it is not a Docker config in JSON (line {line}, column {column})"),
            )
        })?;
        Ok(Self {
            path,
            entries: auths.unwrap_or_default(),
            helpers: cred_helpers.unwrap_or_default(),
            source: LoginSource::RuntimeConfig(path.into(), setting),
        })
    }

    pub fn list(&self) -> LoginList {
        let keys = self.entries.keys().map(|key| Quoted::of(key.rsplit('@').next().unwrap_or(key)));
        LoginList { source: self.source.clone(), keys: keys.collect(), has_helpers: false }
    }

    /// The most specific key counts, and then any spelling of the registry.
    pub fn find(&self, image: &Reference) -> Result<Option<Found>, CrioFault> {
        let registry = image.registry.to_string();
        if let Some(helper) = self.helpers.get(&registry) {
            return Ok(Some(Found::Helper(helper_not_run(helper))));
        }
        let name = image.name();
        let mut keys = std::iter::successors(Some(&*name), |key| Some(key.rsplit_once('/')?.0));
        let by_host = || self.entries.iter().find(|(key, _)| host_of(key) == host_of(&registry));
        let exact = keys.find_map(|key| self.entries.get_key_value(key));
        let Some((key, entry)) = exact.or_else(by_host) else { return Ok(None) };
        let decoded = STANDARD.decode(entry.auth.expose().replace(['\r', '\n'], ""));
        let decoded = decoded.map_err(|_| {
            fault(self.path, &format!("the auth for {} is not base64", host_of(key)))
        })?;
        let decoded = String::from_utf8_lossy(&decoded);
        let Some((username, password)) = decoded.split_once(':') else { return Ok(None) };
        let (username, secret) = if entry.identitytoken.is_empty() {
            (username.to_owned(), password.trim_matches('\0').into())
        } else {
            (String::new(), entry.identitytoken.clone())
        };
        let source = self.source.clone();
        Ok(Some(Found::Login(Login { username, secret, email: String::new(), source })))
    }
}

pub fn helper_not_run(helper: &str) -> LoginProblem {
    LoginProblem::new(
        LoginSource::Helper(Quoted::of(helper)),
        "CRI-O runs it, and the probe does not",
    )
}

fn fault(file: &Path, problem: &str) -> CrioFault {
    CrioFault::AuthFile { file: file.into(), problem: Quoted::of(problem) }
}

/// A key with a scheme stands for its host alone.
fn host_of(key: &str) -> &str {
    let url = key.strip_prefix("https://").or_else(|| key.strip_prefix("http://"));
    match url.map_or(key, |rest| rest.split('/').next().unwrap_or(rest)) {
        "registry-1.docker.io" | "index.docker.io" => "docker.io",
        host => host,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_most_specific_key_wins_and_no_key_is_a_pattern() {
        let keys = ["a.test", "a.test/team", "*.b.test", "https://index.docker.io/v1/", "c.test/x"];
        let entry = |key: &str| json!({"auth": STANDARD.encode(format!("{}:p", key.len()))});
        let json = json!({"auths": BTreeMap::from(keys.map(|key| (key, entry(key))))}).to_string();
        let file = AuthFile::parse(json.as_bytes(), "/f".as_ref(), "").unwrap();
        for (image, key) in [
            ("a.test/team/app", Some("a.test/team")),
            ("a.test/teams/app", Some("a.test")),
            ("a.test:5000/app", None),
            ("x.b.test/app", None),
            ("c.test/y", None),
            ("nginx", Some(keys[3])),
            ("registry-1.docker.io/library/nginx", Some(keys[3])),
        ] {
            let user = match file.find(&image.parse().unwrap()).unwrap() {
                Some(Found::Login(login)) => Some(login.username),
                _ => None,
            };
            assert_eq!(user, key.map(|key| key.len().to_string()), "{image}");
        }
    }
}
