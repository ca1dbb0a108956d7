//! What the rehearsals have shown, written over the findings that offer each change.

mod other_pulls;
mod sentences;

pub use self::other_pulls::vet;
use self::sentences::{describe, paragraph};
use super::finding::Wording;
use crate::{
    diagnose::{
        remedy::{env_file, then_restart},
        runtime::terms::{route_file, terms},
        words::puller,
    },
    model::{
        Depth, Finding, Quoted, Reference, Stage,
        observation::{Change, Fault, Objection, Proposal, Rehearsal, RehearsalWalk, UnloadedCa},
        profile::{Route, Scheme},
        text,
    },
    verdict::{
        Judgement, Note, Outcome, Problem,
        rehearsal::{Effect, Unseen, effect},
    },
};

/// `failure` and `warnings` are the finished findings of `judgement`, in its order.
pub fn apply(
    rehearsals: &[Rehearsal],
    judgement: &Judgement,
    wording: &Wording<'_>,
    failure: &mut Finding,
    warnings: &mut [Finding],
) {
    let (Outcome::Fail(problem), Some(at), Some((pull, _))) =
        (&judgement.outcome, judgement.leading, wording.pull)
    else {
        return;
    };
    for rehearsal in rehearsals {
        let (proposal, walk) = (&rehearsal.proposal, rehearsal.walk.as_deref().ok());
        let rehearsed = Rehearsed {
            wording,
            route: pull.route,
            proposal,
            walk,
            other_image: walk.map(|walk| &walk.reference).filter(|it| *it != pull.reference),
            effect: effect(rehearsal, &judgement.attempts[at], wording.node),
        };
        let offering = judgement.warnings.iter().zip(&mut *warnings);
        let mut offering: Vec<_> = offering.filter(|(it, _)| rehearsed.is_offered_by(it)).collect();
        for (problem, warning) in &mut offering {
            rehearsed.write(problem, warning);
        }
        if rehearsed.is_offered_by(problem) {
            rehearsed.write(problem, failure);
        } else if let Some((_, warning)) = offering.first_mut().filter(|(_, it)| it.rehearsed) {
            rehearsed.promote(warning, problem, failure);
        }
    }
}

/// One rehearsal, as one image's findings tell it.
struct Rehearsed<'a> {
    wording: &'a Wording<'a>,
    route: &'a Route,
    proposal: &'a Proposal,
    walk: Option<&'a RehearsalWalk>,
    /// The image that was walked in this one's place.
    other_image: Option<&'a Reference>,
    effect: Effect,
}

