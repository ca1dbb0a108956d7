//! Pausing the probes of a registry after it has answered 429.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::model::{Backoff, Host, ImageResult, exponential};

const LONGEST: Duration = Duration::from_hours(1);
/// Docker Hub's window. A longer Retry-After is cut to this, so that it cannot disable the agent.
const LONGEST_ASKED: Duration = Duration::from_hours(6);

struct Pause {
    until: Instant,
    /// Pauses since the registry last had a round without a 429.
    count: u32,
}

#[derive(Default)]
pub struct Backoffs(BTreeMap<Host, Pause>);

impl Backoffs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_paused(&self, registry: &Host) -> bool {
        self.0.get(registry).is_some_and(|pause| pause.until > Instant::now())
    }

    /// Starts a pause if `result` has a 429, even one that the pull survived, and gives its length.
    pub fn note(&mut self, result: &ImageResult, interval: Duration) -> Option<Duration> {
        let registry = &result.reference.as_ref()?.registry;
        let asked = Duration::from_secs(result.rate_limit?.retry_after_seconds.unwrap_or(0));
        // Probes that were already under way met the same limit.
        if self.is_paused(registry) {
            return None;
        }
        let count = self.0.get(registry).map_or(1, |pause| pause.count.saturating_add(1));
        let own = exponential(interval, LONGEST.max(interval), count);
        let length = own.max(asked.min(LONGEST_ASKED)).mul_f64(1.0 + fastrand::f64() / 4.0);
        self.0.insert(registry.clone(), Pause { until: Instant::now() + length, count });
        Some(length)
    }

    /// Forgets the pauses that were over before a round, and that it did not renew.
    pub fn end_round(&mut self, began: Instant) {
        self.0.retain(|_, pause| pause.until > began);
    }

    pub fn current(&self) -> Vec<Backoff> {
        let backoff = |(registry, pause): (&Host, &Pause)| {
            let left = pause.until.checked_duration_since(Instant::now())?;
            let until = Timestamp::now().checked_add(left).ok()?;
            Some(Backoff { registry: registry.clone(), until })
        };
        self.0.iter().filter_map(backoff).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{RateLimit, samples};

    const INTERVAL: Duration = Duration::from_mins(5);

    fn limited(retry_after_seconds: Option<u64>) -> ImageResult {
        ImageResult { rate_limit: Some(RateLimit { retry_after_seconds }), ..samples::result(None) }
    }

    #[track_caller]
    fn assert_about(length: Duration, minutes: u64) {
        let least = Duration::from_mins(minutes);
        assert!((least..=least * 5 / 4).contains(&length), "{length:?} for {minutes} min");
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_double_up_to_an_hour_and_a_clean_round_resets_them() {
        let (mut backoffs, result) = (Backoffs::default(), limited(None));
        let registry = result.reference.clone().unwrap().registry;
        for minutes in [10, 20, 40, 60, 60] {
            let began = Instant::now();
            let length = backoffs.note(&result, INTERVAL).unwrap();
            assert_about(length, minutes);
            assert_eq!(backoffs.note(&result, INTERVAL), None);
            backoffs.end_round(began);
            assert!(backoffs.is_paused(&registry));
            tokio::time::advance(length).await;
            assert!(!backoffs.is_paused(&registry));
        }
        let clean = ImageResult { rate_limit: None, ..samples::result(None) };
        assert_eq!(backoffs.note(&clean, INTERVAL), None);
        backoffs.end_round(Instant::now());
        assert_about(backoffs.note(&result, INTERVAL).unwrap(), 10);
    }

    #[test]
    fn retry_after_counts_within_reason() {
        for (seconds, minutes) in [(7200, 120), (1, 10), (u64::MAX, 360)] {
            assert_about(
                Backoffs::default().note(&limited(Some(seconds)), INTERVAL).unwrap(),
                minutes,
            );
        }
    }
}
