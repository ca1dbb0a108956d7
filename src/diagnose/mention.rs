//! The warning for an image that an input names outside a pod spec.

use crate::{
    model::{Finding, ImageResult, Mention, Verdict},
    verdict,
};

/// Makes a warning of a failure that such a mention does not prove, and says why.
pub fn soften(result: &mut ImageResult, mention: Mention) {
    let Some(reason) = verdict::mention::apply(result, mention) else { return };
    let doubt = if result.verdict == Verdict::Pass {
        "The image is named in an argument, a variable or a setting, so perhaps nothing pulls it."
    } else {
        "A custom resource names the image, and its operator may add a pull secret."
    };
    result.warnings.insert(0, Finding { script: None, ..reason }.and(doubt));
}
