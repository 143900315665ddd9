//! Whether a host refuses connections, and the one attempt that its requests share while it does.
//!
//! kube-proxy refuses a connection to a Service without pods by ICMP, of which Linux sends a pod one message a second.
//! All other attempts meet silence. So one refusal must explain the silence that follows it.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::{Mutex, MutexGuard, Semaphore, watch};
use tokio::time::Instant;

use crate::failure::{Cause, Failure};

/// A host that refuses within this time is so near that its silence cannot be put down to distance.
const PROMPT: Duration = Duration::from_millis(125);
/// For how long silence is taken for one more refusal. Every Service that is down competes for the few that are sent.
const REFUSAL_HOLDS_FOR: Duration = Duration::from_secs(15);
/// Linux allows a burst of six ICMP messages. A host that refuses far more in quick succession refuses every connection.
const MOST_ICMP_REFUSALS: u8 = 16;
const QUICK_SUCCESSION: Duration = Duration::from_millis(500);
/// How many sockets may be open to one host in the place of others that have stayed silent.
const SPARE_SOCKETS: usize = 8;

/// What connecting has shown of one host. All workers share it, and it outlives reloads.
pub struct Availability {
    state: watch::Sender<Observed>,
    /// The last attempt that was made for everyone. The request that makes the next one holds the lock.
    shared_attempt: Mutex<Option<FailedAttempt>>,
    pub spare_sockets: Semaphore,
}

/// A large configuration names many hosts that are never asked, and those take no room.
pub type LazyAvailability = LazyLock<Box<Availability>>;

pub struct FailedAttempt {
    pub begun: Instant,
    pub address: Option<SocketAddr>,
    /// How many attempts in quick succession have been refused, up to this one. Zero if this one met silence.
    refusals: u8,
}

impl FailedAttempt {
    pub fn ignored(begun: Instant, address: Option<SocketAddr>) -> Self {
        Self { begun, address, refusals: 0 }
    }

    pub fn refused(begun: Instant, address: Option<SocketAddr>, before: Option<&Self>) -> Self {
        let earlier = before.filter(|before| begun - before.begun < QUICK_SUCCESSION).map_or(0, |it| it.refusals);
        Self { begun, address, refusals: earlier.saturating_add(1) }
    }

    pub fn was_ignored(&self) -> bool {
        self.refusals == 0
    }

    /// Whether another request's own attempt would have fared the same. That is not so for one of a few refusals.
    pub fn speaks_for_all(&self) -> bool {
        self.was_ignored() || self.refusals > MOST_ICMP_REFUSALS
    }
}

#[derive(Clone, Copy, Default)]
struct Observed {
    has_answered: bool,
    down_since: Option<Instant>,
    refused_promptly_at: Option<Instant>,
}

impl Observed {
    fn is_refusing(&self) -> bool {
        self.down_since.and(self.refused_promptly_at).is_some_and(|at| at.elapsed() < REFUSAL_HOLDS_FOR)
    }
}

impl Default for Availability {
    fn default() -> Self {
        let spare_sockets = Semaphore::new(SPARE_SOCKETS);
        Self { state: watch::Sender::default(), shared_attempt: Mutex::default(), spare_sockets }
    }
}

impl Availability {
    #[inline]
    pub fn is_refusing(&self) -> bool {
        self.state.borrow().is_refusing()
    }

    pub async fn until_refusing(&self) {
        // The sender is a part of `self`, so the wait cannot fail.
        let _ = self.state.subscribe().wait_for(Observed::is_refusing).await;
    }

    /// The start of the outage, unless the host has never been up: then nothing says that it is restarting.
    pub fn restarting_since(&self) -> Option<Instant> {
        let state = self.state.borrow();
        state.has_answered.then(|| state.down_since.unwrap_or_else(Instant::now))
    }

    /// Waits for the shared attempt that is under way. It gives nothing if the host no longer refuses by then.
    pub async fn take_turn(&self) -> Option<MutexGuard<'_, Option<FailedAttempt>>> {
        Some(self.shared_attempt.lock().await).filter(|_| self.is_refusing())
    }

    #[inline]
    pub fn on_connected(&self) {
        if !matches!(*self.state.borrow(), Observed { has_answered: true, down_since: None, .. }) {
            self.state.send_replace(Observed { has_answered: true, ..Observed::default() });
        }
    }

    /// What has come of one socket, which says how near the host is.
    pub fn on_socket_outcome(&self, outcome: &Result<TcpStream, Failure>, begun: Instant) {
        if outcome.as_ref().is_err_and(|failure| failure.cause == Cause::Refused) && begun.elapsed() < PROMPT {
            self.state.send_modify(|state| state.refused_promptly_at = Some(Instant::now()));
        }
    }

    /// None of the host's addresses has taken a connection.
    pub fn on_failed(&self, failure: &Failure) {
        if is_outage(failure) {
            self.state.send_modify(|state| state.down_since = state.down_since.or(Some(Instant::now())));
        }
    }
}

/// Whether this is how connecting fails while an upstream restarts.
pub fn is_outage(failure: &Failure) -> bool {
    matches!(failure.cause, Cause::Refused | Cause::Unreachable)
}
