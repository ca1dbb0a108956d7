//! The cures in the answer of `why`.

use std::{env, path};

use futures_util::{StreamExt, stream};

use super::{
    caller::Caller,
    cluster_args::WhyArgs,
    cures::{self, READS_AT_ONCE},
};
use crate::{
    diagnose::cure::Kubectl,
    fleet::why::{Plan, Surroundings, Wanted, WhyReport},
    kube::{Client, client::ConnectOptions, cure},
    model::Cluster,
};

/// Each is looked for in the whole cluster.
const MAX_MISSING_SECRETS: usize = 16;

pub async fn add(
    report: &mut WhyReport,
    plan: &Plan,
    client: &Client,
    caller: &Caller,
    kubectl: &Kubectl,
) {
    let around = surroundings(client, report.wanted(plan)).await;
    let cases = report.cases(plan, &around);
    let proposals = cures::propose(Some(client), caller, &cases.cases, &[]).await;
    report.add_cures(&cases, proposals, &around, kubectl);
}

async fn surroundings(client: &Client, wanted: Wanted) -> Surroundings {
    let workload = async |key: (String, String)| {
        let live = Box::pin(cure::live_workload(client, &key.0, &key.1)).await?;
        Some((key, live))
    };
    let tries = async |namespace: String| cure::last_tries(client, &namespace).await;
    let elsewhere = async |name: String| {
        let namespace = cure::namespace_with(client, &name).await?;
        Some((name, namespace))
    };
    let missing = wanted.missing_secrets.into_iter().take(MAX_MISSING_SECRETS);
    let (workloads, last_tries, found) = tokio::join!(
        stream::iter(wanted.workloads).map(workload).buffered(READS_AT_ONCE).collect::<Vec<_>>(),
        stream::iter(wanted.namespaces).map(tries).buffered(READS_AT_ONCE).collect::<Vec<_>>(),
        stream::iter(missing).map(elsewhere).buffered(READS_AT_ONCE).collect::<Vec<_>>(),
    );
    Surroundings {
        workloads: workloads.into_iter().flatten().collect(),
        last_tries: last_tries.into_iter().flatten().collect(),
        elsewhere: found.into_iter().flatten().collect(),
    }
}

/// Paths are made absolute, since a script may be run in another directory.
pub fn kubectl(options: &ConnectOptions, cluster: &Cluster) -> Kubectl {
    let listed = env::var_os("KUBECONFIG").filter(|_| options.kubeconfig.is_none());
    let listed = listed.and_then(|list| {
        env::join_paths(env::split_paths(&list).flat_map(path::absolute)).ok()?.into_string().ok()
    });
    Kubectl {
        flags: options.kubectl_flags(None),
        pinned_flags: options.kubectl_flags(cluster.context.as_deref()),
        lacks_credentials: options.has_secret(),
        kubeconfigs: listed.filter(|list| !list.is_empty()),
    }
}

/// The command that was typed, with `-o script`.
pub fn script_command(args: &WhyArgs, kubectl: &Kubectl) -> String {
    let scope = &args.scope;
    let mut words: Vec<_> = args.workload.iter().map(String::as_str).collect();
    words.extend(scope.namespace.iter().flat_map(|namespace| ["-n", namespace.as_str()]));
    words.extend(scope.all_namespaces.then_some("-A"));
    words.extend(scope.selector.iter().flat_map(|selector| ["-l", selector.as_str()]));
    kubectl.script_command(&words)
}
