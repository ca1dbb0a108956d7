//! Wording for an error that is known only from its text, as `explain` reads it.

use super::{
    catalog::{self, Entry},
    origin, start,
};
use crate::{
    classify::Context,
    diagnose::runtime::dispatch::fix_for_text,
    model::{Cause, Quoted, Stage, runtime::RuntimeKind, text},
};

pub const TOO_MANY_ERRORS: &str =
    "The text has more distinct errors than the limit; later ones are left out.";

/// What the text tells beyond the cause.
#[derive(Clone, Debug)]
pub enum Detail {
    /// The rule that an invalid image name breaks.
    BrokenRule(Quoted),
    /// The directory under which containerd could not unmount.
    MountDirectory(Quoted),
    /// The kernel refused the image's program.
    ExecFormat,
    /// No container could be made from an image that the node has.
    NotCreated,
    /// The image's registry is the node itself.
    Localhost,
}

/// Reasons to doubt that an error made a pull fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Doubts {
    /// Only the end of the error was pasted, so any Go program could have printed it.
    pub is_bare_tail: bool,
    /// containerd logged the error and went on to its next host.
    pub is_passed_over: bool,
}

pub struct Advice {
    pub summary: String,
    pub fix: &'static str,
    /// What the text alone cannot tell.
    pub unknown: String,
}

pub fn advice(
    stage: Option<Stage>,
    cause: Option<Cause>,
    detail: Option<&Detail>,
    runtime: RuntimeKind,
    doubts: Doubts,
) -> Advice {
    let Entry { meaning, fix } = match detail {
        Some(Detail::ExecFormat) => start::EXEC_FORMAT,
        Some(Detail::NotCreated) => start::NOT_CREATED,
        Some(Detail::Localhost) => origin::LOCALHOST,
        _ => cause.map_or_else(|| for_stage(stage), catalog::entry),
    };
    let own_fix = cause.filter(|_| detail.is_none()).and_then(|cause| fix_for_text(cause, runtime));
    let fix = own_fix.unwrap_or(fix);
    let summary = match detail {
        Some(Detail::BrokenRule(rule)) => format!("{meaning} Here {rule}."),
        Some(Detail::MountDirectory(path)) => format!("{meaning} The mount was under {path}."),
        _ => meaning.to_owned(),
    };
    let question = match detail {
        Some(Detail::ExecFormat | Detail::NotCreated) => {
            "The text cannot tell a wrong build from a damaged copy. kubectl pullprobe why can."
        }
        Some(Detail::Localhost) => {
            "The text cannot tell how the image was meant to reach the node."
        }
        _ => open_question(stage, cause),
    };
    let unknown = [
        Some(question),
        doubts.is_bare_tail.then_some("Nor does it show that this error comes from a pull."),
        doubts
            .is_passed_over
            .then_some("containerd went on to its next host, so the pull may have worked."),
    ];
    Advice { summary, fix, unknown: unknown.into_iter().flatten().collect::<Vec<_>>().join(" ") }
}

/// The command that would confirm the error on the node.
pub fn confirm_command(stage: Option<Stage>, image: Option<&str>) -> Option<String> {
    let Some(image) = image else {
        return (stage == Some(Stage::Runtime)).then(|| "pullprobe settings".to_owned());
    };
    // Any other name would be read as an option or a subcommand.
    let is_plain = image.contains(['/', ':']) && !image.starts_with('-');
    let lead = if is_plain { "" } else { "check -- " };
    Some(format!("pullprobe {lead}{}", text::shell_word(image)))
}

/// The meaning and the fix where the text gives no more than the stage.
fn for_stage(stage: Option<Stage>) -> Entry {
    const PROBE: &str =
        "Probe the image on the node, or read the runtime's log for the whole error.";
    let (meaning, fix) = match stage {
        Some(Stage::Runtime) => (
            "containerd does not serve CRI, so kubelet cannot pull: the plugin is disabled or \
             failed to load.",
            "Remove \"cri\" from disabled_plugins in containerd's config, or correct what its log \
             says after \"failed to load plugin\". Then restart it.",
        ),
        Some(Stage::Reference | Stage::Config) => {
            ("The runtime could not use its registry settings or its signature policy.", PROBE)
        }
        Some(Stage::Dns) => {
            ("The node could not resolve the host's name.", catalog::entry(Cause::Nxdomain).fix)
        }
        Some(Stage::Connect) => ("The node could not connect to the host or its proxy.", PROBE),
        Some(Stage::Tls) => (
            "The runtime did not accept the host's certificate, or the two disagree about using \
             TLS.",
            "Check the certificate's chain and dates, the node's clock, and the scheme in the \
             runtime's settings for that registry.",
        ),
        Some(Stage::Auth) => (
            "The registry refused the pull because it had no valid login.",
            "Give the pod a current imagePullSecret for this registry, in the pod's own namespace, \
             or renew the login that it has.",
        ),
        Some(Stage::Manifest) => (
            "The registry gave an unexpected answer to the request for the manifest.",
            "Check the registry's log, and the URL and path of any mirror.",
        ),
        Some(Stage::Layers) => (
            "A download failed or was cancelled. kubelet cancels a pull when its pod is deleted or \
             its time runs out.",
            PROBE,
        ),
        Some(Stage::Unpack) => {
            ("A layer could not be unpacked, or unpacking was cancelled.", PROBE)
        }
        Some(Stage::Unmount) => ("containerd could not release a layer's temporary mount.", PROBE),
        None | Some(Stage::File | Stage::Unknown(_)) => (
            "The pull failed, but the text does not say at which step. It may be cut short.",
            PROBE,
        ),
    };
    Entry { meaning, fix }
}

