//! Resolving the name, reading the manifest, and what an audit foresees.

use super::*;

const OLD_NAME: &str = "k8s.gcr.io/pause:3.6";

fn manifest() -> Want {
    let blob = Blob { digest: digest("index"), size: Some(1024), platform: None };
    Want::Manifest { blob, is_child: false }
}

fn answers(title: &'static str, cause: Cause, status: u16, body: &str) -> Scene {
    scene(title).meets(http_error(Want::Resolve, cause, status, body))
}

pub fn scenes() -> Vec<Scene> {
    let reads = |title, cause, detail| scene(title).meets(fault(manifest(), cause, detail));
    let mut missing = http_error(Want::Resolve, Cause::ManifestNotFound, 404, "MANIFEST_UNKNOWN");
    missing.refusal_mut().unwrap().nearest_tags = ["1.0", "2"].map(Quoted::of).into();
    let mut limited = http_error(Want::Resolve, Cause::ManifestRateLimited, 429, "TOOMANYREQUESTS");
    limited.refusal_mut().unwrap().headers = vec![(http::header::RETRY_AFTER, Quoted::of("3600"))];
    let arm_only = Detail::NoPlatform {
        wanted: fixtures::stock_node().platform,
        offered: vec![Quoted::of("linux/arm64")],
    };
    let page = Detail::NotAManifest {
        why: NotAManifest::MediaType,
        media_type: Quoted::of("text/html"),
        starts: Quoted::of("Please sign in"),
    };
    let altered = Detail::Altered {
        digest: Some(digest("other")),
        size: None,
        content_type: Quoted::of("application/vnd.oci.image.index.v1+json"),
        encoding: Quoted::default(),
    };
    let verifier = VerifierFault {
        program: "/opt/containerd/image-verifier/bin/signed".into(),
        end: VerifierEnd::Refused { exit_code: Some(1), said: Quoted::of("no signature") },
    };
    let circle = Detail::Redirects(vec![host(UPSTREAM), host("sso.example.test")]);
    let chart = Quoted::of("application/vnd.cncf.helm.config.v1+json");
    vec![
        scene("the tag does not exist").meets(missing),
        scene("the mirror lacks the image, and upstream is out of reach")
            .mirrored()
            .meets_each([fixtures::not_found(MIRROR), fixtures::down(UPSTREAM)]),
        scene("the rate limit is used up").meets(limited),
        answers("the repository is forbidden", Cause::ManifestForbidden, 403, "DENIED"),
        answers(
            "a policy refuses the image",
            Cause::RefusedByPolicy,
            412,
            "the image is not signed",
        ),
        answers("the registry is down", Cause::ManifestServerError, 503, "Service Unavailable"),
        scene("an image verifier refuses the image").stops(Fault::Verifier(verifier)),
        scene("the redirects never end").meets(fault(Want::Resolve, Cause::RedirectLoop, circle)),
        scene("the registry is silent").meets(fixtures::silent(UPSTREAM, true)),
        scene("the probe gives up on a silent registry").meets(fixtures::silent(UPSTREAM, false)),
        reads("the index lacks the node's platform", Cause::NoPlatform, arm_only),
        reads("a web page comes in the manifest's place", Cause::NotAManifest, page),
        reads("the manifest is altered", Cause::ManifestDigestMismatch, altered),
        scene("the one manifest is for another platform")
            .remark(Fault::Image(ImageFault::ForeignPlatform(Quoted::of("linux/arm64")))),
        scene("the name is a Helm chart's")
            .remark(Fault::Image(ImageFault::Artifact { config_type: chart })),
    ]
}

pub fn audit() -> Vec<Scene> {
    let foresees = |title, forecast| scene(title).remark(Fault::Forecast(forecast));
    let old: Reference = OLD_NAME.parse().unwrap();
    let (moved, new) = Move::of(&old).unwrap();
    let old_name = Forecast::NameMoved { old: Box::new(old), moved, new: Some(Box::new(new)) };
    let quota = Detail::Limit(ProbeLimit::Quota { left: 4 });
    vec![
        foresees(
            "the tag has moved",
            Forecast::TagMoved {
                running: vec![digest("old")],
                now: digest("index"),
                is_sure: true,
            },
        ),
        foresees(
            "only the mirror has the image",
            Forecast::OnlyOnMirror {
                mirror: host(MIRROR),
                upstream: host(UPSTREAM),
                cause: Cause::ManifestNotFound,
            },
        )
        .mirrored(),
        foresees(
            "the certificate expires soon",
            Forecast::ExpiresSoon { host: host(UPSTREAM), left: Duration::from_hours(5 * 24) },
        ),
        foresees("an old name still resolves", old_name).named(OLD_NAME),
        scene("the pull quota is low").meets(fault(manifest(), Cause::QuotaSpared, quota)),
    ]
}
