//! Which script cures a failure, where a warning explains it.

use crate::{
    model::{
        Cause, Finding, Mistake, Stage,
        observation::{Fault, Hint},
        profile::Notice,
        runtime::RuntimeNotice,
    },
    verdict::Problem,
};

/// A name that does not resolve has no fix of its own, but the proxy that the runtime lacks has
/// one.
///
/// It must see the findings last, when every script that is not to be offered has been cleared.
/// `warnings` are the findings of `problems`.
pub fn with_cure(failure: Finding, warnings: &[Finding], problems: &[Problem]) -> Finding {
    let order = [
        Cause::ConfigStale,
        Cause::HostsIgnored,
        Cause::UnknownSetting,
        Cause::CaIgnored,
        Cause::ProxyMissing,
        Cause::NoProxyRange,
    ];
    let mut scripted = order.iter().flat_map(|&cause| {
        let all = warnings.iter().zip(problems);
        all.filter(move |(warning, _)| warning.cause == cause && warning.script.is_some())
    });
    let cure = scripted.find(|(warning, problem)| explains(warning, &problem.fault, &failure));
    // A proxy or a mirror may get round these two, and no other mistake.
    let is_open = failure.mistake.as_deref().is_none_or(|mistake| {
        matches!(mistake, Mistake::RegistryFirewall { .. } | Mistake::NoSuchTag { .. })
    });
    let Some((warning, _)) = cure.filter(|_| is_open && !failure.rehearsed) else {
        return match failure.script {
            Some(_) => {
                failure.fix("On the node, pullprobe IMAGE -o script prints this fix as a script.")
            }
            None => failure,
        };
    };
    let pointer = format!(
        "Make the fix of the warning {}, which probably explains this. On the node, pullprobe \
         IMAGE -o script prints it as a script.",
        warning.cause
    );
    // Its own steps would be a second way to the same end, and not the script's.
    let fix = match failure.script {
        Some(_) => pointer,
        None => format!("{pointer} If the pull still fails:\n{}", failure.fix),
    };
    Finding { fix, script: warning.script.clone(), ..failure }
}

fn explains(warning: &Finding, fault: &Fault, failure: &Finding) -> bool {
    use Cause::{ClientCertRequired, Handshake, PlainHttp, UnknownAuthority};
    let is_cut_off = matches!(failure.stage, Stage::Dns | Stage::Connect);
    let notice =
        if let Fault::Notice(Notice::Runtime(notice)) = fault { Some(notice) } else { None };
    match warning.cause {
        Cause::ConfigStale => {
            matches!(fault, Fault::Hint(Hint::NotReloaded { .. }))
                || (is_cut_off && notice.is_some_and(RuntimeNotice::is_about_pending_proxy))
        }
        Cause::HostsIgnored | Cause::UnknownSetting => {
            let is_for_all = notice.is_some_and(RuntimeNotice::is_for_every_registry);
            let is_about_host =
                matches!(failure.cause, UnknownAuthority | PlainHttp | ClientCertRequired);
            is_cut_off || failure.cause == Cause::ManifestNotFound || (is_about_host && !is_for_all)
        }
        Cause::CaIgnored => failure.cause == UnknownAuthority && warning.host == failure.host,
        Cause::ProxyMissing => {
            let is_filtered = matches!(
                failure.cause,
                Handshake | Cause::ManifestForbidden | Cause::LayerForbidden
            );
            failure.script.is_none() && (is_cut_off || is_filtered)
        }
        _ => failure.script.is_none() && is_cut_off && warning.host == failure.host,
    }
}
