//! A request's body, kept until the server is known to have taken it, so that one which it never ran can go again.
//!
//! hyper sends a body from a task of its own, so this state is shared with the request's task.
//!
//! Invariants:
//! - Only the latest attempt reads. An earlier one gets an error, which ends its stream.
//! - While `retention` is `Everything`, `frames` holds all that the client has sent.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use smallvec::SmallVec;

use super::request::RequestBody;
use super::settings::Timeouts;
use crate::failure::Cause;
use crate::message::{Frames, poll_frame};
use crate::net::alarm::Moment;

/// gRPC's own clients keep as much for their retries. Each frame counts as a KiB at least, for what it keeps alive.
const MOST_KEPT: usize = 256 << 10;
const LEAST_FRAME_COST: usize = 1 << 10;

#[derive(Clone)]
pub struct Replay(Rc<RefCell<Recording>>);

struct Recording {
    source: Option<RequestBody>,
    /// How many more bytes the client may send.
    allowance: u64,
    frames: SmallVec<[Bytes; 1]>,
    /// How many of `frames` the latest attempt has read.
    position: usize,
    retention: Retention,
    attempt: u8,
    progress: Progress,
    moved_at: Moment,
}

#[derive(Clone, Copy)]
enum Retention {
    Everything { cost: usize },
    Nothing,
}

#[derive(Clone, Copy)]
enum Progress {
    WaitsForServer,
    WaitsForClient,
    Done,
    Failed(Cause),
}

/// What one attempt sends.
pub struct AttemptBody {
    replay: Replay,
    attempt: u8,
}

impl Replay {
    pub fn new(source: Option<RequestBody>, limit: u64) -> Self {
        let (retention, moved_at) = (Retention::Everything { cost: 0 }, Moment::now());
        let frames = SmallVec::new();
        let state = Recording {
            source,
            allowance: limit,
            frames,
            position: 0,
            retention,
            attempt: 0,
            progress: Progress::Done,
            moved_at,
        };
        Self(Rc::new(state.into()))
    }

    pub fn can_repeat(&self) -> bool {
        let state = self.0.borrow();
        matches!(state.retention, Retention::Everything { .. }) && !matches!(state.progress, Progress::Failed(_))
    }

    /// The body from its start.
    pub fn begin_attempt(&self) -> AttemptBody {
        let state = &mut *self.0.borrow_mut();
        (state.position, state.attempt, state.moved_at) = (0, state.attempt + 1, Moment::now());
        state.progress = if state.is_end() { Progress::Done } else { Progress::WaitsForServer };
        AttemptBody { replay: self.clone(), attempt: state.attempt }
    }

    /// The same, as the body of a request.
    pub fn next_body(&self) -> RequestBody {
        Box::new(Frames(self.begin_attempt()))
    }

    /// The server has answered, so there will be no other attempt.
    pub(super) fn commit(&self) {
        self.0.borrow_mut().stop_keeping();
    }

    /// What the client did wrong, if it did.
    pub(super) fn failure(&self) -> Option<Cause> {
        if let Progress::Failed(cause) = self.0.borrow().progress { Some(cause) } else { None }
    }

    /// When the body last went forward.
    pub(super) fn moved_at(&self) -> Moment {
        self.0.borrow().moved_at
    }

    /// How long the wait for an answer may take from then, and who is to blame after that.
    pub(super) fn patience(&self, timeouts: &Timeouts) -> (Duration, Cause) {
        match self.0.borrow().progress {
            Progress::WaitsForServer => (timeouts.send, Cause::SendTimeout),
            // A stream of messages may be quiet for as long as a reply may.
            Progress::WaitsForClient => (timeouts.silence, Cause::UploadTimeout),
            Progress::Done | Progress::Failed(_) => (timeouts.response, Cause::ResponseTimeout),
        }
    }
}

impl Recording {
    fn is_end(&self) -> bool {
        self.position == self.frames.len() && self.source.is_none()
    }

    fn stop_keeping(&mut self) {
        self.frames.drain(..std::mem::take(&mut self.position));
        self.retention = Retention::Nothing;
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Cause>>> {
        if let Some(data) = self.frames.get(self.position).cloned() {
            self.position += 1;
            return Poll::Ready(Some(Ok(Frame::data(data))));
        }
        let Some(source) = &mut self.source else { return Poll::Ready(None) };
        let frame = std::task::ready!(poll_frame(&mut **source, cx)).transpose().map_err(|failure| failure.cause)?;
        if frame.is_none() || source.is_done() {
            self.source = None;
        }
        let length = frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        self.allowance = self.allowance.checked_sub(length as u64).ok_or(Cause::BodyTooLarge)?;
        match (frame.as_ref().map(Frame::data_ref), self.retention) {
            (None, _) => {}
            (Some(Some(data)), Retention::Everything { cost }) if cost + data.len() <= MOST_KEPT => {
                self.frames.push(data.clone());
                self.position += 1;
                self.retention = Retention::Everything { cost: cost + data.len().max(LEAST_FRAME_COST) };
            }
            (Some(_), _) => self.stop_keeping(),
        }
        Poll::Ready(frame.map(Ok))
    }
}

impl Body for AttemptBody {
    type Data = Bytes;
    type Error = Cause;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Cause>>> {
        let state = &mut *self.replay.0.borrow_mut();
        if state.attempt != self.attempt {
            return Poll::Ready(Some(Err(Cause::Closed)));
        }
        let polled = state.poll_frame(cx);
        state.progress = match &polled {
            Poll::Pending => Progress::WaitsForClient,
            Poll::Ready(Some(Err(cause))) => Progress::Failed(*cause),
            Poll::Ready(_) if state.is_end() => Progress::Done,
            Poll::Ready(_) => Progress::WaitsForServer,
        };
        if polled.is_ready() {
            state.moved_at = Moment::now();
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        let state = self.replay.0.borrow();
        state.attempt == self.attempt && state.is_end()
    }

    fn size_hint(&self) -> SizeHint {
        let state = self.replay.0.borrow();
        let kept = state.frames.iter().skip(state.position).map(|data| data.len() as u64).sum::<u64>();
        let to_come = state.source.as_ref().map_or(Some(0), |source| source.remaining());
        to_come.map(|length| SizeHint::with_exact(kept + length)).unwrap_or_default()
    }
}
