//! Repeated runs of one image: their counts, whether an address is to blame, and when to stop.
//!
//! A tally keeps counts and a few examples, so its size does not grow with the runs.

mod spread;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, net::IpAddr};

use self::spread::Spread;
use super::Judgement;
use crate::model::{
    Cause, Finding, Host, ImageResult, Stage, Status, Verdict,
    observation::{NetError, Path, Pull, RegistryFault},
};

const MAX_ADDRESSES: usize = 64;
const MAX_WARNINGS: usize = 8;
/// The runs may use up one part in this many of a pull quota.
const QUOTA_SHARE: u64 = 10;
/// Few directories lock an account sooner.
const MAX_REFUSED_LOGINS: u32 = 3;
/// An address is blamed if chance would gather the failures like that less often than this.
const CHANCE: f64 = 0.05;

/// A host that was dialled, which may be a proxy, and the address at which it was.
pub type Address = (Host, IpAddr);

/// Where one run went.
#[derive(Clone, Debug, Default)]
pub struct Visits {
    pub used: Vec<Address>,
    /// None if it did not fail, or not at a host.
    pub failed_at: Option<Address>,
}

/// Why fewer runs were made than were asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Interrupted,
    Quota {
        remaining: u64,
    },
    RateLimited,
    RefusedLogins(u32),
    /// Each further run would leak another mount.
    StuckMount,
    /// The node has the image, and the pull policy asks no more.
    NeedsNoPull,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub runs: u32,
    pub failed: u32,
}

/// Every failure came at these addresses of one host, and its others were tried as well.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suspects {
    pub host: Host,
    pub addresses: Vec<IpAddr>,
    /// The runs at its other addresses.
    pub runs_elsewhere: u32,
    /// There were enough runs to rule chance out.
    pub is_proven: bool,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub count: Count,
    pub incomplete: u32,
    pub addresses: BTreeMap<Address, Count>,
    pub stages: BTreeMap<Stage, Spread>,
    /// Of all runs, one for each cause and host.
    warnings: Vec<Finding>,
    pub stop: Option<Stop>,
    /// For each cause, how many runs failed with it, and the first of them.
    failures: Vec<(Cause, u32, ImageResult)>,
    /// The first incomplete run, or else the slowest pass.
    other: Option<ImageResult>,
    /// It is shown only if no run came to an end.
    interrupted: Option<ImageResult>,
    first_quota: Option<u64>,
    /// The runs in a row in which a login was refused.
    refused_logins: u32,
}

pub fn visits(pull: &Pull, judgement: &Judgement) -> Visits {
    let attempt = pull.registry.as_ref().zip(judgement.leading).map(|(it, at)| &it.attempts[at]);
    let paths = || attempt.iter().flat_map(|it| &it.connections).map(|log| &log.path);
    let place = |fault: &RegistryFault| match (fault.net(), fault.refusal()) {
        (Some(net), _) => match &net.error {
            NetError::Tcp(tried) => Some((first_hop(&net.path), tried.first()?.0.ip())),
            _ => address(&net.path),
        },
        (_, Some(refusal)) => address(&refusal.path),
        _ => paths().filter(|path| path.target == fault.place.host).find_map(address),
    };
    let failure =
        judgement.outcome.problem().filter(|_| judgement.outcome.verdict() == Verdict::Fail);
    let failed_at = failure.and_then(|problem| problem.fault.registry()).and_then(place);
    let mut used: Vec<_> = paths().filter_map(address).chain(failed_at.clone()).collect();
    used.sort();
    used.dedup();
    Visits { used, failed_at }
}

fn first_hop(path: &Path) -> Host {
    path.proxy.as_ref().map_or(&path.target, |proxy| &proxy.host).clone()
}

fn address(path: &Path) -> Option<Address> {
    Some((first_hop(path), path.peer?.ip()))
}

impl Tally {
    pub fn add(&mut self, result: ImageResult, visits: Visits) {
        if result.reason().is_some_and(|reason| reason.cause == Cause::Interrupted) {
            self.interrupted = Some(result);
            return;
        }
        self.count.runs += 1;
        self.stop = self.reason_to_stop(&result);
        for address in visits.used {
            let has_failed = visits.failed_at.as_ref() == Some(&address);
            // Failures have room of their own, which a large pool of sound addresses cannot take.
            let room = if has_failed { 2 * MAX_ADDRESSES } else { MAX_ADDRESSES };
            if self.addresses.len() < room || self.addresses.contains_key(&address) {
                let count = self.addresses.entry(address).or_default();
                *count =
                    Count { runs: count.runs + 1, failed: count.failed + u32::from(has_failed) };
            }
        }
        for stage in result.stages.iter().filter(|stage| stage.status != Status::Skip) {
            self.stages.entry(stage.stage).or_default().add(stage.duration_ms);
        }
        for warning in &result.warnings {
            if self.warnings.len() < MAX_WARNINGS && !is_among(warning, &self.warnings) {
                self.warnings.push(warning.clone());
            }
        }
        self.keep(result);
    }

