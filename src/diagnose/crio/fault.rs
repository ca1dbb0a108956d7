//! What CRI-O's own settings refuse: a short name, a blocked registry, an unsigned image.

use std::path::Path;

use super::{openshift, place::registries_place};
use crate::{
    diagnose::runtime::notice::{about_file, file_problem},
    model::{
        Cause, Finding, ImageName, Quoted,
        crio::{CrioFault, CrioNotice, CrioProfile, PolicyRule},
        profile::{BadFile, FileKind},
        text,
    },
};

const REAL_PULL: &str =
    "To have CRI-O make the real pull, run pullprobe IMAGE --runtime-pull on the node.";

pub fn fault(fault: &CrioFault, crio: &CrioProfile) -> Finding {
    let cause = fault.cause();
    let about = |summary: String, file: &Path| about_file(cause, summary, file);
    match fault {
        CrioFault::ShortName { name, search, file } => short_name(name, search, file),
        CrioFault::ShortNameAsLoaded { name } => write_in_full(
            Finding::new(
                cause,
                format!("{name} names no registry, and the running CRI-O does not complete it."),
            ),
            name,
        ),
        CrioFault::Blocked { prefix, file: None } => {
            Finding::new(cause, format!("The running CRI-O has {prefix} as blocked."))
                .fix("Use the image from a registry that the node allows.")
        }
        CrioFault::Blocked { prefix, file: Some(file) } => {
            let place = if crio.is_openshift {
                openshift::BLOCKS.into()
            } else {
                registries_place(file, crio)
            };
            about(
                format!("{prefix} is blocked in {}, so CRI-O never asks it.", file.display()),
                file,
            )
            .fix("Use the image from a registry that the node allows, or copy it to one.")
            .fix(format!("If the block is not meant for it, lift it in {place}."))
        }
        CrioFault::BadLocation { name, file } => about(
            format!(
                "{} turns the image's name into {name}, which is no full image name.",
                file.display()
            ),
            file,
        )
        .fix(format!(
            "A location is a host with its port and path, and no scheme. Correct it in {}.",
            registries_place(file, crio)
        )),
        CrioFault::Certificates(bad) => certificates(bad),
        CrioFault::AuthFile { file, problem } => {
            let summary = format!(
                "CRI-O cannot read its credentials in {}: {problem}. That fails even a public \
                 image.",
                file.display()
            );
            about(summary, file)
                .fix("Correct that file; {} is a valid one. CRI-O reads it for each pull.")
        }
        CrioFault::PolicyFile { file, problem } => policy_file(file, problem.as_ref()),
        CrioFault::Rejected(rule) => {
            about(format!("{} rejects the image.", rule_name(rule)), &rule.file)
                .fix("Use the image from a registry that the policy allows, or copy it to one.")
                .fix(change_policy(rule, crio))
        }
        CrioFault::Unsigned { rule, needs_gpg, looks_beside_image } => {
            unsigned(rule, *needs_gpg, *looks_beside_image).fix(change_policy(rule, crio))
        }
        CrioFault::NotVerified(rule) => about(
            format!(
                "{} requires a signature. The image may have one, and the probe does not verify \
                 it.",
                rule_name(rule)
            ),
            &rule.file,
        )
        .fix(REAL_PULL),
        CrioFault::DiffersByNamespace(rule) => about(
            format!(
                "The namespaces that use this image have different signature policies. {} is the \
                 strictest.",
                rule_name(rule)
            ),
            &rule.file,
        )
        .fix("Check each namespace by itself."),
        CrioFault::Unreadable { file, problem } => about(
            format!(
                "The probe could not read {}, which CRI-O reads for each pull: {problem}.",
                file.display()
            ),
            file,
        )
        .fix("Run pullprobe as root."),
        CrioFault::EditInDoubt(file) => {
            let summary = format!(
                "{} changed after CRI-O started, and CRI-O did not show whether it has loaded that \
                 edit.",
                file.display()
            );
            about(summary, file)
                .fix("If the edit is meant, run systemctl reload crio.")
                .fix(REAL_PULL)
        }
    }
}

