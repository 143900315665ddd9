//! An HTTP/1 connection. hyper parses requests and answers them; whatever waits or lasts does so outside it, without its
//! buffers.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use super::http1_refusal::{FieldRoom, HYPER_HEAD_FIELDS, Refused, log_unfinished_head};
use super::http1_session::{AfterReply, Ending, Session};
use super::hyper_io::HyperIo;
use crate::config::Limits;
use crate::failure::Cause;
use crate::net::Socket;
use crate::net::alarm::{Moment, TICK};
use crate::proxy::{Client, Held, Outcome, Relay, Stall, State};

/// The least of hyper's `max_buf_size`, which bounds what each direction of a connection buffers.
const BUFFER_SIZE: usize = 128 << 10;
/// An unfinished head past this counts as a stall.
const LONG_HEAD: u64 = 16 << 10;

/// Why hyper no longer has the connection.
enum Stop {
    /// It has been idle for a moment, and is parked.
    Idle,
    /// It has been idle for too long.
    Expired,
    /// It goes back to hyper at once, because only a new stay shows where the next head begins.
    Restart,
    Refused(Box<Refused>),
    Relay(Box<Relay>, AfterReply),
    End(Ending),
}

pub async fn serve(client: &Rc<Client>, socket: &mut RefCell<Socket>) -> Ending {
    let mut is_parked = !socket.get_mut().has_buffered_input();
    let mut room = FieldRoom::Usual;
    while !is_parked || poll_fn(|cx| poll_parked(client, socket.get_mut(), cx)).await {
        // It is boxed so that a parked connection, or a relay that may stay for hours, does not keep its room.
        is_parked = match Box::pin(run_hyper(client, socket, room)).await {
            Stop::Idle => true,
            Stop::Expired => break,
            Stop::Restart => !socket.get_mut().has_buffered_input(),
            Stop::Refused(mut refused) => {
                Box::pin(refused.read_to_end(client, socket.get_mut(), |socket, cx| poll_expired(client, socket, cx)))
                    .await;
                let Some(needed) = refused.put_back(client, socket.get_mut(), room) else {
                    Box::pin(refused.answer(client, socket.get_mut())).await;
                    return Ending::Linger;
                };
                room = needed;
                false
            }
            Stop::End(ending) => return ending,
            Stop::Relay(relay, after) => match relay.run(socket.get_mut()).await {
                Outcome::Complete if after == AfterReply::KeepAlive => !socket.get_mut().has_buffered_input(),
                Outcome::Complete if socket.get_mut().has_buffered_input() => return Ending::Linger,
                Outcome::Complete => return Ending::Close,
                Outcome::Close => return Ending::Drop,
                Outcome::Linger => return Ending::Linger,
            },
        };
    }
    log_unfinished_head(client, socket.get_mut());
    Ending::Drop
}

/// Ready with whether the client has sent more before its time was up.
fn poll_parked(client: &Client, socket: &Socket, cx: &mut Context<'_>) -> Poll<bool> {
    if socket.tcp().poll_read_ready(cx).is_ready() {
        return Poll::Ready(true);
    }
    poll_expired(client, socket, cx).map(|()| false)
}

/// Ready when the time for the next request's head is up.
fn poll_expired(client: &Client, socket: &Socket, cx: &mut Context<'_>) -> Poll<()> {
    client.note_wait(stall(client, socket));
    let since = idle_since(client, socket).unwrap_or_else(Moment::now);
    socket.poll_deadline(cx, client.idle_deadline(since))
}

/// Whether the connection waits with bytes in its buffers: of a reply, an upload, or a long head.
#[inline]
fn stall(client: &Client, socket: &Socket) -> Option<Stall> {
    let holds = match client.state() {
        _ if socket.is_write_blocked() => Held::Bulk,
        State::Receiving => client.upload.get(),
        State::New { .. } | State::Idle { .. } if socket.received_since_write() > LONG_HEAD => Held::Unclaimed,
        State::New { .. } | State::Idle { .. } | State::Answering => return None,
    };
    Some(Stall { since: socket.moved_at(), holds })
}

