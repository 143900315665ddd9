//! A connection to a client or an upstream, which knows how its peer is doing.

mod closing;

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

pub use self::closing::LINGER;
use crate::budget::{self, share};
use crate::net::alarm::{Alarm, Moment};
use crate::net::buffer::{BLOCK_SIZE, Buffer};
use crate::net::monitor::{Expiry, Monitor};
use crate::net::stream::Stream;
use crate::platform::tcp::{self, AfterWrite};
use crate::platform::{self, Pipe};

/// The peer can fill part of a new socket before we read any of it.
const NEW_SOCKET_CHARGE: usize = 64 << 10;

pub struct Socket {
    stream: Stream,
    /// Bytes that were read too early, and are read again first.
    unread: Option<Box<Buffer>>,
    monitor: Monitor,
    alarm: Alarm,
    writing: Writing,
    /// Bytes from the peer so far.
    received: u64,
    /// When bytes last went either way.
    moved_at: Moment,
    reset_checked_at: Moment,
    buffers: Buffers,
}

/// The kernel's, for this socket.
#[derive(Clone, Copy, PartialEq)]
enum Buffers {
    AsOpened,
    Shrunk,
}

#[derive(Clone, Copy)]
enum Writing {
    /// The peer has no room for the last write.
    Blocked,
    DoneAt(Moment),
}

impl Socket {
    pub const MOST_READ: usize = BLOCK_SIZE;

    pub fn new(stream: Stream) -> Self {
        budget::charge(NEW_SOCKET_CHARGE);
        let writing = Writing::DoneAt(Moment::now());
        Self {
            stream,
            unread: None,
            monitor: Monitor::default(),
            alarm: Alarm::default(),
            writing,
            received: 0,
            moved_at: Moment::now(),
            reset_checked_at: Moment::now(),
            buffers: Buffers::AsOpened,
        }
    }

    pub fn tcp(&self) -> &TcpStream {
        self.stream.tcp()
    }

    pub fn negotiated_http2(&self) -> bool {
        self.stream.negotiated_http2()
    }

    #[inline]
    pub fn is_plain(&self) -> bool {
        matches!(self.stream, Stream::Plain(_))
    }

    /// Puts back the rest of the last read. Call `keep_unread` before any wait.
    #[inline]
    pub fn unread(&mut self, rest: Buffer) {
        if !rest.is_empty() {
            self.unread = Some(rest.into());
        }
    }

    #[inline]
    pub fn keep_unread(&mut self) {
        if let Some(unread) = &mut self.unread {
            unread.keep();
        }
    }

    /// Whether there is something to read that the kernel no longer shows.
    pub fn has_buffered_input(&self) -> bool {
        self.unread.is_some() || self.stream.has_decrypted_input()
    }

    /// Whether the peer had neither sent anything nor closed when the worker last waited. It seldom costs a system call.
    #[inline]
    pub fn seems_quiet(&self) -> bool {
        !self.has_buffered_input() && would_block(self.tcp().try_io(Interest::READABLE, || self.peek()))
    }

    /// The same as of now. On a busy worker, the last wait may be a while ago.
    pub fn is_quiet(&self) -> bool {
        !self.has_buffered_input() && would_block(self.peek())
    }

    fn peek(&self) -> io::Result<usize> {
        SockRef::from(self.tcp()).peek(&mut [MaybeUninit::uninit()])
    }

    /// When the last write went through, unless it still waits for the peer to read.
    #[inline]
    pub fn written_at(&self) -> Option<Moment> {
        match self.writing {
            Writing::Blocked => None,
            Writing::DoneAt(moment) => Some(moment),
        }
    }

    #[inline]
    pub fn is_write_blocked(&self) -> bool {
        self.written_at().is_none()
    }

    #[inline]
    pub fn moved_at(&self) -> Moment {
        self.moved_at
    }

    pub fn received(&self) -> u64 {
        self.received
    }

    /// How much to read at once. What the other side has no room for must be kept.
    #[inline]
    pub fn read_size() -> usize {
        if share::is_tight() { share::SMALL_BUFFER } else { Self::MOST_READ }
    }

    /// Keeps the kernel's buffers from growing, once a socket carries bulk data while memory is tight.
    #[inline]
    fn note_transfer(&mut self, bytes: usize) {
        budget::charge(bytes);
        self.moved_at = Moment::now();
        if bytes >= share::SMALL_BUFFER / 2 && self.buffers == Buffers::AsOpened && share::is_tight() {
            self.buffers = Buffers::Shrunk;
            let socket = SockRef::from(self.tcp());
            platform::limit_unsent(&socket, share::SMALL_BUFFER);
            if socket.recv_buffer_size().is_ok_and(|size| size >= 2 * share::USUAL_RECEIVE_BUFFER) {
                let _ = socket.set_recv_buffer_size(share::USUAL_RECEIVE_BUFFER);
            }
        }
    }

