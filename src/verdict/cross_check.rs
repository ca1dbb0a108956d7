//! When the daemon is worth asking, and what its answer means. Where the two differ, it is right.

use super::{Outcome, hosts::leading_fault};
use crate::model::{
    Cause, Classified, Host, Quoted, Stage,
    observation::{
        AttemptFailure, CrossCheck, DaemonAnswer, Disagreement, Fault, HostFailures, NetError,
        NetFault, Override, Overrides, Path, PullAttempt, RegistryFault, Want,
    },
    profile::{EnvSource, NodeProfile, Notice, Route},
    runtime::ReportedError,
};

#[derive(Clone, Debug)]
pub enum Comparison {
    /// It was not asked, or gave no answer that can be read.
    NoAnswer,
    Agrees,
    /// The attempt must be made again, taking the daemon's word for this host.
    Retry(Host, Override),
    Overrules(Outcome),
}

/// What the daemon makes of one host alone, with its own words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostAnswer {
    Distrusts(Quoted),
    Reaches(Quoted),
}

/// `failures` is None if the name resolved.
pub fn is_worth_asking(
    failures: Option<&HostFailures>,
    overrides: &Overrides,
    route: &Route,
    node: &NodeProfile,
) -> bool {
    let mut faults = failures.into_iter().flat_map(|failures| &failures.faults);
    faults.any(|fault| go_may_differ(fault, node))
        || overrides.skips_verifying()
        || settings_are_in_doubt(route, node)
}

/// Whether Go's own resolver or TLS might not meet this fault.
fn go_may_differ(fault: &RegistryFault, node: &NodeProfile) -> bool {
    fault.net().filter(|net| !is_beyond_the_daemon(net)).is_some_and(|net| match fault.stage() {
        Stage::Dns => !net.is_timeout() || !node.resolver.other_sources.is_empty(),
        Stage::Tls => !net.is_timeout(),
        // A server that shares no cipher suite with the probe may simply hang up.
        _ => matches!(net.error, NetError::Closed { .. } | NetError::Malformed(_)),
    })
}

/// Whether an HTTP status from the daemon would not disprove the fault: it may have met another
/// address, and a proxy's report is such a status.
fn is_beyond_the_daemon(net: &NetFault) -> bool {
    net.is_proxy_report() || (!net.path.works_at.is_empty() && !net.is_probe_limit())
}

fn settings_are_in_doubt(route: &Route, node: &NodeProfile) -> bool {
    let is_doubt = |notice: &Notice| match notice {
        Notice::Runtime(notice) => notice.is_unfollowed(),
        Notice::HiddenDaemon
        | Notice::OtherNetwork
        | Notice::ProxyMalformed { .. }
        | Notice::Unfollowed(_)
        | Notice::Unreadable { .. } => true,
        _ => false,
    };
    node.env_source == EnvSource::ServiceFiles
        || node.has_newer_config()
        || node.notices.iter().chain(&route.notices).any(is_doubt)
}

fn is_hang_up(fault: &RegistryFault) -> bool {
    fault.net().is_some_and(|net| matches!(net.error, NetError::Closed { .. }))
}

/// Whether a host hung up on the probe, and let the daemon through.
pub fn may_differ_by_chance(predicted: &[RegistryFault], daemon_met: &Classified) -> bool {
    !daemon_met.stage.is_transport() && predicted.iter().any(is_hang_up)
}

/// The way to a blob store that only the probe may be unable to resolve or verify.
pub fn blob_store_to_ask_about<'a>(
    fault: &'a RegistryFault,
    node: &NodeProfile,
) -> Option<&'a Path> {
    let is_worth_it = fault.place.want != Want::Resolve
        && matches!(fault.stage(), Stage::Dns | Stage::Tls)
        && go_may_differ(fault, node);
    fault.net().filter(|_| is_worth_it).map(|net| &*net.path)
}

/// `answer` is for `host` named as a registry. `is_only_host`: no settings add a mirror or a CA.
pub fn read_host_answer(
    answer: &DaemonAnswer,
    host: &Host,
    is_only_host: bool,
) -> Option<HostAnswer> {
    let (found, said) = (&answer.classified, answer.said.clone());
    let is_named =
        found.host.as_ref().is_some_and(|it| it.name().eq_ignore_ascii_case(host.name()));
    match found.cause {
        Some(Cause::UnknownAuthority | Cause::Expired) if is_named => {
            Some(HostAnswer::Distrusts(said))
        }
        _ => (is_only_host && found.stage >= Stage::Auth).then_some(HostAnswer::Reaches(said)),
    }
}

/// The comparison for a finished attempt.
pub fn of_attempt(attempt: &PullAttempt, node: &NodeProfile) -> Comparison {
    let lead = match &attempt.failure {
        Some(AttemptFailure::Hosts(failures)) if attempt.digest.is_none() => {
            Some(leading_fault(failures))
        }
        _ => None,
    };
    compare(&attempt.cross_check, lead, node.runtime.reported_error())
}

pub fn overrules(attempt: &PullAttempt, node: &NodeProfile) -> bool {
    matches!(of_attempt(attempt, node), Comparison::Overrules(_))
}

