//! Every difference between containerd's versions that bears on a pull, in one table.
//!
//! Each rule cites the first release of each series that has it, and the commit in that release's
//! history. On a release branch that is the backport's hash.

use std::time::Duration;

use crate::model::profile::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Imports merge key by key, config version 3 exists, and `configs.*.tls` does not.
    /// containerd 2.0.0, commits a21e379b6, f58158e2d and d2b7a1e29.
    Version2,
    /// Each config file is migrated by its own version, and version 3 is an old one too.
    /// containerd 2.3.0, commits 0d7fee062 and 06c23567c.
    MigratesEachFile,
    /// `config_path` has a default.
    /// containerd 2.2.0, commit 5386802f8.
    DefaultPaths,
    /// The default `config_path` gives way to legacy `mirrors`.
    /// containerd 2.2.2, commit a20dead7c.
    DefaultYieldsToMirrors,
    /// CRI pulls through the transfer service unless a setting forbids it.
    /// containerd 2.1.0, commit b694be29a.
    Transfer,
    /// A download starts with `Range` only where layers are fetched in parts, whereas every one
    /// does in 2.1.0 to 2.1.2.
    /// containerd 2.1.3, commit babacebad.
    RangeOnlyForParts,
    /// A 206 in answer to a resume is taken as the rest of the blob. Before, only `Content-Range`
    /// counted.
    /// containerd 2.1.0, commit f9af08820.
    TrustsPartialStatus,
    /// `_default` stands in for a registry without a directory.
    /// containerd 1.6.17, commit 1436641b8.
    DefaultDirectory,
    /// A `hosts.toml` without a `[host]` table parses.
    /// containerd 1.7.32, commit 24007441d.
    HostTableOptional,
    /// A loopback registry with no port, or on 443, is reached over unverified TLS and not HTTP.
    /// containerd 1.6.25, commit 51df21d09; 1.7.8, commit 35c7634e3.
    LoopbackTriesTls,
    /// An `http://` host with TLS settings is tried over TLS first.
    /// containerd 1.6.25, commit 6b5912220; 1.7.7, commit 7779ce64e.
    TlsSettingsTryTls,
    /// An `http://` host with TLS settings and no port is tried over TLS on 443, and then over HTTP
    /// on 80 if that connection is refused or times out.
    /// containerd 1.7.24, commit 49c9f303b.
    ClosedPortFallsBack,
    /// A host's `dial_timeout` in `hosts.toml` limits the time to connect to it.
    /// containerd 2.0.7, commit b50cbbc98.
    DialTimeout,
    /// `Authorization` follows a redirect to another port of the same domain, as it does in
    /// releases built with Go 1.21 or later.
    /// containerd 1.6.30, commit 614ca2e12; 1.7.14, commit 753422ac1.
    LoginFollowsToOtherPorts,
    /// A host's `header` table goes to its token service too.
    /// containerd 2.1.0, commit 10b4eb4a9.
    HeadersReachTokenService,
    /// A host's `capabilities` may include `referrers`.
    /// containerd 2.2.0, commit b668614b5.
    ReferrersCapability,
    /// A token that the registry rejects with an `error` is fetched anew.
    /// containerd 1.6.32, commit f1a14a12a; 1.7.16, commit f61de0864.
    RenewsRejectedToken,
    /// A token is fetched anew after its `expires_in`.
    /// containerd 1.7.28, commit a6421da84.
    RenewsExpiredToken,
    /// The error reported is the highest ranking one, where a 404 outranks a failed connection.
    /// containerd 2.0.0, commit b4814a29d.
    RanksErrors,
    /// The last host is asked again after 500, 503 or 504.
    /// containerd 2.1.0, commit d70d6245f.
    RetriesServerErrors,
    /// The last host is asked again after a timeout or an early close, and five requests are the
    /// most.
    /// containerd 2.3.2, commit 983bbddc1.
    RetriesTransportErrors,
    /// Response headers must come within 30 s.
    /// containerd 2.3.0, commit 574a60700.
    HeaderTimeout,
    /// Schema 1 images are rejected, whatever the environment says.
    /// containerd 2.1.0, commit d9c889568.
    RejectsSchema1,
    /// An artifact can be pulled, because entries of `layers` that are no image layers need no diff
    /// ID in the config.
    /// containerd 1.6.25, commit 8066dd81c; 1.7.7, commit 6ca0aebf0.
    KnowsArtifacts,
    /// A descriptor's `data` is used in place of a download.
    /// containerd 1.7.0, commit 13652e081.
    UsesInlineData,
    /// The transfer service unpacks to erofs without being configured to.
    /// containerd 2.3.0, commit cb93966b9.
    UnpacksErofs,
    /// Content is decoded by its `Content-Encoding`, and an unknown one is refused.
    /// containerd 2.0.0, commit 2ead89509.
    DecodesContent,
    /// A certificate with a negative serial number does not parse in the release's own builds,
    /// since their `go.mod` asks for Go 1.23 or later.
    /// containerd 1.6.39, commit 262e98e90; 1.7.28, commit ff097d5a4; 2.0.5, commit 6df1ea0d9.
    RefusesNegativeSerial,
    /// A pull that gets no bytes for `image_pull_progress_timeout` is cancelled.
    /// containerd 1.7.0, commit 00d102da9.
    ProgressTimeout,
    /// The default of `image_pull_progress_timeout` is five minutes instead of one.
    /// containerd 1.7.10, commit 206806128.
    LongProgressTimeout,
    /// The unpacker leaves alone an image whose `rootfs.type` it does not know.
    /// containerd 2.1.0, commit cdd7ec40d.
    SkipsUnknownRootfs,
    /// A layer's labels are checked even if the node has that layer unpacked.
    /// containerd 1.6.37, commit 74951d6cf; 1.7.23, commit cb5e6a01a.
    PreparesHeldLayers,
    /// All pulls share one limit on downloads. Before containerd 2.1.0 each has its own.
    SharesDownloadSlots,
}

