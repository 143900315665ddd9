//! One worker's view of an address or a route. A prompt answer changes only the worker's own memory, and reaches the
//! shared `Conduct` within a second. Everything else is reported at once.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use slab::Slab;

use super::conduct::{Client, Conduct, Outcomes, SLOW};
use super::trouble::Trouble;
use crate::failure::Failure;
use crate::net::alarm::{self, Moment};

const REPORT_EVERY: Duration = Duration::from_secs(1);
/// A client that leaves after waiting this long has most likely given up on the upstream. One that leaves sooner has
/// changed its mind, which says nothing of the upstream.
pub const GIVEN_UP_AFTER: Duration = Duration::from_millis(400);

pub struct Witness {
    own: Arc<Conduct>,
    /// The host's, for an address.
    whole: Option<Arc<Conduct>>,
    unreported: Cell<(u64, Duration)>,
    report_at: Cell<Moment>,
    waits: RefCell<Slab<Waiting>>,
}

#[derive(Clone, Copy)]
struct Waiting {
    /// `NEVER` while the wait is not the upstream's doing.
    since: Moment,
    uploaded: u64,
    /// The upstream may rightly hold this reply back until it has news.
    is_watch: bool,
}

impl Witness {
    pub fn new(own: Arc<Conduct>, whole: Option<Arc<Conduct>>) -> Self {
        Self { own, whole, unreported: Cell::default(), report_at: Cell::default(), waits: RefCell::default() }
    }

    fn conducts(&self) -> impl Iterator<Item = &Arc<Conduct>> {
        std::iter::once(&self.own).chain(&self.whole)
    }

    #[inline]
    pub fn on_answered(&self, waited: Duration) {
        let is_awaited = self.own.awaits_answer() || self.whole.as_ref().is_some_and(|it| it.awaits_answer());
        if is_awaited || waited >= SLOW || self.report_at.get() <= Moment::now() {
            return self.report_answer(waited);
        }
        let (count, total) = self.unreported.get();
        self.unreported.set((count + 1, total + waited));
    }

    #[cold]
    fn report_answer(&self, waited: Duration) {
        self.report_at.set(Moment::now() + REPORT_EVERY);
        self.count(waited, |outcomes| &mut outcomes.answered);
        let now = Instant::now();
        self.conducts().for_each(|conduct| conduct.on_answered(waited, now));
    }

    #[cold]
    pub fn on_failed(&self, failure: &Failure, waited: Duration) {
        self.count(waited, |outcomes| &mut outcomes.failed);
        let trouble = Trouble::of(failure);
        self.conducts().for_each(|conduct| conduct.on_failed(&trouble, waited));
    }

    #[cold]
    fn on_error_reply(&self, status: StatusCode, waited: Duration) {
        self.count(waited, |outcomes| &mut outcomes.error_replies);
        let trouble = Trouble::error_reply(status);
        self.conducts().for_each(|conduct| conduct.on_failed(&trouble, waited));
    }

    #[cold]
    fn on_abandoned(&self, waited: Duration) {
        self.count(waited, |outcomes| &mut outcomes.abandoned);
        if waited >= GIVEN_UP_AFTER {
            self.conducts().for_each(|conduct| conduct.on_silence(waited, Client::GaveUp, Instant::now()));
        }
    }

    /// Trouble of this address alone. No request has failed yet, since another address or a later try may serve it.
    pub fn on_unreachable(&self, trouble: &Trouble) {
        self.own.on_failed(trouble, Duration::ZERO);
    }

    pub fn on_check_passed(&self) {
        self.conducts().for_each(|conduct| conduct.on_check_passed(Instant::now()));
    }

    /// Counts one request, after the answers that came before it.
    fn count(&self, waited: Duration, outcome: impl Fn(&mut Outcomes) -> &mut u64) {
        self.flush();
        for conduct in self.conducts() {
            conduct.count(|outcomes| {
                *outcome(outcomes) += 1;
                outcomes.waited += waited;
            });
        }
    }

    fn flush(&self) {
        if let (count @ 1.., waited) = self.unreported.take() {
            self.conducts().for_each(|conduct| conduct.add_answers(count, waited));
        }
    }

    /// Reports what has not been yet, and the longest wait that is still going on.
    pub fn sweep(&self) {
        self.flush();
        let mut waits = self.waits.borrow_mut();
        match waits.iter().map(|(_, waiting)| waiting.since).min() {
            Some(since) if since.elapsed() >= SLOW => {
                self.conducts().for_each(|conduct| conduct.on_silence(since.elapsed(), Client::Waits, Instant::now()));
                alarm::tick_by(Moment::now() + REPORT_EVERY);
            }
            Some(since) => alarm::tick_by(since + SLOW),
            None => *waits = Slab::new(),
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.flush();
    }
}

/// One request's wait for the head of its reply. If it is dropped before it has ended, the client has left.
pub struct Wait {
    witness: Rc<Witness>,
    /// `None` once it has ended.
    key: Option<u32>,
}

impl Wait {
    #[inline]
    pub fn begin(witness: &Rc<Witness>, is_watch: bool) -> Self {
        let since = if is_watch { Moment::NEVER } else { Moment::now() };
        let key = witness.waits.borrow_mut().insert(Waiting { since, uploaded: 0, is_watch });
        Self { witness: witness.clone(), key: u32::try_from(key).ok() }
    }

    /// An upstream cannot be blamed while it takes the body in, nor while the client has yet to send more.
    #[inline]
    pub fn follow_upload(&self, uploaded: u64, is_clients_turn: bool) {
        let mut waits = self.witness.waits.borrow_mut();
        let Some(waiting) = self.key.and_then(|key| waits.get_mut(key as usize)) else { return };
        if is_clients_turn || waiting.is_watch {
            waiting.since = Moment::NEVER;
        } else if waiting.uploaded != uploaded || waiting.since == Moment::NEVER {
            (waiting.since, waiting.uploaded) = (Moment::now(), uploaded);
        }
    }

    /// Ends the wait with no outcome, and gives its length.
    #[inline]
    pub fn end(&mut self) -> Option<Duration> {
        let waiting = self.witness.waits.borrow_mut().try_remove(self.key.take()? as usize)?;
        Some(waiting.since.elapsed())
    }

    #[inline]
    pub fn end_with_reply(&mut self, status: StatusCode) {
        match self.end() {
            Some(waited) if status.is_server_error() => self.witness.on_error_reply(status, waited),
            Some(waited) => self.witness.on_answered(waited),
            None => {}
        }
    }

    pub fn end_with_failure(&mut self, failure: &Failure) {
        if let Some(waited) = self.end() {
            self.witness.on_failed(failure, waited);
        }
    }
}

impl Drop for Wait {
    #[inline]
    fn drop(&mut self) {
        if self.key.is_some()
            && let Some(waited) = self.end()
        {
            self.witness.on_abandoned(waited);
        }
    }
}
