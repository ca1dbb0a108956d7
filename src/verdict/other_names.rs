//! Which other names of an image are worth asking a registry for.

use super::AttemptVerdict;
use crate::model::{
    Cause, Move, Quoted, Reference,
    observation::{OtherName, RegistryFault, Want},
    tag_spelling::{is_respelling, with_other_prefix},
};

/// Each costs a request for a token and one for the manifest's digest.
const MAX_SPELLINGS: usize = 3;

/// The likeliest first. There are none unless a host has said that it gives no image of this name.
pub fn candidates(image: &Reference, attempt: &AttemptVerdict) -> Vec<OtherName> {
    // After a 429 every request makes things worse.
    let is_limited = attempt.faults.iter().any(RegistryFault::is_rate_limit);
    let lead = attempt.lead.as_ref().filter(|lead| lead.place.want == Want::Resolve && !is_limited);
    let Some(lead) = lead else { return Vec::new() };
    let moved = Move::of(image).map(|(_, new)| OtherName::Moved(new));
    match lead.cause {
        Cause::ManifestNotFound => moved.into_iter().chain(spellings(image, lead)).collect(),
        // A repository that is gone looks like a private one.
        Cause::NoCredentials | Cause::InsufficientScope | Cause::ManifestForbidden => {
            moved.into_iter().collect()
        }
        _ => Vec::new(),
    }
}

fn spellings(image: &Reference, missing: &RegistryFault) -> Vec<OtherName> {
    let Some(tag) = image.tag() else { return Vec::new() };
    let listed = missing.refusal().into_iter().flat_map(|refusal| &refusal.nearest_tags);
    let mut tags: Vec<_> = listed.map(Quoted::to_string).collect();
    // A registry may list only some of its tags, or none.
    let guess = with_other_prefix(tag).filter(|guess| !tags.contains(guess));
    tags.extend(guess);
    let respelled = |other: &String| {
        let image = format!("{}:{other}", image.name()).parse().ok()?;
        Some(OtherName::Respelled { tag: Quoted::of(tag), image })
    };
    let same_release = tags.iter().filter(|other| is_respelling(tag, other));
    same_release.filter_map(respelled).take(MAX_SPELLINGS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::{
        fixtures::{MIRROR, UPSTREAM, bad_login, down, node, not_found, refused, unresolved},
        judge_attempt,
    };

    #[test]
    fn only_a_spelling_or_the_publishers_new_name_is_tried() {
        let lists = |tags: &[&str]| {
            let mut fault = not_found(UPSTREAM);
            fault.refusal_mut().unwrap().nearest_tags = tags.iter().map(Quoted::of).collect();
            vec![fault]
        };
        let limited = vec![refused(MIRROR, Cause::ManifestRateLimited, 429), not_found(UPSTREAM)];
        let private = || vec![refused(UPSTREAM, Cause::InsufficientScope, 401)];
        for (image, faults, expected) in [
            ("a.test/b:1.4", lists(&["1_4", "1.5", "latest"]), "a.test/b:1_4 a.test/b:v1.4"),
            ("a.test/b:1.4", lists(&["v1.4"]), "a.test/b:v1.4"),
            ("a.test/b:stable", lists(&["table", "latest"]), ""),
            ("a.test/b:1.4", limited, ""),
            ("a.test/b:1.4", private(), ""),
            ("minio/mc:RELEASE", private(), "quay.io/minio/mc:RELEASE"),
            ("minio/mc:RELEASE", vec![bad_login(UPSTREAM)], ""),
            ("minio/mc:RELEASE", vec![down(UPSTREAM)], ""),
        ] {
            let attempt = judge_attempt(&unresolved(faults), &node());
            let found = candidates(&image.parse().unwrap(), &attempt);
            let found: Vec<_> = found.iter().map(|name| name.image().to_string()).collect();
            assert_eq!(found.join(" "), expected, "{image}");
        }
    }
}
