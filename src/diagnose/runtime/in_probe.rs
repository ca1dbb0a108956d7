//! Layers that the probe has read itself, on a runtime that cannot be given one to try.

use super::{disk, terms::terms};
use crate::{
    diagnose::{
        registry::odd_image,
        words::{capitalised, wanted},
    },
    model::{
        Finding,
        observation::{Event, ImageLayer, StoreFault},
        profile::NodeProfile,
        text,
    },
};

/// None for a fault that such a reading cannot find.
pub fn fault(fault: &StoreFault, layer: &ImageLayer, node: &NodeProfile) -> Option<Finding> {
    let (cause, what) = (fault.cause(), wanted(&layer.want));
    let finding = match fault {
        StoreFault::NoSpace { proof, usage, .. } => {
            disk::no_space(cause, &what, proof, usage.as_ref(), node)
        }
        StoreFault::WrongDiffId { expected, got } => odd_image::wrong_diff_id(&what, expected, got),
        StoreFault::Corrupt(flaw) => {
            let (what, runtime) = (capitalised(&what), terms(node).name);
            let summary =
                format!("{what} matches its digest, but {runtime} cannot unpack it: {flaw}.");
            Finding::new(cause, summary)
                .with("error", flaw)
                .with("media_type", &layer.media_type)
                .fix(
                    "The archive itself is at fault. Build that layer anew, and push the image \
                    again.",
                )
        }
        _ => return None,
    };
    Some(finding.with("digest", layer.want.blob().map(|blob| &blob.digest)))
}

/// A hop of the trail. Empty for one that such a reading does not make.
pub fn step(event: &Event) -> String {
    match event {
        Event::Unpacked(Some(layers)) => {
            format!(
                "{} checked in the probe, with nothing written",
                text::count(*layers, "archive")
            )
        }
        Event::StoreFailed(fault, Some(layer)) => {
            let what = wanted(&layer.want);
            match **fault {
                StoreFault::NoSpace { .. } => format!("no space left for {what}"),
                StoreFault::WrongDiffId { .. } => format!("{what} has the wrong diff ID"),
                _ => format!("{what} is no whole archive"),
            }
        }
        _ => String::new(),
    }
}
