//! Images and registries where pushing the same thing again would repeat the fault.

use super::{refusal::with_refusal, transfer::with_digest};
use crate::{
    diagnose::{
        context::PullContext,
        runtime::terms::terms,
        words::{self, capitalised},
    },
    model::{
        Cause, Digest, Finding, Quoted,
        observation::{Compression, Refusal, RegistryFault, Role, Want},
        profile::{NodeProfile, Route},
    },
};

const REWRITE: &str = "Copying it as it is keeps the fault. Pull or load it with Docker, which \
                       looks at the bytes, and push it again from there; or build it again with a \
                       current tool.";

pub fn attestation() -> Finding {
    let summary = "This is an attestation (build provenance or an SBOM), and not an image. An \
                   index lists it beside the images, under the platform unknown/unknown. No \
                   container can be started from it.";
    Finding::new(Cause::NotAManifest, summary).fix(
        "Name the tag, or the digest of the index or of this node's platform. docker buildx \
         imagetools inspect IMAGE:TAG lists them. If a tool chose this digest, such as the newest \
         one in the registry, have it follow a tag.",
    )
}

pub fn untyped_config(media_type: &Quoted, node: &NodeProfile) -> Finding {
    let summary = format!(
        "This is a container image whose config has the media type \"{media_type}\", as Docker \
         1.10 and some converters wrote it. {} does not take that for an image's config, so no \
         container can be started from it.",
        terms(node).capitalised
    );
    Finding::new(Cause::NotAManifest, summary).with("config_type", media_type).fix(format!(
        "The config's media type must be application/vnd.docker.container.image.v1+json, or OCI's. \
         {REWRITE}"
    ))
}

pub fn not_a_layer(media_type: &Quoted, node: &NodeProfile) -> Finding {
    let summary = format!(
        "The manifest gives a layer the media type \"{media_type}\", which {} does not take for a \
         layer. It then has fewer layers than the image's config names.",
        terms(node).name
    );
    Finding::new(Cause::DiffIdMismatch, summary).with("media_type", media_type).fix(format!(
        "A layer needs a layer's media type, such as application/vnd.oci.image.layer.v1.tar+gzip. \
         {REWRITE}"
    ))
}

/// `layer` says which one it is. `found` is None if its first bytes say nothing.
pub fn mislabelled_layer(
    layer: &str,
    media_type: &str,
    found: Option<Compression>,
    node: &NodeProfile,
) -> Finding {
    let layer = capitalised(layer);
    let runtime = terms(node).name;
    let summary = match found {
        Some(found) => format!(
            "{layer} is compressed with {found}, but its media type, {media_type}, does not tell \
             {runtime} so. Docker looks at the bytes, and {runtime} at the media type."
        ),
        None => format!("{layer} has the media type {media_type}, which {runtime} cannot unpack."),
    };
    let suffix = found.map(|found| format!("+{found}")).unwrap_or_default();
    Finding::new(Cause::Corrupt, summary).fix(format!(
        "The manifest must give it the media type application/vnd.oci.image.layer.v1.tar{suffix}. \
         {REWRITE}"
    ))
}

/// Some if the host that has just resolved the tag turns down the digest that it gave for it.
pub fn no_manifest_by_digest(
    fault: &RegistryFault,
    refusal: &Refusal,
    pull: &PullContext<'_>,
) -> Option<Finding> {
    let place = &fault.place;
    let is_root = matches!(place.want, Want::Manifest { is_child: false, .. });
    let is_turned_down = match refusal.status.as_u16() {
        404 | 405 => true,
        // Otherwise it may be the range that is refused.
        400 | 501 => !refusal.has_range,
        _ => false,
    };
    // A cache that has only a part of an image is nothing odd.
    let is_registry = !place.endpoint.is_cache && place.role == Role::Endpoint;
    let has_resolved = is_registry && pull.resolved_by == Some(&place.endpoint.address);
    let tag = pull.reference.tag().filter(|_| is_root && is_turned_down && has_resolved)?;
    let summary = format!(
        "{} has the tag {tag}, but answers {} when asked for the same manifest by its digest. {} \
         always fetches by digest; Docker fetches by tag, so its pull may work.",
        place.host,
        words::status(refusal),
        terms(pull.node).capitalised
    );
    let finding = with_digest(fault, summary).fix(
        "If every image there fails like this, pushing again will not help: upgrade the registry, \
         have any proxy or cache before it pass on /manifests/sha256:… unchanged, or use another \
         registry. If only this one does, its manifest was deleted under the tag: push it again.",
    );
    Some(with_refusal(finding, refusal))
}

/// For a route whose fallback is docker.io, the web site.
pub fn hub_never_asked(finding: Finding, route: Option<&Route>, node: &NodeProfile) -> Finding {
    let source = route.and_then(|route| route.source.as_ref());
    let file = source.map_or(terms(node).hosts_file.into(), |path| path.display().to_string());
    finding.fix(format!(
        "Docker Hub itself is never asked: {file} falls back to https://docker.io, which is a web \
         site. If the node can reach Docker Hub, the smaller fix is to write \
         https://registry-1.docker.io there."
    ))
}

/// `what` is the layer.
pub fn wrong_diff_id(what: &str, expected: &Digest, got: &Quoted) -> Finding {
    let summary = format!(
        "{} downloads whole, but unpacks to something else than the image's config says.",
        capitalised(what)
    );
    Finding::new(Cause::DiffIdMismatch, summary)
        .with("diff_id_expected", expected)
        .with("diff_id_got", got)
        .fix(
            "The image was put together wrongly, or its layer's media type names the wrong \
         compression. Build and push it again.",
        )
}
