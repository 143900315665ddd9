//! The idle HTTP/1.1 connections of one worker to one address.
//!
//! nginx opens a connection for each request, so it never meets one that is about to be closed. Ours may be, and a
//! request that cannot be repeated would then be lost. So such a request takes only a fresh connection: that was given to
//! a pod which was in its Service a moment ago, and no idle timeout is so short.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::connection::Connection;
use super::unread::Draining;
use crate::config;
use crate::http1::Reuse;
use crate::net::alarm::{self, Moment};

/// How far to keep from the end of an upstream's own idle timeout, or half of that timeout if it is short.
const IDLE_MARGIN: Duration = Duration::from_secs(1);

/// Which connections a request may take.
#[derive(Clone, Copy, PartialEq)]
pub enum Checkout {
    Any,
    Fresh,
}

#[expect(clippy::vec_box, reason = "a connection moves through several futures, and a pointer is cheaper to move")]
#[derive(Default)]
struct Idle {
    /// The last one used comes last and is taken first, so that the surplus of a burst goes idle and is dropped.
    unsorted: Vec<Box<Connection>>,
    /// Those that were found to be fresh no longer.
    aged: Vec<Box<Connection>>,
}

pub struct Pool {
    idle_limit: Duration,
    fresh_for: Duration,
    idle: RefCell<Idle>,
    draining: Rc<Draining>,
}

impl Pool {
    pub fn new(settings: &config::Pool, authority: String) -> Self {
        let draining = Draining::new(authority);
        Self { idle_limit: settings.idle.0, fresh_for: settings.fresh_for.0, idle: RefCell::default(), draining }
    }

    #[inline]
    pub fn take(&self, checkout: Checkout) -> Option<Box<Connection>> {
        let (idle, now) = (&mut *self.idle.borrow_mut(), Moment::now());
        if checkout == Checkout::Fresh {
            return self.take_fresh(idle, now);
        }
        // The aged ones go first, which leaves the fresh ones to those who need them.
        while let Some(connection) = idle.aged.pop().or_else(|| idle.unsorted.pop()) {
            if now < connection.idle_until && connection.socket.seems_quiet() {
                return Some(connection);
            }
            connection.close();
        }
        None
    }

    fn take_fresh(&self, idle: &mut Idle, now: Moment) -> Option<Box<Connection>> {
        while let Some(connection) = idle.unsorted.pop() {
            if connection.opened.elapsed() > self.fresh_for {
                idle.aged.push(connection);
            } else if now < connection.idle_until && connection.socket.is_quiet() {
                return Some(connection);
            } else {
                connection.close();
            }
        }
        // The new connection takes an old one's place. Otherwise a stream of POSTs would pile them up.
        if let Some(replaced) = idle.aged.pop() {
            replaced.close();
        }
        None
    }

    /// Takes a connection whose exchange is complete.
    #[inline]
    pub fn put(&self, mut connection: Box<Connection>, reuse: Reuse) {
        let idle_limit = match reuse {
            // Nobody has asked for bytes that follow a reply, so the connection cannot be trusted.
            _ if connection.socket.has_buffered_input() => Duration::ZERO,
            Reuse::Never => Duration::ZERO,
            Reuse::Within(timeout) => self.idle_limit.min(timeout - IDLE_MARGIN.min(timeout / 2)),
            Reuse::Allowed => self.idle_limit,
        };
        let now = Moment::now();
        connection.idle_until = connection.retires_at.min(now + idle_limit);
        if connection.idle_until <= now {
            connection.close();
        } else if connection.carried_body && !self.draining.is_proven() {
            self.draining.retire(connection);
        } else {
            self.idle.borrow_mut().unsorted.push(connection);
        }
    }

    /// Closes the connections that are too old, or that the upstream has closed.
    pub fn sweep(&self) {
        let Idle { unsorted, aged } = &mut *self.idle.borrow_mut();
        let now = Moment::now();
        for list in [unsorted, aged] {
            list.extract_if(.., |it| it.idle_until <= now || !it.socket.seems_quiet()).for_each(|it| it.close());
            list.iter().for_each(|it| alarm::tick_by(it.idle_until));
        }
    }

    /// The upstream seems to have taken a body for a request, and the other connections may hold such bodies too.
    pub(super) fn on_unread_body(&self) {
        self.draining.distrust();
        self.clear();
    }

    pub fn clear(&self) {
        self.idle.take();
    }
}
