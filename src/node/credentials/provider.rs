//! Kubelet's exec credential providers, as on EKS, GKE and AKS.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    path::{Path, PathBuf},
    process::ExitStatus,
    time::Duration,
};

use serde::Deserialize;
use tokio::{process::Command, sync::Mutex};

use crate::{
    model::{
        InvalidKeyring, Keyring, KeyringEntry, Login, LoginList, LoginProblem, LoginSource, Quoted,
        Reference, Secret, key_matches, observation::LoginSearch, text,
    },
    node::host::{
        Kubelet, Root,
        program::{self, Overflow, RunError},
    },
};

/// Kubelet waits a minute. A provider that needs a quarter of that is itself the news.
const TIME_LIMIT: Duration = Duration::from_secs(15);
const MAX_REPLY: u64 = 1 << 20;

#[derive(Deserialize)]
struct ConfigFile {
    providers: Vec<Provider>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Provider {
    name: String,
    match_images: Vec<String>,
    api_version: String,
    args: Option<Vec<Secret>>,
    env: Option<Vec<Variable>>,
    token_attributes: Option<TokenAttributes>,
    /// Answers by the image name, registry or nothing that the provider said they hold for.
    #[serde(skip)]
    answers: Mutex<HashMap<String, Result<Keyring, Failure>>>,
}

/// Kubelet sends such a provider a token of the pod's service account, which the probe lacks.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TokenAttributes {
    /// If false, kubelet also runs it with no token, for a pod that has no account.
    require_service_account: Option<bool>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    #[serde(default)]
    value: Secret,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    api_version: String,
    kind: String,
    cache_key_type: CacheKey,
    auth: Option<BTreeMap<String, KeyringEntry>>,
}

#[derive(Deserialize)]
enum CacheKey {
    Image,
    Registry,
    Global,
}

#[derive(Clone)]
enum Failure {
    /// It fails for kubelet too, which goes on without a login.
    Broken(Quoted),
    /// Kubelet may get a login from it, and the probe cannot.
    NotRun(Quoted),
    SwitchedOff,
}

#[derive(Debug, thiserror::Error)]
enum ProviderError {
    #[error("not run: the agent runs providers only with credential_providers = true")]
    SwitchedOff,
    #[error("not run: the process that names it is not a kubelet's program")]
    NotKubelets,
    #[error("not run: it needs the pod's service account token")]
    NeedsToken,
    #[error("run without the pod's service account token, with which it may answer otherwise")]
    RanWithoutToken,
    #[error("not run: {} is not root-owned, or others can write to it", .0.display())]
    NotRootOwned(PathBuf),
    #[error("{}: {}", .0.display(), .1)]
    NoProgram(PathBuf, io::Error),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error("no answer in {}; kubelet waits a minute", text::duration(TIME_LIMIT))]
    Slow,
    #[error("it ended with {0}")]
    Exit(ExitStatus),
    #[error("its reply is no CredentialProviderResponse of {0}")]
    BadReply(String),
    #[error(transparent)]
    BadLogin(#[from] InvalidKeyring),
}

#[derive(Debug, thiserror::Error)]
enum ConfigError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("not root-owned, or others can write to it")]
    NotRootOwned,
    #[error("it is no CredentialProviderConfig")]
    Malformed,
}

#[derive(Default)]
pub struct Providers {
    all: Vec<Provider>,
    kubelet: Option<Kubelet>,
    may_run: bool,
    unread: Vec<LoginProblem>,
}

impl Providers {
    pub fn load(kubelet: Option<&Kubelet>, may_run: bool) -> Self {
        let Some((kubelet, (config, _))) =
            kubelet.and_then(|kubelet| Some((kubelet, kubelet.providers.as_ref()?)))
        else {
            return Self::default();
        };
        let mut found = Self { kubelet: Some(kubelet.clone()), may_run, ..Self::default() };
        let is_config = |file: &PathBuf| {
            file.extension().is_some_and(|end| end == "json" || end == "yaml" || end == "yml")
        };
        let is_directory = kubelet.root.metadata(config).is_ok_and(|found| found.is_dir());
        let files = if is_directory {
            kubelet.root.list(config).into_iter().filter(is_config).collect()
        } else {
            vec![config.clone()]
        };
        for file in files {
            match read_config(&kubelet.root, &file) {
                Ok(config) => found.all.extend(config.providers),
                Err(problem) => {
                    found
                        .unread
                        .push(LoginProblem::new(LoginSource::ProviderConfig(file), problem));
                }
            }
        }
        found
    }

    pub fn lists(&self) -> impl Iterator<Item = LoginList> {
        self.all.iter().map(|provider| LoginList {
            source: provider.source(),
            keys: provider.match_images.iter().map(Quoted::of).collect(),
            has_helpers: false,
        })
    }

    pub async fn logins(
        &self,
        reference: &Reference,
        is_for_pod: bool,
        search: &mut LoginSearch,
    ) -> Vec<Login> {
        search.unread.extend(self.unread.iter().cloned());
        let paths = self.kubelet.as_ref().and_then(|kubelet| kubelet.providers.as_ref());
        search.provider_dir = paths.map(|(_, directory)| directory.clone());
        let (name, mut logins) = (reference.name(), Vec::new());
        let is_for_image =
            |provider: &&Provider| provider.match_images.iter().any(|key| key_matches(key, &name));
        for provider in self.all.iter().filter(is_for_image) {
            let source = provider.source();
            let answer = self.answer(provider, reference).await;
            let has_run = matches!(answer, Ok(_) | Err(Failure::Broken(_)));
            if has_run && is_for_pod && provider.token_attributes.is_some() {
                let doubt = LoginProblem::new(source.clone(), ProviderError::RanWithoutToken);
                search.unread.push(doubt);
            }
            match answer {
                Ok(keyring) => logins.extend(keyring.lookup(reference)),
                Err(Failure::NotRun(why)) => search.unread.push(LoginProblem { source, why }),
                Err(Failure::SwitchedOff) => {
                    search.unread.push(LoginProblem::new(source, ProviderError::SwitchedOff));
                    search.providers_are_off = true;
                }
                Err(Failure::Broken(why)) => search.unusable.push(LoginProblem { source, why }),
            }
        }
        logins
    }

