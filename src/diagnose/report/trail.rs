//! The trail and the stages, as the report has them.

use std::path::Path;

use crate::{
    diagnose::{
        brief, file,
        runtime::{dispatch, terms::terms},
        words,
    },
    model::{
        Stage, StageResult, Step,
        observation::{Access, DnsOrigin, Event, LayerCheck, Pull, Resolution, TrailEntry},
        profile::{HOSTS, NodeProfile, Route},
        text,
    },
    verdict::{SkipReason, StageVerdict},
};

const DETAIL_LIMIT: usize = 300;

pub fn stage(verdict: &StageVerdict, node: &NodeProfile) -> StageResult {
    let reason = verdict.skipped.map(|reason| match reason {
        SkipReason::BeyondDepth => "beyond manifest depth",
        SkipReason::NoRuntime => terms(node).not_asked,
        SkipReason::AlreadyPresent => {
            "the image is already present, and the pull policy asks no more"
        }
        SkipReason::NodeHasImage => "the node has this image, so its pull stops at the manifest",
        SkipReason::PlainHttp => "plain HTTP",
        SkipReason::CouldNotFinish => "could not be finished",
        SkipReason::CutShort => "not finished",
        SkipReason::FailedElsewhere => "tried without success",
        SkipReason::NotReached => "not reached",
    });
    StageResult {
        stage: verdict.stage,
        status: verdict.status,
        duration_ms: text::millis(verdict.took),
        reason: reason.map(String::from),
    }
}

/// There is no `pull` on the way to a file.
pub fn step(
    TrailEntry { event, host, took }: &TrailEntry,
    pull: Option<&Pull>,
    node: &NodeProfile,
) -> Step {
    Step {
        stage: event.stage(),
        status: event.status(),
        host: host.clone(),
        detail: text::printable(&detail(event, pull, node), DETAIL_LIMIT),
        duration_ms: text::millis(*took),
        redirect: matches!(event, Event::Redirected { .. }),
        certificate_expires: if let Event::Handshake { expires, .. } = event {
            *expires
        } else {
            None
        },
        addresses: match event {
            Event::Resolved(resolution) => resolution.addresses.clone(),
            _ => Vec::new(),
        },
    }
}

