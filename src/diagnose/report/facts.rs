//! A node's settings in a form that compares: with no path, pid or count that differs by chance.

use super::settings;
use crate::{
    diagnose::{
        runtime::{dispatch, terms::terms},
        words,
    },
    model::{
        Digest, KindKey, NodeFacts, Quoted,
        observation::{RootSurvey, SettingsSurvey},
        profile::{Endpoint, NodeProfile, Route},
        text,
    },
};

pub fn facts(node: &NodeProfile, survey: &SettingsSurvey, roots: &RootSurvey) -> NodeFacts {
    let line = |line: String| text::printable(&line, 2000);
    let proxies = [&node.proxy.https, &node.proxy.http].into_iter().flatten().map(settings::proxy);
    let no_proxy = survey.no_proxy.iter().map(|list| format!("NO_PROXY={list}"));
    let own_logins = survey
        .runtime_logins
        .iter()
        .map(|it| format!("{capitalised}'s own, for {it}", capitalised = terms(node).capitalised));
    let routes = survey.routes.iter().map(|route| line(settings::registry_name(route)));
    let cas = routes.clone().zip(roots.by_route.iter().map(|roots| names(roots)));
    NodeFacts {
        puller: dispatch::puller_kind(node).into(),
        sandbox_image: line(node.sandbox_image().into()),
        hosts: routes.zip(survey.routes.iter().map(|route| hosts(route))).collect(),
        host_cas: cas.filter(|(_, cas)| !cas.is_empty()).collect(),
        proxy: proxies.chain(no_proxy).map(line).collect(),
        roots: names(&roots.system),
        rules: node.runtime.pull_rules().into_iter().map(line).collect(),
        name_servers: settings::name_servers(&node.resolver).map(line).collect(),
        kind: KindKey::new(node, survey, |_| false).with_roots(roots),
        logins: survey.logins.iter().map(words::login_list).chain(own_logins).map(line).collect(),
        free_bytes: survey.disk.as_ref().map(|usage| usage.free_bytes),
        time: None,
        clock_ahead_seconds: None,
    }
}

fn names(roots: &[(Quoted, Digest)]) -> Vec<String> {
    let name = |(name, fingerprint): &(Quoted, Digest)| format!("{name} ({})", fingerprint.short());
    let mut names: Vec<_> = roots.iter().map(name).collect();
    names.sort();
    names.dedup();
    names
}

fn hosts(route: &Route) -> Vec<String> {
    let host = |endpoint: &Endpoint| {
        let client = (!endpoint.tls.clients.is_empty()).then(|| "a client certificate".into());
        text::printable(&settings::endpoint_with(endpoint, client), 2000)
    };
    match &route.endpoints {
        Ok(endpoints) => endpoints.iter().map(|it| host(it)).collect(),
        Err(bad) => vec![format!("none, because of {}", bad.cause())],
    }
}
