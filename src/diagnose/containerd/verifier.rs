//! Image verifiers that refuse a pull, or that the probe cannot run.

use crate::model::{
    Finding,
    observation::{VerifierEnd, VerifierFault, VerifierNotRun},
    text,
};

const NO_VERIFIER: &str = "If it is no verifier, move it out of that directory, or point bin_dir \
                           at one that holds only verifiers: containerd runs every file there.";

pub fn fault(fault: &VerifierFault) -> Finding {
    let program = fault.program.display();
    let found = |summary: String| {
        Finding::new(fault.cause(), summary).about(&program).with("verifier", &fault.program)
    };
    match &fault.end {
        VerifierEnd::Refused { exit_code, said } => {
            let end =
                exit_code.map_or("a signal ended it".into(), |code| format!("exit code {code}"));
            let reason = if said.is_empty() {
                ", and gives no reason".into()
            } else {
                format!(": \"{said}\"")
            };
            found(format!(
                "containerd's image verifier {program} refuses this image ({end}){reason}."
            ))
            .fix(
                "Use an image that this verifier accepts, or have the owner of its policy allow \
                 this one.",
            )
            .fix(NO_VERIFIER)
        }
        VerifierEnd::CannotStart(error) => found(format!(
            "containerd cannot start its image verifier {program}, which fails every pull: \
             {error}."
        ))
        .fix("Make it a program that can be run.")
        .fix(NO_VERIFIER),
        VerifierEnd::TimedOut(limit) => {
            let limit = text::duration(*limit);
            found(format!(
                "containerd's image verifier {program} does not end in {limit}, and the pull then \
                 fails."
            ))
            .fix(
                "Find out what it waits for, often a host that the node cannot reach, or raise \
                 per_verifier_timeout.",
            )
        }
        VerifierEnd::NotRun(why) => {
            let why = match why {
                VerifierNotRun::OtherSurroundings => {
                    "the probe does not have containerd's user, files and environment".into()
                }
                VerifierNotRun::NotRootOwned => {
                    "it is not root-owned, or others can write to it".into()
                }
                VerifierNotRun::Slow(limit) => {
                    format!("it had not ended after {}", text::duration(*limit))
                }
                VerifierNotRun::Failed(error) => error.to_string(),
            };
            found(format!(
                "containerd's image verifier {program} may refuse this image, and the probe has \
                 no answer from it: {why}."
            ))
            .fix(
                "Run pullprobe as root on the node itself, where pullprobe IMAGE --runtime-pull \
                 has containerd make the real pull.",
            )
        }
    }
}
