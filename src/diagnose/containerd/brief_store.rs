//! A few words for a fault in storing or unpacking, as the trail shows it.

use crate::{
    diagnose::words::{self, wanted},
    model::{
        containerd::ContainerdProfile,
        observation::{Event, ImageLayer, StoreFault},
        text,
    },
};

/// `layer 2 of 3`, or the probe's own.
pub fn layer_name(layer: Option<&ImageLayer>) -> String {
    layer.map_or("a synthetic base layer".into(), |layer| wanted(&layer.want))
}

fn store(fault: &StoreFault, layer: Option<&ImageLayer>) -> String {
    let what = layer_name(layer);
    match fault {
        StoreFault::Busy(busy) => match busy.holders.first() {
            Some(holder) => format!("held by {}", words::holder(holder)),
            None => "the mount is busy".into(),
        },
        StoreFault::Held(held) => match held.holders.first() {
            Some(holder) => format!("held by {}", words::holder(holder)),
            None => "its files are held".into(),
        },
        StoreFault::NotMounted(_) => "not tried, because the mount could leak".into(),
        StoreFault::Pressure(_, shortage) if shortage.threshold.is_reserve() => {
            "stopped short of a full disk".into()
        }
        StoreFault::Pressure(..) => "stopped short of kubelet's disk threshold".into(),
        StoreFault::NoSpace { .. } => format!("no space left for {what}"),
        StoreFault::WrongMediaType { .. } => format!("{what} has the wrong media type"),
        StoreFault::WrongDiffId { .. } => format!("{what} has the wrong diff ID"),
        StoreFault::Damaged { .. } => "the node's own copy is damaged".into(),
        StoreFault::WriteRefused(_)
        | StoreFault::UnpackRefused(_)
        | StoreFault::Corrupt(_)
        | StoreFault::BadEntry(_)
        | StoreFault::PlainLayersOnly(_)
        | StoreFault::UnpacksNothing(_)
        | StoreFault::WrongDigest(_) => format!("containerd refuses {what}"),
    }
}

/// A hop of the trail in the store. Empty for any other.
pub fn step(event: &Event, containerd: &ContainerdProfile) -> String {
    match event {
        Event::Unpacked(layers) => {
            let what = layers.map_or(layer_name(None), |count| text::count(count, "layer"));
            format!("{what} on {}", containerd.snapshotter)
        }
        Event::Unmounted => format!("released in {}", containerd.tmpmounts().display()),
        Event::NothingMounted => "nothing to release: only a base layer is mounted".into(),
        Event::DamageFound => "the node's own copy is damaged".into(),
        Event::StoreFailed(fault, layer) => store(fault, layer.as_ref()),
        _ => String::new(),
    }
}
