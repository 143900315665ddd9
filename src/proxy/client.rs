//! What a client's connection and the requests on it know of each other.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::time::Duration;

use super::activity::{Activity, ConnectionState, Held, Stall, Work};
use super::eviction::Evictable;
use super::worker::{Phase, Worker};
use crate::budget::{self, Permit, Pressure};
use crate::failure::Cause;
use crate::net::alarm::{Moment, TICK};
use crate::route::Peer;

pub struct Client {
    pub worker: Rc<Worker>,
    pub peer: Peer,
    /// The https port, if the listener only redirects.
    pub redirect_to_https: Option<u16>,
    /// How long it may take to send a request's head, and to read more of a reply.
    pub idle_limit: Duration,
    pub download_limit: Duration,
    /// Its key in the worker's `Connections`.
    pub key: Cell<usize>,
    activity: Cell<Activity>,
    stall: Cell<Option<Stall>>,
    /// What the latest request's body may come to.
    pub upload: Cell<Held>,
    slot: OnceCell<Permit>,
    /// What the requests that end with the connection are logged with.
    end_cause: Cell<Cause>,
}

impl Client {
    pub fn new(worker: Rc<Worker>, peer: Peer, redirect_to_https: Option<u16>) -> Rc<Self> {
        let routes = worker.routes();
        let timeouts = &routes.compiled.config().timeouts;
        Rc::new(Self {
            worker,
            peer,
            redirect_to_https,
            idle_limit: timeouts.request_head.0,
            download_limit: timeouts.download(),
            key: usize::MAX.into(),
            activity: Activity::new(Moment::now()).into(),
            stall: Cell::default(),
            upload: Held::Little.into(),
            slot: OnceCell::new(),
            end_cause: Cause::ClientGone.into(),
        })
    }

    #[inline]
    pub fn state(&self) -> ConnectionState {
        self.activity.get().state()
    }

    /// When to close a connection that has had nothing to do since `since`.
    #[inline]
    pub fn idle_deadline(&self, since: Moment) -> Moment {
        match self.worker.phase.get() {
            // A request that is already on its way still gets in.
            Phase::Closing { since: closing_since } => since.max(closing_since).deadline(TICK),
            _ => since.deadline(self.idle_limit),
        }
    }

    /// Whether the connection is within the limit on connections, or can be now.
    #[inline]
    pub fn take_slot(&self) -> bool {
        self.slot.get().is_some() || budget::connection_slot().is_some_and(|slot| self.slot.set(slot).is_ok())
    }

    /// The connection's task is about to wait. A flood can outrun the worker's tick, so a newcomer that
    /// waits with full buffers while memory is exhausted is closed at once.
    #[inline]
    pub fn note_wait(&self, stall: Option<Stall>) {
        self.stall.set(stall);
        if stall.is_some_and(|stall| stall.holds != Held::Little) && budget::pressure() >= Pressure::Exhausted {
            self.worker.connections.close_unless_spared(self.key.get());
        }
    }

    pub fn is_evicted(&self) -> bool {
        self.end_cause.get() == Cause::Evicted
    }

    pub(super) fn end_cause(&self) -> Cause {
        if self.worker.phase.get() == Phase::Stopped { Cause::Shutdown } else { self.end_cause.get() }
    }
}

impl Evictable for Client {
    fn activity(&self) -> Activity {
        self.activity.get()
    }

    fn stall(&self) -> Option<Stall> {
        self.stall.get()
    }

    fn cut(&self, cause: Cause) {
        self.end_cause.set(cause);
    }
}

/// Keeps a client's connection from counting as idle.
pub struct InFlight {
    pub client: Rc<Client>,
    work: Work,
}

impl InFlight {
    #[inline]
    pub fn new(client: Rc<Client>, work: Work) -> Self {
        client.activity.update(|activity| activity.begin(work, Moment::now()));
        Self { client, work }
    }
}

impl Drop for InFlight {
    #[inline]
    fn drop(&mut self) {
        self.client.activity.update(|activity| activity.end(self.work, Moment::now()));
    }
}
