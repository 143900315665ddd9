//! Compressing a body without holding anything back.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::task::JoinHandle;

use super::encoder::{Coding, Encoder, Until};
use crate::budget::Permit;
use crate::failure::{Cause, Failure};
use crate::message::{Body, Piece, Transfer};
use crate::net::Buffer;
use crate::upstream::ReplyBody;

pub struct Compressor {
    source: ReplyBody,
    coding: Coding,
    /// Taken at the first bytes.
    encoder: Option<Encoder>,
    /// Received, but not compressed yet.
    input: Buffer,
    trailers: Option<Piece>,
    is_finished: bool,
    /// Ends when the worker's other requests have had their turn.
    turn: Option<JoinHandle<()>>,
    /// Its place among the replies that hold a compressor.
    _permit: Permit,
}

impl Compressor {
    pub fn new(mut source: ReplyBody, coding: Coding, permit: Permit) -> Box<Self> {
        source.keep();
        let input = Buffer::default();
        Box::new(Self {
            source,
            coding,
            encoder: None,
            input,
            trailers: None,
            is_finished: false,
            turn: None,
            _permit: permit,
        })
    }

    /// Compresses the first `length` bytes of the input.
    fn encode(&mut self, length: usize, until: Until) -> std::io::Result<Vec<u8>> {
        let mut encoder = self.encoder.take().map_or_else(|| Encoder::take(self.coding), Ok)?;
        let mut out = Vec::new();
        encoder.encode(&self.input[..length], &mut out, until)?;
        self.input.advance(length);
        self.input.keep();
        self.is_finished = until == Until::Finished;
        if self.is_finished {
            encoder.give_back()?
        } else {
            self.encoder = Some(encoder)
        }
        Ok(out)
    }
}

impl Body for Compressor {
    /// Each piece from the upstream is flushed, so that a line of a watch arrives as it is sent.
    fn poll_piece(&mut self, cx: &mut Context<'_>, _: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        if self.is_finished {
            return Poll::Ready(Ok(self.trailers.take()));
        }
        if let Some(turn) = &mut self.turn {
            _ = ready!(Pin::new(turn).poll(cx));
            self.turn = None;
        }
        while self.input.is_empty() && !self.source.is_done() {
            match ready!(self.source.poll_piece(cx, Transfer::Copy))? {
                Some(Piece::Data(data)) => self.input = data,
                last => (self.trailers, self.source) = (last, ReplyBody::default()),
            }
        }
        let length = self.input.len().min(self.coding.slice());
        let until = match (length == self.input.len(), self.source.is_done()) {
            (false, _) => Until::Convenient,
            (true, false) => Until::Flushed,
            (true, true) => Until::Finished,
        };
        if until != Until::Finished && length > self.coding.slice() / 4 {
            // Yielding lets the runtime look at its sockets. It takes a task of its own, since a pending body may be polled
            // again at once, which would end a yield here.
            self.turn = Some(tokio::task::spawn_local(tokio::task::yield_now()));
        }
        let compressed = self.encode(length, until).map_err(|error| Cause::CutShort.because(&error))?;
        Poll::Ready(Ok(Some(Piece::Data(compressed.into()))))
    }

    fn remaining(&self) -> Option<u64> {
        None
    }

    fn is_done(&self) -> bool {
        self.is_finished && self.trailers.is_none()
    }
}
