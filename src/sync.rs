//! Taking a lock.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A task that has panicked while it held the lock must not take every later request down with it.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
