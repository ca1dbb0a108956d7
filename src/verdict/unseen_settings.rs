//! Where the probe could not see all of the daemon's settings, only the daemon's own answer makes a
//! verdict.

use super::{AttemptVerdict, Outcome, Problem};
use crate::model::{
    Cause, Host,
    observation::{DaemonFault, Fault, RegistryFault, RuntimeCheck},
    profile::{NodeProfile, Notice, Route},
    runtime::RuntimeFault,
};

/// The outcome, and the failure as a warning if it no longer stands.
pub fn withhold_verdict(
    outcome: Outcome,
    attempt: &AttemptVerdict,
    route: &Route,
    node: &NodeProfile,
) -> (Outcome, Option<Problem>) {
    let withholds_a_pass =
        |notice: &&Notice| matches!(notice, Notice::Runtime(own) if own.withholds_a_pass());
    let in_doubt =
        route.notices.iter().find(withholds_a_pass).filter(|_| matches!(outcome, Outcome::Pass));
    let Some(notice) = unseen_setting(attempt.is_confirmed, route, node).or(in_doubt) else {
        return (outcome, None);
    };
    let withheld = Outcome::incomplete(Fault::Notice(notice.clone()));
    // The daemon is asked only about the name, so it confirms no fault after that.
    let fault_is_confirmed = attempt.is_confirmed && attempt.digest.is_none();
    match outcome {
        Outcome::Pass => (withheld, None),
        Outcome::Fail(problem) if attempt.lead.is_some() && !fault_is_confirmed => {
            (withheld, Some(*problem))
        }
        outcome => (outcome, None),
    }
}

fn unseen_setting<'a>(
    is_confirmed: bool,
    route: &'a Route,
    node: &'a NodeProfile,
) -> Option<&'a Notice> {
    // A config file that cannot be read does not matter if the daemon has reported its config.
    let is_reported = node.daemon().is_some_and(|daemon| daemon.config_is_reported);
    let of_node = node
        .notices
        .iter()
        .filter(|notice| !(is_reported && matches!(notice, Notice::Unreadable { .. })));
    of_node.chain(&route.notices).find(|notice| match notice {
        // Not even the node's files are in sight.
        Notice::HiddenDaemon if !node.has_host_root => true,
        Notice::HiddenDaemon | Notice::OtherNetwork | Notice::Unreadable { .. } => !is_confirmed,
        Notice::Runtime(notice) => notice.hides_the_way(),
        _ => notice.is_other_image_service(),
    })
}

/// Whether a file that this user cannot see may displace the one at fault. CRI-O prefers those that
/// its flags name, and those in root's home.
pub fn may_follow_other_files(fault: &Fault, runtime: &RuntimeCheck) -> bool {
    matches!(runtime.fault, Some(DaemonFault::Denied { .. }))
        && matches!(fault, Fault::Runtime(RuntimeFault::Crio(fault)) if fault.fails_the_pull())
}

/// Whether a notice of the node's is worth a warning on a pull along `route`.
pub fn bears_on(notice: &Notice, route: &Route, has_passed: bool) -> bool {
    let Notice::OnlyFor { hosts, any_failure, .. } = notice else { return true };
    let contacted = route.endpoints.iter().flatten().map(|endpoint| &endpoint.address.host);
    let names: Vec<_> = contacted.chain([&route.registry]).map(Host::name).chain(["*"]).collect();
    (*any_failure && !has_passed)
        || hosts.iter().any(|host| names.iter().any(|it| it.eq_ignore_ascii_case(host.as_str())))
}

/// Whether a notice of the route's is worth a warning on a pull that met these `faults`.
pub fn would_change<'a>(
    notice: &Notice,
    mut faults: impl Iterator<Item = &'a RegistryFault>,
) -> bool {
    !matches!(notice, Notice::Runtime(notice) if notice.is_about_connect_timeout())
        || faults.any(|fault| fault.cause == Cause::ConnectTimeout)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{
            Quoted,
            Verdict::{Fail, Incomplete, Pass},
            containerd::{ContainerdNotice, IgnoredKey},
            observation::StoreFault,
            profile::Unfollowed,
        },
        verdict::{
            fixtures::{
                UPSTREAM, containerd, down, failed_later, failures, node, passed, route, said,
                store, unresolved,
            },
            judge_attempt,
        },
    };

    #[test]
    fn a_verdict_on_unseen_settings_needs_the_daemons_word() {
        use Notice::{HiddenDaemon, OtherNetwork};
        let unreadable = || Notice::Unreadable { path: "/f".into(), problem: said() };
        let cut_off = || unresolved([down(UPSTREAM)]);
        for (notice, attempt, is_confirmed, verdict) in [
            (Notice::Unfollowed(Unfollowed::ImageService("/s".into())), passed(), true, Incomplete),
            (
                Notice::from(ContainerdNotice::NotImported { file: "/f".into() }),
                passed(),
                false,
                Pass,
            ),
            (OtherNetwork, passed(), false, Incomplete),
            (OtherNetwork, passed(), true, Pass),
            (unreadable(), cut_off(), false, Incomplete),
            (unreadable(), cut_off(), true, Fail),
            (HiddenDaemon, passed(), true, Incomplete),
            (HiddenDaemon, cut_off(), true, Fail),
            (HiddenDaemon, failed_later(failures([down(UPSTREAM)])), true, Incomplete),
            // containerd itself did the unpacking.
            (HiddenDaemon, failed_later(store(StoreFault::Corrupt(said()))), false, Fail),
        ] {
            let node = NodeProfile { notices: vec![notice], ..node() };
            let judged = AttemptVerdict { is_confirmed, ..judge_attempt(&attempt, &node) };
            let (outcome, _) = withhold_verdict(judged.outcome.clone(), &judged, &route(), &node);
            assert_eq!(outcome.verdict(), verdict, "{:?} {is_confirmed}", node.notices);
        }
    }

    #[test]
    fn an_ignored_setting_is_told_only_where_it_would_change_the_pull() {
        for (host, any_failure, has_passed, expected) in [
            (UPSTREAM, false, true, true),
            ("*", false, true, true),
            ("quay.io", false, false, false),
            ("quay.io", true, true, false),
            ("quay.io", true, false, true),
        ] {
            let (notice, hosts) = (Box::new(Notice::OtherNetwork), vec![Quoted::of(host)]);
            let notice = Notice::OnlyFor { notice, hosts, any_failure };
            assert_eq!(bears_on(&notice, &route(), has_passed), expected, "{notice:?}");
        }
    }

    #[test]
    fn an_ignored_dial_timeout_is_told_only_where_a_connection_timed_out() {
        let timed_out = RegistryFault { cause: Cause::ConnectTimeout, ..down(UPSTREAM) };
        for (why, faults, expected) in [
            (IgnoredKey::DialTimeout, vec![], false),
            (IgnoredKey::DialTimeout, vec![down(UPSTREAM)], false),
            (IgnoredKey::DialTimeout, vec![timed_out], true),
            (IgnoredKey::Unknown, vec![], true),
        ] {
            let notice = Notice::from(ContainerdNotice::IgnoredSetting {
                file: "/f".into(),
                key: said(),
                why,
            });
            assert_eq!(would_change(&notice, faults.iter()), expected, "{why:?} {faults:?}");
        }
    }

    #[test]
    fn a_reported_config_makes_up_for_an_unreadable_file() {
        let mut node = node();
        node.notices.push(Notice::Unreadable { path: "/f".into(), problem: said() });
        containerd(&mut node).daemon.config_is_reported = true;
        assert_eq!(unseen_setting(false, &route(), &node), None);
    }
}
