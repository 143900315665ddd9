//! Writing a request: its head, and then its body as that comes in.

use std::io::{Cursor, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::buf::Chain;
use bytes::{Buf, Bytes};
use http::{HeaderMap, HeaderName, HeaderValue, header};
use hyper::body::Frame;
use smallvec::SmallVec;
use tokio::io::AsyncWrite;

use super::unread::may_begin_request;
use crate::failure::Cause;
use crate::fields::{all_tokens, is_hop_by_hop, write_field};
use crate::net::Socket;
use crate::upstream::request::{Protocol, Request, RequestBody};
use crate::upstream::settings::Timeouts;

pub const CHUNK_END: &[u8] = b"\r\n";
pub const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

/// The line before a chunk's data.
pub fn chunk_size_line(length: usize) -> SmallVec<[u8; 24]> {
    let digits = (0..=length.max(1).ilog2() / 4).rev().map(|place| b"0123456789abcdef"[length >> (4 * place) & 15]);
    digits.chain(CHUNK_END.iter().copied()).collect()
}

pub struct Upload {
    /// What is to be written next: the head or a chunk's size, then data, then a chunk's end.
    queue: Chain<Chain<Cursor<Vec<u8>>, Bytes>, &'static [u8]>,
    state: State,
    /// How much of the body has been taken, and how much of a chunked one may be.
    taken: u64,
    limit: u64,
    pub content: Content,
}

/// What an upstream that leaves the body unread would find in the place of the next request.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Nothing,
    /// Bytes that no server takes for a request, such as the size of a chunk.
    Data,
    LikeRequest,
}

enum State {
    /// More of the body is to come.
    Reading(RequestBody, Framing),
    /// What is queued is the last of it.
    Ending,
    Done,
    /// The upstream has closed. It may have answered first, with 413 say, so this is no failure yet.
    Interrupted,
}

enum Framing {
    Length(u64),
    /// With the trailers that the client has announced. No others are passed on.
    Chunked(Vec<HeaderName>),
}

