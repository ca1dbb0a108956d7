//! What is kept of each Job and CronJob, to tell whether its pulls are in doubt.

use jiff::Timestamp;
use k8s_openapi::api::{
    batch::v1::{CronJob, Job},
    core::v1::PodTemplateSpec,
};
use kube::ResourceExt;

use crate::kube::workload::{self, Kind};

pub struct JobRun {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    pub cron_job: Option<String>,
    pub state: JobState,
    pub images: Vec<String>,
    /// Only where it may be needed, since a cluster can hold thousands of completed Jobs.
    pub template: Option<Box<PodTemplateSpec>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobState {
    Active,
    Complete,
    /// At its deadline, a Job deletes the pods that have not ended.
    PastDeadline(Timestamp),
    Failed,
}

pub struct Schedule {
    pub name: String,
    pub is_suspended: bool,
    pub last_run: Option<Timestamp>,
    pub last_success: Option<Timestamp>,
    pub images: Vec<String>,
    pub template: PodTemplateSpec,
}

impl JobRun {
    pub fn of(job: Job) -> Option<Self> {
        let state = state(&job);
        let owner = workload::controller(&job.metadata).filter(|owner| owner.kind == Kind::CronJob);
        let name = job.name_any();
        let template = job.spec?.template;
        let has_failed = !matches!(state, JobState::Active | JobState::Complete);
        Some(Self {
            name,
            uid: job.metadata.uid?,
            created: job.metadata.creation_timestamp?.0,
            cron_job: owner.map(|owner| owner.name),
            state,
            images: images(&template),
            template: has_failed.then(|| Box::new(template)),
        })
    }
}

fn state(job: &Job) -> JobState {
    let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let mut holding = conditions.filter(|condition| condition.status == "True");
    let end = holding.find_map(|condition| match condition.type_.as_str() {
        "Complete" => Some(JobState::Complete),
        "Failed" | "FailureTarget" => {
            let is_deadline = condition.reason.as_deref() == Some("DeadlineExceeded");
            let deadline = condition.last_transition_time.as_ref().filter(|_| is_deadline);
            Some(deadline.map_or(JobState::Failed, |time| JobState::PastDeadline(time.0)))
        }
        _ => None,
    });
    end.unwrap_or(JobState::Active)
}

impl Schedule {
    pub fn of(cron_job: CronJob) -> Option<Self> {
        let name = cron_job.name_any();
        let status = cron_job.status.unwrap_or_default();
        let spec = cron_job.spec?;
        let template = spec.job_template.spec?.template;
        Some(Self {
            name,
            is_suspended: spec.suspend == Some(true),
            last_run: status.last_schedule_time.map(|time| time.0),
            last_success: status.last_successful_time.map(|time| time.0),
            images: images(&template),
            template,
        })
    }
}

fn images(template: &PodTemplateSpec) -> Vec<String> {
    let specs = template.spec.iter();
    let containers =
        specs.flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers));
    containers.filter_map(|container| container.image.clone()).collect()
}

/// A Job's name without what changes from one run of a hook to the next: a revision, a release, a
/// commit, a time or a generated suffix.
pub fn family(job: &str) -> Vec<&str> {
    // The letters and digits of Kubernetes' generated names.
    const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";
    let varies = |part: &str| {
        let is_commit = part.len() >= 7 && part.chars().all(|c| c.is_ascii_hexdigit());
        let is_generated = part.len() >= 5 && part.chars().all(|c| GENERATED.contains(c));
        let is_number = part.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
        is_number || is_commit || is_generated
    };
    let mut parts = job.split('-');
    parts.next().into_iter().chain(parts.filter(|part| !varies(part))).collect()
}
