//! Whether the node's kernel runs the program that an image starts.

use crate::model::{
    Platform,
    observation::{Fault, Format, ImageFault, Processor, Program, PullAttempt, StartFault},
};

/// Some kernels and processors run the other programs of their family, and some do not.
const FAMILIES: [&[&str]; 8] = [
    &["amd64", "386", "amd64p32"],
    &["arm64", "arm"],
    &["s390x", "s390"],
    &["ppc64", "ppc"],
    &["ppc64le"],
    &["mips64le", "mipsle"],
    &["riscv64"],
    &["loong64"],
];

/// The first of `programs` that the kernel refuses. `was_refused` says that a container has
/// stopped with `exec format error`, which settles what would otherwise be in doubt.
pub fn refused<'a>(
    programs: &'a [Program],
    platform: &Platform,
    was_refused: bool,
) -> Option<&'a Program> {
    let is_sure = |program: &&Program| !program.is_emulated && runs(program, platform) == Runs::No;
    let may_be = |program: &&Program| was_refused && runs(program, platform) != Runs::Yes;
    programs.iter().find(is_sure).or_else(|| programs.iter().find(may_be))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Runs {
    Yes,
    Perhaps,
    No,
}

fn runs(program: &Program, platform: &Platform) -> Runs {
    match program.format {
        _ if platform.os != "linux" => Runs::Perhaps,
        Format::Elf(processor) => runs_on(processor, &platform.architecture),
        Format::Script => Runs::Yes,
        Format::Text { .. } | Format::Empty if program.is_wrapped => Runs::Yes,
        Format::Text { .. } | Format::Empty | Format::Windows | Format::MacOs => Runs::No,
        Format::WebAssembly | Format::Unknown => Runs::Perhaps,
    }
}

fn runs_on(processor: Processor, node: &str) -> Runs {
    let family = FAMILIES.iter().find(|family| family.contains(&node));
    match (processor.architecture(), family) {
        (Some(built_for), _) if built_for == node => Runs::Yes,
        (Some(built_for), Some(family)) if family.contains(&built_for) => Runs::Perhaps,
        (_, None) => Runs::Perhaps,
        (_, Some(_)) => Runs::No,
    }
}

/// The attempt's remarks, with what its programs add to them or take from them. An image whose
/// config names another platform gets that one warning, and none on a node that emulates it.
pub fn remarks(attempt: &PullAttempt, platform: &Platform) -> Vec<Fault> {
    let is_foreign = |fault: &Fault| matches!(fault, Fault::Image(ImageFault::ForeignPlatform(_)));
    let mut remarks = attempt.remarks.clone();
    match refused(&attempt.programs, platform, false) {
        Some(program) if !remarks.iter().any(is_foreign) => {
            remarks.push(StartFault::WillNotRun(program.clone()).into());
        }
        None if attempt.programs.iter().any(|program| program.is_emulated) => {
            remarks.retain(|fault| !is_foreign(fault));
        }
        _ => {}
    }
    remarks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::fixtures::{elf, passed, program, said};

    #[test]
    fn only_a_failure_counts_against_a_program_that_some_nodes_run() {
        let text = || program(Format::Text { has_byte_order_mark: false });
        for (program, node, warns, explains_a_failure) in [
            (elf(62), "linux/amd64", false, false),
            (elf(183), "linux/amd64", true, true),
            (elf(62), "linux/arm64", true, true),
            (elf(43), "linux/arm64", true, true),
            (elf(3), "linux/amd64", false, true),
            (elf(40), "linux/arm64", false, true),
            (elf(183), "linux/arm/v7", false, true),
            (elf(62), "linux/sparc64", false, true),
            (Program { is_emulated: true, ..elf(183) }, "linux/amd64", false, true),
            (program(Format::Script), "linux/amd64", false, false),
            (text(), "linux/amd64", true, true),
            (Program { is_wrapped: true, ..text() }, "linux/amd64", false, false),
            (program(Format::MacOs), "linux/arm64", true, true),
            (program(Format::Windows), "windows/amd64", false, true),
            (program(Format::WebAssembly), "linux/amd64", false, true),
        ] {
            let programs = [program];
            let found = |was_refused| refused(&programs, &node.parse().unwrap(), was_refused);
            let found = (found(false).is_some(), found(true).is_some());
            assert_eq!(found, (warns, explains_a_failure), "{programs:?} on {node}");
        }
    }

    #[test]
    fn an_image_for_another_platform_gets_one_warning_or_none() {
        let foreign = || vec![Fault::Image(ImageFault::ForeignPlatform(said()))];
        for (remarked, program, warnings) in [
            (vec![], elf(183), 1),
            (foreign(), elf(183), 1),
            (foreign(), Program { is_emulated: true, ..elf(183) }, 0),
        ] {
            let attempt = PullAttempt { remarks: remarked, programs: vec![program], ..passed() };
            assert_eq!(remarks(&attempt, &"linux/amd64".parse().unwrap()).len(), warnings);
        }
    }
}
