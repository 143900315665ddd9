//! When a worker looks after its alarms, its budget, its pools and its log.
//!
//! Whatever wakes a worker sets its clock, and is followed by a tick within `TICK`. When the worker runs out of work after
//! a tick, it puts the next one off until something is due. So a busy worker ticks ten times a second, one with quiet
//! connections at their deadlines, and one with nothing to watch not at all.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::state::ServerState;
use super::trim::Trimmer;
use crate::budget::{self, Pressure};
use crate::clock::{self, Moment, TICK};
use crate::net::alarm;
use crate::platform::{Pipe, Timer};
use crate::proxy::Worker;
use crate::throttle::at_most_each_minute;

/// The least time between two sweeps. Each may wake the log's writer, and a line waits for the next.
const SWEEP_PAUSE: Duration = Duration::from_millis(200);

thread_local! {
    /// The runtime's hooks can carry nothing that belongs to one thread.
    static TICKER: RefCell<Option<Rc<Ticker>>> = const { RefCell::new(None) };
}

/// The runtime calls this before any task runs after a sleep.
pub fn on_wake() {
    clock::refresh();
    TICKER.with_borrow(|ticker| ticker.iter().for_each(|ticker| ticker.resume()));
}

/// The runtime calls this when no task is left to run.
pub fn before_sleep() {
    TICKER.with_borrow(|ticker| ticker.iter().for_each(|ticker| ticker.rest()));
}

pub struct Ticker {
    worker: Rc<Worker>,
    state: Arc<ServerState>,
    index: usize,
    timer: Timer,
    next_tick: Cell<Moment>,
    next_sweep: Cell<Moment>,
    has_slept_since_tick: Cell<bool>,
    trimmer: RefCell<Trimmer>,
}

/// Takes the ticker out of the hooks when its task ends.
struct Installed;

impl Drop for Installed {
    fn drop(&mut self) {
        TICKER.take();
    }
}

impl Ticker {
    pub fn new(worker: Rc<Worker>, state: Arc<ServerState>, index: usize, timer: Timer) -> Rc<Self> {
        let (next_tick, next_sweep, has_slept_since_tick, trimmer) = Default::default();
        Rc::new(Self { worker, state, index, timer, next_tick, next_sweep, has_slept_since_tick, trimmer })
    }

    pub async fn run(self: Rc<Self>) {
        TICKER.set(Some(self.clone()));
        let _installed = Installed;
        loop {
            self.tick();
            if self.is_short_of_room() {
                // The connections that have to go may be those of a worker that sleeps.
                self.state.shortage.notify_waiters();
                alarm::tick_by(Moment::now());
                self.timer.expired().await;
            } else {
                tokio::select! {
                    () = self.timer.expired() => {}
                    () = self.state.shortage.notified() => {}
                }
            }
        }
    }

    fn tick(&self) {
        clock::refresh();
        self.set_next_tick(Moment::now() + TICK);
        alarm::ring();
        self.keep_to_budget();
        // The sweep is left to `rest`, where it sees what the woken tasks have done. A swamped worker never gets there.
        if !self.has_slept_since_tick.replace(false) && self.next_sweep.get() <= Moment::now() {
            self.sweep();
        }
    }

    #[inline]
    fn resume(&self) {
        let latest = Moment::now() + TICK;
        if self.next_tick.get() > latest {
            self.set_next_tick(latest);
        }
    }

    #[inline]
    fn rest(&self) {
        if !self.has_slept_since_tick.replace(true) {
            self.put_off_next_tick();
        }
    }

    #[cold]
    fn put_off_next_tick(&self) {
        if self.next_sweep.get() <= Moment::now() {
            self.sweep();
        } else {
            alarm::tick_by(self.next_sweep.get());
        }
        if alarm::next_due() > self.next_tick.get() {
            self.set_next_tick(alarm::next_due());
        }
    }

    fn set_next_tick(&self, due: Moment) {
        self.next_tick.set(due);
        self.timer.set(due.remaining());
    }

    /// Each part that has something left to watch asks for another tick.
    fn sweep(&self) {
        self.next_sweep.set(Moment::now() + SWEEP_PAUSE);
        self.worker.recorder.tick();
        self.worker.routes().sweep();
        Pipe::close_spares();
        alarm::tick_by(self.trimmer.borrow_mut().trim(self.own_connections()));
        if self.index == 0 && (self.state.open_connections() > 0 || budget::pressure() > Pressure::Calm) {
            alarm::tick_by(Moment::now() + budget::LONGEST_REVIEW_PAUSE);
        }
    }

    fn own_connections(&self) -> usize {
        self.state.connections[self.index].load(Ordering::Relaxed)
    }

    /// Whether connections may soon have to be closed, which takes steady ticks on every worker.
    fn is_short_of_room(&self) -> bool {
        let (open, pressure) = (self.state.open_connections(), budget::pressure());
        pressure >= Pressure::Full || (pressure > Pressure::Calm && open > 0) || open > budget::connection_limit()
    }

    fn keep_to_budget(&self) {
        let (open, connections) = (self.state.open_connections(), &self.worker.connections);
        if budget::pressure() >= Pressure::Full {
            // What has been freed counts until the allocator gives it back.
            mimalloc::collect(true);
        }
        budget::review_if_due();
        connections.note_tick();
        connections.free_memory();
        if let Some(surplus @ 1..) = open.checked_sub(budget::connection_limit()) {
            at_most_each_minute!(tracing::warn!(
                connections = open,
                "at the limit of open connections; closing idle ones"
            ));
            connections.close_idle((surplus * self.own_connections()).div_ceil(open));
        }
    }
}
