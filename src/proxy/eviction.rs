//! Closing connections to make room: for memory, or for other connections.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::rc::Weak;
use std::time::Duration;

use slab::Slab;
use tokio::task::AbortHandle;

use super::activity::{Activity, Held, Stall, State};
use crate::budget::{self, Pressure};
use crate::net::alarm::{Moment, TICK};
use crate::telemetry::counters::PROCESS;
use crate::throttle::at_most_each_minute;

/// Guesses at what closing frees, for each stalled request and for an idle connection. The next measurement corrects them.
const STALLED_SIZE: u64 = 128 << 10;
const IDLE_SIZE: u64 = 8 << 10;
/// For how long memory must have been exhausted before requests from calmer times are closed too.
const PATIENCE: Duration = Duration::from_secs(3);

/// What eviction needs to know of a connection, and to tell it.
pub trait Evictable {
    fn activity(&self) -> Activity;
    fn stall(&self) -> Option<Stall>;
    fn on_evicted(&self);
}

/// A connection, with its task until that has been told to end.
type Entry = (Weak<dyn Evictable>, Option<AbortHandle>);

/// One worker's client connections.
#[derive(Default)]
pub struct Connections {
    open: RefCell<Slab<Entry>>,
    /// The measurement that was last acted on.
    reviewed: Cell<u64>,
    exhausted_since: Cell<Option<Moment>>,
}

impl Connections {
    /// `spawn` starts the connection's task, and gets the key that it must `remove` when it ends.
    pub fn insert(&self, client: Weak<dyn Evictable>, spawn: impl FnOnce(usize) -> AbortHandle) {
        let key = self.open.borrow().vacant_key();
        let task = spawn(key);
        self.open.borrow_mut().insert((client, Some(task)));
    }

    /// The connection has turned out to be another client's.
    pub fn replace(&self, key: usize, client: Weak<dyn Evictable>) {
        if let Some((known, _)) = self.open.borrow_mut().get_mut(key) {
            *known = client;
        }
    }

    pub fn remove(&self, key: usize) {
        let _entry = self.open.borrow_mut().try_remove(key);
    }

    /// Closes up to `count` connections that have no request open, the longest idle first.
    pub fn close_idle(&self, count: usize) {
        let idle_since = |client: &dyn Evictable| match client.activity().state() {
            State::New { since } | State::Idle { since } if client.stall().is_none_or(|it| it.holds == Held::Head) => {
                Some(since)
            }
            _ => None,
        };
        // A connection gets a moment to say what it wants.
        let rank = |client: &dyn Evictable| idle_since(client).filter(|since| since.deadline(TICK) <= Moment::now());
        self.close(rank, count as u64, |_| 1);
    }

    /// Acts on the last measurement, once. Requests that began while there was plenty go on.
    pub fn free_memory(&self) {
        let (pressure, now) = (budget::pressure(), Moment::now());
        let is_exhausted = pressure >= Pressure::Exhausted;
        self.exhausted_since.update(|since| since.or(Some(now)).filter(|_| is_exhausted));
        if pressure < Pressure::Full || self.reviewed.replace(budget::reviews()) == budget::reviews() {
            return;
        }
        let is_last_resort =
            pressure == Pressure::Critical || self.exhausted_since.get().is_some_and(|since| since + PATIENCE <= now);
        let spared_before = if is_last_resort { Moment::default() } else { budget::calm_at() };
        let newest_first = |client: &dyn Evictable| {
            let (stall, began_at) = (client.stall()?, client.activity().began_at().unwrap_or(now));
            let is_stuck = stall.since.deadline(TICK) <= now || (is_exhausted && stall.holds != Held::Little);
            (is_stuck && began_at >= spared_before).then_some(Reverse(began_at))
        };
        let size = |client: &dyn Evictable| STALLED_SIZE * u64::from(client.activity().requests().max(1));
        let wanted = budget::excess().max(1);
        let freed = self.close(newest_first, wanted, size);
        self.close_idle(wanted.saturating_sub(freed).div_ceil(IDLE_SIZE) as usize);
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
            client.on_evicted();
            PROCESS.evicted_connections.inc();
            task.take().inspect(AbortHandle::abort);
        }
        freed
    }
}
