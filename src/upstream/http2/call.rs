//! One call on one stream.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::uri::Scheme;
use http::{Uri, Version};
use hyper::body::{Body as _, Frame, Incoming};
use hyper::client::conn::TrySendError;

use super::connection::Slot;
use super::pool::Pool;
use crate::failure::{Cause, Failure, sources};
use crate::message::{Body, Fields, Piece, Reply, Transfer, name};
use crate::net::alarm::{Alarm, Moment};
use crate::net::connection_failure;
use crate::upstream::body::ReplyBody;
use crate::upstream::error::{Delivery, SendError};
use crate::upstream::replay::{AttemptBody, Replay};
use crate::upstream::request::Request;
use crate::upstream::settings::{Settings, Timeouts};

/// Sends a call, and waits for the head of its answer.
pub async fn call(
    slot: Slot,
    pool: &Pool,
    settings: &Settings,
    request: &Request<'_>,
    body: &Replay,
) -> Result<Reply<ReplyBody>, Box<SendError>> {
    let outgoing = build(request, settings.url.https, body.begin_attempt());
    let mut answer =
        pin!(slot.sender().try_send_request(outgoing.map_err(|cause| SendError::new(cause, Delivery::Sent))?));
    let alarm = Alarm::default();
    let answer = poll_fn(|cx| match answer.as_mut().poll(cx) {
        Poll::Ready(answer) => Poll::Ready(answer.map_err(|error| explain(error, body))),
        Poll::Pending => {
            poll_timeout(&alarm, body, &settings.timeouts, cx).map(|cause| Err(SendError::new(cause, Delivery::Sent)))
        }
    });
    let response = answer.await.inspect_err(|error| {
        if error.delivery == Delivery::NotSent {
            pool.note_refusal(&slot);
        }
    })?;
    pool.note_answer(&slot);
    body.commit();
    let (upload, silence) = (body.clone(), settings.timeouts.silence);
    let (head, source) = response.into_parts();
    let body = Streaming { source: Some(source), upload, alarm, silence, waiting_since: None, _slot: slot };
    Ok(Reply { fields: (&head.headers).into(), ..Reply::new(head.status, ReplyBody::Stream(Box::new(body))) })
}

/// HTTP/2 has the host in the URI.
fn build(request: &Request<'_>, https: bool, body: AttemptBody) -> Result<http::Request<AttemptBody>, Cause> {
    let host = request.field(name::HOST).unwrap_or_default();
    let headers = request.fields().filter(|(name, _)| *name != name::HOST).collect::<Fields>().into_map();
    let uri = Uri::builder().scheme(if https { Scheme::HTTPS } else { Scheme::HTTP }).authority(host);
    let mut outgoing = http::Request::new(body);
    *outgoing.uri_mut() = uri.path_and_query(request.target).build().map_err(|_| Cause::BadHost)?;
    (*outgoing.method_mut(), *outgoing.version_mut()) = (request.head.method.clone(), Version::HTTP_2);
    *outgoing.headers_mut() = headers;
    Ok(outgoing)
}

fn poll_timeout(alarm: &Alarm, body: &Replay, timeouts: &Timeouts, cx: &Context<'_>) -> Poll<Cause> {
    let (limit, cause) = body.patience(timeouts);
    // The body goes forward in another task, and may come under a shorter limit without waking this one.
    let look_again = Moment::now().deadline(timeouts.send.min(timeouts.response).min(timeouts.silence));
    alarm.poll_at(body.moved_at().deadline(limit).min(look_again), cx).map(|()| cause)
}

#[cold]
fn explain(mut error: TrySendError<http::Request<AttemptBody>>, body: &Replay) -> Box<SendError> {
    if let Some(cause) = body.failure() {
        return SendError::new(cause, Delivery::Sent);
    }
    // h2 gives the server's GOAWAY as the error of just those streams that lie past its last one (RFC 9113, 8.7).
    let was_never_run = |error: &h2::Error| {
        error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
    };
    let is_unsent = error.take_message().is_some()
        || sources(error.error()).filter_map(|source| source.downcast_ref()).any(was_never_run);
    let delivery = if is_unsent { Delivery::NotSent } else { Delivery::Unknown };
    SendError::new(connection_failure(error.error(), Cause::Closed), delivery)
}

/// An answer's body. Dropping it before its end resets the stream.
struct Streaming {
    /// Until the body's end.
    source: Option<Incoming>,
    upload: Replay,
    alarm: Alarm,
    silence: Duration,
    waiting_since: Option<Moment>,
    _slot: Slot,
}

impl Body for Streaming {
    fn is_done(&self) -> bool {
        self.source.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn remaining(&self) -> Option<u64> {
        self.source.as_ref()?.size_hint().exact()
    }

    fn poll_piece(&mut self, cx: &mut Context<'_>, _: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        let Some(source) = &mut self.source else { return Poll::Ready(Ok(None)) };
        let Poll::Ready(next) = Pin::new(source).poll_frame(cx) else {
            let quiet_since = self.upload.moved_at().max(*self.waiting_since.get_or_insert(Moment::now()));
            ready!(self.alarm.poll_at(quiet_since.deadline(self.silence), cx));
            return Poll::Ready(Err(Cause::Silence.into()));
        };
        let blame =
            |error| self.upload.failure().map_or_else(|| connection_failure(&error, Cause::CutShort), Failure::from);
        let frame = next.transpose().map_err(blame)?;
        self.waiting_since = None;
        if frame.as_ref().is_none_or(Frame::is_trailers) {
            self.source = None;
        }
        Poll::Ready(Ok(frame.map(Piece::from)))
    }
}
