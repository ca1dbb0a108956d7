//! `--pod`: a pod's images, with its own secrets and pull policy.

use std::sync::Arc;

use super::probe;
use crate::{
    cli::{
        args::CheckArgs,
        error::{NodeError, Outcome},
        output,
    },
    diagnose, explain, input,
    kube::{self, workload::is_name},
    model::{Depth, Job, PodDetails, PodImage, Wait, profile::NodeProfile},
    node::host::is_own_address,
    verdict::kubelet_error::{DEFAULT_BUDGET, Search},
};

pub async fn run(name: &str, args: &CheckArgs) -> Outcome {
    let mut pod = fetch(name, args).await?;
    if let Some(error) = &pod.status.sandbox_error {
        let images = explain::explain(error.expose()).images();
        pod.images.splice(..0, images.into_iter().map(PodImage::sandbox));
    }
    let secrets = Arc::new(pod.secrets.merged());
    let job = |image: &PodImage, is_here: bool| {
        // What kubelet met on the pod's node says nothing about another machine, or other settings.
        let wait = if is_here { wait(&pod, image) } else { Wait::Other };
        let job = Job {
            pull_policy: args.probe.pull_policy.unwrap_or(image.pull_policy),
            secrets: if image.uses_pull_secrets() { secrets.clone() } else { Arc::default() },
            is_for_container: image.uses_pull_secrets(),
            namespaces: pod.namespace().into_iter().collect(),
            wanted_by: image.users.iter().map(ToString::to_string).collect(),
            ..probe::job(image.image.clone(), Depth::Full, &args.probe)
        };
        let job = input::waiting_job(job, &wait);
        let is_search = job.kubelet_error.is_some() && args.probe.depth.is_none();
        if is_search { Search::Unpack.job(&job, DEFAULT_BUDGET) } else { job }
    };
    let jobs = |node: &NodeProfile| {
        let is_here = node.is_daemons_pull() && is_on_this_node(&pod, node.name.as_str());
        pod.images.iter().map(|image| job(image, is_here)).collect()
    };
    let mut report = probe::run_with(jobs, &args.probe, args.output, &args.node).await?;
    for image in &mut pod.images {
        image.pull_policy = args.probe.pull_policy.unwrap_or(image.pull_policy);
    }
    let is_on_this_node = is_on_this_node(&pod, &report.node.name);
    diagnose::pod::annotate(&mut report, &pod, is_on_this_node);
    output::print_probed(report, args.output, args.probe.timeline)
}

fn wait(pod: &PodDetails, image: &PodImage) -> Wait {
    if !image.uses_pull_secrets() {
        return Wait::Failed(pod.status.sandbox_error.clone());
    }
    let mut all = pod.waiting_images.iter();
    let waiting = all.find(|it| it.image == image.image && it.policy == image.pull_policy);
    waiting.map_or(Wait::Other, |it| it.wait.clone())
}

/// Whether the pod is bound to this machine, by the node's name or by its address.
fn is_on_this_node(pod: &PodDetails, host_name: &str) -> bool {
    pod.node.as_ref().is_some_and(|node| node.as_str().eq_ignore_ascii_case(host_name))
        || pod.node_address.is_some_and(|ip| !ip.is_loopback() && is_own_address(ip))
}

async fn fetch(full_name: &str, args: &CheckArgs) -> Result<PodDetails, NodeError> {
    let parts = full_name.split_once('/').filter(|&(left, right)| is_name(left) && is_name(right));
    let (namespace, name) = parts.ok_or_else(|| NodeError::PodName(full_name.into()))?;
    let options = kube::client::ConnectOptions {
        kubeconfig: args.kubeconfig.clone(),
        context: args.context.clone(),
        ..Default::default()
    };
    let client = kube::client::connect(&options).await;
    let client = client.map_err(|error| NodeError::PodConnect(full_name.into(), error))?;
    let pod = kube::pod::fetch(&client, namespace, name).await;
    pod.map_err(|error| NodeError::PodFetch(full_name.into(), error))
}
