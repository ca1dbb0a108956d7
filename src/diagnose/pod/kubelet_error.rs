//! Kubelet's last error, where the probe did not meet it again.

use crate::{
    diagnose::catalog,
    model::{Cause, Finding, KubeletError, LastEdit, Quoted, observation::Edit},
};

/// Such as `at layers: layers.truncated`.
pub(in crate::diagnose) fn place_and_cause(error: &KubeletError) -> String {
    match (error.stage(), error.cause()) {
        (_, Some(cause)) => format!("at {}: {cause}", cause.stage()),
        (Some(stage), None) => format!("at {stage}"),
        (None, None) => "at a step that its error does not show".into(),
    }
}

pub fn did_not_recur(error: &KubeletError, last_edit: Option<&Edit>) -> Finding {
    let summary = format!(
        "Kubelet's last pull failed {}. That did not recur in this probe, so the fault has been \
         fixed, comes and goes, or lies beyond this depth.",
        place_and_cause(error)
    );
    let finding = Finding::new(error.cause().unwrap_or(Cause::RuntimePullFailed), summary)
        .fix("Kubelet tries again within five minutes, or at once in a new pod.");
    let last_edit = last_edit.map(|Edit { file, time, .. }| {
        Box::new(LastEdit { file: Quoted::of(file.to_string_lossy()).to_string(), time: *time })
    });
    let finding = Finding { did_not_recur: true, last_edit, ..finding };
    match error.cause().map(catalog::entry) {
        Some(entry) => finding.and(entry.meaning).fix(format!("If it fails again: {}", entry.fix)),
        None => finding,
    }
}
