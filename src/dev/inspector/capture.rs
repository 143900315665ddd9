//! Copying one request and its reply into the store, as they pass.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http::{HeaderMap, StatusCode};
use hyper::body::{Body, Frame, SizeHint};

use super::exchange::{Exchange, Message, Outcome, REPLY_BODY_LIMIT, REQUEST_BODY_LIMIT, Reply, copy_fields};
use super::replay::Replayed;
use super::store::Store;
use crate::failure::Cause;
use crate::proxy::observer::Observation;
use crate::route::Request;
use crate::telemetry::Record;
use crate::upstream::RequestBody;

/// How long a reply waits for the rest of a body that only the inspector wants.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(1);

pub struct Capture {
    store: Arc<Store>,
    id: u64,
    started: Instant,
    /// A second handle on a body that is worth reading to its end, even if the router gives up on it.
    upload: Option<SharedUpload>,
}

impl Capture {
    pub fn begin(store: Arc<Store>, request: Request<'_>, body: &mut Option<RequestBody>) -> Self {
        let Request { head, peer } = request;
        let replayed = head.extensions.get::<Replayed>();
        let id = replayed.map_or_else(|| store.next_id(), |replayed| replayed.id);
        store.insert(Exchange {
            id,
            replay_of: replayed.map(|replayed| replayed.original),
            time_ms: jiff::Timestamp::now().as_millisecond(),
            client: peer.ip,
            listener: peer.local,
            is_tls: peer.tls,
            method: head.method.clone(),
            target: request.target().into(),
            version: head.version,
            is_grpc: request.is_grpc(),
            request: Message::new(&head.headers, body.is_none()),
            reply: None,
            outcome: Outcome::default(),
        });
        let watch = |source| {
            SharedUpload(Rc::new(RefCell::new(Upload {
                source,
                store: store.clone(),
                id,
                length: 0,
                is_broken: false,
            })))
        };
        let upload = body.take().map(watch);
        *body = upload.clone().map(|upload| Box::pin(upload) as RequestBody);
        let upload = upload.filter(|it| !request.is_grpc() && it.size_hint().lower() <= REQUEST_BODY_LIMIT as u64);
        Self { store, id, started: Instant::now(), upload }
    }
}

impl Observation for Capture {
    /// The webhook that most needs sending again is the one that came while the process was down, and nothing has read
    /// that one's body.
    fn before_reply(&mut self) -> LocalBoxFuture<'_, ()> {
        let abandoned = self.upload.take().and_then(|shared| Rc::into_inner(shared.0)).map(RefCell::into_inner);
        Box::pin(async move {
            let Some(mut upload) = abandoned.filter(|upload| !upload.source.is_end_stream()) else { return };
            let read_rest = async {
                while upload.length <= REQUEST_BODY_LIMIT as u64
                    && let Some(Ok(_)) = poll_fn(|cx| upload.poll_frame(cx)).await
                {}
            };
            let _ = tokio::time::timeout(UPLOAD_PATIENCE, read_rest).await;
        })
    }

    fn on_reply(&self, status: StatusCode, headers: &HeaderMap, record: &Record) {
        let reply = Reply { status, wait: self.started.elapsed(), message: Message::new(headers, false) };
        self.store.update(self.id, |exchange| (exchange.reply, exchange.outcome) = (Some(reply), outcome(record)));
    }

    fn on_frame(&self, frame: &Frame<Bytes>) {
        self.store.update(self.id, |exchange| {
            if let Some(reply) = &mut exchange.reply {
                add_frame(&mut reply.message, frame, REPLY_BODY_LIMIT);
            }
        });
    }

    fn on_end(&self, record: &mut Record) {
        let request_id = record.id().to_str().ok().map(String::from);
        self.store.update(self.id, |exchange| {
            exchange.outcome = Outcome { request_id, duration: Some(self.started.elapsed()), ..outcome(record) };
            if let Some(reply) = &mut exchange.reply {
                reply.message.has_ended = true;
            }
        });
    }
}

fn outcome(record: &Record) -> Outcome {
    Outcome {
        route: record.route_name().into(),
        upstream: record.upstream_address().map(String::from),
        failure: record.failure.as_ref().map(ToString::to_string),
        ..Outcome::default()
    }
}

fn add_frame(message: &mut Message, frame: &Frame<Bytes>, limit: usize) {
    if let Some(data) = frame.data_ref() {
        message.append(data, limit);
    } else if let Some(trailers) = frame.trailers_ref() {
        message.trailers = copy_fields(trailers);
    }
}

/// A request's body, which is copied as it is read.
struct Upload {
    source: RequestBody,
    store: Arc<Store>,
    id: u64,
    length: u64,
    /// After an error the source reports an end, though a part is missing.
    is_broken: bool,
}

impl Upload {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Cause>>> {
        let frame = ready!(self.source.as_mut().poll_frame(cx)).transpose();
        let frame = frame.inspect_err(|_| self.is_broken = true)?;
        let has_ended = !self.is_broken && (frame.is_none() || self.source.is_end_stream());
        self.length += frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len) as u64;
        self.store.update(self.id, |exchange| {
            exchange.request.has_ended = has_ended;
            if let Some(frame) = &frame {
                add_frame(&mut exchange.request, frame, REQUEST_BODY_LIMIT);
            }
        });
        Poll::Ready(frame.map(Ok))
    }
}

#[derive(Clone)]
struct SharedUpload(Rc<RefCell<Upload>>);

impl Body for SharedUpload {
    type Data = Bytes;
    type Error = Cause;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Cause>>> {
        self.0.borrow_mut().poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.0.borrow().source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.borrow().source.size_hint()
    }
}
