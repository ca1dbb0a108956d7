//! The Event on a pod whose container does not start.

use crate::{
    diagnose::{
        catalog::{self, Entry},
        start::{EXEC_FORMAT, NOT_CREATED},
    },
    model::{Cause, Finding, ImageResult, PodDiagnosis, StartSymptom, Verdict, text},
};

/// None if the image is not the reason.
pub fn diagnosis(result: &ImageResult, symptom: Option<StartSymptom>) -> Option<PodDiagnosis> {
    let reason = result.reason()?;
    let (outcome, Entry { meaning, fix }) = match (result.verdict, symptom) {
        (Verdict::Fail, _) => (format!("cannot start: {}", reason.cause), confirmed(reason)),
        (_, Some(StartSymptom::ExecFormat)) => (UNCONFIRMED.into(), EXEC_FORMAT),
        (_, Some(StartSymptom::NotCreated(_))) => (UNCONFIRMED.into(), NOT_CREATED),
        _ => return None,
    };
    let image = text::printable(&result.image, 400);
    Some(PodDiagnosis(format!("Image \"{image}\" {outcome}. {meaning} Fix: {fix}")))
}

const UNCONFIRMED: &str = "did not start, and pullprobe could not confirm why";

fn confirmed(reason: &Finding) -> Entry {
    match reason.cause {
        Cause::NoPlatform => Entry {
            meaning: "It pulls, but the program that it starts is built for another processor or \
                      system than the node's. The node's copy is not at fault.",
            fix: "Use or build an image whose program is for the node's platform.",
        },
        // Neither the build nor the node's copy is known to be at fault.
        Cause::NotRunnable if reason.mistake.is_none() => EXEC_FORMAT,
        cause => catalog::entry(cause),
    }
}
