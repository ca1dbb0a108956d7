//! Waits before trying again. Callers add their own jitter.

use std::time::Duration;

/// The wait after `accept` fails, which it does at once and for as long as descriptors are short.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(200);

/// `first` doubled `doublings` times, but at most `longest`.
pub fn exponential(first: Duration, longest: Duration, doublings: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(doublings)).min(longest)
}
