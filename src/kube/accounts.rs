//! Which pull secrets a pod of a release would get: its own, or else its service account's.

use std::collections::{BTreeSet, HashMap};

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::{LocalObjectReference, ServiceAccount};
use kube::{Api, Client};

use super::{client::with_timeout, error::quote, secrets, workload::is_name};
use crate::{
    input::{DuePod, Release},
    model::Quoted,
};

const READS_AT_ONCE: usize = 8;
/// These apply manifests, though the API server records an update.
const APPLYING_MANAGERS: [&str; 3] = ["helm", "kubectl-client-side-apply", "argocd-controller"];

/// The cluster's service accounts that a release's pods name, by namespace and name.
pub struct Accounts(HashMap<(String, String), Live>);

enum Live {
    Found {
        secrets: Vec<String>,
        /// They came from a manifest, so applying one without them takes them away.
        were_applied: bool,
    },
    Missing,
    Unread(Quoted),
}

pub struct PodLogins {
    pub names: Vec<String>,
    /// Why its account's secrets are not known.
    pub unknown: Option<Quoted>,
    /// As far as is known, a pod could be made with its account now.
    pub account_exists: bool,
}

impl Accounts {
    pub async fn fetch<'a>(client: &Client, pods: impl Iterator<Item = &'a DuePod>) -> Self {
        let named = pods.filter(|pod| is_name(&pod.account));
        let named: BTreeSet<_> =
            named.map(|pod| (pod.namespace.clone(), pod.account.clone())).collect();
        let read = async |(namespace, name): (String, String)| {
            let api = Api::<ServiceAccount>::namespaced(client.clone(), &namespace);
            let live = match with_timeout(api.get_opt(&name)).await {
                Ok(found) => found.as_ref().map_or(Live::Missing, live),
                Err(error) => Live::Unread(quote(&error.to_string())),
            };
            ((namespace, name), live)
        };
        Self(stream::iter(named).map(read).buffer_unordered(READS_AT_ONCE).collect().await)
    }

    pub fn logins(&self, pod: &DuePod, release: &Release) -> PodLogins {
        let live = self.0.get(&(pod.namespace.clone(), pod.account.clone()));
        let written = release.account(&pod.namespace, &pod.account);
        logins(&pod.secret_names, &pod.account, written, live.unwrap_or(&Live::Missing))
    }
}

fn live(account: &ServiceAccount) -> Live {
    let were_applied = account.metadata.managed_fields.iter().flatten().any(|entry| {
        let fields = entry.fields_v1.as_ref();
        let manager = entry.manager.as_deref().unwrap_or_default();
        fields.is_some_and(|fields| fields.0.get("f:imagePullSecrets").is_some())
            && (entry.operation.as_deref() == Some("Apply") || APPLYING_MANAGERS.contains(&manager))
    });
    let listed = account.image_pull_secrets.as_deref().unwrap_or_default();
    Live::Found { secrets: secrets::listed(listed).collect(), were_applied }
}

/// `written` are the secrets of the account in the release, if that has it.
fn logins(own: &[String], account: &str, written: Option<&[String]>, live: &Live) -> PodLogins {
    let names = match (written, live) {
        _ if !own.is_empty() => Ok(own),
        (Some([]), Live::Found { secrets, were_applied: false })
        | (None, Live::Found { secrets, .. }) => Ok(&secrets[..]),
        (Some(names), _) => Ok(names),
        (None, Live::Missing) if account == "default" => Ok(&[][..]),
        (None, Live::Missing) => Err(quote("that account is in neither the input nor the cluster")),
        (None, Live::Unread(why)) => Err(why.clone()),
    };
    let account_exists = match live {
        Live::Found { .. } => true,
        Live::Missing => false,
        Live::Unread(_) => written.is_none(),
    };
    let known = names.iter().copied().flatten();
    let known: Vec<_> = known.map(|name| LocalObjectReference { name: name.clone() }).collect();
    PodLogins { names: secrets::listed(&known).collect(), unknown: names.err(), account_exists }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pod_counts_first_then_the_input_and_then_the_cluster() {
        let names = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        let found = |were_applied| Live::Found { secrets: names("live"), were_applied };
        let unread = || Live::Unread(quote("forbidden"));
        // None: they are not known.
        for (own, account, written, live, expected) in [
            ("own", "web", Some("file"), found(false), Some("own")),
            ("", "web", Some("file"), found(false), Some("file")),
            ("", "web", Some("file"), Live::Missing, Some("file")),
            ("", "web", None, found(true), Some("live")),
            ("", "web", Some(""), found(false), Some("live")),
            ("", "web", Some(""), found(true), Some("")),
            ("", "default", None, Live::Missing, Some("")),
            ("", "web", None, Live::Missing, None),
            ("", "default", None, unread(), None),
            ("own", "web", None, unread(), Some("own")),
        ] {
            let got = logins(&names(own), account, written.map(names).as_deref(), &live);
            let got = got.unknown.is_none().then_some(got.names);
            assert_eq!(got, expected.map(names), "{own:?} {account} {written:?}");
        }
    }
}
