//! A place in a count that has a limit.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Dropping it gives the place back.
pub struct Permit(&'static AtomicUsize);

impl Permit {
    #[inline]
    pub fn take(count: &'static AtomicUsize, limit: usize) -> Option<Self> {
        count.fetch_update(Relaxed, Relaxed, |taken| (taken < limit).then_some(taken + 1)).ok().map(|_| Self(count))
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