    fn keep(&mut self, result: ImageResult) {
        if let Some(cause) = result.failure.as_ref().map(|failure| failure.cause) {
            self.count.failed += 1;
            match self.failures.iter_mut().find(|(known, ..)| *known == cause) {
                Some((_, count, _)) => *count += 1,
                None => self.failures.push((cause, 1, result)),
            }
            self.failures.sort_by_key(|&(_, count, _)| std::cmp::Reverse(count));
            return;
        }
        self.incomplete += u32::from(result.verdict == Verdict::Incomplete);
        let rank = |it: &ImageResult| {
            let took = it.stages.iter().map(|stage| stage.duration_ms).sum::<u64>();
            (it.verdict, if it.verdict == Verdict::Pass { took } else { 0 })
        };
        if self.other.as_ref().is_none_or(|kept| rank(&result) > rank(kept)) {
            self.other = Some(result);
        }
    }

    fn reason_to_stop(&mut self, result: &ImageResult) -> Option<Stop> {
        let mut tries = result.identities.iter().chain(&result.hosts);
        let is_refused = tries.any(|it| it.cause == Some(Cause::BadCredentials));
        self.refused_logins = if is_refused { self.refused_logins + 1 } else { 0 };
        self.first_quota = self.first_quota.or(result.quota_remaining);
        // A reading comes before its run's own pull, which may already have taken the last one.
        let is_low = |&(first, left): &(u64, u64)| {
            left <= 1 || first.saturating_sub(left) > first / QUOTA_SHARE
        };
        if result.rate_limit.is_some() {
            Some(Stop::RateLimited)
        } else if let Some((_, remaining)) =
            self.first_quota.zip(result.quota_remaining).filter(is_low)
        {
            Some(Stop::Quota { remaining })
        } else if self.refused_logins >= MAX_REFUSED_LOGINS {
            Some(Stop::RefusedLogins(self.refused_logins))
        } else {
            (result.verdict == Verdict::Pass && result.hosts.is_empty())
                .then_some(Stop::NeedsNoPull)
        }
    }

    pub fn has_pass(&self) -> bool {
        self.count.failed + self.incomplete < self.count.runs
    }

    /// That the daemon got past a fault says nothing about its settings, if other runs did too.
    pub fn warnings(&self) -> impl Iterator<Item = &Finding> {
        self.warnings.iter().filter(|it| !(it.cause == Cause::RuntimeDisagrees && self.has_pass()))
    }

    pub fn has_quota(&self) -> bool {
        self.first_quota.is_some()
    }

    /// The commonest first.
    pub fn causes(&self) -> impl Iterator<Item = (Cause, u32)> {
        self.failures.iter().map(|&(cause, count, _)| (cause, count))
    }

    /// The run to show in full. None before the first.
    pub fn example(&self) -> Option<&ImageResult> {
        let failure = self.failures.first().map(|(.., result)| result);
        failure.or(self.other.as_ref()).or(self.interrupted.as_ref())
    }

    /// That of the run to show, unless a pass would claim runs that were never made.
    pub fn verdict(&self, asked: u32) -> Option<Verdict> {
        let is_cut_short = self.count.runs < asked && self.stop != Some(Stop::NeedsNoPull);
        Some(match self.example()?.verdict {
            Verdict::Pass if is_cut_short => Verdict::Incomplete,
            verdict => verdict,
        })
    }

    pub fn suspects(&self) -> Option<Suspects> {
        let ((host, _), _) = self.addresses.iter().find(|(_, count)| count.failed > 0)?;
        let of_host = self.addresses.iter().filter(|((other, _), _)| other == host);
        let (bad, good): (Vec<_>, Vec<_>) = of_host.partition(|(_, count)| count.failed > 0);
        let runs = |all: &[(_, &Count)]| all.iter().map(|(_, count)| count.runs).sum::<u32>();
        let failed: u32 = bad.iter().map(|(_, count)| count.failed).sum();
        if good.is_empty() || failed < self.count.failed {
            return None;
        }
        // That failures which ignore the address all fall on these, or on as many others.
        let (there, all) = (runs(&bad), runs(&bad) + runs(&good));
        let on_these = (0..failed).map(|at| f64::from(there - at) / f64::from(all - at));
        let choices = (1..=bad.len()).map(|at| (good.len() + at) as f64 / at as f64);
        Some(Suspects {
            host: host.clone(),
            addresses: bad.iter().map(|((_, address), _)| *address).collect(),
            runs_elsewhere: runs(&good),
            is_proven: on_these.chain(choices).product::<f64>() < CHANCE,
        })
    }
}

pub fn is_among(finding: &Finding, others: &[Finding]) -> bool {
    let is_same = |other: &Finding| {
        (other.cause, &other.host, &other.subject)
            == (finding.cause, &finding.host, &finding.subject)
    };
    others.iter().any(is_same)
}
