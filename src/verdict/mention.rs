//! What a result proves, for an image that an input names outside a pod spec.

use crate::model::{Cause, Finding, ImageResult, Mention, Stage, Verdict};

/// Gives `result` the verdict that stands. If that is another, takes out the old one's reason.
pub fn apply(result: &mut ImageResult, mention: Mention) -> Option<Finding> {
    result.mention = mention;
    let standing = verdict(mention, result.verdict, result.reason()?.cause);
    if standing == result.verdict {
        return None;
    }
    result.verdict = standing;
    Some(result.failure.take().unwrap_or_else(|| result.warnings.remove(0)))
}

/// The verdict that stands, given the probe's own and the cause behind that.
fn verdict(mention: Mention, probed: Verdict, cause: Cause) -> Verdict {
    let is_refusal = matches!(
        cause,
        Cause::NoCredentials
            | Cause::BadCredentials
            | Cause::InsufficientScope
            | Cause::ManifestForbidden
    );
    // These say nothing of the image, which so was not checked.
    let is_unchecked = probed == Verdict::Incomplete
        && (cause.stage() == Stage::Runtime
            || matches!(cause, Cause::NotSeenFromNode | Cause::QuotaSpared));
    match mention {
        Mention::CustomResource if is_refusal => Verdict::Incomplete,
        Mention::Text if !is_unchecked => Verdict::Pass,
        _ => probed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_less_sure_the_mention_the_less_a_failure_proves() {
        use Verdict::{Fail, Incomplete, Pass};
        for (probed, cause, expected) in [
            (Fail, Cause::ManifestNotFound, [Fail, Fail, Pass]),
            (Fail, Cause::Nxdomain, [Fail, Fail, Pass]),
            (Fail, Cause::NoCredentials, [Fail, Incomplete, Pass]),
            (Fail, Cause::ManifestForbidden, [Fail, Incomplete, Pass]),
            (Incomplete, Cause::NoCredentials, [Incomplete, Incomplete, Pass]),
            (Incomplete, Cause::Interrupted, [Incomplete; 3]),
            (Incomplete, Cause::NotSeenFromNode, [Incomplete; 3]),
        ] {
            let mentions = [Mention::PodSpec, Mention::CustomResource, Mention::Text];
            assert_eq!(
                mentions.map(|mention| verdict(mention, probed, cause)),
                expected,
                "{cause}"
            );
        }
    }
}
