//! One worker's view of an address or a route. A prompt reply changes only the worker's own memory, and reaches the
//! shared `HealthStats` within a second. Everything else is reported at once.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use slab::Slab;

use super::event::HealthEvent;
use super::history::{GIVEN_UP_AFTER, SLOW};
use super::stats::{HealthStats, Totals};
use crate::failure::Failure;
use crate::net::alarm::{self, Moment};

const REPORT_EVERY: Duration = Duration::from_secs(1);

pub struct LocalStats {
    own: Arc<HealthStats>,
    /// If `own` is an address's, this is its host's, which counts the same requests.
    host: Option<Arc<HealthStats>>,
    unreported: Cell<Replies>,
    report_at: Cell<Moment>,
    waits: RefCell<Slab<OpenWait>>,
    /// How many of those the last report has called slow.
    slow_waits: Cell<u64>,
}

#[derive(Clone, Copy, Default)]
struct Replies {
    count: u64,
    waited_ms: u64,
    latest: Moment,
}

#[derive(Clone, Copy)]
struct OpenWait {
    /// `NEVER` while the wait is not the upstream's doing.
    since: Moment,
    uploaded: u64,
    /// The upstream may rightly hold this reply back until it has news.
    is_watch: bool,
}

impl LocalStats {
    pub fn new(own: Arc<HealthStats>, host: Option<Arc<HealthStats>>) -> Self {
        let (unreported, report_at, waits, slow_waits) = Default::default();
        Self { own, host, unreported, report_at, waits, slow_waits }
    }

    fn shared(&self) -> impl Iterator<Item = &Arc<HealthStats>> {
        std::iter::once(&self.own).chain(&self.host)
    }

    /// A good reply has ended a wait that began at `since`.
    #[inline]
    pub fn on_reply(&self, since: Moment) {
        let (now, waited_ms) = (Moment::now(), Moment::now().millis_since(since));
        let is_awaited = self.own.awaits_reply() || self.host.as_ref().is_some_and(|it| it.awaits_reply());
        if is_awaited || u128::from(waited_ms) >= SLOW.as_millis() || self.report_at.get() <= now {
            return self.report_reply(since);
        }
        self.unreported.update(|it| Replies { count: it.count + 1, waited_ms: it.waited_ms + waited_ms, latest: now });
    }

    #[cold]
    fn report_reply(&self, since: Moment) {
        self.report_at.set(Moment::now() + REPORT_EVERY);
        self.count(since.elapsed(), |totals| &mut totals.answered);
        self.shared().for_each(|stats| stats.on_reply(since.elapsed()));
    }

    #[cold]
    pub fn on_failed(&self, failure: &Failure, waited: Duration) {
        self.count(waited, |totals| &mut totals.failed);
        let event = HealthEvent::of(failure);
        self.shared().for_each(|stats| stats.on_failed(&event, waited));
    }

    #[cold]
    fn on_error_reply(&self, status: StatusCode, waited: Duration) {
        self.count(waited, |totals| &mut totals.error_replies);
        let event = HealthEvent::error_reply(status);
        self.shared().for_each(|stats| stats.on_failed(&event, waited));
    }

    #[cold]
    fn on_abandoned(&self, waited: Duration) {
        self.count(waited, |totals| &mut totals.abandoned);
        if waited >= GIVEN_UP_AFTER {
            self.shared().for_each(|stats| stats.on_given_up(waited));
        }
    }

    /// Counts one request, after the replies that came before it.
    fn count(&self, waited: Duration, total: impl Fn(&mut Totals) -> &mut u64) {
        self.flush();
        for stats in self.shared() {
            stats.count(|totals| {
                *total(totals) += 1;
                totals.waited += waited;
            });
        }
    }

    fn flush(&self) {
        if let Replies { count: count @ 1.., waited_ms, latest } = self.unreported.take() {
            self.shared().for_each(|stats| stats.add_replies(count, Duration::from_millis(waited_ms), latest));
        }
    }

    /// Reports what has not been yet, and the waits that are still going on.
    pub fn sweep(&self) {
        self.flush();
        let mut waits = self.waits.borrow_mut();
        let starts = || waits.iter().map(|(_, waiting)| waiting.since);
        let oldest = starts().min();
        let has_slow_wait = oldest.is_some_and(|since| since.elapsed() >= SLOW);
        self.report_slow_waits(if has_slow_wait { self.own.slow_waits(starts()) } else { 0 });
        match oldest {
            Some(_) if has_slow_wait => {
                self.shared().for_each(|stats| stats.on_waiting(starts()));
                alarm::tick_by(Moment::now() + REPORT_EVERY);
            }
            Some(since) => alarm::tick_by(since + SLOW),
            None => *waits = Slab::new(),
        }
    }

    fn report_slow_waits(&self, count: u64) {
        let before = self.slow_waits.replace(count);
        if before != count {
            self.shared().for_each(|stats| stats.replace_slow_waits(before, count));
        }
    }
}

impl Drop for LocalStats {
    fn drop(&mut self) {
        self.flush();
        self.report_slow_waits(0);
    }
}

/// One request's wait for the head of its reply. If it is dropped before it has ended, the client has left.
pub struct Wait {
    stats: Rc<LocalStats>,
    /// `None` once it has ended.
    key: Option<u32>,
}

impl Wait {
    #[inline]
    pub fn begin(stats: &Rc<LocalStats>, is_watch: bool) -> Self {
        let since = if is_watch { Moment::NEVER } else { Moment::now() };
        let key = stats.waits.borrow_mut().insert(OpenWait { since, uploaded: 0, is_watch });
        Self { stats: stats.clone(), key: u32::try_from(key).ok() }
    }

    /// An upstream cannot be blamed while it takes the body in, nor while the client has yet to send more.
    #[inline]
    pub fn follow_upload(&self, uploaded: u64, is_clients_turn: bool) {
        let mut waits = self.stats.waits.borrow_mut();
        let Some(waiting) = self.key.and_then(|key| waits.get_mut(key as usize)) else { return };
        if is_clients_turn || waiting.is_watch {
            waiting.since = Moment::NEVER;
        } else if waiting.uploaded != uploaded || waiting.since == Moment::NEVER {
            (waiting.since, waiting.uploaded) = (Moment::now(), uploaded);
        }
    }

    /// Ends the wait without recording an outcome, and gives its start.
    #[inline]
    pub fn end(&mut self) -> Option<Moment> {
        let waiting = self.stats.waits.borrow_mut().try_remove(self.key.take()? as usize)?;
        Some(waiting.since)
    }

    #[inline]
    pub fn end_with_reply(&mut self, status: StatusCode) {
        match self.end() {
            Some(since) if status.is_server_error() => self.stats.on_error_reply(status, since.elapsed()),
            Some(since) => self.stats.on_reply(since),
            None => {}
        }
    }

    pub fn end_with_failure(&mut self, failure: &Failure) {
        if let Some(since) = self.end() {
            self.stats.on_failed(failure, since.elapsed());
        }
    }
}

impl Drop for Wait {
    #[inline]
    fn drop(&mut self) {
        if self.key.is_some()
            && let Some(since) = self.end()
        {
            self.stats.on_abandoned(since.elapsed());
        }
    }
}
