//! Durations: as Go writes them, in flags and config files, and as waits that double.

use std::time::Duration;

/// Reads `1m30s`, `500ms`, `0` and the like.
pub fn go_duration(text: &str) -> Option<Duration> {
    let is_number = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut seconds) = (text, 0.0);
    if text == "0" {
        return Some(Duration::ZERO);
    }
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_number(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_number).unwrap_or(tail.len()));
        let units = [
            ("h", 3600.0),
            ("m", 60.0),
            ("s", 1.0),
            ("ms", 1e-3),
            ("us", 1e-6),
            ("µs", 1e-6),
            ("ns", 1e-9),
        ];
        seconds += number.parse::<f64>().ok()? * units.iter().find(|(name, _)| *name == unit)?.1;
        if tail.is_empty() {
            // Go counts nanoseconds in 63 bits.
            return Duration::try_from_secs_f64(seconds)
                .ok()
                .filter(|time| i64::try_from(time.as_nanos()).is_ok());
        }
        rest = tail;
    }
}

/// `first` doubled `doublings` times, but at most `longest`.
pub fn exponential(first: Duration, longest: Duration, doublings: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(doublings)).min(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations() {
        let read = ["1m30s", "0.5s", "0", "5", "s", "", "1d", "9999999999h"]
            .map(|text| go_duration(text).map(|time| time.as_millis()));
        assert_eq!(read, [Some(90_000), Some(500), Some(0), None, None, None, None, None]);
    }
}
