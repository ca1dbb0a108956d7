//! `pullprobe settings`: what was found, and where each setting came from.

use std::path::Path;

use super::{finding::node_finding, result, what_if};
use crate::{
    diagnose::{
        runtime::{dispatch, notice::file_problem, terms::terms},
        words,
    },
    model::{
        NodeFacts, SCHEMA_VERSION, Setting, SettingsReport,
        observation::{DaemonFault, Fault, KubeletSummary, SettingsSurvey, ShellVariable},
        profile::{
            ANY_REGISTRY, Endpoint, NodeProfile, Proxy, RESOLV_CONF, ResolverSettings, Route,
            RouteFault, Threshold,
        },
        text,
    },
    verdict::{self, Problem},
};

pub fn settings_report(node: &NodeProfile, survey: &SettingsSurvey) -> SettingsReport {
    let outcome = verdict::start::runtime(&survey.runtime, node);
    let notices = node.notices.iter().chain(survey.routes.iter().flat_map(|route| &route.notices));
    let notices = notices.cloned().map(Fault::Notice).map(Problem::from);
    let passed_over = survey.runtime.passed_over.clone();
    let passed_over = passed_over.map(|runtime| Fault::Daemon(DaemonFault::Unfollowed(runtime)));
    let of_runtime = outcome.problem().cloned().into_iter().chain(passed_over.map(Problem::from));
    let problems = verdict::distinct(of_runtime.chain(notices));
    let mut settings = node_settings(node, survey);
    if !survey.only_in_shell.is_empty() {
        let variables = survey.only_in_shell.iter().map(|&variable| shell_variable(variable, node));
        settings.push(Setting::new("only in this shell", variables, None));
    }
    settings.extend(survey.routes.iter().map(|route| route_setting(route)));
    let warning = |problem: Problem| {
        let mut finding = node_finding(problem.fault, node, &survey.runtime);
        what_if::drop_script(&mut finding, node);
        finding
    };
    SettingsReport {
        schema_version: SCHEMA_VERSION,
        node: result::node(node, &survey.runtime),
        settings,
        warnings: problems.into_iter().map(warning).collect(),
        verdict: outcome.verdict(),
    }
}

fn node_settings(node: &NodeProfile, survey: &SettingsSurvey) -> Vec<Setting> {
    let proxies = [&node.proxy.https, &node.proxy.http].into_iter().flatten().map(proxy);
    let no_proxy = survey.no_proxy.iter().map(|list| format!("NO_PROXY={list}"));
    let own_logins = survey
        .runtime_logins
        .iter()
        .map(|it| format!("{capitalised}'s own, for {it}", capitalised = terms(node).capitalised));
    let mut settings = vec![Setting::new("distribution", [node.layout().name], None)];
    settings.extend(dispatch::settings(node, survey));
    settings.extend([
        Setting::new("proxy", proxies.chain(no_proxy), Some(&words::env_source(node))),
        Setting::new("trust", words::root_sources(&node.roots), None),
        Setting::new("name servers", name_servers(&node.resolver), Some(&RESOLV_CONF)),
        Setting::new("kubelet", survey.kubelet.iter().flat_map(kubelet), None),
        Setting::new("logins", survey.logins.iter().map(words::login_list).chain(own_logins), None),
    ]);
    settings
}

pub(super) fn proxy(proxy: &Proxy) -> String {
    let login = if proxy.login.is_some() { " (with a login)" } else { "" };
    format!("{}={proxy}{login}", proxy.variable)
}

pub(super) fn name_servers(resolver: &ResolverSettings) -> impl Iterator<Item = String> {
    let ResolverSettings { servers, ndots, timeout, attempts, search, .. } = resolver;
    let options = format!("ndots:{ndots} timeout:{} attempts:{attempts}", timeout.as_secs());
    let search = (!search.is_empty()).then(|| format!("search {}", search.join(" ")));
    [text::list(servers), options].into_iter().chain(search)
}

fn kubelet(KubeletSummary { pid, eviction }: &KubeletSummary) -> impl Iterator<Item = String> {
    let show = |threshold: &Threshold| match threshold {
        Threshold::Share(share) => format!("{:.0}%", share * 100.0),
        Threshold::Amount(amount) => amount.to_string(),
    };
    let least = |verb: &str, all: &[Threshold], unit: &str| {
        (!all.is_empty())
            .then(|| format!("{verb} below {} of {unit} free", text::list(all.iter().map(show))))
    };
    let lines = [
        Some(format!("pid {pid}")),
        least("evicts", &eviction.bytes, "bytes"),
        least("evicts", &eviction.inodes, "inodes"),
        least("deletes unused images", eviction.image_gc.as_slice(), "bytes"),
    ];
    lines.into_iter().flatten()
}

fn shell_variable(
    ShellVariable { variable, daemon_has_it }: ShellVariable,
    node: &NodeProfile,
) -> String {
    let runtime = terms(node).name;
    if daemon_has_it {
        format!("{variable}, which differs from {runtime}'s")
    } else {
        format!("{variable}, which {runtime} lacks")
    }
}

fn route_setting(route: &Route) -> Setting {
    let hosts = match &route.endpoints {
        Ok(endpoints) => endpoints.iter().map(|it| endpoint(it)).collect(),
        Err(RouteFault::File(bad)) => {
            vec![format!("every pull fails: {}: {}", bad.path.display(), file_problem(bad))]
        }
        Err(fault) => vec![format!("every pull fails: {}", fault.cause())],
    };
    let registry = registry_name(route);
    let source = route.source.as_ref().map(|source| source as &dyn AsRef<Path>);
    Setting::new(&format!("hosts for {registry}"), hosts, source)
}

pub(super) fn registry_name(route: &Route) -> String {
    match route.registry.name() {
        ANY_REGISTRY => NodeFacts::ANY_REGISTRY.into(),
        _ => route.registry.to_string(),
    }
}

fn endpoint(endpoint: &Endpoint) -> String {
    let files = &endpoint.tls.files;
    let cas = files.ca.iter().map(|file| format!("ca {}", file.display()));
    let clients = files.clients.iter().map(|(file, _)| format!("client {}", file.display()));
    endpoint_with(endpoint, cas.chain(clients))
}

pub(super) fn endpoint_with(
    endpoint: &Endpoint,
    notes: impl IntoIterator<Item = String>,
) -> String {
    let files = &endpoint.tls.files;
    let switches = [
        (files.skip_verify, "skip_verify"),
        (!endpoint.resolves, "no resolve"),
        (!endpoint.pulls, "no pull"),
    ];
    let notes: Vec<_> = (notes.into_iter())
        .chain(endpoint.headers.iter().map(|(name, _)| format!("header {name}")))
        .chain(switches.into_iter().filter(|(on, _)| *on).map(|(_, name)| name.to_owned()))
        .collect();
    let name = match endpoint.address.host.name() {
        ANY_REGISTRY => "the registry itself".into(),
        _ => endpoint.to_string(),
    };
    if notes.is_empty() { name } else { format!("{name} ({})", text::list(notes)) }
}