pub fn notice(notice: &CrioNotice, crio: &CrioProfile) -> Finding {
    match notice {
        CrioNotice::RegistriesInvalid { file, problem } => {
            let summary = format!(
                "{} is not valid: {problem}. A running CRI-O keeps its old settings, and it will \
                 not start again.",
                file.display()
            );
            about_file(notice.cause(), summary, file)
                .fix(format!("Correct it in {}.", registries_place(file, crio)))
        }
        CrioNotice::SourceUnusable(why) => {
            fault(why, crio).and("CRI-O goes on to the image's next source.")
        }
        CrioNotice::EditInDoubt(file) => fault(&CrioFault::EditInDoubt(file.clone()), crio),
    }
}

fn short_name(name: &str, search: &[String], file: &Path) -> Finding {
    let why = match search {
        [] => "no alias and no unqualified-search-registries to complete it with".into(),
        all => format!(
            "several registries to try ({}), and short_name_mode = \"enforcing\" forbids \
                     it to choose",
            text::list(all)
        ),
    };
    let finding = about_file(
        Cause::ShortName,
        format!("{name} names no registry, and CRI-O has {why}."),
        file,
    );
    write_in_full(finding, name)
}

fn certificates(bad: &BadFile) -> Finding {
    let directory = bad.path.parent().unwrap_or(&bad.path).display();
    let summary = format!(
        "CRI-O cannot load {}: {}. That fails every pull from that host.",
        bad.path.display(),
        file_problem(bad)
    );
    let fix = match bad.kind {
        FileKind::Client => format!(
            "In {directory}, a CA ends in .crt, and a client certificate is NAME.cert with \
                     NAME.key. Rename the file, add its other half, or take it out."
        ),
        FileKind::Ca | FileKind::Hosts => "Make it a readable PEM file, or take it out.".into(),
    };
    about_file(bad.cause(), summary, &bad.path).fix(format!("{fix} No restart is needed."))
}

fn policy_file(file: &Path, problem: Option<&Quoted>) -> Finding {
    let state = problem.map_or("does not exist".into(), |it| format!("is not valid: {it}"));
    about_file(
        Cause::PolicyInvalid,
        format!(
            "The signature policy {} {state}. CRI-O pulls nothing without one.",
            file.display()
        ),
        file,
    )
    .fix(
        "Correct it, or put back the one from CRI-O's or containers-common's package. No \
                restart is needed.",
    )
}

/// Other runtimes take such a name to mean Docker Hub, so that is what its author most likely
/// meant.
fn write_in_full(finding: Finding, name: &str) -> Finding {
    let Ok(name) = name.parse::<ImageName>() else { return finding };
    finding
        .fix("Write the name in full in the workload. If it is Docker Hub's image:")
        .line(name.reference.to_string())
}

fn rule_name(PolicyRule { file, scope }: &PolicyRule) -> String {
    match scope {
        Some(scope) => format!("The entry for {scope} in the signature policy {}", file.display()),
        None => format!("The default of the signature policy {}", file.display()),
    }
}

fn change_policy(rule: &PolicyRule, crio: &CrioProfile) -> String {
    if crio.is_openshift {
        format!("If the policy is not meant for it, change {}.", openshift::POLICIES)
    } else {
        format!(
            "If the policy is not meant for it, give it an entry of its own in {}. No restart is \
             needed.",
            rule.file.display()
        )
    }
}

fn unsigned(rule: &PolicyRule, needs_gpg: bool, looks_beside_image: bool) -> Finding {
    let (lack, fix) = match (needs_gpg, looks_beside_image) {
        (true, _) => (
            "the node has no GPG signature for the image, and no lookaside server to ask for one",
            "Name the publisher's signature server as lookaside, in a file in \
             /etc/containers/registries.d.",
        ),
        (false, false) => (
            "CRI-O is not set to look for one in the registry, so even a signed image fails",
            "Set use-sigstore-attachments: true for this registry, in a file in \
             /etc/containers/registries.d. The image must be signed too.",
        ),
        (false, true) => (
            "the registry has none for this platform's manifest",
            "Sign the image with each of its platforms (cosign sign --recursive). A copy in a \
             mirror needs the signatures too.",
        ),
    };
    let summary = format!("{} requires a signature, and {lack}.", rule_name(rule));
    about_file(Cause::RefusedByPolicy, summary, &rule.file).fix(fix)
}
