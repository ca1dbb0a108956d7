//! Which script cures a failure, where a warning explains it.

use crate::model::{Cause, Finding, Stage};

/// A name that does not resolve has no fix of its own, but the proxy that containerd lacks has one.
///
/// It must see the findings last, when every script that is not to be offered has been cleared.
pub fn with_cure(failure: Finding, warnings: &[Finding]) -> Finding {
    let order = [
        Cause::HostsIgnored,
        Cause::UnknownSetting,
        Cause::CaIgnored,
        Cause::ProxyMissing,
        Cause::NoProxyRange,
    ];
    let mut scripted = order.iter().flat_map(|&cause| {
        warnings.iter().filter(move |it| it.cause == cause && it.script.is_some())
    });
    let Some(warning) = scripted.find(|it| !failure.rehearsed && explains(it, &failure)) else {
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

fn explains(warning: &Finding, failure: &Finding) -> bool {
    use Cause::{ClientCertRequired, Handshake, PlainHttp, UnknownAuthority};
    let is_cut_off = matches!(failure.stage, Stage::Dns | Stage::Connect);
    match warning.cause {
        Cause::HostsIgnored | Cause::UnknownSetting => {
            let is_for_all = warning.subject.as_ref().is_some_and(|it| it.contains("/_default/"));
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
