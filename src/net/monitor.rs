//! Telling a peer that is slow from one that is silent, and from one that has vanished.
//!
//! Invariants:
//! - The timer runs only while someone waits for the peer. It starts at the first poll after any progress.
//! - Bytes that leave the kernel's send queue are progress, though no write shows that.
//! - The kernel is asked only when a peer has been silent for a second after a write, so a prompt one costs nothing.
//!
//! `TCP_USER_TIMEOUT` would be simpler, but it also ends a connection whose peer is alive and has closed its window.

use std::time::Duration;

use super::alarm::Moment;
use crate::platform::SendQueue;

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A peer that has spoken since our last write has most likely got it, so that check is in no hurry.
const CHECK_AFTER_HEARING: Duration = Duration::from_secs(10);
/// With the first check and the clock's coarseness, this keeps within five seconds of the write.
const VANISHED_AFTER: Duration = Duration::from_secs(4);
/// One lost packet proves nothing.
const VANISHED_AFTER_ATTEMPTS: u8 = 2;

/// Why a wait has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expiry {
    TimedOut,
    /// The peer no longer acknowledges anything.
    Vanished,
}

#[derive(Default)]
pub struct Monitor {
    waiting_since: Option<Moment>,
    delivery: Delivery,
}

/// What is known of the bytes that were written.
#[derive(Clone, Copy, Default)]
enum Delivery {
    #[default]
    Confirmed,
    Likely {
        check_at: Moment,
    },
    Unconfirmed {
        check_at: Moment,
        silent_since: Moment,
        /// The length of the queue at the last check.
        queued: Option<u32>,
    },
}

impl Monitor {
    #[inline]
    pub fn on_sent(&mut self, now: Moment) {
        self.waiting_since = None;
        if !matches!(self.delivery, Delivery::Unconfirmed { .. }) {
            self.delivery = Delivery::Unconfirmed { check_at: now + CHECK_EVERY, silent_since: now, queued: None };
        }
    }

    #[inline]
    pub fn on_received(&mut self, now: Moment) {
        self.waiting_since = None;
        if matches!(self.delivery, Delivery::Unconfirmed { .. }) {
            self.delivery = Delivery::Likely { check_at: now + CHECK_AFTER_HEARING };
        }
    }

    /// When the wait expires, or else when to call this again. `inspect` is called if a check is due.
    #[inline]
    pub fn wait(
        &mut self,
        now: Moment,
        limit: Duration,
        inspect: impl FnOnce() -> Option<SendQueue>,
    ) -> Result<Moment, Expiry> {
        if self.check_at() <= now {
            self.check(now, inspect())?;
        }
        let deadline = self.waiting_since.get_or_insert(now).deadline(limit);
        if deadline <= now { Err(Expiry::TimedOut) } else { Ok(deadline.min(self.check_at())) }
    }

    #[inline]
    fn check_at(&self) -> Moment {
        match self.delivery {
            Delivery::Confirmed => Moment::NEVER,
            Delivery::Likely { check_at } | Delivery::Unconfirmed { check_at, .. } => check_at,
        }
    }

    #[cold]
    fn check(&mut self, now: Moment, queue: Option<SendQueue>) -> Result<(), Expiry> {
        let (silent_since, queued) = match std::mem::take(&mut self.delivery) {
            Delivery::Unconfirmed { silent_since, queued, .. } => (silent_since, queued),
            _ => (now, None),
        };
        let Some(queue) = queue else { return Ok(()) };
        let has_moved = queued.is_some_and(|before| queue.bytes < before);
        if has_moved {
            self.waiting_since = None;
        }
        if queue.bytes == 0 {
            return Ok(());
        }
        let silent_since = if has_moved || queue.unanswered == 0 { now } else { silent_since };
        self.delivery = Delivery::Unconfirmed { check_at: now + CHECK_EVERY, silent_since, queued: Some(queue.bytes) };
        if queue.unanswered >= VANISHED_AFTER_ATTEMPTS && silent_since + VANISHED_AFTER <= now {
            return Err(Expiry::Vanished);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second in which a wait of 20 s expires after one write, if the queue at each second is as given.
    fn outcome(queue: impl Fn(u32) -> (u32, u8)) -> (u32, Expiry) {
        let mut monitor = Monitor::default();
        monitor.on_sent(Moment::default());
        let at = |second: u32| {
            let (now, (bytes, unanswered)) = (Moment::default() + Duration::from_secs(second.into()), queue(second));
            let expiry = monitor.wait(now, Duration::from_secs(20), || Some(SendQueue { bytes, unanswered })).err()?;
            Some((second, expiry))
        };
        (0..1000).find_map(at).unwrap()
    }

    #[test]
    fn a_peer_that_acknowledges_nothing_has_vanished() {
        assert_eq!(outcome(|second| (100, second as u8 + 1)), (4, Expiry::Vanished));
    }

    #[test]
    fn a_peer_that_has_it_all_or_has_closed_its_window_gets_the_whole_time() {
        assert_eq!(outcome(|_| (0, 0)), (21, Expiry::TimedOut));
        assert_eq!(outcome(|_| (100, 0)), (21, Expiry::TimedOut));
        assert_eq!(outcome(|second| (100, u8::from(second > 5))), (21, Expiry::TimedOut));
    }

    #[test]
    fn the_timer_waits_for_a_peer_that_reads_slowly() {
        assert_eq!(outcome(|second| (100_u32.saturating_sub(second), 0)), (121, Expiry::TimedOut));
    }

    #[test]
    fn the_timer_runs_only_while_someone_waits() {
        let (mut monitor, limit) = (Monitor::default(), Duration::from_secs(3));
        monitor.on_received(Moment::default());
        let much_later = Moment::default() + Duration::from_secs(60);
        assert_eq!(monitor.wait(much_later, limit, || None), Ok(much_later.deadline(limit)));
    }
}
