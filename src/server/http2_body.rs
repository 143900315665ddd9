//! A reply's body as hyper's HTTP/2 server gets it.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use hyper::body::{Body, Frame, SizeHint};

use crate::budget::share;
use crate::failure::{Cause, Failure};
use crate::net::alarm::Moment;
use crate::proxy::{Client, Held, ReplyBody, Stall};

/// The pieces of replies that hyper still holds. Under flow control they can wait long after their bodies are gone, with
/// no write to show for that.
pub struct Backlog {
    client: Rc<Client>,
    pieces: Cell<usize>,
    moved_at: Cell<Moment>,
}

impl Backlog {
    pub fn new(client: Rc<Client>) -> Self {
        Self { client, pieces: Cell::new(0), moved_at: Cell::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.get() == 0
    }

    pub fn moved_at(&self) -> Moment {
        self.moved_at.get()
    }
}

pub struct Http2Body {
    pub reply: ReplyBody,
    pub backlog: Rc<Backlog>,
}

impl Body for Http2Body {
    type Data = Unsent;
    type Error = Failure;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Unsent>, Failure>>> {
        let Self { reply, backlog } = self.get_mut();
        // The streams of an evicted connection may get their turns before it is dropped, and must not fill more buffers.
        if backlog.client.is_evicted() {
            return Poll::Ready(Some(Err(Cause::Evicted.into())));
        }
        Pin::new(reply).poll_frame(cx).map_ok(|frame| frame.map_data(|data| Unsent::new(data, backlog.clone())))
    }

    fn is_end_stream(&self) -> bool {
        self.reply.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.reply.size_hint()
    }
}

/// One of those pieces.
pub struct Unsent {
    bytes: Bytes,
    backlog: Rc<Backlog>,
}

impl Unsent {
    fn new(bytes: Bytes, backlog: Rc<Backlog>) -> Self {
        backlog.pieces.update(|count| count + 1);
        backlog.moved_at.set(Moment::now());
        // A client that opens no window gives the connection's own task no reason to run.
        let holds = if bytes.len() < share::SMALL_BUFFER / 2 { Held::Little } else { Held::Bulk };
        backlog.client.note_wait(Some(Stall { since: Moment::now(), holds }));
        Self { bytes, backlog }
    }
}

impl Buf for Unsent {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        self.backlog.moved_at.set(Moment::now());
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.backlog.pieces.update(|count| count - 1);
    }
}
