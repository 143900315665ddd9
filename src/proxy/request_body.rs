//! A client's request body. It may outlive the reply, since an upstream can answer before it has read everything.

use std::rc::Rc;
use std::task::{Context, Poll};

use http::Method;

use super::activity::{Held, Work};
use super::client::{Client, InFlight};
use crate::failure::{Cause, Failure};
use crate::message::{Body, Piece, Transfer};
use crate::telemetry::UploadProgress;
use crate::upstream::{RequestBody, is_read_only};

/// A request's body, and a way to see how far it has come.
pub struct Upload {
    pub body: Option<RequestBody>,
    pub progress: Rc<UploadProgress>,
}

impl Upload {
    #[inline]
    pub fn begin(client: &Rc<Client>, source: impl Body + 'static) -> Self {
        client.upload.set(Held::of_upload(source.remaining()));
        let (open, progress) = (Some((source, InFlight::new(client.clone(), Work::Upload))), Rc::default());
        Self { body: Some(Box::new(Followed { open, progress: Rc::clone(&progress) })), progress }
    }

    /// `None` if there is nothing to follow. A webhook may have no body, and the progress holds its custody.
    #[inline]
    pub fn of_request(client: &Rc<Client>, method: &Method, body: Option<impl Body + 'static>) -> Option<Self> {
        let complete = || UploadProgress { is_complete: true.into(), ..UploadProgress::default() };
        match body {
            Some(body) => Some(Self::begin(client, body)),
            None => (!is_read_only(method)).then(|| Self { body: None, progress: complete().into() }),
        }
    }
}

struct Followed<B> {
    /// Until the body's end.
    open: Option<(B, InFlight)>,
    progress: Rc<UploadProgress>,
}

impl<B: Body> Body for Followed<B> {
    fn poll_piece(&mut self, cx: &mut Context<'_>, transfer: Transfer) -> Poll<Result<Option<Piece>, Failure>> {
        let Self { open, progress } = self;
        let Some((source, _)) = open else { return Poll::Ready(Ok(None)) };
        let Poll::Ready(piece) = source.poll_piece(cx, transfer) else {
            progress.waiting.start();
            return Poll::Pending;
        };
        progress.waiting.stop();
        let piece = piece.map_err(|_| Cause::UploadBroken)?;
        progress.bytes.update(|bytes| bytes + piece.as_ref().map_or(0, Piece::length));
        let has_ended = matches!(piece, None | Some(Piece::Trailers(_))) || source.is_done();
        // In HTTP/2 the stream's end may come after the announced length, and an HTTP/1 upstream does not wait for it.
        progress.is_complete.set(has_ended || source.remaining() == Some(0));
        if has_ended {
            *open = None;
        }
        Poll::Ready(Ok(piece))
    }

    fn remaining(&self) -> Option<u64> {
        self.open.as_ref().map_or(Some(0), |(source, _)| source.remaining())
    }

    fn is_done(&self) -> bool {
        self.open.is_none()
    }
}

impl<B> Drop for Followed<B> {
    fn drop(&mut self) {
        self.progress.waiting.stop();
    }
}
