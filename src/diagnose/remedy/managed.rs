//! Remedies on Talos and Bottlerocket. Their settings come through an API, so they get no script.

use super::{
    bottlerocket,
    change::{HostSetting, Remedy, plain_url},
    command::Command,
    environment,
    place::restart,
    talos,
};
use crate::{
    diagnose::runtime::terms::terms,
    model::{Finding, profile::NodeProfile},
};

impl Finding {
    pub(super) fn on_talos(self, lead: &str, remedy: &Remedy<'_>, node: &NodeProfile) -> Self {
        let patch = match remedy {
            Remedy::TrustCa(ca) => talos::trusted_root(&ca.name, ca.shown()),
            Remedy::SetEnv(change) => {
                let variables = environment::variables(change, node);
                talos::variables(variables.iter().map(|(name, value)| (*name, value.shown())))
            }
            Remedy::SetOnHost { route, endpoint, setting } => match setting {
                HostSetting::Ca(_) => talos::tls(&endpoint.address.host, "ca: CA_PEM_IN_BASE64"),
                HostSetting::ClientCertificate => talos::tls(
                    &endpoint.address.host,
                    "clientIdentity: {crt: CRT_IN_BASE64, key: KEY_IN_BASE64}",
                ),
                HostSetting::PlainHttp => talos::plain_http(
                    &route.registry,
                    &plain_url(endpoint),
                    endpoint.address.path != "/v2",
                ),
            },
            Remedy::Restart | Remedy::Reload | Remedy::ReloadSources | Remedy::Run(_) => {
                return self.fix(lead).lines(restart(node));
            }
        };
        self.patch(lead, patch)
    }

    pub(super) fn on_bottlerocket(
        self,
        lead: &str,
        remedy: &Remedy<'_>,
        node: &NodeProfile,
    ) -> Self {
        let call = match remedy {
            Remedy::Restart
            | Remedy::Reload
            | Remedy::ReloadSources
            | Remedy::Run(Command::DetachMount(_)) => {
                return self.fix(lead).line(bottlerocket::REBOOT);
            }
            Remedy::TrustCa(ca) | Remedy::SetOnHost { setting: HostSetting::Ca(ca), .. } => {
                Some(bottlerocket::trusted_root(&ca.name, ca.shown()))
            }
            Remedy::SetEnv(change) => {
                let variables = environment::variables(change, node);
                bottlerocket::variables(variables.iter().map(|(name, it)| (*name, it.shown())))
            }
            Remedy::SetOnHost { route, endpoint, setting: HostSetting::PlainHttp } => {
                Some(bottlerocket::plain_http(&route.registry, &plain_url(endpoint)))
            }
            Remedy::Run(Command::SyncClock) => Some(bottlerocket::time_server()),
            Remedy::Run(command) => return self.command(lead, *command),
            Remedy::SetOnHost { setting: HostSetting::ClientCertificate, .. } => None,
        };
        let lead = lead.trim_end_matches(':');
        match call {
            Some(call) => self
                .fix(format!(
                    "{lead} (through Bottlerocket's API, which replaces a list whole, so add what \
                     is in it now):"
                ))
                .lines([&call, bottlerocket::REBOOT]),
            None => self.without_bottlerocket_key(node),
        }
    }

    pub(in crate::diagnose) fn without_bottlerocket_key(self, node: &NodeProfile) -> Self {
        self.fix(format!(
            "Bottlerocket generates {runtime}'s settings, and pullprobe knows no key for this one. \
             `apiclient get settings` lists what can be set.",
            runtime = terms(node).name
        ))
    }
}
