//! Counting sockets and served files, so that the last ones are left for probes and webhooks.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::permit::Permit;
use crate::platform;

static FILE_LIMIT: LazyLock<usize> = LazyLock::new(|| platform::raise_file_limit().try_into().unwrap_or(usize::MAX));
static OPEN: AtomicUsize = AtomicUsize::new(0);
static CONNECTION_LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static SLOTS_TAKEN: AtomicUsize = AtomicUsize::new(0);

/// The process's limit on descriptors, raised as far as it goes.
pub fn file_limit() -> usize {
    *FILE_LIMIT
}

/// How many client connections are served at once.
pub fn connection_limit() -> usize {
    CONNECTION_LIMIT.load(Ordering::Relaxed)
}

/// By default each client leaves a descriptor for its upstream.
pub(super) fn configure(connections: Option<usize>) {
    CONNECTION_LIMIT.store(connections.unwrap_or((Purpose::Ordinary.ceiling() / 2).max(1)), Ordering::Relaxed);
}

pub(super) fn open() -> usize {
    OPEN.load(Ordering::Relaxed)
}

/// What a socket is for. Each purpose has a higher ceiling than the one before it, so the later ones run out last.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// An upstream connection or a file, for any request.
    Ordinary,
    /// A client's connection, which may turn out to be a probe.
    Client,
    /// An upstream connection for a webhook or a health check.
    Essential,
}

impl Purpose {
    fn ceiling(self) -> usize {
        let (all, step) = (file_limit(), (file_limit() / 16).max(4));
        // DNS, pipes, the admin port, reloads and the workers themselves are not counted.
        let uncounted = (all / 32).max(64).min(all / 2);
        (all - uncounted).saturating_sub(step * (Self::Essential as usize - self as usize))
    }
}

/// One socket's place in the count.
pub struct Descriptor {
    _permit: Permit,
}

impl Descriptor {
    pub fn take(purpose: Purpose) -> Option<Self> {
        Some(Self { _permit: Permit::take(&OPEN, purpose.ceiling())? })
    }
}

/// A client connection's place within `connection_limit`. It is taken at the first request.
pub fn connection_slot() -> Option<Permit> {
    Permit::take(&SLOTS_TAKEN, connection_limit())
}