    /// Whether kubelet meets `error` too.
    fn failure(&self, error: &ProviderError) -> Failure {
        use ProviderError as E;
        let kubelet = self.kubelet.as_ref();
        let has_files = kubelet.is_some_and(|kubelet| program::can_run_in(&kubelet.root));
        // A sandbox such as a pod's has its own limits, and k3s hides its environment.
        let runs_as_for_kubelet =
            kubelet.is_some_and(|kubelet| kubelet.root == Root::own() && !kubelet.env_is_guess);
        let why = Quoted::of(error);
        match error {
            E::SwitchedOff => Failure::SwitchedOff,
            E::Run(_) | E::Exit(_) if !has_files => Failure::NotRun(Quoted::of(format!(
                "{error}; it ran outside the node's root, which takes CAP_SYS_CHROOT to enter"
            ))),
            E::Run(RunError::NoInterpreter)
            | E::NoProgram(..)
            | E::BadReply(_)
            | E::BadLogin(_) => Failure::Broken(why),
            E::Run(_) | E::Exit(_) if runs_as_for_kubelet => Failure::Broken(why),
            E::Run(_)
            | E::Exit(_)
            | E::NotKubelets
            | E::NeedsToken
            | E::RanWithoutToken
            | E::NotRootOwned(_)
            | E::Slow => Failure::NotRun(why),
        }
    }

    async fn answer(&self, provider: &Provider, reference: &Reference) -> Result<Keyring, Failure> {
        let (image, registry) = (reference.name(), reference.registry.to_string());
        let mut answers = provider.answers.lock().await;
        if let Some(known) = [&*image, &registry, ""].iter().find_map(|key| answers.get(*key)) {
            return known.clone();
        }
        let (key, answer) =
            match self.run(provider, &image).await.map_err(|error| self.failure(&error)) {
                Ok((CacheKey::Image, keyring)) => (image, Ok(keyring)),
                Ok((CacheKey::Registry, keyring)) => (registry, Ok(keyring)),
                Ok((CacheKey::Global, keyring)) => (String::new(), Ok(keyring)),
                Err(failure @ Failure::Broken(_)) => (image, Err(failure)),
                Err(failure) => (registry, Err(failure)),
            };
        answers.insert(key, answer.clone());
        answer
    }

    /// The provider's program, if root may run it on this kubelet's word.
    fn program(&self, provider: &Provider) -> Result<(&Kubelet, Command), ProviderError> {
        let Some(kubelet @ Kubelet { providers: Some((_, directory)), .. }) =
            self.kubelet.as_ref().filter(|_| self.may_run)
        else {
            return Err(ProviderError::SwitchedOff);
        };
        if !kubelet.genuine || provider.name.contains('/') {
            return Err(ProviderError::NotKubelets);
        }
        let attributes = provider.token_attributes.as_ref();
        if attributes.is_some_and(|token| token.require_service_account != Some(false)) {
            return Err(ProviderError::NeedsToken);
        }
        let path = directory.join(&provider.name);
        let missing = |error| ProviderError::NoProgram(path.clone(), error);
        if !kubelet.root.is_root_owned(&path).map_err(missing)? {
            return Err(ProviderError::NotRootOwned(path));
        }
        Ok((kubelet, program::command(&kubelet.root, &path).map_err(missing)?))
    }

    async fn run(
        &self,
        provider: &Provider,
        image: &str,
    ) -> Result<(CacheKey, Keyring), ProviderError> {
        let (kubelet, mut command) = self.program(provider)?;
        command
            .args(provider.args.iter().flatten().map(Secret::expose))
            .env_clear()
            .envs(kubelet.env.iter());
        command.envs(
            provider.env.iter().flatten().map(|variable| (&variable.name, variable.value.expose())),
        );
        let request = serde_json::json!({
            "apiVersion": provider.api_version,
            "kind": "CredentialProviderRequest",
            "image": image,
        });
        let run = program::run(command, request.to_string(), MAX_REPLY, Overflow::Stop);
        let ended = tokio::time::timeout(TIME_LIMIT, run).await.map_err(|_| ProviderError::Slow)?;
        let (status, output) = ended?;
        if !status.success() {
            return Err(ProviderError::Exit(status));
        }
        let reply = serde_json::from_slice::<Reply>(&output).ok().filter(|reply| {
            reply.api_version == provider.api_version && reply.kind == "CredentialProviderResponse"
        });
        let reply = reply.ok_or_else(|| ProviderError::BadReply(provider.api_version.clone()))?;
        let keyring = Keyring::from_entries(reply.auth.unwrap_or_default(), &provider.source())?;
        Ok((reply.cache_key_type, keyring))
    }
}

impl Provider {
    fn source(&self) -> LoginSource {
        LoginSource::Provider(Quoted::of(&self.name))
    }
}

fn read_config(root: &Root, file: &Path) -> Result<ConfigFile, ConfigError> {
    if !root.is_root_owned(file)? {
        return Err(ConfigError::NotRootOwned);
    }
    serde_saphyr::from_str(&root.read_text(file)?).map_err(|_| ConfigError::Malformed)
}
