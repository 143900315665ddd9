//! Closing connections to make room: for memory, or for other connections.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::rc::Weak;
use std::time::Duration;

use slab::Slab;
use tokio::task::AbortHandle;

use super::activity::{Activity, ConnectionState, Held, Stall};
use crate::budget::{self, Pressure};
use crate::failure::Cause;
use crate::net::alarm::Moment;
use crate::telemetry::counters::PROCESS;
use crate::throttle::at_most_each_minute;

/// Guesses at what closing frees, for each stalled request and for an idle connection. The next measurement corrects them.
const STALLED_SIZE: u64 = 128 << 10;
const IDLE_SIZE: u64 = 8 << 10;
/// For how long memory must have been exhausted before requests from calmer times are closed too.
const PATIENCE: Duration = Duration::from_secs(3);
const MOST_SPARED_REQUESTS: u32 = 100;
/// Downloads from calmer times may always keep this part of the budget. Closing them would hardly help.
const DOWNLOADS_PART: u64 = 8;

/// For how many ticks a connection must have waited. Ticks are counted and not timed, since on a worker that is
/// swamped, a connection may have been waiting only for its turn.
const SHORT_WAIT: usize = 2;
const FIRST_REQUEST_WAIT: usize = 5;
const LONG_WAIT: usize = 20;

/// What eviction needs to know of a client's connection.
pub trait Evictable {
    fn activity(&self) -> Activity;
    fn stall(&self) -> Option<Stall>;
    /// The router is about to drop the connection.
    fn cut(&self, cause: Cause);
}

/// A connection, with its task until that has been told to end.
type Entry = (Weak<dyn Evictable>, Option<AbortHandle>);

/// One worker's client connections.
#[derive(Default)]
pub struct Connections {
    open: RefCell<Slab<Entry>>,
    exhausted_since: Cell<Option<Moment>>,
    /// The last result of `downloads_spared_before`, and when it was worked out.
    spared_downloads: Cell<Option<(Moment, Moment)>>,
    /// The times of the last ticks, the latest first.
    ticks: RefCell<VecDeque<Moment>>,
}

impl Connections {
    /// `spawn` starts the connection's task, and gets the key that it must `remove` when it ends.
    pub fn insert(&self, client: Weak<impl Evictable + 'static>, spawn: impl FnOnce(usize) -> AbortHandle) {
        let key = self.open.borrow().vacant_key();
        let task = spawn(key);
        self.open.borrow_mut().insert((client, Some(task)));
    }

    /// The connection has turned out to be another client's.
    pub fn replace(&self, key: usize, client: Weak<impl Evictable + 'static>) {
        if let Some((known, _)) = self.open.borrow_mut().get_mut(key) {
            *known = client;
        }
    }

    pub fn remove(&self, key: usize) {
        let _entry = self.open.borrow_mut().try_remove(key);
    }

    pub fn note_tick(&self) {
        let mut ticks = self.ticks.borrow_mut();
        ticks.truncate(LONG_WAIT);
        ticks.push_front(Moment::now());
    }

    fn has_waited(&self, since: Moment, ticks: usize) -> bool {
        self.ticks.borrow().get(ticks).is_some_and(|then| since < *then)
    }

    /// Closes up to `count` connections that have no request open, the longest idle first.
    pub fn close_idle(&self, count: usize) {
        let idle_since = |client: &dyn Evictable| match client.activity().state() {
            _ if client.stall().is_some_and(|stall| stall.holds != Held::Unclaimed) => None,
            ConnectionState::New { since } => self.has_waited(since, FIRST_REQUEST_WAIT).then_some(since),
            ConnectionState::Idle { since } => self.has_waited(since, SHORT_WAIT).then_some(since),
            ConnectionState::Receiving | ConnectionState::Answering => None,
        };
        self.close(idle_since, count as u64, |_| 1);
    }

    /// Closes one connection, unless it is spared.
    #[cold]
    pub fn close_unless_spared(&self, key: usize) {
        let spared = self.spared(budget::pressure() >= Pressure::Critical);
        if let Some((client, task)) = self.open.borrow_mut().get_mut(key)
            && let Some(client) = client.upgrade()
            && !spared.includes(client.activity())
        {
            evict(&*client, task);
        }
    }

    /// Requests from calmer times are spared. As a last resort, only the oldest downloads among them are.
    fn spared(&self, is_last_resort: bool) -> Spared {
        let calm_at = budget::calm_at();
        if !is_last_resort {
            return Spared { downloads_before: calm_at, uploads_before: calm_at };
        }
        Spared { downloads_before: self.downloads_spared_before().min(calm_at), uploads_before: Moment::default() }
    }

