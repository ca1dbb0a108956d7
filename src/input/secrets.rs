//! The pull secrets and service accounts in Kubernetes objects, and which of them a pod would get.

use std::{collections::HashMap, rc::Rc};

use base64::{Engine as _, engine::general_purpose::STANDARD};

use super::{
    documents::{Node, SECRET_NAMES},
    error::InputError,
};
use crate::model::{
    FetchedSecret, KeyringFormat, LoginProblem, LoginSource, PodSecret, PodSecrets, Quoted,
    SecretContent,
};

/// Secrets and service accounts, together.
const MAX_OBJECTS: usize = 50_000;
/// As for a live pod.
const MAX_OF_POD: usize = 32;
/// The API server's limits.
const MAX_NAME: usize = 253;
const MAX_SECRET_BYTES: usize = 1 << 20;
/// The namespace of an object that names none, and the account of a pod that names none.
pub const DEFAULT: &str = "default";

/// What a pod spec says about its pull secrets.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SecretNames {
    namespace: Rc<str>,
    pub names: Rc<[String]>,
    pub account: Rc<str>,
    /// It is a pod from a cluster, where its account's secrets have been added already.
    is_admitted: bool,
}

impl SecretNames {
    pub fn of_object(kind: Option<&str>, object: &Node) -> Self {
        Self {
            namespace: namespace(object).into(),
            names: Rc::default(),
            account: DEFAULT.into(),
            is_admitted: kind == Some("Pod") && metadata(object, "uid").is_some(),
        }
    }

    /// None if `spec` names neither a secret nor an account.
    pub fn overridden_by(&self, spec: &Node) -> Option<Self> {
        let names = Some(listed(spec)).filter(|names| !names.is_empty());
        let account =
            name_at(spec, "serviceAccountName").or_else(|| name_at(spec, "serviceAccount"));
        (names.is_some() || account.is_some()).then(|| Self {
            names: names.map_or_else(|| self.names.clone(), Rc::from),
            account: account.map_or_else(|| self.account.clone(), Rc::from),
            ..self.clone()
        })
    }
}

/// A pod spec's secrets, as far as the input has them.
#[derive(Default)]
pub struct Given {
    pub secrets: PodSecrets,
    /// Its service account is not in the input, and may bring secrets.
    pub unknown_account: Option<LoginProblem>,
    /// About the memory that they take.
    pub bytes: usize,
}

/// By namespace and name. Of two with the same, the later counts, as with `kubectl apply`.
#[derive(Default)]
pub struct Secrets {
    pub contents: HashMap<(String, String), SecretContent>,
    pub accounts: HashMap<(String, String), Vec<String>>,
    /// Where the objects that name no namespace go, if that is known.
    pub namespace: Option<String>,
    /// How many objects were added.
    pub mentions: usize,
}

impl Secrets {
    pub fn add_secret(&mut self, object: &Node) -> Result<(), InputError> {
        self.contents.insert(self.key(object), content(object));
        self.count()
    }

    pub fn add_account(&mut self, object: &Node) -> Result<(), InputError> {
        self.accounts.insert(self.key(object), listed(object));
        self.count()
    }

    fn key(&self, object: &Node) -> (String, String) {
        let namespace = metadata(object, "namespace").or_else(|| self.namespace.clone());
        (namespace.unwrap_or_else(|| DEFAULT.into()), metadata(object, "name").unwrap_or_default())
    }

    fn count(&mut self) -> Result<(), InputError> {
        self.mentions += 1;
        if self.mentions > MAX_OBJECTS {
            return Err(InputError::TooMany(MAX_OBJECTS, "secrets and service accounts"));
        }
        Ok(())
    }

    /// As in admission, a pod gets its account's secrets only if it names none of its own.
    pub fn given_to(&self, pod: &SecretNames) -> Given {
        let SecretNames { namespace, account, .. } = pod;
        let mut given = Given::default();
        let names = match self.accounts.get(&(namespace.to_string(), account.to_string())) {
            _ if pod.is_admitted || !pod.names.is_empty() => &pod.names[..],
            Some(names) => names,
            None if &**account == DEFAULT => &[],
            None => {
                let source =
                    LoginSource::ServiceAccount(Quoted::of(format!("{namespace}/{account}")));
                given.unknown_account =
                    Some(LoginProblem::new(source, "that account is not in the input"));
                &[]
            }
        };
        for (at, name) in names.iter().enumerate() {
            let content = match self.contents.get(&(namespace.to_string(), name.clone())) {
                _ if at >= MAX_OF_POD => SecretContent::Unread(format!(
                    "it and those after it are past the limit of {MAX_OF_POD}"
                )),
                Some(content) => content.clone(),
                None => {
                    SecretContent::Unread("the input has no such Secret in that namespace".into())
                }
            };
            given.bytes += size_of::<PodSecret>() + namespace.len() + name.len();
            if let SecretContent::Logins { file, .. } = &content {
                given.bytes += file.expose().len();
            }
            let secret =
                FetchedSecret { namespace: namespace.to_string(), name: name.clone(), content };
            given.secrets.0.push(secret.parse());
        }
        given
    }
}

/// A longer name is cut to one that nothing valid has.
fn bounded(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| name.chars().take(MAX_NAME + 1).collect())
}

fn name_at(node: &Node, key: &str) -> Option<String> {
    bounded(node.text(key)?)
}

fn metadata(object: &Node, key: &str) -> Option<String> {
    name_at(object.get("metadata")?, key)
}

fn namespace(object: &Node) -> String {
    metadata(object, "namespace").unwrap_or_else(|| DEFAULT.into())
}

/// The names under `imagePullSecrets`, up to the first that is past the limit. Some custom
/// resources list them as plain strings.
fn listed(node: &Node) -> Vec<String> {
    let items = node.get(SECRET_NAMES).map(Node::items).unwrap_or_default();
    let names = items.iter().filter_map(|item| bounded(item.text("name").or(item.as_text())?));
    names.take(MAX_OF_POD + 1).collect()
}

fn content(secret: &Node) -> SecretContent {
    let (key, format) = match name_at(secret, "type").as_deref().unwrap_or("Opaque") {
        "kubernetes.io/dockerconfigjson" => (".dockerconfigjson", KeyringFormat::ConfigJson),
        "kubernetes.io/dockercfg" => (".dockercfg", KeyringFormat::Dockercfg),
        other => return SecretContent::OtherType(other.into()),
    };
    match docker_config(secret, key) {
        Ok(file) => SecretContent::Logins { uid: String::new(), format, file: file.into() },
        Err(why) => SecretContent::Unread(format!("its {key} {why}")),
    }
}

/// The error says why the value cannot be what the cluster will get. It may be a placeholder, or
/// encrypted, so it proves nothing about the pull.
fn docker_config(secret: &Node, key: &str) -> Result<String, &'static str> {
    let value = |field| secret.get(field)?.get(key);
    let file = match (value("stringData"), value("data")) {
        (Some(Node::Text(text, _)), _) if text.trim_start().starts_with('{') => text.clone(),
        (Some(Node::Text(..)), _) => return Err("is not a JSON object"),
        (None, Some(Node::Text(text, _))) => {
            let bytes =
                STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| "is not base64")?;
            String::from_utf8_lossy(&bytes).into_owned()
        }
        (None, None) => return Err("is missing"),
        _ => return Err("is not a string"),
    };
    match file.len() {
        0 => Err("is empty"),
        1..=MAX_SECRET_BYTES => Ok(file),
        _ => Err("is larger than the limit of 1 MiB"),
    }
}