impl Rehearsed<'_> {
    fn is_offered_by(&self, problem: &Problem) -> bool {
        let Proposal { fault, is_own_fix, hint, .. } = self.proposal;
        match &problem.fault {
            Fault::Hint(found) => hint.as_ref() == Some(found),
            Fault::Registry(found) => *is_own_fix && found.is_like(fault),
            _ => false,
        }
    }

    /// Rewrites the fix of a finding that offers the change.
    fn write(&self, problem: &Problem, finding: &mut Finding) {
        let change = &self.proposal.change;
        let old = std::mem::take(&mut finding.fix);
        let outcome = self.sentence();
        let is_about_this_image = self.other_image.is_none() || !change.depends_on_image();
        let paragraphs = match &self.effect {
            _ if !is_about_this_image => vec![old, outcome],
            Effect::Fails(_) => {
                if !change.depends_on_image() || *change == Change::ReloadSources {
                    finding.script = None;
                }
                vec![self.what_is_left(problem), outcome]
            }
            Effect::Unproven(unseen) => {
                // A proxy that never answers would cut off every pull.
                if matches!(unseen, Unseen::Slow(..)) && !change.depends_on_image() {
                    finding.script = None;
                }
                vec![outcome, old]
            }
            Effect::FailureStays(_) | Effect::NotTried(_) => vec![old, outcome],
            Effect::Works | Effect::Next(_) | Effect::Gone(_) => {
                // Such a finding's script is for another cure, which was not rehearsed.
                finding.rehearsed =
                    finding.script.is_none() || !matches!(change, Change::LeaveOutMirror(_));
                self.add_next_cause(finding);
                vec![outcome, self.instruction(problem, finding), old]
            }
        };
        finding.fix = join(paragraphs);
    }

    /// Makes a warning's proven fix the failure's own, since that is where people look.
    fn promote(&self, warning: &mut Finding, problem: &Problem, failure: &mut Finding) {
        let own = self.wording.fault(&problem.fault);
        let of_notes = self.wording.fix_of_notes(problem);
        // A second set of lines to type would compete with the proven one.
        let own = if own.has_steps { String::new() } else { format!("Otherwise: {}", own.fix) };
        let moved = "It is the fix that is given for the failure.".into();
        failure.fix = join([std::mem::replace(&mut warning.fix, moved), own, of_notes]);
        (failure.script, failure.rehearsed) = (warning.script.take(), true);
        self.add_next_cause(failure);
    }

    fn add_next_cause(&self, finding: &mut Finding) {
        if let (Effect::Next(next), None) = (&self.effect, self.other_image) {
            finding.evidence.insert("next_cause".into(), next.cause().to_string().into());
        }
    }

    fn sentence(&self) -> String {
        let (node, with) = (self.wording.node, self.condition());
        let with = match self.other_image {
            Some(other) => format!("for {other}, which fails the same way, {with}"),
            None => with,
        };
        paragraph(match &self.effect {
            Effect::Works | Effect::Next(_) | Effect::Gone(_) if self.other_image.is_some() => {
                format!("Rehearsed: {with}, the failure is gone.")
            }
            Effect::Works => format!("Rehearsed: {with}, {}", self.works()),
            Effect::Next(next) => format!(
                "Rehearsed: {with}, this failure is gone. The next one is {}.",
                describe(next, node)
            ),
            Effect::Gone(unseen) => format!(
                "Rehearsed: {with}, this failure is gone. The rest of the pull was not checked: \
                 {}",
                why_unseen(unseen)
            ),
            Effect::FailureStays(met) => format!(
                "Rehearsed: {with}, this fault is gone, but the pull still fails with {}.",
                describe(met, node)
            ),
            Effect::Fails(met) => {
                format!("Rehearsed in vain: {with}, the pull meets {}.", describe(met, node))
            }
            Effect::Unproven(unseen) => {
                format!("Not proven: the pull was rehearsed {with}, but {}", why_unseen(unseen))
            }
            Effect::NotTried(Objection::NotMeantForIt) => {
                "Not rehearsed: that login would reach a host or a repository that its key does \
                 not name."
                    .into()
            }
            Effect::NotTried(Objection::NoVerifiedTls) => {
                "Not rehearsed: that login could go over plain HTTP or unverified TLS.".into()
            }
        })
    }

    fn works(&self) -> String {
        let Some(walk) = self.walk else { return String::new() };
        let how_far = match walk.depth {
            Depth::Manifest => "the image's name resolves",
            Depth::Sample | Depth::Full => "the pull works, as far as the start of each layer",
        };
        if walk.withheld_login && !walk.attempt.challenged.is_empty() {
            format!("{how_far}. That was without the login, which {NO_LOGIN}")
        } else {
            format!("{how_far}.")
        }
    }

    /// The change, as in "with …".
    fn condition(&self) -> String {
        match &self.proposal.change {
            Change::SetProxy { proxy, file, no_proxy } => {
                let place =
                    file.as_ref().map_or("this shell".into(), |it| it.display().to_string());
                let name = proxy.variable.to_uppercase();
                format!("with {name}={proxy} from {place}{}", and_no_proxy(no_proxy))
            }
            Change::CopyHttpProxy { proxy, no_proxy } => {
                let login = if proxy.login.is_some() { " and its login" } else { "" };
                format!("with HTTPS_PROXY={proxy}{login}{}", and_no_proxy(no_proxy))
            }
            Change::ProxyOverHttp(proxy) => format!("with the proxy as http://{}", proxy.host),
            Change::Exempt(host) => format!("with {} in NO_PROXY", host.name()),
            Change::SetScheme { endpoint, to } => {
                format!("with {to}://{}", endpoint.host_under(*to))
            }
            Change::LeaveOutMirror(mirror) => format!("without the mirror {}", mirror.host),
            Change::TrustCa { file, endpoint: Some(endpoint), .. } => {
                format!("with {} as the CA of {}", file.display(), endpoint.host)
            }
            Change::TrustCa {
                file,
                why: UnloadedCa::InHostsDir | UnloadedCa::NotForTokens,
                ..
            } => {
                format!("with {} among the roots, and so trusted for every host", file.display())
            }
            Change::TrustCa { file, .. } => format!("with {} among the roots", file.display()),
            Change::ReloadRoots => "with the roots that a restart would load".into(),
            Change::ReloadSources => "with the hosts that a reload would give it".into(),
            Change::CopyLogin { key, needed, .. } => {
                format!("with the login for {key} under the key {needed}")
            }
        }
    }

    /// How to make a change that the finding does not spell out.
    fn instruction(&self, problem: &Problem, finding: &Finding) -> String {
        let (node, then) = (self.wording.node, then_restart(self.wording.node));
        paragraph(match (&self.proposal.change, &problem.fault) {
            (Change::Exempt(host), Fault::Registry(_)) if !finding.has_steps => format!(
                "If the node may go past the proxy, add {} to NO_PROXY in {}{then}.",
                host.name(),
                env_file(node)
            ),
            (Change::LeaveOutMirror(_), _) => {
                let place = route_file(self.route, node);
                format!(
                    "As a stopgap, take it out of {place}. An image that only this mirror has \
                     will then not pull, so it is better to fix the mirror."
                )
            }
            _ => String::new(),
        })
    }

    /// The finding's fix, without the change that failed.
    fn what_is_left(&self, problem: &Problem) -> String {
        let Proposal { change, fault, .. } = self.proposal;
        let (host, puller) = (&fault.place.host, puller(self.wording.node));
        let left = match change {
            Change::LeaveOutMirror(_) | Change::CopyLogin { .. } => {
                let mut problem = problem.clone();
                problem.notes.retain(|note| !asks_for(note, change));
                return self.wording.finding(&problem).fix;
            }
            Change::SetProxy { .. } | Change::CopyHttpProxy { .. } => format!(
                "Do not give {puller} that proxy as it is. If the node is meant to pull through \
                 it, first fix what the rehearsal met."
            ),
            Change::ProxyOverHttp(proxy) => {
                format!("Check that {} is the proxy's address.", proxy.host)
            }
            Change::Exempt(_) if matches!(problem.fault, Fault::Hint(_)) => {
                format!("Keep {host} on the proxy until the node can reach it directly.")
            }
            Change::Exempt(_) if fault.stage() == Stage::Dns => {
                format!("Check the spelling of {host}, and the name servers that the proxy uses.")
            }
            Change::Exempt(_) if fault.stage() == Stage::Tls => {
                format!("Have the certificate of {host} fixed, or its CA trusted on the proxy.")
            }
            Change::Exempt(_) => format!(
                "Check that {host} is up and on the proxy's allow list, and look in the proxy's \
                 log."
            ),
            Change::SetScheme { to: Scheme::Http, .. } => {
                format!("Serve TLS at {host}, or check that this is the registry's port.")
            }
            Change::SetScheme { to: Scheme::Https, .. } => {
                format!(
                    "Find the port on which {host} serves TLS, and name it with https:// in its \
                     {hosts} or mirror entry.",
                    hosts = terms(self.wording.node).hosts_file
                )
            }
            Change::TrustCa { why: UnloadedCa::InShell(_) | UnloadedCa::Staged, .. }
                if !self.wording.node.roots.has_system_store() =>
            {
                format!(
                    "The system's roots do not count, as {puller} has its own SSL_CERT_FILE and \
                     SSL_CERT_DIR. Add the CA to the file that the first names{}.",
                    then_restart(self.wording.node)
                )
            }
            Change::ReloadSources => "A reload alone is not enough.".into(),
            Change::TrustCa { .. } | Change::ReloadRoots => {
                "That CA alone is not enough, so first fix what the rehearsal met.".into()
            }
        };
        join([paragraph(left), self.wording.fix_of_notes(problem)])
    }
}

