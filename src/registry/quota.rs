//! Pull quotas, as `RateLimit-Remaining` reports them. Half is always left for kubelet.
//!
//! A pull is a GET of a manifest. Docker Hub does not count an index, and others may. The
//! registry's own figure stops a lone node in time, but nodes that share a run must each count for
//! themselves.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use http::header;
use tokio::{sync::Notify, time::Instant};

use super::manifest::{self, ManifestKind};
use crate::{
    memo::lock,
    model::{Host, SharedRun},
    net::Response,
};

/// A quota fills again, and some registries report it only to a GET.
const READING_LASTS: Duration = Duration::from_hours(1);

const DOCKER_HUB: &str = "registry-1.docker.io";

/// The host, and the user whose quota it is.
pub type Account = (Host, Option<String>);

pub struct Quotas {
    /// None for an agent, which cannot know how many others draw on the quota, or for how long.
    run: Option<SharedRun>,
    accounts: Mutex<HashMap<Account, Quota>>,
    pull_ended: Notify,
}

#[derive(Clone, Copy, Default)]
struct Quota {
    reading: Option<Reading>,
    spent: u64,
    in_flight: u64,
}

#[derive(Clone, Copy)]
struct Reading {
    left: u64,
    /// The most that was ever left, or for an agent the quota's whole size.
    most: u64,
    at: Instant,
}

impl Quota {
    /// Whether one more pull may start. `budget` is what may be spent of the most that was left.
    fn allows_one_more(self, budget: impl Fn(u64) -> u64) -> bool {
        let Some(Reading { left, most, at }) = self.reading else { return true };
        // With nothing left there is nothing to spend, and the registry's refusal is the verdict.
        if left == 0 {
            return true;
        }
        let keeps_half = left.saturating_sub(self.in_flight) > most.div_ceil(2);
        let needs_new_reading = at.elapsed() >= READING_LASTS && self.in_flight == 0;
        self.spent + self.in_flight < budget(most) && (keeps_half || needs_new_reading)
    }

    fn read(&mut self, left: u64, size: u64) {
        let before = self.reading;
        // Answers to requests that were in flight together come in any order.
        let lower = before.filter(|_| self.in_flight > 0).map_or(left, |old| old.left.min(left));
        let most = before.map_or(0, |old| old.most).max(left).max(size);
        self.reading = Some(Reading { left: lower, most, at: Instant::now() });
    }
}

/// One GET of a manifest that the quota has allowed. Unless its answer says otherwise, it counts.
pub struct Pull<'a> {
    quotas: &'a Quotas,
    account: Account,
    counts: bool,
    counts_as_index: bool,
}

impl Quotas {
    pub fn for_run(run: SharedRun) -> Self {
        Self { run: Some(run), ..Self::for_agent() }
    }

    pub fn for_agent() -> Self {
        Self { run: None, accounts: Mutex::default(), pull_ended: Notify::new() }
    }

    /// The pulls that this node has spent in the run, from quotas that it knows of.
    pub fn spent(&self) -> u64 {
        let quotas = lock(&self.accounts);
        let known = quotas.values().filter(|quota| quota.reading.is_some());
        known.map(|quota| quota.spent).fold(self.spent_before(), u64::saturating_add)
    }

    fn spent_before(&self) -> u64 {
        self.run.as_ref().map_or(0, |run| run.spent)
    }

    /// Takes in what an answer says of the quota.
    pub fn note(&self, account: Account, response: &Response) {
        let Some(left) = remaining(response) else { return };
        let size = number_in(response, "ratelimit-limit").filter(|_| self.run.is_none());
        let mut quotas = lock(&self.accounts);
        if self.run.is_none() {
            // Tenants choose an agent's hosts, so there is no end to them.
            let is_old = |reading: Reading| reading.at.elapsed() > READING_LASTS * 24;
            quotas.retain(|_, quota| quota.in_flight > 0 || !quota.reading.is_some_and(is_old));
        }
        quotas.entry(account).or_default().read(left, size.unwrap_or(0));
    }

