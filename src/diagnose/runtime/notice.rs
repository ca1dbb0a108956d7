//! Settings that look configured and are not, and files that cannot be used.

use std::{fmt::Display, path::Path};

use super::terms::{hosts_source, terms};
use crate::{
    diagnose::{
        context::PullContext,
        remedy::{Remedy, containers_go_on},
        words::{capitalised_puller, env_source, puller},
    },
    model::{
        Cause, Finding, LoginProblem,
        profile::{BadFile, FileKind, FileProblem, NodeProfile, Notice, Unfollowed},
        runtime::RuntimeNotice,
        text,
    },
};

pub fn about_file(cause: Cause, summary: String, file: &Path) -> Finding {
    Finding::new(cause, summary).about(file.display()).with("file", file)
}

/// Where `hosts.toml` is generated, an edit to it would not last: `lead` then replaces `by_hand`.
pub fn mend_hosts(finding: Finding, by_hand: &str, lead: &str, node: &NodeProfile) -> Finding {
    let Some(source) = hosts_source(node) else { return finding.fix(by_hand) };
    let lead = format!(
        "{lead} in {source} (which generates {hosts}), and restart:",
        hosts = terms(node).hosts_file
    );
    finding.remedy(&lead, Remedy::Restart, node)
}

/// `of_runtime` words a notice that only one runtime has.
pub fn notice(
    notice: &Notice,
    node: &NodeProfile,
    of_runtime: fn(&RuntimeNotice, &NodeProfile) -> Finding,
) -> Finding {
    let runtime = terms(node).name;
    let (cause, puller) = (notice.cause(), puller(node));
    match notice {
        Notice::OnlyFor { notice: inner, .. } => self::notice(inner, node, of_runtime),
        Notice::Runtime(notice) => of_runtime(notice, node),
        Notice::Unfollowed(setting) => unfollowed(setting, node),
        Notice::Unreadable { path, problem } => unreadable(path, problem, node),
        Notice::HiddenDaemon => {
            let summary = format!(
                "{capitalised}'s process is out of the probe's sight, so its environment and \
                 command line are guessed from files.",
                capitalised = terms(node).capitalised
            );
            Finding::new(cause, summary).fix(
                "Run as root in the node's PID namespace (hostPID, with SYS_PTRACE), or name the \
                 node's files: pullprobe IMAGE --host-root DIR.",
            )
        }
        Notice::OtherNetwork => {
            let summary = format!(
                "The probe is not in {runtime}'s network namespace, so it may reach other hosts \
                 than {runtime} does."
            );
            Finding::new(cause, summary).fix("Run it on the node's network (hostNetwork: true).")
        }
        Notice::Stale { file, newer_by } => {
            let summary = format!(
                "{} is {} newer than the running {runtime}, which may still use the old contents.",
                file.display(),
                text::duration(*newer_by)
            );
            let lead = format!("If the change matters, restart{}:", containers_go_on(node));
            about_file(cause, summary, file).remedy(&lead, Remedy::Reload, node)
        }
        Notice::ProxyMalformed { variable } => {
            let summary = format!(
                "{variable} is set, but is no URL that Go can parse, so {puller} goes direct or \
                 looks for a proxy under a wrong name."
            );
            let fix = "Write it as http://HOST:PORT without quotes or spaces, and percent-encode \
                       special characters in a password (in a systemd unit, % is written %%).";
            Finding::new(cause, summary)
                .about(variable)
                .with("environment", env_source(node))
                .fix(fix)
        }
        Notice::CredentialsUnusable(LoginProblem { source, why }) => {
            let fix = "Fix it, if the image needs a login. Kubelet passes over it without a word \
                       in the pod's events.";
            Finding::new(cause, format!("Kubelet gets no login from {source}: {why}."))
                .about(source)
                .fix(fix)
        }
    }
}

fn unreadable(path: &Path, problem: impl Display, node: &NodeProfile) -> Finding {
    let summary = format!(
        "The probe could not read {}, so it may not see what {} does: {problem}.",
        path.display(),
        puller(node)
    );
    about_file(Cause::ConfigUnreadable, summary, path).fix(format!(
        "Run as root. If the file is broken, fix it before {runtime} next starts.",
        runtime = terms(node).name
    ))
}

