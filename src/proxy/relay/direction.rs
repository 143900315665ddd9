//! Moving one stream of bytes from one socket to another.
//!
//! Invariants:
//! - Nothing is read while there is a backlog, so a slow reader holds one read's worth of memory at most.
//! - A direction that waits for its source holds no buffer and no pipe.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::AsyncWrite;

use super::turns;
use crate::budget::share;
use crate::failure::Failure;
use crate::net::Socket;
use crate::platform::Pipe;
use crate::upstream::http1::{CHUNK_END, Decoder, Download, LAST_CHUNK, chunk_size_line};

/// Below this, two copies are cheaper than the way through a pipe.
const WORTH_SPLICING: usize = 16 << 10;
/// How much is moved before the worker's other connections get a turn. When memory is tight, they are many.
const TURN: u64 = 1 << 20;

pub struct Direction {
    decoder: Decoder,
    framing: Framing,
    backlog: Backlog,
    /// The size of the last read, as a guess at the next.
    last_read: usize,
    /// Bytes of data so far.
    pub total: u64,
    /// Whether the source has sent more than its message.
    pub has_excess: bool,
}

/// How data is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    Raw,
    Chunked,
}

/// What has been read, and not yet taken by the other side.
#[derive(Default)]
enum Backlog {
    #[default]
    None,
    Copied(Bytes),
    Piped(Pipe),
}

pub enum Broken {
    Source(Box<Failure>),
    Sink,
}

impl From<Failure> for Broken {
    fn from(failure: Failure) -> Self {
        Self::Source(failure.into())
    }
}

impl Direction {
    pub fn new(decoder: Decoder, framing: Framing) -> Self {
        let last_read = if decoder.remaining().is_some() { WORTH_SPLICING } else { 0 };
        Self { decoder, framing, backlog: Backlog::None, last_read, total: 0, has_excess: false }
    }

    /// Moves bytes until either side would block. It is ready once the end has been written.
    pub fn poll(&mut self, from: &mut Socket, to: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(), Broken>> {
        let turn_ends = self.total + if share::is_tight() { share::SMALL_BUFFER as u64 } else { TURN };
        loop {
            if ready!(self.poll_backlog(to, cx)).is_err() {
                self.backlog = Backlog::None;
                return Poll::Ready(Err(Broken::Sink));
            }
            if self.decoder.is_done() {
                return Poll::Ready(Ok(()));
            }
            if self.total >= turn_ends {
                if share::is_tight() {
                    turns::queue(cx);
                    return Poll::Pending;
                }
                // Unlike a plain wake, this lets the runtime look at its sockets first.
                ready!(pin!(tokio::task::yield_now()).poll(cx));
            }
            match self.is_worth_splicing(from, to).then(Pipe::take).flatten() {
                Some(pipe) => ready!(self.poll_splice(pipe, from, cx))?,
                None => ready!(self.poll_copy(from, to, cx))?,
            }
        }
    }

    fn poll_backlog(&mut self, to: &mut Socket, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match &mut self.backlog {
            Backlog::None => {}
            Backlog::Copied(bytes) => {
                while !bytes.is_empty() {
                    let written = ready!(Pin::new(&mut *to).poll_write(cx, bytes))?;
                    bytes.advance(written);
                }
            }
            Backlog::Piped(pipe) => {
                while !pipe.is_empty() {
                    ready!(to.poll_splice_to(cx, pipe))?;
                }
            }
        }
        if let Backlog::Piped(pipe) = std::mem::take(&mut self.backlog) {
            pipe.give_back();
        }
        Pin::new(to).poll_flush(cx)
    }

    fn is_worth_splicing(&self, from: &Socket, to: &Socket) -> bool {
        self.last_read >= WORTH_SPLICING
            && self.framing == Framing::Raw
            && from.is_plain()
            && to.is_plain()
            && !from.has_buffered_input()
            && !share::is_tight()
    }

    fn poll_splice(&mut self, mut pipe: Pipe, from: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let read = from.poll_splice_from(cx, &mut pipe, self.decoder.opaque_length());
        if pipe.is_empty() {
            pipe.give_back();
        } else {
            self.backlog = Backlog::Piped(pipe);
        }
        self.last_read = ready!(read).map_err(|error| Download::read_failure(&error))?;
        self.total += self.last_read as u64;
        self.decoder.skip(self.last_read as u64);
        Poll::Ready(if self.last_read == 0 { self.decoder.on_close() } else { Ok(()) })
    }

    fn poll_copy(&mut self, from: &mut Socket, to: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(), Broken>> {
        let read = ready!(from.poll_receive(cx, Socket::MOST_READ, |bytes, cx| self.pass_on(bytes, to, cx)));
        Poll::Ready(read.map_err(|error| Download::read_failure(&error))?)
    }

    /// Writes straight from the worker's buffer, and copies only what the other side has no room for.
    fn pass_on(&mut self, bytes: &mut [u8], to: &mut Socket, cx: &mut Context<'_>) -> Result<(), Broken> {
        self.last_read = bytes.len();
        if bytes.is_empty() {
            self.decoder.on_close()?;
        }
        let decoded = self.decoder.decode(bytes)?;
        let data = &bytes[..decoded.length];
        self.total += data.len() as u64;
        self.has_excess |= decoded.has_excess;
        match self.framing {
            Framing::Raw => self.write([data], to, cx),
            Framing::Chunked => {
                let last = if self.decoder.is_done() { LAST_CHUNK } else { &[] };
                if data.is_empty() {
                    self.write([last], to, cx)
                } else {
                    self.write([&chunk_size_line(data.len()), data, CHUNK_END, last], to, cx)
                }
            }
        }
    }

    fn write<const N: usize>(
        &mut self,
        parts: [&[u8]; N],
        to: &mut Socket,
        cx: &mut Context<'_>,
    ) -> Result<(), Broken> {
        let length = parts.iter().map(|part| part.len()).sum::<usize>();
        if length == 0 {
            return Ok(());
        }
        let mut slices = parts.map(IoSlice::new);
        let written = match Pin::new(to).poll_write_vectored(cx, &slices) {
            Poll::Ready(written) => written.map_err(|_| Broken::Sink)?,
            Poll::Pending => 0,
        };
        if written < length {
            let mut rest = &mut slices[..];
            IoSlice::advance_slices(&mut rest, written);
            self.backlog = Backlog::Copied(rest.iter().map(|slice| &**slice).collect::<Vec<_>>().concat().into());
        }
        Ok(())
    }
}