/// `None` while a request is open, or the client has yet to read the last reply.
#[inline]
fn idle_since(client: &Client, socket: &Socket) -> Option<Moment> {
    match client.state() {
        State::New { since } | State::Idle { since } => Some(since.max(socket.written_at()?)),
        State::Receiving | State::Answering => None,
    }
}

async fn run_hyper(client: &Rc<Client>, socket: &RefCell<Socket>, room: FieldRoom) -> Stop {
    let session = Session::new(client);
    let io = TokioIo::new(HyperIo::new(socket, &session));
    let mut connection = builder(&client.worker.routes().compiled.config().limits, room)
        .serve_connection(io, service_fn(|request| session.answer(request)));
    let stop = poll_fn(|cx| {
        let polled = Pin::new(&mut connection).poll(cx);
        if let Some((relay, after_reply)) = session.take_relay() {
            return Poll::Ready(Stop::Relay(relay, after_reply));
        }
        match polled {
            Poll::Ready(Err(error)) if error.is_parse() && !error.is_parse_version_h2() => {
                Poll::Ready(Stop::Refused(Box::new(Refused { error, head: Vec::new(), rest: Vec::new() })))
            }
            Poll::Ready(outcome) => Poll::Ready(Stop::End(session.ending(outcome))),
            Poll::Pending if session.wants_restart() => Poll::Ready(Stop::Restart),
            Poll::Pending => poll_waiting(client, &mut socket.borrow_mut(), cx),
        }
    })
    .await;
    let unread = connection.into_parts().read_buf;
    if let Stop::Refused(mut refused) = stop {
        (refused.head, refused.rest) = session.refused_head(&unread);
        return Stop::Refused(refused);
    }
    socket.borrow_mut().unread(&unread);
    match stop {
        Stop::End(Ending::Close) if socket.borrow().has_buffered_input() => Stop::End(Ending::Linger),
        stop => stop,
    }
}

fn builder(limits: &Limits, room: FieldRoom) -> Builder {
    let (mut builder, head_size) = (Builder::new(), limits.head_size.bytes());
    builder.header_read_timeout(None).max_header_size(head_size).max_buf_size(head_size.max(BUFFER_SIZE));
    // `poll_waiting` sees the client leave. hyper would allocate a second read buffer for that, for every request.
    builder.half_close(true);
    builder.allow_multiple_spaces_in_request_line_delimiters(true);
    if room.fields(limits) != HYPER_HEAD_FIELDS {
        builder.max_headers(room.fields(limits));
    }
    builder
}

/// Minds the client while hyper waits. While a request is open, its upstream's timeouts apply as well.
#[inline]
fn poll_waiting(client: &Client, socket: &mut Socket, cx: &mut Context<'_>) -> Poll<Stop> {
    client.note_wait(stall(client, socket));
    if client.state() == State::Answering && socket.poll_closed(cx).is_ready() {
        return Poll::Ready(Stop::End(Ending::Drop));
    }
    if socket.is_write_blocked() {
        ready!(socket.poll_timeout(cx, client.download_limit));
        client.cut(Cause::DownloadTimeout);
        return Poll::Ready(Stop::End(Ending::Drop));
    }
    if client.state() == State::Receiving {
        return socket.poll_reset(cx).map(|()| Stop::End(Ending::Drop));
    }
    let Some(since) = idle_since(client, socket) else { return Poll::Pending };
    // A head that keeps trickling in must not keep the connection from its deadline.
    if client.idle_deadline(since) <= Moment::now() {
        return Poll::Ready(Stop::Expired);
    }
    socket.poll_deadline(cx, since.deadline(TICK)).map(|()| Stop::Idle)
}
