//! The logins in a Docker config that only Docker's own clients use: credential helpers and
//! identity tokens. Kubelet ignores both.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::ExitStatus,
    time::Duration,
};

use serde::Deserialize;
use tokio::process::Command;

use crate::{
    memo::Memo,
    model::{Login, LoginProblem, LoginSource, Quoted, Reference, Secret, text},
    node::host::program::{self, Overflow, RunError},
};

/// Long enough for someone to unlock a keychain.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_REPLY: u64 = 1 << 20;
/// The name under which Docker keeps its login for Docker Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
/// A helper's user name for a secret that is an identity token.
const TOKEN_USER: &str = "<token>";
/// What every helper prints when it has no login for a server.
const NOT_FOUND: &[u8] = b"credentials not found in native keychain";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConfigFile {
    auths: Option<BTreeMap<String, Entry>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(alias = "identityToken", alias = "IdentityToken")]
    identitytoken: Secret,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Reply {
    #[serde(default)]
    username: String,
    secret: Secret,
}

/// None of these quotes the helper's output, which may hold a secret.
#[derive(Debug, thiserror::Error)]
enum HelperError {
    #[error("it is not on the PATH")]
    Missing,
    #[error("not run: it belongs to another root than the probe's")]
    OtherRoot,
    #[error(transparent)]
    Run(RunError),
    #[error("no answer in {}", text::duration(TIME_LIMIT))]
    Slow,
    #[error("it ended with {0}")]
    Exit(ExitStatus),
    #[error("its reply is not a login in JSON")]
    BadReply,
}

pub struct DockerLogins {
    path: PathBuf,
    file: ConfigFile,
    may_run_helpers: bool,
    /// By server.
    answers: Memo<String, Result<Option<Login>, LoginProblem>>,
}

impl DockerLogins {
    /// None if `json` is not a Docker config.
    pub fn parse(json: &[u8], path: &Path, may_run_helpers: bool) -> Option<Self> {
        let file = serde_json::from_slice(json).ok()?;
        Some(Self { path: path.into(), file, may_run_helpers, answers: Memo::default() })
    }

    /// The login that takes the place of the file's password for this image's registry.
    pub async fn login(&self, image: &Reference) -> Result<Option<Login>, LoginProblem> {
        let server =
            if image.is_docker_hub() { DOCKER_HUB.into() } else { image.registry.to_string() };
        let Some(helper) = self.helper(&server) else { return Ok(self.identity_token(&server)) };
        let source = LoginSource::Helper(Quoted::of(helper));
        let ask = async {
            match self.ask(helper, &server).await {
                Ok(reply) => Ok(reply.map(|reply| {
                    let is_token = reply.username == TOKEN_USER;
                    let username = if is_token { String::new() } else { reply.username };
                    Login { username, secret: reply.secret, email: String::new(), source }
                })),
                Err(error) => Err(LoginProblem::new(source, error)),
            }
        };
        let found = self.answers.get(server.clone(), ask).await?;
        Ok(found.or_else(|| self.identity_token(&server)))
    }

    /// An empty name in `credHelpers` keeps that registry's login in the file.
    fn helper(&self, server: &str) -> Option<&str> {
        let own = entry_for(self.file.cred_helpers.as_ref(), server);
        let name = own.or(self.file.creds_store.as_ref())?;
        (!name.is_empty()).then_some(name)
    }

    fn identity_token(&self, server: &str) -> Option<Login> {
        let token = &entry_for(self.file.auths.as_ref(), server)?.identitytoken;
        (!token.is_empty()).then(|| Login {
            username: String::new(),
            secret: token.clone(),
            email: String::new(),
            source: LoginSource::File(self.path.clone()),
        })
    }

    async fn ask(&self, helper: &str, server: &str) -> Result<Option<Reply>, HelperError> {
        if !self.may_run_helpers {
            return Err(HelperError::OtherRoot);
        }
        // With a slash it would be a path from the current directory.
        if helper.contains('/') {
            return Err(HelperError::Missing);
        }
        let mut command = Command::new(format!("docker-credential-{helper}"));
        command.arg("get");
        let run = program::run(command, server.into(), MAX_REPLY, Overflow::Stop);
        let ended = tokio::time::timeout(TIME_LIMIT, run).await.map_err(|_| HelperError::Slow)?;
        let (status, output) = ended.map_err(|error| match error {
            RunError::NoInterpreter => HelperError::Missing,
            other => HelperError::Run(other),
        })?;
        if !status.success() {
            let has_none = output.trim_ascii() == NOT_FOUND;
            return if has_none { Ok(None) } else { Err(HelperError::Exit(status)) };
        }
        let reply: Reply = serde_json::from_slice(&output).map_err(|_| HelperError::BadReply)?;
        Ok((!reply.secret.is_empty()).then_some(reply))
    }
}

/// A key may be a host or a URL.
fn entry_for<'a, T>(entries: Option<&'a BTreeMap<String, T>>, server: &str) -> Option<&'a T> {
    let entries = entries?;
    let by_host = || entries.iter().find(|(key, _)| host_of(key) == host_of(server));
    entries.get(server).or_else(|| Some(by_host()?.1))
}

fn host_of(key: &str) -> &str {
    let rest = key.split_once("://").map_or(key, |(_, rest)| rest);
    match rest.split('/').next().unwrap_or(rest) {
        "index.docker.io" => "docker.io",
        host => host,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registrys_own_helper_comes_before_the_store() {
        let json = br#"{"credsStore": "desktop", "auths": null, "credHelpers": {
            "a.test": "a", "https://b.test/": "b", "c.test": "", "docker.io": "hub"}}"#;
        let logins = DockerLogins::parse(json, "/f".as_ref(), false).unwrap();
        for (server, expected) in [
            ("a.test", Some("a")),
            ("a.test:5000", Some("desktop")),
            ("b.test", Some("b")),
            ("c.test", None),
            (DOCKER_HUB, Some("hub")),
        ] {
            assert_eq!(logins.helper(server), expected, "{server}");
        }
    }
}
