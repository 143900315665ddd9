//! The body that the client gets. It carries the request's transaction, which is logged when the body is dropped.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use super::compressor::Compressor;
use super::own_reply::grpc_status;
use super::relay::Relay;
use super::transaction::Transaction;
use crate::failure::Failure;
use crate::telemetry::UploadProgress;
use crate::upstream::ResponseBody;

/// A reply with no more than this left is not worth taking its connection from hyper.
const BRIEF: u64 = 64 << 10;

pub struct ReplyBody {
    source: Source,
    transaction: Box<Transaction>,
}

/// Where the bytes of a reply's body come from.
pub enum Source {
    /// The router's own.
    Own(Bytes),
    Upstream(ResponseBody),
    Compressed(ResponseBody, Box<Compressor>),
    /// The error to end with, once hyper has had a chance to send what came before it.
    Failed(Box<Failure>),
}

impl ReplyBody {
    #[inline]
    pub(super) fn new(source: Source, transaction: Box<Transaction>) -> Self {
        let mut body = Self { source, transaction };
        // hyper never asks for a body that is empty, or that answers HEAD. A WebSocket has none, and has only begun.
        let is_tunnel = matches!(body.source, Source::Upstream(ResponseBody::Upgraded(_)));
        if matches!(body.source, Source::Own(_)) || (body.is_end_stream() && !is_tunnel) {
            body.transaction.complete();
        }
        body
    }

    /// The request's body, if the client has yet to send all of it.
    #[inline]
    pub fn unfinished_upload(&self) -> Option<&Rc<UploadProgress>> {
        self.transaction.record.upload.as_ref().filter(|upload| !upload.is_complete.get())
    }

    /// Whether it is long or open-ended, and passes through unchanged. A relay does that at less cost than hyper,
    /// but out of an observer's sight.
    #[inline]
    pub fn is_lasting(&self) -> bool {
        matches!(&self.source, Source::Upstream(ResponseBody::Http1(body)) if body.remaining().is_none_or(|left| left > BRIEF))
            && self.transaction.observation.is_none()
    }

    /// Turns what is left of the reply into a relay, if it can be one by now.
    pub fn into_relay(mut self) -> Result<Relay, Self> {
        self.transaction.record.download_wait.stop();
        match self.source {
            Source::Upstream(ResponseBody::Upgraded(upstream)) => Ok(Relay::tunnel(*upstream, self.transaction)),
            Source::Upstream(ResponseBody::Http1(ref mut body)) => match body.detach() {
                Some((upstream, decoder)) => Ok(Relay::reply(upstream, decoder, self.transaction)),
                None => Err(self),
            },
            _ => Err(self),
        }
    }

    /// An HTTP client learns of the cut from the missing end of the framing, and a gRPC client from its status.
    #[cold]
    fn fail(&mut self, failure: Failure, cx: &Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let record = &mut self.transaction.record;
        record.fail(failure.clone());
        if matches!(self.source, Source::Upstream(ResponseBody::Http2(_))) {
            self.source = Source::Own(Bytes::new());
            return Poll::Ready(Some(Ok(Frame::trailers(grpc_status(failure.cause, record)))));
        }
        self.source = Source::Failed(failure.into());
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = Failure;

    #[inline]
    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        self.transaction.record.download_wait.stop();
        let next = match &mut self.source {
            Source::Own(bytes) => (!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes)))),
            Source::Upstream(body) => ready!(Pin::new(body).poll_frame(cx)),
            Source::Compressed(body, compressor) => ready!(compressor.poll_frame(body, cx)),
            Source::Failed(failure) => return Poll::Ready(Some(Err(Failure::clone(failure)))),
        };
        let frame = match next.transpose() {
            Ok(frame) => frame,
            Err(failure) => return self.fail(failure, cx),
        };
        if let (Some(observation), Some(frame)) = (&self.transaction.observation, &frame) {
            observation.on_frame(frame);
        }
        let data = frame.as_ref().and_then(Frame::data_ref);
        self.transaction.record.bytes_out += data.map_or(0, Bytes::len) as u64;
        if data.is_none() || self.is_end_stream() {
            self.transaction.complete();
        } else {
            // hyper asks for the next piece as soon as the client has room for it.
            self.transaction.record.download_wait.start();
        }
        Poll::Ready(frame.map(Ok))
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Own(bytes) => bytes.is_empty(),
            Source::Upstream(body) => body.is_end_stream(),
            Source::Compressed(_, compressor) => compressor.is_end_stream(),
            Source::Failed(_) => false,
        }
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::Own(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Source::Upstream(body) => body.size_hint(),
            Source::Compressed(..) | Source::Failed(_) => SizeHint::default(),
        }
    }
}
