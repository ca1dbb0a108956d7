//! Where containerd's own answer differs from the probe's. The daemon is right.

use super::terms::terms;
use crate::{
    diagnose::{
        brief, catalog,
        remedy::{Remedy, containers_go_on},
    },
    model::{
        Cause, Finding, Host, Quoted, Stage,
        observation::{Disagreement, RegistryFault},
        profile::{NodeProfile, Notice},
    },
    verdict::change,
};

pub fn disagreement(disagreement: &Disagreement, node: &NodeProfile) -> Finding {
    let runtime = terms(node).name;
    match disagreement {
        Disagreement::Fails { cause, host, said } => fails(*cause, host.as_ref(), said, node),
        Disagreement::GetsPast { fault, said } => gets_past(fault, said, node),
        Disagreement::MirrorInDoubt => {
            let summary = format!(
                "Only a mirror has this image, and {runtime}'s config has changed since it \
                 started, so it may not use that mirror yet."
            );
            let lead = format!(
                "To find out, run pullprobe IMAGE --runtime-pull on the node. Or restart \
                 {runtime}{}:",
                containers_go_on(node)
            );
            Finding::new(disagreement.cause(), summary)
                .with("config", node.daemon().map(|daemon| &daemon.config_files))
                .remedy(&lead, Remedy::Reload, node)
        }
    }
}

/// The daemon fails at a host that works for the probe.
pub fn on_host(fault: &RegistryFault, said: &Quoted, node: &NodeProfile) -> Finding {
    let host = &fault.place.host;
    if fault.cause != Cause::TrustStale {
        return fails(fault.cause, Some(host), said, node);
    }
    let summary = format!(
        "The node's trust files verify {host}, so {others} work, but the running {runtime} refuses \
         it: it loaded its roots before the CA was added.",
        others = terms(node).other_clients,
        runtime = terms(node).name
    );
    let changed: Vec<_> = node.new_root_files.iter().map(|file| &file.path).collect();
    Finding::new(fault.cause, summary)
        .with("changed_since_start", changed)
        .with(terms(node).said_key, said)
        .make_change(change::for_registry(fault).as_ref(), host, None, node)
}

fn fails(cause: Cause, host: Option<&Host>, said: &Quoted, node: &NodeProfile) -> Finding {
    let place = host.map(|host| format!(" at {host}")).unwrap_or_default();
    let summary = match node.daemon() {
        Some(_) => format!(
            "{capitalised} itself fails{place}, though by the settings that the probe can read it \
             should not. The daemon is right.",
            capitalised = terms(node).capitalised
        ),
        None => format!("The runtime's own pull fails{place}."),
    };
    let finding = Finding::new(cause, summary).with(terms(node).said_key, said);
    let stale = node.notices.iter().filter_map(|notice| match notice {
        Notice::Stale { file, .. } => Some(file),
        _ => None,
    });
    let stale: Vec<_> = stale.collect();
    if stale.is_empty() {
        return finding.fix(catalog::entry(cause).fix);
    }
    let lead =
        format!("Its config changed after it started, so restart it{}:", containers_go_on(node));
    finding.with("changed_since_start", stale).remedy(&lead, Remedy::Reload, node)
}

fn gets_past(fault: &RegistryFault, said: &Quoted, node: &NodeProfile) -> Finding {
    let runtime = terms(node).name;
    let why = match fault.stage() {
        Stage::Tls => {
            "It probably still holds a root that has left the trust files, or Go accepts what the \
             probe's TLS cannot."
        }
        Stage::Dns if !node.resolver.other_sources.is_empty() => {
            "It probably resolves the name through another source in /etc/nsswitch.conf."
        }
        _ => "It probably runs with other settings than its files now hold.",
    };
    let (host, cause) = (&fault.place.host, fault.cause);
    let summary = format!(
        "The probe fails at {host} ({cause}), but the running {runtime} gets past that, and the \
         daemon is right. {why}"
    );
    let fix = format!(
        "If a file changed, fix it before {runtime} next restarts, or pulls will fail then. On \
         the node, pullprobe IMAGE --runtime-pull has {runtime} make the real pull."
    );
    Finding::new(Cause::RuntimeDisagrees, summary)
        .with("probe_saw", brief::registry(fault, node))
        .with(terms(node).said_key, format!("{said} (asked for an image that cannot exist)"))
        .fix(fix)
}
