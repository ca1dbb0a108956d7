//! What an Event says of the pod's own secrets and of the node's credential providers.

use super::probed::Probed;
use crate::{
    model::{
        PodIdentity, PodSecret, PodSecrets, Reference, SecretState, Verdict,
        text::{self, shell_word},
    },
    verdict::pod::ProviderGap,
};

const SECRETS_NAMED: usize = 5;

#[derive(Default)]
pub struct Advice {
    pub sentences: Vec<String>,
    /// It says what to run next.
    pub has_steps: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Missing,
    WrongType,
    Malformed,
    OtherRegistry,
    Refused,
    Unread,
    NotRefused,
}

impl Standing {
    fn of(secret: &PodSecret, probed: &Probed, image: &Reference) -> Self {
        match &secret.state {
            SecretState::Missing => Self::Missing,
            SecretState::WrongType(_) => Self::WrongType,
            SecretState::Malformed(_) => Self::Malformed,
            SecretState::Unread(_) => Self::Unread,
            SecretState::Usable(keyring) => {
                let logins = keyring.lookup(image);
                let is_refused = |source| probed.verdict.refused.contains(source);
                if logins.is_empty() {
                    Self::OtherRegistry
                } else if logins.iter().map(|login| &login.source).any(is_refused) {
                    Self::Refused
                } else {
                    Self::NotRefused
                }
            }
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Missing => "is missing from the namespace",
            Self::WrongType => "is of the wrong type, and not kubernetes.io/dockerconfigjson",
            Self::Malformed => "is malformed, which fails every pull of the pod",
            Self::OtherRegistry => "is for another registry or repository",
            Self::Refused => "was refused",
            Self::Unread => "is not readable by the agent",
            Self::NotRefused => "has a login for this image",
        }
    }
}

pub fn for_sandbox(lacks_login: bool) -> Advice {
    let sentence = "The runtime pulls it with no pod's secret and none of kubelet's logins, so an \
                    operator must give the runtime a login, or load the image on the node.";
    let sentences = lacks_login.then(|| sentence.into()).into_iter().collect();
    Advice { sentences, has_steps: lacks_login }
}

/// `lacks_login` says that a login is at fault, for kubelet or for the probe.
pub fn advice(
    probed: &Probed,
    pod: &PodIdentity,
    secrets: &PodSecrets,
    lacks_login: bool,
) -> Advice {
    let Some(image) = &probed.result.reference else { return Advice::default() };
    let standing = |secret| (secret, Standing::of(secret, probed, image));
    let mut standings: Vec<_> = secrets.0.iter().map(standing).collect();
    let is_unsure = probed.result.verdict != Verdict::Fail;
    if !lacks_login {
        // A registry may hide an image behind any status, and a wrong login fails a public one.
        standings.retain(|&(_, standing)| is_unsure && standing == Standing::Unread);
    }
    let mut sentences = Vec::from_iter(describe(&standings, lacks_login));
    let provider = probed.verdict.provider.filter(|_| lacks_login || is_unsure);
    sentences.extend(provider.map(|gap| provider_words(gap).into()));
    // Where a provider may serve the image, a pull secret is not what is lacking.
    let wants_secret = lacks_login && (provider.is_none() || !standings.is_empty());
    let steps = next_steps(&standings, pod, image, wants_secret);
    let has_steps = !steps.is_empty() || provider.is_some();
    sentences.extend(steps);
    Advice { sentences, has_steps }
}

fn describe(standings: &[(&PodSecret, Standing)], lacks_login: bool) -> Option<String> {
    if standings.is_empty() {
        return lacks_login.then(|| "The pod has no imagePullSecrets.".into());
    }
    let one = |(secret, standing): &(&PodSecret, Standing)| {
        format!("The pull secret \"{}\" {}.", secret.name.cut_at(253), standing.words())
    };
    let mut all: Vec<_> = standings.iter().take(SECRETS_NAMED).map(one).collect();
    let more = standings.len().saturating_sub(SECRETS_NAMED);
    all.extend((more > 0).then(|| format!("It has {}.", text::count(more, "other"))));
    Some(all.join(" "))
}

fn provider_words(gap: ProviderGap) -> &'static str {
    match gap {
        ProviderGap::SwitchedOff => {
            "Kubelet has a credential provider for this image, which the agent does not run. An \
             operator turns that on with the Helm value config.credential_providers=true."
        }
        ProviderGap::NotRun => {
            "Kubelet has a credential provider for this image, which the agent could not run. The \
             agent's log on this node has the reason."
        }
        ProviderGap::Broken => {
            "The node's credential provider for this image fails, and gives kubelet no login. The \
             agent's log on this node has the reason."
        }
    }
}

fn next_steps(
    standings: &[(&PodSecret, Standing)],
    pod: &PodIdentity,
    image: &Reference,
    wants_secret: bool,
) -> Vec<String> {
    let first = |wanted: &[Standing]| {
        let mut all = wanted.iter().flat_map(|&it| standings.iter().filter(move |s| s.1 == it));
        all.next().map(|(secret, _)| shell_word(secret.name.as_str()))
    };
    let (namespace, registry) = (shell_word(&pod.namespace), image.registry.to_string());
    if let Some(name) = first(&[Standing::Unread]) {
        let pod = format!("{}/{}", pod.namespace, pod.name);
        return vec![format!(
            "Next: check it with kubectl -n {namespace} describe secret {name}. For a verdict, an \
             operator can add its name to the Helm value allowedSecrets.{namespace}, or run \
             pullprobe --pod {} on the node.",
            shell_word(&pod)
        )];
    }
    if !wants_secret || first(&[Standing::NotRefused]).is_some() {
        return Vec::new();
    }
    let create = |name: &str| {
        format!(
            "kubectl -n {namespace} create secret docker-registry {name} --docker-server={} \
             --docker-username=USER --docker-password=PASSWORD",
            shell_word(&registry)
        )
    };
    // A secret that exists may serve another registry, or something else, so it is not replaced.
    let step = match first(&[Standing::Missing]) {
        Some(name) if first(&[Standing::Malformed]).is_none() => {
            format!("create it with: {}", create(&name))
        }
        _ if first(&[Standing::Refused, Standing::Malformed]).is_some() => {
            format!("list a new secret in its place in imagePullSecrets: {}", create("NAME"))
        }
        _ => format!("add a new secret to the pod's imagePullSecrets: {}", create("NAME")),
    };
    vec![format!("Next: check the image's name. If it is right, {step}")]
}