const NO_LOGIN: &str = "a rehearsal never sends over plain HTTP or unverified TLS.";

/// Whether the fix that `note` adds stands or falls with `change`.
fn asks_for(note: &Note, change: &Change) -> bool {
    match (note, change) {
        (Note::OnlyMirrorKnowsDigest, Change::LeaveOutMirror(_)) => true,
        (Note::LoginUnderOtherKey { source: noted, .. }, Change::CopyLogin { source, .. }) => {
            noted == source
        }
        _ => false,
    }
}

fn and_no_proxy(entries: &[Quoted]) -> String {
    let list: Vec<_> = entries.iter().map(Quoted::as_str).collect();
    match list.len() {
        0 => String::new(),
        1..=4 => format!(" and {} in NO_PROXY", list.join(",")),
        count => format!(" and its {count} entries for NO_PROXY"),
    }
}

fn why_unseen(unseen: &Unseen) -> String {
    match unseen {
        Unseen::Login => format!("it may need the login, which {NO_LOGIN}"),
        Unseen::ProxyLogin => "the proxy wants its login, which a rehearsal never sends in the \
                               clear. To try it with the login, run pullprobe IMAGE --proxy URL \
                               on the node."
            .into(),
        Unseen::Slow(host, wait) => format!(
            "{host} gave no answer in {}, which is as long as a rehearsal waits.",
            text::duration(*wait)
        ),
        Unseen::OutOfTime => "the rehearsal ran out of time.".into(),
        Unseen::ProbeLimit => "the rehearsal met one of the probe's own limits.".into(),
    }
}

fn join(paragraphs: impl IntoIterator<Item = String>) -> String {
    paragraphs.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n")
}
