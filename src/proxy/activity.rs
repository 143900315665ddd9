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
    has_served: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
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
        Self { requests: 0, uploads: 0, ended_at: now, has_served: false }
    }

    #[inline]
    pub fn begin(mut self, work: Work) -> Self {
        *self.count(work) += 1;
        Self { has_served: true, ..self }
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

    #[inline]
    pub fn state(self) -> State {
        match (self.requests, self.uploads) {
            (_, 1..) => State::Receiving,
            (1.., 0) => State::Answering,
            (0, 0) if self.has_served => State::Idle { since: self.ended_at },
            (0, 0) => State::New { since: self.ended_at },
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
        let posting = new.begin(Work::Request).begin(Work::Upload);
        let answered_early = posting.end(Work::Request, at(1));
        assert_eq!(
            [new, posting, posting.end(Work::Upload, at(1)), answered_early, answered_early.end(Work::Upload, at(2))]
                .map(Activity::state),
            [
                State::New { since: at(0) },
                State::Receiving,
                State::Answering,
                State::Receiving,
                State::Idle { since: at(2) }
            ]
        );
    }
}
