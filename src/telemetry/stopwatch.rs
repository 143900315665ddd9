//! Adding up the waits of one request.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// It reads the clock only as a wait begins or ends, so a request that never waits pays nothing.
#[derive(Default)]
pub struct Stopwatch {
    earlier: Cell<Duration>,
    running_since: Cell<Option<Instant>>,
}

impl Stopwatch {
    #[inline]
    pub fn start(&self) {
        self.running_since.update(|since| since.or_else(|| Some(Instant::now())));
    }

    #[inline]
    pub fn stop(&self) {
        if let Some(since) = self.running_since.take() {
            self.earlier.update(|earlier| earlier + since.elapsed());
        }
    }

    /// It includes a wait that has not ended.
    #[inline]
    pub fn total(&self) -> Duration {
        self.running_since.get().map_or(self.earlier.get(), |since| self.earlier.get() + since.elapsed())
    }
}
