//! `pullprobe why`.

use std::collections::BTreeMap;

use super::{
    args::{OutputFormat, ViewArg},
    cluster_args::WhyArgs,
    error::{Outcome, UsageError},
    log,
    nodes::Nodes,
    output, why_cures,
};
use crate::{
    explain,
    fleet::why::{Answers, Plan, Sampling, Unlisted, WhyReport, choose_nodes, guess_secrets},
    kube::{
        Client, agents, client, placement,
        secrets::SecretCache,
        troubled::Query,
        workload::{self, Workload},
    },
    model::{
        FetchedSecret, PodImage, Quoted, StandInSecrets, TroubledPod, Wait, WaitingImage, text,
    },
    render::{self, Answer},
};

pub async fn run(args: WhyArgs) -> Outcome {
    log::for_command(args.output.verbose);
    let (scope, reach) = (&args.scope, &args.reach);
    let workloads = workloads(&args)?;
    let (client, cluster) = client::connect_to(&reach.connect).await?;
    let namespace = scope.namespace.as_deref().unwrap_or(client.default_namespace());
    let subject = match (&workloads[..], scope.all_namespaces) {
        ([one], _) => one.to_string(),
        ([_, _, ..], _) => format!("The set of {}", text::list(&workloads)),
        ([], true) => "The cluster".into(),
        ([], false) => format!("Namespace {}", Quoted::of(namespace)),
    };
    let query = Query {
        namespace: (!scope.all_namespaces).then(|| namespace.into()),
        selector: scope.selector.clone(),
        workloads,
    };
    let nodes = Nodes::new(&client, reach, namespace)?;
    let asks_nodes = args.view == ViewArg::Daemon;
    let prepare_nodes = async {
        if !asks_nodes {
            return BTreeMap::new();
        }
        tokio::join!(agents::running_in(&client, &scope.agent_namespace), nodes.sweep()).0
    };
    let (found, agents) = tokio::join!(query.run(&client), prepare_nodes);
    let mut found = found?;
    if found.pods.iter().any(|pod| pod.stand_in.is_some())
        && let Ok(all) = placement::nodes(&client).await
    {
        choose_nodes(&mut found.pods, &all, &agents.keys().cloned().collect());
    }
    let sampling = Sampling { nodes_per_error: args.nodes_per_error.into(), depth: args.depth };
    let pods = with_secrets(&client, found.pods).await;
    let mut plan = Plan::new(pods, &sampling, &agents.keys().cloned().collect());
    for request in plan.requests.values_mut() {
        (request.seconds, request.search_bytes) = (nodes.seconds(), args.max_download);
    }
    plan.is_callers_view = !asks_nodes;
    let no_sandbox = plan.nodes_without_sandbox();
    if reach.dry_run {
        let without_agent =
            plan.requests.keys().filter(|node| asks_nodes && !agents.contains_key(*node));
        return nodes.dry_run(without_agent.collect(), &no_sandbox).await;
    }
    let answers: Answers = if asks_nodes {
        let answers = nodes.ask(&plan.requests, &agents, &no_sandbox).await.into_iter();
        answers.map(|(node, it)| (node, it.map(|it| it.report).map_err(Quoted::of))).collect()
    } else {
        let unasked = |node: &String| (node.clone(), Err(Quoted::of("--view caller was given")));
        plan.requests.keys().map(unasked).collect()
    };
    let caller = nodes.caller();
    let mut unseen = plan.request_for_caller(&answers, args.depth);
    if !unseen.jobs.is_empty() {
        unseen.seconds = nodes.seconds();
        unseen.search_bytes = args.max_download;
        plan.add_callers_report(&answers, caller.ask(&unseen, None).await);
    }
    let mut report = WhyReport::new(&plan, &answers, found.pod_count);
    report.gone_pods_unseen = found
        .gone_pods_unseen
        .map(|error| Unlisted { reason: error.to_string(), is_refusal: error.is_lasting() });
    report.namespace_unseen = found.namespace_unseen.map(|error| error.to_string());
    report.subject = subject;
    report.namespace = query.namespace.as_ref().map(|namespace| Quoted::of(namespace).to_string());
    let kubectl = why_cures::kubectl(&reach.connect, &cluster);
    report.script_command = why_cures::script_command(&args, &kubectl);
    why_cures::add(&mut report, &plan, &client, &caller, &kubectl).await;
    let code = report.verdict().exit_code();
    if args.output.format == OutputFormat::Script {
        return output::print(code, |out| render::why::render_script(&report, &kubectl, out));
    }
    output::print_from_cluster(code, &Answer::Why(report), &client, cluster, args.output).await
}

fn workloads(args: &WhyArgs) -> Result<Vec<Workload>, UsageError> {
    if args.scope.all_namespaces && !args.workload.is_empty() {
        return Err(UsageError::WorkloadInAllNamespaces);
    }
    workload::parse_all(&args.workload).map_err(|(word, why)| UsageError::Workload(word, why))
}

/// Only the secrets of pods that wait for a pull are read.
async fn with_secrets(
    client: &Client,
    pods: Vec<TroubledPod>,
) -> Vec<(TroubledPod, Vec<FetchedSecret>)> {
    let (mut cache, mut all) = (SecretCache::default(), Vec::new());
    for mut pod in pods {
        let secrets = if pod.pulls.is_empty() {
            Vec::new()
        } else if pod.stand_in_secrets() == StandInSecrets::Unknown {
            let of_namespace = cache.of_namespace(client, &pod.identity.namespace).await;
            guess_secrets(&mut pod, &of_namespace)
        } else {
            cache.of_pod(client, &pod.identity).await
        };
        let error = pod.status.sandbox_error.clone();
        for image in error.iter().flat_map(|error| explain::explain(error.expose()).images()) {
            let wait = Wait::Failed(error.clone());
            pod.pulls.push(WaitingImage { wait, ..WaitingImage::sandbox(image.clone()) });
            pod.images.insert(0, PodImage::sandbox(image));
        }
        all.push((pod, secrets));
    }
    all
}
