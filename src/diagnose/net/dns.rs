//! Names that do not resolve.

use crate::{
    diagnose::{
        runtime::terms::terms,
        words::{dns_answer, puller},
    },
    model::{
        Cause, Finding,
        observation::{DnsAnswer, DnsFailure, NetFault, ServerReport},
        profile::{NodeProfile, Puller, RESOLV_CONF, ResolverSettings},
        text,
    },
};

pub fn failure(fault: &NetFault, failure: &DnsFailure, node: &NodeProfile) -> Finding {
    let (name, settings) = (fault.host.name(), &node.resolver);
    let what = if fault.path.proxy.is_some() {
        format!("The proxy's name {name}")
    } else {
        name.to_owned()
    };
    let summary = match (failure.server, &failure.answer) {
        (None, _) => format!(
            "{what} is not in /etc/hosts, and /etc/nsswitch.conf does not let DNS be asked."
        ),
        (Some(server), DnsAnswer::Silent(_) | DnsAnswer::Unreachable(_)) => format!(
            "{what} does not resolve: no name server answers (the last one asked was {server})."
        ),
        (Some(server), answer) => {
            format!("{what} does not resolve: name server {server} answers {}.", dns_answer(answer))
        }
    };
    let source = match (&settings.link, settings.defaulted) {
        (_, true) => format!("{RESOLV_CONF} names none, so the loopback addresses are asked"),
        (Some(target), _) => format!("{RESOLV_CONF}, a link to {}", target.display()),
        (None, _) => RESOLV_CONF.into(),
    };
    let servers: Vec<_> = failure.survey.iter().map(|report| server(report, settings)).collect();
    let finding = Finding::new(failure.answer.cause(), summary)
        .with("name_servers", servers)
        .with("named_in", source)
        .with("behind_the_stub", text::list(&settings.behind_stub))
        .with(
            "names_tried",
            (failure.names_tried.len() > 1).then(|| text::list(&failure.names_tried)),
        );
    if is_service_name(name) && node.puller != Puller::GetUrl {
        return finding
            .and(format!(
                "It is a cluster-only Service name (*.svc): {} pulls on the node, which does not \
                 use the cluster's DNS.",
                puller(node)
            ))
            .fix(format!(
                "Give the registry a name that nodes resolve (an Ingress or a NodePort), or map \
                 this one to the Service's address in {hosts} or /etc/hosts.",
                hosts = terms(node).hosts_file
            ))
            .hosts_come_from(node);
    }
    advise(finding, name, failure, node)
}

fn server(report: &ServerReport, settings: &ResolverSettings) -> String {
    let is_unused = settings.unused_servers.contains(&report.server);
    let unused = if is_unused { " (past the third, so never asked)" } else { "" };
    let others = match (&report.resolves, &report.answer) {
        (Some(other), _) => format!("; it does resolve {other}"),
        (None, DnsAnswer::Addresses(_) | DnsAnswer::Silent(_) | DnsAnswer::Unreachable(_)) => {
            String::new()
        }
        (None, _) => "; it resolves no other registry's name either".into(),
    };
    format!("{}{unused}: {}{others}", report.server, dns_answer(&report.answer))
}

fn is_service_name(name: &str) -> bool {
    let labels: Vec<_> = name.trim_end_matches('.').split('.').collect();
    labels.last() == Some(&"svc")
        || (labels.len() > 3 && labels[2..].contains(&"svc"))
        || name.ends_with(".cluster.local")
}

fn advise(finding: Finding, name: &str, failure: &DnsFailure, node: &NodeProfile) -> Finding {
    let knows_it = failure.survey.iter().find(|it| matches!(it.answer, DnsAnswer::Addresses(_)));
    let resolves_others = failure.survey.iter().any(|report| report.resolves.is_some());
    match (knows_it.map(|report| report.server), failure.answer.cause()) {
        (Some(server), _) if Some(server) != failure.server => finding
            .and(format!("{server} does resolve it, but the look-up never gets that far."))
            .fix(format!(
                "Put {server} first in {RESOLV_CONF}, or in whatever generates that file. A \
                 server's \"no such name\" is final, and only three are asked."
            )),
        (Some(server), _) => finding
            .and(format!("Asked again, {server} did resolve it, so the fault comes and goes."))
            .fix("Look for packet loss or overload on the way to that server."),
        _ if failure.server.is_none() => finding
            .fix("Add dns to the hosts line of /etc/nsswitch.conf, or the name to /etc/hosts."),
        (None, Cause::Nxdomain) if resolves_others => finding
            .and(
                "The server resolves other names, so this one is misspelt, filtered, or known \
                 only to another server.",
            )
            .fix(format!(
                "Check the spelling, then have {name} allowed or added on that server. A line in \
                 /etc/hosts works as a stopgap."
            )),
        (None, Cause::Nxdomain) => {
            let which = match node.proxy.https {
                Some(_) => "that applies to this host".into(),
                None => format!("in {}'s environment", puller(node)),
            };
            let mirror = match node.puller {
                Puller::GetUrl => "a file server of its own".into(),
                Puller::Runtime | Puller::Caller | Puller::OnBehalf => {
                    format!("a mirror in {hosts}", hosts = terms(node).hosts_file)
                }
            };
            finding.fix(format!(
                "If the name is right, point {RESOLV_CONF} at a server that knows it. A node that \
                 is meant to be cut off needs {mirror} or HTTPS_PROXY {which}."
            )).hosts_come_from(node)
        }
        (None, Cause::Servfail) => finding.fix(format!(
            "Check that server's forwarders, its DNSSEC validation and whether it serves this \
             node; or name another in {RESOLV_CONF}."
        )),
        (None, _) => finding.fix(format!(
            "Check that the servers in {RESOLV_CONF} are running, and that port 53 (UDP and TCP) \
             is open to them from the node."
        )),
    }
}

pub fn skipped_server(failure: &DnsFailure) -> Finding {
    let (server, answer) = (text::list(failure.server), dns_answer(&failure.answer));
    let question = if failure.only_aaaa { " for IPv6 (AAAA) questions" } else { "" };
    let summary =
        format!("Name server {server} fails{question}: {answer}. Look-ups work in spite of it.");
    let finding =
        Finding::new(failure.answer.cause(), summary).about(&server).with("named_in", RESOLV_CONF);
    let fix = format!("Fix {server} or take it out of {RESOLV_CONF}");
    match failure.answer {
        DnsAnswer::Silent(waited) => finding
            .with("cost_ms", text::millis(waited))
            .fix(format!("{fix}: every new connection waits for it first.")),
        _ => finding.fix(format!("{fix}.")),
    }
}
