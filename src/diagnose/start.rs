//! An image that pulls, and whose container does not start.

use super::{catalog, registry::reference};
use crate::{
    model::{
        Depth, Finding, ImageResult, Mistake, Platform, Quoted, Redactor, StartFailure,
        StartSymptom,
        observation::{Format, Program, StartFault},
    },
    verdict::unseen::unchecked,
};

const REFUSED: &str = "\"exec format error\"";
const NOT_THE_NODE: &str = "The image was built that way, so pulling it again will not help.";

/// `image` is its name as it may be shown.
pub(super) fn fault(fault: &StartFault, image: &str, node: &Platform) -> Finding {
    let found = |summary: String| Finding::new(fault.cause(), summary);
    let finding = match fault {
        StartFault::WillNotRun(program) => {
            let finding = found(flaw(program, node)).and(format!(
                "The image pulls, but a container that starts this will stop with {REFUSED}."
            ));
            with_program(finding, program).fix(build_fix(program, node))
        }
        StartFault::WrongBuild(program) => {
            let finding = found(flaw(program, node))
                .and(format!("Its container stops with {REFUSED}. {NOT_THE_NODE}"));
            with_program(finding, program).fix(build_fix(program, node))
        }
        StartFault::WrongPlatform(built_for) => found(format!(
            "The image is built for {built_for}, and this node is {node}. Its container stops \
             with {REFUSED}."
        ))
        .fix(format!("Use a tag that is built for {node}, or build one.")),
        StartFault::NoCommand => {
            found("The image has no ENTRYPOINT and no CMD, and the pod gives no command.".into())
                .fix("Give the container a command, or build the image with an ENTRYPOINT.")
        }
        StartFault::UnknownUser(user) => found(format!(
            "The image is to run as the user {user}, whom the runtime does not find in its \
             /etc/passwd. No container can be created from it."
        ))
        .fix("Build it with a numeric USER, or set securityContext.runAsUser in the pod."),
        StartFault::DamagedCopy(program) => found(format!(
            "This node's copy of the image is damaged: {} is {} here, and sound in the registry.",
            program.path,
            if program.format == Format::Empty { "empty" } else { "no program" }
        ))
        .with("program", &program.path)
        .fix(REMOVE_COPY),
        StartFault::BuildOrCopy(program) => found(flaw(program, node))
            .and(
                "A power loss leaves a node's copy like that, and so can a build. The registry's \
                 image could not be compared with this one.",
            )
            .with("program", &program.path)
            .fix("If the pod fails on every node, build the image again.")
            .fix(format!("If it fails only here: {REMOVE_COPY}")),
        StartFault::Unexplained(symptom) => {
            by_symptom(*symptom).and("The probe found nothing on this node that explains it.")
        }
    };
    Finding { mistake: mistake(fault, image).map(Box::new), ..finding.about(image) }
}

const REMOVE_COPY: &str = "Drain the node, and remove this image and every image that shares its \
    layers (crictl rmi), so that the next pull unpacks them again.";

fn mistake(fault: &StartFault, image: &str) -> Option<Mistake> {
    let image = image.to_owned();
    Some(match fault {
        StartFault::WillNotRun(program) | StartFault::WrongBuild(program) => {
            match built_for(program.format) {
                Some(built_for) => Mistake::WrongBuild { image, built_for },
                None => Mistake::NotRunnable { image },
            }
        }
        StartFault::WrongPlatform(platform) => {
            Mistake::WrongBuild { image, built_for: platform.to_string() }
        }
        StartFault::NoCommand | StartFault::UnknownUser(_) => Mistake::NotRunnable { image },
        StartFault::DamagedCopy(_) | StartFault::BuildOrCopy(_) | StartFault::Unexplained(_) => {
            return None;
        }
    })
}

fn built_for(format: Format) -> Option<String> {
    match format {
        Format::Elf(processor) => Some(processor.to_string()),
        Format::Windows => Some("Windows".into()),
        Format::MacOs => Some("macOS".into()),
        _ => None,
    }
}

