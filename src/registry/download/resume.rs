//! Whether the puller resumes a download, and where it takes the answer to start.

use std::time::Duration;

use crate::registry::{Resumes, rules::RegistryRules};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the byte that was asked for.
    Offset,
    /// At the blob's first byte, so what is in hand already is passed over.
    Beginning,
    Refused,
}

impl Start {
    /// `is_partial`: the status is 206. `content_range` is empty if there is none.
    pub fn of(is_partial: bool, content_range: &str, offset: u64, rules: &RegistryRules) -> Self {
        if (is_partial && rules.trusts_partial_status) || Self::is_stated(content_range, offset) {
            Self::Offset
        } else if content_range.is_empty() {
            Self::Beginning
        } else {
            Self::Refused
        }
    }

    /// At offset 0 the header is not read.
    pub fn is_stated(content_range: &str, offset: u64) -> bool {
        offset == 0 || content_range.starts_with(&format!("bytes {offset}-"))
    }
}

impl Resumes {
    /// `made` counts the resumes so far, and `stuck` the breaks in a row with no byte between them.
    /// `since_last` is what has come since the last resume, and in what time.
    pub(super) fn allow(
        self,
        made: usize,
        stuck: usize,
        since_last: Option<(u64, Duration)>,
    ) -> bool {
        match self {
            Self::WhileBytesCome => stuck <= 3,
            Self::AfterProgress => since_last
                .is_none_or(|(bytes, time)| bytes >= 1 << 20 || time >= Duration::from_mins(1)),
            Self::AtMost(most) => made < most,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Start::*, *};

    #[test]
    fn the_header_decides_unless_a_206_is_trusted() {
        for (is_partial, range, expected) in [
            (true, "bytes 5-9/10", [Offset, Offset]),
            (true, "", [Beginning, Offset]),
            (true, "bytes 0-9/10", [Refused, Offset]),
            (false, "", [Beginning, Beginning]),
            (false, "bytes 5-9/10", [Offset, Offset]),
            (false, "bytes 50-99/100", [Refused, Refused]),
        ] {
            let start = |trusts_partial_status| {
                let rules = RegistryRules { trusts_partial_status, ..RegistryRules::default() };
                Start::of(is_partial, range, 5, &rules)
            };
            assert_eq!([false, true].map(start), expected, "{is_partial} {range}");
        }
    }
}
