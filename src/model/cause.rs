//! Why a stage fails or warns. The names are released: add to them, never rename.

use std::{convert::Infallible, fmt, str::FromStr};

use super::{Stage, unknown::UnknownName};

macro_rules! causes {
    ($($stage:ident { $($variant:ident = $name:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Cause {
            $($($variant,)*)*
            /// Read from a newer release's report. A probe never produces it.
            Unknown(UnknownName<56>),
        }

        impl Cause {
            /// The causes that this release knows.
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            pub fn stage(self) -> Stage {
                match self {
                    $($(Self::$variant => Stage::$stage,)*)*
                    Self::Unknown(name) => {
                        Stage::from_name(name.as_str().split('.').next().unwrap_or_default())
                    }
                }
            }
        }

        impl fmt::Display for Cause {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $($(Self::$variant => f.pad(&format!("{}.{}", Stage::$stage, $name)),)*)*
                    Self::Unknown(name) => name.fmt(f),
                }
            }
        }
    };
}

causes! {
    Reference {
        ReferenceInvalid = "invalid",
        // The name has no registry, and CRI-O or podman will not choose one.
        ShortName = "short_name",
    }
    Runtime {
        RuntimeUnreachable = "unreachable",
        CriDisabled = "cri_disabled",
        CriFailed = "cri_failed",
        // No socket, or one that is not containerd's.
        RuntimeAbsent = "absent",
        // The socket is there, but this user may not open it.
        RuntimeDenied = "denied",
        // containerd's own answer differs from what its files predict.
        RuntimeDisagrees = "disagrees",
        // containerd's own pull failed in a way that has no other name.
        RuntimePullFailed = "pull_failed",
        // The probe could not remove something that it made.
        RuntimeLeftover = "leftover",
        // The probe was stopped before it had an answer.
        Interrupted = "interrupted",
        // The probe ran out of something of its own, such as file descriptors.
        ProbeLimit = "probe_limit",
    }
    Config {
        CaUnreadable = "ca_unreadable",
        // A CA that would verify the host lies where containerd does not look.
        CaIgnored = "ca_ignored",
        HostsInvalid = "hosts_invalid",
        HostsIgnored = "hosts_ignored",
        // The signature policy is missing or does not parse, which fails every pull.
        PolicyInvalid = "policy_invalid",
        // The settings leave no host that may serve this pull.
        NoHosts = "no_hosts",
        ProxyMissing = "proxy_missing",
        // A `NO_PROXY` range covers the host's address, but ranges never match names.
        NoProxyRange = "no_proxy_range",
        // A file is newer than the daemon, which reads it once.
        ConfigStale = "stale",
        // A setting that containerd ignores, or that the probe cannot follow.
        UnknownSetting = "unknown_setting",
        // The probe could not read a setting that the daemon can.
        ConfigUnreadable = "unreadable",
        // The probe is not in containerd's network namespace.
        OtherNetwork = "other_network",
        // A Docker config or a credential provider gave no usable login.
        CredentialsUnusable = "credentials_unusable",
        // The pod forbids pulling an image that the node lacks.
        NeverPull = "never_pull",
        // Kubelet's own limit on the rate of pulls.
        PullThrottled = "pull_throttled",
        // The probe ran on another machine than the pod's node.
        OtherNode = "other_node",
        // No probe could be run on the pod's node.
        NotSeenFromNode = "not_seen_from_node",
    }
    Dns {
        Nxdomain = "nxdomain",
        Servfail = "servfail",
        DnsTimeout = "timeout",
    }
    Connect {
        Refused = "refused",
        ConnectTimeout = "timeout",
        Reset = "reset",
        Unreachable = "unreachable",
        Mtu = "mtu",
        ProxyDenied = "proxy_denied",
        ProxyAuth = "proxy_auth",
    }
    Tls {
        UnknownAuthority = "unknown_authority",
        Expired = "expired",
        ExpiresSoon = "expires_soon",
        NotYetValid = "not_yet_valid",
        NameMismatch = "name_mismatch",
        PlainHttp = "plain_http",
        ClientCertRequired = "client_cert_required",
        TrustStale = "trust_stale",
        Handshake = "handshake",
        // A small ClientHello gets an answer, and the daemon's large one does not.
        LargeClientHello = "large_client_hello",
    }
    Auth {
        NoCredentials = "no_credentials",
        BadCredentials = "bad_credentials",
        InsufficientScope = "insufficient_scope",
        TokenService = "token_service",
    }
    Manifest {
        ManifestNotFound = "not_found",
        // The tag no longer gives the digest that runs.
        TagMoved = "tag_moved",
        OnlyOnMirror = "only_on_mirror",
        // The name still resolves, and its publisher has moved on to another.
        NameMoved = "name_moved",
        // An audit went no further, so as not to use up a registry's pull quota.
        QuotaSpared = "quota_spared",
        NoPlatform = "no_platform",
        NotAManifest = "not_a_manifest",
        ManifestRateLimited = "rate_limited",
        ManifestForbidden = "forbidden",
        // A registry's policy or an image verifier refuses this image.
        RefusedByPolicy = "refused_by_policy",
        ManifestServerError = "server_error",
        RedirectLoop = "redirect_loop",
        ManifestStalled = "stalled",
        ManifestDigestMismatch = "digest_mismatch",
    }
    Layers {
        LayerNotFound = "not_found",
        LayerForbidden = "forbidden",
        Truncated = "truncated",
        LayerStalled = "stalled",
        // Kubelet's pull waits its turn behind another that has stalled.
        Queued = "queued",
        LayerDigestMismatch = "digest_mismatch",
        LayerNoSpace = "no_space",
        LayerRateLimited = "rate_limited",
        LayerServerError = "server_error",
        // containerd's content store refused the bytes, with space to spare.
        StoreFailed = "store_failed",
        // Going on would bring the disk to kubelet's eviction threshold.
        LayerDiskPressure = "disk_pressure",
        // The image is larger than the bytes that this probe may download.
        OverBudget = "over_budget",
    }
    Unpack {
        UnpackNoSpace = "no_space",
        Corrupt = "corrupt",
        DiffIdMismatch = "diff_id_mismatch",
        // The snapshotter or its file system refused a sound layer.
        SnapshotterFailed = "snapshotter",
        // A layer that the node has on record as unpacked, and would reuse, is gone or damaged.
        LayerDamaged = "damaged",
        UnpackStalled = "stalled",
        // A layer's annotation is too long to become a label of its snapshot.
        LabelTooLong = "label_too_long",
        UnpackDiskPressure = "disk_pressure",
        // The image unpacks, and holds nothing that a container can start.
        NotRunnable = "not_runnable",
    }
    Unmount {
        Busy = "busy",
        // Earlier pulls left mounts under `tmpmounts`.
        Leaked = "leaked",
        // An on-access scanner watches containerd's root.
        Scanner = "scanner",
    }
    File {
        FileNotFound = "not_found",
        FileForbidden = "forbidden",
        FileRateLimited = "rate_limited",
        FileServerError = "server_error",
        FileRedirectLoop = "redirect_loop",
        FileStalled = "stalled",
        FileWebPage = "web_page",
        // `get_url` would go on in a way that the probe cannot follow.
        FileUnchecked = "unchecked",
    }
}

/// Any name is accepted, because later releases add causes.
impl FromStr for Cause {
    type Err = Infallible;

    fn from_str(name: &str) -> Result<Self, Infallible> {
        let known = Self::ALL.iter().find(|cause| cause.to_string() == name);
        Ok(known.copied().unwrap_or_else(|| Self::Unknown(UnknownName::new(name))))
    }
}

super::serde_as_text!(Cause);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_distinct_and_reads_back() {
        for cause in Cause::ALL {
            assert_eq!(cause.to_string().parse::<Cause>().unwrap(), *cause);
        }
        assert_eq!(Cause::DnsTimeout.to_string(), "dns.timeout");
    }

    #[test]
    fn a_cause_from_a_newer_release_keeps_its_name_and_stage() {
        for (name, stage) in
            [("manifest.from_the_future", "manifest"), ("verify.unsigned", "verify")]
        {
            let cause: Cause = serde_json::from_value(name.into()).unwrap();
            assert_eq!(serde_json::to_value(cause).unwrap(), name);
            assert_eq!(serde_json::to_value(cause.stage()).unwrap(), stage);
        }
    }
}