/// A sentence that says what is wrong with the program.
fn flaw(program: &Program, node: &Platform) -> String {
    let subject = match &program.started_as {
        Some(first) => format!("The image starts {first}, and that runs {}, which", program.path),
        None => format!("The image starts {}, which", program.path),
    };
    let rest = match (built_for(program.format), program.format) {
        (Some(built_for), _) => format!("is built for {built_for}, and this node is {node}"),
        (_, Format::Text { has_byte_order_mark: true }) => {
            "has a byte order mark before its #!".into()
        }
        (_, Format::Text { .. }) => "is text that does not begin with a #! line".into(),
        (_, Format::WebAssembly) => "is WebAssembly".into(),
        (_, Format::Empty) => "is empty".into(),
        _ => "is no program that the kernel knows".into(),
    };
    format!("{subject} {rest}.")
}

fn with_program(finding: Finding, program: &Program) -> Finding {
    finding.with("program", &program.path).with("built_for", built_for(program.format))
}

fn build_fix(program: &Program, node: &Platform) -> String {
    let path = &program.path;
    match program.format {
        Format::Elf(_) | Format::Windows | Format::MacOs => format!(
            "Use a tag that is built for {node}, or build the image again with {path} compiled \
             for it. In a multi-platform build, look for a fixed GOARCH, GOOS or FROM --platform, \
             or a binary that is copied from the build machine; use TARGETOS and TARGETARCH."
        ),
        Format::Text { .. } => format!(
            "Make #! and its interpreter, such as #!/bin/sh, the very first bytes of {path}, and \
             build the image again."
        ),
        Format::WebAssembly => "Give the pod the runtimeClassName of a WebAssembly runtime.".into(),
        Format::Script | Format::Empty | Format::Unknown => {
            format!("Correct the step of the build that makes {path}, and build the image again.")
        }
    }
}

/// What the container's own error says, with no more to go by.
fn by_symptom(symptom: StartSymptom) -> Finding {
    let found = |summary: &str| Finding::new(symptom.cause(), summary);
    match symptom {
        StartSymptom::ExecFormat => found(EXEC_FORMAT.meaning).fix(EXEC_FORMAT.fix),
        StartSymptom::NotCreated(_) => found(NOT_CREATED.meaning).fix(NOT_CREATED.fix),
        StartSymptom::NoCommand | StartSymptom::UnknownUser | StartSymptom::Other => {
            let entry = catalog::entry(symptom.cause());
            found(entry.meaning).fix(entry.fix)
        }
    }
}

pub(super) const EXEC_FORMAT: catalog::Entry = catalog::Entry {
    meaning: "The image pulled, and the kernel refused its program (\"exec format error\"): it is \
              for another processor, a script with no #! line, or damaged on the node.",
    fix: "If it fails on every node of that processor, correct the build. If it fails on one, \
          remove the image and all that share its layers there, and pull again.",
};

pub(super) const NOT_CREATED: catalog::Entry = catalog::Entry {
    meaning: "The runtime could not create the container or the sandbox from the node's copy of \
              the image. That copy is probably damaged, or its disk refuses it.",
    fix: "If other nodes run the image, check this node's disk, remove the image and all that \
          share its layers there, and pull again.",
};

/// For a pod whose node was not probed. Only that node's copy of the image can tell more.
pub fn unseen(image: &str, failure: &StartFailure, why: &Quoted) -> ImageResult {
    let finding = match failure.symptom() {
        Some(symptom) => by_symptom(symptom),
        None => Finding::new(
            StartSymptom::ExecFormat.cause(),
            "The container ends at once with the exit code of a program that could not be started.",
        )
        .fix("Read its log for the reason."),
    };
    let shown = reference::shown(image, &Redactor::default());
    let finding = finding.and(format!("Not seen from the node: {why}.")).about(&shown);
    unchecked(image, shown, Depth::Manifest, finding)
}
