//! A client's socket as hyper gets it. The connection's task keeps the socket, to mind its timeouts and to take it back.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use crate::net::Socket;

/// hyper's read buffer grows with the reads that fill it, and a stalled upload never shrinks it. So a worker's
/// connections share this much for each round of reads.
const READ_BUDGET: usize = 8 << 20;
const LEAST_READ: usize = 16 << 10;

thread_local! {
    static CONNECTIONS: Cell<usize> = const { Cell::new(0) };
}

/// What a protocol wants to know of hyper's reads and writes, and to say about them.
pub trait Hooks {
    /// If not, the read is pending for ever, and the connection's task must take the socket back.
    fn may_read(&self) -> bool {
        true
    }

    fn on_read(&self, _bytes: &[u8]) {}

    /// Whether what hyper is writing is to be thrown away.
    fn is_write_unwanted(&self) -> bool {
        false
    }

    /// Whether the socket is closed as soon as what is being written has gone.
    fn is_last_write(&self) -> bool {
        false
    }

    /// hyper has nothing left to write.
    fn on_flushed(&self) {}
}

impl Hooks for () {}

pub struct HyperIo<'a, H> {
    socket: &'a RefCell<Socket>,
    hooks: &'a H,
}

impl<'a, H> HyperIo<'a, H> {
    pub fn new(socket: &'a RefCell<Socket>, hooks: &'a H) -> Self {
        CONNECTIONS.set(CONNECTIONS.get() + 1);
        Self { socket, hooks }
    }
}

impl<H> Drop for HyperIo<'_, H> {
    fn drop(&mut self) {
        CONNECTIONS.set(CONNECTIONS.get() - 1);
    }
}

impl<H: Hooks> AsyncRead for HyperIo<'_, H> {
    #[inline]
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if !self.hooks.may_read() {
            return Poll::Pending;
        }
        let (socket, before) = (&mut *self.socket.borrow_mut(), buffer.filled().len());
        if buffer.remaining() <= LEAST_READ {
            ready!(Pin::new(socket).poll_read(cx, buffer))?;
        } else {
            let limit = (READ_BUDGET / CONNECTIONS.get().max(1)).min(Socket::read_size()).max(LEAST_READ);
            ready!(Pin::new(&mut socket.take(limit as u64)).poll_read(cx, buffer))?;
        }
        self.hooks.on_read(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

impl<H: Hooks> AsyncWrite for HyperIo<'_, H> {
    #[inline]
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    #[inline]
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let socket = &mut *self.socket.borrow_mut();
        if self.hooks.is_write_unwanted() {
            Poll::Ready(Ok(parts.iter().map(|part| part.len()).sum()))
        } else if self.hooks.is_last_write() {
            socket.poll_write_last(cx, parts)
        } else {
            Pin::new(socket).poll_write_vectored(cx, parts)
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut *self.socket.borrow_mut()).poll_flush(cx))?;
        self.hooks.on_flushed();
        Poll::Ready(Ok(()))
    }

    /// The connection's task knows better how to close.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
