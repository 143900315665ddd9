//! Writing a request: its head, and then its body as that comes in.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::unread::may_begin_request;
use crate::failure::{Cause, Failure};
use crate::http1::Framing;
use crate::http1::encoder::{write_head_end, write_request_line};
use crate::message::{Body, Name, Piece, Transfer, name, write_field};
use crate::net::Socket;
use crate::pump::{AfterWrite, Broken, Pump};
use crate::upstream::request::{Protocol, Request, RequestBody};
use crate::upstream::settings::Timeouts;

pub struct Upload {
    pump: Pump,
    body: Inspected,
    pub progress: Progress,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    UnderWay,
    Done,
    /// The upstream has closed. It may have answered first, with 413 say, so this is no failure yet.
    Interrupted,
}

/// What an upstream that leaves the body unread would find in the place of the next request.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Nothing,
    /// Bytes that no server takes for a request, such as the size of a chunk.
    Data,
    LikeRequest,
}

/// The body, with what has been seen of it.
struct Inspected {
    source: Option<RequestBody>,
    /// How much has been taken, and how much may be.
    taken: u64,
    limit: u64,
    content: Content,
}

impl Upload {
    #[inline]
    pub fn new(request: &Request<'_>, body: Option<RequestBody>, limit: u64) -> Self {
        let announces_nothing = || request.head.fields.contains(name::CONTENT_LENGTH).then_some(Framing::Length(0));
        let framing = body.as_ref().map(|body| body.remaining().map_or(Framing::Chunked, Framing::Length));
        let mut pump = Pump::new(head(request, framing.or_else(announces_nothing)), framing, AfterWrite::StaysOpen);
        if framing == Some(Framing::Chunked) {
            pump.allow_trailers(request.trailers());
        }
        // A length that is known has been held against the limit before anything is sent.
        let limit = if framing == Some(Framing::Chunked) { limit } else { u64::MAX };
        let content = if pump.wants_more() { Content::Data } else { Content::Nothing };
        Self { pump, body: Inspected { source: body, taken: 0, limit, content }, progress: Progress::UnderWay }
    }

    pub fn body_length(&self) -> u64 {
        self.body.taken
    }

    pub fn content(&self) -> Content {
        self.body.content
    }

    /// How long the present wait may take, and who is to blame after that.
    #[inline]
    pub fn patience(&self, socket: &Socket, timeouts: &Timeouts) -> (Duration, Cause) {
        match self.progress {
            Progress::Done | Progress::Interrupted => (timeouts.response, Cause::ResponseTimeout),
            Progress::UnderWay if socket.is_write_blocked() => (timeouts.send, Cause::SendTimeout),
            Progress::UnderWay => (timeouts.upload, Cause::UploadTimeout),
        }
    }

    /// Sends as much as it can. It is ready when there is no more to send, and fails only by the client's fault.
    #[inline]
    pub fn poll(&mut self, socket: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(), Cause>> {
        if self.progress == Progress::UnderWay {
            self.progress = match ready!(self.pump.poll(&mut self.body, socket, cx)) {
                Ok(()) => Progress::Done,
                Err(Broken::Socket) => Progress::Interrupted,
                Err(Broken::Body(failure)) if failure.cause == Cause::CutShort => {
                    return Poll::Ready(Err(Cause::UploadBroken));
                }
                Err(Broken::Body(failure)) => return Poll::Ready(Err(failure.cause)),
            };
            self.body.source = None;
        }
        Poll::Ready(Ok(()))
    }
}

impl Body for Inspected {
    fn poll_piece(&mut self, cx: &mut Context<'_>, transfer: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        let Some(source) = &mut self.source else { return Poll::Ready(Ok(None)) };
        let length_at_start = source.remaining().filter(|_| self.taken == 0);
        let piece = ready!(source.poll_piece(cx, if self.taken == 0 { Transfer::Copy } else { transfer }))?;
        if let (Some(length), Some(Piece::Data(start))) = (length_at_start, &piece)
            && may_begin_request(start, start.len() as u64 == length)
        {
            self.content = Content::LikeRequest;
        }
        self.taken += piece.as_ref().map_or(0, Piece::length);
        Poll::Ready(if self.taken > self.limit { Err(Cause::BodyTooLarge.into()) } else { Ok(piece) })
    }

    fn remaining(&self) -> Option<u64> {
        self.source.as_ref().map_or(Some(0), |source| source.remaining())
    }

    fn is_done(&self) -> bool {
        self.source.as_ref().is_none_or(|source| source.is_done())
    }
}

#[inline]
fn head(request: &Request<'_>, framing: Option<Framing>) -> Vec<u8> {
    // The fields that the router adds seldom come to more than this.
    let mut head = Vec::with_capacity(request.head.fields.size_hint() + request.target.len() + 256);
    write_request_line(&mut head, &request.head.method, request.target);
    request.write_fields(&mut head);
    // `TE` is hop-by-hop, so in HTTP/1.1 its sender names it in `Connection`.
    if request.is_changed(name::TE) && request.field(name::TE).is_some() {
        write_field(&mut head, name::CONNECTION, b"TE");
    }
    if framing == Some(Framing::Chunked) {
        let names: Vec<_> = request.trailers().map(Name::as_bytes).collect();
        if !names.is_empty() {
            write_field(&mut head, name::TRAILER, &names.join(&b", "[..]));
        }
    }
    if request.protocol == Protocol::WebSocket {
        write_field(&mut head, name::CONNECTION, b"Upgrade");
        write_field(&mut head, name::UPGRADE, b"websocket");
    }
    write_head_end(&mut head, framing);
    head
}
