//! An HTTP/1 connection. hyper parses requests and answers them; whatever waits or lasts does so outside it, without its
//! buffers.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use futures_util::TryFutureExt;
use http::{HeaderValue, Request, Response, StatusCode, Version, header};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use super::handover::{Handover, Http1Body};
use super::http1_refusal::{FieldRoom, HYPER_HEAD_FIELDS, Refused, log_unfinished_head};
use super::hyper_io::{Hooks, HyperIo};
use super::next_head::NextHead;
use crate::config::Limits;
use crate::failure::Cause;
use crate::fields::{ConnectionOptions, has_token};
use crate::net::Socket;
use crate::net::alarm::{Moment, TICK};
use crate::proxy::{Client, Held, Outcome, Relay, ReplyBody, Stall, State, handle};
use crate::telemetry::UploadProgress;

/// The least of hyper's `max_buf_size`, which bounds what each direction of a connection buffers.
const BUFFER_SIZE: usize = 128 << 10;
/// An unfinished head past this counts as a stall.
const LONG_HEAD: u64 = 16 << 10;

/// How an HTTP/1 connection ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// The client is gone, or has timed out.
    Drop,
    Close,
    /// The client may still be sending. Closing now would reset the connection before it has read our reply.
    Linger,
    /// The same, for a client that is known to be in mid-upload. Many read nothing until they have sent it all.
    DiscardUpload,
    /// The reply was cut short, and only a reset can show that.
    Reset,
    /// It began with the preface of HTTP/2. Letting the HTTP/1 parser find that costs other connections nothing.
    Http2,
}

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

/// What the last reply has promised of the connection.
#[derive(Clone, Copy, PartialEq)]
enum AfterReply {
    KeepAlive,
    Close,
    /// The reply has no framing, so the close is its end.
    CloseAsEnd,
    /// The reply came before the end of its request.
    Linger,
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
    let session = Session {
        client,
        handover: Rc::default(),
        after_reply: AfterReply::KeepAlive.into(),
        early_upload: OnceCell::new(),
        next_head: RefCell::default(),
        turn: Turn::Client.into(),
    };
    let io = TokioIo::new(HyperIo::new(socket, &session));
    let mut connection = builder(&client.worker.routes().compiled.config().limits, room)
        .serve_connection(io, service_fn(|request| session.answer(request)));
    let stop = poll_fn(|cx| {
        let polled = Pin::new(&mut connection).poll(cx);
        if let Some(relay) = session.handover.take() {
            return Poll::Ready(Stop::Relay(relay, session.after_reply.get()));
        }
        match polled {
            Poll::Ready(Err(error)) if error.is_parse() && !error.is_parse_version_h2() => {
                Poll::Ready(Stop::Refused(Box::new(Refused { error, head: Vec::new(), rest: Vec::new() })))
            }
            Poll::Ready(outcome) => Poll::Ready(Stop::End(session.ending(outcome))),
            Poll::Pending if session.turn.get() == Turn::Restart => Poll::Ready(Stop::Restart),
            Poll::Pending => poll_waiting(client, &mut socket.borrow_mut(), cx),
        }
    })
    .await;
    let unread = connection.into_parts().read_buf;
    if let Stop::Refused(mut refused) = stop {
        (refused.head, refused.rest) = session.next_head.take().into_refused(&unread).unwrap_or_default();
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

/// One stay of a connection in hyper.
struct Session<'a> {
    client: &'a Rc<Client>,
    handover: Rc<Handover>,
    after_reply: Cell<AfterReply>,
    /// The body of a request that was answered before its end.
    early_upload: OnceCell<Rc<UploadProgress>>,
    next_head: RefCell<NextHead>,
    turn: Cell<Turn>,
}

/// Who is to act next on a connection.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    /// Every reply has been written, and the next request has not come.
    Client,
    Router,
    /// hyper wants to read the next head, and `next_head` has lost its place.
    Restart,
}

/// What a request has said about its connection.
#[derive(Clone, Copy)]
struct Asked {
    version: Version,
    keeps_alive: bool,
    is_chunked: bool,
}

