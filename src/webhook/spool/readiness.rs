//! Whether a source's 404 means that it is starting.
//!
//! An event source's port opens before its endpoints are registered. Its pod has no readiness probe, so in a rolling update
//! the first sign of the restart may be a 404 for a path that it has just taken.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::HashSet;
use tokio::time::Instant;

/// For how long after an outage a 404 is put down to the source's start.
const STARTING_TIME: Duration = Duration::from_secs(30);
/// A source has a path for each of its endpoints. One that takes ever new paths has them forgotten from time to time.
const MAX_PATHS: usize = 256;

#[derive(Default)]
pub struct Readiness {
    last_outage: Option<Instant>,
    /// The hashes of the paths at which the source has taken a webhook, and has answered no 404 since.
    paths: HashSet<u64>,
}

impl Readiness {
    pub fn on_outage(&mut self, now: Instant) {
        self.last_outage = Some(now);
    }

    /// A backlog that an earlier router has left is all that tells this one of the outage.
    pub fn on_backlog(&mut self, now: Instant) {
        self.last_outage.get_or_insert(now);
    }

    #[inline]
    pub fn on_taken(&mut self, target: &str) {
        if self.paths.len() == MAX_PATHS {
            self.paths.clear();
        }
        self.paths.insert(self.hash(target));
    }

    /// Notes a 404, and says whether it is likely to be temporary.
    pub fn on_not_found(&mut self, target: &str, now: Instant) -> bool {
        if self.paths.remove(&self.hash(target)) {
            self.on_outage(now);
        }
        self.last_outage.is_some_and(|outage| now < outage + STARTING_TIME)
    }

    #[inline]
    fn hash(&self, target: &str) -> u64 {
        self.paths.hasher().hash_one(target.split_once('?').map_or(target, |(path, _)| path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_404_passes_for_30_seconds_after_an_outage_or_after_a_path_has_gone() {
        let (mut readiness, start) = (Readiness::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        assert!(!readiness.on_not_found("/push", at(0)));
        readiness.on_outage(at(0));
        assert_eq!([29, 30].map(|second| readiness.on_not_found("/push", at(second))), [true, false]);

        readiness.on_taken("/push?a=1");
        assert!(!readiness.on_not_found("/other", at(100)));
        assert_eq!([100, 129, 130].map(|second| readiness.on_not_found("/push", at(second))), [true, true, false]);
    }
}
