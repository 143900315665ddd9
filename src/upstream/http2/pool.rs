//! The HTTP/2 connections of one worker to one address that still take calls.
//!
//! A call cannot be repeated, so as with a POST, only a fresh connection will do. GOAWAY makes a close safe, but nothing
//! warns of a pod that vanishes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use super::connection::{Connection, Slot};
use crate::config;
use crate::net::alarm::{self, Moment};

pub struct Pool {
    fresh_for: Duration,
    connections: RefCell<Vec<Rc<Connection>>>,
    /// The server's limit on streams, as it was at its last answer.
    stream_limit: Cell<usize>,
}

impl Pool {
    pub fn new(settings: &config::Pool) -> Self {
        let fresh_for = settings.fresh_for.0.min(settings.max_age.0).min(settings.idle.0);
        Self { fresh_for, connections: RefCell::default(), stream_limit: Cell::new(1) }
    }

    pub fn take(&self) -> Option<Slot> {
        let connections = self.connections.borrow();
        connections.iter().rfind(|connection| connection.has_room() && self.is_fresh(connection)).map(Connection::slot)
    }

    fn is_fresh(&self, connection: &Connection) -> bool {
        connection.opened.elapsed() < self.fresh_for
    }

    pub fn add(&self, connection: Rc<Connection>) {
        self.sweep();
        self.connections.borrow_mut().push(connection);
    }

    pub fn stream_limit(&self) -> usize {
        self.stream_limit.get()
    }

    /// A call has been answered, so the server's SETTINGS are in.
    pub(super) fn note_answer(&self, slot: &Slot) {
        if let Some(limit) = slot.0.stream_limit() {
            self.stream_limit.set(limit.max(1));
        }
    }

    /// A call was not run. Its connection takes no other, and the server may allow less than it did.
    pub(super) fn note_refusal(&self, slot: &Slot) {
        self.connections.borrow_mut().retain(|connection| !Rc::ptr_eq(connection, &slot.0));
        self.stream_limit.set(1);
    }

    pub fn sweep(&self) {
        let mut connections = self.connections.borrow_mut();
        connections.retain(|connection| self.is_fresh(connection));
        for connection in connections.iter() {
            alarm::tick_by(Moment::now() + self.fresh_for.saturating_sub(connection.opened.elapsed()));
        }
    }

    pub fn clear(&self) {
        self.connections.take();
    }
}
