//! A move to another registry: the names that the workloads would have, and what is left to copy.

use std::{fmt, mem, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::model::{Cause, Digest, ImageResult, InvalidReference, Reference, inventory::Workload};

/// Both sides are a registry, with or without a path, spelled as kubelet normalises it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rewrite {
    old: String,
    new: String,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidRewrite {
    #[error("give OLD=NEW, such as docker.io=registry.example.com/hub")]
    Form,
    #[error("each side is a registry or a path in one, with no tag: {0}")]
    Side(#[from] InvalidReference),
    #[error("its two sides are the same")]
    Same,
}

impl FromStr for Rewrite {
    type Err = InvalidRewrite;

    fn from_str(text: &str) -> Result<Self, InvalidRewrite> {
        // With two more parts, a lone host is not taken for an image of Docker Hub's.
        const REST: &str = "/x/y";
        let side = |text: &str| {
            let name = format!("{}{REST}", text.trim_end_matches('/')).parse::<Reference>()?.name();
            name.strip_suffix(REST).map(String::from).ok_or(InvalidRewrite::Form)
        };
        let sides = text.split_once('=').filter(|(old, new)| !old.is_empty() && !new.is_empty());
        let (old, new) = sides.ok_or(InvalidRewrite::Form)?;
        let rule = Self { old: side(old)?, new: side(new)? };
        if rule.old == rule.new { Err(InvalidRewrite::Same) } else { Ok(rule) }
    }
}

impl fmt::Display for Rewrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.old, self.new)
    }
}

impl Rewrite {
    /// The tag and the digest stay as they are written.
    fn apply(&self, image: &str) -> Option<String> {
        let name = image.parse::<Reference>().ok()?.name();
        let below = |start: &str| {
            name.strip_prefix(start).filter(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let rest = below(&self.old)?;
        let has_moved = self.new.len() > self.old.len() && below(&self.new).is_some();
        (!has_moved).then(|| format!("{}{rest}{}", self.new, written_suffix(image)))
    }
}

/// `:TAG`, `@DIGEST`, both or neither.
fn written_suffix(image: &str) -> &str {
    let last = image.rsplit('/').next().unwrap_or(image);
    last.find([':', '@']).map_or("", |at| &last[at..])
}

/// Renames each image by the rule with the longest old side, and gives the rules that renamed none.
/// `secrets` go to each workload that has a renamed image, or to all if there are no rules.
pub fn rewrite<'a>(
    workloads: &mut [Workload],
    rules: &'a [Rewrite],
    secrets: &[String],
) -> Vec<&'a Rewrite> {
    let mut unused: Vec<_> = rules.iter().collect();
    for workload in workloads {
        let rename = |image: &str| {
            let fitting = rules.iter().filter_map(|rule| Some((rule, rule.apply(image)?)));
            fitting.max_by_key(|(rule, _)| rule.old.len())
        };
        for image in &mut workload.images {
            let Some((rule, new)) = rename(&image.image) else { continue };
            unused.retain(|other| *other != rule);
            workload.originals.insert(new.clone(), mem::replace(&mut image.image, new));
        }
        let new_name = |old: String| rename(&old).map_or(old, |(_, new)| new);
        let written = mem::take(&mut workload.written).into_iter();
        workload.written = written.map(|(image, written)| (new_name(image), written)).collect();
        let running = mem::take(&mut workload.running).into_iter().map(|mut running| {
            running.image = new_name(mem::take(&mut running.image));
            running
        });
        workload.running = running.collect();
        if rules.is_empty() || !workload.originals.is_empty() {
            for secret in secrets {
                if !workload.secret_names.contains(secret) {
                    workload.secret_names.push(secret.clone());
                }
            }
        }
    }
    unused
}

/// An image that the new registry lacks, or has in another form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ImageCopy {
    /// Each has a tag or a digest and never both, as tools that copy images want it.
    pub from: String,
    pub to: String,
    pub reason: CopyReason,
    pub from_digest: Option<Digest>,
    pub to_digest: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CopyReason {
    Missing,
    Differs,
}

