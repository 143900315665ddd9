//! What is under way on a client's connection.
//!
//! Invariants:
//! - A request counts from its head until its reply has been handed over in full, or dropped.
//! - Its body counts on its own, since an upstream can answer before it has read everything.

use crate::net::alarm::Moment;

#[derive(Clone, Copy)]
pub struct Activity {
    requests: u32,
    uploads: u32,
    /// When the last of those ended, or else when the connection began.
    ended_at: Moment,
    /// When the latest request began.
    began_at: Option<Moment>,
}

/// A connection that waits with bytes in its buffers.
#[derive(Clone, Copy)]
pub struct Stall {
    /// When its bytes last moved.
    pub since: Moment,
    pub holds: Held,
}

/// What a stalled connection has in its buffers.
#[derive(Clone, Copy, PartialEq)]
pub enum Held {
    /// No more than a small request or reply, which may be about to move on.
    Little,
    /// Input that no request is waiting for: a long head that has not ended, or the rest of a refused upload.
    Unclaimed,
    Bulk,
}

impl Held {
    /// Most webhooks are a tenth of this.
    pub const SMALL_BODY: u64 = 128 << 10;

    #[inline]
    pub fn of_upload(size: Option<u64>) -> Self {
        if size.is_some_and(|size| size <= Self::SMALL_BODY) { Self::Little } else { Self::Bulk }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConnectionState {
    /// No request has come yet.
    New {
        since: Moment,
    },
    /// A request's body is still coming.
    Receiving,
    /// The client has said all that it had to, and waits.
    Answering,
    Idle {
        since: Moment,
    },
}

#[derive(Clone, Copy)]
pub enum Work {
    Request,
    Upload,
}

impl Activity {
    pub fn new(now: Moment) -> Self {
        Self { requests: 0, uploads: 0, ended_at: now, began_at: None }
    }

    #[inline]
    pub fn begin(mut self, work: Work, now: Moment) -> Self {
        *self.count(work) += 1;
        Self { began_at: Some(now), ..self }
    }

    #[inline]
    pub fn end(mut self, work: Work, now: Moment) -> Self {
        *self.count(work) -= 1;
        Self { ended_at: now, ..self }
    }

    #[inline]
    fn count(&mut self, work: Work) -> &mut u32 {
        match work {
            Work::Request => &mut self.requests,
            Work::Upload => &mut self.uploads,
        }
    }

    pub fn requests(self) -> u32 {
        self.requests
    }

    /// When the latest request began, if one is open.
    pub fn began_at(self) -> Option<Moment> {
        self.began_at.filter(|_| self.requests > 0)
    }

    #[inline]
    pub fn state(self) -> ConnectionState {
        match (self.requests, self.uploads) {
            (_, 1..) => ConnectionState::Receiving,
            (1.., 0) => ConnectionState::Answering,
            (0, 0) if self.began_at.is_some() => ConnectionState::Idle { since: self.ended_at },
            (0, 0) => ConnectionState::New { since: self.ended_at },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_connection_is_idle_once_both_the_reply_and_the_upload_have_ended() {
        let at = |second| Moment::default() + Duration::from_secs(second);
        let new = Activity::new(at(0));
        let posting = new.begin(Work::Request, at(0)).begin(Work::Upload, at(0));
        let answered_early = posting.end(Work::Request, at(1));
        assert_eq!(
            [new, posting, posting.end(Work::Upload, at(1)), answered_early, answered_early.end(Work::Upload, at(2))]
                .map(Activity::state),
            [
                ConnectionState::New { since: at(0) },
                ConnectionState::Receiving,
                ConnectionState::Answering,
                ConnectionState::Receiving,
                ConnectionState::Idle { since: at(2) }
            ]
        );
    }
}
