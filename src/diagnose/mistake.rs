//! What someone got wrong: a table's row, and the summary and fix that lead a result.

use super::remedy::Command;
use crate::model::{
    Finding, Host, ImageResult, Mistake, ObjectName, Quoted, SecretFlaw, Verdict, text,
};

const ROW_LIMIT: usize = 200;

/// A few words for a table's row, such as `secret regcred does not exist`. None for a mistake that
/// only a newer release knows.
pub fn row(mistake: &Mistake) -> Option<String> {
    let words = match mistake {
        Mistake::NoSecret { registry } => format!("no pull secret for {registry}"),
        Mistake::PullSecret { secret, flaw, .. } => secret_row(&secret.name, flaw)?,
        Mistake::LateServiceAccount { .. } => {
            "the pod is older than its service account's secret".into()
        }
        Mistake::ProviderFails { provider } => format!("credential provider {provider} fails"),
        Mistake::MirrorPassword { mirror } => format!("wrong password for mirror {mirror}"),
        Mistake::RegistryFirewall { registry } => format!("blocked by the firewall of {registry}"),
        Mistake::MissingRole { secret, .. } => format!("{} lacks a role", account(secret.as_ref())),
        Mistake::LockedAccount { secret, .. } => format!("{} is locked", account(secret.as_ref())),
        Mistake::TagSpelling { tag, image } => {
            format!("no tag {tag}; {} exists", image.rsplit(':').next().unwrap_or(image))
        }
        Mistake::NoSuchTag { tag, .. } => format!("no tag {tag}"),
        Mistake::NameMoved { image } => format!("moved to {image}"),
        Mistake::Unknown => return None,
    };
    Some(text::printable(&words, ROW_LIMIT))
}

fn secret_row(name: &str, flaw: &SecretFlaw) -> Option<String> {
    Some(match flaw {
        SecretFlaw::Missing => format!("secret {name} does not exist"),
        SecretFlaw::InOtherNamespace { namespace } => {
            format!("secret {name} is in namespace {namespace}")
        }
        SecretFlaw::WrongType { secret_type } => {
            format!("secret {name} has the type {secret_type}")
        }
        SecretFlaw::OtherHost { .. } => format!("secret {name} is for another host"),
        SecretFlaw::OtherPath { .. } => format!("secret {name} is for another path"),
        SecretFlaw::Malformed => format!("secret {name} is malformed"),
        SecretFlaw::Expired { .. } => format!("the token in secret {name} has expired"),
        SecretFlaw::Refused => format!("the login in secret {name} is refused"),
        SecretFlaw::RefusedForPublicImage => format!("secret {name} is refused, and not needed"),
        SecretFlaw::Unknown => return None,
    })
}

fn account(secret: Option<&ObjectName>) -> String {
    secret.map_or("the registry account".into(), |secret| {
        format!("the account in secret {}", secret.name)
    })
}

/// Gives the finding behind the result's verdict the summary, fix and subject of `mistake`. Its
/// stage, its cause and the other findings stay, and what it said before becomes evidence.
pub fn lead(result: &mut ImageResult, mistake: Mistake) {
    let reason = match result.verdict {
        Verdict::Pass => None,
        Verdict::Incomplete => result.warnings.first_mut(),
        Verdict::Fail => result.failure.as_mut(),
    };
    if let Some(reason) = reason {
        *reason = reason.clone().led_by(mistake);
    }
}

impl Finding {
    /// See [`lead`].
    pub(super) fn led_by(self, mistake: Mistake) -> Self {
        let Some(worded) = word(&self, &mistake) else { return self };
        let subject = match &mistake {
            Mistake::LateServiceAccount { account, .. } => Some(account.to_string()),
            Mistake::ProviderFails { provider } => Some(provider.clone()),
            other => other.secret().map(ToString::to_string),
        };
        let symptom = (!self.evidence.contains_key("symptom")).then_some(self.summary);
        let finding = Self {
            host: self.host,
            evidence: self.evidence,
            mistake: Some(Box::new(mistake)),
            ..worded
        };
        subject.into_iter().fold(finding.with("symptom", symptom), Self::about)
    }
}

