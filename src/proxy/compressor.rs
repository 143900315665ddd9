//! Compressing a body without holding anything back.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::task::JoinHandle;

use super::encoder::{Coding, Encoder, Until};
use crate::budget::Permit;
use crate::failure::{Cause, Failure};
use crate::upstream::ResponseBody;

pub struct Compressor {
    coding: Coding,
    /// Taken at the first bytes.
    encoder: Option<Encoder>,
    /// Received, but not compressed yet.
    input: Bytes,
    trailers: Option<Frame<Bytes>>,
    is_finished: bool,
    /// Ends when the worker's other requests have had their turn.
    turn: Option<JoinHandle<()>>,
    /// Its place among the replies that hold a compressor.
    _permit: Permit,
}

impl Compressor {
    pub fn new(coding: Coding, permit: Permit) -> Box<Self> {
        let input = Bytes::new();
        Box::new(Self { coding, encoder: None, input, trailers: None, is_finished: false, turn: None, _permit: permit })
    }

    pub fn is_end_stream(&self) -> bool {
        self.is_finished && self.trailers.is_none()
    }

    /// Each frame from the upstream is flushed, so that a line of a watch arrives as it is sent.
    pub fn poll_frame(
        &mut self,
        source: &mut ResponseBody,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        if self.is_finished {
            return Poll::Ready(self.trailers.take().map(Ok));
        }
        if let Some(turn) = &mut self.turn {
            _ = ready!(Pin::new(turn).poll(cx));
            self.turn = None;
        }
        while self.input.is_empty() && !source.is_end_stream() {
            match ready!(Pin::new(&mut *source).poll_frame(cx)).transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => self.input = data,
                Some(Err(trailers)) => self.trailers = Some(trailers),
                None => {}
            }
        }
        let slice = self.input.split_to(self.input.len().min(self.coding.slice()));
        let until = match (self.input.is_empty(), source.is_end_stream()) {
            (false, _) => Until::Convenient,
            (true, false) => Until::Flushed,
            (true, true) => Until::Finished,
        };
        if until != Until::Finished && slice.len() > self.coding.slice() / 4 {
            // Yielding lets the runtime look at its sockets. It takes a task of its own, since hyper polls a pending
            // body again at once, which would end a yield here.
            self.turn = Some(tokio::task::spawn_local(tokio::task::yield_now()));
        }
        let compressed = self.encode(&slice, until).map_err(|error| Cause::CutShort.because(&error));
        Poll::Ready(Some(compressed.map(Frame::data)))
    }

    fn encode(&mut self, slice: &[u8], until: Until) -> std::io::Result<Bytes> {
        let mut encoder = self.encoder.take().map_or_else(|| Encoder::take(self.coding), Ok)?;
        let mut out = Vec::new();
        encoder.encode(slice, &mut out, until)?;
        self.is_finished = until == Until::Finished;
        if self.is_finished {
            encoder.give_back()?
        } else {
            self.encoder = Some(encoder)
        }
        Ok(out.into())
    }
}
