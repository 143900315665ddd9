//! One request and its reply, on one connection.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::{Method, StatusCode};

use super::body::{Link, Streaming};
use super::connection::Connection;
use super::download::Download;
use super::duplex::Duplex;
use super::pool::Pool;
use super::unread::is_parser_error;
use super::upload::{Content, Progress, Upload};
use crate::failure::{Cause, Failure};
use crate::health::Wait;
use crate::http1::{ReplyHead, ReplyReader, Reuse};
use crate::message::{Reply, name};
use crate::net::{Buffer, Socket, connection_failure};
use crate::pump::Reader;
use crate::upstream::body::ReplyBody;
use crate::upstream::error::{Delivery, SendError, expiry_cause};
use crate::upstream::request::{Protocol, Request, RequestBody, is_repeatable};
use crate::upstream::settings::Settings;

/// A body up to this size fits the upstream's receive buffer, whether it reads or not.
const SURELY_DELIVERED: u64 = 32 << 10;
/// An upstream that has refused a request may never read the rest, and its client may be waiting to finish sending.
const SEND_AFTER_REFUSAL: Duration = Duration::from_secs(1);

type Outcome = Result<Reply<ReplyBody>, Box<SendError>>;

/// Writes the request while watching for an early reply, and reads the reply's head.
#[inline]
pub fn exchange(
    connection: Box<Connection>,
    pool: &Rc<Pool>,
    settings: &Settings,
    request: &Request<'_>,
    body: Option<RequestBody>,
    wait: Option<&Wait>,
) -> impl Future<Output = Outcome> {
    let may_repeat = is_repeatable(&request.head.method, &body);
    let mut open = Some((connection, Upload::new(request, body, settings.body_size)));
    let mut listener = Listener { reader: ReplyReader::new(&request.head.method, settings.head_size), is_heard: false };
    poll_fn(move |cx| {
        let Some((connection, upload)) = &mut open else { return Poll::Pending };
        let socket = &mut connection.socket;
        if let Poll::Ready(Err(cause)) = upload.poll(socket, cx) {
            return Poll::Ready(Err(SendError::new(cause, Delivery::Sent)));
        }
        let Poll::Ready(heard) = listener.poll(socket, cx) else {
            let (limit, timeout) = upload.patience(socket, &settings.timeouts);
            if let Some(wait) = wait.filter(|_| upload.body_length() > 0 || upload.progress == Progress::UnderWay) {
                wait.follow_upload(upload.body_length(), timeout == Cause::UploadTimeout);
            }
            return socket
                .poll_expiry(cx, limit)
                .map(|expiry| Err(listener.error(expiry_cause(expiry, timeout).into())));
        };
        if connection.carried_body
            && heard
                .as_ref()
                .map_or_else(|failure| failure.cause == Cause::BadResponse, |(head, _)| is_parser_error(head))
        {
            pool.on_unread_body();
            return Poll::Ready(withhold(heard.ok().filter(|_| !may_repeat).map(|(head, _)| head.reply.status)));
        }
        let (head, rest) = heard.map_err(|failure| listener.error(failure))?;
        let Some((connection, upload)) = open.take() else { return Poll::Pending };
        let download =
            Download { connection, reuse: head.reuse, silence: settings.timeouts.silence, pool: Rc::downgrade(pool) };
        Poll::Ready(
            begin_body(head, rest, download, upload, settings, request).map_err(|failure| listener.error(failure)),
        )
    })
}

/// `rest` has come after the head. If that is the whole body, the connection goes back to its pool at once.
#[inline]
fn begin_body(
    ReplyHead { reply, .. }: ReplyHead,
    mut rest: Buffer,
    mut download: Download,
    upload: Upload,
    settings: &Settings,
    request: &Request<'_>,
) -> Result<Reply<ReplyBody>, Failure> {
    let connection = &mut download.connection;
    connection.carried_body = upload.content() != Content::Nothing;
    connection.may_be_sending = upload.body_length() > SURELY_DELIVERED;
    if upload.progress != Progress::Done || may_be_unread(&upload, request, reply.status) {
        download.reuse = Reuse::Never;
    }
    if reply.status == StatusCode::SWITCHING_PROTOCOLS {
        if request.protocol != Protocol::WebSocket || !reply.fields.has_token(name::UPGRADE, "websocket") {
            return Err(Cause::BadResponse.with("it switched to a protocol that was not asked for"));
        }
        rest.keep();
        connection.socket.unread(rest);
        return Ok(reply.map(|_| ReplyBody::Upgraded(download.into())));
    }
    let mut reader = Reader::new(reply.body);
    let start = reader.decode(rest, &mut connection.socket)?;
    let body = if upload.progress == Progress::UnderWay {
        let mut timeouts = settings.timeouts;
        if reply.status.as_u16() >= 300 {
            timeouts.send = timeouts.send.min(SEND_AFTER_REFUSAL);
        }
        ReplyBody::Stream(Streaming::new(start, reader, Link::Duplex(Duplex::start(download, upload, timeouts))))
    } else if reader.is_done() {
        download.finish();
        ReplyBody::Whole(start)
    } else {
        ReplyBody::Stream(Streaming::new(start, reader, Link::Download(download)))
    };
    Ok(reply.map(|_| body))
}

/// Stands in for a reply that may quote the body of the request before. It may as well be the true answer, so a request
/// that cannot be sent again gets its status.
#[cold]
fn withhold(status: Option<StatusCode>) -> Outcome {
    let failure = || Cause::BadResponse.with("it may have taken an earlier request's body for a request");
    Ok(Reply::new(status.ok_or_else(|| SendError::new(failure(), Delivery::Unknown))?, ReplyBody::default()))
}

/// Whether the body is too great a risk for the next request, even at an address that has passed the drain check.
#[inline]
fn may_be_unread(upload: &Upload, request: &Request<'_>, status: StatusCode) -> bool {
    let expects_body = || !matches!(request.head.method, Method::GET | Method::HEAD | Method::OPTIONS | Method::DELETE);
    match upload.content() {
        Content::Nothing => false,
        Content::Data => !(status.is_success() && expects_body()),
        Content::LikeRequest => true,
    }
}

struct Listener {
    reader: ReplyReader,
    /// Whether any byte of a reply has arrived.
    is_heard: bool,
}

impl Listener {
    /// Reads the head, and gives what has come after it too.
    #[inline]
    fn poll(&mut self, socket: &mut Socket, cx: &mut Context<'_>) -> Poll<Result<(ReplyHead, Buffer), Failure>> {
        loop {
            let read = ready!(socket.poll_receive(cx, Socket::MOST_READ));
            let mut input = read.map_err(|error| connection_failure(&error, Cause::Closed))?;
            if input.is_empty() {
                return Poll::Ready(Err(Cause::Closed.into()));
            }
            self.is_heard = true;
            if let Some((head, used)) = self.reader.feed(&input)? {
                input.advance(used);
                return Poll::Ready(Ok((head, input)));
            }
        }
    }

    #[cold]
    fn error(&self, failure: Failure) -> Box<SendError> {
        let is_lost = matches!(failure.cause, Cause::Closed | Cause::Vanished) && !self.is_heard;
        SendError::new(failure, if is_lost { Delivery::Unknown } else { Delivery::Sent })
    }
}
