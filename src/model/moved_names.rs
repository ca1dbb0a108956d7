//! Images that their publisher has moved to another name, as known in September 2026.
//!
//! A row needs a source that shows the new name to be the same publisher's. A copy by someone else
//! does not belong here, however popular it is.

use super::Reference;

#[derive(Debug, PartialEq, Eq)]
pub struct Move {
    /// A repository's whole name, or the start of many if it ends with `/`.
    old: &'static str,
    new: &'static str,
    /// When the publisher moved them.
    pub date: &'static str,
    /// The new name holds old releases, and gets no updates. `latest` has stayed where it was.
    pub is_archive: bool,
}

const MOVES: [Move; 6] = [
    // kubernetes-sigs/community-images. The old registry was frozen then.
    Move { old: "k8s.gcr.io/", new: "registry.k8s.io/", date: "April 2023", is_archive: false },
    // kubernetes/k8s.io, which took over all of that project's images. It has two spellings.
    Move {
        old: "gcr.io/google_containers/",
        new: "registry.k8s.io/",
        date: "April 2023",
        is_archive: false,
    },
    Move {
        old: "gcr.io/google-containers/",
        new: "registry.k8s.io/",
        date: "April 2023",
        is_archive: false,
    },
    // kubernetes/k8s.io pull request 6690.
    Move {
        old: "gcr.io/kubebuilder/kube-rbac-proxy",
        new: "registry.k8s.io/kubebuilder/kube-rbac-proxy",
        date: "April 2024",
        is_archive: false,
    },
    // bitnami/containers issue 83267.
    Move {
        old: "docker.io/bitnami/",
        new: "docker.io/bitnamilegacy/",
        date: "August 2025",
        is_archive: true,
    },
    // makeplane/helm-charts pull request 315. MinIO's own chart names quay.io.
    Move {
        old: "docker.io/minio/",
        new: "quay.io/minio/",
        date: "September 2026",
        is_archive: false,
    },
];

impl Move {
    /// The move that took `image` away, and its name since then, with the same tag or digest.
    pub fn of(image: &Reference) -> Option<(&'static Self, Reference)> {
        let name = image.name();
        MOVES.iter().find_map(|moved| {
            let rest = name.strip_prefix(moved.old)?;
            let fits = rest.is_empty() || moved.old.ends_with('/');
            let has_stayed = moved.is_archive && image.tag() == Some("latest");
            let new = format!("{}{rest}{}", moved.new, image.suffix()).parse().ok()?;
            (fits && !has_stayed).then_some((moved, new))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_move_keeps_the_rest_of_the_name() {
        for (old, new) in [
            ("k8s.gcr.io/coredns/coredns:v1.8.6", Some("registry.k8s.io/coredns/coredns:v1.8.6")),
            ("gcr.io/google_containers/pause:3.1", Some("registry.k8s.io/pause:3.1")),
            (
                "gcr.io/kubebuilder/kube-rbac-proxy:v0.8.0",
                Some("registry.k8s.io/kubebuilder/kube-rbac-proxy:v0.8.0"),
            ),
            ("bitnami/redis:7.2.4", Some("docker.io/bitnamilegacy/redis:7.2.4")),
            ("minio/mc", Some("quay.io/minio/mc:latest")),
            ("gcr.io/kubebuilder/kube-rbac-proxy-fork:v0.8.0", None),
            ("bitnami/redis", None),
            ("bitnamicharts/redis:1", None),
            ("mirror.test/bitnami/redis:7.2.4", None),
        ] {
            let found = Move::of(&old.parse().unwrap()).map(|(_, new)| new.to_string());
            assert_eq!(found.as_deref(), new, "{old}");
        }
    }
}
