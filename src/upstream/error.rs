//! Why an exchange gave no reply, and how far its request had come.

use crate::failure::{Cause, Failure};
use crate::net::Expiry;

#[derive(Debug)]
pub struct SendError {
    pub failure: Failure,
    pub delivery: Delivery,
}

/// What the upstream may have made of the request. This alone decides whether it can be sent again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    /// Nothing was sent, or the upstream has said that it did not run it.
    NotSent,
    /// The connection was lost before any byte of a reply, so nobody knows.
    Unknown,
    /// The upstream has begun to answer, or is still at work.
    Sent,
}

impl SendError {
    /// Whether the request may go to another upstream.
    pub fn allows_another(&self, is_repeatable: bool) -> bool {
        self.delivery == Delivery::NotSent || (self.delivery == Delivery::Unknown && is_repeatable)
    }

    #[cold]
    pub fn new(failure: impl Into<Failure>, delivery: Delivery) -> Box<Self> {
        Box::new(Self { failure: failure.into(), delivery })
    }

    #[cold]
    pub fn not_sent(failure: impl Into<Failure>) -> Box<Self> {
        Self::new(failure, Delivery::NotSent)
    }
}

/// `timeout` is the cause if the upstream is still there.
pub fn expiry_cause(expiry: Expiry, timeout: Cause) -> Cause {
    match expiry {
        Expiry::TimedOut => timeout,
        Expiry::Vanished => Cause::Vanished,
    }
}
