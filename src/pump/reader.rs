//! Reading a body from an HTTP/1 connection.

use std::task::{Context, Poll, ready};

use crate::failure::{Cause, Failure};
use crate::http1::{Decoder, Framing};
use crate::message::{Body, Piece, Transfer};
use crate::net::{Buffer, Socket, connection_failure};
use crate::platform::Pipe;

/// Below this, two copies are cheaper than the way through a pipe.
const WORTH_SPLICING: u64 = 16 << 10;

/// Whatever follows the body's end stays in the socket.
pub struct Reader {
    decoder: Decoder,
    /// A guess at the size of the next read: that of the last.
    expected: u64,
    total: u64,
}

impl Reader {
    #[inline]
    pub fn new(framing: Framing) -> Self {
        Self { decoder: Decoder::new(framing), expected: 0, total: 0 }
    }

    #[inline]
    pub fn remaining(&self) -> Option<u64> {
        self.decoder.remaining()
    }

    /// How much `poll` has read from the socket.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Whether all of the body has been read from the socket.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.decoder.is_done()
    }

    /// Whether it has no trailers left to give either.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.decoder.is_done() && !self.decoder.has_trailers()
    }

    /// The last piece, once it has ended.
    pub fn take_trailers(&mut self) -> Option<Piece> {
        self.decoder.take_trailers().map(|trailers| Piece::Trailers(trailers.into()))
    }

    #[inline]
    pub fn poll(
        &mut self,
        from: &mut Socket,
        cx: &mut Context<'_>,
        transfer: Transfer,
    ) -> Poll<Result<Option<Piece>, Failure>> {
        let failure = |error| connection_failure(&error, Cause::CutShort);
        while !self.has_ended() {
            let is_long = self.expected.min(self.decoder.opaque_length() / 4) >= WORTH_SPLICING;
            let may_splice = is_long && transfer == Transfer::Splice && from.is_plain() && !from.has_buffered_input();
            let piece = if let Some(mut pipe) = may_splice.then(Pipe::take).flatten() {
                match from.poll_splice_from(cx, &mut pipe, self.decoder.opaque_length()).map_err(failure)? {
                    Poll::Ready(length) => self.count(length as u64)?,
                    Poll::Pending => {
                        pipe.give_back();
                        return Poll::Pending;
                    }
                }
                self.decoder.skip(pipe.held() as u64);
                Piece::Piped(pipe)
            } else {
                let input = ready!(from.poll_receive(cx, Socket::MOST_READ)).map_err(failure)?;
                self.count(input.len() as u64)?;
                Piece::Data(self.decode(input, from)?)
            };
            if piece.length() > 0 {
                return Poll::Ready(Ok(Some(piece)));
            }
        }
        Poll::Ready(Ok(self.take_trailers()))
    }

    /// A read of no bytes is the end of the connection.
    #[inline]
    fn count(&mut self, length: u64) -> Result<(), Failure> {
        (self.expected, self.total) = (length, self.total + length);
        if length == 0 { self.decoder.on_close() } else { Ok(()) }
    }

    /// The data in bytes that have been read from `from`.
    #[inline]
    pub fn decode(&mut self, mut input: Buffer, from: &mut Socket) -> Result<Buffer, Failure> {
        self.expected = input.len() as u64;
        let decoded = self.decoder.decode(input.as_mut_slice())?;
        if decoded.used == input.len() {
            input.truncate(decoded.length);
            return Ok(input);
        }
        // The data is what gets copied, since many more requests may follow it.
        let data = input[..decoded.length].to_vec();
        input.advance(decoded.used);
        from.unread(input);
        Ok(data.into())
    }
}

/// A reader with the socket that it reads from.
pub struct FromSocket<'a>(pub &'a mut Reader, pub &'a mut Socket);

impl Body for FromSocket<'_> {
    #[inline]
    fn poll_piece(&mut self, cx: &mut Context<'_>, transfer: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        self.0.poll(self.1, cx, transfer)
    }

    fn remaining(&self) -> Option<u64> {
        self.0.remaining()
    }

    fn is_done(&self) -> bool {
        self.0.is_done()
    }
}
