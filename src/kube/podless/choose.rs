//! Which workloads without a pod are worth a probe. It does no I/O.
//!
//! An Event outlives its fault. So a failure counts only while it is the last word on its Job. The
//! old pods of other workloads never count, since they have pods of their own that show their
//! state.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::PodTemplateSpec;

use super::{
    gone::{Creation, GonePod, Pulled},
    jobs::{JobRun, JobState, Schedule, family},
};
use crate::kube::workload::{Kind, Workload};

/// How long a Job that failed at its deadline is suspected, once its Events have expired.
const SUSPECTED_FOR: SignedDuration = SignedDuration::from_hours(24);

/// What is known of one namespace.
#[derive(Default)]
pub struct History {
    /// The newest first.
    pub gone: Vec<GonePod>,
    pub creations: Vec<Creation>,
    pub pulled: Vec<Pulled>,
    pub jobs: Vec<JobRun>,
    pub schedules: Vec<Schedule>,
}

pub struct Podless {
    pub owner: Workload,
    /// None for a Job that has been deleted.
    pub template: Option<PodTemplateSpec>,
    pub last_pod: Option<GonePod>,
}

/// The Job that made a pod, which may be gone too.
#[derive(Clone, Copy)]
struct Maker<'a> {
    name: &'a str,
    uid: &'a str,
}

impl History {
    /// With `named` empty, all of the namespace is asked about.
    pub fn podless(&self, named: &[Workload], now: Timestamp) -> Vec<Podless> {
        let failures = self.last_failures();
        let mut found = Vec::new();
        for schedule in &self.schedules {
            let owner = Workload { kind: Kind::CronJob, name: schedule.name.clone() };
            let is_named = named.contains(&owner);
            if is_named || (named.is_empty() && !schedule.is_suspended) {
                found.extend(self.of_schedule(schedule, &failures, is_named));
            }
        }
        let mut failed: HashMap<_, _> = failures.iter().map(|&(job, pod)| (job.uid, pod)).collect();
        for job in &self.jobs {
            let last_pod = failed.remove(&*job.uid);
            let Some(template) = &job.template else { continue };
            let owner = Workload { kind: Kind::Job, name: job.name.clone() };
            let failed_at = match (last_pod, job.state) {
                (Some(pod), _) => Some(pod.first_failure),
                (None, JobState::PastDeadline(end)) => {
                    (now.duration_since(end) < SUSPECTED_FOR).then_some(end)
                }
                (None, _) => None,
            };
            let maker = Maker { name: &job.name, uid: &job.uid };
            let counts = || {
                named.is_empty()
                    && job.cron_job.is_none()
                    && failed_at.is_some_and(|time| !self.has_run_again(maker, time))
            };
            if (named.contains(&owner) && last_pod.is_some()) || counts() {
                let template = Some((**template).clone());
                found.push(Podless { owner, template, last_pod: last_pod.cloned() });
            }
        }
        for &(job, pod) in failures.iter().filter(|(job, _)| failed.contains_key(job.uid)) {
            let owner = Workload { kind: Kind::Job, name: job.name.into() };
            let is_asked = if named.is_empty() {
                owner.cron_job().is_none() && !self.has_pulled_since(pod)
            } else {
                named.contains(&owner)
            };
            if is_asked && !self.has_run_again(job, pod.first_failure) {
                found.push(Podless { owner, template: None, last_pod: Some(pod.clone()) });
            }
        }
        for owner in named.iter().filter(|workload| workload.kind == Kind::Pod) {
            let Some(pod) = self.gone.iter().find(|pod| pod.name == owner.name) else { continue };
            found.push(Podless {
                owner: owner.clone(),
                template: None,
                last_pod: Some(pod.clone()),
            });
        }
        found
    }

    /// The newest failed pod of each Job, the newest first.
    fn last_failures(&self) -> Vec<(Maker<'_>, &GonePod)> {
        let by_event: HashMap<_, _> =
            self.creations.iter().map(|made| (&*made.pod, made)).collect();
        let by_name: HashMap<_, _> = self.jobs.iter().map(|job| (&*job.name, job)).collect();
        let mut seen = HashSet::new();
        let mut failures = Vec::new();
        for pod in &self.gone {
            let told = by_event.get(&*pod.name);
            let told = told.map(|made| Maker { name: &made.job, uid: &made.job_uid });
            // The Job's own Event expires before those of a pod that went on failing.
            let named = pod.name.rsplit_once('-').and_then(|(job, _)| by_name.get(job));
            let named = named.filter(|job| job.created <= pod.first_failure);
            let maker = told.or(named.map(|job| Maker { name: &job.name, uid: &job.uid }));
            failures.extend(maker.filter(|job| seen.insert(job.uid)).map(|job| (job, pod)));
        }
        failures
    }

    /// A CronJob is judged by its template of today, unless its last run vouches for that.
    fn of_schedule(
        &self,
        schedule: &Schedule,
        failures: &[(Maker<'_>, &GonePod)],
        is_named: bool,
    ) -> Option<Podless> {
        let runs = self.jobs.iter().filter(|job| job.cron_job.as_ref() == Some(&schedule.name));
        let last_run = runs.max_by_key(|job| job.created);
        let is_same = last_run.is_none_or(|job| job.images == schedule.images);
        let has_succeeded = match last_run.map(|job| job.state) {
            // Its pods speak for themselves.
            Some(JobState::Active) if is_same => return None,
            Some(state) => state == JobState::Complete,
            None => schedule.last_success.is_some() && schedule.last_success >= schedule.last_run,
        };
        if has_succeeded && is_same && !is_named {
            return None;
        }
        let owner = Workload { kind: Kind::CronJob, name: schedule.name.clone() };
        let is_own = |job: Maker<'_>| match last_run {
            Some(run) => run.uid == job.uid,
            None => {
                Workload { kind: Kind::Job, name: job.name.into() }.cron_job().as_ref()
                    == Some(&owner)
            }
        };
        let failure = failures.iter().find(|&&(job, _)| !has_succeeded && is_same && is_own(job));
        let last_pod = failure.map(|&(_, pod)| pod.clone());
        Some(Podless { owner, template: Some(schedule.template.clone()), last_pod })
    }

    /// Whether another run of the same Job or hook began after `time`, and so has the last word.
    fn has_run_again(&self, job: Maker<'_>, time: Timestamp) -> bool {
        let mut listed = self.jobs.iter().map(|other| (&other.name, &other.uid, other.created));
        let told = self.creations.iter().map(|made| (&made.job, &made.job_uid, made.time));
        let own_family = family(job.name);
        // A Job that is still listed may make pods long after it began.
        let is_listed = |uid: &String| self.jobs.iter().any(|other| other.uid == *uid);
        let is_later = |&(name, uid, began): &(&String, &String, Timestamp)| {
            let is_after = if name == job.name { began >= time } else { began > time };
            uid != job.uid && is_after && family(name) == own_family
        };
        listed.any(|other| is_later(&other))
            || told.filter(is_later).any(|(_, uid, _)| !is_listed(uid))
    }

    /// Whether other pods have since got all the images that this one lacked.
    fn has_pulled_since(&self, pod: &GonePod) -> bool {
        let later = || self.pulled.iter().filter(|pulled| pulled.time > pod.last_failure);
        pod.pulls.iter().all(|pull| later().any(|pulled| pulled.image == pull.image))
    }
}
