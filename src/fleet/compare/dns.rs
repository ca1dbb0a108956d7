//! Comparing what two nodes were told about one name. Name servers shuffle their answers, so the
//! order of the addresses does not count.

use std::{collections::BTreeSet, net::IpAddr};

use crate::model::{Status, Step};

struct Addresses {
    known: BTreeSet<IpAddr>,
    /// How many more the answer had.
    unlisted: usize,
}

/// What each of two `dns` steps has and the other lacks, if their answers are known to differ.
pub fn difference(steps: [&Step; 2]) -> Option<[Vec<String>; 2]> {
    let [one, other] = steps.map(|step| step.status == Status::Pass);
    if one != other {
        return Some(steps.map(|step| vec![step.detail.clone()]));
    }
    let one = Addresses::of(steps[0])?;
    let other = Addresses::of(steps[1])?;
    let differs =
        one.count() != other.count() || one.has_more_than(&other) || other.has_more_than(&one);
    differs.then(|| [one.without(&other), other.without(&one)])
}

impl Addresses {
    /// None if the look-up failed.
    fn of(step: &Step) -> Option<Self> {
        if step.addresses.is_empty() {
            return Self::saved_by_first_release(&step.detail);
        }
        Some(Self { known: step.addresses.iter().copied().collect(), unlisted: 0 })
    }

    /// Version 0.1 saved an answer only in this form: `NAME → ADDRESS and 3 more (SERVER)`.
    fn saved_by_first_release(detail: &str) -> Option<Self> {
        let words: Vec<_> = detail.split(' ').collect();
        let (first, unlisted) = match words[..] {
            [_, "→", first, "and", more, "more", ..] => (first, more.parse().ok()?),
            [_, "→", first, ..] => (first, 0),
            _ => return None,
        };
        Some(Self { known: [first.parse().ok()?].into(), unlisted })
    }

    fn count(&self) -> usize {
        self.known.len().saturating_add(self.unlisted)
    }

    /// Whether it has an address that `other` surely lacks.
    fn has_more_than(&self, other: &Self) -> bool {
        self.known.difference(&other.known).count() > other.unlisted
    }

    fn without(&self, other: &Self) -> Vec<String> {
        let is_whole = self.unlisted == 0 && other.unlisted == 0;
        let own = self.known.iter().filter(|address| !is_whole || !other.known.contains(address));
        let more = (self.unlisted > 0).then(|| format!("and {} more", self.unlisted));
        own.map(ToString::to_string).chain(more).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn step(status: &str, detail: &str, addresses: &[u8]) -> Step {
        let addresses: Vec<_> = addresses.iter().map(|last| format!("10.0.0.{last}")).collect();
        let step = json!({
            "stage": "dns", "status": status, "detail": detail, "duration_ms": 1,
            "addresses": addresses,
        });
        serde_json::from_value(step).unwrap()
    }

    #[test]
    fn only_answers_that_surely_differ_are_a_difference() {
        let new = |addresses| step("pass", "any wording", addresses);
        let old = |answer| step("pass", &format!("a.test → 10.0.0.{answer}"), &[]);
        let failed = |detail| step("fail", detail, &[]);
        for (one, other, expected) in [
            (new(&[1, 2, 3]), new(&[3, 1, 2]), None),
            (new(&[1, 2]), new(&[1, 9]), Some("10.0.0.2 | 10.0.0.9")),
            (new(&[1, 2]), new(&[1]), Some("10.0.0.2 | ")),
            (old("1 and 2 more (10.1.0.1)"), old("3 and 2 more (10.1.0.2)"), None),
            (old("1 (10.1.0.1)"), old("1 (10.1.0.2)"), None),
            (old("1 (10.1.0.1)"), old("9 (/etc/hosts)"), Some("10.0.0.1 | 10.0.0.9")),
            (old("1 and 2 more (::1)"), old("1 (::1)"), Some("10.0.0.1 and 2 more | 10.0.0.1")),
            (old("2 and 1 more (::1)"), new(&[1, 2]), None),
            (
                old("9 and 1 more (::1)"),
                new(&[1, 2]),
                Some("10.0.0.9 and 1 more | 10.0.0.1 10.0.0.2"),
            ),
            (failed("no such name"), new(&[1]), Some("no such name | any wording")),
            (failed("no answer in 2 s"), failed("no answer in 5 s"), None),
        ] {
            let found = difference([&one, &other])
                .map(|sides| sides.map(|side| side.join(" ")).join(" | "));
            assert_eq!(found.as_deref(), expected);
            assert_eq!(difference([&other, &one]).is_some(), expected.is_some());
        }
    }
}
