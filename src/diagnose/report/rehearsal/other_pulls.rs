//! A fix that moves hosts onto or off a proxy has a script only if the node's other pulls bear it.

use super::sentences::{describe, paragraph};
use crate::{
    diagnose::context::PullContext,
    model::{
        Finding,
        observation::{Change, Fault, Rehearsal, Risk},
        profile::NodeProfile,
    },
    verdict::change,
};

/// `finding` is that of `fault`.
pub fn vet(finding: &mut Finding, fault: &Fault, rehearsals: &[Rehearsal], pull: &PullContext<'_>) {
    let node = pull.node;
    let Some(change) = change::for_fault(fault, pull.route, node).filter(Change::reroutes) else {
        return;
    };
    let mut proposals = rehearsals.iter().map(|rehearsal| &rehearsal.proposal);
    let caution = match proposals.find(|proposal| proposal.change == change) {
        Some(proposal) => proposal.risk.as_ref().map(|risk| caution(risk, &change, node)),
        None => finding.script.is_some().then(|| UNCHECKED.to_owned()),
    };
    if let Some(caution) = caution {
        finding.script = None;
        finding.fix = format!("{}\n{}", paragraph(caution), finding.fix);
    }
}

const UNCHECKED: &str = "The change below was not rehearsed. Check that the node's other pulls \
                         still work with it.";

fn caution(risk: &Risk, change: &Change, node: &NodeProfile) -> String {
    match risk {
        Risk::Breaks { registry, fault } => {
            let met = fault.clone().map_or("get no answer".into(), |fault| {
                format!("meet {}", describe(&Fault::Registry(fault), node))
            });
            let why = match change {
                Change::Exempt(_) => "An entry of NO_PROXY also covers every name below it.",
                _ => "That host must first work through the proxy, or be in NO_PROXY.",
            };
            format!("Careful: with the change below, pulls from {registry} would {met}. {why}")
        }
        Risk::UnknownBlobStore(host) => format!(
            "Careful: the node also pulls from {host}, which did not show its blob store to a \
             request without a login. If it redirects to other hosts, check that the change below \
             leaves them within reach."
        ),
        Risk::UnknownPulls => "Careful: not all of the node's other registries could be checked. \
                               Check that the change below leaves them within reach, with their \
                               token services and blob stores."
            .into(),
    }
}
