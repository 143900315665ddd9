//! One stay of an HTTP/1 connection in hyper: its requests, and what each reply promises of the connection.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use futures_util::TryFutureExt;
use http::{HeaderValue, Request, Response, StatusCode, Version, header};
use hyper::body::{Body, Incoming};

use super::handover::{Handover, Http1Body};
use super::hyper_io::Hooks;
use super::next_head::NextHead;
use crate::failure::Cause;
use crate::fields::{ConnectionOptions, has_token};
use crate::proxy::{Client, Relay, ReplyBody, State, handle};
use crate::telemetry::UploadProgress;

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

/// What the last reply has promised of the connection.
#[derive(Clone, Copy, PartialEq)]
pub enum AfterReply {
    KeepAlive,
    Close,
    /// The reply has no framing, so the close is its end.
    CloseAsEnd,
    /// The reply came before the end of its request.
    Linger,
}

pub struct Session<'a> {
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

impl<'a> Session<'a> {
    pub fn new(client: &'a Rc<Client>) -> Self {
        Self {
            client,
            handover: Rc::default(),
            after_reply: AfterReply::KeepAlive.into(),
            early_upload: OnceCell::new(),
            next_head: RefCell::default(),
            turn: Turn::Client.into(),
        }
    }

    /// The reply that is to go on outside hyper, once its head has been flushed.
    #[inline]
    pub fn take_relay(&self) -> Option<(Box<Relay>, AfterReply)> {
        Some((self.handover.take()?, self.after_reply.get()))
    }

    #[inline]
    pub fn wants_restart(&self) -> bool {
        self.turn.get() == Turn::Restart
    }

    /// The head that hyper has refused, and what followed it. Both are empty if that is not known.
    pub fn refused_head(&self, unread: &[u8]) -> (Vec<u8>, Vec<u8>) {
        self.next_head.take().into_refused(unread).unwrap_or_default()
    }

    #[inline]
    pub fn answer(&self, request: Request<Incoming>) -> impl Future<Output = Result<Response<Http1Body>, Cause>> {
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

    pub fn ending(&self, outcome: hyper::Result<()>) -> Ending {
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
