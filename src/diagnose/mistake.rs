//! What someone got wrong: a table's row, and the summary and fix that lead a result.

mod refusal;
mod secret;

pub(super) use self::refusal::{FIREWALL_FIX, LOCKED_FIX, role_for};
use super::origin::{LOCALHOST, NOT_LOADED};
use super::remedy::Command;
use crate::model::{Finding, ImageResult, Mistake, ObjectName, Verdict, text};

const ROW_LIMIT: usize = 200;

/// A few words for a table's row, such as `secret regcred does not exist`. None for a mistake that
/// only a newer release knows.
pub fn row(mistake: &Mistake) -> Option<String> {
    let words = match mistake {
        Mistake::NoSecret { .. } => "no pull secret, or no such repository".into(),
        Mistake::PullSecret { secret, flaw, .. } => secret::row(&secret.name, flaw)?,
        Mistake::LateServiceAccount { .. } => {
            "the pod is older than its service account's secret".into()
        }
        Mistake::ExpiredLogin { .. } => "the registry token has expired".into(),
        Mistake::ProviderFails { provider } => format!("credential provider {provider} fails"),
        Mistake::MirrorPassword { mirror } => format!("wrong password for mirror {mirror}"),
        Mistake::RegistryFirewall { registry } => format!("blocked by the firewall of {registry}"),
        Mistake::MissingRole { secret, .. } => format!("{} lacks a role", account(secret.as_ref())),
        Mistake::LockedAccount { secret, .. } => format!("{} is locked", account(secret.as_ref())),
        Mistake::InvalidName { .. } => "the image's name is not valid".into(),
        Mistake::HostSpelling { .. } => "the registry's name is probably misspelt".into(),
        Mistake::TagSpelling { tag, image } => {
            format!("no tag {tag}; {} exists", image.rsplit(':').next().unwrap_or(image))
        }
        Mistake::NoSuchTag { tag, .. } => format!("no tag {tag}"),
        Mistake::NameMoved { image } => format!("moved to {image}"),
        Mistake::WrongBuild { built_for, .. } => format!("its program is built for {built_for}"),
        Mistake::NotRunnable { .. } => "the image has nothing that can start".into(),
        Mistake::NotLoaded { .. } => "the image is not loaded on the node".into(),
        Mistake::PullsLoadedImage { .. } => "a side-loaded image is pulled Always".into(),
        Mistake::LocalhostIsTheNode { .. } => "localhost is the node itself".into(),
        Mistake::Unknown => return None,
    };
    Some(text::printable(&words, ROW_LIMIT))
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
    /// Names the mistake of a finding whose words are already that mistake's.
    pub(super) fn with_mistake(self, mistake: Mistake) -> Self {
        let subject = match &mistake {
            Mistake::LateServiceAccount { account, .. } => Some(account.to_string()),
            Mistake::ExpiredLogin { source, .. } => Some(source.clone()),
            other => other.secret().map(ToString::to_string),
        };
        subject.into_iter().fold(Self { mistake: Some(Box::new(mistake)), ..self }, Self::about)
    }

    /// See [`lead`].
    pub(super) fn led_by(self, mistake: Mistake) -> Self {
        match word(&self, &mistake) {
            Some(worded) => self.reworded(worded).with_mistake(mistake),
            None => self.with_mistake(mistake),
        }
    }

    /// Takes the summary, fix and subject of `worded`, and keeps the first summary as evidence.
    pub(super) fn reworded(self, worded: Self) -> Self {
        let symptom = (!self.evidence.contains_key("symptom")).then_some(self.summary);
        Self { host: self.host, evidence: self.evidence, ..worded }.with("symptom", symptom)
    }
}

/// None for those that are worded where their evidence is at hand.
pub(super) fn word(symptom: &Finding, mistake: &Mistake) -> Option<Finding> {
    let cause = symptom.cause;
    let found = |summary: String| Finding::new(cause, summary);
    Some(match mistake {
        Mistake::NotLoaded { .. } => found(NOT_LOADED.meaning.into()).fix(NOT_LOADED.fix),
        Mistake::LocalhostIsTheNode { .. } => found(LOCALHOST.meaning.into()).fix(LOCALHOST.fix),
        Mistake::NoSecret { registry } => secret::none(cause, registry),
        Mistake::PullSecret { secret, registry, flaw } => {
            secret::flawed(cause, secret, registry, flaw)?
        }
        Mistake::LateServiceAccount { account, secrets } => found(format!(
            "The service account {account} got the pull secret {} after this pod was made. A pod \
             takes its service account's secrets only when it is created.",
            text::list(secrets)
        ))
        .fix("Delete the pod, or restart its workload. The new pod gets the secret."),
        Mistake::ExpiredLogin { source, at } => secret::expired(cause, source, *at),
        Mistake::RegistryFirewall { registry } => refusal::firewall(cause, registry),
        Mistake::MissingRole { registry, secret, permission } => {
            refusal::missing_role(cause, registry, secret.as_ref(), permission.as_deref())
        }
        Mistake::LockedAccount { registry, secret } => {
            refusal::locked(cause, registry, secret.as_ref())
        }
        Mistake::HostSpelling { secret, meant } => found(format!(
            "The registry's name does not resolve, and is probably misspelt: going by the pull \
             secret {secret}, the image is {meant}."
        ))
        .fix("Correct the image's name. If it is right as it is, check the node's name servers."),
        Mistake::TagSpelling { tag, image } => {
            found(format!("There is no tag {tag}, but {image} exists.")).command(
                "Write the tag as the registry has it. This name was tried, and resolves:",
                Command::UseImageName(image),
            )
        }
        Mistake::NameMoved { image } => {
            found(format!("Its publisher has moved the image to {image}."))
                .command("Use that name. It was tried, and resolves:", Command::UseImageName(image))
        }
        Mistake::ProviderFails { .. }
        | Mistake::MirrorPassword { .. }
        | Mistake::InvalidName { .. }
        | Mistake::NoSuchTag { .. }
        | Mistake::WrongBuild { .. }
        | Mistake::NotRunnable { .. }
        | Mistake::PullsLoadedImage { .. }
        | Mistake::Unknown => return None,
    })
}