    /// What was put back, or else at most `most` new bytes. None at all means the end.
    #[inline]
    pub fn poll_receive(&mut self, cx: &mut Context<'_>, most: usize) -> Poll<io::Result<Buffer>> {
        if let Some(unread) = self.unread.take() {
            return Poll::Ready(Ok(*unread));
        }
        // This is also where tokio makes a task that always finds more to read give way to the others.
        if self.is_plain() {
            ready!(self.tcp().poll_read_ready(cx))?;
        }
        let mut buffer = Buffer::borrow(most.min(Self::read_size()));
        let length = match &mut self.stream {
            Stream::Plain(plain) => ready!(tcp::poll_read(plain, cx, buffer.as_mut_slice()))?,
            tls => {
                let mut room = ReadBuf::new(buffer.as_mut_slice());
                ready!(Pin::new(tls).poll_read(cx, &mut room))?;
                room.filled().len()
            }
        };
        self.note_read(length);
        buffer.truncate(length);
        Poll::Ready(Ok(buffer))
    }

    #[inline]
    fn note_read(&mut self, count: usize) {
        self.received += count as u64;
        self.note_transfer(count);
        self.monitor.on_received(Moment::now());
    }

    /// To be polled while a read or write is pending. Ready once the peer has made no progress for `limit`.
    #[inline]
    pub fn poll_expiry(&mut self, cx: &Context<'_>, limit: Duration) -> Poll<Expiry> {
        match self.monitor.wait(Moment::now(), limit, || platform::send_queue(self.stream.tcp())) {
            Ok(next) => self.alarm.poll_at(next, cx).map(|()| Expiry::TimedOut),
            Err(expiry) => Poll::Ready(expiry),
        }
    }

    /// The same for a client, whose network may well be gone for a while and come back.
    pub fn poll_timeout(&mut self, cx: &Context<'_>, limit: Duration) -> Poll<()> {
        while ready!(self.poll_expiry(cx, limit)) == Expiry::Vanished {}
        Poll::Ready(())
    }

    /// Ready at `due`. It uses the same alarm as `poll_expiry`, so only the later poll counts.
    #[inline]
    pub fn poll_deadline(&self, cx: &Context<'_>, due: Moment) -> Poll<()> {
        self.alarm.poll_at(due, cx)
    }

    #[inline(always)]
    pub fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
        after: AfterWrite,
    ) -> Poll<io::Result<usize>> {
        let outcome = self.stream.poll_send(cx, parts, after);
        if let Poll::Ready(Ok(count)) = outcome {
            self.note_transfer(count);
        }
        self.note_write(outcome)
    }

    /// Reads into a pipe. The socket must be plain, and have no buffered input.
    pub fn poll_splice_from(&mut self, cx: &mut Context<'_>, pipe: &mut Pipe, most: u64) -> Poll<io::Result<usize>> {
        let count = ready!(pipe.poll_fill(self.tcp(), most, cx))?;
        budget::charge(count);
        self.moved_at = Moment::now();
        self.monitor.on_received(Moment::now());
        Poll::Ready(Ok(count))
    }

    /// Writes from a pipe. The socket must be plain.
    pub fn poll_splice_to(&mut self, cx: &mut Context<'_>, pipe: &mut Pipe) -> Poll<io::Result<usize>> {
        let outcome = pipe.poll_drain(self.tcp(), cx);
        if outcome.is_ready() {
            self.moved_at = Moment::now();
        }
        self.note_write(outcome)
    }

    #[inline]
    fn note_write<T>(&mut self, outcome: Poll<T>) -> Poll<T> {
        if outcome.is_pending() {
            self.writing = Writing::Blocked;
        } else {
            let now = Moment::now();
            self.writing = Writing::DoneAt(now);
            self.monitor.on_sent(now);
        }
        outcome
    }
}

fn would_block<T>(outcome: io::Result<T>) -> bool {
    outcome.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

impl AsyncRead for Socket {
    #[inline]
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Some(mut unread) = self.unread.take() else {
            let before = buffer.filled().len();
            ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
            self.note_read(buffer.filled().len() - before);
            return Poll::Ready(Ok(()));
        };
        let length = unread.len().min(buffer.remaining());
        buffer.put_slice(&unread[..length]);
        unread.advance(length);
        unread.keep();
        self.unread(*unread);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    #[inline]
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    #[inline]
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_send(cx, parts, AfterWrite::StaysOpen)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.is_plain() {
            return Poll::Ready(Ok(()));
        }
        let outcome = Pin::new(&mut self.stream).poll_flush(cx);
        // A flush with nothing to do is no progress.
        if outcome.is_pending() || self.is_write_blocked() { self.note_write(outcome) } else { outcome }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.stream).poll_shutdown(cx);
        self.note_write(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_exact_check_finds_a_close_that_the_worker_has_not_heard_of() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = Socket::new(Stream::Plain(TcpStream::connect(listener.local_addr().unwrap()).await.unwrap()));
        assert!(socket.is_quiet());
        drop(listener.accept().unwrap());
        // The runtime gets no turn from here on, as on a busy worker.
        std::thread::sleep(Duration::from_millis(50));
        assert_eq!((socket.seems_quiet(), socket.is_quiet()), (true, false));
    }
}