    /// The start of the first download that no longer fits into their part of the budget. A download waits for its client
    /// with full buffers however fast that reads, but the size of those is limited, which an upload's is not.
    fn downloads_spared_before(&self) -> Moment {
        let now = Moment::now();
        if let Some((before, _)) = self.spared_downloads.get().filter(|(_, at)| *at == now) {
            return before;
        }
        let open = self.open.borrow();
        let mut downloads: Vec<_> = (open.iter().filter_map(|(_, (client, _))| client.upgrade()))
            .filter(|client| client.activity().state() == ConnectionState::Answering && client.stall().is_some())
            .filter_map(|client| Some((client.activity().began_at()?, stalled_size(&*client))))
            .collect();
        downloads.sort_unstable();
        let mut held = 0;
        let first_beyond = downloads.into_iter().find(|(_, size)| {
            held += size;
            held > budget::limit() / DOWNLOADS_PART
        });
        let before = first_beyond.map_or(Moment::NEVER, |(began_at, _)| began_at);
        self.spared_downloads.set(Some((before, now)));
        before
    }

    /// Acts on the last measurement. Requests that began while there was plenty go on, unless nothing else helps.
    pub fn free_memory(&self) {
        let (pressure, now) = (budget::pressure(), Moment::now());
        let is_exhausted = pressure >= Pressure::Exhausted;
        self.exhausted_since.update(|since| since.or(Some(now)).filter(|_| is_exhausted));
        if pressure < Pressure::Full {
            return;
        }
        let is_stuck = |stall: Stall| match stall.holds {
            Held::Little => self.has_waited(stall.since, LONG_WAIT),
            Held::Unclaimed | Held::Bulk => is_exhausted || self.has_waited(stall.since, SHORT_WAIT),
        };
        let wanted = budget::excess().max(1);
        let close_stalled = |spared: Spared| {
            let newest_first = |client: &dyn Evictable| {
                let began_at = client.activity().began_at().unwrap_or(now);
                (is_stuck(client.stall()?) && !spared.includes(client.activity())).then_some(Reverse(began_at))
            };
            self.close(newest_first, wanted, stalled_size)
        };
        match close_stalled(self.spared(pressure >= Pressure::Critical)) {
            0 if self.exhausted_since.get().is_some_and(|since| since + PATIENCE <= now) => {
                close_stalled(self.spared(true));
                self.exhausted_since.set(None);
            }
            0 => self.close_idle(wanted.div_ceil(IDLE_SIZE) as usize),
            _ => self.exhausted_since.set(None),
        }
        at_most_each_minute!(tracing::warn!(
            used = budget::used(),
            limit = budget::limit(),
            "near the memory limit; closing stalled and idle connections"
        ));
    }

    /// Closes connections in the order of their ranks until their sizes add up to `wanted`, and gives that sum.
    fn close<R: Ord>(
        &self,
        rank: impl Fn(&dyn Evictable) -> Option<R>,
        wanted: u64,
        size: impl Fn(&dyn Evictable) -> u64,
    ) -> u64 {
        let (mut open, mut freed) = (self.open.borrow_mut(), 0);
        let running = open.iter_mut().filter(|(_, (_, task))| wanted > 0 && task.is_some());
        let ranked = running.filter_map(|(_, (client, task))| {
            let client = client.upgrade()?;
            Some((rank(&*client)?, client, task))
        });
        let mut candidates: Vec<_> = ranked.collect();
        candidates.sort_by(|one, other| one.0.cmp(&other.0));
        for (_, client, task) in candidates {
            if freed >= wanted {
                break;
            }
            freed += size(&*client);
            evict(&*client, task);
        }
        freed
    }
}

/// Which connections stay open, by when their latest request began.
#[derive(Clone, Copy)]
struct Spared {
    downloads_before: Moment,
    uploads_before: Moment,
}

impl Spared {
    /// A connection with very many requests has more than its share, however old they are.
    fn includes(self, activity: Activity) -> bool {
        let before =
            if activity.state() == ConnectionState::Answering { self.downloads_before } else { self.uploads_before };
        activity.began_at().is_some_and(|began_at| began_at < before) && activity.requests() <= MOST_SPARED_REQUESTS
    }
}

fn stalled_size(client: &dyn Evictable) -> u64 {
    STALLED_SIZE * u64::from(client.activity().requests().max(1))
}

fn evict(client: &dyn Evictable, task: &mut Option<AbortHandle>) {
    if let Some(task) = task.take() {
        client.cut(Cause::Evicted);
        PROCESS.evicted_connections.inc();
        task.abort();
    }
}
