//! What becomes of an HTTP/1 request whose head hyper has not accepted: a second reading, or a reply that says why.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Method, Response};
use tokio::io::AsyncWriteExt;

use super::next_head::NextHead;
use super::raw_head::RawHead;
use crate::config::Limits;
use crate::failure::Cause;
use crate::fields::write_field;
use crate::net::Socket;
use crate::net::alarm::Alarm;
use crate::proxy::{Client, Phase};
use crate::telemetry::counters::PROCESS;

/// hyper's limit on fields when none is set.
pub const HYPER_HEAD_FIELDS: usize = 100;

/// How many fields hyper is to take. A limit other than its own costs two allocations for each request, so a connection
/// gets the larger one only once a head has needed it.
#[derive(Clone, Copy, PartialEq)]
pub enum FieldRoom {
    Usual,
    Full,
}

impl FieldRoom {
    #[inline]
    pub fn fields(self, limits: &Limits) -> usize {
        match self {
            Self::Usual => limits.head_fields.min(HYPER_HEAD_FIELDS),
            Self::Full => limits.head_fields,
        }
    }
}

pub struct Refused {
    pub error: hyper::Error,
    /// It is empty if it is not known.
    pub head: Vec<u8>,
    /// What has been read after the head.
    pub rest: Vec<u8>,
}

impl Refused {
    /// hyper gives up at the first odd byte, but a head can be mended and counted only once all of it has come.
    /// `poll_expired` is ready when the client's time is up.
    pub async fn read_to_end(
        &mut self,
        client: &Client,
        socket: &mut Socket,
        poll_expired: impl Fn(&Socket, &mut Context<'_>) -> Poll<()>,
    ) {
        let (mut head, mut last_read) = (NextHead::default(), Vec::new());
        head.on_read(&self.head);
        if head.unfinished_length().is_none() || !RawHead(&self.head).may_be_mended() {
            return;
        }
        self.head = Vec::new();
        let limit = client.worker.routes().compiled.config().limits.head_size.bytes();
        while head.unfinished_length().is_some_and(|length| length < limit) {
            let read = poll_fn(|cx| match socket.poll_receive(cx, Socket::MOST_READ, |bytes, _| bytes.to_vec()) {
                Poll::Ready(read) => Poll::Ready(read.unwrap_or_default()),
                Poll::Pending => poll_expired(socket, cx).map(|()| Vec::new()),
            });
            last_read = read.await;
            if last_read.is_empty() {
                break;
            }
            head.on_read(&last_read);
        }
        (self.head, self.rest) = head.into_refused(&last_read).unwrap_or_default();
    }

    /// Puts the request back into the socket if another reading could succeed, and says what room that needs.
    pub fn put_back(&self, client: &Client, socket: &mut Socket, room: FieldRoom) -> Option<FieldRoom> {
        let (routes, head) = (client.worker.routes(), RawHead(&self.head));
        let (limits, fields, mended) = (&routes.compiled.config().limits, head.field_count(), head.mended());
        let is_within_limits = fields <= limits.head_fields && self.head.len() <= limits.head_size.bytes();
        let lacked_room = fields > room.fields(limits);
        if !is_within_limits || (!lacked_room && mended == self.head) {
            return None;
        }
        tracing::debug!(peer = %client.peer.ip, fields, mended = mended != self.head, "reading a request's head again");
        socket.unread(&[&mended, &self.rest[..]].concat());
        Some(if lacked_room { FieldRoom::Full } else { room })
    }

    pub async fn answer(self, client: &Rc<Client>, socket: &mut Socket) {
        PROCESS.unparsed_requests.inc();
        let reply = self.into_reply(client);
        let send = async { socket.write_all(&reply).await.and(socket.flush().await) };
        Alarm::default().timeout(client.download_limit, send).await;
    }

    fn into_reply(self, client: &Rc<Client>) -> Vec<u8> {
        let head = RawHead(&self.head);
        let failure = head.diagnose(&self.error, &client.worker.routes().compiled.config().limits);
        let request = head.readable_parts();
        let has_body = request.head.method != Method::HEAD;
        encode(&request.refuse(client, failure), has_body)
    }
}

fn encode(response: &Response<Bytes>, has_body: bool) -> Vec<u8> {
    let (status, length) = (response.status(), response.body().len());
    let date = jiff::Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S GMT");
    let start = format!("HTTP/1.1 {status}\r\ndate: {date}\r\ncontent-length: {length}\r\nconnection: close\r\n");
    let mut reply = start.into_bytes();
    for (name, value) in response.headers() {
        write_field(&mut reply, name, value.as_bytes());
    }
    reply.extend_from_slice(b"\r\n");
    if has_body {
        reply.extend_from_slice(response.body());
    }
    reply
}

/// A connection's time is up. If it was in the middle of a head, that is a request which gets no answer.
#[cold]
pub fn log_unfinished_head(client: &Rc<Client>, socket: &mut Socket) {
    if !socket.has_buffered_input() {
        return;
    }
    let copy = poll_fn(|cx| socket.poll_receive(cx, Socket::MOST_READ, |bytes, _| bytes.trim_ascii_start().to_vec()));
    if let Some(head) = copy.now_or_never().and_then(Result::ok).filter(|head| !head.is_empty()) {
        let is_closing = matches!(client.worker.phase.get(), Phase::Closing { .. });
        let cause = if is_closing { Cause::Shutdown } else { Cause::HeadTimeout };
        RawHead(&head).readable_parts().log(client, cause.into());
    }
}
