//! Requests for a manifest or a blob that get an HTTP error, or cannot be made at all.

use super::transfer::with_digest;
use crate::{
    diagnose::{
        context::PullContext,
        remedy::Command,
        runtime::terms::terms,
        words::{self, puller, wanted},
    },
    model::{
        Cause, Finding, Host, Quoted,
        observation::{Refusal, RegistryFault, Role, Want},
        profile::NodeProfile,
        text,
    },
};

/// Adds the request and the answer as evidence.
pub fn with_refusal(finding: Finding, refusal: &Refusal) -> Finding {
    let finding = finding
        .with("request", format!("{} {}", refusal.method, refusal.url))
        .with("status", refusal.status.as_u16())
        .with("body", &refusal.said);
    let server_matters = matches!(refusal.status.as_u16(), 400 | 403 | 500..);
    let headers = refusal.headers.iter().filter(|(name, _)| name != "server" || server_matters);
    headers
        .fold(finding, |finding, (name, value)| {
            finding.with(&name.as_str().replace('-', "_"), value)
        })
        .with("proxy", refusal.path.proxy.as_ref().map(ToString::to_string))
}

pub fn refused(fault: &RegistryFault, refusal: &Refusal, pull: &PullContext<'_>) -> Finding {
    let (host, what, status) =
        (&fault.place.host, wanted(&fault.place.want), words::status(refusal));
    let (login, found) =
        (fault.place.login.as_ref(), |summary: String| Finding::new(fault.cause, summary));
    let mut finding = match fault.cause {
        _ if refusal.get_works => found(format!(
            "{host} answers {status} to HEAD for {what}, though GET works. A pull starts with \
             HEAD, and falls back to GET only after a 405."
        ))
        .fix(
            "Allow HEAD in the registry, and in any proxy, firewall or signed URL in front of it.",
        ),
        Cause::ManifestNotFound | Cause::LayerNotFound => missing(fault, refusal, pull),
        Cause::ManifestRateLimited | Cause::LayerRateLimited => {
            let who = login
                .map_or("this node's address, as it pulls anonymously".into(), ToString::to_string);
            found(format!(
                "{host} answers {status} for {what}: the rate limit or pull quota is used up for \
                 {who}."
            ))
            .fix(format!(
                "Wait for the window to pass, pull with a login that has a higher quota, or put a \
                 pull-through cache in front (a mirror in {hosts}).",
                hosts = terms(pull.node).hosts_file
            ))
            .hosts_come_from(pull.node)
        }
        Cause::RefusedByPolicy => {
            let fix = "Use an image that meets that policy (rebuilt, signed or scanned), or have \
                       the registry's owner make an exception. No setting of the node's will help.";
            found(format!("{host} refuses this image by a policy ({status}){}", quotation(refusal)))
                .fix(fix)
        }
        Cause::ManifestForbidden | Cause::LayerForbidden => {
            let fix = if fault.place.role == Role::Endpoint {
                "The body says who refuses: the registry (rights, a policy such as scanning or \
                 signing, a blocked address or region) or a web filter on the way."
            } else {
                "This host only stores content. Have it allowed in any web filter, proxy or VPC \
                 endpoint policy; if the body speaks of a signature or expiry, check the \
                 registry's storage keys and clock."
            };
            found(format!("{host} refuses {what} ({status}){}", quotation(refusal)))
                .with("identity", login.map(ToString::to_string))
                .fix(fix)
        }
        _ => {
            let (rest, fix) = other_error(fault, refusal, pull.node);
            let finding = found(format!("{host} answers {status} {rest}")).fix(fix);
            let is_the_entrys = refusal.wants_tls || refusal.authorizations > 1;
            if is_the_entrys { finding.hosts_come_from(pull.node) } else { finding }
        }
    };
    if let Some(proxy) = refusal.path.proxy.as_ref().filter(|_| !refusal.path.is_tls) {
        let (proxy, name, puller) = (&proxy.host, host.name(), puller(pull.node));
        finding = finding
            .and(format!(
                "It went as plain HTTP through the proxy {proxy}, so that answer may be the \
                 proxy's own."
            ))
            .fix(format!("If {name} is internal, add it to {puller}'s NO_PROXY."));
    }
    with_refusal(finding, refusal)
}

/// The end of a sentence, with the body's own words if it has any.
pub fn quotation(Refusal { said, .. }: &Refusal) -> String {
    if said.is_empty() { ".".into() } else { format!(": \"{said}\".") }
}

/// The rest of the summary after the status, and the fix.
fn other_error(fault: &RegistryFault, refusal: &Refusal, node: &NodeProfile) -> (String, String) {
    let what = wanted(&fault.place.want);
    match refusal.status.as_u16() {
        400 if refusal.wants_tls && !refusal.path.is_tls => (
            "over plain HTTP, as a port that speaks HTTPS does.".into(),
            format!(
                "Name the host with https:// in its {hosts} or mirror entry.",
                hosts = terms(node).hosts_file
            ),
        ),
        400 | 416 | 501 if refusal.has_range => (
            format!("for {what}, probably because it was asked for with a Range header."),
            terms(node).range_fix.into(),
        ),
        400 if refusal.authorizations > 1 => (
            format!(
                "for {what}. The request had two Authorization headers: the answer to its \
                 challenge, and a configured one."
            ),
            format!(
                "In {hosts}, spell that header Authorization, with a capital A only, and the token \
                 will replace it.",
                hosts = terms(node).hosts_file
            ),
        ),
        400 if refusal.authorizations > 0 && fault.place.role != Role::Endpoint => (
            format!(
                "for {what}. It was sent the registry's Authorization header, which Go keeps \
                 within a domain, and object stores refuse that beside a signed URL."
            ),
            "Give the store a name outside the registry's domain, or turn the registry's \
             redirects off."
                .into(),
        ),
        400 => (
            format!("for {what}."),
            "The body says what the server objects to. Check the image's name, and the path of \
             any mirror, against it."
                .into(),
        ),
        _ => (
            format!("for {what}."),
            "The fault is on the server's side: look at the registry's log, its storage, and any \
             load balancer or upstream behind it."
                .into(),
        ),
    }
}