/// `lead` is the fault that the probe met in resolving the name, if any.
pub fn compare(
    check: &CrossCheck,
    lead: Option<&RegistryFault>,
    reported: ReportedError,
) -> Comparison {
    let comparison = check.answer.as_deref().map_or(Comparison::NoAnswer, |answer| {
        let expected = expected_error(&answer.predicted, reported);
        let stage = answer.classified.stage;
        let expects_no_http = expected.is_some_and(|fault| fault.stage().is_transport());
        if answer.predicted.iter().any(|fault| fault.cause == Cause::ProbeLimit) {
            Comparison::NoAnswer
        } else if met_a_bad_address(answer) || met_the_same_hang_up(answer, lead) {
            Comparison::Agrees
        } else if stage > Stage::Auth || (stage == Stage::Auth && expects_no_http) {
            daemon_got_through(answer, expected.filter(|_| lead.is_some()), &check.overrides)
        } else if was_predicted(answer) && (expected.or(lead).is_some() || stage == Stage::Auth) {
            // A 401 with no reason is a status to 2.x, which then outranks the other hosts' 404.
            Comparison::Agrees
        } else {
            daemon_failed(answer, &check.overrides, reported)
        }
    });
    match comparison {
        // The daemon's "not found" could be upstream's, so its agreement proves nothing.
        Comparison::Agrees | Comparison::NoAnswer if check.only_new_mirror_has_image => {
            overruling(Disagreement::MirrorInDoubt)
        }
        comparison => comparison,
    }
}

/// Whether the daemon's error is that of an address which the probe has found bad, and did not use.
fn met_a_bad_address(DaemonAnswer { classified, connections, .. }: &DaemonAnswer) -> bool {
    connections.iter().flat_map(|log| &log.detours).any(|detour| {
        !detour.path.works_at.is_empty()
            && classified.cause.is_some_and(|cause| detour.cause() == Some(cause))
            && classified.host.as_ref().is_none_or(|host| host.name() == detour.host.name())
    })
}

/// A host that hangs up only now and then may have let the probe's second walk through.
fn met_the_same_hang_up(answer: &DaemonAnswer, lead: Option<&RegistryFault>) -> bool {
    lead.is_some_and(|lead| is_hang_up(lead) && answer.classified.cause == Some(lead.cause))
}

/// The fault that the daemon should report, or None if that is a host's own status such as 404.
fn expected_error(predicted: &[RegistryFault], reported: ReportedError) -> Option<&RegistryFault> {
    let is_status = |fault: &RegistryFault| fault.status().is_some() && fault.stage() > Stage::Auth;
    match reported {
        ReportedError::HighestRanking => {
            predicted.first().filter(|_| !predicted.iter().any(is_status))
        }
        ReportedError::First => {
            predicted.iter().find(|fault| fault.cause != Cause::ManifestNotFound)
        }
        ReportedError::Last => predicted.last().filter(|fault| !is_status(fault)),
    }
}

/// The daemon spoke HTTP with a host. `stops_probe` is where the probe expected it to fail.
fn daemon_got_through(
    answer: &DaemonAnswer,
    stops_probe: Option<&RegistryFault>,
    overrides: &Overrides,
) -> Comparison {
    let is_passed = |fault: &&RegistryFault| {
        fault.stage() < answer.classified.stage
            && fault.stage() <= Stage::Auth
            && !fault.net().is_some_and(is_beyond_the_daemon)
    };
    let Some(fault) = stops_probe.filter(is_passed) else { return Comparison::Agrees };
    let is_chain = (fault.net())
        .is_some_and(|net| matches!(net.error, NetError::Certificate(_)) && !net.is_at_proxy());
    let (host, said, fault) = (&fault.place.host, answer.said.clone(), Box::new(fault.clone()));
    if is_chain && !overrides.covers(host) {
        Comparison::Retry(host.clone(), Override::Unverified { fault, said })
    } else {
        overruling(Disagreement::GetsPast { fault, said })
    }
}

/// Whether the probe met the daemon's error too, at the same kind of step and the same host.
fn was_predicted(DaemonAnswer { classified, predicted, .. }: &DaemonAnswer) -> bool {
    let is_named = |host: &Host| classified.host.as_ref().is_none_or(|it| it.name() == host.name());
    predicted.iter().any(|fault| {
        let is_same_step = fault.stage() == classified.stage
            || (fault.stage().is_transport() && classified.stage.is_transport());
        let is_same_host = classified.stage == Stage::Auth
            || is_named(&fault.place.host)
            || fault.net().is_some_and(|net| is_named(&net.path.target));
        is_same_step && is_same_host
    })
}

/// The daemon failed before any host gave it a status, and the probe did not expect that.
fn daemon_failed(
    answer: &DaemonAnswer,
    overrides: &Overrides,
    reported: ReportedError,
) -> Comparison {
    let (found, said) = (&answer.classified, answer.said.clone());
    let unnamed =
        if found.stage == Stage::Auth { Cause::NoCredentials } else { Cause::RuntimePullFailed };
    let cause = found.cause.unwrap_or(unnamed);
    // If it was predicted, the error is an earlier host's, and what matters is that none answered.
    let named = found.host.as_ref().filter(|_| !was_predicted(answer));
    let mut reached = answer.connections.iter().map(|log| &log.path.target);
    let is_named = |host: &&Host| named.is_some_and(|it| it.name() == host.name());
    if let Some(host) = reached.find(|host| is_named(host) && !overrides.covers(host)) {
        return Comparison::Retry(host.clone(), Override::Fails(cause, said));
    }
    // The error is one host's, and another may yet work.
    let cause = if reported != ReportedError::HighestRanking && answer.hosts > 1 {
        Cause::RuntimeDisagrees
    } else {
        cause
    };
    overruling(Disagreement::Fails { cause, host: found.host.clone(), said })
}

fn overruling(disagreement: Disagreement) -> Comparison {
    Comparison::Overrules(Outcome::of(Fault::Disagreement(disagreement)))
}

#[cfg(test)]
mod tests;