fn open_question(stage: Option<Stage>, cause: Option<Cause>) -> &'static str {
    match (stage, cause) {
        (None | Some(Stage::File | Stage::Unknown(_)), _) => {
            "The text does not give the stage, the cause or the host."
        }
        (_, Some(Cause::InsufficientScope)) => {
            "The text cannot tell whether the repository is missing or private, which login was \
             used, or whether a mirror answered."
        }
        (_, Some(Cause::ManifestNotFound)) => {
            "The text cannot tell which hosts were asked. On containerd 2, a mirror's \"not \
             found\" hides a failure to reach the upstream registry."
        }
        (_, Some(Cause::UnknownAuthority)) => {
            "The text cannot tell who issued the certificate, or whether its CA was added after \
             the runtime started."
        }
        (_, Some(Cause::ProxyDenied | Cause::ProxyAuth)) => {
            "The text names the host that was asked for, not the proxy."
        }
        (_, Some(Cause::ShortName)) => "The text cannot tell which registry was meant.",
        (_, Some(Cause::CredentialsUnusable)) => {
            "The text cannot tell whether the pull needed this login: kubelet goes on without it."
        }
        (_, Some(Cause::RefusedByPolicy)) => {
            "The text cannot tell whether the image or the policy is wrong."
        }
        (_, Some(Cause::NoPlatform)) => "The text cannot tell which platforms the image offers.",
        (_, Some(Cause::LayerNoSpace | Cause::UnpackNoSpace)) => {
            "The text cannot tell whether bytes or inodes ran out, or how much is needed."
        }
        (Some(Stage::Reference), _) => {
            "The text cannot tell which template or value made the name."
        }
        (Some(Stage::Runtime), None) => "The text cannot tell a disabled plugin from a failed one.",
        (Some(Stage::Runtime | Stage::Config), _) => {
            "The text cannot tell what state and settings the runtime has now."
        }
        (Some(Stage::Dns), _) => {
            "The text cannot tell whether other names resolve, or whether the runtime should be \
             using a proxy or a mirror."
        }
        (Some(Stage::Connect), _) => {
            "The text cannot tell whether the host or a device on the way is at fault, or which \
             other hosts the pull needs."
        }
        (Some(Stage::Tls), _) => {
            "The text cannot tell which server really answered, or whether the node's clock and \
             MTU are right."
        }
        (Some(Stage::Auth), _) => {
            "The text cannot tell which login, if any, was sent. kubectl pullprobe why tries the \
             pod's own secrets."
        }
        (Some(Stage::Manifest), _) => {
            "The text cannot tell whether the registry, a mirror or a proxy gave this answer."
        }
        (Some(Stage::Layers), _) => {
            "The text cannot tell where the blob really came from, or whether every attempt fails \
             alike."
        }
        (Some(Stage::Unpack), _) => {
            "The text cannot tell whether the image or this node is at fault."
        }
        (Some(Stage::Unmount), _) => "The text cannot tell which process held the mount.",
    }
}

/// What a line that is no error adds. `errors` has the stage and cause of each error in the text.
pub fn note(context: Context, errors: &[(Option<Stage>, Option<Cause>)]) -> Option<&'static str> {
    // Registries also answer 403 or 404 to those who may not see an image.
    let may_be_login = |&(stage, cause): &(Option<Stage>, Option<Cause>)| {
        matches!(stage, None | Some(Stage::Auth))
            || matches!(
                cause,
                Some(
                    Cause::ManifestForbidden | Cause::ManifestNotFound | Cause::ManifestRateLimited
                )
            )
    };
    Some(match context {
        Context::BackOff if errors.is_empty() => {
            "ImagePullBackOff and ErrImagePull say only that a pull failed. The reason is in the \
             pod's \"Failed to pull image\" event; or run kubectl pullprobe why."
        }
        Context::BackOff => return None,
        Context::MissingSecret if errors.is_empty() => {
            "A pull secret is missing. kubelet pulls without it, so that matters only if the image \
             is private."
        }
        Context::MissingSecret if errors.iter().any(may_be_login) => {
            "A pull secret is missing, and that may be the cause: kubelet pulls without it."
        }
        Context::MissingSecret => {
            "A pull secret is missing, but that is not the cause: no error here is about a login."
        }
        Context::BadHosts => {
            "containerd could not parse a hosts.toml, and pulls without its mirrors and CA. \
             pullprobe settings names the file."
        }
        Context::Throttled => {
            "\"pull QPS exceeded\" is kubelet's own limit, not a registry's, and kubelet retries. \
             Raise registryPullQPS and registryBurst if it keeps recurring."
        }
        Context::NeverPull => {
            "A pod has imagePullPolicy: Never and its image is not on the node, so no pull was \
             tried."
        }
    })
}