impl Session<'_> {
    #[inline]
    fn answer(&self, request: Request<Incoming>) -> impl Future<Output = Result<Response<Http1Body>, Cause>> {
        let body_length = request.body().size_hint().exact();
        self.next_head.borrow_mut().on_request(body_length);
        self.turn.set(Turn::Router);
        let asked = Asked {
            version: request.version(),
            keeps_alive: ConnectionOptions::of(request.headers()).persists(request.version()),
            is_chunked: body_length.is_none(),
        };
        handle(self.client.clone(), request).map_ok(move |response| self.frame(response, asked))
    }

    #[inline]
    fn frame(&self, mut response: Response<ReplyBody>, asked: Asked) -> Response<Http1Body> {
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return response.map(|reply| Http1Body::upgrading(reply, &self.handover));
        }
        let after_reply = if let Some(upload) = response.body().unfinished_upload() {
            self.early_upload.get_or_init(|| upload.clone());
            AfterReply::Linger
        } else if asked.version == Version::HTTP_10 && response.body().size_hint().exact().is_none() {
            AfterReply::CloseAsEnd
        } else if asked.keeps_alive && self.client.worker.is_serving() && self.client.take_slot() {
            AfterReply::KeepAlive
        } else {
            AfterReply::Close
        };
        self.after_reply.set(after_reply);
        // The client is told, so that it sends no request into the void.
        if after_reply != AfterReply::KeepAlive {
            let _ = response.headers_mut().try_append(header::CONNECTION, HeaderValue::from_static("close"));
            // Otherwise hyper adds `keep-alive` for HTTP/1.0.
            *response.version_mut() = asked.version;
        }
        if response.body().is_lasting() && can_leave_hyper(&response, asked, after_reply) {
            response.map(|reply| Http1Body::leaving(reply, &self.handover))
        } else {
            response.map(Http1Body::staying)
        }
    }

    fn ending(&self, outcome: hyper::Result<()>) -> Ending {
        match (outcome, self.after_reply.get()) {
            (Err(error), _) if error.is_parse_version_h2() => Ending::Http2,
            (Err(_), AfterReply::CloseAsEnd) => Ending::Reset,
            _ if self.early_upload.get().is_some_and(|upload| !upload.is_complete.get()) => Ending::DiscardUpload,
            (_, AfterReply::Linger) => Ending::Linger,
            (Ok(()), _) => Ending::Close,
            (Err(_), _) => Ending::Drop,
        }
    }
}

/// The relay knows plain HTTP/1.1 alone, and hyper keeps the rare cases.
fn can_leave_hyper(response: &Response<ReplyBody>, asked: Asked, after_reply: AfterReply) -> bool {
    let headers = response.headers();
    asked.version == Version::HTTP_11
        // Only hyper knows if such a request also had a length, after which nothing more may be read.
        && !asked.is_chunked
        && !headers.contains_key(header::TRAILER)
        && match after_reply {
            AfterReply::KeepAlive => !has_token(headers, header::CONNECTION, "close"),
            AfterReply::Close => true,
            AfterReply::CloseAsEnd | AfterReply::Linger => false,
        }
}

impl Hooks for Session<'_> {
    #[inline]
    fn may_read(&self) -> bool {
        // After any other reply, the read is for the rest of a body.
        let wants_head = self.turn.get() == Turn::Client && self.after_reply.get() == AfterReply::KeepAlive;
        if wants_head && self.next_head.borrow().is_lost() {
            self.turn.set(Turn::Restart);
        }
        self.turn.get() != Turn::Restart
    }

    #[inline]
    fn on_read(&self, bytes: &[u8]) {
        self.next_head.borrow_mut().on_read(bytes);
    }

    /// All that hyper writes without a request is its own bare refusal of a head.
    #[inline]
    fn is_write_unwanted(&self) -> bool {
        self.turn.get() != Turn::Router
    }

    #[inline]
    fn is_last_write(&self) -> bool {
        self.after_reply.get() == AfterReply::Close && matches!(self.client.state(), State::Idle { .. })
    }

    #[inline]
    fn on_flushed(&self) {
        self.handover.on_flushed();
        if self.turn.get() == Turn::Router && matches!(self.client.state(), State::Idle { .. }) {
            self.turn.set(Turn::Client);
        }
    }
}
