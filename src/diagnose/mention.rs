//! The result for an image that an input names outside a pod spec.

use crate::{
    model::{Finding, ImageResult, Mention, Verdict},
    verdict,
};

/// Makes a warning of a failure that such a mention does not prove, and says why.
pub fn soften(result: &mut ImageResult, mention: Mention) {
    result.mention = mention;
    let Some(cause) = result.reason().map(|reason| reason.cause) else { return };
    let softened = verdict::mention::verdict(mention, result.verdict, cause);
    if softened == result.verdict {
        return;
    }
    let reason = result.failure.take().unwrap_or_else(|| result.warnings.remove(0));
    let doubt = if softened == Verdict::Pass {
        "The image is named in an argument, a variable or a setting, so perhaps nothing pulls it."
    } else {
        "A custom resource names the image, and its operator may add a pull secret."
    };
    result.warnings.insert(0, Finding { script: None, ..reason }.and(doubt));
    result.verdict = softened;
}