fn word(symptom: &Finding, mistake: &Mistake) -> Option<Finding> {
    let found = |summary: String| Finding::new(symptom.cause, summary);
    Some(match mistake {
        Mistake::NoSecret { registry } => {
            found(format!("{registry} wants a login, and the pod names no pull secret."))
                .fix(format!("Add a pull secret for {registry} to the pod's imagePullSecrets."))
        }
        Mistake::PullSecret { secret, registry, flaw } => {
            fix_secret(found(secret_summary(secret, registry, flaw)?), secret, registry, flaw)
        }
        Mistake::LateServiceAccount { account, secrets } => found(format!(
            "The service account {account} got the pull secret {} after this pod was made. A pod \
             takes its service account's secrets only when it is created.",
            text::list(secrets)
        ))
        .fix("Delete the pod, or restart its workload. The new pod gets the secret."),
        Mistake::TagSpelling { tag, image } => {
            found(format!("There is no tag {tag}, but {image} exists."))
                .command("Use the name as the registry spells it:", Command::UseImageName(image))
        }
        Mistake::NameMoved { image } => found(format!("The image has moved to {image}."))
            .command("Use its new name:", Command::UseImageName(image)),
        // These are worded where their evidence is at hand.
        Mistake::ProviderFails { .. }
        | Mistake::MirrorPassword { .. }
        | Mistake::RegistryFirewall { .. }
        | Mistake::MissingRole { .. }
        | Mistake::LockedAccount { .. }
        | Mistake::NoSuchTag { .. }
        | Mistake::Unknown => return None,
    })
}

fn secret_summary(secret: &ObjectName, registry: &Host, flaw: &SecretFlaw) -> Option<String> {
    Some(match flaw {
        SecretFlaw::Missing => format!("The pull secret {secret} does not exist."),
        SecretFlaw::InOtherNamespace { namespace } => format!(
            "The pull secret {secret} does not exist. Namespace {namespace} has one of that name, \
             but a pod can use only the secrets of its own namespace."
        ),
        SecretFlaw::WrongType { secret_type } => format!(
            "The pull secret {secret} has the type {secret_type}, and kubelet reads only \
             kubernetes.io/dockerconfigjson."
        ),
        SecretFlaw::OtherHost { keys } if keys.is_empty() => {
            format!("The pull secret {secret} holds no login.")
        }
        SecretFlaw::OtherHost { keys } => format!(
            "The pull secret {secret} is for {}, and the image is on {registry}.",
            text::list(keys)
        ),
        SecretFlaw::OtherPath { keys } => format!(
            "The pull secret {secret} is only for {}, and the image is not under that path.",
            text::list(keys)
        ),
        SecretFlaw::Malformed => format!("Kubelet cannot read the pull secret {secret}."),
        SecretFlaw::Expired { at: None } => format!("The token in secret {secret} has expired."),
        SecretFlaw::Expired { at: Some(at) } => {
            format!("The token in secret {secret} expired at {at}.")
        }
        SecretFlaw::Refused | SecretFlaw::RefusedForPublicImage => {
            format!("{registry} rejects the login in secret {secret}.")
        }
        SecretFlaw::Unknown => return None,
    })
}

fn fix_secret(
    finding: Finding,
    secret: &ObjectName,
    registry: &Host,
    flaw: &SecretFlaw,
) -> Finding {
    let (lead, name) = match flaw {
        SecretFlaw::Missing | SecretFlaw::InOtherNamespace { .. } => {
            ("Create it, in the pod's own namespace:", secret.name.as_str())
        }
        // A secret that exists may serve another registry, or something else, so it stays.
        SecretFlaw::WrongType { .. }
        | SecretFlaw::OtherHost { .. }
        | SecretFlaw::OtherPath { .. } => {
            ("Create another secret, and add its name to imagePullSecrets:", "NEW-NAME")
        }
        _ => return finding.fix(format!("Put a current login for {registry} in that secret.")),
    };
    let namespace = &Quoted::of(&secret.namespace);
    finding
        .command(lead, Command::CreatePullSecret { namespace, name: &Quoted::of(name), registry })
}