impl ImageCopy {
    /// `names` are the old and the new one. `has_login` is for the new one.
    pub(super) fn needed(
        names: [&str; 2],
        original: Option<&Digest>,
        copy: &ImageResult,
        has_login: bool,
    ) -> Option<Self> {
        let is_missing = copy.failure.as_ref().is_some_and(|failure| match failure.cause {
            Cause::ManifestNotFound | Cause::LayerNotFound => true,
            // Many registries answer for a repository that is not there as for a forbidden one.
            Cause::InsufficientScope => has_login,
            _ => false,
        });
        let reason = match (original, &copy.digest) {
            _ if is_missing => CopyReason::Missing,
            (Some(old), Some(new)) if old != new => CopyReason::Differs,
            _ => return None,
        };
        let [from, to] = names;
        // A name with a tag and a digest is pulled by the digest, and the tag keeps the copy alive.
        let tagged = to.split_once('@').map(|(tagged, _)| tagged);
        let to = tagged.filter(|tagged| !written_suffix(tagged).is_empty()).unwrap_or(to);
        let normalised = |name: &str| Some(name.parse::<Reference>().ok()?.to_string());
        Some(Self {
            from: normalised(from)?,
            to: normalised(to)?,
            reason,
            from_digest: original.cloned(),
            to_digest: copy.digest.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{PodImage, samples};

    #[test]
    fn the_longest_rule_renames_whole_parts_of_a_normalised_name() {
        let rules =
            ["a.test=b.test", "a.test/team/=c.test/t", "docker.io=b.test/hub", "d.test=d.test/m"];
        let rules = rules.map(|rule| rule.parse::<Rewrite>().unwrap());
        let pinned = format!(":1@{}", Digest::zero());
        for (old, new) in [
            ("a.test/app:1", "b.test/app:1"),
            ("a.test/team/app", "c.test/t/app"),
            ("a.test/teams/app", "b.test/teams/app"),
            ("nginx:1", "b.test/hub/library/nginx:1"),
            ("a.test:5000/app", "a.test:5000/app"),
            ("a.test.example/app", "a.test.example/app"),
            ("d.test/m/app", "d.test/m/app"),
            (&*format!("a.test/app{pinned}"), &*format!("b.test/app{pinned}")),
        ] {
            let images = vec![PodImage::sandbox(old.into())];
            let mut workloads = [Workload { images, ..Workload::default() }];
            let unused = rewrite(&mut workloads, &rules, &["next".into()]);
            assert_eq!(workloads[0].images[0].image, new);
            let renamed = usize::from(old != new);
            assert_eq!(workloads[0].secret_names.len(), renamed);
            assert_eq!(unused.len(), rules.len() - renamed);
        }
    }

    #[test]
    fn a_rule_has_two_sides_that_differ_and_no_tag() {
        for rule in ["a.test", "=b.test", "a.test/x:1=b.test", "https://a.test=b.test", "a.b=a.b/"]
        {
            assert!(rule.parse::<Rewrite>().is_err(), "{rule}");
        }
    }

    #[test]
    fn only_what_is_absent_or_differs_is_copied() {
        use CopyReason::{Differs, Missing};
        let [same, other] = [1, 2].map(|n| Digest::sha256(&[n]));
        for (cause, digest, has_login, expected) in [
            (None, Some(&same), false, None),
            (None, Some(&other), false, Some(Differs)),
            (Some(Cause::NoPlatform), Some(&other), false, Some(Differs)),
            (Some(Cause::ManifestNotFound), None, false, Some(Missing)),
            (Some(Cause::LayerNotFound), Some(&same), false, Some(Missing)),
            (Some(Cause::InsufficientScope), None, true, Some(Missing)),
            (Some(Cause::InsufficientScope), None, false, None),
            (Some(Cause::BadCredentials), None, true, None),
        ] {
            let result = samples::result(cause.map(samples::finding));
            let result = ImageResult { digest: digest.cloned(), ..result };
            let names = ["a", "b.test/a"].map(|name| format!("{name}:1@{same}"));
            let copy = ImageCopy::needed([&names[0], &names[1]], Some(&same), &result, has_login);
            assert_eq!(copy.as_ref().map(|copy| copy.reason), expected, "{cause:?}");
            if let Some(copy) = copy {
                assert_eq!(copy.from, format!("docker.io/library/a@{same}"));
                assert_eq!(copy.to, "b.test/a:1");
            }
        }
    }
}
