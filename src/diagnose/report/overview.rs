//! How each host and each identity fared, and the hosts that a firewall must let through.

use crate::{
    diagnose::{context::PullContext, runtime::dispatch, words},
    model::{
        Attempt, Cause, Finding, Stage, Status,
        observation::{Event, HostOutcome, PullAttempt, RegistryWalk},
        text,
    },
    verdict::Judgement,
};

const ANONYMOUS_RETRY: &str = "anonymous (the probe's retry, which kubelet does not make)";

pub struct Overview<'a> {
    pub hosts: Vec<Attempt>,
    pub identities: Vec<Attempt>,
    pub judgement: &'a Judgement,
}

fn status(cause: Option<Cause>) -> Status {
    if cause.is_some() { Status::Fail } else { Status::Pass }
}

pub fn hosts(attempt: &PullAttempt) -> Vec<Attempt> {
    let row = |&HostOutcome { ref endpoint, cause }: &HostOutcome| Attempt {
        name: endpoint.to_string(),
        host: Some(endpoint.host()),
        status: status(cause),
        cause,
    };
    attempt.hosts.iter().map(row).collect()
}

pub fn identities(walk: &RegistryWalk, judgement: &Judgement) -> Vec<Attempt> {
    let tried = walk.attempts.iter().zip(&judgement.attempts).map(|(attempt, judged)| Attempt {
        name: text::printable(&words::who(attempt.login.as_ref()), 300),
        host: None,
        status: judged.outcome.status(),
        cause: judged.outcome.cause(),
    });
    let retry = walk.anonymous_retry.map(Result::err).map(|cause| Attempt {
        name: ANONYMOUS_RETRY.into(),
        host: None,
        status: status(cause),
        cause,
    });
    tried.chain(retry).collect()
}

impl Overview<'_> {
    pub fn add_to(&self, mut finding: Finding, pull: &PullContext<'_>) -> Finding {
        let outcome = |Attempt { name, cause, .. }: &Attempt| match cause {
            Some(cause) => format!("{name}: {cause}"),
            None => format!("{name}: works"),
        };
        if self.hosts.len() > 1 && self.judgement.digest().is_none() {
            let short = |attempt| outcome(attempt).replacen("https://", "", 1);
            let mut hosts: Vec<_> = self.hosts.iter().map(short).collect();
            hosts.dedup();
            finding = finding
                .and(format!("No host that is tried can serve the image ({}).", hosts.join("; ")));
        }
        if self.identities.len() > 1 {
            let identities: Vec<_> = self.identities.iter().map(outcome).collect();
            finding = finding.with("identities", identities);
        }
        let needed = self.hosts_needed(finding.cause, pull);
        dispatch::about_route(finding, pull).with("hosts_needed", needed)
    }

    /// Empty unless a firewall may be in the way, of the leading host or of another that was tried.
    fn hosts_needed(&self, cause: Cause, pull: &PullContext<'_>) -> Vec<String> {
        let mut needed = Vec::new();
        for log in pull.connections {
            let host = log.path.target_with_port().to_string();
            if !needed.contains(&host) {
                needed.push(host);
            }
        }
        let is_resolved = self.judgement.digest().is_some();
        let others = self.hosts.iter().filter_map(|host| host.cause).filter(|_| !is_resolved);
        let is_cut_off = others.chain([cause]).any(|cause| cause.stage() == Stage::Connect);
        let may_be_filtered = cause.stage() == Stage::Dns
            || matches!(cause, Cause::ManifestForbidden | Cause::LayerForbidden);
        if !(is_cut_off || may_be_filtered && needed.len() > 1) {
            return Vec::new();
        }
        let mut events = self.judgement.trail.iter().map(|entry| &entry.event);
        let has_manifest = events.any(|event| matches!(event, Event::ManifestRead { .. }));
        if !(is_resolved && (has_manifest || cause.stage() == Stage::Layers)) {
            needed.push("(later steps may add a token service or a blob store)".into());
        }
        needed
    }
}
