//! `pullprobe audit`.

use std::collections::BTreeSet;

use super::{
    cluster_args::AuditArgs,
    error::{Outcome, UsageError},
    log,
    nodes::{Nodes, Requests},
    output,
};
use crate::{
    fleet::audit::{AuditReport, NotChecked, Plan, Pools, Surveyed},
    kube::{Client, agents, client, inventory::Lister, placement, secrets::SecretCache},
    model::{FetchedSecret, PodIdentity, Quoted, inventory::Workload, request::Request},
    render::Answer,
};

pub async fn run(args: AuditArgs) -> Outcome {
    output::refuse_script(args.output)?;
    log::for_command(args.output.verbose);
    let (scope, reach, no_nodes) = (&args.scope, &args.reach, &BTreeSet::new());
    let (client, cluster) = client::connect_to(&reach.connect).await?;
    let namespace = scope.namespace.as_deref().unwrap_or(client.default_namespace());
    let lister = Lister {
        client: &client,
        namespace: (!scope.all_namespaces).then_some(namespace),
        selector: scope.selector.as_deref(),
    };
    let nodes = Nodes::new(&client, reach, namespace)?;
    let (inventory, all_nodes, agents, ()) = tokio::join!(
        Box::pin(lister.run()),
        placement::nodes(&client),
        agents::running_in(&client, &scope.agent_namespace),
        nodes.sweep(),
    );
    let inventory = inventory?;
    let all_nodes = all_nodes.map_err(|error| UsageError::List("nodes", error))?;
    let with_agent = agents.keys().cloned().collect();
    let pools = Pools::new(all_nodes, &with_agent);
    let mut to_survey = pools.to_survey(&with_agent, args.survey_nodes.into());
    to_survey.retain(|_| scope.all_namespaces || !inventory.workloads.is_empty());
    if reach.dry_run {
        let all: BTreeSet<_> = to_survey.iter().chain(pools.firsts()).collect();
        let without_agent = all.into_iter().filter(|node| !with_agent.contains(*node));
        return nodes.dry_run(without_agent.collect(), no_nodes).await;
    }

    let survey = Request { seconds: nodes.seconds(), wants_facts: true, ..Request::default() };
    let survey: Requests = to_survey.into_iter().map(|node| (node, survey.clone())).collect();
    let surveyed = nodes.ask(&survey, &agents, no_nodes).await.into_iter();
    let surveyed: Surveyed =
        surveyed.map(|(node, it)| (node, it.ok().and_then(|it| Some(*it.report.facts?)))).collect();
    let workloads = with_secrets(&client, inventory.workloads).await;
    let mut plan = Plan::new(workloads, pools, &surveyed, scope.all_namespaces);
    for request in plan.requests.values_mut() {
        request.seconds = nodes.seconds();
    }
    let answers = nodes.ask(&plan.requests, &agents, no_nodes).await.into_iter();
    let answers = answers.map(|(node, it)| (node, it.map(|it| it.report).map_err(Quoted::of)));
    let gaps = inventory.gaps.into_iter();
    let gaps = gaps.map(|gap| NotChecked { what: gap.what, reason: gap.why, is_a_gap: true });
    let report = AuditReport::new(&plan, &answers.collect(), gaps.collect());
    let code = report.verdict().exit_code();
    output::print_from_cluster(code, &Answer::Audit(report), &client, cluster, args.output).await
}

async fn with_secrets(
    client: &Client,
    workloads: Vec<Workload>,
) -> Vec<(Workload, Vec<FetchedSecret>)> {
    let identity = |it: &Workload| PodIdentity {
        namespace: it.namespace.clone(),
        secret_names: it.secret_names.clone(),
        ..PodIdentity::default()
    };
    let identities: Vec<_> = workloads.iter().map(identity).collect();
    let (mut cache, mut all) = (SecretCache::default(), Vec::new());
    cache.fill(client, &identities).await;
    for (workload, identity) in workloads.into_iter().zip(&identities) {
        all.push((workload, cache.of_pod(client, identity).await));
    }
    all
}
