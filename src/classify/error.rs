//! Classifying one error message that is known to come from a pull.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::{
    chain::{self, Chain},
    conclusion::conclude,
    faults::Conclusion,
    host,
    pattern::regex,
    steps::Step,
};
use crate::model::{Classified, Digest, Stage};

/// Gives `None` if the message does not show the stage.
///
/// Of several logins' errors the first counts, unless that login was refused and a later one was
/// not. A cloud's provider may add a blank login last, whose 401 says nothing.
pub fn error(text: &str) -> Option<Classified> {
    let mut tries = chain::tries(text).into_iter().map(|text| classified(&Chain::parse(text)));
    let first = tries.next()??;
    if first.stage != Stage::Auth {
        return Some(first);
    }
    Some(tries.flatten().find(|later| later.stage > Stage::Auth).unwrap_or(first))
}

/// An error of the call that unpacks a layer.
pub fn unpack_error(text: &str) -> Option<Classified> {
    classified(&Chain::parse(text).within(Step::Extract))
}

fn classified(chain: &Chain) -> Option<Classified> {
    let (stage, cause) = match conclude(chain)? {
        Conclusion::Is(cause) => (cause.stage(), Some(cause)),
        Conclusion::At(stage) => (stage, None),
    };
    Some(Classified { stage, cause, host: host::at_fault(chain.client_text(), stage, cause) })
}

/// Whether containerd has no way to unpack a layer of that media type.
pub fn is_unknown_media_type(text: &str) -> bool {
    text.contains("no processor for media-type")
}

/// The runtime's directory of temporary mounts, if `mount` lies in it.
pub fn mount_directory(mount: &Path) -> Option<&Path> {
    mount.parent().filter(|directory| directory.ends_with("tmpmounts"))
}

/// The directory that containerd could not unmount.
pub fn busy_mount(text: &str) -> Option<PathBuf> {
    static UNMOUNT: LazyLock<Regex> =
        LazyLock::new(|| regex(r"failed to unmount (?:target )?(/.*?)(?:: |$)"));
    Some(UNMOUNT.captures(text)?[1].into())
}

/// The digest of the bytes that the content store received, when it expected others.
pub fn committed_digest(text: &str) -> Option<Digest> {
    static COMMIT: LazyLock<Regex> =
        LazyLock::new(|| regex("unexpected commit digest (sha[0-9]+:[0-9a-f]+)"));
    COMMIT.captures(text)?[1].parse().ok()
}

/// Whether it is a snapshotter's answer for a snapshot that containerd has on record. containerd's
/// own "does not exist" names the snapshot.
pub fn is_forgotten_snapshot(text: &str) -> bool {
    static FORGOTTEN: LazyLock<Regex> = LazyLock::new(|| {
        regex("(?:^|: )(?:snapshot|(?:snapshots )?bucket) does not exist: not found")
    });
    FORGOTTEN.is_match(text)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Each case is `EXPECTED HOST MESSAGE`, with `-` for nothing.
    fn cases() -> impl Iterator<Item = [&'static str; 3]> {
        let lines = include_str!("testdata/errors.txt").lines();
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
            let mut fields = line.splitn(3, ' ');
            [(); 3].map(|()| fields.next().unwrap())
        })
    }

    #[test]
    fn every_known_message_gets_its_cause_and_host() {
        let wrong: Vec<_> = cases()
            .filter_map(|[expected, host, text]| {
                let got = error(text).map_or("- -".to_owned(), |found| {
                    let what = found.cause.map_or(found.stage.to_string(), |c| c.to_string());
                    format!("{what} {}", found.host.map_or("-".to_owned(), |h| h.to_string()))
                });
                (got != format!("{expected} {host}")).then(|| format!("got {got}: {text}"))
            })
            .collect();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    #[test]
    fn kubelets_wrappings_change_no_answer() {
        let blank_login = "failed to pull and unpack image \"app:1\": failed to authorize: \
                           failed to fetch anonymous token: unexpected status: 401 Unauthorized";
        for [.., text] in cases() {
            for wrapped in [
                format!("Back-off pulling image \"app:1\": ErrImagePull: {text}"),
                format!("rpc error: code = Unknown desc = {text}"),
                format!("[{text}, rpc error: code = Unknown desc = {blank_login}]"),
                format!("Back-off pulling image \"app:1\": ErrImagePull: [{text}, {blank_login}]"),
            ] {
                assert_eq!(error(&wrapped), error(text), "{wrapped}");
            }
        }
    }

    #[test]
    fn a_busy_mount_keeps_its_spaces() {
        let dir = "/mnt/node data/tmpmounts/containerd-mount12";
        let text = format!(
            "failed to unmount {dir}: failed to unmount target {dir}: device or resource busy"
        );
        assert_eq!(busy_mount(&text), Some(dir.into()));
        assert_eq!(busy_mount("failed to mount /a: invalid argument"), None);
    }

    #[test]
    fn the_committed_digest_is_the_one_received() {
        let got = Digest::sha256(b"other bytes");
        let text = format!("unexpected commit digest {got}, expected {}", Digest::zero());
        assert_eq!(committed_digest(&text), Some(got));
        assert_eq!(committed_digest("unexpected commit size 1, expected 2"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// A host is printed and probed, so damage must never make one up.
        #[test]
        fn a_host_comes_from_the_text_however_that_is_damaged(
            [.., text] in prop::sample::select(cases().collect::<Vec<_>>()),
            at in any::<prop::sample::Index>(),
            junk in ".{0,8}",
        ) {
            let (head, tail) = text.split_at(text.floor_char_boundary(at.index(text.len())));
            for damaged in [head, tail, &format!("{head}{junk}{tail}")] {
                let host = error(damaged).and_then(|found| found.host);
                // URL parsing rewrites a short address, such as 10.1, in full.
                if let Some(host) = host.filter(|host| host.ip().is_none()) {
                    prop_assert!(damaged.to_lowercase().contains(&host.name().to_lowercase()));
                }
            }
        }
    }
}
