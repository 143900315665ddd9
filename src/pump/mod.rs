//! Moving a body into an HTTP/1 connection: a request to its upstream, a reply to its client, or one direction of a tunnel.
//!
//! Invariants:
//! - Nothing is taken from the body while some of it is unwritten, so a slow reader holds one piece at most.
//! - A pump that waits for its body holds no buffer and no pipe.
//! - It writes exactly the length that was announced, or else fails.

mod reader;
mod turns;

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;

pub use self::reader::{FromSocket, Reader};
use self::turns::Turn;
use crate::budget::share;
use crate::failure::{Cause, Failure};
use crate::http1::Framing;
use crate::http1::encoder::{LINE_END, write_chunk_size, write_last_chunk};
use crate::message::{Body, Fields, Name, Piece, Transfer};
use crate::net::Socket;
pub use crate::platform::tcp::AfterWrite;

/// `send` takes a shorter way through the kernel than `writev`, which is worth copying this much.
pub const WORTH_JOINING: usize = 8 << 10;

pub struct Pump {
    /// What is to be written: a head or other short text, then a large piece, then the end of that piece's chunk.
    text: Vec<u8>,
    text_written: usize,
    piece: Option<Piece>,
    chunk_end: &'static [u8],
    /// How the rest of the body is written. `None` once all of it has been taken.
    framing: Option<Framing>,
    /// The trailers that may follow.
    trailers: Box<[Box<[u8]>]>,
    after_body: AfterWrite,
}

/// Which side has failed.
pub enum Broken {
    Body(Box<Failure>),
    Socket,
}

impl From<Failure> for Broken {
    #[cold]
    fn from(failure: Failure) -> Self {
        Self::Body(failure.into())
    }
}

impl Pump {
    /// `head` goes first, and has announced `framing`.
    #[inline]
    pub fn new(head: Vec<u8>, framing: Option<Framing>, after_body: AfterWrite) -> Self {
        let framing = framing.filter(|framing| *framing != Framing::Length(0));
        Self { text: head, text_written: 0, piece: None, chunk_end: &[], framing, trailers: Box::default(), after_body }
    }

    /// Lets these trailers through. All others are dropped.
    pub fn allow_trailers<'a>(&mut self, names: impl Iterator<Item = Name<'a>>) {
        self.trailers = names.map(|name| name.as_bytes().into()).collect();
    }

    /// Whether more of the body is to come.
    #[inline]
    pub fn wants_more(&self) -> bool {
        self.framing.is_some()
    }

    pub fn ends_by_close(&self) -> bool {
        self.framing == Some(Framing::UntilClose)
    }

    /// Moves bytes until either side would block. It is ready once the end has been written.
    #[inline]
    pub fn poll(&mut self, body: &mut impl Body, to: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(), Broken>> {
        let mut turn = Turn::default();
        loop {
            // The start of the body is taken before the head is written, so that both go in one packet.
            let has_room =
                self.wants_more() && self.piece.is_none() && (self.text.is_empty() || !to.is_write_blocked());
            let taken = if has_room { self.poll_take(body, to, cx)? } else { Poll::Ready(0) };
            ready!(self.poll_write(to, cx)).map_err(|_| Broken::Socket)?;
            if !self.wants_more() {
                return Poll::Ready(Ok(()));
            }
            ready!(turn.poll_spend(ready!(taken), cx));
        }
    }

    /// Queues the body's next piece, and gives its length.
    #[inline]
    fn poll_take(&mut self, body: &mut impl Body, to: &Socket, cx: &mut Context<'_>) -> Poll<Result<u64, Failure>> {
        let is_chunked = self.framing == Some(Framing::Chunked);
        let may_splice = !is_chunked && to.is_plain() && !share::is_tight();
        let piece = match ready!(body.poll_piece(cx, if may_splice { Transfer::Splice } else { Transfer::Copy }))? {
            Some(Piece::Trailers(trailers)) => return Poll::Ready(self.end(&trailers).map(|()| 0)),
            None => return Poll::Ready(self.end(&Fields::default()).map(|()| 0)),
            Some(piece) => piece,
        };
        let length = piece.length();
        if let Some(Framing::Length(left)) = self.framing {
            let left = left.checked_sub(length).ok_or_else(|| Cause::CutShort.with("it is longer than announced"))?;
            self.framing = (left > 0).then_some(Framing::Length(left));
        }
        let chunk_end = if is_chunked && length > 0 {
            write_chunk_size(&mut self.text, length);
            LINE_END
        } else {
            &[]
        };
        match piece {
            Piece::Data(data) if data.len() <= WORTH_JOINING && !self.text.is_empty() => {
                self.text.reserve(data.len() + "\r\n0\r\n\r\n".len());
                self.text.extend_from_slice(&data);
                self.text.extend_from_slice(chunk_end);
                if is_chunked && body.is_done() {
                    self.end(&Fields::default())?;
                }
            }
            large => (self.piece, self.chunk_end) = (Some(large), chunk_end),
        }
        Poll::Ready(Ok(length))
    }

    fn end(&mut self, trailers: &Fields) -> Result<(), Failure> {
        let is_allowed = |name: Name<'_>| self.trailers.iter().any(|it| it.eq_ignore_ascii_case(name.as_bytes()));
        match self.framing {
            Some(Framing::Length(_)) => return Err(Cause::CutShort.into()),
            Some(Framing::Chunked) => {
                write_last_chunk(&mut self.text, trailers.iter().filter(|(name, _)| is_allowed(*name)))
            }
            Some(Framing::UntilClose) | None => {}
        }
        self.framing = None;
        Ok(())
    }

    /// Writes what has been queued. After the body has failed, this still delivers what came before the failure.
    #[inline]
    pub fn poll_write(&mut self, to: &mut Socket, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            let data = if let Some(Piece::Data(data)) = &self.piece { &data[..] } else { &[] };
            let parts = [&self.text[self.text_written..], data, self.chunk_end];
            let [text, data, chunk_end] = parts.map(<[u8]>::len);
            if text + data + chunk_end == 0 {
                break;
            }
            let slices = parts.map(IoSlice::new);
            let slices = if data + chunk_end == 0 {
                &slices[..1]
            } else {
                &slices[usize::from(text == 0)..2 + usize::from(chunk_end > 0)]
            };
            let after = if self.wants_more() { AfterWrite::StaysOpen } else { self.after_body };
            let written = to.poll_send(cx, slices, after);
            match (written, &mut self.piece) {
                (Poll::Ready(written), _) => self.advance(written?, text, data),
                (Poll::Pending, Some(Piece::Data(data))) => {
                    data.keep();
                    return Poll::Pending;
                }
                (Poll::Pending, _) => return Poll::Pending,
            }
        }
        (self.text, self.text_written) = (Vec::new(), 0);
        while let Some(Piece::Piped(pipe)) = &mut self.piece
            && pipe.held() > 0
        {
            ready!(to.poll_splice_to(cx, pipe))?;
        }
        if let Some(Piece::Piped(pipe)) = self.piece.take() {
            pipe.give_back();
        }
        Pin::new(to).poll_flush(cx)
    }

    /// `text` and `data` are the lengths of the first two parts of the write.
    #[inline]
    fn advance(&mut self, written: usize, text: usize, data: usize) {
        self.text_written += written.min(text);
        if let Some(Piece::Data(piece)) = &mut self.piece {
            piece.advance(written.saturating_sub(text).min(data));
            self.chunk_end = &self.chunk_end[written.saturating_sub(text + data)..];
        }
    }
}
