use super::*;
use crate::{
    model::{Attempt, RateLimit, samples},
    verdict::fixtures::UPSTREAM,
};

fn pass() -> ImageResult {
    ImageResult { rate_limit: None, quota_remaining: None, ..samples::result(None) }
}

fn failure(cause: Cause) -> ImageResult {
    ImageResult { verdict: Verdict::Fail, failure: Some(samples::finding(cause)), ..pass() }
}

fn incomplete(cause: Cause) -> ImageResult {
    ImageResult { verdict: Verdict::Incomplete, warnings: vec![samples::finding(cause)], ..pass() }
}

fn tally(results: impl IntoIterator<Item = ImageResult>) -> Tally {
    let mut tally = Tally::default();
    results.into_iter().for_each(|result| tally.add(result, Visits::default()));
    tally
}

/// Each letter is a run at that address, and a capital is one that fails there.
fn runs_at(letters: &str) -> Tally {
    let mut tally = Tally::default();
    for letter in letters.bytes() {
        let address = (Host::new(UPSTREAM, None), [10, 0, 0, letter.to_ascii_lowercase()].into());
        let failed_at = letter.is_ascii_uppercase().then(|| address.clone());
        let result = if failed_at.is_some() { failure(Cause::LayerNotFound) } else { pass() };
        tally.add(result, Visits { used: vec![address], failed_at });
    }
    tally
}

#[test]
fn an_address_is_blamed_only_beyond_chance() {
    for (letters, expected) in [
        ("abcDabcDabcD", Some((1, true))),
        ("aBaBaBaB", Some((1, true))),
        ("abCDabCDabCD", Some((2, true))),
        ("abcDabcD", Some((1, false))),
        ("abcdabcDabcd", Some((1, false))),
        ("AbcdaBcdabCd", Some((3, false))),
        ("AbaB", None),
        ("aAaa", None),
        ("abab", None),
    ] {
        let found = runs_at(letters).suspects().map(|it| (it.addresses.len(), it.is_proven));
        assert_eq!(found, expected, "{letters}");
    }
    let mut also_on_the_node = runs_at("aBaBaBaB");
    also_on_the_node.add(failure(Cause::Busy), Visits::default());
    assert_eq!(also_on_the_node.suspects(), None);
}

#[test]
fn the_commonest_failure_is_shown_before_any_other_run() {
    use Cause::{Busy, Interrupted, ProbeLimit, Refused};
    for (results, shown, counts) in [
        (vec![failure(Busy), pass(), failure(Refused), failure(Refused)], Some(Refused), [4, 3, 0]),
        (vec![incomplete(ProbeLimit), failure(Busy), pass()], Some(Busy), [3, 1, 1]),
        (vec![pass(), incomplete(ProbeLimit), pass()], Some(ProbeLimit), [3, 0, 1]),
        (vec![pass(), incomplete(Interrupted)], None, [1, 0, 0]),
        (vec![incomplete(Interrupted)], Some(Interrupted), [0, 0, 0]),
    ] {
        let tally = tally(results);
        assert_eq!(tally.example().unwrap().reason().map(|reason| reason.cause), shown);
        assert_eq!([tally.count.runs, tally.count.failed, tally.incomplete], counts);
    }
}

#[test]
fn a_daemon_that_got_past_a_passing_fault_is_no_warning() {
    for (other, warns) in [(pass(), false), (failure(Cause::Refused), true)] {
        let tally = tally([incomplete(Cause::RuntimeDisagrees), other]);
        assert_eq!(tally.warnings().any(|it| it.cause == Cause::RuntimeDisagrees), warns);
    }
}

#[test]
fn runs_stop_short_of_a_quota() {
    for (readings, stops) in [
        (&[76, 75, 75, 75][..], false),
        (&[100, 95, 90], false),
        (&[100, 95, 89], true),
        (&[5, 4], true),
        (&[1], true),
        (&[50, 100], false),
    ] {
        let run = |&left| ImageResult { quota_remaining: Some(left), ..pass() };
        assert_eq!(tally(readings.iter().map(run)).stop.is_some(), stops, "{readings:?}");
    }
}

#[test]
fn runs_stop_where_more_would_do_harm_or_tell_nothing() {
    let (name, cause) = ("ci".into(), Some(Cause::BadCredentials));
    let identities = vec![Attempt { name, host: None, status: Status::Fail, cause }];
    let refused = || ImageResult { identities: identities.clone(), ..pass() };
    let limited = ImageResult { rate_limit: Some(RateLimit::default()), ..pass() };
    for (results, expected) in [
        (vec![limited], Some(Stop::RateLimited)),
        (vec![refused(), refused(), refused()], Some(Stop::RefusedLogins(3))),
        (vec![refused(), refused(), pass(), refused()], None),
        (vec![ImageResult { hosts: Vec::new(), ..pass() }], Some(Stop::NeedsNoPull)),
    ] {
        let tally = tally(results);
        assert_eq!(tally.stop, expected);
    }
}

#[test]
fn a_pass_needs_every_run_that_was_asked_for() {
    let needs_no_pull = ImageResult { hosts: Vec::new(), ..pass() };
    for (results, expected) in [
        (vec![], None),
        (vec![pass(), pass()], Some(Verdict::Pass)),
        (vec![pass()], Some(Verdict::Incomplete)),
        (vec![pass(), incomplete(Cause::Interrupted)], Some(Verdict::Incomplete)),
        (vec![pass(), incomplete(Cause::ProbeLimit)], Some(Verdict::Incomplete)),
        (vec![needs_no_pull], Some(Verdict::Pass)),
        (vec![failure(Cause::Refused)], Some(Verdict::Fail)),
    ] {
        assert_eq!(tally(results).verdict(2), expected);
    }
}
