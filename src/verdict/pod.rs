//! What a pod's owner needs to know of a pull, beyond its report.

use super::{Judgement, Outcome, logins::needs_login};
use crate::model::{
    KubeletError, LoginSource, StartSymptom,
    observation::{Fault, Pull},
};

#[derive(Clone, Debug, Default)]
pub struct PodVerdict {
    pub kubelet_error: Option<KubeletError>,
    /// Every step passed, though kubelet's pull had failed.
    pub did_not_recur: bool,
    /// The result is about a container that did not start, and not about a pull.
    pub is_about_start: bool,
    pub start_symptom: Option<StartSymptom>,
    /// The sources whose logins a host turned away.
    pub refused: Vec<LoginSource>,
    pub provider: Option<ProviderGap>,
}

/// Why a credential provider that matches the image gave the probe no login.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderGap {
    SwitchedOff,
    /// It may work for kubelet.
    NotRun,
    /// It fails for kubelet too.
    Broken,
}

pub fn judge(pull: &Pull, judgement: &Judgement) -> PodVerdict {
    let attempts = pull.registry.iter().flat_map(|walk| &walk.attempts).zip(&judgement.attempts);
    let refused = attempts.filter(|(_, judged)| {
        !matches!(judged.outcome, Outcome::Pass)
            && judged.faults.iter().any(|fault| needs_login(fault.cause))
    });
    let provider = pull.registry.as_ref().and_then(|walk| {
        let is_provider = |source: &LoginSource| {
            matches!(source, LoginSource::Provider(_) | LoginSource::ProviderConfig(_))
        };
        if walk.logins.providers_are_off {
            Some(ProviderGap::SwitchedOff)
        } else if walk.logins.unread.iter().any(|problem| is_provider(&problem.source)) {
            Some(ProviderGap::NotRun)
        } else {
            let mut unusable = walk.logins.unusable.iter();
            unusable.any(|problem| is_provider(&problem.source)).then_some(ProviderGap::Broken)
        }
    });
    let fault = judgement.outcome.problem().map(|problem| &problem.fault);
    PodVerdict {
        kubelet_error: pull.kubelet_error.clone(),
        did_not_recur: matches!(fault, Some(Fault::DidNotRecur(..))),
        is_about_start: pull.start.is_some()
            && fault.is_none_or(|fault| fault.registry().is_none()),
        start_symptom: pull.start.as_ref().and_then(|start| start.symptom),
        refused: refused.filter_map(|(seen, _)| Some(seen.login.clone()?.source)).collect(),
        provider,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{LoginName, LoginProblem, Quoted, observation::PullAttempt},
        verdict::fixtures::{UPSTREAM, bad_login, down, node, pull, unresolved},
    };

    fn judged(pull: &Pull) -> PodVerdict {
        judge(pull, &crate::verdict::judge(pull, &node()))
    }

    #[test]
    fn a_secret_is_refused_only_by_a_host_that_turned_it_away() {
        let source = |name| LoginSource::PullSecret(Quoted::of(name));
        let with = |name, fault| PullAttempt {
            login: Some(LoginName::token_in(source(name))),
            ..unresolved([fault])
        };
        let pull = pull([with("stale", bad_login(UPSTREAM)), with("untried", down(UPSTREAM))]);
        assert_eq!(judged(&pull).refused, [source("stale")]);
    }

    #[test]
    fn a_provider_is_off_or_not_run_or_broken() {
        let problem = || LoginProblem::new(LoginSource::Provider(Quoted::of("ecr")), "why");
        for (is_off, is_unread, is_unusable, expected) in [
            (false, false, false, None),
            (true, true, false, Some(ProviderGap::SwitchedOff)),
            (false, true, false, Some(ProviderGap::NotRun)),
            (false, false, true, Some(ProviderGap::Broken)),
        ] {
            let mut pull = pull([unresolved([bad_login(UPSTREAM)])]);
            let logins = &mut pull.registry.as_mut().unwrap().logins;
            logins.providers_are_off = is_off;
            logins.unread.extend(is_unread.then(problem));
            logins.unusable.extend(is_unusable.then(problem));
            assert_eq!(judged(&pull).provider, expected);
        }
    }
}
