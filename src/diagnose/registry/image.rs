//! What an image's own manifest and config say against it.

use super::odd_image;
use crate::{
    diagnose::{
        runtime::{disk, terms::terms},
        words::{capitalised, wanted},
    },
    model::{Finding, observation::ImageFault, profile::NodeProfile, text},
};

pub fn fault(fault: &ImageFault, node: &NodeProfile) -> Finding {
    let runtime = terms(node).name;
    let found = |summary: &str, fix: &str| Finding::new(fault.cause(), summary).fix(fix);
    match fault {
        ImageFault::Artifact { config_type } => found(
            "This is an OCI artifact, such as a Helm chart or a signature. It pulls, but no \
             container can be started from it.",
            "Unless it is for an image volume, name the container image. A chart and its image \
             often share a repository.",
        )
        .with("config_type", config_type),
        ImageFault::Attestation => odd_image::attestation(),
        ImageFault::UntypedConfig(media_type) => odd_image::untyped_config(media_type, node),
        ImageFault::NotALayer(media_type) => odd_image::not_a_layer(media_type, node),
        ImageFault::ForeignPlatform(built_for) => {
            let own = &node.platform;
            found(
                &format!(
                    "The image is built for {built_for}, and this node is {own}. It pulls, but \
                     its containers will probably stop with \"exec format error\"."
                ),
                &format!("Build it for {own} too, and push the two as one multi-platform image."),
            )
        }
        ImageFault::Miscounted { layers, diff_ids } => {
            let (layers, ids) = (text::count(*layers, "layer"), text::count(*diff_ids, "diff ID"));
            found(
                &format!("The manifest has {layers}, and the image's config has {ids}."),
                "The image was put together wrongly. Build and push it again.",
            )
        }
        ImageFault::Encrypted => found(
            &format!(
                "The image has an encrypted layer, which the probe cannot unpack with {runtime}'s \
                 image_decryption keys."
            ),
            &format!(
                "To have {runtime} make the real pull, run pullprobe IMAGE --runtime-pull on the \
                 node."
            ),
        ),
        ImageFault::LabelTooLong { layer, key, bytes } => found(
            &format!(
                "{} has an annotation of {bytes} bytes. {capitalised} makes it a label of the \
                 layer's snapshot, and refuses a label of more than 4096.",
                capitalised(&wanted(layer)),
                capitalised = terms(node).capitalised
            ),
            &format!(
                "Build or convert the image again with that annotation shorter, or without it. No \
                 setting of {runtime}'s lifts the limit."
            ),
        )
        .with("annotation", key.cut_at(100))
        .with("digest", layer.blob().map(|blob| &blob.digest)),
        ImageFault::OverBudget { bytes, budget } => {
            let [bytes, budget] = [*bytes, *budget].map(text::bytes);
            found(
                &format!(
                    "The image's layers take at least {bytes}, and this probe may download only \
                     {budget}."
                ),
                "Raise full_depth_budget in the agent's config, or run pullprobe IMAGE on the \
                 node, which has no such limit.",
            )
        }
        ImageFault::LargerThanFreeSpace { bytes, usage } => disk::will_not_fit(*bytes, usage, node),
    }
}
