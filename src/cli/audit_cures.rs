//! Looking for the cures of a release's failures, in the release itself and in the cluster.

use std::collections::{BTreeSet, HashMap};

use futures_util::{StreamExt, stream};

use super::{
    caller::Caller,
    cures::{self, READS_AT_ONCE},
};
use crate::{
    fleet::{
        audit::{Cures, Failure},
        cure::may_be_the_workloads,
    },
    input::Release,
    kube::{Client, cure, workload::is_name},
    model::FetchedSecret,
};

/// Each look-up takes several calls, and a release with more failures has a common cause.
const MAX_LOOKUPS: usize = 50;

pub async fn find(
    client: &Client,
    caller: &Caller,
    release: &Release,
    mut failures: Vec<Failure>,
) -> Cures {
    failures.retain(|failure| {
        is_name(&failure.case.namespace) && may_be_the_workloads(&failure.case.failure)
    });
    let add_revisions = async |failure: &mut Failure| {
        let live =
            Box::pin(cure::live_workload(client, &failure.case.namespace, &failure.workload)).await;
        if let Some(live) = live {
            failure.follows(live);
        }
    };
    let looked_up = stream::iter(failures.iter_mut().take(MAX_LOOKUPS));
    looked_up.map(add_revisions).buffer_unordered(READS_AT_ONCE).count().await;

    let unapplied = release.secrets();
    let cases: Vec<_> = failures.iter().map(|failure| failure.case.clone()).collect();
    let (proposals, elsewhere) = tokio::join!(
        Box::pin(cures::propose(Some(client), caller, &cases, &unapplied)),
        namespaces_with_missing_secrets(client, &unapplied, &failures),
    );
    let proposals = failures.iter().zip(proposals);
    let proposals = proposals.filter_map(|(failure, proposal)| Some((failure.id, proposal?)));
    Cures { proposals: proposals.collect(), elsewhere }
}

/// By the secret's name.
async fn namespaces_with_missing_secrets(
    client: &Client,
    unapplied: &[FetchedSecret],
    failures: &[Failure],
) -> HashMap<String, String> {
    let missing: BTreeSet<_> = failures.iter().filter_map(Failure::missing_secret).collect();
    let mut found = HashMap::new();
    for name in missing.into_iter().take(MAX_LOOKUPS) {
        let namespace = match unapplied.iter().find(|secret| secret.name == name) {
            Some(secret) => Some(secret.namespace.clone()),
            None => cure::namespace_with(client, name).await,
        };
        found.extend(namespace.map(|namespace| (name.to_owned(), namespace)));
    }
    found
}
