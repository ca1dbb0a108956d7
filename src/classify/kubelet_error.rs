//! Reading kubelet's error from a pod's status.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    error::error,
    messages::{Context, context},
    refusal::refusal_reason,
};
use crate::model::{Cause, Classified, ErrorText, KubeletError, Stage};

const MAX_DIGESTS: usize = 16;

pub fn kubelet_error(text: Option<&ErrorText>) -> KubeletError {
    static DIGEST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("sha(256|512):[0-9a-f]+").expect("valid"));
    static SIZE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("short read: expected ([0-9]+) bytes").expect("valid"));
    let Some(text) = text.map(ErrorText::expose) else { return KubeletError::default() };
    let digests = DIGEST.find_iter(text).filter_map(|found| found.as_str().parse().ok());
    let classified = error(text).or_else(|| context(text).find_map(kubelets_own));
    let may_be_refusal = classified
        .as_ref()
        .is_some_and(|found| matches!(found.stage, Stage::Auth | Stage::Manifest));
    KubeletError {
        classified,
        refusal: may_be_refusal.then(|| refusal_reason(text)).flatten(),
        digests: digests.take(MAX_DIGESTS).collect(),
        size: SIZE.captures(text).and_then(|found| found[1].parse().ok()),
    }
}

/// Kubelet has refused the pull itself, so no runtime's error follows.
fn kubelets_own(context: Context) -> Option<Classified> {
    let cause = match context {
        Context::NeverPull => Cause::NeverPull,
        Context::Throttled => Cause::PullThrottled,
        _ => return None,
    };
    Some(Classified { stage: cause.stage(), cause: Some(cause), host: None })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Digest;

    #[test]
    fn a_back_off_gives_the_cause_and_the_layer_of_the_error_that_it_wraps() {
        let layer = Digest::sha256(b"layer");
        let text = format!(
            "Back-off pulling image \"a.test/b:1\": ErrImagePull: failed to pull and unpack image \
             \"a.test/b:1\": failed commit on ref \"layer-{layer}\": unexpected commit size 1, \
             expected 2"
        );
        let error = kubelet_error(Some(&ErrorText::new(&text)));
        assert_eq!((error.cause(), error.digests), (Some(Cause::Truncated), vec![layer]));
        let text = ErrorText::new("short read: expected 300 bytes but got 7: unexpected EOF");
        assert_eq!(kubelet_error(Some(&text)).size, Some(300));
    }

    #[test]
    fn kubelets_own_refusals_have_causes() {
        let causes = ["pull QPS exceeded", "image \"a\" is not present with pull policy of Never"]
            .map(|text| kubelet_error(Some(&ErrorText::new(text))).cause());
        assert_eq!(causes, [Some(Cause::PullThrottled), Some(Cause::NeverPull)]);
    }
}
