//! The steps that make the change which `verdict` chose, and which a rehearsal tries.

use super::{Ca, EnvChange, HostSetting, Remedy, place::containers_go_on, then_restart};
use crate::{
    diagnose::words::puller,
    model::{
        Finding, Host,
        observation::{Change, UnloadedCa},
        profile::{NodeProfile, Route, Scheme},
    },
};

const SET_PROXY: &str = "Set it, with a NO_PROXY that names every host that must stay direct:";
const DECLARE_HTTP: &str = "Serve TLS there. Or declare it as HTTP, if images and logins may \
    cross this network unprotected:";

impl Finding {
    /// Adds the text and the script for `change`. `host` is the one that it is to open the way to,
    /// and there is no `route` to a file.
    pub(in crate::diagnose) fn make_change(
        self,
        change: Option<&Change>,
        host: &Host,
        route: Option<&Route>,
        node: &NodeProfile,
    ) -> Self {
        let Some(change) = change else { return self };
        match change {
            Change::SetProxy { proxy, file, no_proxy } => {
                let variable = &proxy.variable.to_uppercase();
                let set = EnvChange::Proxy { variable, proxy, no_proxy, set_in: file.as_deref() };
                self.remedy(SET_PROXY, Remedy::SetEnv(set), node)
            }
            Change::CopyHttpProxy { proxy, no_proxy } => {
                let set =
                    EnvChange::Proxy { variable: "HTTPS_PROXY", proxy, no_proxy, set_in: None };
                self.remedy(SET_PROXY, Remedy::SetEnv(set), node)
            }
            Change::ProxyOverHttp(proxy) => {
                let variable = &proxy.variable.to_uppercase();
                let set = EnvChange::Proxy { variable, proxy, no_proxy: &[], set_in: None };
                let lead = format!("Write it with http://, also in {variable}:");
                self.remedy(&lead, Remedy::SetEnv(set), node)
            }
            Change::Exempt(host) => {
                let lead = format!(
                    "If {} is internal, add it to {}'s NO_PROXY:",
                    host.name(),
                    puller(node)
                );
                self.remedy(&lead, Remedy::SetEnv(EnvChange::Exempt(host)), node)
            }
            Change::SetScheme { endpoint: address, to: Scheme::Http } => {
                let Some(route) = route else { return self };
                let mut endpoints = route.endpoints.iter().flatten();
                let Some(endpoint) = endpoints.find(|known| known.address == *address) else {
                    return self;
                };
                let setting = HostSetting::PlainHttp;
                self.remedy(DECLARE_HTTP, Remedy::SetOnHost { route, endpoint, setting }, node)
            }
            Change::TrustCa { why: UnloadedCa::Replaced, .. } => self.fix(format!(
                "Add that CA to the file that the variable names, or unset the variable{}.",
                then_restart(node)
            )),
            Change::TrustCa { file, why, .. } => {
                let ca = Ca::on_node(host, file);
                let route = route.filter(|_| *why == UnloadedCa::InHostsDir);
                match route.and_then(|route| Some((route, route.endpoint_for(host)?))) {
                    Some((route, endpoint)) => {
                        let remedy =
                            Remedy::SetOnHost { route, endpoint, setting: HostSetting::Ca(ca) };
                        self.remedy("Put it where it counts:", remedy, node)
                    }
                    None => self.remedy("Add it to the node's roots:", Remedy::TrustCa(ca), node),
                }
            }
            Change::ReloadRoots => {
                let lead =
                    format!("Make it load them again with a restart{}:", containers_go_on(node));
                self.remedy(&lead, Remedy::Reload, node)
            }
            Change::ReloadSources => {
                self.remedy("If that edit is meant, reload it:", Remedy::ReloadSources, node)
            }
            // A person must choose the port, weigh the mirror or handle the password.
            Change::SetScheme { to: Scheme::Https, .. }
            | Change::LeaveOutMirror(_)
            | Change::CopyLogin { .. } => self,
        }
    }
}
