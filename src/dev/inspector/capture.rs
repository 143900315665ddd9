//! Copying one request and its reply into the store, as they pass.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use http::StatusCode;

use super::exchange::{Exchange, Handling, Message, REPLY_BODY_LIMIT, REQUEST_BODY_LIMIT, Reply};
use super::replay::Replayed;
use super::store::Store;
use crate::failure::Failure;
use crate::message::{Body, Fields, Identity, Piece, Transfer};
use crate::proxy::observer::Observation;
use crate::route::Request;
use crate::telemetry::Record;
use crate::upstream::RequestBody;

/// How long a reply waits for the rest of a body that only the inspector wants.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(1);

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
            webhook: Identity::of(&head.fields),
            request: Message::new(&head.fields, body.is_none()),
            reply: None,
            handling: Handling::default(),
        });
        let upload = body.take().map(|source| Upload { source, store: store.clone(), id, length: 0, is_broken: false });
        let upload = upload.map(|upload| SharedUpload(Rc::new(RefCell::new(upload))));
        *body = upload.clone().map(|upload| Box::new(upload) as RequestBody);
        let upload = upload.filter(|it| !request.is_grpc() && it.remaining().unwrap_or(0) <= REQUEST_BODY_LIMIT as u64);
        Self { store, id, started: Instant::now(), upload }
    }
}

impl Observation for Capture {
    /// Reads the rest of a body that no upstream has taken. A webhook that came while the developer's process was down
    /// is the one that most needs sending again.
    fn before_reply(&mut self) -> LocalBoxFuture<'_, ()> {
        let abandoned = self.upload.take().and_then(|shared| Rc::into_inner(shared.0)).map(RefCell::into_inner);
        Box::pin(async move {
            let Some(mut upload) = abandoned.filter(|upload| !upload.source.is_done()) else { return };
            let read_rest = async {
                while upload.length <= REQUEST_BODY_LIMIT as u64
                    && let Ok(Some(_)) = poll_fn(|cx| upload.poll_piece(cx)).await
                {}
            };
            let _ = tokio::time::timeout(UPLOAD_TIMEOUT, read_rest).await;
        })
    }

    fn on_reply(&self, status: StatusCode, fields: &Fields, record: &Record) {
        let reply = Reply { status, wait: self.started.elapsed(), message: Message::new(fields, false) };
        self.store.update(self.id, |exchange| (exchange.reply, exchange.handling) = (Some(reply), handling(record)));
    }

    fn on_piece(&self, piece: &Piece) {
        self.store.update(self.id, |exchange| {
            if let Some(reply) = &mut exchange.reply {
                add_piece(&mut reply.message, piece, REPLY_BODY_LIMIT);
            }
        });
    }

    fn on_end(&self, record: &mut Record) {
        let request_id = Some(record.id_text());
        self.store.update(self.id, |exchange| {
            exchange.handling = Handling { request_id, duration: Some(self.started.elapsed()), ..handling(record) };
            if let Some(reply) = &mut exchange.reply {
                reply.message.has_ended = true;
            }
        });
    }
}

fn handling(record: &Record) -> Handling {
    Handling {
        route: record.route_name().into(),
        upstream: record.upstream_address().map(String::from),
        failure: record.failure.as_ref().map(ToString::to_string),
        ..Handling::default()
    }
}

fn add_piece(message: &mut Message, piece: &Piece, limit: usize) {
    match piece {
        Piece::Data(data) => message.append(data, limit),
        Piece::Trailers(trailers) => message.trailers = Fields::clone(trailers),
        Piece::Piped(_) => {}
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
    fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Piece>, Failure>> {
        let piece = ready!(self.source.poll_piece(cx, Transfer::Copy)).inspect_err(|_| self.is_broken = true)?;
        let has_ended = !self.is_broken && (piece.is_none() || self.source.is_done());
        self.length += piece.as_ref().map_or(0, Piece::length);
        self.store.update(self.id, |exchange| {
            exchange.request.has_ended = has_ended;
            if let Some(piece) = &piece {
                add_piece(&mut exchange.request, piece, REQUEST_BODY_LIMIT);
            }
        });
        Poll::Ready(Ok(piece))
    }
}

#[derive(Clone)]
struct SharedUpload(Rc<RefCell<Upload>>);

impl Body for SharedUpload {
    fn poll_piece(&mut self, cx: &mut Context<'_>, _: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        self.0.borrow_mut().poll_piece(cx)
    }

    fn remaining(&self) -> Option<u64> {
        self.0.borrow().source.remaining()
    }

    fn is_done(&self) -> bool {
        self.0.borrow().source.is_done()
    }
}
