//! Bodies at the edge of hyper's HTTP/2 server.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::Response;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use crate::budget::share;
use crate::failure::{Cause, Failure};
use crate::message::{self, Body as _, Reply};
use crate::net::alarm::Moment;
use crate::proxy::{Client, Held, Outgoing, Stall};

/// How long a client may go on sending a body that nobody wants.
const GRACE: Duration = Duration::from_secs(2);

/// A request's body, until it is dropped.
pub struct RequestStream(pub Option<Incoming>);

impl Body for RequestStream {
    type Data = Bytes;
    type Error = Cause;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Cause>>> {
        let Some(body) = &mut self.0 else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(cx));
        self.0.take_if(|_| frame.is_none());
        Poll::Ready(frame.map(|frame| frame.map_err(|_| Cause::UploadBroken)))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

/// Dropping the body would reset its stream at once, and some clients then ignore the reply.
impl Drop for RequestStream {
    fn drop(&mut self) {
        if let Some(mut body) = self.0.take().filter(|body| !body.is_end_stream()) {
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            tokio::task::spawn_local(async move { tokio::time::timeout(GRACE, discard).await });
        }
    }
}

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

pub struct ReplyStream {
    body: Outgoing,
    backlog: Rc<Backlog>,
    is_grpc: bool,
    /// The error to end with, once hyper has had a chance to send what came before it.
    failure: Option<Box<Failure>>,
}

impl ReplyStream {
    pub fn respond(reply: Reply<Outgoing>, backlog: Rc<Backlog>, is_grpc: bool) -> Response<Self> {
        let mut response = Response::new(Self { body: reply.body, backlog, is_grpc, failure: None });
        (*response.status_mut(), *response.headers_mut()) = (reply.status, reply.fields.into_map());
        // hyper asks for the body only once the client has room for it.
        response.body_mut().body.keep();
        response
    }
}

impl Body for ReplyStream {
    type Data = Unsent;
    type Error = Failure;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Unsent>, Failure>>> {
        let Self { body, backlog, is_grpc, failure } = self.get_mut();
        // The streams of an evicted connection may get their turns before it is dropped, and must not fill more buffers.
        if let Some(failure) =
            failure.take().map(|it| *it).or_else(|| backlog.client.is_evicted().then(|| Cause::Evicted.into()))
        {
            return Poll::Ready(Some(Err(failure)));
        }
        match ready!(message::poll_frame(body, cx)).transpose() {
            Ok(frame) => {
                // hyper asks for the next piece as soon as the client has room for it.
                body.record().into_iter().for_each(|record| record.download_wait.start());
                Poll::Ready(frame.map(|frame| Ok(frame.map_data(|data| Unsent::new(data, backlog.clone())))))
            }
            Err(error) if *is_grpc => {
                Poll::Ready(body.end_with_status(&error).map(|it| Ok(Frame::trailers(it.into_map()))))
            }
            Err(error) => {
                *failure = Some(error.into());
                cx.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.failure.is_none() && self.body.is_done()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.remaining().map(SizeHint::with_exact).unwrap_or_default()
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