/// The first release of each series that has the rule. Later series all have it.
const fn since(rule: Rule) -> &'static [Version] {
    use Version as V;
    match rule {
        Rule::Version2 | Rule::RanksErrors | Rule::DecodesContent => &[V(2, 0, 0)],
        Rule::DefaultPaths | Rule::ReferrersCapability => &[V(2, 2, 0)],
        Rule::DefaultYieldsToMirrors => &[V(2, 2, 2)],
        Rule::Transfer
        | Rule::HeadersReachTokenService
        | Rule::RetriesServerErrors
        | Rule::TrustsPartialStatus
        | Rule::SkipsUnknownRootfs
        | Rule::SharesDownloadSlots
        | Rule::RejectsSchema1 => &[V(2, 1, 0)],
        Rule::RangeOnlyForParts => &[V(2, 1, 3)],
        Rule::PreparesHeldLayers => &[V(1, 6, 37), V(1, 7, 23)],
        Rule::DefaultDirectory => &[V(1, 6, 17)],
        Rule::HostTableOptional => &[V(1, 7, 32)],
        Rule::LoopbackTriesTls => &[V(1, 6, 25), V(1, 7, 8)],
        Rule::TlsSettingsTryTls | Rule::KnowsArtifacts => &[V(1, 6, 25), V(1, 7, 7)],
        Rule::ClosedPortFallsBack => &[V(1, 7, 24)],
        Rule::LoginFollowsToOtherPorts => &[V(1, 6, 30), V(1, 7, 14)],
        Rule::DialTimeout => &[V(2, 0, 7)],
        Rule::RenewsRejectedToken => &[V(1, 6, 32), V(1, 7, 16)],
        Rule::RenewsExpiredToken => &[V(1, 7, 28)],
        Rule::RetriesTransportErrors => &[V(2, 3, 2)],
        Rule::HeaderTimeout | Rule::UnpacksErofs | Rule::MigratesEachFile => &[V(2, 3, 0)],
        Rule::RefusesNegativeSerial => &[V(1, 6, 39), V(1, 7, 28), V(2, 0, 5)],
        Rule::ProgressTimeout | Rule::UsesInlineData => &[V(1, 7, 0)],
        Rule::LongProgressTimeout => &[V(1, 7, 10)],
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub version: Version,
    /// The fork in k3s and RKE2, which knows `rewrite` and needs `server` for a fallback.
    pub k3s: bool,
}

