//! A connection in the middle of a reply.

use std::rc::Weak;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::connection::Connection;
use super::pool::Pool;
use crate::failure::{Cause, Failure};
use crate::http1::Reuse;
use crate::upstream::error::expiry_cause;

/// Dropping it closes the connection.
pub struct Download {
    pub connection: Box<Connection>,
    pub reuse: Reuse,
    pub silence: Duration,
    /// It is weak so that the connection finds no pool to return to once its address has left DNS.
    pub(super) pool: Weak<Pool>,
}

impl Download {
    /// Returns the connection to its pool, once the whole reply has been read.
    pub fn finish(self) {
        if let Some(pool) = self.pool.upgrade() {
            pool.put(self.connection, self.reuse);
        }
    }

    /// To be polled while waiting for the upstream.
    pub fn poll_silence(&mut self, cx: &Context<'_>, limit: Duration) -> Poll<Failure> {
        let cause = expiry_cause(ready!(self.connection.socket.poll_expiry(cx, limit)), Cause::Silence);
        if let Some(pool) = self.pool.upgrade().filter(|_| cause == Cause::Vanished) {
            pool.clear();
        }
        Poll::Ready(cause.into())
    }
}
