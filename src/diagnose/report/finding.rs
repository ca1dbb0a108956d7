//! From a judged fault to its finding: which file words it, and what the rules' notes add.

use super::overview::Overview;
use crate::{
    diagnose::{
        context::PullContext,
        file, forecast,
        net::{connect, dns, hint},
        origin,
        pod::{self, kubelet_error},
        registry::{self, auth, image, misplaced_login, reference},
        runtime::{daemon, disagreement, dispatch, notice, terms::terms},
        start,
    },
    model::{
        Cause, Finding, Reference,
        observation::{Fault, NetError, RegistryFault, RuntimeCheck},
        profile::{Endpoint, NodeProfile},
        text,
    },
    verdict::{Note, Problem},
};

pub struct Wording<'a> {
    pub node: &'a NodeProfile,
    pub runtime: &'a RuntimeCheck,
    /// The image's name as it may be shown.
    pub image: &'a str,
    /// None where the pull ended before any registry was asked.
    pub pull: Option<(&'a PullContext<'a>, &'a Overview<'a>)>,
}

/// For a fault that belongs to no image.
pub fn node_finding(fault: Fault, node: &NodeProfile, runtime: &RuntimeCheck) -> Finding {
    Wording { node, runtime, image: "", pull: None }.finding(&fault.into())
}