fn detail(event: &Event, pull: Option<&Pull>, node: &NodeProfile) -> String {
    let runtime = terms(node).name;
    let reference = pull.and_then(|pull| pull.reference.as_ref().ok());
    let route = pull.and_then(|it| Some(&it.registry.as_ref()?.route));
    match event {
        Event::NameParsed => text::list(reference),
        Event::UrlParsed => "a valid URL".into(),
        Event::DaemonAnswered => text::list(node.runtime.socket().map(Path::display)),
        Event::RouteChosen => text::list(route.map(|route| hosts(route, node))),
        Event::Resolved(resolution) => resolved(resolution),
        Event::Connected(address) => address.to_string(),
        Event::Tunnelled { to, proxy } => format!("{to} through {proxy}"),
        Event::Handshake { issuer: Some(issuer), expires: Some(expires), checked_at } => {
            let left = text::duration(expires.duration_since(*checked_at).unsigned_abs());
            format!("issued by {issuer}, {left} left")
        }
        Event::Handshake { .. } if pull.is_none() => "not verified (--no-verify)".into(),
        Event::Handshake { .. } => format!("not verified ({})", terms(node).unverified),
        Event::Admitted(access) => admitted(access),
        Event::Redirected { status, to, to_plain_http, .. } => {
            format!("{status} to {}{to}", if *to_plain_http { "http://" } else { "" })
        }
        Event::DigestFound { method, digest } => {
            let tag = reference.and_then(|reference| reference.tag());
            format!("{method} {} → {}", tag.unwrap_or("by digest"), digest.short())
        }
        Event::ManifestRead { platform, layers, bytes } => {
            let platform = platform.as_ref().map(|it| format!("{it}: ")).unwrap_or_default();
            format!("{platform}{}, {}", text::count(*layers, "layer"), text::bytes(*bytes))
        }
        Event::LayersRead { check, layers, hosts } => {
            let layers = text::count(*layers, "layer");
            let what = match check {
                LayerCheck::FirstBytes => format!("first bytes of {layers}"),
                LayerCheck::Verified | LayerCheck::VerifiedAbove(_) => format!("{layers} verified"),
                LayerCheck::Stored { bytes, .. } => format!("{} stored", text::bytes(*bytes)),
            };
            let from = if hosts.is_empty() { "" } else { " from " };
            format!("{what}{from}{}{}", text::list(hosts), reuse(*check))
        }
        Event::Unpacked(_)
        | Event::Unmounted
        | Event::NothingMounted
        | Event::DamageFound
        | Event::StoreFailed(..) => dispatch::store_step(event, node),
        Event::RuntimePull { worked: true } => {
            format!("{runtime}'s own pull worked, and the image is now on the node")
        }
        Event::RuntimePull { worked: false } => {
            format!("{runtime}'s own pull did not work")
        }
        Event::FileBegan { size: Some(size) } => format!("first bytes of {}", text::bytes(*size)),
        Event::FileBegan { size: None } => "first bytes".into(),
        Event::FileFailed(fault) => file::brief(fault, node),
        Event::RegistryFailed(fault) => brief::registry(fault, node),
        Event::Stopped(Stage::Reference) if reference.is_some() => {
            format!("{runtime} does not complete this short name")
        }
        Event::Stopped(Stage::Reference) => "not an image name".into(),
        Event::Stopped(Stage::Runtime) => {
            format!("{runtime} cannot pull for kubelet")
        }
        Event::Stopped(Stage::Config) => "a setting stops the pull".into(),
        Event::Stopped(_) => "the pull stops here".into(),
        Event::CannotStart(_) => "no container starts from the image".into(),
    }
}

fn reuse(check: LayerCheck) -> String {
    let Some(reused) = check.reused() else { return String::new() };
    let layers = text::count(reused.layers as usize, "layer");
    format!("; reused {layers} ({}) that the node has", text::bytes(reused.bytes))
}

fn hosts(route: &Route, node: &NodeProfile) -> String {
    let endpoints = || route.endpoints.iter().flatten();
    let hosts: Vec<_> = endpoints().map(|endpoint| endpoint.host().to_string()).collect();
    let proxy = endpoints().next().and_then(|first| node.proxy.choose(&first.url("")));
    let proxy = proxy.map(|proxy| format!(", through {}", proxy.host)).unwrap_or_default();
    let source = route.source.as_ref().map(|source| source.display().to_string());
    let source = source.unwrap_or("no settings for this registry".into());
    format!("{}{proxy} ({source})", hosts.join(", then "))
}

fn resolved(Resolution { name, addresses, origin, .. }: &Resolution) -> String {
    let origin = match origin {
        DnsOrigin::Literal => return format!("{} is an address", name.name()),
        DnsOrigin::HostsFile => HOSTS.to_owned(),
        DnsOrigin::System => "the system's resolver".to_owned(),
        DnsOrigin::Server(server) => server.to_string(),
    };
    let first = text::list(addresses.first());
    match addresses.len() {
        0 | 1 => format!("{name} → {first} ({origin})"),
        count => format!("{name} → {first} and {} more ({origin})", count - 1),
    }
}

fn admitted(access: &Access) -> String {
    match access {
        Access::NotChallenged => "no login asked for".into(),
        Access::ConfiguredHeader => "the configured Authorization header".into(),
        Access::UrlLogin => "the URL's login".into(),
        Access::Answered { login, token_service: None } => words::who(login.as_ref()),
        Access::Answered { login, token_service: Some(service) } => {
            format!("{}, token from {service}", words::who(login.as_ref()))
        }
    }
}
