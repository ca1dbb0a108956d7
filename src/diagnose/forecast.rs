//! What an audit warns of.

use super::{catalog, registry::mistake::with_move, remedy::Command};
use crate::model::{Cause, Finding, Mistake, Move, Reference, observation::Forecast, text};

pub(super) fn forecast(forecast: &Forecast) -> Finding {
    let found = |summary: String| Finding::new(forecast.cause(), summary);
    let finding = match forecast {
        Forecast::TagMoved { running, now, is_sure } => {
            let doubt = if *is_sure { "" } else { ", unless one is the other's index" };
            found(format!("The tag now names another image than the one that runs{doubt}."))
                .and("A fresh node would run the new one.")
                .with("running", running)
                .with("now", now)
        }
        Forecast::OnlyOnMirror { mirror, upstream, cause } => found(format!(
            "The mirror {mirror} serves the image, but {upstream} does not ({cause}). It is lost \
             when the mirror drops its copy."
        )),
        Forecast::NameMoved { old, moved, new } => return old_name(old, moved, new.as_deref()),
        Forecast::ExpiresSoon { host, left } => found(format!(
            "The certificate of {host} expires in {}, and then every pull from it fails.",
            text::duration(*left)
        )),
    };
    finding.fix(catalog::entry(forecast.cause()).fix)
}

fn old_name(old: &Reference, moved: &Move, new: Option<&Reference>) -> Finding {
    let summary =
        format!("{old} still resolves, but its publisher has moved its images elsewhere.");
    let finding = Finding::new(Cause::NameMoved, summary).about(old);
    let Some(new) = new.map(ToString::to_string) else {
        return finding.and(format!("That was in {}.", moved.date)).fix(
            "Its new name did not resolve from here. Copy the image to a registry that you \
             control, while it can still be pulled.",
        );
    };
    let lead = "Use the new name before the old one goes. It was tried, and resolves:";
    with_move(finding.command(lead, Command::UseImageName(&new)), moved)
        .with_mistake(Mistake::NameMoved { image: new })
}

/// The warning that a missing platform becomes, where the image pulls on other nodes.
pub fn lacks_platform(failure: Finding) -> Finding {
    failure.and("The workload may be scheduled on such a node, though it pulls on others.")
}

/// For an image that no node could be asked about.
pub fn not_probed(why: &str) -> Finding {
    let finding = Finding::new(Cause::NotSeenFromNode, format!("Not seen from a node: {why}."));
    finding.about(why).fix(
        "Fix that, or have the agent installed. To go by the registries' answers to this \
         machine alone, run pullprobe audit --view caller.",
    )
}

/// For the failure of a template's image, where admission may give its pods another name.
pub fn name_in_doubt(failure: Finding) -> Finding {
    failure.and("That is the name in the template. Admission may give its pods another.")
}
