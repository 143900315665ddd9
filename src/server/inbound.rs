//! A client's socket, which its connection's task shares with the body of the open request.
//!
//! The body reads from it, perhaps in another task, while the connection writes the reply. Nothing else reads meanwhile.

use std::cell::{Cell, RefCell, RefMut};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker, ready};

use http::Version;
use tokio::io::AsyncWrite;

use super::ending::Ending;
use crate::failure::{Cause, Failure};
use crate::http1::Framing;
use crate::message::{Body, Piece, RequestHead, Transfer, name};
use crate::net::Socket;
use crate::proxy::{Client, ConnectionState, Evictable, Held, Stall};
use crate::pump::Reader;
use crate::telemetry::Custody;

const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

pub struct Inbound {
    pub socket: RefCell<Socket>,
    /// What is left to write of a `100 Continue`. It goes out when the body is first wanted.
    interim: Cell<&'static [u8]>,
    /// The connection's task, while it waits for the body to let go.
    waiting: Cell<Option<Waker>>,
}

impl Inbound {
    pub fn new(socket: Socket) -> Rc<Self> {
        Rc::new(Self { socket: socket.into(), interim: Cell::default(), waiting: Cell::default() })
    }

    #[inline]
    pub fn socket(&self) -> RefMut<'_, Socket> {
        self.socket.borrow_mut()
    }

    /// `None` if the request has no body.
    #[inline]
    pub fn body(self: &Rc<Self>, head: &RequestHead, framing: Framing) -> Option<impl Body + use<>> {
        if framing == Framing::Length(0) {
            return None;
        }
        if head.version == Version::HTTP_11 && head.fields.has_token(name::EXPECT, "100-continue") {
            self.interim.set(CONTINUE);
        }
        Some(InboundBody { inbound: Rc::downgrade(self), reader: Reader::new(framing) })
    }

    /// The reply is about to begin. A `100 Continue` that is half written must be finished first, and any other is void.
    #[inline]
    pub fn take_interim(&self) -> &'static [u8] {
        Some(self.interim.take()).filter(|rest| rest.len() < CONTINUE.len()).unwrap_or_default()
    }

    /// Whether a body still refers to the socket.
    #[inline]
    pub fn is_being_read(self: &Rc<Self>) -> bool {
        Rc::weak_count(self) > 0
    }

    /// Ready once none does.
    #[inline]
    pub fn poll_released(self: &Rc<Self>, cx: &Context<'_>) -> Poll<()> {
        if !self.is_being_read() {
            return Poll::Ready(());
        }
        self.waiting.set(Some(cx.waker().clone()));
        Poll::Pending
    }
}

/// It does not keep the socket open, since evicting a connection must close it.
struct InboundBody {
    inbound: Weak<Inbound>,
    reader: Reader,
}

impl Body for InboundBody {
    fn poll_piece(&mut self, cx: &mut Context<'_>, transfer: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        let inbound = self.inbound.upgrade().ok_or(Cause::ClientGone)?;
        let socket = &mut *inbound.socket();
        if !inbound.interim.get().is_empty() {
            ready!(poll_continue(&inbound.interim, socket, cx)).map_err(|_| Cause::ClientGone)?;
        }
        self.reader.poll(socket, cx, transfer)
    }

    fn remaining(&self) -> Option<u64> {
        self.reader.remaining()
    }

    fn is_done(&self) -> bool {
        self.reader.is_done()
    }
}

impl Drop for InboundBody {
    fn drop(&mut self) {
        if let Some(connection) = self.inbound.upgrade().and_then(|inbound| inbound.waiting.take()) {
            connection.wake();
        }
    }
}

fn poll_continue(rest: &Cell<&[u8]>, socket: &mut Socket, cx: &mut Context<'_>) -> Poll<std::io::Result<()>> {
    while !rest.get().is_empty() {
        let written = ready!(Pin::new(&mut *socket).poll_write(cx, rest.get()))?;
        rest.update(|rest| &rest[written..]);
    }
    Pin::new(socket).poll_flush(cx)
}

/// Minds the client before its reply. A webhook goes on without its sender, and ends by itself if its body is cut.
#[inline]
pub fn poll_client_of(custody: Custody, client: &Client, socket: &mut Socket, cx: &mut Context<'_>) -> Poll<Ending> {
    match custody {
        Custody::Client => {
            return check_presence(client, socket, cx).map_or_else(Poll::Ready, |()| poll_client(client, socket, cx));
        }
        Custody::Router => _ = poll_client(client, socket, cx),
        Custody::Spool => {
            socket.keep_unread();
            client.note_wait(None);
        }
    }
    Poll::Pending
}

/// Fails once a client that waits for its reply has closed. Until then, the task is woken for that.
#[inline]
pub fn check_presence(client: &Client, socket: &mut Socket, cx: &mut Context<'_>) -> Result<(), Ending> {
    if client.state() == ConnectionState::Answering && socket.poll_closed(cx).is_ready() {
        Err(Ending::Drop)
    } else {
        Ok(())
    }
}

/// Minds the client while its request waits for something. Ready when it has reset, or has read nothing for too long.
#[inline]
pub fn poll_client(client: &Client, socket: &mut Socket, cx: &mut Context<'_>) -> Poll<Ending> {
    socket.keep_unread();
    let (is_receiving, is_blocked) = (client.state() == ConnectionState::Receiving, socket.is_write_blocked());
    let holds = if is_blocked { Some(Held::Bulk) } else { is_receiving.then(|| client.upload.get()) };
    client.note_wait(holds.map(|holds| Stall { since: socket.moved_at(), holds }));
    if is_blocked {
        ready!(socket.poll_timeout(cx, client.download_limit));
        client.cut(Cause::DownloadTimeout);
        Poll::Ready(Ending::Drop)
    } else if is_receiving {
        socket.poll_reset(cx).map(|()| Ending::Drop)
    } else {
        Poll::Pending
    }
}
