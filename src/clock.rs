//! A coarse clock for each worker, which costs a request no more than reading a number.
//!
//! The worker sets it whenever it wakes, and at every tick for as long as it stays awake. So no task sees it more than
//! a tick behind.

use std::cell::Cell;
use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub const TICK: Duration = Duration::from_millis(100);

thread_local! {
    static NOW: Cell<Moment> = const { Cell::new(Moment(0)) };
}

/// Sets this worker's clock. All workers count from the same start.
#[inline]
pub fn refresh() {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    NOW.set(Moment(0) + START.elapsed());
}

/// A time on this worker's coarse clock, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

impl Moment {
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub fn now() -> Self {
        NOW.get()
    }

    /// Zero for a moment that has yet to come.
    #[inline]
    pub fn elapsed(self) -> Duration {
        Duration::from_millis(Self::now().0.saturating_sub(self.0))
    }

    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.millis_since(earlier))
    }

    #[inline]
    pub fn millis_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// Zero for a moment that has passed.
    pub fn remaining(self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(Self::now().0))
    }

    /// The end of a wait that began now. The clock may be a tick behind, and a timeout must not come early.
    #[inline]
    pub fn deadline(self, limit: Duration) -> Self {
        self + limit + TICK
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    #[inline]
    fn add(self, time: Duration) -> Self {
        Self(self.0.saturating_add(millis(time)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(millis(time)))
    }
}

#[inline]
fn millis(time: Duration) -> u64 {
    time.as_secs() * 1000 + u64::from(time.subsec_millis())
}
