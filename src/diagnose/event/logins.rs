//! What an Event says of the pod's own secrets and of the node's credential providers.

use super::probed::Probed;
use crate::{
    model::{
        PodIdentity, PodSecret, PodSecrets, Reference, SecretFlaw, SecretState, Verdict,
        text::{self, shell_word},
    },
    verdict::{pod::ProviderGap, secrets},
};

const SECRETS_NAMED: usize = 5;

#[derive(Default)]
pub struct Advice {
    pub sentences: Vec<String>,
    /// It says what to run next.
    pub has_steps: bool,
    /// It says what is wrong with a secret, so the cause needs no general explanation.
    pub names_mistake: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SecretUse {
    Missing,
    WrongType,
    Malformed,
    OtherHost,
    OtherPath,
    NoPassword,
    Refused,
    Unread,
    NotRefused,
}

impl SecretUse {
    /// An Event names neither a secret's keys nor its type, so only the kind of flaw is kept.
    fn of(secret: &PodSecret, probed: &Probed, image: &Reference) -> Self {
        match secrets::flaw(secret, image) {
            Some(SecretFlaw::Missing) => Self::Missing,
            Some(SecretFlaw::WrongType { .. }) => Self::WrongType,
            Some(SecretFlaw::Malformed) => Self::Malformed,
            Some(SecretFlaw::OtherHost { .. }) => Self::OtherHost,
            Some(SecretFlaw::OtherPath { .. }) => Self::OtherPath,
            Some(SecretFlaw::NoPassword) => Self::NoPassword,
            _ if matches!(secret.state, SecretState::Unread(_)) => Self::Unread,
            _ if probed.verdict.refused.contains(&secret.source()) => Self::Refused,
            _ => Self::NotRefused,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Missing => "is missing from the namespace",
            Self::WrongType => "is of the wrong type, and not kubernetes.io/dockerconfigjson",
            Self::Malformed => "is malformed, which fails every pull of the pod",
            Self::OtherHost => "is for another registry",
            Self::OtherPath => "is for another path on this registry",
            Self::NoPassword => "holds no user name and password for this registry",
            Self::Refused => "was refused",
            Self::Unread => "is not readable by the agent",
            Self::NotRefused => "has a login for this image",
        }
    }

    fn is_a_mistake(self) -> bool {
        !matches!(self, Self::Unread | Self::NotRefused)
    }
}

pub fn for_sandbox(lacks_login: bool) -> Advice {
    let sentence = "The runtime pulls it with no pod's secret and none of kubelet's logins, so an \
                    operator must give the runtime a login, or load the image on the node.";
    let sentences = lacks_login.then(|| sentence.into()).into_iter().collect();
    Advice { sentences, has_steps: lacks_login, names_mistake: false }
}

/// `lacks_login` says that a login is at fault, for kubelet or for the probe.
pub fn advice(
    probed: &Probed,
    pod: &PodIdentity,
    secrets: &PodSecrets,
    lacks_login: bool,
) -> Advice {
    let Some(image) = &probed.result.reference else { return Advice::default() };
    let standing = |secret| (secret, SecretUse::of(secret, probed, image));
    let mut standings: Vec<_> = secrets.0.iter().map(standing).collect();
    let is_unsure = probed.result.verdict != Verdict::Fail;
    if !lacks_login {
        // A registry may hide an image behind any status, and a wrong login fails a public one.
        standings.retain(|&(_, standing)| is_unsure && standing == SecretUse::Unread);
    }
    let mut sentences = Vec::from_iter(describe(&standings, lacks_login));
    let provider = probed.verdict.provider.filter(|_| lacks_login || is_unsure);
    sentences.extend(provider.map(|gap| provider_words(gap).into()));
    // Where a provider may serve the image, a pull secret is not what is lacking.
    let wants_secret = lacks_login && (provider.is_none() || !standings.is_empty());
    let steps = next_steps(&standings, pod, image, wants_secret);
    let has_steps = !steps.is_empty() || provider.is_some();
    sentences.extend(steps);
    let names_mistake = standings.iter().any(|(_, standing)| standing.is_a_mistake());
    Advice { sentences, has_steps, names_mistake }
}

fn describe(standings: &[(&PodSecret, SecretUse)], lacks_login: bool) -> Option<String> {
    if standings.is_empty() {
        // The agent may not read service accounts, so it cannot tell whether this one has a secret.
        let sentence = "The pod has no imagePullSecrets. If its service account has got one since \
                        the pod was made, only a new pod gets it.";
        return lacks_login.then(|| sentence.into());
    }
    let one = |(secret, standing): &(&PodSecret, SecretUse)| {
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
    standings: &[(&PodSecret, SecretUse)],
    pod: &PodIdentity,
    image: &Reference,
    wants_secret: bool,
) -> Vec<String> {
    let first = |wanted: &[SecretUse]| {
        let mut all = wanted.iter().flat_map(|&it| standings.iter().filter(move |s| s.1 == it));
        all.next().map(|(secret, _)| shell_word(secret.name.as_str()))
    };
    let (namespace, registry) = (shell_word(&pod.namespace), image.registry.to_string());
    if let Some(name) = first(&[SecretUse::Unread]) {
        return vec![format!(
            "Next: check it with kubectl -n {namespace} describe secret {name}. For a verdict, run \
             kubectl pullprobe why -n {namespace}, or have an operator add its name to the Helm \
             value allowedSecrets.{namespace}."
        )];
    }
    if !wants_secret || first(&[SecretUse::NotRefused]).is_some() {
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
    let step = match first(&[SecretUse::Missing]) {
        Some(name) if first(&[SecretUse::Malformed]).is_none() => {
            format!("create it with: {}", create(&name))
        }
        _ if first(&[SecretUse::Refused, SecretUse::Malformed]).is_some() => {
            format!("list a new secret in its place in imagePullSecrets: {}", create("NAME"))
        }
        _ => format!("add a new secret to the pod's imagePullSecrets: {}", create("NAME")),
    };
    vec![format!("Next: check the image's name. If it is right, {step}")]
}
