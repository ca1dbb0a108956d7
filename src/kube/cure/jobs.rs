//! Jobs and CronJobs. A Job's template is fixed, and a pod of it that is deleted counts as failed.

use k8s_openapi::{
    api::{
        batch::v1::{CronJob, Job},
        core::v1::Pod,
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};
use kube::{Client, ResourceExt, api::ObjectMeta};

use super::revisions::{is_owned_by, revision, selected, template};
use crate::{
    kube::waiting::is_pull_failure,
    model::cure::{Completion, Instance, LiveWorkload, Obstacle, Rollout},
};

/// None of its main containers has started, so it loses nothing if it is made again.
pub fn has_not_run(pod: &Pod) -> bool {
    let Some(status) = &pod.status else { return false };
    let mut containers = status.container_statuses.iter().flatten();
    status.phase.as_deref() == Some("Pending")
        && containers.all(|container| {
            let is_waiting = container.state.as_ref().is_some_and(|state| state.waiting.is_some());
            is_waiting && container.restart_count == 0
        })
}

fn cannot_pull(pod: &Pod) -> bool {
    let lists = pod.status.iter().flat_map(|status| {
        [&status.init_container_statuses, &status.container_statuses].into_iter().flatten()
    });
    let mut waits = lists.flatten().filter_map(|status| status.state.as_ref()?.waiting.as_ref());
    waits.any(is_pull_failure)
}

fn is_finished(job: &Job) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| {
        ["Complete", "Failed", "FailureTarget"].contains(&&*condition.type_)
            && condition.status == "True"
    })
}

/// It has pods, each of them waits for a pull, and none has done any of its work.
fn is_wholly_stuck(job: &Job, pods: &[Pod]) -> bool {
    let own: Vec<_> = pods.iter().filter(|pod| is_owned_by(&pod.metadata, &job.metadata)).collect();
    let succeeded = job.status.as_ref().and_then(|status| status.succeeded).unwrap_or(0);
    succeeded == 0 && !own.is_empty() && own.iter().all(|pod| has_not_run(pod) && cannot_pull(pod))
}

pub async fn job(client: &Client, job: Job) -> Option<(ObjectMeta, LiveWorkload)> {
    let spec = job.spec.as_ref()?;
    let mut live =
        LiveWorkload { template: template(spec.template.spec.as_ref()), ..Default::default() };
    let pods = selected(client, &job.metadata, spec.selector.as_ref()?).await?;
    if is_finished(&job) {
        live.obstacle = Some(Obstacle::Finished);
    } else if is_wholly_stuck(&job, &pods) && spec.manual_selector != Some(true) {
        live.rollout = Rollout::Recreate { uid: job.uid()? };
    } else {
        live.obstacle = Some(Obstacle::HasRun);
    }
    Some((job.metadata, live))
}

/// Each Job that has not ended counts as a revision.
pub async fn cron_job(client: &Client, object: CronJob) -> Option<(ObjectMeta, LiveWorkload)> {
    let own = &object.metadata;
    let is_of_a_job = LabelSelectorRequirement {
        key: "job-name".into(),
        operator: "Exists".into(),
        values: None,
    };
    let of_jobs = LabelSelector { match_expressions: Some(vec![is_of_a_job]), match_labels: None };
    let everything = LabelSelector::default();
    let (jobs, pods) = tokio::join!(
        selected::<Job>(client, own, &everything),
        selected::<Pod>(client, own, &of_jobs),
    );
    let mut jobs = jobs.unwrap_or_default();
    jobs.retain(|job| is_owned_by(&job.metadata, own) && !is_finished(job));
    let pods = pods.unwrap_or_default();
    let as_revision = |job: &Job| {
        let own = pods.iter().filter(|pod| is_owned_by(&pod.metadata, &job.metadata));
        Some(revision(job.name_any(), 0, job.spec.as_ref()?.template.spec.as_ref(), own))
    };
    let stuck = jobs.iter().filter(|job| is_wholly_stuck(job, &pods));
    let stuck = stuck.filter_map(|job| Some(Instance { name: job.name_any(), uid: job.uid()? }));
    let spec = object.spec.as_ref()?.job_template.spec.as_ref()?;
    let live = LiveWorkload {
        template: template(spec.template.spec.as_ref()),
        rollout: Rollout::DeleteJobs { jobs: stuck.collect() },
        revisions: jobs.iter().filter_map(as_revision).collect(),
        // It has no rollout to go back from.
        completion: Completion::Completed,
        ..Default::default()
    };
    Some((object.metadata, live))
}