fn missing(fault: &RegistryFault, refusal: &Refusal, pull: &PullContext<'_>) -> Finding {
    let (host, endpoint, want) = (&fault.place.host, &fault.place.endpoint, &fault.place.want);
    let name = format!("{}{}", endpoint.repository(pull.reference), pull.reference.suffix());
    let copy = Command::CopyImage { from: pull.reference, to: endpoint };
    let summary = match want {
        Want::Resolve if endpoint.is_mirror => {
            let summary = format!("The mirror {} does not have {name}.", endpoint.host());
            let finding = Finding::new(fault.cause, summary)
                .command("Push it there, from a machine that reaches both:", copy);
            return doubt_mirror_path(finding, &endpoint.address.path, refusal, pull.node);
        }
        Want::Resolve => {
            let finding = Finding::new(fault.cause, format!("{host} has no {name}."));
            return missing_tag(finding, &refusal.nearest_tags, pull.reference.tag());
        }
        Want::Manifest { is_child: true, .. } => {
            format!("The index of {name} lists {}, which {host} does not have.", wanted(want))
        }
        Want::Manifest { .. } | Want::Config(_) | Want::Layer { .. } => {
            format!("{host} does not have {} of {name}, though the name resolves.", wanted(want))
        }
    };
    let finding = with_digest(fault, summary)
        .and("The image was probably copied in part, or garbage collection removed a piece of it.");
    if endpoint.is_mirror {
        finding.command("Copy it again, with every platform:", copy)
    } else {
        finding.fix("Push the image again, with every platform.")
    }
}

fn doubt_mirror_path(
    finding: Finding,
    path: &str,
    refusal: &Refusal,
    node: &NodeProfile,
) -> Finding {
    if refusal.url.as_str().matches("/v2/").count() > 1 && terms(node).has_host_options {
        finding
            .fix(format!(
                "The path holds /v2 twice, so its {hosts} entry probably needs override_path = \
                 true.",
                hosts = terms(node).hosts_file
            ))
            .hosts_come_from(node)
    } else if !path.contains("/v2") {
        finding.fix(
            "But the path lacks /v2, so try adding that first. It is not added under \
             override_path, nor to a legacy endpoint that has a path, even just a slash.",
        )
    } else {
        finding
    }
}

/// The nearest tags are only evidence: another release of a database can ruin its data.
fn missing_tag(finding: Finding, nearest: &[Quoted], wanted: Option<&str>) -> Finding {
    let finding = if nearest.is_empty() {
        finding
    } else {
        finding
            .and("The repository exists, but not this tag.")
            .with("nearest_tags", text::list(nearest))
    };
    match (nearest.first(), wanted) {
        (Some(_), Some("latest")) => finding.fix(
            "Give the tag of the release that you mean: without one, latest is meant, which this \
             repository lacks.",
        ),
        (Some(_), _) => finding.fix(
            "Push this tag, or check that its build has finished and that it was not cleaned away. \
             A tag that looks similar is another release, and no safe substitute.",
        ),
        (None, Some("latest")) => finding.fix(
            "Check the repository's name, and give a tag: without one, latest is meant, which \
             many repositories lack.",
        ),
        (None, _) => finding.fix(
            "Check the spelling of the repository and the tag or digest, and that the image was \
             pushed and not cleaned away.",
        ),
    }
}

pub fn not_http(fault: &RegistryFault, said: &Quoted) -> Finding {
    let summary = format!(
        "The reply from {} is not HTTP that can be read, or its headers are over the limit: \
         {said}.",
        fault.place.host
    );
    let fix = "Check that a registry, and nothing else, answers on this port, and with the scheme \
               that is configured; then look for a proxy that alters its headers.";
    Finding::new(fault.cause, summary).fix(fix)
}

pub fn endless_redirects(fault: &RegistryFault, hosts: &[Host]) -> Finding {
    let mut hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    hosts.dedup();
    hosts.truncate(4);
    let what = wanted(&fault.place.want);
    let summary = format!("The request for {what} is redirected ten times, and Go stops there.");
    let fix = "A proxy in front of the registry probably ends TLS without setting \
               X-Forwarded-Proto, or sends clients to a login page.";
    Finding::new(fault.cause, summary).with("redirects", hosts.join(" → ")).fix(fix)
}

pub fn bad_header(fault: &RegistryFault, name: &Quoted, pull: &PullContext<'_>) -> Finding {
    let summary = format!(
        "No request can be sent to {}: its configured header {name} holds a character that HTTP \
         forbids, such as a line break.",
        fault.place.host
    );
    let fix = "Correct that header. If base64 made its value, use base64 -w0.";
    Finding::new(fault.cause, summary).with("file", &pull.route.source).fix(fix)
}

pub fn no_hosts(pull: &PullContext<'_>) -> Finding {
    let summary = format!(
        "No host for {} has the capabilities that this pull needs: pull, and resolve for a tag.",
        pull.reference.registry
    );
    let fix = "Give at least one host capabilities = [\"pull\", \"resolve\"].";
    Finding::new(Cause::NoHosts, summary).with("file", &pull.route.source).fix(fix)
}
