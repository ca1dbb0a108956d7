//! Faults of Docker Engine's own parts, and settings of its that do not do what people expect.

use crate::{
    diagnose::{remedy::Remedy, runtime::notice::about_file},
    model::{
        Cause, Finding, Host, Reference, Stage,
        docker::{DockerFault, DockerNotice, DockerProfile, TOKENS_TAKE_OWN_TLS},
        profile::NodeProfile,
    },
};

const REAL_PULL: &str =
    "To have Docker Engine make the real pull, run pullprobe IMAGE --runtime-pull on the node.";

pub fn fault(fault: &DockerFault, docker: &DockerProfile) -> Finding {
    let found = |summary: &str| Finding::new(fault.cause(), summary);
    match fault {
        DockerFault::AdapterDown(socket) => {
            let unit = if docker.daemon.has_kubespray { "cri-dockerd" } else { "cri-docker" };
            found("dockerd runs, but cri-dockerd does not answer, so kubelet can pull nothing.")
                .with("socket", socket)
                .fix("Start it, and see in its log why it stopped:")
                .line(format!("systemctl restart {unit}"))
        }
        DockerFault::StoreOutOfReach(socket) => found(
            "The daemon behind Docker Engine's image store does not answer the probe, so \
                nothing could be unpacked.",
        )
        .with("socket", socket)
        .fix(
            "Run pullprobe as root on the node. If docker pull fails too, read dockerd's \
                    log.",
        ),
        DockerFault::Zstd => found(&format!(
            "The image has zstd layers, which Docker Engine {} may not unpack (\"invalid tar \
             header\").",
            docker.version
        ))
        .fix("Push the image with gzip layers, or upgrade Docker Engine to 23 or later.")
        .fix(REAL_PULL),
    }
}

pub fn notice(notice: &DockerNotice, docker: &DockerProfile, node: &NodeProfile) -> Finding {
    let (cause, file) = (notice.cause(), &docker.config_file);
    match notice {
        DockerNotice::ConfigInvalid(problem) => {
            let summary = format!(
                "{} is not valid: {problem}. A running dockerd keeps its old settings, and it will \
                 not start again.",
                file.display()
            );
            about_file(cause, summary, file).fix(
                "Correct it, check it with dockerd --validate, and run systemctl reload docker.",
            )
        }
        DockerNotice::ProxyNotLoaded => {
            let summary = format!(
                "The proxies in {} are not those that the running dockerd uses. A reload does not \
                 apply them.",
                file.display()
            );
            about_file(cause, summary, file).remedy(
                "If that edit is meant, restart it:",
                Remedy::Reload,
                node,
            )
        }
        DockerNotice::OlderRelease(point) => {
            let summary = format!(
                "The probe follows Docker Engine 28. With this image store, {} differs from that \
                 in {point}.",
                docker.version
            );
            Finding::new(cause, summary).fix(REAL_PULL)
        }
        DockerNotice::ProxyLoginHidden => {
            let summary = "dockerd's proxy has a login, which is no longer in its settings, \
                so the probe went without it.";
            Finding::new(cause, summary).fix(REAL_PULL)
        }
    }
}

/// The registry's own certificates pass the registry, and then count for nothing at its token
/// service.
fn about_tokens(finding: Finding, docker: &DockerProfile) -> Finding {
    let is_affected = docker.store.is_some() && docker.version < TOKENS_TAKE_OWN_TLS;
    if !is_affected || !matches!(finding.cause, Cause::UnknownAuthority | Cause::ClientCertRequired)
    {
        return finding;
    }
    finding.and(
        "With this image store, Docker Engine before 29.5 asks for a token with the node's \
        roots alone: certs.d and insecure-registries do not count for that request.",
    )
}

pub fn about_route(finding: Finding, image: &Reference, docker: &DockerProfile) -> Finding {
    let finding = about_tokens(finding, docker);
    let (registry, settings) = (&image.registry, &docker.registries);
    let is_near = |entry: &&String| {
        entry.parse::<Host>().is_ok_and(|it| it.name() == registry.name() && it != *registry)
    };
    let is_about_tls = matches!(finding.cause, Cause::PlainHttp | Cause::UnknownAuthority);
    match settings.insecure.iter().find(is_near).filter(|_| is_about_tls) {
        Some(entry) => finding.and(format!(
            "insecure-registries has {entry}, which does not count for {registry}: the port must \
             be the same."
        )),
        None if matches!(finding.stage, Stage::Dns | Stage::Connect)
            && !settings.mirrors.is_empty()
            && !image.is_docker_hub() =>
        {
            finding
                .and(format!(
                    "registry-mirrors serves Docker Hub only, so no mirror is asked for {registry}."
                ))
                .fix("If the mirror has this image, write the mirror's host in the image's name.")
        }
        None => finding,
    }
}