    /// The error is the number of pulls that are left. `registry` is the one in the image's name.
    pub async fn start_pull(
        &self,
        account: Account,
        registry: &Host,
        is_child: bool,
    ) -> Result<Pull<'_>, u64> {
        let share = self
            .run
            .as_ref()
            .map(|run| *run.registry_shares.get(&registry.to_string()).unwrap_or(&run.share));
        let budget = |most| {
            share.map_or(u64::MAX, |share| share.of_half(most).saturating_sub(self.spent_before()))
        };
        let counts_as_index =
            share.is_some_and(|share| share.of > 1) && account.0.name() != DOCKER_HUB;
        loop {
            let pull_ended = self.pull_ended.notified();
            {
                let mut quotas = lock(&self.accounts);
                let quota = quotas.entry(account.clone()).or_default();
                // Each of those in flight may be an index, whose child must still find room.
                let in_flight = if is_child { quota.in_flight } else { 2 * quota.in_flight };
                if (Quota { in_flight, ..*quota }).allows_one_more(budget) {
                    quota.in_flight += 1;
                    return Ok(Pull { quotas: self, account, counts: true, counts_as_index });
                }
                if quota.in_flight == 0 {
                    return Err(quota.reading.map_or(0, |reading| reading.left));
                }
            }
            // One of those in flight may turn out not to count.
            pull_ended.await;
        }
    }
}

impl Pull<'_> {
    pub fn end(mut self, response: &Response) {
        let media_type = response.header(header::CONTENT_TYPE).map(manifest::media_type);
        let is_index = media_type.and_then(ManifestKind::of) == Some(ManifestKind::Index);
        self.counts = response.status.as_u16() < 400 && (!is_index || self.counts_as_index);
    }
}

impl Drop for Pull<'_> {
    fn drop(&mut self) {
        let mut quotas = lock(&self.quotas.accounts);
        if let Some(quota) = quotas.get_mut(&self.account) {
            quota.in_flight -= 1;
            quota.spent += u64::from(self.counts);
            if quota.reading.is_none() && quota.in_flight == 0 {
                quotas.remove(&self.account);
            }
        }
        self.quotas.pull_ended.notify_waiters();
    }
}

pub fn remaining(response: &Response) -> Option<u64> {
    number_in(response, "ratelimit-remaining")
}

/// Of a header such as `76;w=21600`.
fn number_in(response: &Response, header: &str) -> Option<u64> {
    response.header(header)?.split(';').next()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_is_left_whoever_spends_the_rest() {
        for (most, left, spent, in_flight, expected) in [
            (30, 30, 0, 0, true),
            (30, 16, 14, 0, true),
            (30, 15, 15, 0, false),
            (29, 15, 14, 0, false),
            (30, 20, 10, 5, false),
            // The registry's figure lags.
            (30, 30, 15, 0, false),
            // Others have pulled.
            (30, 15, 1, 0, false),
            (1, 1, 0, 0, false),
            (30, 0, 15, 0, true),
        ] {
            let reading = Some(Reading { left, most, at: Instant::now() });
            let allows = Quota { reading, spent, in_flight }.allows_one_more(|most| most / 2);
            assert_eq!(allows, expected, "{left} of {most}, {spent} spent, {in_flight} in flight");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_agent_leaves_half_of_the_whole_quota_and_goes_on_when_it_has_filled() {
        let mut quota = Quota::default();
        quota.read(40, 100);
        assert!(!quota.allows_one_more(|_| u64::MAX));
        quota.read(51, 100);
        assert!(quota.allows_one_more(|_| u64::MAX));
        quota.read(50, 100);
        assert!(!quota.allows_one_more(|_| u64::MAX));
        tokio::time::advance(READING_LASTS).await;
        assert!(quota.allows_one_more(|_| u64::MAX));
    }
}