fn unfollowed(setting: &Unfollowed, node: &NodeProfile) -> Finding {
    let (setting, effect) = match setting {
        Unfollowed::ImageService(socket) => {
            let socket = socket.display();
            let summary = format!(
                "Kubelet asks for images at {socket} (imageServiceEndpoint), and not at its \
                 runtime's socket. The probe does not follow that service."
            );
            let fix = "To make kubelet's real pull, run crictl pull on the node, with that socket \
                       as its image endpoint.";
            return Finding::new(Cause::UnknownSetting, summary).about(socket).fix(fix);
        }
        Unfollowed::GoSwitch(switch) => (
            format!("GODEBUG={switch}"),
            "it changes Go's TLS or resolver, and the probe follows Go's defaults",
        ),
        Unfollowed::MulticastDns(source) => (
            format!("{source} in /etc/nsswitch.conf"),
            "it takes a name under .local for multicast DNS, and the probe asks the name servers",
        ),
    };
    not_followed(&setting, effect, node)
}

pub fn not_followed(setting: &str, effect: &str, node: &NodeProfile) -> Finding {
    Finding::new(Cause::UnknownSetting, format!("The probe does not follow {setting}: {effect}."))
        .about(setting)
        .fix(format!(
            "To have {runtime} make the real pull as well, run pullprobe IMAGE --runtime-pull on \
             the node.",
            runtime = terms(node).name
        ))
}

pub fn file_problem(bad: &BadFile) -> &str {
    match (&bad.problem, bad.kind) {
        (FileProblem::Unreadable(error) | FileProblem::UnreadableForProbe(error), _) => {
            error.as_str()
        }
        (FileProblem::NotADirectory, _) => "it is a file, where a directory belongs",
        (FileProblem::IsADirectory, _) => "it is a directory, where a file belongs",
        (FileProblem::NoCertificate, FileKind::Ca) => {
            "it holds no PEM certificate whose BEGIN and END each have a line to themselves"
        }
        (FileProblem::NoCertificate, _) => "it holds no PEM certificate",
        (FileProblem::NegativeSerial, _) => {
            "its certificate has a negative serial number, which Go refuses"
        }
        (FileProblem::NoKey, _) => "it holds no private key",
        (FileProblem::UnsupportedKey, _) => "the probe cannot sign with this kind of key",
        (FileProblem::KeyMismatch, _) => "the key does not belong to the certificate",
        (FileProblem::HalfOfAPair, _) => {
            "a .cert and a .key count as a pair, and the other one is missing"
        }
    }
}

pub fn bad_file(bad: &BadFile, pull: &PullContext<'_>) -> Finding {
    let (path, problem, registry) = (bad.path.display(), file_problem(bad), &pull.route.registry);
    let puller = capitalised_puller(pull.node);
    let kind = match bad.kind {
        _ if bad.is_probe_limit() => return unreadable(&bad.path, problem, pull.node),
        FileKind::Ca => "CA file",
        FileKind::Client => "client certificate file",
        FileKind::Hosts => {
            let summary = format!(
                "{puller} cannot read {path}: {problem}. That fails every pull from {registry}."
            );
            let step = match bad.problem {
                FileProblem::IsADirectory => "Move that directory away, and put the file there.",
                FileProblem::NotADirectory => "Move that file away, and make a directory there.",
                _ => "Make that file readable.",
            };
            let fix = format!("{step} {}", terms(pull.node).hosts_layout);
            return about_file(bad.cause(), summary, &bad.path).fix(fix);
        }
    };
    let summary = format!(
        "{puller} cannot load the {kind} {path}: {problem}. That fails every pull from \
         {registry}, whichever of its hosts the file is for."
    );
    let is_lone = matches!(bad.problem, FileProblem::HalfOfAPair | FileProblem::NoKey);
    let fix = match bad.path.extension().and_then(|extension| extension.to_str()) {
        Some("cert") if is_lone => {
            "If it is a CA, rename it to end in .crt. If it is a client certificate, put its \
             key beside it, as .key. No restart is needed."
        }
        Some("key") if bad.problem == FileProblem::HalfOfAPair => {
            "Take the key out of that directory. Or, if the registry wants a client \
             certificate, put that beside it, as .cert. No restart is needed."
        }
        _ => {
            "Put the file there, in PEM form, or take out the setting that names it. No restart \
             is needed."
        }
    };
    let finding = about_file(bad.cause(), summary, &bad.path).with("named_in", &pull.route.source);
    mend_hosts(finding, fix, "Put the file there in PEM form, or correct the setting", pull.node)
}
