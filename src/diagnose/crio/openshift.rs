//! Fixes on OpenShift. An operator writes the node's files from the cluster's objects, so a fix
//! goes there, reaches every node, and gets no script.

use crate::{
    diagnose::remedy::{
        change::{EnvChange, HostSetting, Remedy},
        environment::{self, Value},
        quote,
    },
    model::{
        Finding,
        crio::Serves,
        profile::{NodeProfile, Scheme},
    },
};

pub const BLOCKS: &str = "image.config.openshift.io/cluster (blockedRegistries), or in the \
    mirror set that has NeverContactSource";
pub const POLICIES: &str = "allowedRegistries in image.config.openshift.io/cluster, or the \
    ClusterImagePolicy or ImagePolicy that covers it";
const IMAGE_CONFIG: &str = "image.config.openshift.io/cluster";
const ROLLS_OUT: &str =
    "The machine config operator then changes every node, and may drain and reboot each in turn.";

/// What gives a mirror the other form of name too.
pub fn mirror_for(serves: Serves) -> &'static str {
    match serves {
        Serves::DigestOnly | Serves::All => "add an ImageTagMirrorSet for it",
        Serves::TagOnly => "add an ImageDigestMirrorSet for it",
    }
}

/// None for a remedy that is the same as on any other node.
pub fn remedy(
    finding: Finding,
    lead: &str,
    remedy: &Remedy<'_>,
    node: &NodeProfile,
) -> Option<Finding> {
    let finding = finding.fix(format!("{}.", lead.trim_end_matches(':')));
    Some(match remedy {
        Remedy::SetOnHost { endpoint, setting: HostSetting::Ca(ca), .. } => {
            // A key may hold no colon.
            let key = endpoint.address.host.to_string().replace(':', "..");
            let source = quote::word(&format!("{key}={}", ca.shown().display()));
            finding
                .fix(format!(
                    "Add it to the ConfigMap in openshift-config that spec.additionalTrustedCA of \
                     {IMAGE_CONFIG} names. If that names none yet, create one and name it there:"
                ))
                .line(format!(
                    "oc -n openshift-config set data configmap/NAME --from-file={source}"
                ))
        }
        Remedy::SetOnHost { endpoint, setting: HostSetting::PlainHttp, .. } => finding
            .fix(format!(
                "Add {} to spec.registrySources.insecureRegistries:",
                endpoint.address.host_under(Scheme::Http)
            ))
            .line(format!("oc edit {IMAGE_CONFIG}"))
            .fix(ROLLS_OUT),
        Remedy::SetOnHost { endpoint, setting: HostSetting::ClientCertificate, .. } => finding
            .fix(format!(
                "Have a MachineConfig put them in /etc/docker/certs.d/{}, as client.cert and \
                 client.key.",
                endpoint.address.host
            ))
            .fix(ROLLS_OUT),
        Remedy::TrustCa(ca) => finding
            .fix(format!(
                "Append {} to ca-bundle.crt in the ConfigMap of openshift-config that \
                 spec.trustedCA of proxy/cluster names.",
                ca.shown().display()
            ))
            .fix(ROLLS_OUT),
        Remedy::SetEnv(EnvChange::GoSwitch(switch)) => finding
            .fix(format!("Have a MachineConfig give crio.service a drop-in with GODEBUG={switch}."))
            .fix(ROLLS_OUT),
        Remedy::SetEnv(change) => {
            let field = |(name, value): &(&str, Value)| {
                let key = match *name {
                    "HTTP_PROXY" => "httpProxy",
                    "HTTPS_PROXY" => "httpsProxy",
                    _ => "noProxy",
                };
                format!("{key}: {}", quote::string(value.shown()))
            };
            finding
                .fix("Run oc edit proxy/cluster, and set under spec:")
                .lines(environment::variables(change, node).iter().map(field))
                .fix(ROLLS_OUT)
        }
        Remedy::Restart | Remedy::Reload | Remedy::ReloadSources | Remedy::Run(_) => return None,
    })
}
