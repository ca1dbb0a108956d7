//! A proxy or a CA that is on the node, where the runtime does not look.

use std::{path::Path, sync::Arc};

use crate::{
    diagnose::{
        context::PullContext,
        runtime::terms::terms,
        words::{capitalised_puller, env_source, puller},
    },
    model::{
        Cause, Finding,
        observation::{Hint, UnloadedCa},
        profile::{Endpoint, NodeProfile, Route},
    },
    verdict::change,
};

pub fn hint(hint: &Hint, pull: &PullContext<'_>) -> Finding {
    let PullContext { node, route, .. } = *pull;
    let host = if let Hint::CaElsewhere { host, .. } = hint { host } else { &route.registry };
    let change = change::for_hint(hint, route, node);
    describe(hint, route, node).make_change(Some(&change), host, Some(route), node)
}

fn describe(hint: &Hint, route: &Route, node: &NodeProfile) -> Finding {
    let found =
        |summary: String| Finding::new(hint.cause(), summary).with("environment", env_source(node));
    match hint {
        Hint::ProxyElsewhere { proxy, file, .. } => {
            let variable = proxy.variable.to_uppercase();
            let place =
                file.as_ref().map_or("This shell".into(), |file| file.display().to_string());
            let summary = format!(
                "{place} sets {variable} to {proxy}, and {} runs without it, so it goes direct.",
                puller(node)
            );
            found(summary).about(variable)
        }
        Hint::OnlyHttpProxy { .. } => found(format!(
            "{} has HTTP_PROXY and no HTTPS_PROXY, and Go uses only the second for https hosts.",
            capitalised_puller(node)
        ))
        .about("HTTPS_PROXY"),
        Hint::NoProxyRange { host, address, range } => found(format!(
            "{} goes through the proxy, though it resolves to {address} and NO_PROXY holds \
             {range}: Go matches ranges only against hosts written as addresses.",
            host.name()
        )),
        Hint::NotReloaded { file } => not_reloaded(file, route, node),
        Hint::CaElsewhere { host, file, why } => {
            let summary = format!(
                "{} would verify {host}, but {} does not load it: {}.",
                file.display(),
                puller(node),
                why_unloaded(*why, node)
            );
            Finding::new(hint.cause(), summary).with("file", file)
        }
    }
}

fn not_reloaded(file: &Path, route: &Route, node: &NodeProfile) -> Finding {
    let sources = |endpoints: &[Arc<Endpoint>]| {
        let source = |endpoint: &Arc<Endpoint>| {
            let insecure = if endpoint.tls.files.skip_verify { " (insecure)" } else { "" };
            format!("{}{insecure}", endpoint.host())
        };
        let all: Vec<_> = endpoints.iter().map(source).collect();
        if all.is_empty() { "no host".into() } else { all.join(", then ") }
    };
    let summary = format!(
        "{} has an edit that the running {} has not loaded. For this image it tries {}; after a \
         reload it will try {}.",
        file.display(),
        terms(node).name,
        sources(route.endpoints.as_deref().unwrap_or_default()),
        sources(route.after_reload.as_ref().map_or(&[], |pending| &pending.endpoints))
    );
    Finding::new(Cause::ConfigStale, summary).about(file.display()).with("file", file)
}

fn why_unloaded(why: UnloadedCa, node: &NodeProfile) -> String {
    match why {
        UnloadedCa::InShell(variable) => format!("only this shell has it, through {variable}"),
        UnloadedCa::Staged => "it has not been added to the system's bundle".into(),
        UnloadedCa::InHostsDir => terms(node).loose_ca.into(),
        UnloadedCa::NotForTokens => {
            "a registry's own CAs do not count for its token service".into()
        }
        UnloadedCa::Replaced => {
            "its SSL_CERT_FILE or SSL_CERT_DIR takes the place of the system's roots".into()
        }
    }
}