impl Wording<'_> {
    pub fn finding(&self, Problem { fault, notes }: &Problem) -> Finding {
        let finding = Finding { host: fault.host().cloned(), ..self.fault(fault) };
        let platform = fault.want().and_then(|want| want.blob()?.platform.as_ref());
        let finding = finding.with("platform", platform.map(ToString::to_string));
        notes.iter().fold(finding, |finding, note| self.note(finding, note, fault))
    }

    /// The paragraphs that the problem's notes add to its fault's own fix.
    pub fn fix_of_notes(&self, Problem { fault, notes }: &Problem) -> String {
        let blank = Finding::new(fault.cause(), "");
        notes.iter().fold(blank, |finding, note| self.note(finding, note, fault)).fix
    }

    pub fn fault(&self, fault: &Fault) -> Finding {
        let node = self.node;
        match (fault, self.pull.map(|(pull, _)| pull)) {
            (Fault::InvalidName(why), _) => reference::invalid(self.image, why),
            (Fault::Daemon(fault), _) => dispatch::daemon_fault(fault, node),
            (Fault::DaemonLost(lost), _) => daemon::lost(lost, node),
            (Fault::Interrupted, _) => daemon::interrupted(),
            (Fault::NoRuntimeToPull, _) => daemon::cannot_pull(node),
            (Fault::DownloadsHidden, _) => daemon::downloads_hidden(node),
            (Fault::Runtime(fault), pull) => dispatch::runtime_fault(fault, pull, node),
            (Fault::NeverPull, _) => pod::never_pulled(node),
            (Fault::NeverPullWithheld, _) => pod::never_pulled_and_withheld(),
            (Fault::DidNotRecur(error, edit), _) => {
                kubelet_error::did_not_recur(error, edit.as_deref())
            }
            (Fault::PresenceUnknown, _) => pod::presence_unknown(node),
            (Fault::MalformedSecret(problem), _) => {
                let image = self.image.parse::<Reference>().ok();
                pod::malformed_secret(problem, image.as_ref().map(|image| &image.registry))
            }
            (Fault::Notice(found), _) => notice::notice(found, node, dispatch::notice),
            (Fault::Detour(detour), _) => match &detour.error {
                NetError::Dns(failure) => dns::skipped_server(failure),
                _ => connect::skipped_address(fault.cause(), detour, node),
            },
            (Fault::File(fault), _) => file::fault(fault, node),
            (Fault::Forecast(found), _) => forecast::forecast(found),
            (Fault::Image(fault), _) => image::fault(fault, node),
            (Fault::Start(fault), _) => start::fault(fault, self.image, &node.platform),
            (
                Fault::Verifier(_)
                | Fault::Store(..)
                | Fault::AtContainerStart(..)
                | Fault::NothingDownloaded
                | Fault::HeldUp(_)
                | Fault::Scanners(_)
                | Fault::Damage(_)
                | Fault::LeakedMounts
                | Fault::Leftover { .. },
                _,
            ) => dispatch::store_fault(fault, self.runtime, node),
            (Fault::BadFile(bad), Some(pull)) => notice::bad_file(bad, pull),
            (Fault::Hint(found), Some(pull)) => hint::hint(found, pull),
            (Fault::Registry(fault), Some(pull)) => registry::fault(fault, pull),
            (Fault::InReusedLayer(fault), Some(pull)) => registry::fault(fault, pull).and(
                "This node has that layer unpacked, so its pull skips it; a node without it would \
                 fail here.",
            ),
            (Fault::Disagreement(found), _) => disagreement::disagreement(found, node),
            (
                Fault::BadFile(_) | Fault::Hint(_) | Fault::Registry(_) | Fault::InReusedLayer(_),
                None,
            ) => dispatch::in_general(fault.cause()),
        }
    }

    fn note(&self, finding: Finding, note: &Note, fault: &Fault) -> Finding {
        let runtime = terms(self.node).name;
        let capitalised = terms(self.node).capitalised;
        match note {
            Note::Mistake(found) => self.pull.iter().fold(finding, |finding, (pull, _)| {
                registry::mistake::lead(finding, found.clone(), pull)
            }),
            Note::PassedOver => fault.registry().into_iter().fold(finding, passed_over),
            Note::NodeHasImage => finding.and(
                "This node already has the image at this digest, so its pull works; a node \
                 without it would fail here.",
            ),
            Note::NodeHasPart => finding.and(
                "This node already has that part, so its own pull would skip it, but the probe \
                 cannot go on without it.",
            ),
            Note::NodeHasBase => finding.and(
                "This node already has the image's lower layers, and the probe makes a second \
                 copy of them, so its own pull needs less room and may fit.",
            ),
            Note::BeyondUnverified => finding
                .and(format!(
                    "The probe got here over TLS that it could not verify, and so sent no login: \
                     {runtime} may well get through."
                ))
                .fix(format!(
                    "To have {runtime} make the real pull, run pullprobe IMAGE --runtime-pull on \
                     the node."
                )),
            Note::WorksAnonymously(login) => auth::works_anonymously(finding, login.as_ref()),
            Note::EndsAtWebSite => finding.and(format!(
                "{capitalised} then goes on to docker.io, which is a web site, so its own error \
                 speaks of text/html or of that host."
            )),
            Note::HubNeverAsked => {
                let route = self.pull.map(|(pull, _)| pull.route);
                registry::odd_image::hub_never_asked(finding, route, self.node)
            }
            Note::OnlyMirrorKnowsDigest => finding
                .and(
                    "This mirror answered for the tag, and upstream does not have what it named. \
                     Upstream's own tag is never asked for.",
                )
                .fix("Or delete the tag from the mirror, so that upstream answers for it."),
            Note::LoginUnderOtherKey { source, key, needed } => {
                self.pull.iter().fold(finding, |it, (pull, _)| {
                    misplaced_login::other_key(it, source, key, needed, pull)
                })
            }
            Note::LoginDisplaced(source) => self
                .pull
                .iter()
                .fold(finding, |it, (pull, _)| misplaced_login::displaced(it, source, fault, pull)),
            Note::Overview => {
                self.pull.iter().fold(finding, |finding, (pull, all)| all.add_to(finding, pull))
            }
            Note::PresentAnyway => finding.fix(
                "The node already has an image of this name, so a pod with imagePullPolicy: \
                 IfNotPresent starts without pulling.",
            ),
            Note::Withheld => finding.and(pod::WITHHELD),
            Note::UnreadLogins => {
                self.pull.iter().fold(finding, |finding, (pull, _)| auth::unread(finding, pull))
            }
            Note::NotFromRegistry { origin, is_present } => {
                origin::instead_of_registry(finding, origin, *is_present, self.image, self.node)
            }
            Note::PerhapsNotFromRegistry(origin) => {
                origin::beside_registry(finding, origin, self.image, self.node)
            }
            Note::RuntimePullWorked => finding.and(format!(
                "{capitalised}'s own pull worked all the same, and the daemon is right."
            )),
            Note::RuntimePullFailed(said) => finding.with("runtime_pull", said),
        }
    }
}

fn passed_over(finding: Finding, fault: &RegistryFault) -> Finding {
    // `--timeout` may have cut the probe's own wait short.
    let cost = match fault.cause {
        Cause::ConnectTimeout => {
            fault.place.endpoint.dial_timeout.unwrap_or(Endpoint::DEFAULT_DIAL_TIMEOUT)
        }
        _ => fault.took,
    };
    let sentence = format!(
        "The pull gets past this, at a cost of about {} for each manifest and layer that meets it.",
        text::duration(cost)
    );
    finding.and(sentence).with("cost_ms", text::millis(cost))
}
