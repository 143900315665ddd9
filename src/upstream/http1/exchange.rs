//! One request and its reply, on one connection.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Response, StatusCode, header};

use super::body::{Streaming, Transfer};
use super::connection::Connection;
use super::download::Download;
use super::duplex::Duplex;
use super::head::{Head, HeadReader, Reuse};
use super::pool::Pool;
use super::unread::is_parser_error;
use super::upload::{Content, Upload};
use crate::failure::{Cause, Failure};
use crate::fields::has_token;
use crate::health::Wait;
use crate::net::Socket;
use crate::upstream::error::{Delivery, SendError, connection_failure, expiry_cause};
use crate::upstream::request::{Protocol, Request, RequestBody, is_repeatable};
use crate::upstream::settings::Settings;

/// A body up to this size fits the upstream's receive buffer, whether it reads or not.
const SURELY_DELIVERED: u64 = 32 << 10;
/// An upstream that has refused a request may never read the rest, and its client may be waiting to finish sending.
const SEND_AFTER_REFUSAL: Duration = Duration::from_secs(1);

/// What came after a reply's head.
pub enum Received {
    /// The whole body. The connection is back in its pool.
    Whole(Bytes),
    Streaming(Box<Streaming>),
    /// The connection now speaks WebSocket.
    Upgraded(Box<Download>),
}

/// Writes the request while watching for an early reply, reads the reply's head, and returns the connection if the whole
/// body came with that.
#[inline]
pub async fn exchange(
    mut connection: Box<Connection>,
    pool: &Rc<Pool>,
    settings: &Settings,
    request: &Request<'_>,
    body: Option<RequestBody>,
    wait: Option<&Wait>,
) -> Result<Response<Received>, Box<SendError>> {
    let may_repeat = is_repeatable(&request.head.method, &body);
    let mut upload = Upload::new(request, body, settings.body_size);
    let mut reader = ReplyReader { head: HeadReader::new(&request.head.method, settings.head_size), is_heard: false };
    let socket = &mut connection.socket;
    let reply = poll_fn(|cx| {
        if let Poll::Ready(Err(cause)) = upload.poll(socket, cx) {
            return Poll::Ready(Err(SendError::new(cause, Delivery::Sent)));
        }
        if let Poll::Ready(reply) = reader.poll(socket, cx) {
            return Poll::Ready(reply.map_err(|failure| reader.error(failure)));
        }
        let (limit, timeout) = upload.patience(socket, &settings.timeouts);
        if let Some(wait) = wait.filter(|_| upload.body_length() > 0 || upload.is_under_way()) {
            wait.follow_upload(upload.body_length(), timeout == Cause::UploadTimeout);
        }
        socket.poll_expiry(cx, limit).map(|expiry| Err(reader.error(expiry_cause(expiry, timeout).into())))
    })
    .await;

    if connection.carried_body
        && reply
            .as_ref()
            .map_or_else(|error| error.failure.cause == Cause::BadResponse, |(head, _)| is_parser_error(head))
    {
        pool.on_unread_body();
        return withhold(reply.ok().filter(|_| !may_repeat).map(|(head, _)| head.status));
    }
    let (mut head, start) = reply?;
    connection.carried_body = upload.content != Content::Nothing;
    connection.may_be_sending = upload.body_length() > SURELY_DELIVERED;
    let reuse =
        if upload.is_done() && !may_be_unread(&upload, request, head.status) { head.reuse } else { Reuse::Never };
    let is_whole = head.decoder.is_done() && !head.decoder.has_trailers() && !upload.is_under_way();
    let download =
        |connection| Download { connection, reuse, silence: settings.timeouts.silence, pool: Rc::downgrade(pool) };
    let received = if is_whole {
        pool.put(connection, reuse);
        Received::Whole(start)
    } else if head.status != StatusCode::SWITCHING_PROTOCOLS {
        let transfer = if upload.is_under_way() {
            let mut timeouts = settings.timeouts;
            if head.status.as_u16() >= 300 {
                timeouts.send = timeouts.send.min(SEND_AFTER_REFUSAL);
            }
            Transfer::Duplex(Duplex::start(download(connection), upload, timeouts))
        } else {
            Transfer::Download(download(connection))
        };
        Received::Streaming(Streaming::new(start, head.decoder, transfer))
    } else if request.protocol == Protocol::WebSocket && has_token(&head.headers, header::UPGRADE, "websocket") {
        connection.socket.unread(&start);
        head.headers.remove(header::CONTENT_LENGTH);
        Received::Upgraded(download(connection).into())
    } else {
        let failure = Cause::BadResponse.with("it switched to a protocol that was not asked for");
        return Err(SendError::new(failure, Delivery::Sent));
    };
    let mut response = Response::new(received);
    (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
    if let Some(reason) = head.reason {
        response.extensions_mut().insert(reason);
    }
    Ok(response)
}

/// Stands in for a reply that may quote the body of the request before. It may as well be the true answer, so a request
/// that cannot be sent again gets its status.
#[cold]
fn withhold(status: Option<StatusCode>) -> Result<Response<Received>, Box<SendError>> {
    let Some(status) = status else {
        let failure = Cause::BadResponse.with("it may have taken an earlier request's body for a request");
        return Err(SendError::new(failure, Delivery::Unknown));
    };
    let mut response = Response::new(Received::Whole(Bytes::new()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_LENGTH, HeaderValue::from(0));
    Ok(response)
}

/// Whether the body is too great a risk for the next request, even at an address that has passed the drain check.
#[inline]
fn may_be_unread(upload: &Upload, request: &Request<'_>, status: StatusCode) -> bool {
    let expects_body = || !matches!(request.head.method, Method::GET | Method::HEAD | Method::OPTIONS | Method::DELETE);
    match upload.content {
        Content::Nothing => false,
        Content::Data => !(status.is_success() && expects_body()),
        Content::LikeRequest => true,
    }
}

struct ReplyReader {
    head: HeadReader,
    /// Whether any byte of a reply has arrived.
    is_heard: bool,
}

impl ReplyReader {
    /// Reads the head, and the data that came with it.
    #[inline]
    fn poll(&mut self, socket: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(Head, Bytes), Failure>> {
        loop {
            let read = ready!(socket.poll_receive(cx, Socket::MOST_READ, |bytes, _| self.feed(bytes)));
            if let Some(reply) = read.map_err(|error| connection_failure(&error, Cause::Closed))?? {
                return Poll::Ready(Ok(reply));
            }
        }
    }

    #[inline]
    fn feed(&mut self, bytes: &mut [u8]) -> Result<Option<(Head, Bytes)>, Failure> {
        if bytes.is_empty() {
            return Err(Cause::Closed.into());
        }
        self.is_heard = true;
        let Some((mut head, used)) = self.head.feed(bytes)? else { return Ok(None) };
        let rest = &mut bytes[used..];
        let decoded = head.decoder.decode(rest)?;
        if decoded.has_excess {
            head.reuse = Reuse::Never;
        }
        Ok(Some((head, Bytes::copy_from_slice(&rest[..decoded.length]))))
    }

    fn error(&self, failure: Failure) -> Box<SendError> {
        let is_lost = matches!(failure.cause, Cause::Closed | Cause::Vanished) && !self.is_heard;
        SendError::new(failure, if is_lost { Delivery::Unknown } else { Delivery::Sent })
    }
}
