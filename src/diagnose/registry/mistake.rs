//! The mistake behind a host's refusal, worded with what the walk knows of the node.

use crate::{
    diagnose::{context::PullContext, mistake::word, runtime::terms::route_file},
    model::{Finding, Host, LoginSource, Mistake, Move, SecretFlaw},
};

/// `symptom` is the refusal's own finding.
pub fn lead(symptom: Finding, mistake: Mistake, pull: &PullContext<'_>) -> Finding {
    let worded = match &mistake {
        // The symptom says this too, and names the user.
        Mistake::PullSecret { flaw: SecretFlaw::Refused, .. } => None,
        Mistake::ProviderFails { provider } => provider_fails(&symptom, provider, pull),
        Mistake::MirrorPassword { mirror } => Some(mirror_password(&symptom, mirror, pull)),
        Mistake::NameMoved { .. } => word(&symptom, &mistake)
            .zip(Move::of(pull.reference))
            .map(|(worded, (moved, _))| with_move(worded, moved)),
        _ => word(&symptom, &mistake),
    };
    worded.into_iter().fold(symptom, Finding::reworded).with_mistake(mistake)
}

/// Adds when the publisher moved its images, and what to know of the new place.
pub fn with_move(finding: Finding, moved: &Move) -> Finding {
    let finding = finding.and(format!("That was in {}.", moved.date));
    if !moved.is_archive {
        return finding;
    }
    finding.fix(
        "That is an archive, which gets no security updates, so plan a move to an image that is \
         maintained.",
    )
}

fn provider_fails(symptom: &Finding, name: &str, pull: &PullContext<'_>) -> Option<Finding> {
    let problem = pull.logins.unusable.iter().find(
        |problem| matches!(&problem.source, LoginSource::Provider(its) if its.as_str() == name),
    )?;
    let program = pull.logins.provider_dir.clone().unwrap_or_default().join(name);
    let summary = format!(
        "Kubelet's credential provider {name} fails, so the pull gets no login for {}: {}.",
        pull.reference.registry, problem.why
    );
    let fix = format!(
        "Repair {} on the node, or what it needs, such as the node's cloud identity. Kubelet's log \
         there has the program's own error.",
        program.display()
    );
    Some(Finding::new(symptom.cause, summary).about(&problem.source).fix(fix))
}

fn mirror_password(symptom: &Finding, mirror: &Host, pull: &PullContext<'_>) -> Finding {
    let summary =
        format!("{mirror} rejects the login in the Authorization header that the node sends it.");
    Finding::new(symptom.cause, summary)
        .fix(format!(
            "Correct that header in {}. Its value is Basic, a space, and USER:PASSWORD in base64 \
             with no line break.",
            route_file(pull.route, pull.node)
        ))
        .fix(
            "If it is right, check that its account may read the repository, and that the host \
             takes a password in place of a token.",
        )
}
