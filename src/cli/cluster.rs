//! `pullprobe cluster`, which is also `kubectl pullprobe`.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    args::RequestArgs, cluster_args::ClusterArgs, error::Outcome, log, nodes::Nodes, output,
};
use crate::{
    diagnose,
    fleet::ClusterReport,
    kube::{
        client,
        cluster::{ClusterQuery, NoAnswer},
    },
    model::{
        Redactor,
        request::{Request, RequestedJob},
    },
    render::Answer,
};

pub async fn run(args: ClusterArgs) -> Outcome {
    output::refuse_script(args.output)?;
    log::for_command(args.output.verbose);
    let RequestArgs { images, depth, pull_policy } = args.request;
    // A name that holds a login must not reach the API server's audit log.
    let shown = |image: &String| diagnose::reference::shown(image, &Redactor::default());
    let images: Vec<_> = images.iter().map(shown).collect();
    let reach = &args.reach;
    let (client, cluster) = client::connect_to(&reach.connect).await?;
    let nodes = Nodes::new(&client, reach, client.default_namespace())?;
    let query = ClusterQuery { namespace: args.agent_namespace, selector: args.node_selector };
    let mut agents = BTreeMap::new();
    let mut answers = BTreeMap::new();
    for (node, agent) in query.run(&client).await? {
        match agent {
            Ok(agent) => drop(agents.insert(node, agent)),
            Err(why) => drop(answers.insert(node, Err(why))),
        }
    }
    let without_agent: Vec<_> = answers.keys().filter(|_| args.start_pods).collect();
    if reach.dry_run {
        return nodes.dry_run(without_agent, &BTreeSet::new()).await;
    }
    let job = |image: &String| RequestedJob {
        image: image.clone(),
        depth,
        pull_policy: pull_policy.unwrap_or_default(),
        ..RequestedJob::default()
    };
    let jobs = images.iter().map(job).collect();
    let request =
        Request { jobs, seconds: nodes.seconds(), is_for_agent: true, ..Request::default() };
    let asked = agents.keys().chain(without_agent);
    let requests = asked.map(|node| (node.clone(), request.clone())).collect();
    let received = if args.start_pods {
        nodes.sweep().await;
        nodes.ask(&requests, &agents, &BTreeSet::new()).await
    } else {
        nodes.ask_only_agents(&requests, &agents).await
    };
    for (node, answer) in received {
        answers.insert(node, answer.map(|answer| answer.report).map_err(NoAnswer::NoPod));
    }
    let report = ClusterReport::new(images, answers);
    let code = report.verdict().exit_code();
    output::print_from_cluster(code, &Answer::Cluster(report), &client, cluster, args.output).await
}
