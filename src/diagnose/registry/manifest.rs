//! Answers that came with a 2xx status, and are no manifest for this node.

use super::{
    odd_image,
    transfer::{subject, with_digest},
};
use crate::{
    diagnose::{
        context::PullContext,
        remedy::{Command, Remedy},
        runtime::terms::{release, terms},
        words::wanted,
    },
    model::{
        Cause, Finding, Platform, Quoted,
        observation::{NotAManifest, RegistryFault, Role, Want},
        text,
    },
};

pub fn no_platform(wanted: &Platform, offered: &[Quoted], pull: &PullContext<'_>) -> Finding {
    let fix = format!(
        "Use a tag that is built for {wanted}, build one, or keep the pod off this node with a \
         nodeSelector on kubernetes.io/arch."
    );
    Finding::new(Cause::NoPlatform, format!("{} has no image for {wanted}.", pull.reference))
        .with("offered", if offered.is_empty() { "nothing".into() } else { text::list(offered) })
        .fix(fix)
}

pub fn not_a_manifest(
    fault: &RegistryFault,
    why: &NotAManifest,
    media_type: &Quoted,
    pull: &PullContext<'_>,
) -> Finding {
    let (host, want) = (&fault.place.host, &fault.place.want);
    let (summary, fix) = match why {
        NotAManifest::MediaType => return wrong_media_type(fault, media_type, pull),
        NotAManifest::UntypedConfig => return odd_image::untyped_config(media_type, pull.node),
        NotAManifest::Schema1 => (
            format!(
                "{host} serves a Docker schema 1 manifest, which {} no longer pulls.",
                release(pull.node)
            ),
            "Use a newer tag, or push the image again in today's format (skopeo copy --format \
             v2s2).",
        ),
        NotAManifest::TooLarge => (
            format!(
                "The manifest from {host} is larger than {runtime}'s limit of 4393216 bytes.",
                runtime = terms(pull.node).name
            ),
            "Check that this is really a registry, and what was pushed under this name.",
        ),
        NotAManifest::NoSize if matches!(want, Want::Manifest { is_child: false, .. }) => (
            format!(
                "{host} answers HEAD for the manifest with Content-Length: 0, and content of size \
                 zero is refused."
            ),
            "Have the registry, or the proxy in front of it, give HEAD the length that GET would \
             have.",
        ),
        NotAManifest::NoSize => (
            format!(
                "The image gives no size for {}, and content of size zero is refused.",
                wanted(want)
            ),
            "Build or push the image again, with a tool that writes every descriptor's size.",
        ),
        NotAManifest::WrongSize(size) => {
            let lister = match want {
                Want::Manifest { is_child: true, .. } => "The image's index",
                Want::Resolve | Want::Manifest { .. } => "The answer to HEAD",
                Want::Config(_) | Want::Layer { .. } => "The image's manifest",
            };
            let stated = want.blob().and_then(|blob| blob.size).unwrap_or_default();
            (
                format!(
                    "{lister} gives {} a size of {stated} bytes. {host} sends {size}, and those \
                     match the digest, so the size is what is wrong.",
                    wanted(want)
                ),
                "Build and push the image again. If a mirror or a proxy writes that size, fix it \
                 there.",
            )
        }
        NotAManifest::BadDigestHeader => (
            format!("{host} sends a Docker-Content-Digest header that is no digest."),
            "Fix the registry, or the proxy that rewrites that header.",
        ),
        NotAManifest::Malformed(problem) => (
            format!("{} cannot be read: {problem}.", subject(fault)),
            "Push the image again, and check that no proxy rewrites manifests or their \
             Content-Type.",
        ),
        NotAManifest::Artifact => (
            format!(
                "{} is an OCI artifact, such as a Helm chart or a signature, and not a container \
                 image.",
                pull.reference
            ),
            "Name the container image. A chart and its image often share a repository and differ \
             by tag.",
        ),
    };
    with_digest(fault, summary).fix(fix)
}

fn wrong_media_type(fault: &RegistryFault, media_type: &Quoted, pull: &PullContext<'_>) -> Finding {
    let (host, endpoint) = (&fault.place.host, &fault.place.endpoint);
    let kind = if media_type.as_str().contains("html") { "a web page" } else { "something" };
    let summary = format!(
        "{host} answers 200 with {kind} that is not a manifest, and no other host is tried after \
         that."
    );
    let url = endpoint.url_of(pull.reference, &format!("manifests/{}", pull.reference.object()));
    let request = (fault.place.role == Role::Endpoint).then(|| url.path());
    let finding = Finding::new(fault.cause, summary).with("request", request);
    if endpoint.is_web_site() {
        finding
            .fix(format!(
                "docker.io is a web site. In {hosts}, Docker Hub's registry is \
                 https://registry-1.docker.io.",
                hosts = terms(pull.node).hosts_file
            ))
            .hosts_come_from(pull.node)
    } else if endpoint.address.path == "/v2" || !terms(pull.node).has_host_options {
        finding.fix(
            "A login page, captive portal or web UI probably answers in the registry's place. \
             Check the host and port, and that /v2/ reaches the registry.",
        )
    } else {
        let lead = "Check the mirror's path. /v2 is added after it unless override_path = true, \
                    so a project is written as:";
        finding.remedy(lead, Remedy::Run(Command::OverridePath(endpoint)), pull.node)
    }
}

pub fn ping_not_found(fault: &RegistryFault) -> Finding {
    let host = &fault.place.host;
    let summary = format!(
        "{host} answers GET /v2/ with 404. This runtime asks for that first, and goes no further."
    );
    Finding::new(fault.cause, summary)
        .fix("Have the gateway or ingress in front of the registry pass /v2/ itself on to it.")
}
