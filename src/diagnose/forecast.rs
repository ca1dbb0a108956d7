//! What an audit warns of.

use super::catalog;
use crate::model::{Cause, Depth, Finding, ImageResult, Verdict, observation::Forecast, text};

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
        Forecast::ExpiresSoon { host, left } => found(format!(
            "The certificate of {host} expires in {}, and then every pull from it fails.",
            text::duration(*left)
        )),
    };
    finding.fix(catalog::entry(forecast.cause()).fix)
}

/// An image that pulls on other nodes only warns of the nodes that it lacks a platform for.
pub fn lacks_platform(mut result: ImageResult) -> ImageResult {
    let sentence = "The workload may be scheduled on such a node, though it pulls on others.";
    result.warnings.splice(..0, result.failure.take().map(|failure| failure.and(sentence)));
    ImageResult { verdict: Verdict::Pass, ..result }
}

/// For an image that no node could be asked about.
pub fn not_probed(image: String, why: &str) -> ImageResult {
    let finding = Finding::new(Cause::NotSeenFromNode, format!("Not seen from a node: {why}."));
    let warnings = vec![finding.about(why).fix("Mend that, or have the agent installed.")];
    ImageResult { warnings, ..ImageResult::empty(image, Depth::Manifest) }
}

/// For the failure of a template's image, where admission may give its pods another name.
pub fn name_in_doubt(failure: Finding) -> Finding {
    failure.and("That is the name in the template. Admission may give its pods another.")
}
