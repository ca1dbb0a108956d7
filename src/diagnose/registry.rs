//! A fault on the way to a registry: which file words it, and the part that its host plays.

pub mod auth;
pub mod image;
mod manifest;
pub mod misplaced_login;
pub mod mistake;
pub mod odd_image;
pub mod reference;
pub mod refusal;
pub mod transfer;

use super::{
    context::{Origin, PullContext},
    net,
    runtime::disagreement,
    words::wanted,
};
use crate::{
    model::{
        Cause, Finding, LoginSource, RefusalReason, Stage,
        observation::{Detail, NetFault, RegistryFault, Role},
    },
    verdict::{logins::needs_login, mistakes},
};

pub fn fault(fault: &RegistryFault, pull: &PullContext<'_>) -> Finding {
    let finding = match &fault.detail {
        Detail::Net(it) => net::fault(fault.cause, it, pull.node, Some(Origin { fault, pull })),
        Detail::Denied(denial) => auth::denied(fault, denial, pull),
        Detail::LoginWithheld(withheld) => auth::withheld(fault, withheld, pull),
        Detail::NoToken { why, content_type } => auth::no_token(fault, *why, content_type),
        Detail::Refused(it) if fault.stage() == Stage::Auth => auth::token_refused(fault, it, pull),
        Detail::Refused(it) => odd_image::no_manifest_by_digest(fault, it, pull)
            .unwrap_or_else(|| refusal::refused(fault, it, pull)),
        Detail::Daemon(said) => disagreement::on_host(fault, said, pull.node),
        Detail::Transfer(broken) => transfer::broken(fault, broken, pull.node),
        Detail::Altered { digest, size, content_type, encoding } => {
            transfer::altered(fault, digest.as_ref(), *size, content_type, encoding)
        }
        Detail::Encoding { name, is_known } => {
            transfer::encoding(fault, name, *is_known, pull.node)
        }
        Detail::Limit(limit) => transfer::over_limit(fault, *limit, pull.node),
        Detail::Slow => transfer::slow(fault),
        Detail::NotAManifest { why, media_type, starts } => {
            let finding = manifest::not_a_manifest(fault, why, media_type, pull);
            finding.with("content_type", media_type).with("body", starts)
        }
        Detail::NoPlatform { wanted, offered } => manifest::no_platform(wanted, offered, pull),
        Detail::Redirects(hosts) => refusal::endless_redirects(fault, hosts),
        Detail::BadHeader(name) => refusal::bad_header(fault, name, pull),
        Detail::PingNotFound => manifest::ping_not_found(fault),
        Detail::NoHosts => refusal::no_hosts(pull),
    };
    let finding = match fault.place.login.as_ref().map(|login| &login.source) {
        // Each refused secret needs a fix of its own.
        Some(LoginSource::PullSecret(name)) if needs_login(fault.cause) => finding.about(name),
        _ => finding,
    };
    let finding = match mistakes::of_refusal(fault, pull.reference) {
        Some(found) => mistake::lead(finding, found, pull),
        None => finding,
    };
    let filtered = fault.refusal().filter(|refusal| {
        refusal.reason == Some(RefusalReason::Firewall)
            || matches!(fault.cause, Cause::ManifestForbidden | Cause::LayerForbidden)
    });
    filtered
        .into_iter()
        .fold(finding, |finding, refusal| net::with_ends(finding, &refusal.path))
        .with("role", role(fault, pull).filter(|_| !fault.net().is_some_and(NetFault::is_at_proxy)))
}

fn role(fault: &RegistryFault, pull: &PullContext<'_>) -> Option<String> {
    let what = wanted(&fault.place.want);
    Some(match &fault.place.role {
        Role::Endpoint if fault.place.endpoint.is_mirror => {
            let source = pull.route.source.as_ref().map(|it| format!(", in {}", it.display()));
            format!("mirror for {}{}", pull.reference.registry, source.unwrap_or_default())
        }
        Role::Endpoint => return None,
        Role::Redirect { from } => format!("{from} redirects here for {what}"),
        Role::TokenService { of } => format!("token service of {of}"),
        Role::Foreign => format!("the manifest names this host for {what} (a foreign layer)"),
    })
}
