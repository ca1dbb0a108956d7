//! The files that CRI-O reads anew for each pull: its auth files and its signature policy.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use super::{
    Installation,
    auth_file::{AuthFile, Found, helper_not_run},
    policy::Policy,
    signatures::{self, Places},
};
use crate::{
    model::{
        Digest, Login, LoginList, LoginProblem, LoginSource, Quoted, Reference,
        crio::{CrioFault, CrioRoute, Demand, LAYOUT},
        profile::PullRequest,
    },
    node::host::Root,
};

/// A file, and the setting that makes CRI-O read it.
type Named = (PathBuf, &'static str);

pub struct PullFiles {
    pub root: Root,
    /// The first that has a directory for a host counts.
    pub certs_dirs: Vec<PathBuf>,
    auth_files: Vec<Named>,
    pause_auth_file: Option<PathBuf>,
    namespaced_auth_dir: Option<PathBuf>,
    helpers: Vec<String>,
    policy_file: PathBuf,
    /// The daemon did not answer, so a flag or a file in its home may name another.
    policy_file_is_guessed: bool,
    policy_dir: Option<PathBuf>,
    signatures_dir: PathBuf,
}

impl PullFiles {
    pub fn new(Installation { daemon, config, home, profile, .. }: &Installation) -> Self {
        let path = |text: &str| (!text.is_empty()).then(|| daemon.cwd.join(text));
        let own = home.join(".config/containers");
        let usual = [
            "/run/containers/0/auth.json".into(),
            own.join("auth.json"),
            home.join(".docker/config.json"),
            home.join(".dockercfg"),
        ];
        let own_signatures_dir = Some(own.join("registries.d")).filter(|it| daemon.root.exists(it));
        Self {
            root: daemon.root.clone(),
            certs_dirs: vec![
                own.join("certs.d"),
                LAYOUT.hosts_dir.into(),
                "/etc/docker/certs.d".into(),
            ],
            auth_files: match &profile.auth_file {
                Some(file) => vec![(file.clone(), "global_auth_file")],
                None => usual.map(|file| (file, "as no global_auth_file is set")).into(),
            },
            pause_auth_file: profile.pause_auth_file.clone(),
            namespaced_auth_dir: path(&config.namespaced_auth_dir),
            helpers: profile.registries.helpers.clone(),
            policy_file: profile.policy_file.clone(),
            policy_file_is_guessed: !profile.daemon.config_is_reported
                && config.signature_policy.is_empty(),
            policy_dir: path(&config.signature_policy_dir),
            signatures_dir: own_signatures_dir.unwrap_or("/etc/containers/registries.d".into()),
        }
    }

    /// None if there is no such file.
    fn read(&self, file: &Path) -> Result<Option<Vec<u8>>, CrioFault> {
        match self.root.read(file) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => {
                Err(CrioFault::Unreadable { file: file.into(), problem: Quoted::of(error) })
            }
        }
    }

    /// What the auth files are for, as `settings` lists them.
    pub fn login_lists(&self) -> Vec<LoginList> {
        let list = |(file, setting): &Named| {
            Some(AuthFile::parse(&self.read(file).ok()??, file, setting).ok()?.list())
        };
        self.auth_files.iter().filter_map(list).collect()
    }

    /// The credentials for one source. What it looked at is added to `route`.
    pub fn login(
        &self,
        source: &Reference,
        request: &PullRequest<'_>,
        route: &mut CrioRoute,
    ) -> Result<Option<Login>, CrioFault> {
        let mut unread: Vec<_> = self.helpers.iter().map(|helper| helper_not_run(helper)).collect();
        let mut login = None;
        for (file, setting) in self.auth_files_for(request, route) {
            let json = match self.read(&file) {
                // Without root, the network stages can still be tried.
                Err(_) if !rustix::process::geteuid().is_root() => {
                    let source = LoginSource::RuntimeConfig(file.clone(), setting);
                    unread.push(LoginProblem::new(source, "only root may read it"));
                    None
                }
                read => read?,
            };
            let Some(json) = json else { continue };
            let parsed = AuthFile::parse(&json, &file, setting)?;
            route.logins.extend(Some(parsed.list()).filter(|list| !route.logins.contains(list)));
            match parsed.find(source)? {
                Some(Found::Login(found)) => login = Some(found),
                Some(Found::Helper(helper)) => unread.push(helper),
                None => continue,
            }
            break;
        }
        unread.retain(|helper| !route.unread_logins.contains(helper));
        route.unread_logins.extend(unread);
        Ok(login)
    }

    fn auth_files_for(&self, request: &PullRequest<'_>, route: &CrioRoute) -> Vec<Named> {
        // A credential provider leaves one for a single pull of a single image.
        let of_namespace = || {
            let [namespace] = request.namespaces else { return None };
            let hash = Digest::sha256(route.kubelets_name.as_bytes());
            let file =
                self.namespaced_auth_dir.as_ref()?.join(format!("{namespace}-{}.json", hash.hex()));
            self.root.exists(&file).then_some((file, "namespaced_auth_dir"))
        };
        let only = if request.is_sandbox {
            self.pause_auth_file.clone().map(|file| (file, "pause_image_auth_file"))
        } else {
            of_namespace()
        };
        only.map_or_else(|| self.auth_files.clone(), |only| vec![only])
    }

    /// What the policy of each of the request's namespaces asks of `image`.
    pub fn demand(
        &self,
        image: &Reference,
        request: &PullRequest<'_>,
    ) -> Result<Demand, CrioFault> {
        let file_for = |namespace: &String| {
            let own = self.policy_dir.as_ref().map(|it| it.join(format!("{namespace}.json")));
            let is_a_name = !namespace.contains('/');
            own.filter(|file| is_a_name && self.root.exists(file))
                .unwrap_or(self.policy_file.clone())
        };
        let namespaces = request.namespaces.iter().filter(|_| !request.is_sandbox);
        let mut files: Vec<_> = namespaces.map(file_for).collect();
        files.sort();
        files.dedup();
        files.extend(files.is_empty().then(|| self.policy_file.clone()));
        let demand = |file: &PathBuf| {
            let invalid = |problem| CrioFault::PolicyFile { file: file.clone(), problem };
            let json = match self.read(file)? {
                Some(json) => json,
                None if self.policy_file_is_guessed => return Ok(Demand::Nothing),
                None => return Err(invalid(None)),
            };
            Ok(Policy::parse(&json).map_err(|problem| invalid(Some(problem)))?.demand(image, file))
        };
        Ok(Demand::of_all(files.iter().map(demand).collect::<Result<_, CrioFault>>()?))
    }

    /// None if the files that say so cannot be read.
    pub fn signature_places(&self, source: &Reference, manifest: &Digest) -> Option<Places> {
        signatures::places(&self.root, &self.signatures_dir, source, manifest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{Cause, crio::PolicyRule},
        node::host::fixture,
    };

    #[test]
    fn a_policy_is_missing_only_where_crio_is_known_to_look() {
        const USUAL: &str = "/etc/containers/policy.json";
        let named = ("/etc/crio/crio.conf", "[crio.image]\nsignature_policy = '/etc/crio/p.json'");
        let rejecting = (USUAL, r#"{"default": [{"type": "reject"}]}"#);
        let rejects = Demand::Rejects(PolicyRule { file: USUAL.into(), scope: None });
        for (files, daemon_answers, expected) in [
            (vec![], false, Ok(Demand::Nothing)),
            (vec![], true, Err(Cause::PolicyInvalid)),
            (vec![named], false, Err(Cause::PolicyInvalid)),
            (vec![(USUAL, "{}")], false, Err(Cause::PolicyInvalid)),
            (vec![rejecting], false, Ok(rejects)),
        ] {
            let (base, _) = fixture(&files);
            let mut installation = Installation::of_files("/s".as_ref(), Some(base.path()));
            installation.profile.daemon.config_is_reported = daemon_answers;
            let image = "r.test/app:1".parse().unwrap();
            let demand = PullFiles::new(&installation).demand(&image, &PullRequest::default());
            assert_eq!(demand.map_err(|it| it.cause()), expected, "{files:?} {daemon_answers}");
        }
    }
}
