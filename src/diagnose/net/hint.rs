//! A proxy or a CA that is on the node, where containerd does not look.

use std::path::Path;

use crate::{
    diagnose::{
        context::PullContext,
        remedy::{Ca, EnvChange, HostSetting, Remedy, then_restart},
        runtime::terms::terms,
        words::{capitalised_puller, env_source, puller},
    },
    model::{
        Cause, Finding, Host,
        observation::{Hint, UnloadedCa},
    },
};

const SET_PROXY: &str = "Set it, with a NO_PROXY that names every host that must stay direct:";

pub fn hint(hint: &Hint, pull: &PullContext<'_>) -> Finding {
    let node = pull.node;
    let found =
        |summary: String| Finding::new(hint.cause(), summary).with("environment", env_source(node));
    match hint {
        Hint::ProxyElsewhere { proxy, file, no_proxy } => {
            let variable = &proxy.variable.to_uppercase();
            let place =
                file.as_ref().map_or("This shell".into(), |file| file.display().to_string());
            let summary = format!(
                "{place} sets {variable} to {proxy}, and {} runs without it, so it goes direct.",
                puller(node)
            );
            let change = EnvChange::Proxy { variable, proxy, no_proxy, set_in: file.as_deref() };
            found(summary).about(variable).remedy(SET_PROXY, Remedy::SetEnv(change), node)
        }
        Hint::OnlyHttpProxy { proxy, no_proxy } => {
            let summary = format!(
                "{} has HTTP_PROXY and no HTTPS_PROXY, and Go uses only the second for https \
                 hosts.",
                capitalised_puller(node)
            );
            let variable = "HTTPS_PROXY";
            let change = EnvChange::Proxy { variable, proxy, no_proxy, set_in: None };
            found(summary).about(variable).remedy(SET_PROXY, Remedy::SetEnv(change), node)
        }
        Hint::NoProxyRange { host, address, range } => {
            let name = host.name();
            let summary = format!(
                "{name} goes through the proxy, though it resolves to {address} and NO_PROXY \
                 holds {range}: Go matches ranges only against hosts written as addresses."
            );
            let lead = format!("Add {name} to NO_PROXY:");
            found(summary).remedy(&lead, Remedy::SetEnv(EnvChange::Exempt(host)), node)
        }
        Hint::CaElsewhere { host, file, why } => ca_elsewhere(host, file, *why, pull),
    }
}

fn ca_elsewhere(host: &Host, file: &Path, why: UnloadedCa, pull: &PullContext<'_>) -> Finding {
    let node = pull.node;
    let found = |reason: &str| {
        let summary = format!(
            "{} would verify {host}, but {} does not load it: {reason}.",
            file.display(),
            puller(node)
        );
        Finding::new(Cause::CaIgnored, summary).with("file", file)
    };
    let ca = || Ca::on_node(host, file);
    let add = |finding: Finding| {
        finding.remedy("Add it to the node's roots:", Remedy::TrustCa(ca()), node)
    };
    match why {
        UnloadedCa::InShell(variable) => {
            add(found(&format!("only this shell has it, through {variable}")))
        }
        UnloadedCa::Staged => add(found("it has not been added to the system's bundle")),
        UnloadedCa::InHostsDir => {
            let finding = found(terms(node).loose_ca);
            let Some(endpoint) = pull.route.endpoint_for(host) else {
                return add(finding);
            };
            let setting = HostSetting::Ca(ca());
            let remedy = Remedy::SetOnHost { route: pull.route, endpoint, setting };
            finding.remedy("Put it where it counts:", remedy, node)
        }
        UnloadedCa::Replaced => {
            let then = then_restart(node);
            found("its SSL_CERT_FILE or SSL_CERT_DIR takes the place of the system's roots").fix(
                format!(
                    "Add that CA to the file that the variable names, or unset the variable{then}."
                ),
            )
        }
    }
}
