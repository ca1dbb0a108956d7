//! Failures that the probe's own load may cause, and for how long a host is tried again alone.

use std::time::Duration;

use http::{StatusCode, header::RETRY_AFTER};

use super::{Response, connector::Failed};
use crate::model::observation::NetError;

/// Tries alone that fail in a row, after which load is ruled out for the host.
const MAX_FAILED_RETRIES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pushback {
    /// A status that says "not now", with its `Retry-After` in seconds.
    Busy(Option<u64>),
    HangUp,
    Silence,
}

impl Pushback {
    pub fn of(outcome: &Result<Response, Failed>) -> Option<Self> {
        let is_busy = |status| matches!(status, 429 | 502..=504);
        let fault = match outcome {
            Ok(response) => {
                let after = response.header(RETRY_AFTER).and_then(|after| after.parse().ok());
                return is_busy(response.status.as_u16()).then_some(Self::Busy(after));
            }
            Err((_, fault)) => fault,
        };
        match fault.error {
            NetError::Dns(_) => None,
            _ if fault.is_timeout() => Some(Self::Silence),
            NetError::Tcp(_) | NetError::Closed { .. } => Some(Self::HangUp),
            NetError::Proxy { status: Some(status), .. } | NetError::ProxyReport { status, .. } => {
                is_busy(status).then_some(Self::Busy(None))
            }
            _ => None,
        }
    }
}

/// Whether a refusal is still worth telling once a later try has worked. A cap answers 429 or 503,
/// and a 429 can outlast the load that earned it.
pub fn is_the_hosts_own(status: StatusCode, was_alone: bool) -> bool {
    matches!((status.as_u16(), was_alone), (502 | 504, _) | (503, true))
}

/// What has come of trying one host again.
#[derive(Debug, Default)]
pub struct Record {
    has_served: bool,
    failed_retries: u32,
    /// These two cost time, so serving other requests does not clear them.
    failed_waits: u32,
    failed_pauses: u32,
}

impl Record {
    pub fn note_success(&mut self) {
        (self.has_served, self.failed_retries) = (true, 0);
    }

    pub fn is_worth_a_try(&self, pushback: Pushback) -> bool {
        MAX_FAILED_RETRIES
            > if pushback == Pushback::Silence { self.failed_waits } else { self.failed_retries }
    }

    pub fn note_try(&mut self, pushback: Pushback, helped: bool) {
        let is_wait = pushback == Pushback::Silence;
        let failed = if is_wait { &mut self.failed_waits } else { &mut self.failed_retries };
        *failed = if helped { 0 } else { *failed + 1 };
    }

    /// How long to leave a host in peace that is busy even for one request, as it is under a limit
    /// on the rate. It counts as failed until [`Self::note_pause_helped`].
    pub fn take_pause(&mut self, pushback: Pushback) -> Option<Duration> {
        let Pushback::Busy(after) = pushback else { return None };
        let pause = Duration::from_secs(after.unwrap_or(0).max(1 << self.failed_pauses));
        let is_worth_it =
            self.has_served && self.failed_pauses < MAX_FAILED_RETRIES && pause <= LONGEST_PAUSE;
        self.failed_pauses += u32::from(is_worth_it);
        is_worth_it.then_some(pause)
    }

    pub fn note_pause_helped(&mut self) {
        self.failed_pauses = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_and_end_and_are_only_for_a_host_that_has_served() {
        for (has_served, pushback, expected) in [
            (true, Pushback::Busy(None), vec![1, 2, 4]),
            (true, Pushback::Busy(Some(3)), vec![3, 3, 4]),
            (true, Pushback::Busy(Some(60)), vec![]),
            (true, Pushback::HangUp, vec![]),
            (false, Pushback::Busy(None), vec![]),
        ] {
            let mut record = Record { has_served, ..Record::default() };
            let pauses = std::iter::from_fn(|| record.take_pause(pushback));
            assert_eq!(pauses.map(|pause| pause.as_secs()).collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn only_what_a_cap_answers_is_put_down_to_load() {
        for (status, expected) in
            [(429, [false, false]), (503, [false, true]), (502, [true, true]), (504, [true, true])]
        {
            let status = StatusCode::from_u16(status).unwrap();
            assert_eq!([false, true].map(|alone| is_the_hosts_own(status, alone)), expected);
        }
    }

    #[test]
    fn a_success_renews_the_cheap_tries_only() {
        for (pushback, renewed) in [(Pushback::Busy(None), true), (Pushback::Silence, false)] {
            let mut record = Record::default();
            (0..MAX_FAILED_RETRIES).for_each(|_| record.note_try(pushback, false));
            assert!(!record.is_worth_a_try(pushback));
            record.note_success();
            assert_eq!(record.is_worth_a_try(pushback), renewed);
        }
    }
}
