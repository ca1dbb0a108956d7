//! A problem in a few words, for a table's row.

use super::{node::is_for_node, steps::obstacle};
use crate::{
    diagnose::mistake,
    model::{
        Cause, Finding, Mistake, Stage,
        cure::{Change, Cure, ImageOrigin, Manager, Obstacle, RestartReason},
        text,
    },
};

const LIMIT: usize = 200;

/// What is wrong, and what works instead.
pub fn row(finding: &Finding, cure: Option<&Cure>) -> String {
    let wrong = finding.mistake.as_deref().and_then(mistake::row).unwrap_or_else(|| plain(finding));
    let tried = cure.is_some_and(|cure| cure.proposal.tried);
    let words = match cure.and_then(|cure| cure.proposal.changes.first()) {
        Some(Change::AddSecret { name }) if tried => {
            let lacks_one = matches!(finding.mistake.as_deref(), Some(Mistake::NoSecret { .. }));
            let wrong = if lacks_one { "no pull secret" } else { wrong.as_str() };
            let renames =
                cure.is_some_and(|cure| cure.proposal.changes.iter().any(Change::renames));
            format!("{wrong}; {name} works{}", if renames { ", with another tag" } else { "" })
        }
        Some(Change::SetImage { origin: ImageOrigin::Revision { number, .. }, .. }) if tried => {
            format!("{wrong}; revision {number} pulls")
        }
        Some(Change::PullIfNotPresent { is_on_node: true }) => {
            "the node has the image, but the policy is Always".into()
        }
        Some(Change::AwaitRollout) => format!("{wrong}, in an earlier revision"),
        Some(Change::Restart { reason }) => match reason {
            RestartReason::Template => "the pod is older than the workload's template".into(),
            RestartReason::SecretChanged(name) if tried => {
                format!("fixed: secret {name} works now")
            }
            RestartReason::NodeChanged(_) => "fixed on the node: it pulls now".into(),
            RestartReason::ImagePushed => "fixed: the image exists now".into(),
            RestartReason::DidNotRecur => format!("kubelet met {}; it pulls now", finding.cause),
            RestartReason::SecretChanged(_) | RestartReason::ServiceAccount => wrong,
        },
        _ => wrong,
    };
    text::printable(&words, LIMIT)
}

/// For a finding with no known mistake. The rarer causes go by their names.
fn plain(finding: &Finding) -> String {
    let host = finding.host.as_ref().map_or("the registry".into(), ToString::to_string);
    match finding.cause {
        Cause::ReferenceInvalid => "the image's name is not valid".into(),
        Cause::NeverPull => "not on the node, and the policy is Never".into(),
        Cause::NotSeenFromNode => "not seen from the node".into(),
        Cause::Nxdomain => format!("{host} does not resolve"),
        Cause::Refused | Cause::ConnectTimeout | Cause::Unreachable => {
            format!("cannot connect to {host}")
        }
        Cause::UnknownAuthority => format!("the CA of {host} is not trusted"),
        Cause::Expired => format!("the certificate of {host} has expired"),
        Cause::PlainHttp => format!("{host} speaks plain HTTP"),
        Cause::NoCredentials => format!("{host} wants a login"),
        Cause::BadCredentials => format!("{host} refuses the login"),
        Cause::InsufficientScope => "no such repository, or no access to it".into(),
        Cause::ManifestNotFound => "no such image".into(),
        Cause::NoPlatform => "not built for the node's platform".into(),
        Cause::ManifestRateLimited | Cause::LayerRateLimited => format!("rate limit at {host}"),
        Cause::LayerNoSpace | Cause::UnpackNoSpace => "the node's disk is full".into(),
        cause if finding.host.is_some() => format!("{cause} at {host}"),
        cause => cause.to_string(),
    }
}

/// Where the fix is made. `manager` is the workload's.
pub fn place(finding: &Finding, cure: Option<&Cure>, manager: Option<&Manager>) -> String {
    let workload = || manager.map_or("the workload".into(), ToString::to_string);
    let place = match (cure, finding.mistake.as_deref()) {
        (Some(cure), _) if obstacle(cure) == Some(Obstacle::Admission) => "a webhook",
        (Some(cure), _) => match cure.proposal.changes.first() {
            Some(Change::NewCredentials { managed_by: Some(manager), .. }) => {
                return manager.to_string();
            }
            Some(Change::NewCredentials { replaces: Some(_), .. }) => "the secret",
            Some(Change::NewCredentials { .. } | Change::CopySecret { .. }) => "a new secret",
            Some(Change::Restart { .. }) => "a restart",
            Some(Change::AwaitRollout) => "the rollout",
            _ => return workload(),
        },
        _ if is_for_node(finding) => "the node",
        (None, Some(Mistake::WrongBuild { .. } | Mistake::NotRunnable { .. })) => "the image",
        (None, Some(Mistake::NotLoaded { .. })) => "the node",
        (
            None,
            Some(
                Mistake::NoSecret { .. }
                | Mistake::HostSpelling { .. }
                | Mistake::PullsLoadedImage { .. }
                | Mistake::LocalhostIsTheNode { .. },
            ),
        ) => return workload(),
        (None, Some(Mistake::PullSecret { .. })) => "the secret",
        (None, Some(Mistake::NoSuchTag { .. })) => "the tag",
        (None, _) => match finding.stage {
            Stage::Reference => return workload(),
            Stage::Dns | Stage::Connect => "the network",
            Stage::Tls | Stage::Auth | Stage::Manifest => "the registry",
            _ => "see below",
        },
    };
    place.into()
}
