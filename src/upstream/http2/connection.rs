//! An HTTP/2 connection to an upstream.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};
use std::time::Instant;

use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::budget::{Descriptor, share};
use crate::failure::{Cause, Failure};
use crate::net::alarm::FOREVER;
use crate::net::{Batched, LocalExecutor, Socket, Stream};
use crate::upstream::replay::AttemptBody;

/// The least that RFC 9113 recommends a server to allow. Argo CD's first SETTINGS are empty, and its limit comes later.
const MAX_STREAMS: usize = 100;

type Driver = hyper::client::conn::http2::Connection<TokioIo<Batched<Monitored>>, AttemptBody, LocalExecutor>;

/// It closes when it has left its pool and its last call has ended.
pub struct Connection {
    sender: SendRequest<AttemptBody>,
    /// Only the driver knows the server's limit on streams. Its task owns it.
    driver: Weak<RefCell<Driver>>,
    streams: Cell<usize>,
    pub(super) opened: Instant,
}

/// The right to open one stream.
pub struct Slot(pub(super) Rc<Connection>);

impl Connection {
    /// This waits for nothing from the server: Argo CD acknowledges SETTINGS only after the first request. Until they
    /// come, `assumed_limit` stands for its limit on streams. It sends no pings either, since Argo CD closes on those.
    pub async fn open(
        stream: Stream,
        descriptor: Descriptor,
        opened: Instant,
        head_size: usize,
        assumed_limit: usize,
    ) -> Result<Rc<Self>, Failure> {
        let (mut builder, window) = (Builder::new(LocalExecutor), share::http2_upstream_window());
        builder
            .max_header_list_size(u32::try_from(head_size).unwrap_or(u32::MAX))
            .initial_max_send_streams(assumed_limit)
            .initial_stream_window_size(window)
            // Clients share the connection, and one that reads slowly must not use up the window of the others.
            .initial_connection_window_size(window * MAX_STREAMS as u32);
        let io = TokioIo::new(Batched::new(Monitored(Socket::new(stream))));
        let (sender, driver) = builder.handshake(io).await.map_err(|error| Cause::Closed.because(&error))?;
        let owned = Rc::new(RefCell::new(driver));
        let driver = Rc::downgrade(&owned);
        tokio::task::spawn_local(async move {
            // Each call reports the connection's error for itself.
            let _ = poll_fn(|cx| Pin::new(&mut *owned.borrow_mut()).poll(cx)).await;
            drop(descriptor);
        });
        Ok(Rc::new(Self { sender, driver, streams: Cell::new(0), opened }))
    }

    /// `None` once the connection has ended.
    pub(super) fn stream_limit(&self) -> Option<usize> {
        let driver = self.driver.upgrade().filter(|_| self.sender.is_ready())?;
        Some(driver.borrow().current_max_send_streams().min(MAX_STREAMS))
    }

    /// Watches hold their streams for hours, so a call must never queue behind them.
    pub(super) fn has_room(&self) -> bool {
        self.stream_limit().is_some_and(|limit| self.streams.get() < limit)
    }

    pub fn slot(self: &Rc<Self>) -> Slot {
        self.streams.set(self.streams.get() + 1);
        Slot(self.clone())
    }
}

impl Slot {
    pub(super) fn sender(&self) -> SendRequest<AttemptBody> {
        self.0.sender.clone()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.streams.set(self.0.streams.get() - 1);
    }
}

/// A socket whose reads and writes fail once its peer has vanished, which fails every call on it.
struct Monitored(Socket);

impl Monitored {
    fn unless_vanished<T>(&mut self, polled: Poll<io::Result<T>>, cx: &Context<'_>) -> Poll<io::Result<T>> {
        // This is polled after a write that went through, too, since h2 may not read again before it sleeps.
        match self.0.poll_expiry(cx, FOREVER) {
            Poll::Ready(_) => Poll::Ready(Err(io::ErrorKind::TimedOut.into())),
            Poll::Pending => polled,
        }
    }
}

impl AsyncRead for Monitored {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.0).poll_read(cx, buffer);
        self.unless_vanished(polled, cx)
    }
}

impl AsyncWrite for Monitored {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.0).poll_write_vectored(cx, parts);
        self.unless_vanished(polled, cx)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.0).poll_flush(cx);
        self.unless_vanished(polled, cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.0).poll_shutdown(cx);
        self.unless_vanished(polled, cx)
    }
}