impl Upload {
    #[inline]
    pub fn new(request: &Request<'_>, body: Option<RequestBody>, limit: u64) -> Self {
        let mut head = Vec::with_capacity(1024);
        write_head(request, &mut head);
        let state = match body.map(|body| (body.size_hint().exact(), body)) {
            Some((Some(length @ 1..), body)) => {
                write_field(&mut head, &header::CONTENT_LENGTH, itoa::Buffer::new().format(length).as_bytes());
                State::Reading(body, Framing::Length(length))
            }
            Some((None, body)) => {
                write_field(&mut head, &header::TRANSFER_ENCODING, b"chunked");
                let announced = all_tokens(&request.head.headers, header::TRAILER).map(HeaderName::from_bytes);
                let allowed = announced.flatten().filter(|name| may_trail(name) && !request.is_changed(name));
                State::Reading(body, Framing::Chunked(allowed.collect()))
            }
            Some((Some(0), _)) | None => {
                if request.head.headers.contains_key(header::CONTENT_LENGTH) {
                    write_field(&mut head, &header::CONTENT_LENGTH, b"0");
                }
                State::Ending
            }
        };
        head.extend_from_slice(b"\r\n");
        let content = if matches!(state, State::Reading(..)) { Content::Data } else { Content::Nothing };
        Self { queue: Cursor::new(head).chain(Bytes::new()).chain(&[][..]), state, taken: 0, limit, content }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.state, State::Done)
    }

    pub fn is_under_way(&self) -> bool {
        matches!(self.state, State::Reading(..) | State::Ending)
    }

    pub fn body_length(&self) -> u64 {
        self.taken
    }

    /// How long the present wait may take, and who is to blame after that.
    #[inline]
    pub fn patience(&self, socket: &Socket, timeouts: &Timeouts) -> (Duration, Cause) {
        match self.state {
            State::Done | State::Interrupted => (timeouts.response, Cause::ResponseTimeout),
            State::Reading(..) if !socket.is_write_blocked() => (timeouts.upload, Cause::UploadTimeout),
            State::Reading(..) | State::Ending => (timeouts.send, Cause::SendTimeout),
        }
    }

    /// Sends as much as it can. It is ready when there is no more to send, and fails only by the client's fault.
    #[inline]
    pub fn poll(&mut self, socket: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(), Cause>> {
        while self.is_under_way() {
            // The start of the body is taken before the head is written, so that both go in one packet.
            let has_room = !self.queue.first_ref().last_ref().has_remaining() && self.queue.last_ref().is_empty();
            let waits_for_body = has_room && self.poll_body(cx)?.is_pending();
            if ready!(self.poll_write(socket, cx)).is_err() {
                self.state = State::Interrupted;
            } else if waits_for_body {
                return Poll::Pending;
            } else if matches!(self.state, State::Ending) {
                self.state = State::Done;
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Queues the next piece of the body.
    #[inline]
    fn poll_body(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Cause>> {
        let State::Reading(body, framing) = &mut self.state else { return Poll::Ready(Ok(())) };
        let frame = ready!(body.as_mut().poll_frame(cx)).transpose()?.map(Frame::into_data);
        let before_data = self.queue.first_mut().first_mut().get_mut();
        match (frame, framing) {
            (Some(Ok(data)), _) if data.is_empty() => {}
            (Some(Ok(data)), framing) => {
                if let (0, Framing::Length(length)) = (self.taken, &framing)
                    && may_begin_request(&data, data.len() as u64 == *length)
                {
                    self.content = Content::LikeRequest;
                }
                self.taken += data.len() as u64;
                match framing {
                    Framing::Length(length) if self.taken > *length => return Poll::Ready(Err(Cause::UploadBroken)),
                    Framing::Length(length) if self.taken == *length => self.state = State::Ending,
                    Framing::Length(_) => {}
                    // A length that is known has been held against the limit before anything was sent.
                    Framing::Chunked(_) if self.taken > self.limit => return Poll::Ready(Err(Cause::BodyTooLarge)),
                    Framing::Chunked(_) => {
                        before_data.extend_from_slice(&chunk_size_line(data.len()));
                        *self.queue.last_mut() = CHUNK_END;
                    }
                }
                *self.queue.first_mut().last_mut() = data;
            }
            (_, Framing::Length(_)) => return Poll::Ready(Err(Cause::UploadBroken)),
            (end, Framing::Chunked(announced)) => {
                let trailers = end.and_then(|frame| frame.err()?.into_trailers().ok()).unwrap_or_default();
                write_last_chunk(before_data, &trailers, announced);
                self.state = State::Ending;
            }
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn poll_write(&mut self, socket: &mut Socket, cx: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        while self.queue.has_remaining() {
            let mut parts = [IoSlice::new(&[]); 3];
            let count = self.queue.chunks_vectored(&mut parts);
            let written = ready!(Pin::new(&mut *socket).poll_write_vectored(cx, &parts[..count]))?;
            self.queue.advance(written);
        }
        // Both are let go at once, so that a request that waits holds neither its head's copy nor hyper's buffer.
        *self.queue.first_mut() = Cursor::default().chain(Bytes::new());
        Pin::new(socket).poll_flush(cx)
    }
}

#[inline]
fn write_head(request: &Request<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(request.head.method.as_str().as_bytes());
    out.push(b' ');
    out.extend_from_slice(request.target.as_bytes());
    out.extend_from_slice(b" HTTP/1.1\r\n");
    let mut has_te = false;
    request.fields().for_each(|(name, value)| {
        has_te |= name == header::TE;
        write_field(out, name, value.as_bytes());
    });
    // `TE` is hop-by-hop, so in HTTP/1.1 its sender names it in `Connection`.
    if has_te {
        write_field(out, &header::CONNECTION, b"TE");
    }
    if request.protocol == Protocol::WebSocket {
        write_field(out, &header::CONNECTION, b"Upgrade");
        write_field(out, &header::UPGRADE, b"websocket");
    }
}

/// An upstream that merges trailers into the head must not find framing, routing or credentials among them.
fn may_trail(name: &HeaderName) -> bool {
    let decides = matches!(*name, header::CONTENT_LENGTH | header::HOST | header::AUTHORIZATION | header::COOKIE);
    !decides && !is_hop_by_hop(name)
}

fn write_last_chunk(out: &mut Vec<u8>, trailers: &HeaderMap<HeaderValue>, announced: &[HeaderName]) {
    out.extend_from_slice(b"0\r\n");
    for (name, value) in trailers.iter().filter(|(name, _)| announced.contains(name)) {
        write_field(out, name, value.as_bytes());
    }
    out.extend_from_slice(b"\r\n");
}