impl Rules {
    /// What is assumed of a daemon that cannot be asked, by its config file's version.
    pub fn assumed(config_version: i64, k3s: bool) -> Self {
        Self {
            version: if config_version >= 3 { Version(2, 1, 9) } else { Version(1, 7, 34) },
            k3s,
        }
    }

    pub fn of(version_text: &str) -> Self {
        let k3s = version_text.contains("k3s");
        Version::parse(version_text).map_or(Self::assumed(3, k3s), |version| Self { version, k3s })
    }

    pub fn has(self, rule: Rule) -> bool {
        let firsts = since(rule);
        let same_series =
            firsts.iter().find(|first| (first.0, first.1) == (self.version.0, self.version.1));
        same_series.or(firsts.last()).is_some_and(|&first| self.version >= first)
    }

    /// The pause image where the config names none.
    /// containerd 1.6.9, commit b66eb726a; 1.7.0, commit 3c0e6c40a; 2.0.0, commit 22f2af40c; 2.2.0,
    /// commit 222b2d3e7; 2.3.0, commit 05d3b3158.
    pub fn default_sandbox_image(self) -> &'static str {
        match (self.version.0, self.version.1) {
            _ if self.version < Version(1, 6, 9) => "k8s.gcr.io/pause:3.6",
            (..=1, ..=6) => "registry.k8s.io/pause:3.6",
            (..=1, _) => "registry.k8s.io/pause:3.8",
            (2, ..=1) => "registry.k8s.io/pause:3.10",
            (2, 2) => "registry.k8s.io/pause:3.10.1",
            _ => "registry.k8s.io/pause:3.10.2",
        }
    }

    pub fn max_requests(self) -> usize {
        if self.has(Rule::RetriesTransportErrors) { 5 } else { 6 }
    }

    pub fn default_progress_timeout(self) -> Option<Duration> {
        self.has(Rule::ProgressTimeout)
            .then(|| Duration::from_mins(if self.has(Rule::LongProgressTimeout) { 5 } else { 1 }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backport_counts_in_its_own_series_only() {
        let has = |version| Rules::of(version).has(Rule::LoopbackTriesTls);
        assert_eq!(
            ["1.5.9", "1.6.20~ds1", "v1.6.25", "1.7.6", "1.7.8", "2.0.0"].map(has),
            [false, false, true, false, true, true]
        );
    }

    #[test]
    fn each_series_has_its_own_pause_image() {
        let tag = |version| Rules::of(version).default_sandbox_image().split(':').next_back();
        assert_eq!(
            ["1.6.20~ds1", "1.7.23-k3s2", "2.0.0", "2.1.4", "2.2.0", "2.3.4"].map(tag),
            ["3.6", "3.8", "3.10", "3.10", "3.10.1", "3.10.2"].map(Some)
        );
    }

    #[test]
    fn the_pause_image_changed_registry_in_1_6_9() {
        assert_eq!(
            ["1.6.8", "1.6.9"].map(|version| Rules::of(version).default_sandbox_image()),
            ["k8s.gcr.io/pause:3.6", "registry.k8s.io/pause:3.6"]
        );
    }

    #[test]
    fn artifacts_and_inline_data_came_in_different_releases() {
        let versions = ["1.6.24", "1.6.25", "1.7.0", "1.7.6", "1.7.7", "2.0.0"];
        let has = |rule| versions.map(|version| Rules::of(version).has(rule));
        assert_eq!(has(Rule::KnowsArtifacts), [false, true, false, false, true, true]);
        assert_eq!(has(Rule::UsesInlineData), [false, false, true, true, true, true]);
    }

    #[test]
    fn knows_the_k3s_fork() {
        assert_eq!(Rules::of("v2.1.4-k3s1"), Rules { version: Version(2, 1, 4), k3s: true });
    }
}
