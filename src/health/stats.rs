//! What the operator is told of an address, a host or a route. All workers share it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::event::HealthEvent;
use super::history::{Counts, History, Outcome};
use super::verdict::{Health, Verdict};
use crate::clock::Moment;
use crate::failure::Failure;
use crate::sync::lock;

#[derive(Default)]
pub struct HealthStats {
    /// Whether the next good reply would change something, so that it must be reported at once.
    awaits_reply: AtomicBool,
    shared: Mutex<Recorded>,
}

#[derive(Default)]
struct Recorded {
    history: History,
    /// What is wrong or, where all is well, what last was.
    reason: Option<HealthEvent>,
    totals: Totals,
}

/// Requests since the start, by what became of them.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub answered: u64,
    pub error_replies: u64,
    pub failed: u64,
    pub abandoned: u64,
    pub waited: Duration,
}

impl HealthStats {
    #[inline]
    pub(super) fn awaits_reply(&self) -> bool {
        self.awaits_reply.load(Ordering::Relaxed)
    }

    fn record(&self, outcome: Outcome, waited: Duration, reason: impl FnOnce() -> Option<HealthEvent>) {
        let mut shared = lock(&self.shared);
        if shared.history.record(outcome, waited, Moment::now()) {
            shared.reason = reason();
        }
        self.awaits_reply.store(!shared.history.is_steady(), Ordering::Relaxed);
    }

    pub(super) fn count(&self, count: impl FnOnce(&mut Totals)) {
        count(&mut lock(&self.shared).totals);
    }

    pub(super) fn add_replies(&self, count: u64, waited: Duration, latest: Moment) {
        let Recorded { history, totals, .. } = &mut *lock(&self.shared);
        history.add_replies(count, latest);
        totals.answered += count;
        totals.waited += waited;
    }

    pub(super) fn on_reply(&self, waited: Duration) {
        self.record(Outcome::Reply, waited, || None);
    }

    pub fn on_failed(&self, event: &HealthEvent, waited: Duration) {
        self.record(event.outcome, waited, || Some(event.clone()));
    }

    pub(super) fn on_given_up(&self, waited: Duration) {
        self.record(Outcome::GaveUp, waited, || Some(HealthEvent::no_answer()));
    }

    /// Takes the starts of the waits that are going on. One from before the last reply must not hide a later one.
    pub(super) fn on_waiting(&self, starts: impl Iterator<Item = Moment>) {
        let last_reply = lock(&self.shared).history.last_reply();
        if let Some(start) = starts.filter(|start| Some(*start) >= last_reply).min() {
            self.record(Outcome::StillWaiting, start.elapsed(), || Some(HealthEvent::no_answer()));
        }
    }

    pub(super) fn slow_waits(&self, starts: impl Iterator<Item = Moment>) -> u64 {
        let history = lock(&self.shared).history;
        starts.filter(|start| history.is_slow_wait(*start, Moment::now())).count() as u64
    }

    /// Replaces one worker's part in the number of slow requests that are waiting.
    pub(super) fn replace_slow_waits(&self, before: u64, now: u64) {
        let waiting = &mut lock(&self.shared).history.waiting;
        *waiting = waiting.saturating_sub(before) + now;
    }

    /// Counts a request that has failed before it had an address.
    pub fn on_unresolved(&self, failure: &Failure) {
        self.count(|totals| totals.failed += 1);
        self.on_failed(&HealthEvent::of(failure), Duration::ZERO);
    }

    /// A check shows that the upstream can be reached. It says nothing of what other paths answer.
    pub fn on_check_passed(&self) {
        let shared = lock(&self.shared);
        let was_unreachable = shared.reason.as_ref().is_some_and(|it| it.outcome == Outcome::Unreachable);
        let health = shared.history.health(Moment::now());
        drop(shared);
        if health == Health::Idle || (health.is_down() && was_unreachable) {
            self.on_reply(Duration::ZERO);
        }
    }

    pub(super) fn verdict(&self) -> Verdict {
        let Recorded { history, reason, .. } = &*lock(&self.shared);
        let (state, Counts { requests, failed, slow, .. }) = (history.health(Moment::now()), history.recent());
        if state == Health::Slow {
            return HealthEvent::slow(slow, requests, history.last_request().unwrap_or_default()).verdict(state);
        }
        let mut verdict = reason.as_ref().map_or(Verdict { state, reason: None }, |it| it.verdict(state));
        if let Some(reason) = verdict.reason.as_mut().filter(|_| state == Health::Degraded) {
            reason.message += &format!("; {failed} of the last {requests} requests failed");
        }
        verdict
    }

    pub(super) fn totals(&self) -> Totals {
        lock(&self.shared).totals
    }

    pub(super) fn last_request(&self) -> Option<Moment> {
        lock(&self.shared).history.last_request()
    }
}
