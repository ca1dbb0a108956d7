//! Gathering an image's logins from the pod, the node's files and the providers.

use std::{io, path::PathBuf};

use super::{LoginFiles, docker::DockerLogins, provider::Providers};
use crate::{
    model::{
        Identity, Keyring, KeyringFormat, Login, LoginList, LoginProblem, LoginSource, PullSecrets,
        Reference, observation::LoginSearch,
    },
    node::host::{Kubelet, Root},
};

/// The node's own sources of logins.
#[derive(Default)]
pub struct Credentials {
    files: Vec<Keyring>,
    /// Those that parse and are not used, because an earlier one is.
    passed_over: Vec<(PathBuf, Keyring)>,
    providers: Providers,
    /// Only for the caller's own Docker config.
    docker: Option<DockerLogins>,
    unread: Vec<LoginProblem>,
    unusable: Vec<LoginProblem>,
    /// The first place that is looked in.
    pub first_file: Option<PathBuf>,
}

impl Credentials {
    /// `auth_file` comes after the node's own file.
    pub fn read(files: LoginFiles, auth_file: Option<Keyring>) -> Self {
        let first_file = files.candidates.first().map(|(path, _)| path.clone());
        let mut found = Self { first_file, ..Self::default() };
        let (mut candidates, mut used) = (files.candidates.into_iter(), None);
        for (path, format) in candidates.by_ref() {
            let source = LoginSource::File(path.clone());
            match files.root.read(&path).map(|bytes| Keyring::parse(&bytes, format, &source)) {
                Ok(Ok(keyring)) => {
                    found.files.push(keyring);
                    used = Some(path);
                    break;
                }
                Ok(Err(problem)) => found.unusable.push(LoginProblem::new(source, problem)),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    found.unread.push(LoginProblem::new(source, error.kind()));
                }
                Err(_) => {}
            }
        }
        let often_meant = files.often_meant.map(|path| (path, KeyringFormat::ConfigJson));
        for (path, format) in candidates.chain(often_meant) {
            let is_known = |known: &PathBuf| files.root.same_file(known, &path);
            if used.iter().chain(found.passed_over.iter().map(|(known, _)| known)).any(is_known) {
                continue;
            }
            let (bytes, source) =
                (files.root.read(&path).unwrap_or_default(), LoginSource::File(path.clone()));
            found.passed_over.extend(Keyring::parse(&bytes, format, &source).map(|it| (path, it)));
        }
        found.files.extend(auth_file);
        found
    }

    /// Adds kubelet's credential providers, which are only listed unless `may_run`.
    #[must_use]
    pub fn with_providers(mut self, kubelet: Option<&Kubelet>, may_run: bool) -> Self {
        self.providers = Providers::load(kubelet, may_run);
        if Kubelet::is_out_of_reach() {
            self.unread.push(LoginProblem::new(LoginSource::Kubelet, "not root"));
        }
        self
    }

    /// Adds the helpers and identity tokens of the first file, which is in `root`.
    #[must_use]
    pub fn with_docker_logins(mut self, root: &Root) -> Self {
        let read = |path: &PathBuf| {
            DockerLogins::parse(&root.read(path).ok()?, path, *root == Root::own())
        };
        self.docker = self.first_file.as_ref().and_then(read);
        self
    }

    pub fn keyrings(&self) -> impl Iterator<Item = &Keyring> {
        self.files.iter()
    }

    pub fn lists(&self) -> Vec<LoginList> {
        let files = self.files.iter().flat_map(Keyring::lists).map(|list| LoginList {
            has_helpers: list.has_helpers && self.docker.is_none(),
            ..list.clone()
        });
        files.chain(self.providers.lists()).collect()
    }

    /// The identities to try, of which there is at least one, and where they were looked for.
    pub async fn for_image(
        &self,
        reference: &Reference,
        pod: &PullSecrets,
        is_for_pod: bool,
    ) -> (Vec<Identity>, LoginSearch) {
        let mut search = LoginSearch {
            searched: [pod.keyring.lists(), &self.lists()].concat(),
            unread: [&*pod.unread, &self.unread].concat(),
            unusable: self.unusable.clone(),
            passed_over: (self.passed_over.iter())
                .filter(|(_, keyring)| !keyring.lookup(reference).is_empty())
                .map(|(path, _)| path.clone())
                .collect(),
            ..LoginSearch::default()
        };
        let keyrings = [&pod.keyring].into_iter().chain(&self.files);
        let mut found: Vec<_> = keyrings.flat_map(|keyring| keyring.lookup(reference)).collect();
        if let Some(docker) = &self.docker {
            let own = docker.login(reference).await.unwrap_or_else(|problem| {
                search.unusable.push(problem);
                None
            });
            let file = self.first_file.clone().map(LoginSource::File);
            // `docker login` leaves a blank entry for a login that a helper keeps.
            let is_replaced = |login: &Login| {
                Some(&login.source) == file.as_ref() && (own.is_some() || login.secret.is_empty())
            };
            found.retain(|login| !is_replaced(login));
            found.extend(own);
        }
        found.extend(self.providers.logins(reference, is_for_pod, &mut search).await);
        let mut logins = Vec::<Login>::new();
        for login in found {
            let is_same =
                |old: &Login| old.username == login.username && old.secret == login.secret;
            if !logins.iter().any(is_same) {
                logins.push(login);
            }
        }
        let mut identities: Vec<_> = logins.into_iter().map(Identity::Kubelet).collect();
        if identities.is_empty() {
            identities.push(Identity::Runtime);
        }
        (identities, search)
    }
}
