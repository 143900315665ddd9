//! `rateLimit`, by the generic cell rate algorithm: each key needs only the time at which its bucket is full again.
//!
//! One table of a fixed size serves all routes and workers, and outlives reloads. A new key takes the place of the
//! neighbour that is least in debt, so a flood of made-up keys neither grows the table nor frees a client that is limited.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use crate::config::RateLimit;
use crate::sync::lock;

const SETS: usize = 8192;
const KEYS_PER_SET: usize = 8;

static TABLE: LazyLock<(Instant, Table)> = LazyLock::new(|| (Instant::now(), Table::new(SETS)));

/// Counts a request, and says how long to hold it back. An error says when the next would pass.
pub fn count(rule: &RateLimit, key: u64) -> Result<Duration, Duration> {
    let (started, table) = &*TABLE;
    table.count(rule, key, started.elapsed())
}

struct Table(Box<[Mutex<[Bucket; KEYS_PER_SET]>]>);

#[derive(Clone, Copy, Default)]
struct Bucket {
    key: u64,
    full_at: Duration,
}

impl Table {
    fn new(sets: usize) -> Self {
        Self((0..sets).map(|_| Mutex::default()).collect())
    }

    fn count(&self, rule: &RateLimit, key: u64, now: Duration) -> Result<Duration, Duration> {
        let mut set = lock(&self.0[key as usize % self.0.len()]);
        let bucket = set.iter_mut().min_by_key(|it| (it.key != key, it.full_at)).ok_or(Duration::ZERO)?;
        let (interval, burst) = (rule.rate.interval(), rule.burst.unwrap_or(rule.rate.count));
        let debt = if bucket.key == key { bucket.full_at.saturating_sub(now) } else { Duration::ZERO };
        // A reload may have raised the rate, and a debt from before must not outlast the new bucket.
        let debt = debt.min(interval * burst.get());
        let too_early = debt.saturating_sub(interval * (burst.get() - 1));
        *bucket = Bucket { key, full_at: now + debt };
        if !too_early.is_zero() {
            return Err(too_early);
        }
        bucket.full_at += interval;
        Ok(rule.delay_after.map_or(Duration::ZERO, |at_once| debt.saturating_sub(interval * (at_once.get() - 1))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(json: &str) -> RateLimit {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn a_burst_passes_and_then_the_rate_holds() {
        let (table, rule) = (Table::new(1), rule(r#"{"rate": "10/s", "burst": 3, "delayAfter": 2}"#));
        let at =
            |ms| table.count(&rule, 7, Duration::from_millis(ms)).map(|it| it.as_millis()).map_err(|it| it.as_millis());
        assert_eq!(
            [0, 0, 0, 0, 60, 100, 100, 900].map(at),
            [Ok(0), Ok(0), Ok(100), Err(100), Err(40), Ok(100), Err(100), Ok(0)]
        );
    }

    #[test]
    fn a_flood_of_keys_does_not_free_a_limited_one() {
        let (table, rule) = (Table::new(4), rule(r#"{"rate": "2/m"}"#));
        let passes = |key| table.count(&rule, key, Duration::ZERO).is_ok();
        assert_eq!([1, 1, 1].map(passes), [true, true, false]);
        assert!((2..10_000).all(passes));
        assert!(!passes(1));
    }
}
