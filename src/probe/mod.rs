//! The three steps in a row, for the command line and the agent: observe, judge, word.

mod pods;

use std::time::SystemTime;

use futures_util::StreamExt;
use jiff::Timestamp;

#[cfg(feature = "node")]
use crate::node::walk::DownloadWatcher;
use crate::{
    diagnose,
    model::{
        Cause, Depth, FileUrl, Finding, ImageResult, Job, Node, NodeFacts, PullsReport, RateLimit,
        Report, Secret, SettingsReport,
        observation::{Pull, RuntimeCheck},
        profile::NodeProfile,
    },
    node::{
        puller::NodeOptions,
        walk::{FileWalker, Progress, WalkOptions, Walker, survey_settings},
    },
    verdict::{self, Judgement, repeats::Visits},
};

/// Probes images against one look at the node. A later look needs a new one.
pub struct Prober(Walker, Timestamp);

impl Prober {
    pub async fn new(options: WalkOptions) -> Self {
        let began = Timestamp::now();
        Self(Walker::new(options).await, began)
    }

    pub fn profile(&self) -> &NodeProfile {
        self.0.profile()
    }

    pub fn progress(&self) -> &Progress {
        self.0.progress()
    }

    pub fn node(&self) -> Node {
        diagnose::node(self.profile(), self.0.runtime())
    }

    /// The bytes of content that registries have sent.
    pub fn received(&self) -> u64 {
        self.0.received()
    }

    pub fn report(&self, results: Vec<ImageResult>) -> Report {
        let shared_run = self.0.limits().usage();
        Report { time: Some(self.1), shared_run, ..Report::new(self.node(), results) }
    }

    /// Without the timeline, for a caller that keeps many results.
    pub async fn probe(&self, job: &Job) -> ImageResult {
        ImageResult { timeline: Vec::new(), ..self.examine(job, false).await.0 }
    }

    /// One of several runs.
    pub async fn probe_as_run(&self, job: &Job, is_alone: bool) -> (ImageResult, Visits) {
        let (result, pull, judgement) = self.examine(job, is_alone).await;
        (result, verdict::repeats::visits(&pull, &judgement))
    }

    /// Unless the image `is_alone`, others share the link and the disk, and its time is no guide.
    async fn examine(&self, job: &Job, is_alone: bool) -> (ImageResult, Pull, Judgement) {
        let name = diagnose::reference::shown(&job.image, self.0.redactor());
        let pull = Box::pin(self.0.walk(job)).await;
        let judgement = verdict::judge(&pull, self.profile());
        let limits = judgement.rate_limits().map(|after| RateLimit::new(after, SystemTime::now()));
        let timing = verdict::timing::judge(&pull, judgement.outcome.verdict());
        let result = ImageResult {
            rate_limit: limits.max(),
            timeline: diagnose::timing::timeline(&timing),
            slowest: diagnose::timing::slowest(&timing, self.profile()).map(Box::new),
            pull_estimate: timing.estimate.filter(|_| is_alone).map(diagnose::timing::estimate),
            ..diagnose::result(name, job, &pull, &judgement, self.profile())
        };
        (result, pull, judgement)
    }

    /// Probes up to `at_once` images at a time. The results keep the jobs' order.
    pub async fn probe_all(&self, jobs: &[Job], at_once: usize) -> Report {
        let probe =
            |at: usize| async move { (at, self.examine(&jobs[at], jobs.len() == 1).await.0) };
        let mut probes =
            futures_util::stream::iter((0..jobs.len()).map(probe)).buffer_unordered(at_once.max(1));
        let depth = jobs.iter().map(|job| job.depth).max().unwrap_or(Depth::Manifest);
        let mut results = Vec::with_capacity(jobs.len());
        while let Some(result) = probes.next().await {
            results.push(result);
            let left = jobs.len() - results.len();
            if left < at_once {
                self.0.keep_connections_for(left, depth);
            }
        }
        results.sort_by_key(|(at, _)| *at);
        self.report(results.into_iter().map(|(_, result)| result).collect())
    }

    /// What `compare` needs of this node, with the routes that these results took.
    pub async fn facts(&self, results: &[ImageResult]) -> Box<NodeFacts> {
        let registries = results.iter().filter_map(|it| Some(it.reference.clone()?.registry));
        let (survey, roots) = self.0.survey(registries.collect()).await;
        let facts = diagnose::facts(self.profile(), &survey, &roots);
        Box::new(NodeFacts { time: Some(jiff::Timestamp::now()), ..facts })
    }

    /// Tests the unmount alone, for a round in which no image needs a pull.
    pub async fn busy_unmount(&self) -> Option<Finding> {
        let fault = self.0.test_unmount().await?;
        (fault.cause() == Cause::Busy)
            .then(|| diagnose::node_finding(fault, self.profile(), self.0.runtime()))
    }
}

/// Probes up to `at_once` files' URLs at a time. The results keep their order.
pub async fn files(walker: &FileWalker, urls: &[Secret], at_once: usize) -> Report {
    let (time, node) = (Some(Timestamp::now()), walker.profile());
    let probe = async |url: &Secret| {
        let fetch = walker.walk(url).await;
        let judgement = verdict::file::judge(&fetch);
        diagnose::file_result(&FileUrl::shown(url.expose()), &fetch, &judgement, node)
    };
    let results = futures_util::stream::iter(urls).map(probe).buffered(at_once).collect().await;
    Report { time, ..Report::new(diagnose::node(node, &RuntimeCheck::default()), results) }
}

pub async fn settings(options: &NodeOptions) -> SettingsReport {
    let (profile, survey) = survey_settings(options).await;
    diagnose::settings_report(&profile, &survey)
}

#[cfg(feature = "node")]
pub async fn pulls(options: &NodeOptions) -> PullsReport {
    let watcher = DownloadWatcher::new(options).await;
    diagnose::pulls::report(watcher.watch().await, watcher.profile(), watcher.runtime())
}
