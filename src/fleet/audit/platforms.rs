//! The verdict on an image that is built for only some of a cluster's platforms.

use crate::{
    diagnose::forecast,
    model::{Cause, ImageResult, Verdict},
};

/// An image that pulls on other nodes only warns of the nodes that it lacks a platform for.
pub fn excuse(mut result: ImageResult, pulls_elsewhere: bool) -> ImageResult {
    let excused =
        result.failure.take_if(|failure| pulls_elsewhere && failure.cause == Cause::NoPlatform);
    if let Some(failure) = excused {
        result.warnings.insert(0, forecast::lacks_platform(failure));
        result.verdict = Verdict::Pass;
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::samples;

    #[test]
    fn only_a_missing_platform_is_excused_and_only_by_a_pull_elsewhere() {
        for (cause, pulls_elsewhere, expected) in [
            (Cause::NoPlatform, true, Verdict::Pass),
            (Cause::NoPlatform, false, Verdict::Fail),
            (Cause::ManifestNotFound, true, Verdict::Fail),
        ] {
            let result = excuse(samples::failure(cause), pulls_elsewhere);
            assert_eq!(result.verdict, expected, "{cause}");
            assert_eq!(result.failure.is_none(), expected == Verdict::Pass);
            let first = result.failure.iter().chain(&result.warnings).next();
            assert_eq!(first.map(|finding| finding.cause), Some(cause));
        }
    }
}
