//! A place in a count that has a limit.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Adds to a sum unless that would take it past `limit`, and says whether it has.
#[inline]
fn add_within(sum: &AtomicUsize, more: usize, limit: usize) -> bool {
    sum.fetch_update(Relaxed, Relaxed, |sum| sum.checked_add(more).filter(|sum| *sum <= limit)).is_ok()
}

/// Dropping it gives the place back.
pub struct Permit(&'static AtomicUsize);

impl Permit {
    #[inline]
    pub fn take(count: &'static AtomicUsize, limit: usize) -> Option<Self> {
        add_within(count, 1, limit).then(|| Self(count))
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// So many bytes of a sum that has a limit. Dropping it gives them back.
pub struct Reservation {
    sum: &'static AtomicUsize,
    bytes: usize,
}

impl Reservation {
    #[inline]
    pub fn take(sum: &'static AtomicUsize, bytes: usize, limit: usize) -> Option<Self> {
        let mut reservation = Self { sum, bytes: 0 };
        reservation.grow_to(bytes, limit).then_some(reservation)
    }

    /// Whether it covers so many bytes now.
    #[inline]
    pub fn grow_to(&mut self, bytes: usize, limit: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let fits = more == 0 || add_within(self.sum, more, limit);
        if fits {
            self.bytes += more;
        }
        fits
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        self.sum.fetch_sub(self.bytes, Relaxed);
    }
}
