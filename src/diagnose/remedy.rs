//! Remedies as types. Every line that a fix asks people to type is made here, from one of them.
//!
//! A remedy says what to change. For one node it becomes a plan, whose steps `text` words for
//! people and `script` writes for a shell, so that the two cannot differ.

pub mod bottlerocket;
mod caution;
pub mod certs_dir;
pub mod change;
mod command;
mod cure;
pub mod edit;
pub mod environment;
mod managed;
mod of_change;
pub mod place;
pub mod plan;
pub mod quote;
mod script;
pub mod talos;

/// Where the puller's environment is set.
pub fn env_file(node: &NodeProfile) -> String {
    proxy_place(node).unwrap_or_else(|| place::env_file(node))
}

#[cfg(test)]
mod tests;
mod text;
pub mod trust;

pub use self::{
    change::{Ca, EnvChange, HostSetting, Remedy, plain_url},
    command::Command,
    cure::with_cure,
    place::{containers_go_on, then_restart},
};
use self::{
    place::{Owner, owner},
    plan::{Plan, Step},
};
use super::runtime::{
    dispatch,
    terms::{hosts_source, terms},
};
use crate::{
    diagnose::runtime::terms::proxy_place,
    model::{
        Finding,
        profile::{Distribution, NodeProfile},
    },
};

impl Finding {
    /// `lead` is the paragraph before the steps, and ends with a colon.
    pub(super) fn remedy(self, lead: &str, remedy: Remedy<'_>, node: &NodeProfile) -> Self {
        if let Some(finding) = dispatch::remedy_in_cluster(&self, lead, &remedy, node) {
            return finding;
        }
        let plan = match remedy {
            _ if owner(node) == Owner::Daemon(Distribution::Bottlerocket) => {
                return self.on_bottlerocket(lead, &remedy, node);
            }
            Remedy::Run(command) => return self.run(lead, command, node),
            _ if place::is_talos(node) => return self.on_talos(lead, &remedy, node),
            Remedy::Restart => {
                let finding = place::drain_first(node).into_iter().fold(self, Self::fix);
                return finding.fix(lead).lines(place::restart(node));
            }
            Remedy::ReloadSources => Plan::of([Step::Reload]),
            Remedy::Reload => Plan::of([Step::Restart]),
            Remedy::TrustCa(ca) => trust::system_wide(&ca, node),
            Remedy::SetEnv(change) => dispatch::proxy_plan(&change, node)
                .unwrap_or_else(|| environment::plan(&change, node)),
            Remedy::SetOnHost { route, endpoint, setting } => {
                dispatch::host_plan(route, endpoint, &setting, node)
            }
        };
        self.follow(lead, &plan, node)
    }

    /// Follows advice about `hosts.toml`, where an edit to that file would not last.
    pub(super) fn hosts_come_from(self, node: &NodeProfile) -> Self {
        let Some(source) = hosts_source(node) else { return self };
        self.fix(format!(
            "On this node {hosts} is generated, so make such a change in {source}{}.",
            then_restart(node),
            hosts = terms(node).hosts_file
        ))
    }
}
